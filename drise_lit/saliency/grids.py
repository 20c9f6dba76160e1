"""The random binary grids of masks. Very many grids are generated on demand, and not stored."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

MAX_STORED_CELL_COUNT = 2**26  # one byte each


@dataclass(frozen=True)
class LazyGrids:
    """Consecutive grids from a random generator, which are generated again on every access.

    Attributes:
        generator: The generator in its state before grid 0. It is never advanced.
        indices: The positions of these grids in the generator's sequence of grids.
        grid_shape: The number of rows and columns of a grid.
        p: The probability that a cell is True.
    """

    generator: np.random.Generator
    indices: range
    grid_shape: tuple[int, int]
    p: float

    @property
    def shape(self) -> tuple[int, int, int]:
        """The number of grids, rows and columns."""
        return len(self.indices), *self.grid_shape

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int | slice) -> Tensor | LazyGrids:
        if isinstance(index, slice):
            return replace(self, indices=self.indices[index]).generate_if_small()
        return self._generate_grid(self.indices[index])

    def generate(self) -> Tensor:
        """Generate all of these grids.

        Returns:
            Booleans shaped (grids, rows, columns).
        """
        grids = np.empty(self.shape, dtype=bool)
        generator = copy.deepcopy(self.generator)
        bit_generator = generator.bit_generator
        assert isinstance(bit_generator, np.random.PCG64)
        row_count, column_count = self.grid_shape
        next_index = 0
        for grid, index in zip(grids, self.indices, strict=True):
            if index != next_index:  # each cell of a skipped grid takes one random number
                bit_generator.advance((index - next_index) * row_count * column_count)
            grid[:] = generator.random(self.grid_shape) < self.p
            next_index = index + 1
        return torch.from_numpy(grids)

    def generate_if_small(self) -> Tensor | LazyGrids:
        """Generate these grids, unless they have more than `MAX_STORED_CELL_COUNT` cells.

        Returns:
            The result of `generate`, or else this object.
        """
        return self.generate() if np.prod(self.shape) <= MAX_STORED_CELL_COUNT else self

    def _generate_grid(self, index: int) -> Tensor:
        return replace(self, indices=range(index, index + 1)).generate()[0]
