"""What a saliency method can declare about itself, so that no caller tests which method it is."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from drise_lit.saliency.incremental import Run

MethodFunction = Callable[..., Any]


@dataclass(frozen=True)
class MethodTraits:
    """The optional declarations of a saliency method.

    Attributes:
        default_settings: The settings that the function takes, with their defaults. If None, they
            are its parameters after the first three.
        validate_settings: Called with the settings before any work starts, to reject bad values.
        comparison_settings: The defaults to use when maps of different models are compared.
        start_runs: Called like the function. It returns runs that can give intermediate maps.
    """

    default_settings: dict[str, Any] | None = None
    validate_settings: Callable[..., object] | None = None
    comparison_settings: dict[str, Any] = field(default_factory=dict)
    start_runs: Callable[..., list[Run]] | None = None


# Traits are not attributes of the functions, because `functools.wraps` would copy those.
_declared_traits: dict[MethodFunction, MethodTraits] = {}


def declare_traits[Function: MethodFunction](**traits: Any) -> Callable[[Function], Function]:
    """Create a decorator that records the traits of a method's function.

    Args:
        **traits: Fields of `MethodTraits`.

    Returns:
        The decorator. It returns the function unchanged.
    """

    def record_traits(function: Function) -> Function:
        _declared_traits[function] = MethodTraits(**traits)
        return function

    return record_traits


def get_method_traits(function: MethodFunction) -> MethodTraits:
    """Look up the traits of a method's function.

    Args:
        function: Any callable.

    Returns:
        The declared traits, or the default ones if there is no declaration.
    """
    if not inspect.isfunction(function):  # a callable object may be unhashable
        return MethodTraits()
    return _declared_traits.get(function, MethodTraits())
