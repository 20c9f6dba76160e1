"""A simulated participant, who produces raw gaze samples and answers.

The simulation knows the ground-truth strokes, and its answers are correct *because* it fixates
them. It can therefore test the pipeline, but it provides no evidence about human behaviour.
"""

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from drise_lit.characters.dataset import Characters
from drise_lit.errors import InputError
from drise_lit.gaze import Recording, Screen, find_fixations, place_fixations

SCREEN = Screen(px=(1920, 1080), cm=(53, 30), distance_cm=60)
STIMULUS_PX = 660  # 17 degrees, so that the smallest glyph spans more than 10 degrees
STIMULUS_OFFSET_FRACTION_RANGE = (0.2, 0.8)  # of the screen's size minus the stimulus's
FIXATION_CROSS_PX = (SCREEN.px[0] / 2, 40)

SAMPLE_INTERVAL_MS = 4
SACCADE_DURATION_MS = 40
BLINK_DURATION_MS = 120
MEAN_BLINK_INTERVAL_MS = 5000
CROSS_DURATION_MS = 400

FIXATIONS_PER_TRIAL = 6
# A fixation lasts the minimum duration plus a gamma-distributed time.
MIN_FIXATION_DURATION_MS = 100
FIXATION_GAMMA_SHAPE = 4
FIXATION_GAMMA_SCALE_MS = 40

DISTRACTED_TRIAL_PROBABILITY = 0.2
# The probability that a fixation is on an ornament, in a distracted and in an attentive trial.
DISTRACTED_ORNAMENT_PROBABILITY = 0.7
ATTENTIVE_ORNAMENT_PROBABILITY = 0.1
# The probability of an incorrect answer is this, times the squared fraction of time on ornaments.
ERROR_PROBABILITY_SCALE = 1.5
# A stroke's sampling weight is this, minus the mean ink at its position scaled to a peak of 1.
MAX_STROKE_WEIGHT = 1.1

SAMPLE_NOISE_SIGMA_DEGREES = 0.03  # independent for each sample
CALIBRATION_ERROR_SIGMA_DEGREES = 0.4  # constant within a trial


def simulate_reader(characters: Characters, participant: int = 0) -> tuple[Recording, pd.DataFrame]:
    """Simulate one participant's session at 250 Hz on `SCREEN`, with one trial for each image.

    Args:
        characters: The images to show, from `draw_characters`.
        participant: The participant's number, which is also the random seed.

    Returns:
        The recording, and the table of trials that `gaze.place_fixations` takes.

    Raises:
        InputError: If `characters.strokes` is None.
    """
    if characters.strokes is None:
        raise InputError(
            "characters.strokes is required to simulate a participant; got None. "
            "Use characters from draw_characters."
        )
    rng = np.random.default_rng(participant)
    trial_count = len(characters)
    offset_fractions = rng.uniform(*STIMULUS_OFFSET_FRACTION_RANGE, (trial_count, 2))
    top_left_px = (np.array(SCREEN.px) - STIMULUS_PX) * offset_fractions

    is_on_ornament = _sample_ornament_fixations(characters.ornaments, rng)
    ornament_points = _sample_points(characters.ornaments, rng)
    stroke_points = _sample_points(_weight_distinctive_strokes(characters.strokes), rng)
    points = np.where(is_on_ornament[..., None], ornament_points, stroke_points)

    calibration_errors_degrees = rng.normal(0, CALIBRATION_ERROR_SIGMA_DEGREES, (trial_count, 1, 2))
    calibration_errors_px = calibration_errors_degrees * SCREEN.pixels_per_degree
    positions_px = top_left_px[:, None] + STIMULUS_PX * points + calibration_errors_px
    durations_ms = MIN_FIXATION_DURATION_MS + rng.gamma(
        FIXATION_GAMMA_SHAPE, FIXATION_GAMMA_SCALE_MS, (trial_count, FIXATIONS_PER_TRIAL)
    )
    recording, start_ms, end_ms = _simulate_recording(positions_px, durations_ms, rng)

    ornament_time_fractions = np.average(is_on_ornament, axis=1, weights=durations_ms)
    error_probabilities = ornament_time_fractions**2 * ERROR_PROBABILITY_SCALE
    is_correct = rng.random(trial_count) > error_probabilities
    trials = pd.DataFrame(
        {
            "image": np.arange(trial_count),
            "participant": f"simulated {participant}",
            "correct": is_correct,
            "start_ms": start_ms,
            "end_ms": end_ms,
            "left": top_left_px[:, 0],
            "top": top_left_px[:, 1],
            "width": STIMULUS_PX,
            "height": STIMULUS_PX,
        }
    )
    return recording, trials


def simulate_looks(characters: Characters, participants: int = 10) -> pd.DataFrame:
    """Simulate several participants, and detect their fixations with I-VT as for real ones.

    Args:
        characters: The images to show, from `draw_characters`.
        participants: The number of participants.

    Returns:
        The placed fixations of all participants, as from `gaze.place_fixations`.

    Raises:
        InputError: If `characters.strokes` is None.
    """
    placed_fixation_tables = []
    for participant in range(participants):
        recording, trials = simulate_reader(characters, participant)
        fixations = find_fixations(recording, SCREEN)
        placed_fixation_tables.append(place_fixations(fixations, trials, SCREEN))
    return pd.concat(placed_fixation_tables, ignore_index=True)


