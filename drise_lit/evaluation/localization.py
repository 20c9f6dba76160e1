"""Localisation metrics of saliency maps. A map of any resolution covers the whole image."""

import numpy as np

from drise_lit.boxes import Box, Size
from drise_lit.saliency.maps import resize

TIE_RELATIVE_TOLERANCE = 1e-6


def pointing_at_box(saliency: np.ndarray, box: Box, image_size: Size) -> float:
    """Compute the pointing game on an object's bounding box.

    Args:
        saliency: A map of shape (height, width).
        box: The object's box, as x1, y1, x2, y2 in image pixels.
        image_size: The width and height of the image in pixels.

    Returns:
        1 if the map's peak is inside the box, and otherwise 0. If several pixels tie for the peak,
        the fraction of them that is inside.
    """
    x, y = _find_peaks(saliency, image_size)
    is_inside = (box[0] <= x) & (x <= box[2]) & (box[1] <= y) & (y <= box[3])
    return float(np.mean(is_inside))


def pointing_at_mask(saliency: np.ndarray, mask: np.ndarray) -> float:
    """Compute the pointing game on an object's segmentation mask.

    Args:
        saliency: A map of shape (height, width).
        mask: The object's pixels, as booleans of shape (image height, image width).

    Returns:
        1 if the map's peak is on the mask, and otherwise 0. If several pixels tie for the peak,
        the fraction of them that is on it.
    """
    height, width = mask.shape[:2]
    x, y = _find_peaks(saliency, (width, height))
    return float(mask[y.astype(int), x.astype(int)].mean())


def cause_over_decoy(saliency: np.ndarray, cause: np.ndarray, decoy: np.ndarray) -> float:
    """Compare the mean saliency on the known cause of a detection with that on a decoy.

    Args:
        saliency: A map of shape (height, width).
        cause: The cause's pixels, as booleans of shape (image height, image width).
        decoy: The pixels of a similar object that has no effect, in the same shape.

    Returns:
        1 if the mean is higher on the cause, 0 if it is higher on the decoy, and 0.5 for a tie.
    """
    resized_map = _resize_to_mask(saliency, cause).astype(float)
    return _score_comparison(resized_map[cause].mean(), resized_map[decoy].mean())


def energy(saliency: np.ndarray, region: np.ndarray) -> float:
    """Compute the fraction of a map's positive saliency that lies in a region.

    With the target's mask as the region, this is the energy-based pointing game. With the masks
    of all other objects, it is the object discrimination metric.

    Args:
        saliency: A map of shape (height, width).
        region: The region's pixels, as booleans of shape (image height, image width).

    Returns:
        A fraction from 0 to 1. It is 0 if the map has no positive value.
    """
    positive_map = _resize_to_mask(saliency, region).clip(min=0)
    total_saliency = positive_map.sum()
    if total_saliency == 0:
        return 0.0
    return float(positive_map[region].sum() / total_saliency)


def tells_twins_apart(uses: np.ndarray, ignores: np.ndarray, cue: np.ndarray) -> float:
    """Test whether a method distinguishes a model that uses a cue from one that ignores it.

    Both maps explain the same target in the same image, so a method that does not depend on the
    model produces a tie.

    Args:
        uses: The map of the model that uses the cue, of shape (height, width).
        ignores: The map of the model that ignores the cue, of shape (height, width).
        cue: The cue's pixels, as booleans of shape (image height, image width).

    Returns:
        1 if `uses` has more `energy` on the cue, 0 if `ignores` has more, and 0.5 for a tie.
    """
    return _score_comparison(energy(uses, cue), energy(ignores, cue))


def _score_comparison(first: float, second: float) -> float:
    """Return 1 if `first` is greater, 0 if `second` is greater, and 0.5 for a tie."""
    if np.isclose(first, second, rtol=TIE_RELATIVE_TOLERANCE, atol=0):
        return 0.5
    return float(first > second)


def _resize_to_mask(saliency: np.ndarray, mask: np.ndarray) -> np.ndarray:
    height, width = mask.shape[:2]
    return resize(saliency[None], (width, height))[0]


def _find_peaks(saliency: np.ndarray, image_size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Return the x and y image coordinates of the centres of all pixels with the maximum value."""
    rows, columns = np.nonzero(saliency == saliency.max())
    map_height, map_width = saliency.shape
    x = (columns + 0.5) * image_size[0] / map_width
    y = (rows + 0.5) * image_size[1] / map_height
    return x, y
