import math

import numpy as np
import pytest

from drise_lit import InputError
from drise_lit.gaze import Recording


def test_time_starts_at_zero_and_non_finite_coordinate_marks_sample_as_lost():
    recording = Recording([100, 104, 108], [1, 2, math.inf], [1, math.nan, 3])
    assert recording.time_ms.tolist() == [0, 4, 8]
    assert recording.clock_ms == 100
    assert recording.lost.tolist() == [False, True, True]
    assert np.isnan(recording.y_px).tolist() == [False, True, True]
    assert str(recording) == "3 samples at 250 Hz, 2 of them lost"


@pytest.mark.parametrize(
    ("time_ms", "expected_message"),
    [
        ([0, 2, 1], "time_ms must not decrease; got 1.0 after 2.0"),
        ([0, 1], "x_px must have the shape of time_ms"),
        ([0, 1, math.nan], "time_ms must be finite"),
    ],
)
def test_invalid_timestamps_are_rejected(time_ms, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Recording(time_ms, [1, 2, 3], [1, 2, 3])
