"""Gaussian blur as two matrix products. scipy's filter is slow for wide kernels, and to import."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from drise_lit.boxes import Size

KERNEL_RADIUS_IN_SIGMAS = 4


def apply_gaussian_blur(maps: Tensor, sigma_in_cells: float, grid: int | Size) -> Tensor:
    """Blur maps or images with a Gaussian kernel, mirroring them at their edges.

    Args:
        maps: Values shaped (..., height, width).
        sigma_in_cells: The kernel's standard deviation, in cells of `grid`.
        grid: The number of cells along each side, or across and down.

    Returns:
        The blurred values, in the same shape.
    """
    height, width = maps.shape[-2:]
    column_count, row_count = np.broadcast_to(grid, 2).tolist()
    horizontal_blur = _create_blur_matrix(width, sigma_in_cells * width / column_count)
    vertical_blur = _create_blur_matrix(height, sigma_in_cells * height / row_count)
    return vertical_blur.to(maps.device) @ maps @ horizontal_blur.to(maps.device).T


@lru_cache(maxsize=64)
def _create_blur_matrix(length: int, sigma: float) -> Tensor:
    """Return the (length, length) matrix of a one-dimensional blur. `sigma` is in pixels."""
    radius = int(KERNEL_RADIUS_IN_SIGMAS * sigma + 0.5)
    offsets = torch.arange(-radius, radius + 1)
    kernel = torch.exp(-0.5 * (offsets / sigma) ** 2)
    kernel = kernel / kernel.sum()
    periodic_indices = (torch.arange(length)[:, None] + offsets) % (2 * length)
    mirrored_indices = torch.minimum(periodic_indices, 2 * length - 1 - periodic_indices)
    return torch.zeros(length, length).scatter_add(1, mirrored_indices, kernel.expand(length, -1))
