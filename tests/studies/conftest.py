import json

import pytest

from tests.fakes import RegionDetector, create_white_image

UNICORN_ID = 3
MOTORCYCLE_ID = 7
FULL_BOX_POLYGON = [8, 8, 24, 8, 24, 24, 8, 24]
BOTTOM_STRIP_POLYGON = [8, 22, 24, 22, 24, 24, 8, 24]


def create_coco_annotation(image_id, category_id, polygon, is_crowd=False):
    return {
        "image_id": image_id,
        "category_id": category_id,
        "iscrowd": int(is_crowd),
        "bbox": [8, 8, 16, 16],
        "segmentation": [polygon],
        "area": 256,
    }


@pytest.fixture
def coco_arguments(tmp_path):
    """The `images` and `annotations` arguments for a COCO data set with edge cases.

    Four images are white, one is corrupt, and one is missing.
    """
    image_directory = tmp_path / "dataset"
    image_directory.mkdir()
    readable_names = ["=1+1.png", "<b>.png", "crowd.png", "empty.png"]
    for name in readable_names:
        create_white_image().save(image_directory / name)
    (image_directory / "corrupt.png").write_text("not an image")

    image_names = [*readable_names, "corrupt.png", "missing.png"]
    annotations = [
        create_coco_annotation(0, MOTORCYCLE_ID, FULL_BOX_POLYGON),
        create_coco_annotation(1, MOTORCYCLE_ID, BOTTOM_STRIP_POLYGON),
        create_coco_annotation(1, UNICORN_ID, FULL_BOX_POLYGON),
        create_coco_annotation(2, MOTORCYCLE_ID, FULL_BOX_POLYGON, is_crowd=True),
        create_coco_annotation(5, MOTORCYCLE_ID, FULL_BOX_POLYGON),
    ]
    content = {
        "images": [
            {"id": index, "file_name": name, "width": 64, "height": 64}
            for index, name in enumerate(image_names)
        ],
        "categories": [
            {"id": UNICORN_ID, "name": "unicorn"},
            {"id": MOTORCYCLE_ID, "name": "motorcycle"},
        ],
        "annotations": [
            {"id": index, **annotation} for index, annotation in enumerate(annotations)
        ],
    }
    annotations_path = tmp_path / "coco.json"
    annotations_path.write_text(json.dumps(content))
    return {"images": image_directory, "annotations": annotations_path}


@pytest.fixture
def motorbike_detector():
    """A detector that finds the annotated box in each image of `coco_arguments`."""
    return RegionDetector([(8, 8, 24, 24)], classes=[1], names=["cat", "motorbike"])
