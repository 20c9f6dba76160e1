import pytest
from hypothesis import given
from hypothesis import strategies as st

from drise_lit.datasets import Annotation
from drise_lit.detectors import Detection
from drise_lit.diagnosis import find_failures
from drise_lit.evaluation import match

CLASS_NAMES = ["cat", "dog", "sofa"]
BOX = (10, 10, 30, 30)
CAT_ANNOTATION = Annotation(BOX, "cat")

COORDINATES = st.integers(0, 12)
BOXES = st.builds(lambda x, y: (x, y, x + 9, y + 9), COORDINATES, COORDINATES)
LABELLED_BOXES = st.lists(st.tuples(BOXES, st.sampled_from(CLASS_NAMES)), max_size=5, unique=True)


@pytest.mark.parametrize(
    ("predictions", "expected_kinds"),
    [
        ([(BOX, "cat")], []),
        ([], ["missed"]),
        ([((10, 10, 30, 19), "cat")], ["mislocalised"]),
        ([(BOX, "dog")], ["similar class"]),
        ([(BOX, "sofa")], ["dissimilar class"]),
        ([((10, 10, 30, 11), "cat")], ["background", "missed"]),
        ([((10, 10, 30, 19), "dog")], ["background", "missed"]),
        ([(BOX, "cat"), ((10, 10, 30, 21), "cat")], ["duplicate"]),
    ],
)
def test_find_failures_classifies_each_kind(predictions, expected_kinds):
    detections = [Detection(box, label, 0.9) for box, label in predictions]
    failures = find_failures(detections, [CAT_ANNOTATION], CLASS_NAMES)
    assert [failure.kind for failure in failures] == expected_kinds


def test_find_failures_ignores_crowds_and_unknown_classes_and_uses_custom_groups():
    annotations = [
        CAT_ANNOTATION,
        Annotation((40, 40, 90, 90), "cat", crowd=True),
        Annotation((0, 50, 9, 59), "yak"),
    ]
    detections = [Detection((50, 50, 60, 60), "cat", 0.9), Detection(BOX, "sofa", 0.9)]
    (failure,) = find_failures(detections, annotations, CLASS_NAMES, similar=[["Cat", "couch"]])
    assert failure.kind == "similar class"
    assert failure.label == "cat"


@given(LABELLED_BOXES, LABELLED_BOXES)
def test_failures_and_matches_partition_detections_and_objects(predictions, ground_truth):
    detections = [Detection(box, label, 0.9) for box, label in predictions]
    annotations = [Annotation(box, label) for box, label in ground_truth]
    failures = find_failures(detections, annotations, CLASS_NAMES)

    matched_objects = [annotation for annotation in match(detections, annotations) if annotation]
    false_positives = [failure for failure in failures if failure.prediction is not None]
    assert len(matched_objects) + len(false_positives) == len(detections)

    assigned_objects = {*matched_objects, *(failure.truth for failure in false_positives)}
    missed_objects = {failure.truth for failure in failures if failure.kind == "missed"}
    assert missed_objects == set(annotations) - assigned_objects
