"""The reader for a user's eye-tracking experiment: a table of trials and its recordings.

Each table of trials in this module is indexed by line number, which error messages quote.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from drise_lit.characters.dataset import Characters
from drise_lit.errors import InputError
from drise_lit.gaze import Recording, Screen, find_fixations, place_fixations, read_gaze
from drise_lit.utils.files import PathLike
from drise_lit.utils.progress import create_progress_bar
from drise_lit.utils.table_reader import read_table
from drise_lit.utils.tables import (
    normalize_text,
    parse_numbers,
    reject_invalid_rows,
    reject_thousands_separators,
)
from drise_lit.utils.text import add_error_context

TEXT_COLUMNS = ["recording", "image", "answer"]
BOX_COLUMNS = ["left", "top", "width", "height"]
TIME_COLUMNS = ["start_ms", "end_ms"]
REQUIRED_COLUMNS = [*TEXT_COLUMNS, *BOX_COLUMNS]
OPTIONAL_COLUMNS = ["participant", "trial", *TIME_COLUMNS]
MIN_TRIAL_DURATION_MS = 50
# The upper bounds for `reject_thousands_separators`.
_MAX_PLAUSIBLE_TIME_MS = 1_000_000
_MAX_PLAUSIBLE_COORDINATE_PX = 10_000


def read_experiment(
    path: PathLike,
    characters: Characters,
    screen: Screen,
    reading: Mapping[str, Any] | None = None,
    ivt: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """Read a table of trials, and detect the fixations in the recordings that it names.

    Args:
        path: The table, with one row for each trial. The manual lists its columns.
        characters: The images that were shown, from `read_characters`.
        screen: The screen on which they were shown.
        reading: Keyword arguments for `gaze.read_gaze`, if the recordings need any.
        ivt: Keyword arguments for `gaze.find_fixations`.

    Returns:
        The placed fixations of all trials, as from `gaze.place_fixations`.

    Raises:
        InputError: If the table or a recording is unreadable or invalid.
    """
    path = Path(path)
    reading_options = {"screen_px": screen.px, **(reading or {})}
    ivt_options = ivt or {}
    placed_fixation_tables = []
    with add_error_context(path):
        trials = _read_trials(path)
        image_indices = _find_image_indices(trials["image"], characters)
        answer_indices = _find_class_indices(trials["answer"], characters)
        is_correct = answer_indices == characters.labels[image_indices]
        trials = trials.assign(image=image_indices, correct=is_correct)

        groups = trials.groupby("recording", sort=False)
        for recording_name, recording_trials in create_progress_bar(groups, desc="Recordings"):
            recording_path = path.parent / str(recording_name).replace("\\", "/")
            recording = read_gaze(recording_path, **reading_options)
            fixations = find_fixations(recording, screen, **ivt_options)
            timed_trials = _add_trial_times(recording_trials, recording)
            _validate_trial_times(timed_trials, recording)
            placed_fixation_tables.append(place_fixations(fixations, timed_trials, screen))
    return pd.concat(placed_fixation_tables, ignore_index=True)


def _read_trials(path: Path) -> pd.DataFrame:
    """Read and validate the table of trials, and parse its numeric columns."""
    trials = read_table(path, REQUIRED_COLUMNS, OPTIONAL_COLUMNS)
    is_empty = (trials[TEXT_COLUMNS] == "").all(axis=1)
    trials = trials[~is_empty]
    if trials.empty:
        raise InputError("The table has no trials below its header.")
    for name in trials.columns.intersection([*BOX_COLUMNS, *TIME_COLUMNS]):
        trials[name] = _parse_numeric_column(trials[name])
    reject_invalid_rows(trials["recording"] == "", "recording must not be empty")
    reject_invalid_rows(trials.duplicated(), "the row duplicates an earlier trial")
    return trials.assign(participant=trials.get("participant", trials["recording"]))


def _parse_numeric_column(cells: pd.Series) -> pd.Series:
    is_time = cells.name in TIME_COLUMNS
    upper_bound = _MAX_PLAUSIBLE_TIME_MS if is_time else _MAX_PLAUSIBLE_COORDINATE_PX
    reject_thousands_separators(cells, upper_bound)
    values, _ = parse_numbers(cells)
    reject_invalid_rows(~np.isfinite(values), f"{cells.name} must be a finite number", cells)
    if cells.name in ("width", "height"):
        reject_invalid_rows(values <= 0, f"{cells.name} must be above 0", cells)
    return values


def _find_image_indices(image_paths: pd.Series, characters: Characters) -> pd.Series:
    """Return the index in `characters` of each trial's image."""
    sources = [normalize_text(str(source)) for source in characters.sources]
    # Both A/1.png and train/A/1.png match the source train/A/1.png, but test/A/1.png does not.
    indices_by_path = {}
    for image_index, source in enumerate(sources):
        parts = source.split("/")
        indices_by_path["/".join(parts[-2:])] = image_index
        indices_by_path["/".join(parts[-3:])] = image_index
    relative_paths = image_paths.str.split(r"[/\\]").str[-3:].str.join("/")
    image_indices = relative_paths.map(indices_by_path)
    reject_invalid_rows(
        image_indices.isna(),
        f"image must be one of characters.sources, such as {sources[0]}",
        image_paths,
    )
    return image_indices.astype(int)


