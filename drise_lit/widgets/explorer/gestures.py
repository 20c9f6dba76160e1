"""The interpretation of a drag over the explorer's image: as a box, a click or a brush stroke.

The screen displays a `window` of the image, which is a box in the image's pixels. The `points` of
a drag are fractions of that window's width and height.
"""

import numpy as np
from PIL import Image, ImageDraw

from drise_lit.boxes import Box
from drise_lit.saliency import Target
from drise_lit.widgets.picture import Point

CLICK_TOLERANCE_FRACTION = 0.012  # of the window's width or height
BRUSH_WIDTH_FRACTION = 0.025  # of the window's longer side


def get_window_size(window: Box) -> np.ndarray:
    """Return the size of a window.

    Args:
        window: x1, y1, x2, y2 in the image's pixels.

    Returns:
        The width and the height in pixels, of shape (2,).
    """
    return np.subtract(window[2:], window[:2])


def get_dragged_box(points: list[Point], window: Box) -> Box | None:
    """Return the box between the first and the last point of a drag.

    Args:
        points: The drag, as fractions of the window.
        window: The displayed region of the image.

    Returns:
        The box in the image's pixels. None if its width or height is within the click tolerance.
    """
    corners = np.sort([points[0], points[-1]], axis=0)
    top_left, bottom_right = corners
    if (bottom_right - top_left).min() <= CLICK_TOLERANCE_FRACTION:
        return None
    x1, y1, x2, y2 = _convert_to_pixels(corners.tolist(), window).ravel().tolist()
    return x1, y1, x2, y2


def find_clicked_target(points: list[Point], window: Box, targets: list[Target]) -> Target | None:
    """Find the smallest target whose box contains the first point of a drag.

    Args:
        points: The drag, as fractions of the window.
        window: The displayed region of the image.
        targets: The candidates.

    Returns:
        The target, or None if no box contains the point.
    """
    x, y = _convert_to_pixels(points, window)[0]
    clicked_targets = [target for target in targets if _contains_point(target.box, x, y)]
    return min(clicked_targets, key=lambda target: _compute_area(target.box), default=None)


def paint_stroke(image: Image.Image, points: list[Point], window: Box, colour: str) -> Image.Image:
    """Paint a brush stroke with round ends along a drag.

    Args:
        image: The image, which is not modified.
        points: The drag, as fractions of the window.
        window: The displayed region of the image.
        colour: Any colour that Pillow accepts, such as "#ff00ff".

    Returns:
        A copy of `image` with the stroke.
    """
    stroke_pixels = _convert_to_pixels(points, window)
    brush_width = max(1, round(BRUSH_WIDTH_FRACTION * get_window_size(window).max()))
    painted_image = image.copy()
    canvas = ImageDraw.Draw(painted_image)
    canvas.line(stroke_pixels.ravel().tolist(), colour, brush_width, joint="curve")
    for end_point in (stroke_pixels[0], stroke_pixels[-1]):
        canvas.circle(end_point.tolist(), brush_width / 2, colour)
    return painted_image


def _convert_to_pixels(points: list[Point], window: Box) -> np.ndarray:
    """Return `points` in the image's pixels, of shape (points, 2)."""
    return np.array(window[:2]) + np.array(points) * get_window_size(window)


def _contains_point(box: Box, x: float, y: float) -> bool:
    x1, y1, x2, y2 = box
    return x1 <= x <= x2 and y1 <= y <= y2


def _compute_area(box: Box) -> float:
    x1, y1, x2, y2 = box
    return (x2 - x1) * (y2 - y1)
