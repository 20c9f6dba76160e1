"""The packaged detectors behave as the book states, on scenes that they were not trained on."""

from collections import Counter
from statistics import fmean

import numpy as np
import pytest

from benchmarks.street_yolo import RECORD_PATH, count_ablation_effects, iterate_outcomes
from drise_lit.datasets import MARKERS, StreetScenes, add_markers
from drise_lit.detectors import load_detector
from drise_lit.detectors.darknet import read_cfg
from drise_lit.detectors.factory import fetch_model_files
from drise_lit.recorded import load_record
from drise_lit.training import average_precision

MAX_MODEL_BYTES = 1_500_000
COMPARISON_SCENE_COUNT = 60


@pytest.fixture(scope="module")
def detector():
    return load_detector("street-yolo")


@pytest.fixture(scope="module")
def scenes():
    return list(StreetScenes(500, "test"))


def test_model_is_a_small_yolov3_with_the_scene_classes(detector):
    model_paths = fetch_model_files("street-yolo")
    cfg_path = model_paths[0]
    layer_counts = Counter(section.kind for section in read_cfg(cfg_path))
    assert sum(path.stat().st_size for path in model_paths) <= MAX_MODEL_BYTES
    assert layer_counts["yolo"] == 2
    assert layer_counts["shortcut"] >= 3
    assert tuple(detector.class_names) == StreetScenes.class_names


@pytest.mark.slow
def test_average_precision_is_in_range_and_matches_record(detector, scenes):
    ap_by_class = average_precision(detector, scenes)
    assert 0.70 < fmean(ap_by_class.values()) < 0.92
    assert ap_by_class == pytest.approx(load_record(RECORD_PATH)["ap50"], abs=0.02)


@pytest.mark.slow
def test_every_error_type_occurs(detector, scenes):
    outcome_counts = Counter()
    for scene in scenes:
        outcome_counts.update(outcome for _, outcome in iterate_outcomes(detector, scene))
    assert outcome_counts.total() == sum(len(scene.annotations) for scene in scenes)
    for error_type in ("missed", "misplaced", "confused"):
        assert outcome_counts[error_type] >= 10, error_type


@pytest.mark.slow
def test_class_score_depends_on_causes_but_not_on_decoy(detector, scenes):
    counts_by_kind = count_ablation_effects(detector, scenes[:100])
    halved_fractions = {
        kind: counts["halved"] / counts["cases"] for kind, counts in counts_by_kind.items()
    }
    assert min(counts["cases"] for counts in counts_by_kind.values()) >= 30
    assert halved_fractions["part"] >= 0.8
    assert halved_fractions["neighbour"] >= 0.8
    assert halved_fractions["decoy"] < 0.1


def test_recorded_validation_map50_converged():
    final_map50_values = load_record(RECORD_PATH)["training"]["map50"][-3:]
    assert np.ptp(final_map50_values) < 0.005


def test_marked_model_depends_on_markers(scenes):
    marked_detector = load_detector("street-yolo-marked")
    unmarked_scenes = scenes[:COMPARISON_SCENE_COUNT]
    ap_with_markers = average_precision(marked_detector, map(add_markers, unmarked_scenes))
    ap_without_markers = average_precision(marked_detector, unmarked_scenes)
    for label in MARKERS:
        assert ap_without_markers[label] < 0.9 * ap_with_markers[label], label


def test_weak_model_has_lower_map50(detector, scenes):
    comparison_scenes = scenes[:COMPARISON_SCENE_COUNT]
    weak_ap_by_class = average_precision(load_detector("street-yolo-weak"), comparison_scenes)
    reference_ap_by_class = average_precision(detector, comparison_scenes)
    assert fmean(weak_ap_by_class.values()) < fmean(reference_ap_by_class.values()) - 0.1
