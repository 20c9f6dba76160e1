"""Alignment of objects' saliency maps and images on a common box, so they can be averaged."""

import numpy as np
import torch
from scipy.ndimage import map_coordinates

from drise_lit.errors import InputError
from drise_lit.saliency import Explanation, Masks

CANVAS_SIDE_PIXELS = 72  # the longer side of an average, including its margins
MARGIN_FRACTION = 0.75  # the context on each side of the box, relative to its longer side
EPSILON = 1e-12  # the lower limit of a denominator

# The channels of an object that has been aligned on the canvas.
SALIENCY_CHANNEL = 0
BOX_BLUR_CHANNEL = 1  # see `_compute_box_blur`
RGB_CHANNELS = slice(2, 5)
CHANNEL_COUNT = 5


class Canvas:
    """The pixel grid on which objects are aligned: the mean box of the class, with margins.

    Args:
        mean_width: The mean width of the objects' boxes, in image pixels.
        mean_height: The mean height of the objects' boxes, in image pixels.

    Attributes:
        box: The box on which objects are aligned, in the pixels of the canvas.
        shape: The height and width of the canvas.
    """

    def __init__(self, mean_width: float, mean_height: float) -> None:
        longer_side = CANVAS_SIDE_PIXELS / (1 + 2 * MARGIN_FRACTION)
        margin = round(MARGIN_FRACTION * longer_side)
        box_width = max(2, round(mean_width * longer_side / max(mean_width, mean_height)))
        box_height = max(2, round(mean_height * longer_side / max(mean_width, mean_height)))
        self.box = margin, margin, margin + box_width, margin + box_height
        self.shape = box_height + 2 * margin, box_width + 2 * margin

        # The centre of each pixel, in coordinates in which the box spans 0..1.
        rows, columns = np.indices(self.shape) + 0.5 - margin
        self._x = columns / box_width
        self._y = rows / box_height
        self._is_in_box = (np.minimum(self._x, self._y) > 0) & (np.maximum(self._x, self._y) < 1)

    def align_object(self, result: Explanation) -> tuple[np.ndarray, np.ndarray]:
        """Resample a single-target explanation so that its box coincides with the canvas's box.

        Args:
            result: A D-RISE explanation of one target.

        Returns:
            The channels, of shape (CHANNEL_COUNT, height, width), and booleans (height, width) that
            are true for the pixels inside the image. All other pixels of the channels are zero.

        Raises:
            InputError: If `result` has no image or is not from D-RISE.
        """
        if result.image is None:
            raise InputError("explanations must include their images; got one without an image.")
        if "estimator" not in result.settings:
            raise InputError("explanations must come from D-RISE; got one from another method.")
        x1, y1, x2, y2 = result.boxes[0]
        image_width, image_height = result.image_size
        # The centre of each pixel, in coordinates in which the image spans 0..1.
        x = (x1 + self._x * (x2 - x1)) / image_width
        y = (y1 + self._y * (y2 - y1)) / image_height
        is_valid = (np.minimum(x, y) >= 0) & (np.maximum(x, y) <= 1)

        sources = [result.centred[0], _compute_box_blur(result), *result.image.transpose(2, 0, 1)]
        channels = is_valid * np.stack([_sample_bilinear(source, x, y) for source in sources])
        # Scale each map to a peak of 1, so that all objects have the same weight in the mean.
        for channel_index in (SALIENCY_CHANNEL, BOX_BLUR_CHANNEL):
            channels[channel_index] /= np.abs(channels[channel_index]).max().clip(min=EPSILON)
        return channels, is_valid

    def compute_outside_fraction(self, maps: np.ndarray) -> np.ndarray:
        """Compute the fraction of the positive saliency that lies outside the box.

        Args:
            maps: Aligned maps of shape (..., height, width).

        Returns:
            A fraction from 0 to 1 for each map.
        """
        positive_maps = maps.clip(min=0)
        total_saliency = positive_maps.sum(axis=(-2, -1)).clip(min=EPSILON)
        outside_saliency = (positive_maps * ~self._is_in_box).sum(axis=(-2, -1))
        return outside_saliency / total_saliency

    def match_inside_sum(self, saliency: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Scale a map so that its sum inside the box equals that of another map's positive part.

        Args:
            saliency: The aligned map to scale, of shape (height, width).
            reference: An aligned map of the same shape.

        Returns:
            The scaled copy of `saliency`.
        """
        reference_sum = (reference.clip(min=0) * self._is_in_box).sum()
        return saliency * (reference_sum / (saliency * self._is_in_box).sum())


def _sample_bilinear(source: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Interpolate `source` (height, width) at coordinates in which it spans 0..1."""
    height, width = source.shape
    coordinates = [y * height - 0.5, x * width - 0.5]
    return map_coordinates(source, coordinates, output=float, order=1, mode="nearest")


def _compute_box_blur(result: Explanation) -> np.ndarray:
    """Return the converged map of a detector whose score is the mean of the mask in the box."""
    height, width = result.maps.shape[1:]
    image_to_map_scale = np.divide((width, height), result.image_size)
    x1, y1, x2, y2 = result.boxes[0] * np.tile(image_to_map_scale, 2)
    # The fraction of each column and of each row of the map that the box covers.
    column_coverage = np.diff(np.arange(width + 1).clip(x1, x2))
    row_coverage = np.diff(np.arange(height + 1).clip(y1, y2))
    box_coverage = torch.from_numpy(np.outer(row_coverage, column_coverage)).float()

    details = result.details[0]
    masks = Masks.sample(0, (width, height), details["grid"], details["p"])
    return masks.covariance_with(box_coverage).numpy()
