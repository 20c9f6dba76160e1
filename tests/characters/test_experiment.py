import numpy as np
import pandas as pd
import pytest
from PIL import Image

from drise_lit import InputError
from drise_lit.characters import read_characters, read_experiment, simulate_looks, simulate_reader
from drise_lit.characters.reader import SCREEN


@pytest.fixture
def stimuli(letters):
    return letters[:3]


@pytest.fixture
def trials(stimuli, tmp_path):
    """Save the stimuli and a simulated recording in `tmp_path`, and return the table of trials."""
    for image_index, class_name in enumerate(stimuli.names):
        class_directory = tmp_path / "images" / class_name
        class_directory.mkdir(parents=True)
        Image.fromarray(stimuli.picture(image_index)).save(class_directory / "1.png")
    recording, simulated_trials = simulate_reader(stimuli)
    samples = {
        "time_ms": recording.time_ms,
        "x": recording.x_px,
        "y": recording.y_px,
        "trial": np.searchsorted(simulated_trials["start_ms"], recording.time_ms),
    }
    pd.DataFrame(samples).to_csv(tmp_path / "ada.csv", index=False)
    return simulated_trials.drop(columns="correct").assign(
        image=["A/1.png", "images\\B\\1.png", "C/1.png"],
        answer=["a", "C", ""],
        recording="ada.csv",
    )


def write_and_read_experiment(directory, trials, title="", **csv_options):
    table_path = directory / "trials.csv"
    table_path.write_text(title + trials.to_csv(index=False, **csv_options))
    return read_experiment(table_path, read_characters(directory / "images"), SCREEN)


def test_saved_experiment_reproduces_simulated_fixations(tmp_path, stimuli, trials):
    expected = simulate_looks(stimuli, participants=1)
    actual = write_and_read_experiment(tmp_path, trials)
    assert actual["correct"].tolist() == (actual["image"] == 0).tolist()
    columns = ["image", "x", "y", "weight"]
    assert np.allclose(actual[columns], expected[columns], atol=0.02)


def test_title_header_case_and_csv_dialect_are_ignored(tmp_path, trials):
    expected = write_and_read_experiment(tmp_path, trials)
    upper_case_trials = trials.rename(columns=str.upper)
    actual = write_and_read_experiment(
        tmp_path, upper_case_trials, title="Study 1\n\n", sep=";", decimal=","
    )
    pd.testing.assert_frame_equal(actual, expected)


def test_trial_names_can_replace_trial_times(tmp_path, trials):
    expected = write_and_read_experiment(tmp_path, trials)
    named_trials = trials.drop(columns=["start_ms", "end_ms"]).assign(trial=[1, 2, 3])
    actual = write_and_read_experiment(tmp_path, named_trials)
    assert np.allclose(actual["x"][:3], expected["x"][:3])
    assert set(actual["image"]) == {0, 1, 2}


@pytest.mark.parametrize(
    ("columns", "expected_message"),
    [
        ({"image": "1.png"}, "Line 2: image must be one of.*got '1.png'"),
        ({"image": "test/A/1.png"}, "Line 2: image must be one of.*got 'test/A/1.png'"),
        ({"answer": ["A", "Bee", "C"]}, "Line 3: answer must be one of A, B, C.*got 'Bee'"),
        ({"top": "middle"}, "top must be a finite number; got 'middle'"),
        ({"start_ms": [1, 3, 5], "end_ms": [2, 4, 6]}, "must be at least 50"),
        ({"recording": "bob.csv"}, "Cannot read .*bob.csv"),
    ],
)
def test_invalid_cell_is_rejected(tmp_path, trials, columns, expected_message):
    with pytest.raises(InputError, match=expected_message):
        write_and_read_experiment(tmp_path, trials.assign(**columns))


@pytest.mark.parametrize(
    ("column_names", "expected_message"),
    [
        (["start_ms", "end_ms"], "needs the columns start_ms and end_ms"),
        (["left"], "no header with all of"),
    ],
)
def test_missing_column_is_rejected(tmp_path, trials, column_names, expected_message):
    with pytest.raises(InputError, match=expected_message):
        write_and_read_experiment(tmp_path, trials.drop(columns=column_names))
