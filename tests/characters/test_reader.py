import pytest

from drise_lit.characters import simulate_looks, simulate_reader
from drise_lit.characters.reader import FIXATIONS_PER_TRIAL
from drise_lit.gaze import fixation_maps


def measure_ornament_fraction(maps, characters):
    return (maps * characters.ornaments).sum() / (maps * characters.images).sum()


def test_recording_has_expected_rate_and_blinks(letters):
    recording, _ = simulate_reader(letters)
    assert recording.rate_hz == 250
    assert 0.01 < recording.lost.mean() < 0.04


def test_ivt_recovers_simulated_fixations_on_strokes(letters):
    participant_count = 4
    fixations = simulate_looks(letters, participant_count)
    trial_count = participant_count * len(letters)
    assert len(fixations) / trial_count == pytest.approx(FIXATIONS_PER_TRIAL, rel=0.1)

    correct_trial_maps = fixation_maps(fixations, len(letters), size=48, correct=True)
    incorrect_trial_maps = fixation_maps(fixations, len(letters), size=48, correct=False)
    correct_trial_fraction = measure_ornament_fraction(correct_trial_maps, letters)
    incorrect_trial_fraction = measure_ornament_fraction(incorrect_trial_maps, letters)
    assert incorrect_trial_fraction > 1.5 * correct_trial_fraction

    matched_overlap = (correct_trial_maps * letters.strokes).sum()
    mismatched_overlap = (correct_trial_maps[::-1] * letters.strokes).sum()
    assert matched_overlap > 1.3 * mismatched_overlap
