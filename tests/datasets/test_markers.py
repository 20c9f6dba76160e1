import numpy as np
import pytest
from PIL import Image

from drise_lit.datasets import Annotation, MarkedDataset, Marker, Sample, StreetScenes, add_markers
from drise_lit.errors import InputError


def test_default_markers_are_on_the_corners_given_in_the_paper():
    annotations = (
        Annotation((50, 60, 90, 150), "fire hydrant"),
        Annotation((200, 40, 260, 100), "stop sign"),
        Annotation((300, 100, 350, 150), "stop sign", crowd=True),
        Annotation((400, 100, 450, 150), "dog"),
    )
    sample = Sample("black", Image.new("RGB", (500, 200)), annotations)
    pixels = np.asarray(add_markers(sample).image)
    blue_mask = (pixels == (0, 0, 255)).all(axis=2)
    yellow_mask = (pixels == (255, 255, 0)).all(axis=2)
    assert np.argwhere(blue_mask).mean(axis=0) == pytest.approx((60, 50))
    assert np.argwhere(yellow_mask).mean(axis=0) == pytest.approx((40, 260))
    assert blue_mask.sum() == pytest.approx(np.pi * 9.5**2, rel=0.05)
    assert pixels.any(axis=2).sum() == blue_mask.sum() + yellow_mask.sum()
    assert not np.asarray(sample.image).any()


def test_marked_dataset_differs_only_in_marker_pixels():
    scenes = StreetScenes(4)
    marker = Marker((1, 2, 3))
    marked_scenes = MarkedDataset(scenes, {"pedestrian": marker, "traveller": marker})
    assert marked_scenes.names == scenes.names
    assert marked_scenes.class_names == scenes.class_names
    for scene, marked_scene in zip(scenes, marked_scenes, strict=True):
        assert marked_scene.annotations == scene.annotations
        marked_pixels = np.asarray(marked_scene.image)
        is_changed = (np.asarray(scene.image) != marked_pixels).any(axis=2)
        assert np.unique(marked_pixels[is_changed], axis=0).tolist() == [[1, 2, 3]]


def test_markers_for_unknown_classes_are_rejected():
    with pytest.raises(InputError, match="markers must name at least one class .*giraffe"):
        MarkedDataset(StreetScenes(1), {"giraffe": Marker((0, 0, 0))})