def _sample_ornament_fixations(ornaments: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return whether each fixation is on an ornament, of shape (trials, fixations)."""
    trial_count = len(ornaments)
    is_distracted = rng.random(trial_count) < DISTRACTED_TRIAL_PROBABILITY
    probabilities = np.where(
        is_distracted, DISTRACTED_ORNAMENT_PROBABILITY, ATTENTIVE_ORNAMENT_PROBABILITY
    )
    is_on_ornament = rng.random((trial_count, FIXATIONS_PER_TRIAL)) < probabilities[:, None]
    has_ornament = ornaments.max(axis=(1, 2)) > 0
    return is_on_ornament & has_ornament[:, None]


def _weight_distinctive_strokes(strokes: np.ndarray) -> np.ndarray:
    """Attenuate `strokes` where most characters have ink, such as on Devanagari's headline."""
    mean_ink = gaussian_filter(strokes.mean(axis=0), sigma=1)
    return strokes * (MAX_STROKE_WEIGHT - mean_ink / mean_ink.max())


def _sample_points(weight_maps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample pixels in proportion to their weights.

    Returns:
        The pixels' centres as x and y from 0 to 1, of shape (images, fixations, 2).
    """
    side_px = weight_maps.shape[-1]
    pixel_indices = []
    for cumulative_weights in weight_maps.reshape(len(weight_maps), -1).cumsum(axis=1):
        thresholds = cumulative_weights[-1] * rng.random(FIXATIONS_PER_TRIAL)
        pixel_indices.append(cumulative_weights.searchsorted(thresholds))
    row_indices, column_indices = np.divmod(pixel_indices, side_px)
    return (np.stack([column_indices, row_indices], axis=-1) + 0.5) / side_px


def _simulate_recording(
    positions_px: np.ndarray, durations_ms: np.ndarray, rng: np.random.Generator
) -> tuple[Recording, np.ndarray, np.ndarray]:
    """Simulate the gaze samples, with a fixation on the cross before each trial.

    Args:
        positions_px: The x and y of each fixation, of shape (trials, fixations, 2).
        durations_ms: The duration of each fixation, of shape (trials, fixations).
        rng: The random number generator.

    Returns:
        The recording, and the start and end time of each trial in milliseconds.
    """
    trial_count = len(positions_px)
    cross_positions_px = np.broadcast_to(FIXATION_CROSS_PX, (trial_count, 1, 2))
    positions_px = np.concatenate([cross_positions_px, positions_px], axis=1).reshape(-1, 2)
    durations_ms = np.insert(durations_ms, 0, CROSS_DURATION_MS, axis=1).ravel()
    end_times_ms = np.cumsum(durations_ms + SACCADE_DURATION_MS) - SACCADE_DURATION_MS
    start_times_ms = end_times_ms - durations_ms

    time_ms = np.arange(0, end_times_ms[-1], SAMPLE_INTERVAL_MS)
    x, y = _interpolate_gaze(time_ms, positions_px, start_times_ms, end_times_ms)
    x_pixels_per_degree, y_pixels_per_degree = SCREEN.pixels_per_degree
    x += rng.normal(0, SAMPLE_NOISE_SIGMA_DEGREES * x_pixels_per_degree, len(time_ms))
    y += rng.normal(0, SAMPLE_NOISE_SIGMA_DEGREES * y_pixels_per_degree, len(time_ms))

    blink_count = round(time_ms[-1] / MEAN_BLINK_INTERVAL_MS)
    for start_index in rng.integers(1, len(time_ms), blink_count):
        stop_index = start_index + BLINK_DURATION_MS // SAMPLE_INTERVAL_MS
        x[start_index:stop_index] = np.nan
        y[start_index:stop_index] = np.nan

    # A trial starts when the fixation on the cross ends.
    end_times_by_trial = end_times_ms.reshape(trial_count, -1)
    return Recording(time_ms, x, y), end_times_by_trial[:, 0], end_times_by_trial[:, -1]


def _interpolate_gaze(
    time_ms: np.ndarray,
    positions_px: np.ndarray,
    start_times_ms: np.ndarray,
    end_times_ms: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the noise-free x and y at each time, with cosine-shaped saccades."""
    fixation_indices = np.arange(len(positions_px))
    boundary_times_ms = np.column_stack([start_times_ms, end_times_ms]).ravel()
    # The fractional index 3.25 is a quarter of the time through the saccade from fixation 3 to 4.
    fractional_indices = np.interp(time_ms, boundary_times_ms, fixation_indices.repeat(2))
    saccade_progress, previous_indices = np.modf(fractional_indices)
    eased_indices = previous_indices + (1 - np.cos(np.pi * saccade_progress)) / 2
    x = np.interp(eased_indices, fixation_indices, positions_px[:, 0])
    y = np.interp(eased_indices, fixation_indices, positions_px[:, 1])
    return x, y
