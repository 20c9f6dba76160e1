import pytest

from drise_lit.datasets import open_dataset
from drise_lit.errors import InputError
from tests.datasets.helpers import BLANK_IMAGE, write_files


def test_unlabelled_directory_has_unique_names_and_no_annotations(tmp_path):
    files = {
        "b/x.png": BLANK_IMAGE,
        "a/x.JPG": BLANK_IMAGE,
        "._x.png": "",
        "notes.txt": "",
        "corrupt.png": "?",
    }
    dataset = open_dataset(write_files(tmp_path, files))
    assert dataset.names == ("a/x.JPG", "b/x.png", "corrupt.png")
    assert dataset.class_names is None
    assert dataset[0].annotations is None
    assert dataset[0].image.mode == "RGB"
    with pytest.raises(InputError, match="corrupt.png"):
        dataset[2]


def test_listing_includes_rare_formats_and_follows_cyclic_symlinks_once(tmp_path):
    files = {
        "set/a.jfif": BLANK_IMAGE,
        "set/b.avif": BLANK_IMAGE,
        "set/c.heic": "?",
        "external/d.png": BLANK_IMAGE,
    }
    write_files(tmp_path, files)
    (tmp_path / "set/link").symlink_to(tmp_path / "external")
    (tmp_path / "external/cycle").symlink_to(tmp_path / "set")
    dataset = open_dataset(tmp_path / "set")
    assert dataset.names == ("a.jfif", "b.avif", "c.heic", "link/d.png")
    assert [dataset[index].image.size for index in (0, 1, 3)] == [(200, 100)] * 3
