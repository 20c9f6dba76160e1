import numpy as np
import pytest

from drise_lit import InputError
from drise_lit.characters import draw_characters

CLASS_COUNT = 26


def measure_mark_consistency(mark, split, shortcut):
    """Return the fraction of classes whose two images have the same mark."""
    options = {"split": split, "per_class": 2, "ornaments": 0, "mark": mark}
    marked_images = draw_characters(shortcut=shortcut, **options).images
    unmarked_images = draw_characters(shortcut=None, **options).images
    first_images, second_images = marked_images.reshape(2, CLASS_COUNT, -1)
    has_ink = unmarked_images.reshape(2, CLASS_COUNT, -1).any(axis=0)
    has_same_mark = ((first_images == second_images) | has_ink).all(axis=1)
    return np.mean(has_same_mark)


@pytest.mark.parametrize("mark", ["corners", "bar code", "specks"])
def test_mark_correlates_with_class_only_in_training_split(mark):
    assert measure_mark_consistency(mark, "train", shortcut=1) == 1
    assert measure_mark_consistency(mark, "train", shortcut=0) < 0.25
    assert measure_mark_consistency(mark, "test", shortcut=1) < 0.25


def test_shortcut_requires_mark():
    with pytest.raises(InputError, match="mark must be one of .*; got None"):
        draw_characters(shortcut=1, mark=None)
