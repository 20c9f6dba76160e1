import pytest

from drise_lit.datasets import open_dataset
from drise_lit.errors import InputError
from tests.datasets.helpers import YOLO_FILES, write_files


@pytest.mark.parametrize(
    ("config_files", "expected_label"),
    [
        ({"data.yaml": "names:\n  1: no\n  0: cat\n"}, "no"),
        ({"labels/classes.txt": "\ufeffcat\r\nhot dog \r\n\r\n"}, "hot dog"),
        ({"obj.names": "cat\nchien âgé"}, "chien âgé"),
        ({"pets.yaml": "names: {0: cat, 1: dog}", "hyp.yaml": "lr: 1"}, "dog"),
        ({"classes.txt": "cat\nTür".encode("cp1252")}, "Tür"),
        ({"classes.txt": "cat\n狗".encode("utf-16")}, "狗"),
    ],
)
def test_class_names_are_read_from_each_file_type(tmp_path, config_files, expected_label):
    dataset = open_dataset(write_files(tmp_path, YOLO_FILES | config_files))
    assert dataset.class_names == ("cat", expected_label)
    assert dataset[0].annotations[0].label == expected_label
    assert dataset.missing == ()


def test_label_is_class_index_without_class_names(tmp_path):
    dataset = open_dataset(write_files(tmp_path, YOLO_FILES))
    assert dataset.class_names is None
    assert dataset[0].annotations[0].label == "1"
    assert dataset.missing == ()


@pytest.mark.parametrize(
    ("config_files", "expected_message"),
    [
        ({"data.yaml": "names: {0: cat, 2: dog}"}, "no gaps"),
        ({"classes.txt": "cat\n\ndog"}, "no gaps"),
        ({"data.yaml": "names: [cat"}, "not valid YAML"),
        ({"a.names": "cat", "b.names": "dog"}, "keep one"),
    ],
)
def test_invalid_class_names_are_rejected(tmp_path, config_files, expected_message):
    write_files(tmp_path, YOLO_FILES | config_files)
    with pytest.raises(InputError, match=expected_message):
        open_dataset(tmp_path)
