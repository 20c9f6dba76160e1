"""Deletion and insertion curves: similarity as the most salient pixels are removed or added."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from drise_lit.detectors import Detector, load_detector
from drise_lit.images import ImageLike, load_image
from drise_lit.saliency import Explanation, Scorer, Target
from drise_lit.saliency.maps import resize
from drise_lit.utils.files import PathLike
from drise_lit.utils.progress import create_progress_bar

# The spacing is cubic because a small object is removed within the first 1% of the pixels.
# Three steps lie in that range.
FRACTIONS = np.linspace(0, 1, 15) ** 3
# With fewer targets there are too few forward passes to repay the choice of a precision.
MIN_TARGET_COUNT_FOR_PRECISION_CHOICE = 3


def deletion_and_insertion(
    detector: Detector | PathLike,
    image: ImageLike,
    results: Sequence[Explanation],
    fractions: np.ndarray = FRACTIONS,
    seed: int = 0,
    device: str | None = None,
    reduce_precision: bool = True,
) -> list[np.ndarray]:
    """Compute the deletion curve and the insertion curve of each map.

    Deletion sets the most salient fraction of the pixels to black, and insertion sets all other
    pixels to black. The metrics are those of RISE (Petsiuk, Das and Saenko, 2018), with D-RISE's
    similarity as the score.

    Args:
        detector: A detector, or a name or path that `load_detector` accepts.
        image: The image that was explained.
        results: Explanations of `image`, for example one from each method.
        fractions: The fractions of the pixels at which the curves are sampled, in 0..1.
        seed: The seed that breaks ties between pixels of equal saliency.
        device: The device to run the detector on. By default it is chosen automatically.
        reduce_precision: Whether the detector may run at a lower floating-point precision.

    Returns:
        For each explanation, an array of shape (targets, 2, fractions). On the middle axis,
        index 0 is deletion and index 1 is insertion.

    Example:
        >>> result = dl.explain("street-yolo", dl.sample_scene(), method="blob")[0]
        >>> (curves,) = deletion_and_insertion("street-yolo", dl.sample_scene(), [result])
        >>> deletion, insertion = area_under(curves[0])
        >>> bool(deletion < 0.1 < 0.5 < insertion)
        True
    """
    targets: list[Target] = []
    maps: list[np.ndarray] = []
    for result in results:
        targets += [
            Target(box, label) for box, label in zip(result.boxes, result.labels, strict=True)
        ]
        maps.extend(result.maps)
    scorer = Scorer(load_detector(detector), load_image(image), device, targets=targets)
    if len(targets) >= MIN_TARGET_COUNT_FOR_PRECISION_CHOICE:
        scorer.choose_precision(reduce=reduce_precision)

    width, height = scorer.frame.window_size
    pixel_counts = torch.from_numpy(np.rint(np.asarray(fractions) * width * height))
    curves = _initialise_curves(scorer, pixel_counts)
    is_intermediate = (pixel_counts > 0) & (pixel_counts < width * height)
    progress_bar = create_progress_bar(maps, desc="Deletion and insertion", unit="map")
    for target_index, saliency in enumerate(progress_bar):
        scorer.aim([targets[target_index]])
        resized_map = resize(saliency[None], (width, height))[0]
        ranks = torch.from_numpy(rank_pixels(resized_map, seed))
        insertion_masks = ranks < pixel_counts[is_intermediate].view(-1, 1, 1)
        deletion_masks = ~insertion_masks
        similarities = scorer.weigh(torch.cat([deletion_masks, insertion_masks]))
        curves[target_index][:, is_intermediate] = similarities.view(2, -1)

    split_indices = np.cumsum([len(result) for result in results])[:-1]
    return np.split(curves.numpy(), split_indices)


def rank_pixels(saliency: np.ndarray, seed: int = 0) -> np.ndarray:
    """Rank pixels in order of descending saliency.

    Args:
        saliency: A map of shape (height, width).
        seed: The seed that breaks ties. They are broken at random, not row by row.

    Returns:
        The rank of each pixel, in the shape of `saliency`. The most salient pixel has rank 0.
    """
    shuffled_indices = np.random.default_rng(seed).permutation(saliency.size)
    descending_order = np.argsort(-saliency.ravel()[shuffled_indices], kind="stable")
    ranks = np.empty(saliency.size, dtype=np.int64)
    ranks[shuffled_indices[descending_order]] = np.arange(saliency.size)
    return ranks.reshape(saliency.shape)


def area_under(curves: np.ndarray, fractions: np.ndarray = FRACTIONS) -> np.ndarray:
    """Compute the area under each curve with the trapezoidal rule.

    Args:
        curves: Curves of shape (..., fractions).
        fractions: The fractions of the pixels at which the curves were sampled.

    Returns:
        The areas, without the last axis of `curves`. Lower is better for deletion, and higher is
        better for insertion.
    """
    return np.asarray(np.trapezoid(curves, fractions, axis=-1))


def _initialise_curves(scorer: Scorer, pixel_counts: Tensor) -> Tensor:
    """Return curves (targets, 2, fractions) in which only the two end points are valid.

    Every curve starts and ends at the black image or the unmasked one, so these are scored once.
    """
    constant_masks = torch.tensor([0.0, 1.0]).view(2, 1, 1)
    black_similarities, unmasked_similarities = scorer.weigh(constant_masks)
    start_points = torch.stack([unmasked_similarities, black_similarities], dim=1)[..., None]
    end_points = start_points.flip(1)
    return torch.where(pixel_counts == 0, start_points, end_points)
