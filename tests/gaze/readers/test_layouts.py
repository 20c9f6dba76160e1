"""Format detection on real trackers' files, against values computed without this library."""

import numpy as np
import pandas as pd
import pytest

from drise_lit.gaze import read_gaze

EXPORT_FILE_NAMES = [
    "eyelink_binocular.asc",
    "eyelink_binocular_samples_only.asc",
    "eyelink_mono_reading.asc",
    "eyelink_mono_trials.asc",
    "gazepoint_opengaze.tsv",
    "pupil_core_gaze_positions.csv",
    "smi_excerpt.txt",
    "tobii_eprime.gazedata",
    "tobii_pro_sdk_4c.csv",
    "tobii_sdk_tx300.tsv",
    "tobii_studio_decimal_comma.tsv",
    "tobii_studio_quoted.csv",
]
MILLISECONDS_PER_UNIT = {"s": 1000, "ms": 1, "us": 0.001}
SCREEN_PX = (2000, 1000)  # for files whose positions are fractions of the screen


def has_normalized_positions(expected):
    return expected.coordinates.startswith("normalised")


def compute_first_position_px(expected):
    x = expected.first_valid_x
    y = expected.first_valid_y
    if not has_normalized_positions(expected):
        return x, y
    if "bottom left" in expected.coordinates:
        y = 1 - y
    return SCREEN_PX[0] * x, SCREEN_PX[1] * y


@pytest.mark.parametrize("file_name", EXPORT_FILE_NAMES)
def test_export_is_read_without_column_names(data_directory, file_name):
    export_directory = data_directory / "gaze/exports"
    expected = pd.read_csv(export_directory / "expected.csv", index_col="file").loc[file_name]
    screen_px = SCREEN_PX if has_normalized_positions(expected) else None
    recording = read_gaze(export_directory / file_name, screen_px=screen_px)

    assert len(recording) == expected.n_samples
    assert recording.lost.sum() == expected.n_lost
    assert recording.rate_hz == pytest.approx(expected.rate_hz_median_interval, abs=0.02)

    first_valid_index = np.argmin(recording.lost)
    expected_time_ms = expected.first_valid_time * MILLISECONDS_PER_UNIT[expected.time_unit]
    actual_time_ms = recording.clock_ms + recording.time_ms[first_valid_index]
    assert actual_time_ms == pytest.approx(expected_time_ms, abs=0.01)
    actual_position = recording.x_px[first_valid_index], recording.y_px[first_valid_index]
    assert actual_position == pytest.approx(compute_first_position_px(expected), abs=0.001)

    if screen_px is None and pd.isna(expected.screen_px):
        assert recording.screen_px is None
    elif screen_px is None:
        width, height = recording.screen_px
        assert f"{width}x{height}" == expected.screen_px

    if expected.vendor_fixations > 0:
        assert len(recording.vendor_fixations) == expected.vendor_fixations
    else:
        assert recording.vendor_fixations is None


@pytest.mark.parametrize(
    ("file_name", "expected_trial_names"),
    [
        ("tobii_eprime.gazedata", ["1", "2", "3", "4", "5"]),
        ("eyelink_mono_trials.asc", ["1", "2", "3"]),
        ("eyelink_mono_reading.asc", ["P1I1D1"]),
        ("tobii_studio_quoted.csv", ["Augenblicke7.jpg"]),
    ],
)
def test_trial_names_are_read_from_export(data_directory, file_name, expected_trial_names):
    recording = read_gaze(data_directory / "gaze/exports" / file_name, screen_px=(1920, 1080))
    assert recording.trials["trial"].tolist() == expected_trial_names
