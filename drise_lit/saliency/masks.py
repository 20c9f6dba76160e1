"""RISE masks: a coarse random binary grid, upsampled bilinearly and shifted at random."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from drise_lit.boxes import Size
from drise_lit.saliency.grids import LazyGrids

X_AXIS = 0  # as in `Size` and `Masks.shifts`
Y_AXIS = 1


@dataclass(frozen=True)
class Masks:
    """Random masks for an image, stored as grids and shifts and rendered only when needed.

    They are those of RISE (Petsiuk, Das and Saenko, 2018): each cell is kept with probability `p`,
    and the grid is upsampled bilinearly to one cell more than the image, then cropped at random.

    Attributes:
        grids: Booleans shaped (masks, rows, columns), which are True where the image is kept.
            More than 64 MB of grids are not stored, but generated when they are indexed.
        shifts: The pixels cropped from the left and from the top, shaped (masks, 2).
        size: The image's width and height in pixels.
        p: The probability that a cell is kept.

    Example:
        >>> Masks.sample(100, (64, 48), grid=8).render().shape
        torch.Size([100, 48, 64])
    """

    grids: Tensor | LazyGrids
    shifts: Tensor
    size: Size
    p: float

    @classmethod
    def sample(
        cls, count: int, size: Size, grid: int | Size = 16, p: float = 0.5, seed: int = 0
    ) -> Masks:
        """Sample random masks. With the same seed, the first masks do not depend on `count`.

        Args:
            count: The number of masks.
            size: The image's width and height in pixels.
            grid: The number of cells along each side, or across and down.
            p: The probability that a cell is kept.
            seed: The random seed.

        Returns:
            The masks.
        """
        cell_generator, shift_generator = np.random.default_rng(seed).spawn(2)
        column_count, row_count = np.broadcast_to(grid, 2).tolist()
        grids = LazyGrids(cell_generator, range(count), (row_count, column_count), p)
        cell_size = np.ceil(np.divide(size, grid))
        shifts = np.floor(shift_generator.random((count, 2)) * cell_size)
        return cls(grids.generate_if_small(), torch.from_numpy(shifts).float(), size, p)

    def __len__(self) -> int:
        return len(self.grids)

    def __getitem__(self, indices: slice) -> Masks:
        return Masks(self.grids[indices], self.shifts[indices], self.size, self.p)

    @property
    def grid(self) -> int | Size:
        """The number of cells along each side; or across and down, if those differ."""
        column_count, row_count = self.cells
        return column_count if column_count == row_count else self.cells

    @property
    def cells(self) -> Size:
        """The number of cells across and down."""
        _, row_count, column_count = self.grids.shape
        return column_count, row_count

    def batches(self, count: int) -> Iterator[tuple[slice, Masks]]:
        """Divide the masks into consecutive batches.

        Args:
            count: The number of masks in a batch. The last batch may have fewer.

        Yields:
            The slice of mask indices, and the masks in it.
        """
        for start in range(0, len(self), count):
            indices = slice(start, min(start + count, len(self)))
            yield indices, self[indices]

    def render(self, size: Size | None = None, device: torch.device | None = None) -> Tensor:
        """Compute the masks' pixel values.

        Args:
            size: The width and height of the result. The default is the image's size.
            device: The device of the result. The default is the CPU.

        Returns:
            Values from 0 to 1, shaped (masks, height, width).
        """
        shifts = self.shifts.to(device)
        values = self._get_grids().to(device, torch.float32)
        mask_indices = torch.arange(len(self), device=device)[:, None]
        # Bilinear upsampling is separable: interpolate along x, and then along y.
        for axis, sample_count in enumerate(size or self.size):
            lower, upper, fractions = self._locate_samples(axis, shifts[:, axis], sample_count)
            values = values.mT  # this axis becomes the rows
            lower_values = values[mask_indices, lower]
            upper_values = values[mask_indices, upper]
            values = lower_values.lerp_(upper_values, fractions[..., None])
        return values

    def render_at(self, pixels: Tensor, size: Size) -> Tensor:
        """Compute `render(size).flatten(1)[:, pixels]` without rendering the other pixels.

        Args:
            pixels: Indices into a flattened mask, shaped (pixels,).
            size: The width and height of the rendered mask.

        Returns:
            Values from 0 to 1, shaped (masks, pixels).
        """
        width, height = size
        pixel_columns = pixels % width
        pixel_rows = pixels // width
        x_locations = self._locate_samples(X_AXIS, self.shifts[:, X_AXIS], width)
        y_locations = self._locate_samples(Y_AXIS, self.shifts[:, Y_AXIS], height)
        left, right, x_fractions = (tensor[:, pixel_columns] for tensor in x_locations)
        top, bottom, y_fractions = (tensor[:, pixel_rows] for tensor in y_locations)

        flat_grids = self._get_grids().flatten(1)

        def get_cell_values(rows: Tensor, columns: Tensor) -> Tensor:
            cell_indices = rows * self.cells[X_AXIS] + columns
            return flat_grids.gather(1, cell_indices).float()

        def interpolate_along_x(rows: Tensor) -> Tensor:
            return get_cell_values(rows, left).lerp(get_cell_values(rows, right), x_fractions)

        return interpolate_along_x(top).lerp(interpolate_along_x(bottom), y_fractions)

    def covariance_with(self, maps: Tensor, size: Size | None = None) -> Tensor:
        """Compute each pixel's exact covariance with `(mask * map).sum()`, over all possible masks.

        Args:
            maps: Coefficients of the mask's pixels, shaped (..., height, width).
            size: The width and height of the result. The default is the size of `maps`.

        Returns:
            The covariances, with the same leading dimensions as `maps`.
        """
        height, width = maps.shape[-2:]
        output_width, output_height = size or (width, height)
        y_overlap = self._compute_overlap(Y_AXIS, output_height, height)
        x_overlap = self._compute_overlap(X_AXIS, width, output_width)
        cell_variance = self.p * (1 - self.p)
        return cell_variance * y_overlap @ maps @ x_overlap

    def _get_grids(self) -> Tensor:
        return self.grids.generate() if isinstance(self.grids, LazyGrids) else self.grids

    def _compute_overlap(self, axis: int, first_count: int, second_count: int) -> Tensor:
        """Return how much the samples of two resolutions share cells, averaged over all shifts.

        The result is shaped (first_count, second_count).
        """
        cell_count = self.cells[axis]
        all_shifts = torch.arange(math.ceil(self.size[axis] / cell_count))
        cell_weights = []  # for each resolution: (shifts, samples, cells)
        for sample_count in (first_count, second_count):
            lower, _, fractions = self._locate_samples(axis, all_shifts, sample_count)
            distances = (lower + fractions)[..., None] - torch.arange(cell_count)
            cell_weights.append((1 - distances.abs()).relu())
        return torch.einsum("sic,sjc->ij", *cell_weights) / len(all_shifts)

    def _locate_samples(
        self, axis: int, shifts: Tensor, sample_count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Locate evenly spaced samples between the cells of one axis.

        Returns:
            The index of the lower cell, the index of the upper cell, and the interpolation weight
            of the upper cell. Each is shaped (shifts, samples).
        """
        length = self.size[axis]
        cell_count = self.cells[axis]
        # The paper rounds the cell size down, which can leave too little to crop; RISE rounds up.
        upsampled_length = (cell_count + 1) * math.ceil(length / cell_count)
        sample_indices = torch.arange(sample_count, device=shifts.device)
        pixel_positions = (sample_indices + 0.5) * (length / sample_count)
        shifted_positions = pixel_positions + shifts[:, None]
        cell_positions = shifted_positions * (cell_count / upsampled_length) - 0.5
        cell_positions = cell_positions.clamp(0, cell_count - 1)
        return cell_positions.floor().long(), cell_positions.ceil().long(), cell_positions.frac()
