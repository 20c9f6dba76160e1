import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import masks_to_boxes

from drise_lit.training.augmentation import augment_batch, erase_random_regions
from drise_lit.training.data import CAUSE_ROW, OBJECT_ROW
from drise_lit.training.loss import BOX_COLUMNS, CLASS_COLUMN, CROWD_CLASS_INDEX


def create_ground_truths(object_row, cause_row=None, *, image_count):
    """Return the ground truths of images that each contain the same single object."""
    ground_truth = torch.tensor([[object_row, cause_row or object_row]], dtype=torch.float32)
    return [ground_truth] * image_count


@given(seed=st.integers(0, 10**6), jitter=st.floats(0, 0.3), flip=st.booleans())
def test_augmented_boxes_match_augmented_pixels(seed, jitter, flip):
    images = torch.zeros(4, 3, 48, 80)
    images[:, 0, 12:30, 20:36] = 1
    ground_truths = create_ground_truths([20, 12, 36, 30, 3], image_count=4)
    generator = torch.manual_seed(seed)
    images, ground_truths = augment_batch(images, ground_truths, jitter, flip, generator)

    redness = images[:, 0] - images[:, 1]
    object_masks = redness > redness.amax(dim=(1, 2), keepdim=True) / 2
    expected_boxes = masks_to_boxes(object_masks) + torch.tensor([0, 0, 1, 1])
    objects = torch.cat(ground_truths)
    torch.testing.assert_close(objects[:, CAUSE_ROW, BOX_COLUMNS], expected_boxes, atol=0.8, rtol=0)
    assert objects[:, OBJECT_ROW, CLASS_COLUMN].tolist() == [3] * 4


def test_object_shifted_out_of_image_is_removed_or_becomes_crowd():
    images = torch.zeros(200, 3, 48, 80)
    ground_truths = create_ground_truths([0, 20, 10, 30, 3], image_count=200)
    _, ground_truths = augment_batch(
        images, ground_truths, jitter=0.3, flip=False, generator=torch.manual_seed(0)
    )

    object_rows = torch.cat(ground_truths)[:, OBJECT_ROW]
    widths = object_rows[:, 2] - object_rows[:, 0]
    assert len(object_rows) < 200
    assert set(object_rows[widths < 2.5, CLASS_COLUMN].tolist()) == {CROWD_CLASS_INDEX}
    assert set(object_rows[widths > 6, CLASS_COLUMN].tolist()) == {3}


def test_erasing_removes_occluded_object_and_relabels_object_with_occluded_cause():
    images = torch.ones(300, 3, 48, 80)
    ground_truths = create_ground_truths([30, 20, 34, 24, 3], [60, 20, 64, 24, 7], image_count=300)
    images, remaining_objects = erase_random_regions(
        images, ground_truths, 0.5, torch.manual_seed(0)
    )

    is_object_visible = images[:, 0, 20:24, 30:34].mean(dim=(1, 2)) > 0.4
    is_cause_visible = images[:, 0, 20:24, 60:64].mean(dim=(1, 2)) > 0.4
    assert [len(objects) for objects in remaining_objects] == is_object_visible.tolist()

    object_rows = torch.cat(remaining_objects)
    expected_classes = torch.where(is_cause_visible, 3, 7)[is_object_visible]
    assert object_rows[:, CLASS_COLUMN].tolist() == expected_classes.tolist()
    assert 240 < len(object_rows) < 300
    assert object_rows.unique(dim=0).tolist() == [[30, 20, 34, 24, 3], [30, 20, 34, 24, 7]]

    has_erased_region = images.amin(dim=(1, 2, 3)) < 1
    assert has_erased_region.float().mean() == pytest.approx(0.5, abs=0.1)
