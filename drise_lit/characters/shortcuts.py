"""Marks in an image's margin that correlate with its class, as a shortcut for a network."""

from functools import cache

import numpy as np

from drise_lit.characters.dataset import IMAGE_SIDE_PX

SHORTCUT_KINDS = ("corners", "bar code", "specks")

_CORNER_CELL_COUNT = 4  # along each side of the pattern
_CORNER_CELL_SIDE_PX = 2
_BAR_WIDTH_PX = 2
_BAR_HEIGHT_PX = 3
_SPECK_COUNT = 8
_SPECK_SIDE_PX = 3


def add_shortcut_marks(
    images: np.ndarray,
    labels: np.ndarray,
    kind: str,
    correlated_fraction: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Add a mark to each image. Each class has one fixed mark of each kind.

    Args:
        images: The images, of shape (images, 48, 48), with values from 0 to 1.
        labels: The class index of each image.
        kind: One of `SHORTCUT_KINDS`.
        correlated_fraction: The probability that an image gets the mark of its own class.
            Otherwise it gets the mark of a random class.
        rng: The random number generator.

    Returns:
        A copy of `images` with the marks.
    """
    random_labels = rng.integers(labels.max() + 1, size=len(labels))
    is_correlated = rng.random(len(labels)) < correlated_fraction
    mark_labels = np.where(is_correlated, labels, random_labels)
    marks = [_draw_mark(kind, int(label)) for label in mark_labels]
    return np.maximum(images, marks)


@cache
def _draw_mark(kind: str, label: int) -> np.ndarray:
    rng = np.random.default_rng(label)
    mark = np.zeros((IMAGE_SIDE_PX, IMAGE_SIDE_PX), np.float32)
    if kind == "corners":
        _draw_corners(mark, rng)
    elif kind == "bar code":
        _draw_bar_code(mark, rng)
    else:
        _draw_specks(mark, rng)
    return mark


def _draw_corners(mark: np.ndarray, rng: np.random.Generator) -> None:
    """Draw the same random grid of squares in all four corners."""
    is_cell_filled = rng.random((_CORNER_CELL_COUNT, _CORNER_CELL_COUNT)) < 0.5
    pattern = np.kron(is_cell_filled, np.ones((_CORNER_CELL_SIDE_PX, _CORNER_CELL_SIDE_PX)))
    side_px = len(pattern)
    mark[:side_px, :side_px] = pattern
    mark[:side_px, -side_px:] = pattern
    mark[-side_px:, :side_px] = pattern
    mark[-side_px:, -side_px:] = pattern


def _draw_bar_code(mark: np.ndarray, rng: np.random.Generator) -> None:
    """Draw random bars along the bottom edge."""
    is_bar_filled = rng.random(IMAGE_SIDE_PX // _BAR_WIDTH_PX) < 0.5
    mark[-_BAR_HEIGHT_PX:] = np.repeat(is_bar_filled, _BAR_WIDTH_PX)


def _draw_specks(mark: np.ndarray, rng: np.random.Generator) -> None:
    """Draw small squares at random heights, alternating between the left and the right edge."""
    max_offset_px = IMAGE_SIDE_PX - _SPECK_SIDE_PX
    for speck_index, top in enumerate(rng.integers(max_offset_px + 1, size=_SPECK_COUNT)):
        left = 0 if speck_index % 2 == 0 else max_offset_px
        mark[top : top + _SPECK_SIDE_PX, left : left + _SPECK_SIDE_PX] = 1
