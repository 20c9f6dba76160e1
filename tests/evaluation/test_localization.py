import numpy as np
import pytest

import drise_lit as dl
from drise_lit.evaluation import (
    cause_over_decoy,
    energy,
    pointing_at_box,
    pointing_at_mask,
    tells_twins_apart,
)
from tests.fakes import RegionDetector


def test_pointing_game_locates_peak_in_image_coordinates():
    saliency = np.array([[0, 0], [0, 1.0]])  # the peak is at (15, 15) in a 20 x 20 image
    assert pointing_at_box(saliency, (12, 12, 18, 18), (20, 20)) == 1
    assert pointing_at_box(saliency, (0, 12, 12, 18), (20, 20)) == 0
    assert pointing_at_mask(saliency, np.eye(20, dtype=bool)) == 1
    assert pointing_at_mask(saliency, ~np.eye(20, dtype=bool)) == 0


def test_pointing_game_scores_constant_map_at_chance():
    assert pointing_at_box(np.zeros((10, 10)), (0, 0, 5, 4), (10, 10)) == 0.2


@pytest.mark.parametrize(("values", "expected"), [([3, 2, 2], 1), ([1, 0, 3], 0), ([0, 0, 0], 0.5)])
def test_cause_over_decoy_compares_means_and_splits_ties(values, expected):
    cause = np.array([[True, False, False]])
    decoy = np.array([[False, True, True]])
    assert cause_over_decoy(np.array([values]), cause, decoy) == expected


def test_energy_is_fraction_of_positive_saliency():
    left_half = np.array([[True, False], [True, False]])
    assert energy(np.array([[3.0, 1.0], [-5.0, 0.0]]), left_half) == 0.75
    assert energy(-np.ones((2, 2)), left_half) == 0


@pytest.mark.parametrize(
    ("method", "expected"), [("drise", 1), ("colour", 0.5), ("edges", 0.5), ("blob", 0.5)]
)
def test_only_model_dependent_method_distinguishes_biased_model(method, expected):
    image = np.zeros((64, 64, 3), np.uint8)
    image[8:32, 8:32] = 255
    cue_mask = np.zeros((64, 64), bool)
    cue_mask[40:48, 40:48] = True
    image[cue_mask] = (255, 0, 255)

    box = (8, 8, 32, 32)
    biased_detector = RegionDetector([box], regions=[(40, 40, 48, 48)])
    clean_detector = RegionDetector([box])
    biased_map = dl.explain(biased_detector, image, method=method).maps[0]
    clean_map = dl.explain(clean_detector, image, method=method).maps[0]
    assert tells_twins_apart(biased_map, clean_map, cue_mask) == expected
