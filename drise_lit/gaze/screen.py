"""The viewing geometry, which converts pixels to degrees of visual angle."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from drise_lit.errors import InputError


@dataclass(frozen=True)
class Screen:
    """A flat screen, viewed from directly in front of its centre.

    Args:
        px: The width and height in pixels.
        cm: The width and height of the display area, in centimetres.
        distance_cm: The distance from the eyes to the screen's centre, in centimetres.

    Raises:
        InputError: If a size or the distance is not positive and finite.
    """

    px: tuple[float, float]
    cm: tuple[float, float]
    distance_cm: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "px", validate_size("Screen.px", self.px))
        object.__setattr__(self, "cm", validate_size("Screen.cm", self.cm))
        if not _is_positive_number(self.distance_cm):
            raise InputError(f"Screen.distance_cm must be above 0; got {self.distance_cm!r}.")

    @property
    def pixels_per_degree(self) -> tuple[float, float]:
        """The width and height in pixels of one degree of visual angle at the screen's centre."""
        cm_per_degree = 2 * self.distance_cm * math.tan(math.radians(0.5))
        horizontal = cm_per_degree * self.px[0] / self.cm[0]
        vertical = cm_per_degree * self.px[1] / self.cm[1]
        return horizontal, vertical

    def directions(self, x_px: np.ndarray, y_px: np.ndarray) -> np.ndarray:
        """Compute the direction from the eyes to each point on the screen.

        Args:
            x_px: The distances from the screen's left edge, of shape (points,).
            y_px: The distances from the screen's top edge, of shape (points,).

        Returns:
            Unit vectors of shape (3, points). The axes point right, down and towards the screen.
        """
        x_cm = (x_px / self.px[0] - 0.5) * self.cm[0]
        y_cm = (y_px / self.px[1] - 0.5) * self.cm[1]
        rays = np.array([x_cm, y_cm, np.full_like(x_cm, self.distance_cm)])
        return rays / np.linalg.norm(rays, axis=0)


def validate_size(name: str, size: Iterable[float]) -> tuple[float, float]:
    """Check that `size` is a width and a height.

    Args:
        name: The parameter's name, for the error message.
        size: The value to check.

    Returns:
        The width and the height as a tuple.

    Raises:
        InputError: If `size` is not two positive, finite numbers.
    """
    lengths = tuple(size) if np.iterable(size) else ()
    if len(lengths) != 2 or not all(map(_is_positive_number, lengths)):
        raise InputError(f"{name} must be a width and a height above 0; got {size!r}.")
    return lengths[0], lengths[1]


def _is_positive_number(value: object) -> bool:
    return isinstance(value, int | float | np.number) and bool(0 < value < math.inf)
