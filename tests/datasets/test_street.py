import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from drise_lit.datasets import SAMPLE_SEED, StreetScenes, sample_scene, street_scene
from drise_lit.datasets.scenes.canvas import SCENE_SIDE_PIXELS
from drise_lit.errors import InputError

MASK_CELL_AREA_PIXELS = 24**2  # one cell of the paper's 16 x 16 masks


@pytest.fixture(scope="module")
def scenes():
    return list(StreetScenes(300, "validation"))


def find_causes(scenes, kind):
    """Return a (scene, cause) pair for each cause of this kind."""
    return [(scene, cause) for scene in scenes for cause in scene.causes if cause.kind == kind]


def compute_bounding_box(mask):
    row_slice, column_slice = ndimage.find_objects(mask.astype(int))[0]
    return column_slice.start, row_slice.start, column_slice.stop, row_slice.stop


def compute_horizontal_gap(box, mask):
    mask_x1, _, mask_x2, _ = compute_bounding_box(mask)
    return max(mask_x1 - box[2], box[0] - mask_x2)


def compute_model_free_maps(image, box):
    """Return four saliency maps that do not depend on a detector."""
    y, x = np.mgrid[:SCENE_SIDE_PIXELS, :SCENE_SIDE_PIXELS] + 0.5
    x1, y1, x2, y2 = box
    offset_x = x - (x1 + x2) / 2
    offset_y = y - (y1 + y2) / 2
    proximity = -np.hypot(offset_x, offset_y)
    # The standard deviation is a quarter of the box's width and height.
    gaussian = np.exp(-8 * ((offset_x / (x2 - x1)) ** 2 + (offset_y / (y2 - y1)) ** 2))
    grey_levels = np.asarray(image.convert("L"), dtype=float)
    edge_magnitude = np.hypot(ndimage.sobel(grey_levels, 0), ndimage.sobel(grey_levels, 1))
    return x, proximity, gaussian, edge_magnitude


@settings(max_examples=15)
@given(st.integers(0, 2**40))
def test_boxes_are_tight_and_masks_are_disjoint(seed):
    scene = street_scene(seed)
    assert scene.image.size == (SCENE_SIDE_PIXELS, SCENE_SIDE_PIXELS)
    assert scene.image.mode == "RGB"
    for annotation in scene.annotations:
        assert annotation.box == compute_bounding_box(annotation.mask())
    mask_counts = sum(annotation.mask().astype(int) for annotation in scene.annotations)
    assert mask_counts.max() == 1


def test_seed_determines_scene():
    assert street_scene(5).image == street_scene(np.int64(5)).image
    assert street_scene(5).image != street_scene(6).image
    assert street_scene(5).annotations == street_scene(5).annotations


def test_packaged_sample_image_matches_generator():
    packaged_pixels = np.asarray(Image.open(sample_scene()), dtype=int)
    generated_pixels = np.asarray(street_scene(SAMPLE_SEED).image)
    # Another version of Pillow may round a few edges differently.
    assert np.abs(packaged_pixels - generated_pixels).mean() < 0.5


def test_splits_are_disjoint():
    train_scenes = StreetScenes(10**6, "train")
    validation_seeds = StreetScenes(10**6, "validation").seeds
    test_seeds = StreetScenes(10**6, "test").seeds
    assert test_seeds[-1] < validation_seeds[0] <= validation_seeds[-1] < train_scenes.seeds[0]
    assert train_scenes[-1].name == train_scenes.names[-1]


def test_all_classes_and_lightings_occur_and_classes_repeat_within_scenes(scenes):
    label_counts_by_scene = [
        Counter(annotation.label for annotation in scene.annotations) for scene in scenes
    ]
    label_counts = sum(label_counts_by_scene, Counter())
    assert set(label_counts) == set(StreetScenes.class_names)
    assert min(label_counts.values()) > 60
    has_repeated_class = [max(counts.values()) > 1 for counts in label_counts_by_scene]
    assert sum(has_repeated_class) > 150
    assert len({scene.light for scene in scenes}) == 6


