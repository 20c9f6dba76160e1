import math

import numpy as np
import pytest

from drise_lit import InputError
from drise_lit.gaze import Screen


def test_one_degree_is_one_centimetre_at_57_cm():
    screen = Screen(px=(1000, 600), cm=(50, 20), distance_cm=57.3)
    assert screen.pixels_per_degree == pytest.approx((20, 30), rel=1e-3)


def test_direction_is_45_degrees_where_offset_equals_distance():
    screen = Screen(px=(800, 600), cm=(100, 75), distance_cm=50)
    actual = screen.directions(np.array([400, 800]), np.array([300, 300])).T
    expected = np.array([[0, 0, 1], [0.5**0.5, 0, 0.5**0.5]])
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("parameter", "value"),
    [("px", 800), ("px", (800, 0)), ("cm", "38"), ("cm", (1, math.nan)), ("distance_cm", -1)],
)
def test_invalid_geometry_is_rejected(parameter, value):
    arguments = {"px": (800, 600), "cm": (40, 30), "distance_cm": 60}
    arguments[parameter] = value
    with pytest.raises(InputError, match=f"Screen.{parameter} must be .*above 0"):
        Screen(**arguments)
