import pandas as pd
import pytest

from drise_lit.evaluation import mean_interval


def test_interval_resamples_images_and_not_targets():
    values = pd.Series([0.0, 1] * 50)
    image_names = pd.Series(range(100))
    interval = mean_interval(values, image_names)
    half_width = 1.96 * 0.05
    assert interval == pytest.approx((0.5, 0.5 - half_width, 0.5 + half_width), abs=0.015)

    repeated_values = values.repeat(20).reset_index(drop=True)
    repeated_image_names = image_names.repeat(20).reset_index(drop=True)
    assert mean_interval(repeated_values, repeated_image_names) == pytest.approx(interval)
