import numpy as np
import pytest

import drise_lit as dl
from drise_lit.datasets import Annotation
from drise_lit.detectors import Detection
from drise_lit.diagnosis import ExplainedFailure, Failure, explain_failure
from tests.fakes import RegionDetector, create_white_image


def test_class_error_shares_masks_and_has_signed_difference():
    box = (10, 10, 30, 30)
    cat_region = (4, 40, 20, 56)
    dog_region = (40, 4, 56, 20)
    detector = RegionDetector([box, box], regions=[cat_region, dog_region], classes=[0, 1])
    failure = Failure("similar class", Annotation(box, "cat"), Detection(box, "dog", 1))
    explained = explain_failure(detector, create_white_image(), failure, reduce_precision=False)
    assert detector.image_count <= 500

    difference = explained.difference()
    assert difference[48, 12] < -1e-3  # in cat_region
    assert difference[12, 48] > 1e-3  # in dog_region
    assert np.ptp(explained.difference(relative=True)) == pytest.approx(2, abs=0.05)
    titles = [axes.get_title() for axes in explained.plot().axes]
    assert titles == [
        "similar class",
        "truth: cat 1.00",
        "prediction: dog 1.00",
        "prediction − truth",
    ]


def test_difference_is_small_for_same_evidence_on_different_grids():
    small_box = (20, 20, 36, 36)
    large_box = (8, 8, 56, 56)
    detector = RegionDetector([small_box, large_box], regions=[(24, 24, 32, 32)] * 2)
    failure = Failure("mislocalised", dl.Target(small_box, "cat"), Detection(large_box, "cat", 1))
    fine_result, coarse_result = (
        dl.explain(detector, create_white_image(), target, fill="black", masks=2000)
        for target in failure.targets
    )
    assert fine_result.details[0]["grid"] == [32, 32]
    assert coarse_result.details[0]["grid"] == [16, 16]

    difference = ExplainedFailure(failure, fine_result.join(coarse_result)).difference()
    uncorrected_difference = coarse_result.maps - fine_result.maps
    peak = coarse_result.maps.max()
    assert np.abs(difference).max() < 0.2 * peak
    assert np.abs(uncorrected_difference).max() > 0.5 * peak


def test_difference_is_small_for_same_context_at_different_keep_probabilities():
    box = (8, 8, 24, 24)
    detector = RegionDetector([box], regions=[(36, 40, 52, 56)])
    failure = Failure("mislocalised", dl.Target(box, "cat"), Detection(box, "cat", 1))
    first_result, second_result = (
        dl.explain(detector, create_white_image(), aspect="context", fill="black", p=p, masks=1000)
        for p in (0.5, 0.9)
    )
    difference = ExplainedFailure(failure, first_result.join(second_result)).difference()
    assert np.abs(difference).max() < 0.1 * first_result.maps.max()


def test_predicted_box_is_dashed_and_shares_zoom_window_with_ground_truth():
    truth_box = (20, 20, 28, 28)
    predicted_box = (20, 20, 28, 23)
    detector = RegionDetector([truth_box, predicted_box])
    failure = Failure(
        "mislocalised", Annotation(truth_box, "cat"), Detection(predicted_box, "cat", 1)
    )
    explained = explain_failure(detector, create_white_image(), failure, masks=50)

    truth_panel, prediction_panel, _ = explained.panels()
    assert not truth_panel.dashed
    assert prediction_panel.dashed[0].tolist() == list(predicted_box)
    distinct_limits = {axes.get_xlim() for axes in explained.plot(zoom=True).axes}
    assert len(distinct_limits) == 1
    assert np.ptp(distinct_limits.pop()) < 64