def test_part_is_inside_its_object_and_covers_a_mask_cell(scenes):
    parts = find_causes(scenes, "part")
    assert len(parts) > 100
    for _, cause in parts:
        assert cause.annotation.label == "ambulance"
        assert cause.decoy is None
        assert (cause.mask & cause.annotation.mask()).sum() == cause.mask.sum()
        assert cause.mask.sum() >= MASK_CELL_AREA_PIXELS


def test_neighbour_and_decoy_have_equal_area_and_distance(scenes):
    neighbours = find_causes(scenes, "neighbour")
    assert len(neighbours) > 100
    cause_gaps = []
    decoy_gaps = []
    for _, cause in neighbours:
        assert cause.annotation.label == "traveller"
        assert cause.annotation.unless_hidden == (compute_bounding_box(cause.mask), "pedestrian")
        assert cause.mask.sum() == pytest.approx(cause.decoy_mask.sum(), rel=0.1)
        assert cause.mask.sum() >= MASK_CELL_AREA_PIXELS
        cause_gaps.append(compute_horizontal_gap(cause.annotation.box, cause.mask))
        decoy_gaps.append(compute_horizontal_gap(cause.annotation.box, cause.decoy_mask))
    assert min(cause_gaps + decoy_gaps) >= 20
    gap_differences = np.abs(np.subtract(cause_gaps, decoy_gaps))
    assert np.quantile(gap_differences, 0.9) <= 2


def test_model_free_maps_do_not_distinguish_neighbour_from_decoy(scenes):
    prefers_cause = []
    for scene, cause in find_causes(scenes, "neighbour"):
        maps = compute_model_free_maps(scene.image, cause.annotation.box)
        prefers_cause.append(
            [saliency[cause.mask].mean() > saliency[cause.decoy_mask].mean() for saliency in maps]
        )
    assert np.mean(prefers_cause, axis=0) == pytest.approx([0.5] * 4, abs=0.15)


@pytest.mark.parametrize(
    ("kind", "remove_decoy", "expected_label"),
    [("part", False, "van"), ("neighbour", False, "pedestrian"), ("neighbour", True, "traveller")],
)
def test_without_changes_only_patch_pixels_and_label(scenes, kind, remove_decoy, expected_label):
    for scene, cause in find_causes(scenes, kind)[:10]:
        patch = cause.decoy if remove_decoy else cause
        edited_scene = scene.without(patch)
        is_changed = (np.asarray(scene.image) != np.asarray(edited_scene.image)).any(axis=2)
        assert is_changed[patch.mask].mean() > 0.9
        is_near_patch = ndimage.binary_dilation(patch.mask, iterations=3)
        assert not is_changed[~is_near_patch].any()
        labels_by_box = {
            annotation.box: annotation.label for annotation in edited_scene.annotations
        }
        assert labels_by_box[cause.annotation.box] == expected_label


def test_without_rejects_none_and_cause_of_another_scene(scenes):
    parts = find_causes(scenes, "part")
    scene, part = parts[0]
    _, other_scene_part = parts[-1]
    for patch in (part.decoy, other_scene_part):
        with pytest.raises(InputError, match="patch must be a cause or decoy"):
            scene.without(patch)


def test_dataset_and_scene_are_picklable():
    scene = pickle.loads(pickle.dumps(StreetScenes(3)))[2]
    unpickled_scene = pickle.loads(pickle.dumps(scene))
    assert unpickled_scene.image == street_scene(2).image
    assert np.array_equal(unpickled_scene.annotations[0].mask(), scene.annotations[0].mask())


@pytest.mark.parametrize("seed", [-1, 1.5, "3", None])
def test_invalid_seed_is_rejected(seed):
    with pytest.raises(InputError, match="seed must be a non-negative integer"):
        street_scene(seed)


def test_invalid_split_is_rejected():
    with pytest.raises(InputError, match="'test', 'validation', 'train'; got 'val'"):
        StreetScenes(5, "val")
