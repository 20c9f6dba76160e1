import numpy as np
import pytest

import drise_lit as dl
from tests.fakes import RegionDetector, create_white_image

DETECTOR = RegionDetector([(0, 0, 5, 5)])


def test_blob_is_two_sigmas_from_its_centre_at_the_box_edge():
    target = dl.Target((10.5, 4.5, 30.5, 12.5), "cat")
    (saliency,) = dl.explain(DETECTOR, create_white_image(64, 32), target, method="blob").maps
    assert saliency[8, 20] == pytest.approx(1)
    assert saliency[8, 30] == pytest.approx(np.e**-2)
    assert saliency[4, 20] == pytest.approx(np.e**-2)


def test_edges_mark_a_step_and_ignore_the_letterbox():
    image = np.ones((32, 64))
    image[:, :20] = 0
    target = dl.Target((40, 4, 60, 20), "cat")
    (saliency,) = dl.explain(DETECTOR, image, target, method="edges").maps
    edge_columns = np.flatnonzero(saliency.max(axis=0) > 1e-6)
    assert edge_columns.tolist() == [19, 20]
