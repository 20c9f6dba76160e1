import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import drise_lit as dl
from drise_lit.evaluation import area_under, deletion_and_insertion
from drise_lit.evaluation.curves import rank_pixels
from tests.fakes import RegionDetector, create_white_image


@pytest.mark.parametrize(
    ("box_saliency", "first_fraction_in_box", "expected_areas"),
    [(1, 0, [1 / 8, 7 / 8]), (-1, 0.75, [7 / 8, 1 / 8])],
)
def test_curves_follow_visible_fraction_of_box(box_saliency, first_fraction_in_box, expected_areas):
    box = (0, 0, 32, 32)  # a quarter of the image
    detector = RegionDetector([box])
    image = create_white_image()
    saliency = np.zeros((64, 64))
    saliency[:32, :32] = box_saliency
    result = dl.Explanation.from_maps([saliency], image, [dl.Target(box, "cat")])

    fractions = np.linspace(0, 1, 9)
    (curves,) = deletion_and_insertion(detector, image, [result], fractions)
    expected_insertion = np.clip(4 * (fractions - first_fraction_in_box), 0, 1)
    expected_deletion = 1 - expected_insertion
    np.testing.assert_allclose(curves[0], [expected_deletion, expected_insertion], atol=1e-6)
    np.testing.assert_allclose(area_under(curves[0], fractions), expected_areas, atol=1e-6)


def test_default_fractions_resolve_small_object():
    detector = RegionDetector([(0, 0, 6, 6)])
    result = dl.explain(detector, create_white_image(), method="blob")
    (curves,) = deletion_and_insertion(detector, create_white_image(), [result])
    object_fraction = 6**2 / 64**2
    assert area_under(curves[0, 0]) == pytest.approx(object_fraction / 2, rel=0.2)


@given(arrays(np.float32, (5, 7), elements=st.integers(-2, 2)), st.integers(0, 9))
def test_ranks_are_permutation_in_descending_order(saliency, seed):
    ranks = rank_pixels(saliency, seed).ravel()
    assert sorted(ranks) == list(range(saliency.size))
    saliency_by_rank = saliency.ravel()[ranks.argsort()]
    assert (np.diff(saliency_by_rank) <= 0).all()


def test_tied_ranks_are_spread_evenly_over_image():
    is_in_top_fifth = rank_pixels(np.zeros((100, 100))) < 2000
    quadrant_fractions = is_in_top_fifth.reshape(2, 50, 2, 50).mean(axis=(1, 3))
    assert np.allclose(quadrant_fractions, 0.2, atol=0.025)
