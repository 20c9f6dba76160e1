import pytest

from drise_lit.datasets import StreetScenes, open_dataset
from drise_lit.errors import InputError
from tests.datasets.helpers import BLANK_IMAGE, DOG_YOLO_LINE, ROBOFLOW_YAML, write_files


def test_scenes_open_by_name():
    assert len(open_dataset("scenes")) == 200
    assert open_dataset("scenes:3", split="train").names == StreetScenes(3, "train").names


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["scenes:many"], "number of scenes"),
        (["scenes:0"], "from 1 to"),
        (["scenes", "texts"], "annotations must be omitted"),
        (["absent"], "images path absent does not exist"),
        (["photos/a.png"], "is a file"),
        (["texts"], "contains no images"),
        (["photos", "absent.json"], "annotations path absent.json does not exist"),
        (["photos", "texts/b.txt"], "Cannot read .*b.txt as JSON"),
        (["photos", "texts"], "expected the label file a.txt"),
    ],
)
def test_invalid_arguments_are_rejected(tmp_path, monkeypatch, arguments, expected_message):
    write_files(tmp_path, {"photos/a.png": BLANK_IMAGE, "texts/b.txt": DOG_YOLO_LINE})
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=expected_message):
        open_dataset(*arguments)


@pytest.mark.parametrize(
    ("images_name", "annotations_name"), [(".", None), ("data.yaml", None), (".", "data.yaml")]
)
def test_split_excludes_images_of_other_splits(tmp_path, images_name, annotations_name):
    files = {
        "data.yaml": ROBOFLOW_YAML,
        "train/images/a.png": BLANK_IMAGE,
        "train/labels/a.txt": DOG_YOLO_LINE,
        "valid/images/b.png": BLANK_IMAGE,
        "valid/labels/b.txt": DOG_YOLO_LINE,
        "test/images/c.png": BLANK_IMAGE,
    }
    write_files(tmp_path, files)
    annotations = tmp_path / annotations_name if annotations_name else None
    for split, expected_file_name in (("train", "a.png"), ("validation", "b.png")):
        (actual_name,) = open_dataset(tmp_path / images_name, annotations, split=split).names
        assert actual_name.endswith(expected_file_name)
    is_unannotated = [sample.annotations is None for sample in open_dataset(tmp_path)]
    assert is_unannotated == [True, False, False]  # test, train, valid
