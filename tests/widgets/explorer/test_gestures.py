import numpy as np
import pytest

import drise_lit as dl
from drise_lit.widgets.explorer.gestures import paint_stroke


def test_paint_stroke_changes_only_pixels_under_brush():
    image = dl.street_scene(82).image
    width, height = image.size
    points = [(0.25, 0.5), (0.75, 0.5)]
    painted_image = paint_stroke(image, points, (0, 0, width, height), "#ff00ff")
    is_changed = (np.array(painted_image) != np.array(image)).any(axis=2)
    rows, columns = np.nonzero(is_changed)
    assert rows.mean() == pytest.approx(height / 2, abs=1)
    assert np.ptp(rows) < 0.04 * height
    assert np.ptp(columns) == pytest.approx(0.525 * width, abs=3)
