import pytest

from drise_lit import InputError
from drise_lit.utils.class_names import find_class_index, get_class_index

DARKNET_NAMES = ["motorbike", "aeroplane", "sofa", "pottedplant", "diningtable", "tvmonitor"]
COCO_NAMES = ["motorcycle", "airplane", "couch", "potted plant", "dining table", "tv"]


def test_darknet_and_coco_spellings_match_in_both_directions():
    expected_indices = list(range(6))
    assert [get_class_index(name, DARKNET_NAMES) for name in COCO_NAMES] == expected_indices
    assert [get_class_index(name.upper(), COCO_NAMES) for name in DARKNET_NAMES] == expected_indices


def test_exact_match_takes_precedence():
    assert find_class_index("couch", ["sofa", "couch"]) == 1
    assert find_class_index("a", ["A", "a"]) == 1


@pytest.mark.parametrize(
    ("label", "expected_suggestion"), [("sofaa", "sofa"), ("motorcycel", "motorbike")]
)
def test_unknown_label_error_suggests_nearest_names(label, expected_suggestion):
    with pytest.raises(InputError, match=f"nearest names are '{expected_suggestion}'"):
        get_class_index(label, DARKNET_NAMES)
