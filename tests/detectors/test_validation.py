import pytest
import torch
from torchvision.ops import box_convert

import drise_lit as dl
from drise_lit.detectors import Proposals, check_detector
from tests.fakes import RegionDetector, create_noise_image

BOXES = [(4, 6, 30, 40), (36, 24, 60, 40)]


class TransformedDetector(RegionDetector):
    """Applies `transform` to its proposals, to imitate a mistake in a wrapper."""

    def __init__(self, transform=lambda proposals: proposals, boxes=BOXES):
        super().__init__(boxes, classes=list(range(len(boxes))))
        self.transform = transform

    def __call__(self, batch):
        return self.transform(super().__call__(batch))


def map_field(name, function):
    """Return a transform that applies `function` to one field of the proposals."""
    return lambda proposals: proposals._replace(**{name: function(getattr(proposals, name))})


def convert_to_centre_and_size(proposals):
    return proposals._replace(boxes=box_convert(proposals.boxes, "xyxy", "cxcywh"))


def select_first_image(proposals):
    return Proposals(*(tensor[:1] for tensor in proposals))


def saturate_objectness(proposals):
    boxes, objectness, class_probs = proposals
    return Proposals(boxes, torch.ones_like(objectness), class_probs * objectness[..., None] / 9)


def test_correct_detectors_pass():
    target = dl.Target(BOXES[1], "dog")
    assert check_detector(TransformedDetector(), create_noise_image(), target) == []
    detection = dl.detect("street-yolo", dl.sample_scene())[0]
    assert check_detector("street-yolo", dl.sample_scene(), detection) == []


@pytest.mark.parametrize(
    ("transform", "expected_message"),
    [
        (tuple, "must return Proposals"),
        (
            map_field("objectness", lambda scores: scores[..., None]),
            "objectness must have shape (1, 2); got (1, 2, 1)",
        ),
        (map_field("class_probs", lambda scores: scores[..., :1]), "For 2 classes, class_probs"),
        (map_field("boxes", lambda boxes: boxes / 0), "NaN"),
        (map_field("class_probs", lambda scores: 8 * scores - 4), "logits"),
        (map_field("objectness", torch.zeros_like), "proposes nothing"),
        (map_field("boxes", lambda boxes: boxes / 64), "fractions"),
        (map_field("boxes", lambda boxes: boxes * 9), "outside the input"),
        (convert_to_centre_and_size, "inverted"),
        (
            map_field("objectness", lambda scores: scores * torch.rand_like(scores)),
            "training mode?",
        ),
        (
            map_field("objectness", lambda scores: scores / scores.amax(0).clamp(min=0.1)),
            "others in its batch",
        ),
        (select_first_image, "others in its batch"),
        (map_field("objectness", lambda scores: scores.view(1, 2)), "batched=False"),
        (map_field("objectness", lambda scores: torch.full_like(scores, 0.7)), "ignores its input"),
        (saturate_objectness, "Low-scoring proposals"),
    ],
)
def test_each_output_problem_is_reported(transform, expected_message):
    torch.manual_seed(0)
    (problem,) = check_detector(TransformedDetector(transform), create_noise_image())
    assert expected_message in problem


def test_target_reveals_plausible_but_wrong_box_format():
    detector = TransformedDetector(convert_to_centre_and_size, BOXES[:1])
    assert check_detector(detector, create_noise_image()) == []
    problems = check_detector(detector, create_noise_image(), dl.Target(BOXES[0], "cat"))
    assert 'box_format="cxcywh"' in problems[0]


def test_target_reveals_wrong_class_order():
    target = dl.Target(BOXES[0], "dog")
    problems = check_detector(TransformedDetector(), create_noise_image(), target)
    assert "class order" in problems[0]


def test_adapter_error_is_reported_as_problem():
    result = {"boxes": BOXES, "scores": [4.2, -1], "labels": [0, 0]}
    detector = dl.load_detector(lambda image: result, class_names=["cat"], takes="image")
    assert 'activation="sigmoid"' in check_detector(detector, create_noise_image())[0]


@pytest.mark.parametrize(
    ("transform_pixels", "expected_message"),
    [
        (lambda pixels: 2 * pixels - 1, "Normalise in __call__"),
        (lambda pixels: pixels.permute(1, 2, 0), "(3, 64, 64)"),
    ],
)
def test_each_input_problem_is_reported(transform_pixels, expected_message):
    detector = TransformedDetector()
    pixels, frame = detector.prepare(create_noise_image())
    detector.prepare = lambda image: (transform_pixels(pixels), frame)
    assert expected_message in check_detector(detector, create_noise_image())[0]
