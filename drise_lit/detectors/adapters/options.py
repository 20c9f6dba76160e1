"""Parsing of the options that all adapters take: `class_names` and `size`."""

from collections.abc import Iterable

import numpy as np

from drise_lit.boxes import Size
from drise_lit.detectors.adapters.base import MAX_INPUT_SIDE
from drise_lit.errors import InputError
from drise_lit.utils.class_names import deduplicate_names


def parse_class_names(class_names: Iterable[object]) -> list[str]:
    """Convert a user's or a framework's class names to a list of distinct strings.

    Args:
        class_names: The names in order, or a dict from class index to name. An index that the
            dict lacks becomes its own name.

    Returns:
        One name for each class. A repeated name gets a number.

    Raises:
        InputError: If `class_names` is a single string.
    """
    if isinstance(class_names, str):
        raise InputError(f"class_names must be a list of names; got {class_names!r}.")
    if isinstance(class_names, dict):
        class_count = max(class_names) + 1
        class_names = [class_names.get(index, index) for index in range(class_count)]
    return deduplicate_names(class_names)


def parse_size(size: int | Size) -> Size:
    """Convert the `size` option to a width and a height.

    Args:
        size: The side of a square, or a width and a height, in pixels.

    Returns:
        The width and the height.

    Raises:
        InputError: If `size` is not one or two integers from 1 to `MAX_INPUT_SIDE`.
    """
    sides = np.ravel(size).tolist()
    are_valid = all(isinstance(side, int) and 1 <= side <= MAX_INPUT_SIDE for side in sides)
    if not are_valid or len(sides) not in (1, 2):
        raise InputError(
            f"size must be one or two integers from 1 to {MAX_INPUT_SIDE} (pixels); got {size!r}."
        )
    return sides[0], sides[-1]


def round_up_size(size: Size, multiple: int) -> Size:
    """Round a width and a height up.

    Args:
        size: The width and the height, in pixels.
        multiple: The number that must divide both sides.

    Returns:
        The smallest such size that is not smaller than `size`.
    """
    width, height = size
    return width + (-width % multiple), height + (-height % multiple)
