"""Gaze samples in a representation that is independent of the eye tracker."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from drise_lit.errors import InputError


@dataclass(eq=False)
class Recording:
    """A sequence of gaze samples, with the metadata of their file.

    Args:
        time_ms: The non-decreasing time of each sample, of shape (samples,). It is shifted so that
            the first sample is at 0, and the times in the two tables are shifted with it.
        x_px: The distance from the screen's left edge. NaN where the tracker lost the eyes.
        y_px: The distance from the screen's top edge. NaN where the tracker lost the eyes.
        screen_px: The screen's width and height, if they are known.
        trials: One row for each trial, in order of time, with its name in `trial` and the times
            of its first and last sample in `start_ms` and `end_ms`.
        vendor_fixations: The fixations that the tracker's own software detected, with `start_ms`,
            `end_ms`, `x_px` and `y_px`.
        clock_ms: The tracker's timestamp of the first sample, for synchronizing other logs.

    Raises:
        InputError: If the three arrays differ in shape, or if `time_ms` is not finite and sorted.
    """

    time_ms: np.ndarray
    x_px: np.ndarray
    y_px: np.ndarray
    screen_px: tuple[float, float] | None = None
    trials: pd.DataFrame | None = None
    vendor_fixations: pd.DataFrame | None = None
    clock_ms: float = 0

    def __post_init__(self) -> None:
        time_ms = np.asarray(self.time_ms, dtype=float)
        x = np.asarray(self.x_px, dtype=float)
        y = np.asarray(self.y_px, dtype=float)
        _validate_samples(time_ms, x, y)

        has_position = np.isfinite(x) & np.isfinite(y)
        self.x_px = np.where(has_position, x, np.nan)
        self.y_px = np.where(has_position, y, np.nan)

        start_ms = float(time_ms[0]) if len(time_ms) else 0
        self.time_ms = time_ms - start_ms
        self.clock_ms = self.clock_ms + start_ms
        self.trials = _subtract_start_time(self.trials, start_ms)
        self.vendor_fixations = _subtract_start_time(self.vendor_fixations, start_ms)

    def __len__(self) -> int:
        return len(self.time_ms)

    def __repr__(self) -> str:
        return f"{len(self):,} samples at {self.rate_hz:,.0f} Hz, {self.lost.sum():,} of them lost"

    @property
    def lost(self) -> np.ndarray:
        """A boolean array of shape (samples,) that is True where a sample has no position."""
        return np.isnan(self.x_px)

    @property
    def rate_hz(self) -> float:
        """The sampling rate, from the median interval. NaN without two different timestamps."""
        intervals_ms = np.diff(self.time_ms)
        if not intervals_ms.any():
            return np.nan
        return float(1000 / np.median(intervals_ms[intervals_ms > 0]))


def row_at(table: pd.DataFrame, time_ms: np.ndarray) -> np.ndarray:
    """Find the fixation or trial that contains each time.

    Args:
        table: Fixations or trials in order of time, with `start_ms` and `end_ms`, both inclusive.
        time_ms: The times to look up.

    Returns:
        The positional index of a row for each time, or -1 where no row contains it.
    """
    row_indices = np.searchsorted(table["start_ms"].to_numpy(), time_ms, side="right") - 1
    # A time before the first row has the index -1, which selects the appended value.
    end_times_ms = np.append(table["end_ms"].to_numpy(), -np.inf)
    return np.where(time_ms <= end_times_ms[row_indices], row_indices, -1)


def spread_repeated_timestamps(time_ms: np.ndarray) -> np.ndarray:
    """Space the samples that share a timestamp evenly within their millisecond.

    A clock with a resolution of one millisecond repeats its timestamps above 1,000 Hz.

    Args:
        time_ms: Non-decreasing times, of shape (samples,).

    Returns:
        The adjusted times, or `time_ms` itself if it does not come from such a clock.
    """
    intervals_ms = np.diff(time_ms)
    if intervals_ms.all() or not intervals_ms.any():  # no timestamp repeats, or all are equal
        return time_ms
    has_fractional_times = (time_ms % 1).any()
    if has_fractional_times or np.median(intervals_ms[intervals_ms > 0]) != 1:
        return time_ms
    _, first_indices, repeat_counts = np.unique(time_ms, return_index=True, return_counts=True)
    indices_in_millisecond = np.arange(len(time_ms)) - first_indices.repeat(repeat_counts)
    return time_ms + indices_in_millisecond / repeat_counts.repeat(repeat_counts)


def summarize_runs(
    time_ms: np.ndarray, labels: np.ndarray, label_column: str, **averaged_columns: np.ndarray
) -> pd.DataFrame:
    """Summarize each run of consecutive samples that have the same label.

    Args:
        time_ms: The time of each sample, of shape (samples,).
        labels: The label of each sample. Samples with NaN or an empty string belong to no run.
        label_column: The name of the result's column of labels.
        **averaged_columns: Values of shape (samples,) to average over each run.

    Returns:
        One row for each run, with `label_column`, `start_ms`, `end_ms` and `averaged_columns`.
    """
    samples = pd.DataFrame({"label": labels, "time": time_ms, **averaged_columns})
    run_ids = (samples["label"] != samples["label"].shift()).cumsum()
    has_label = samples["label"].notna() & (samples["label"] != "")
    aggregations = {
        label_column: ("label", "first"),
        "start_ms": ("time", "min"),
        "end_ms": ("time", "max"),
    }
    for name in averaged_columns:
        aggregations[name] = (name, "mean")
    runs = samples[has_label].groupby(run_ids[has_label])
    return runs.agg(**aggregations).reset_index(drop=True)


def average_eyes(eye_positions: ArrayLike) -> np.ndarray:
    """Average the positions of the eyes that were tracked.

    Args:
        eye_positions: The x and y of each eye, of shape (eyes, 2, samples). NaN where it is lost.

    Returns:
        The mean x and y, of shape (2, samples). NaN where all eyes are lost.
    """
    is_tracked = np.isfinite(eye_positions).all(axis=1, keepdims=True)
    position_sums = np.where(is_tracked, eye_positions, 0).sum(axis=0)
    tracked_eye_counts = is_tracked.sum(axis=0)
    return position_sums / np.where(tracked_eye_counts > 0, tracked_eye_counts, np.nan)


def _validate_samples(time_ms: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    if time_ms.ndim != 1:
        raise InputError(f"time_ms must be one-dimensional; got shape {time_ms.shape}.")
    for name, coordinates in [("x_px", x), ("y_px", y)]:
        if coordinates.shape != time_ms.shape:
            raise InputError(
                f"{name} must have the shape of time_ms, {time_ms.shape}; got {coordinates.shape}."
            )
    non_finite_times = time_ms[~np.isfinite(time_ms)]
    if len(non_finite_times):
        raise InputError(f"time_ms must be finite; got {non_finite_times[0]}.")
    decrease_indices = np.flatnonzero(np.diff(time_ms) < 0)
    if len(decrease_indices):
        index = decrease_indices[0]
        raise InputError(
            f"time_ms must not decrease; got {time_ms[index + 1]} after {time_ms[index]}."
        )


def _subtract_start_time(table: pd.DataFrame | None, start_ms: float) -> pd.DataFrame | None:
    if table is None:
        return None
    return table.assign(start_ms=table["start_ms"] - start_ms, end_ms=table["end_ms"] - start_ms)
