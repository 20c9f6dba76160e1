import numpy as np
import pytest
import torch

import drise_lit as dl
from drise_lit.evaluation import erase, erasure, score
from drise_lit.evaluation.interventions import inpaint_image
from tests.fakes import RegionDetector


def test_erasing_half_of_bright_object_halves_score():
    image = np.zeros((64, 64), np.uint8)
    image[20:30, 20:30] = 255
    detector = RegionDetector([(20, 20, 30, 30)])
    target = dl.Target((20, 20, 30, 31), "cat")
    assert score(detector, erase(image, (-5, -5, 25, 99)), target) == pytest.approx(0.5)
    assert score(detector, image, target) == 1
    low_iou_target = dl.Target((20, 20, 30, 41), "cat")
    assert score(detector, image, low_iou_target) == 0


def test_erasure_returns_mean_remaining_similarity():
    """The detector reads a dotted line, which inpainting from the black background removes."""
    image = np.zeros((64, 64), np.uint8)
    image[30, 2:62:6] = 255
    box = (12, 12, 52, 52)
    detector = RegionDetector([box], regions=[(0, 30, 64, 31)])

    rows, columns = np.indices((64, 64))
    correct_map = image / 255
    incorrect_map = -np.abs(rows - 63.0)  # highest at the bottom edge
    half_correct_map = correct_map * (columns < 32) + incorrect_map / 100
    target = dl.Target(box, "cat")
    undetected_target = dl.Target(box, "dog")
    result = dl.Explanation.from_maps(
        [correct_map, half_correct_map, incorrect_map, correct_map],
        image,
        [target, target, target, undetected_target],
    )
    expected = pytest.approx([0, 0.5, 1, np.nan], rel=0.02, abs=0.02, nan_ok=True)
    assert erasure(detector, image, result) == expected


def test_inpainting_fills_wide_hole_with_surrounding_colour():
    pixels = torch.full((3, 200, 300), 0.3)
    pixels[:, 20:180, 20:280] = 1
    is_known = torch.ones(200, 300, dtype=torch.bool)
    is_known[20:180, 20:280] = False
    assert torch.allclose(inpaint_image(pixels, is_known), torch.tensor(0.3), atol=1e-3)
