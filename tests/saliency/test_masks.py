import math
import pickle
from unittest.mock import patch

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from drise_lit.saliency import Masks
from drise_lit.saliency.grids import LazyGrids

IMAGE_SIZES = st.tuples(st.integers(5, 90), st.integers(5, 90))
CELL_COUNTS = st.integers(2, 20)
SEEDS = st.integers(0, 99)


@given(IMAGE_SIZES, CELL_COUNTS, SEEDS)
def test_mask_is_a_crop_of_pillows_bilinear_upsampling(size, cell_count, seed):
    masks = Masks.sample(3, size, cell_count, seed=seed)
    width, height = size
    upsampled_size = [(cell_count + 1) * math.ceil(side / cell_count) for side in size]
    shifts = masks.shifts.int().tolist()
    for grid, (x, y), actual in zip(masks.grids, shifts, masks.render(), strict=True):
        grid_image = Image.fromarray(grid.float().numpy())
        upsampled_grid = np.array(grid_image.resize(upsampled_size, Image.Resampling.BILINEAR))
        expected = upsampled_grid[y : y + height, x : x + width]
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@given(st.integers(1, 30), SEEDS)
def test_larger_sample_starts_with_the_smaller_one(mask_count, seed):
    smaller_sample = Masks.sample(mask_count, (40, 30), seed=seed)
    larger_sample = Masks.sample(31, (40, 30), seed=seed)
    assert torch.equal(smaller_sample.render(), larger_sample[:mask_count].render())


def test_p_is_the_kept_fraction_and_every_shift_occurs():
    masks = Masks.sample(400, (64, 32), p=0.3)
    x_shifts, y_shifts = masks.shifts.T.tolist()
    assert abs(masks.render().mean() - 0.3) < 0.01
    assert set(x_shifts) == {0, 1, 2, 3}
    assert set(y_shifts) == {0, 1}


@given(CELL_COUNTS, CELL_COUNTS, SEEDS)
def test_render_at_equals_the_pixels_of_render(column_count, row_count, seed):
    masks = Masks.sample(3, (50, 41), (column_count, row_count), seed=seed)
    pixel_indices = torch.arange(0, 600, 7)
    expected = masks.render((30, 20)).flatten(1)[:, pixel_indices]
    assert torch.allclose(masks.render_at(pixel_indices, (30, 20)), expected, atol=1e-6)


def test_exact_covariance_equals_that_of_all_possible_masks():
    cell_values = [torch.tensor([False, True])] * 4
    grids = torch.cartesian_prod(*cell_values).view(16, 2, 2)
    shifts = torch.cartesian_prod(torch.arange(3.0), torch.arange(2.0))
    all_masks = Masks(grids.repeat(6, 1, 1), shifts.repeat_interleave(16, dim=0), (6, 4), 0.5)
    coefficients = torch.arange(24.0).view(4, 6)
    weights = (all_masks.render() * coefficients).sum(dim=(1, 2), keepdim=True)
    expected = ((weights - weights.mean()) * all_masks.render()).mean(dim=0)
    assert torch.allclose(all_masks.covariance_with(coefficients), expected, atol=1e-4)


@given(st.slices(12), SEEDS)
def test_grids_generated_on_demand_equal_the_random_sequence(indices, seed):
    cell_generator, _ = np.random.default_rng(seed).spawn(2)
    expected = cell_generator.random((12, 3, 5)) < 0.4
    stored_masks = Masks.sample(12, (20, 15), (5, 3), 0.4, seed)
    with patch("drise_lit.saliency.grids.MAX_STORED_CELL_COUNT", 30):
        lazy_masks = Masks.sample(12, (20, 15), (5, 3), 0.4, seed)
        assert isinstance(lazy_masks.grids, LazyGrids)
        for index in range(12):
            assert np.array_equal(lazy_masks.grids[index], expected[index])
        assert np.array_equal(stored_masks.grids, expected)
        if (indices.step or 1) > 0:  # a tensor has no reversed slices
            assert torch.equal(lazy_masks[indices].render(), stored_masks[indices].render())


def test_many_fine_masks_are_not_stored():
    masks = Masks.sample(100_000, (160, 160), grid=160)
    assert len(pickle.dumps(masks)) < 1_000_000
    assert masks[-2:].render().shape == (2, 160, 160)
