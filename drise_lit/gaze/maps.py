"""Conversion of fixations on a screen to fixation maps on a stimulus (Ralekar et al., 2021).

The intermediate form is a table of *placed fixations*, which the parameter `looks` takes. It has
one row for each fixation or click, with these columns:

- `image`: the index of the stimulus.
- `participant`: the participant's identifier.
- `correct`: whether the trial's answer was correct.
- `x`, `y`: the position, from 0 to 1 across the stimulus.
- `sigma_x`, `sigma_y`: the standard deviation of that position, in the same units.
- `weight`: the fixation's duration, as a fraction of its trial's.
"""

import numpy as np
import pandas as pd

from drise_lit.errors import InputError
from drise_lit.gaze.screen import Screen

_GAUSSIAN_COLUMNS = ["x", "y", "sigma_x", "sigma_y", "weight"]
PLACED_FIXATION_COLUMNS = ["image", "participant", "correct", *_GAUSSIAN_COLUMNS]
TRIAL_COLUMNS = [
    "image",
    "participant",
    "correct",
    "start_ms",
    "end_ms",
    "left",
    "top",
    "width",
    "height",
]
# A fixation further outside the stimulus is ignored. Only the tail of its Gaussian would be on the
# map, and normalization would amplify that tail.
MAX_OUTSIDE_DISTANCE_SIGMAS = 2


def place_fixations(
    fixations: pd.DataFrame, trials: pd.DataFrame, screen: Screen, sigma_degrees: float = 1
) -> pd.DataFrame:
    """Convert one recording's fixations from screen coordinates to stimulus coordinates.

    Only the part of a fixation that overlaps a trial in time is counted.

    Args:
        fixations: The result of `find_fixations`.
        trials: One row for each presentation of a stimulus, with `image`, `participant`, `correct`,
            `start_ms`, `end_ms`, and the stimulus's `left`, `top`, `width` and `height` in screen
            pixels.
        screen: The viewing geometry.
        sigma_degrees: The standard deviation of a fixation's position, in degrees.

    Returns:
        The placed fixations, with one row for each overlap of a fixation and a trial. The columns
        are the trial's `image`, `participant` and `correct`; the position `x`, `y` and its standard
        deviation `sigma_x`, `sigma_y`, as fractions of the stimulus's size; and `weight`, the
        fraction of the trial's duration.

    Raises:
        InputError: If `trials` lacks a column.
    """
    missing_columns = [name for name in TRIAL_COLUMNS if name not in trials]
    if missing_columns:
        raise InputError(
            f"trials must have the columns {', '.join(TRIAL_COLUMNS)}; "
            f"it lacks {', '.join(missing_columns)}."
        )
    trials, fixations = _pair_overlapping_rows(trials, fixations)
    overlap_start_ms = np.maximum(fixations["start_ms"], trials["start_ms"])
    overlap_end_ms = np.minimum(fixations["end_ms"], trials["end_ms"])
    x_pixels_per_degree, y_pixels_per_degree = screen.pixels_per_degree
    placed_fixations = trials.assign(
        x=(fixations["x_px"] - trials["left"]) / trials["width"],
        y=(fixations["y_px"] - trials["top"]) / trials["height"],
        sigma_x=sigma_degrees * x_pixels_per_degree / trials["width"],
        sigma_y=sigma_degrees * y_pixels_per_degree / trials["height"],
        weight=(overlap_end_ms - overlap_start_ms) / (trials["end_ms"] - trials["start_ms"]),
    )
    return placed_fixations[PLACED_FIXATION_COLUMNS]


def fixation_map(looks: pd.DataFrame, size: int | tuple[int, int]) -> np.ndarray:
    """Compute one fixation map, as the sum of a weighted Gaussian for each fixation.

    Args:
        looks: Placed fixations, as from `place_fixations`. All rows are used.
        size: The map's side length, or its width and height, in pixels.

    Returns:
        A float32 map of shape (height, width). It sums to 1, or is all zero if no fixation is on
        or near the stimulus.
    """
    return _render_gaussians(looks[_GAUSSIAN_COLUMNS].to_numpy(float), size)


