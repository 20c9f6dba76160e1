import numpy as np
import pytest
from PIL import Image

from drise_lit.datasets.scenes.canvas import Canvas, Lighting, Pen


def test_pen_draws_antialiased_circle_in_local_coordinates():
    canvas = Canvas()
    lighting = Lighting("neutral", "#fff", "#fff", "#fff", haze_fraction=0)
    pen = Pen(canvas, lighting, x=100, y=200, scale=2, object_id=7)
    pen.copy_with(x_scale=-1).draw_circle(10, 30, 20, "#ffffff")

    mask = canvas.render_id_map() == 7
    assert Image.fromarray(mask).getbbox() == pytest.approx((40, 100, 120, 180), abs=1)
    assert mask.sum() == pytest.approx(np.pi * 40**2, rel=0.02)
    red_channel = np.asarray(canvas.render_image())[..., 0]
    assert len(np.unique(red_channel)) > 5
