import torch

from drise_lit.datasets import StreetScenes
from drise_lit.detectors import load_detector
from drise_lit.training import TrainingSettings
from drise_lit.training.initialization import create_initial_detector


def test_new_heads_preserve_boxes_objectness_and_shared_classes():
    pretrained = load_detector("street-yolo")
    class_names = ["Stop_Sign", "unicorn", "car"]
    detector, _ = create_initial_detector("street-yolo", class_names, TrainingSettings())
    image, _ = pretrained.prepare(StreetScenes(1)[0].image)
    expected = pretrained(image[None])
    actual = detector(image[None])

    torch.testing.assert_close(actual.boxes, expected.boxes, atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(actual.objectness, expected.objectness, atol=1e-3, rtol=1e-4)
    shared_indices = [pretrained.class_names.index(name) for name in ("stop sign", "car")]
    torch.testing.assert_close(
        actual.class_probs[..., [0, 2]], expected.class_probs[..., shared_indices]
    )
    assert actual.class_probs.shape[2] == 3
