import pytest

import drise_lit as dl
from tests.fakes import RegionDetector, create_white_image


def test_nms_is_per_class_and_boxes_are_in_image_pixels():
    boxes = [(8, 20, 24, 40), (9, 20, 25, 40), (8, 20, 24, 40), (50, 30, 70, 60), (0, 0, 9, 9)]
    regions = [(8, 20, 24, 40), (8, 14, 24, 40), (8, 20, 24, 40), (50, 30, 60, 40), (8, 20, 24, 40)]
    detector = RegionDetector(boxes, regions, classes=[0, 0, 1, 0, 0])

    detections = dl.detect(detector, create_white_image(640, 320))

    actual = sorted((label, list(map(round, box))) for box, label, _ in detections)
    assert actual == [
        ("cat", [80, 40, 240, 240]),
        ("cat", [500, 140, 640, 320]),  # clipped; the box that lies in the padding is dropped
        ("dog", [80, 40, 240, 240]),
    ]


def test_detect_rejects_unknown_device():
    with pytest.raises(dl.InputError, match="device 'gpu'"):
        dl.detect(RegionDetector([(0, 0, 9, 9)]), create_white_image(), device="gpu")


@pytest.mark.parametrize("threshold", [None, "0.5", -0.1, 1.5])
def test_detect_rejects_invalid_threshold(threshold):
    with pytest.raises(dl.InputError, match=f"threshold must .* 0 and 1; got {threshold!r}"):
        dl.detect(RegionDetector([(0, 0, 9, 9)]), create_white_image(), threshold=threshold)