def _find_class_indices(answers: pd.Series, characters: Characters) -> pd.Series:
    """Return the class index of each trial's answer, or NaN for an empty answer."""
    class_names = [normalize_text(name) for name in characters.class_names]
    indices_by_name = {name: index for index, name in enumerate(class_names)}
    indices_by_folded_name = {name.casefold(): index for index, name in enumerate(class_names)}
    # "a" and "A" may be different classes, so letter case is ignored only without an exact match.
    exact_indices = answers.map(indices_by_name)
    class_indices = exact_indices.fillna(answers.str.casefold().map(indices_by_folded_name))
    reject_invalid_rows(
        class_indices.isna() & (answers != ""),
        f"answer must be one of {', '.join(class_names)}, or empty for any other response",
        answers,
    )
    return class_indices


def _add_trial_times(trials: pd.DataFrame, recording: Recording) -> pd.DataFrame:
    """Return one recording's trials with `start_ms` and `end_ms`.

    The times come from the table, or else from the tracker's trial of the same name. With neither,
    the whole recording is one trial.
    """
    time_columns = [name for name in TIME_COLUMNS if name in trials]
    if time_columns == TIME_COLUMNS:
        return trials
    if time_columns:
        raise InputError(
            f"The table must have both start_ms and end_ms, or neither; got only {time_columns[0]}."
        )
    if "trial" in trials:
        return _join_recorded_trial_times(trials, recording)
    reject_invalid_rows(
        trials["recording"].duplicated(),
        "a recording with several trials needs the columns start_ms and end_ms, or trial",
    )
    return trials.assign(start_ms=0, end_ms=recording.time_ms[-1])


def _join_recorded_trial_times(trials: pd.DataFrame, recording: Recording) -> pd.DataFrame:
    """Look up the times of each `trial` in `recording.trials`."""
    if recording.trials is None:
        raise InputError(
            f"{trials['recording'].iloc[0]} has no trial markers. "
            "Give the columns start_ms and end_ms."
        )
    recorded_trials = recording.trials.set_index(recording.trials["trial"].astype(str))
    unique_trials = recorded_trials.drop_duplicates("trial", keep=False)
    reject_invalid_rows(
        ~trials["trial"].isin(unique_trials.index),
        "trial must be the name of exactly one trial in the recording",
        trials["trial"],
    )
    return trials.join(unique_trials[TIME_COLUMNS], on="trial")


def _validate_trial_times(trials: pd.DataFrame, recording: Recording) -> None:
    recording_duration_ms = recording.time_ms[-1]
    start_ms = trials["start_ms"]
    reject_invalid_rows(
        (start_ms < 0) | (start_ms >= recording_duration_ms),
        f"start_ms must be between 0 and {recording_duration_ms:.0f}, "
        "counted from the recording's first sample",
        start_ms.astype(str),
    )
    durations_ms = trials["end_ms"] - start_ms
    reject_invalid_rows(
        durations_ms < MIN_TRIAL_DURATION_MS,
        f"end_ms minus start_ms must be at least {MIN_TRIAL_DURATION_MS}",
        durations_ms.astype(str),
    )
