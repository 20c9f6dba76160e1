"""Data augmentation that transforms each image and its guide together."""

import torch
from torch import Tensor
from torch.nn import functional as F

# The largest change to each entry of the identity matrix, in PyTorch's normalized coordinates.
MAX_STRETCH = 0.15
MAX_SHEAR = 0.15  # two shears of opposite sign approximate a rotation
MAX_SHIFT = 0.1  # a shift of 1 is half of the image's side


def apply_random_affine(
    images: Tensor, guides: Tensor | None, generator: torch.Generator
) -> tuple[Tensor, Tensor | None]:
    """Apply one random affine transformation to each image and its guide.

    Args:
        images: A batch of shape (images, side, side).
        guides: The guides, of shape (images, cells, cells), or None if there are none.
        generator: The random number generator.

    Returns:
        The transformed images and guides, in their original shapes.
    """
    max_changes = torch.tensor(
        [[MAX_STRETCH, MAX_SHEAR, MAX_SHIFT], [MAX_SHEAR, MAX_STRETCH, MAX_SHIFT]]
    )
    signed_fractions = 2 * torch.rand(len(images), 2, 3, generator=generator) - 1
    matrices = torch.eye(2, 3) + max_changes * signed_fractions
    transformed_images = _apply_affine(images, matrices)
    transformed_guides = None if guides is None else _apply_affine(guides, matrices)
    return transformed_images, transformed_guides


def _apply_affine(images: Tensor, matrices: Tensor) -> Tensor:
    single_channel_images = images[:, None]
    grid = F.affine_grid(matrices, list(single_channel_images.shape), align_corners=False)
    transformed_images = F.grid_sample(
        single_channel_images, grid, padding_mode="border", align_corners=False
    )
    return transformed_images[:, 0]
