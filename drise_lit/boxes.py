"""Bounding boxes: x1, y1, x2, y2 in pixels, from the top-left corner of the upright image."""

import math
from collections.abc import Iterable

from drise_lit.errors import InputError

Box = tuple[float, float, float, float]
Size = tuple[int, int]  # width, height, as in Pillow

# A box with no coordinate this large is taken to be normalised to 0..1. The limit is above 1
# because a normalised box may extend past the edge of the image.
NORMALISED_COORDINATE_LIMIT = 1.5


def to_box(values: Iterable[float]) -> Box:
    """Convert four numbers to a validated box.

    Args:
        values: The coordinates x1, y1, x2, y2.

    Returns:
        The coordinates as a tuple of floats.

    Raises:
        InputError: If `values` is not four finite numbers with x1 < x2 and y1 < y2.
    """
    try:
        x1, y1, x2, y2 = (float(value) for value in values)
    except TypeError, ValueError:
        raise InputError(f"A box must be four numbers, x1, y1, x2, y2; got {values!r}.") from None
    box = x1, y1, x2, y2
    if not all(map(math.isfinite, box)):
        raise InputError(f"Box {box} has a coordinate that is not finite.")
    if x2 < x1 or y2 < y1:
        raise InputError(
            f"Box {box} is inverted: expected x1 < x2 and y1 < y2. "
            "Give the corners x1, y1, x2, y2, not a width and a height."
        )
    if x1 == x2 or y1 == y2:
        raise InputError(f"Box {box} is empty: its width and height must be greater than 0.")
    return box


def validate_box_in_image(box: Box, size: Size) -> None:
    """Check that `box` is in pixels and overlaps the image. It may extend past the edge.

    Args:
        box: The coordinates x1, y1, x2, y2.
        size: The width and height of the image in pixels.

    Raises:
        InputError: If `box` lies entirely outside the image, or appears to be normalised to 0..1.
    """
    x1, y1, x2, y2 = box
    width, height = size
    if x1 >= width or y1 >= height or x2 <= 0 or y2 <= 0:
        raise InputError(f"Box {box} lies outside the {width} x {height} px image.")
    if max(box) < NORMALISED_COORDINATE_LIMIT:
        raise InputError(f"Box {box} looks like fractions in 0..1: give it in pixels.")
