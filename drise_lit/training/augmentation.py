"""Random augmentation of a batch and its ground truth.

`drise_lit.training.data` describes the ground-truth tensors of shape (objects, 2, 5).
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_area, clip_boxes_to_image, roi_align

from drise_lit.detectors.darknet.detector import PADDING_VALUE
from drise_lit.training.data import CAUSE_ROW, OBJECT_ROW
from drise_lit.training.loss import BOX_COLUMNS, CLASS_COLUMN, CROWD_CLASS_INDEX

MIN_VISIBLE_FRACTION = 0.4  # of a box, for its object or cause to count as present

# Most of the zoom is common to both axes, so aspect ratios change only slightly.
PER_AXIS_ZOOM_WEIGHT = 0.3
COMMON_ZOOM_WEIGHT = 0.7

# Erased regions are ellipses. Their radii are fractions of the image's width and height.
ERASED_REGION_COUNT = 4
MIN_ERASED_RADIUS_FRACTION = 0.03
ERASED_RADIUS_RANGE_FRACTION = 0.12
BLACK_CORE_SQUARED_RADIUS = 0.7  # relative to the ellipse; the brightness rises outside the core


class _Transforms(NamedTuple):
    """The augmentation parameters of each image in a batch."""

    zooms: Tensor  # (batch, 2), for x and y; a negative factor mirrors the image
    shifts: Tensor  # (batch, 2), for x and y, in whole pixels
    colour_gains: Tensor  # (batch, 3), for red, green and blue


def augment_batch(
    images: Tensor,
    ground_truths: list[Tensor],
    jitter: float,
    flip: bool,
    generator: torch.Generator,
) -> tuple[Tensor, list[Tensor]]:
    """Randomly zoom, shift, mirror and recolour each image, and transform its boxes accordingly.

    An object that is moved out of the image is removed. One that is mostly outside becomes a crowd
    region, because it cannot be detected reliably but is not background either.

    Args:
        images: The batch, with shape (batch, 3, height, width) and values from 0 to 1.
        ground_truths: For each image, a tensor of shape (objects, 2, 5).
        jitter: The largest relative zoom. The largest shift is half of it, relative to the image's
            size, and the largest relative change of brightness is twice it.
        flip: Whether to mirror each image horizontally with probability 0.5.
        generator: The random generator, on the CPU.

    Returns:
        The new images and their ground truths, in the same formats.
    """
    height, width = images.shape[2:]
    image_size = images.new_tensor([width, height])
    transforms = _sample_transforms(len(images), image_size, jitter, flip, generator)
    augmented_images = _transform_images(images, image_size, transforms)

    augmented_ground_truths = []
    for ground_truth, zoom, shift in zip(
        ground_truths, transforms.zooms, transforms.shifts, strict=True
    ):
        corners = ground_truth[..., BOX_COLUMNS].unflatten(2, (2, 2))
        corners = (corners - image_size / 2) * zoom + image_size / 2 + shift
        boxes = corners.sort(dim=2).values.flatten(2)  # mirroring swaps x1 and x2
        class_indices = ground_truth[..., CLASS_COLUMN]
        augmented_ground_truths.append(_clip_objects(boxes, class_indices, height, width))
    return augmented_images, augmented_ground_truths


def _sample_transforms(
    image_count: int, image_size: Tensor, jitter: float, flip: bool, generator: torch.Generator
) -> _Transforms:
    def sample_noise(column_count: int) -> Tensor:
        """Return uniform noise from -1 to 1, with shape (batch, column_count)."""
        noise = 2 * torch.rand(image_count, column_count, generator=generator) - 1
        return noise.to(image_size.device)

    per_axis_zooms = 1 + jitter * sample_noise(2)
    common_zooms = 1 + jitter * sample_noise(1)
    zooms = per_axis_zooms * PER_AXIS_ZOOM_WEIGHT + common_zooms * COMMON_ZOOM_WEIGHT
    # Zooming blurs an image. Half of the images are only shifted by whole pixels, so they stay as
    # sharp as at test time.
    is_zoomed = sample_noise(1) > 0
    zooms = torch.where(is_zoomed, zooms, 1)
    if flip:
        is_mirrored = sample_noise(1) <= 0
        zooms[:, :1] *= torch.where(is_mirrored, -1, 1)

    shifts = (sample_noise(2) * jitter / 2 * image_size).round()
    brightness_gains = 1 + 2 * jitter * sample_noise(1)
    channel_gains = 1 + jitter / 2 * sample_noise(3)
    return _Transforms(zooms, shifts, brightness_gains * channel_gains)


def _transform_images(images: Tensor, image_size: Tensor, transforms: _Transforms) -> Tensor:
    # `affine_grid` takes the inverse transform, from output to input coordinates in -1..1.
    inverse_scales = torch.diag_embed(1 / transforms.zooms)
    inverse_shifts = -2 * transforms.shifts / image_size / transforms.zooms
    inverse_matrices = torch.cat([inverse_scales, inverse_shifts[..., None]], dim=2)
    grid = F.affine_grid(inverse_matrices, list(images.shape), align_corners=False)

    images = (images * transforms.colour_gains[..., None, None]).clamp_(0, 1)
    # `grid_sample` pads with 0, so the offset makes it pad with the detector's padding value.
    images.sub_(PADDING_VALUE)
    images = F.grid_sample(images, grid, align_corners=False)
    return images.add_(PADDING_VALUE)


def _clip_objects(boxes: Tensor, class_indices: Tensor, height: int, width: int) -> Tensor:
    """Build a ground truth from boxes (objects, 2, 4) that may extend outside the image."""
    clipped_boxes = clip_boxes_to_image(boxes, (height, width))
    visible_fractions = box_area(clipped_boxes[:, OBJECT_ROW]) / box_area(boxes[:, OBJECT_ROW])
    ground_truth = torch.cat([clipped_boxes, class_indices[..., None]], dim=2)
    ground_truth[visible_fractions < MIN_VISIBLE_FRACTION, :, CLASS_COLUMN] = CROWD_CLASS_INDEX
    return ground_truth[visible_fractions > 0]


def erase_random_regions(
    images: Tensor, ground_truths: list[Tensor], probability: float, generator: torch.Generator
) -> tuple[Tensor, list[Tensor]]:
    """Erase random soft-edged regions to black, and update the ground truth accordingly.

    A network that is not trained on such regions detects them as objects, or guesses what they
    occlude. Here an occluded object is removed, and an occluded cause changes its object's class.

    Args:
        images: The batch, with shape (batch, 3, height, width) and values from 0 to 1.
        ground_truths: For each image, a tensor of shape (objects, 2, 5).
        probability: The probability that an image has erased regions.
        generator: The random generator, on the CPU.

    Returns:
        The new images, and for each a tensor of shape (remaining objects, 5) whose rows are
        x1, y1, x2, y2 and the class index.
    """
    keep_masks = _sample_keep_masks(images, probability, generator)
    boxes = [ground_truth[..., BOX_COLUMNS].flatten(0, 1) for ground_truth in ground_truths]
    visible_fractions = roi_align(keep_masks, boxes, output_size=1, aligned=True).view(-1, 2)
    object_counts = [len(ground_truth) for ground_truth in ground_truths]
    visibility_by_image = (visible_fractions > MIN_VISIBLE_FRACTION).split(object_counts)

    remaining_objects = []
    for ground_truth, is_visible in zip(ground_truths, visibility_by_image, strict=True):
        class_indices = torch.where(
            is_visible[:, CAUSE_ROW],
            ground_truth[:, OBJECT_ROW, CLASS_COLUMN],
            ground_truth[:, CAUSE_ROW, CLASS_COLUMN],
        )
        object_boxes = ground_truth[:, OBJECT_ROW, BOX_COLUMNS]
        rows = torch.cat([object_boxes, class_indices[:, None]], dim=1)
        remaining_objects.append(rows[is_visible[:, OBJECT_ROW]])
    return images * keep_masks, remaining_objects


def _sample_keep_masks(images: Tensor, probability: float, generator: torch.Generator) -> Tensor:
    """Return factors of shape (batch, 1, height, width), from 0 (erased) to 1 (unchanged)."""
    image_count, _, height, width = images.shape
    noise = torch.rand(4, image_count, ERASED_REGION_COUNT, 1, 1, generator=generator)
    centre_x, centre_y, width_noise, height_noise = noise.to(images.device)
    radius_x = MIN_ERASED_RADIUS_FRACTION + ERASED_RADIUS_RANGE_FRACTION * width_noise
    radius_y = MIN_ERASED_RADIUS_FRACTION + ERASED_RADIUS_RANGE_FRACTION * height_noise

    x = torch.linspace(0, 1, width, device=images.device)
    y = torch.linspace(0, 1, height, device=images.device)[:, None]
    squared_distances = ((x - centre_x) / radius_x) ** 2 + ((y - centre_y) / radius_y) ** 2
    min_squared_distances = squared_distances.amin(dim=1, keepdim=True)
    keep_masks = (min_squared_distances - BLACK_CORE_SQUARED_RADIUS).clamp(0, 1)

    is_unchanged = torch.rand(image_count, generator=generator) >= probability
    keep_masks[is_unchanged] = 1
    return keep_masks
