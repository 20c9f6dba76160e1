"""Digests with which a resumed run detects that its inputs have changed.

Users' studies and checkpoints store these digests, so the hashed parts and their order are fixed.
"""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CodeType, FunctionType, ModuleType

_FUNCTION_DIGEST_LENGTH = 16


def compute_digest(*parts: object) -> str:
    """Compute the SHA-256 digest of several values.

    Args:
        *parts: The values, in order. Bytes are hashed directly, and other values by their `repr`.

    Returns:
        The digest as 64 hexadecimal digits.
    """
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part if isinstance(part, bytes) else repr(part).encode())
    return hasher.hexdigest()


def compute_function_digest(function: Callable[..., object], settings: Mapping[str, object]) -> str:
    """Compute a digest of a function's bytecode, and of the functions and values that it reads.

    Equal digests imply equal functions. Different digests do not prove that the results differ.

    Args:
        function: The function to hash. Functions from other modules are hashed by name only.
        settings: The keyword arguments that `function` is called with.

    Returns:
        The digest as 16 hexadecimal digits. It is random if a value cannot be hashed.
    """
    try:
        values = [function, *settings.items()]
        parts = _iterate_digest_parts(values, function.__module__, visited_functions=set())
        digest = compute_digest(*parts)
    except Exception:  # a value cannot be inspected or pickled, such as an open connection
        digest = uuid.uuid4().hex
    return digest[:_FUNCTION_DIGEST_LENGTH]


def _iterate_digest_parts(
    values: Iterable[object], module_name: str, visited_functions: set[FunctionType]
) -> Iterator[object]:
    """Yield a stable representation of `values`, recursing into the functions of one module."""
    import joblib  # slow to import, and rarely needed

    for value in values:
        if isinstance(value, CodeType):
            yield value.co_code, value.co_names
            yield from _iterate_digest_parts(value.co_consts, module_name, visited_functions)
        elif (
            isinstance(value, FunctionType)
            and value.__module__ == module_name
            and value not in visited_functions
        ):
            visited_functions.add(value)
            dependencies = _list_dependencies(value)
            yield from _iterate_digest_parts(dependencies, module_name, visited_functions)
        elif isinstance(value, FunctionType | ModuleType):
            yield value.__name__
        else:
            yield joblib.hash(value)


def _list_dependencies(function: FunctionType) -> list[object]:
    """Return a function's code, its default arguments, and the globals and closure it reads."""
    dependencies: list[object] = [function.__code__, function.__defaults__, function.__kwdefaults__]
    for name in _list_referenced_names(function.__code__):
        if name in function.__globals__:
            dependencies.append(function.__globals__[name])
    for cell in function.__closure__ or ():
        dependencies.append(cell.cell_contents)
    return dependencies


def _list_referenced_names(code: CodeType) -> list[str]:
    """Return the global and attribute names that `code` and its nested functions use."""
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _list_referenced_names(constant)
    return names