def fixation_maps(
    looks: pd.DataFrame, count: int, size: int | tuple[int, int], correct: bool = True
) -> np.ndarray:
    """Compute a fixation map for each image, pooled over its trials.

    Args:
        looks: Placed fixations, as from `place_fixations`.
        count: The number of images.
        size: Each map's side length, or its width and height, in pixels.
        correct: Whether to pool the trials with a correct answer, or those with an incorrect one.

    Returns:
        Float32 maps of shape (count, height, width). Each sums to 1, or is all zero if its image
        has no fixations.

    Raises:
        InputError: If the column `image` is out of range, or the column `correct` is not boolean.
    """
    fixations = select_by_correctness(looks, correct)
    invalid_indices = fixations["image"][~fixations["image"].between(0, count - 1)]
    if not invalid_indices.empty:
        raise InputError(
            f"looks['image'] must be from 0 to {count - 1}, because count is {count}; "
            f"got {invalid_indices.iloc[0]}."
        )
    gaussians = fixations[_GAUSSIAN_COLUMNS].to_numpy(float)
    row_indices_by_image = fixations.groupby("image").indices
    maps = []
    for image_index in range(count):
        row_indices = row_indices_by_image.get(image_index, [])
        maps.append(_render_gaussians(gaussians[row_indices], size))
    return np.stack(maps)


def select_by_correctness(looks: pd.DataFrame, correct: bool) -> pd.DataFrame:
    """Select the fixations of the trials with a correct answer, or with an incorrect one.

    Args:
        looks: Placed fixations.
        correct: The value of the column `correct` to select.

    Returns:
        The selected rows.

    Raises:
        InputError: If the column `correct` is not boolean.
    """
    invalid_values = looks["correct"][~looks["correct"].isin([True, False])].tolist()
    if invalid_values:
        raise InputError(
            f"looks['correct'] must hold only True and False, or 1 and 0; "
            f"got {invalid_values[0]!r}."
        )
    return looks[looks["correct"] == correct]


def _pair_overlapping_rows(
    trials: pd.DataFrame, fixations: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return two aligned tables, with a row for each trial and fixation that overlap in time."""
    fixations = fixations.sort_values("start_ms")
    start_indices = fixations["end_ms"].searchsorted(trials["start_ms"], side="right")
    stop_indices = fixations["start_ms"].searchsorted(trials["end_ms"], side="left")
    trial_indices = []
    fixation_indices = []
    for trial_index in range(len(trials)):
        for fixation_index in range(start_indices[trial_index], stop_indices[trial_index]):
            trial_indices.append(trial_index)
            fixation_indices.append(fixation_index)
    paired_trials = trials.iloc[trial_indices].reset_index(drop=True)
    paired_fixations = fixations.iloc[fixation_indices].reset_index(drop=True)
    return paired_trials, paired_fixations


def _render_gaussians(gaussians: np.ndarray, size: int | tuple[int, int]) -> np.ndarray:
    """Return the normalized sum of Gaussians, from an array with `_GAUSSIAN_COLUMNS`."""
    width, height = np.broadcast_to(size, 2)
    x, y, sigma_x, sigma_y, weights = gaussians.T[..., None]  # each of shape (fixations, 1)
    is_near_in_x = np.abs(x - 0.5) < 0.5 + MAX_OUTSIDE_DISTANCE_SIGMAS * sigma_x
    is_near_in_y = np.abs(y - 0.5) < 0.5 + MAX_OUTSIDE_DISTANCE_SIGMAS * sigma_y
    weights = weights * (is_near_in_x & is_near_in_y)
    # The Gaussians are separable, so one matrix product sums them all.
    x_profiles = _compute_gaussian_profiles(x, sigma_x, width)
    y_profiles = _compute_gaussian_profiles(y, sigma_y, height)
    density = (weights * y_profiles).T @ x_profiles
    return (density / (density.sum() or 1)).astype(np.float32)


def _compute_gaussian_profiles(
    means: np.ndarray, sigmas: np.ndarray, pixel_count: int
) -> np.ndarray:
    """Return one-dimensional Gaussians with a peak of 1, of shape (fixations, pixel_count)."""
    pixel_centres = (np.arange(pixel_count) + 0.5) / pixel_count
    return np.exp(-0.5 * ((pixel_centres - means) / sigmas) ** 2)
