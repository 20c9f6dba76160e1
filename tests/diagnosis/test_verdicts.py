"""Each verdict, for a detector with fixed proposals."""

import pytest
import torch

import drise_lit as dl
from drise_lit.datasets import Annotation
from drise_lit.diagnosis import explain_failure, find_failures
from drise_lit.diagnosis.verdicts import assign_verdicts
from drise_lit.saliency import Scorer
from tests.fakes import create_white_image

BOX = (10, 10, 30, 30)
SHIFTED_BOX = (16, 10, 36, 30)
SHORT_BOX = (10, 10, 30, 18)
CAT_NEIGHBOUR = Annotation(SHIFTED_BOX, "cat")
DOG_NEIGHBOUR = Annotation(SHIFTED_BOX, "dog")
DISTANT_PROPOSALS = [((x, y, x + 20, y + 20), 0.03, 0) for x in (0, 22, 44) for y in (30, 44)]


def create_detector(proposals):
    """Return a detector with fixed proposals, each a tuple of box, cat score and dog score."""
    output = {
        "boxes": torch.tensor([box for box, *_ in proposals]),
        "scores": torch.tensor([scores for _, *scores in proposals]),
    }
    return dl.load_detector(lambda _: output, class_names=["cat", "dog"], takes="image")


@pytest.mark.parametrize(
    ("proposals", "neighbours", "expected_verdict"),
    [
        ([(BOX, 0.3, 0)], [], "proposed, then lost to the threshold"),
        (
            [(BOX, 0.8, 0), (SHIFTED_BOX, 0.9, 0)],
            [CAT_NEIGHBOUR],
            "proposed, then lost to suppression",
        ),
        (
            [(BOX, 0.3, 0), (SHIFTED_BOX, 0.9, 0)],
            [CAT_NEIGHBOUR],
            "proposed, then lost to suppression",
        ),
        ([(SHIFTED_BOX, 0.9, 0)], [CAT_NEIGHBOUR], "one box covers two objects"),
        (
            [(SHIFTED_BOX, 0.9, 0), (SHIFTED_BOX, 0.8, 0)],
            [CAT_NEIGHBOUR],
            "one box covers two objects",
        ),
        ([(BOX, 0, 0.47)], [], "proposed as another class"),
        ([(BOX, 0.1, 0.47)], [], "proposed as another class"),
        ([(SHIFTED_BOX, 0, 0.9)], [DOG_NEIGHBOUR], "not proposed"),
        ([(SHORT_BOX, 0.3, 0)], [], "proposed with a poor box"),
        ([(BOX, 0.02, 0)], [], "features seen"),
        ([(BOX, 0.02, 0.03)], [], "not proposed"),
        ([(BOX, 0.02, 0), *DISTANT_PROPOSALS], [], "not proposed"),
        ([(BOX, 0.2, 0.9)], [], "the right class scored too"),
        ([(BOX, 0, 0.9)], [], "the right class did not score"),
        ([(SHORT_BOX, 0.9, 0)], [], "no better box was proposed"),
        ([(SHORT_BOX, 0.9, 0), (BOX, 0.3, 0)], [], "a better box was proposed"),
        ([(SHORT_BOX, 0.9, 0), (BOX, 0.8, 0)], [], "an extra box on a found object"),
        ([(BOX, 0.9, 0), ((12, 12, 16, 16), 0, 0.9)], [], "on another object"),
        ([(BOX, 0.9, 0), ((40, 40, 50, 50), 0, 0.9)], [], "nothing is annotated there"),
    ],
)
def test_proposals_determine_verdict(proposals, neighbours, expected_verdict):
    detector = create_detector(proposals)
    image = create_white_image()
    annotations = [Annotation(BOX, "cat"), *neighbours]
    failures = find_failures(dl.detect(detector, image), annotations, detector.class_names)
    classified_failures = assign_verdicts(Scorer(detector, image), failures, threshold=0.5)
    assert [failure.verdict for failure in classified_failures] == [expected_verdict]


def test_explained_false_negative_shows_verdict_on_image_panel():
    (failure,) = find_failures([], [Annotation(BOX, "cat")], ["cat"])
    detector = create_detector([(BOX, 0.3, 0)])
    explained = explain_failure(detector, create_white_image(), failure, masks=20)
    image_panel, map_panel = explained.panels(with_photo=True)
    assert image_panel.values is None
    assert image_panel.caption == "proposed, then lost to the threshold"
    assert map_panel.title == "truth: cat 0.30"
    assert explained.difference() is None
