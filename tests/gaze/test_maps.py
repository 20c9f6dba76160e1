import numpy as np
import pandas as pd
import pytest

from drise_lit import InputError
from drise_lit.gaze import Screen, fixation_map, fixation_maps, place_fixations
from drise_lit.gaze.maps import PLACED_FIXATION_COLUMNS, TRIAL_COLUMNS

SCREEN = Screen(px=(1000, 1000), cm=(100, 50), distance_cm=57.29)  # 1 cm is 1 degree


def test_fixations_are_clipped_to_trials_and_converted_to_stimulus_coordinates():
    fixations = pd.DataFrame(
        [(0, 300, 150, 250), (800, 1400, 300, 400), (5000, 5100, 0, 0)],
        columns=["start_ms", "end_ms", "x_px", "y_px"],
    )
    trials = pd.DataFrame(
        [
            (7, "p", True, 100, 1100, 100, 200, 200, 400),
            (8, "p", False, 1200, 1600, 0, 0, 400, 400),
        ],
        columns=TRIAL_COLUMNS,
    )
    actual = place_fixations(fixations, trials, SCREEN)
    assert actual["image"].tolist() == [7, 7, 8]
    assert actual["weight"].tolist() == pytest.approx([0.2, 0.3, 0.5])
    assert actual[["x", "y"]].to_numpy().tolist() == [[0.25, 0.125], [1, 0.5], [0.75, 1]]
    assert actual.loc[0, ["sigma_x", "sigma_y"]].tolist() == pytest.approx([0.05, 0.05], rel=1e-3)


def test_fixation_is_gaussian_with_mass_proportional_to_weight():
    fixations = pd.DataFrame(
        [(0, 0, True, 0.205, 0.51, 0.03, 0.1, 3), (0, 0, True, 0.8, 0.5, 0.03, 0.1, 1)],
        columns=PLACED_FIXATION_COLUMNS,
    )
    density = fixation_map(fixations, (100, 50))
    assert density[:, :50].sum() == pytest.approx(0.75, abs=1e-4)
    peak = density[25, 20]
    expected_ratio_at_one_sigma = pytest.approx(np.exp(-0.5), rel=1e-4)
    assert density[25, 23] / peak == expected_ratio_at_one_sigma
    assert density[30, 20] / peak == expected_ratio_at_one_sigma


def test_maps_exclude_incorrect_trials_and_fixations_outside_stimulus():
    fixations = pd.DataFrame(
        [(0, 0, False, 0.5, 0.5, 0.1, 0.1, 1), (1, 0, True, 1.5, 0.5, 0.1, 0.1, 1)],
        columns=PLACED_FIXATION_COLUMNS,
    )
    assert not fixation_maps(fixations, count=3, size=8).any()
    with pytest.raises(InputError, match="True and False.*got 'yes'"):
        fixation_maps(fixations.assign(correct="yes"), count=3, size=8)
    incorrect_trial_maps = fixation_maps(
        fixations.astype({"correct": int}), count=3, size=8, correct=False
    )
    assert incorrect_trial_maps.sum(axis=(1, 2)) == pytest.approx([1, 0, 0])
