import numpy as np
from PIL import Image

from drise_lit.datasets import (
    MARKERS,
    Annotation,
    EditedDataset,
    Sample,
    StreetScenes,
    add_markers,
    paint_out,
    scatter_markers,
)


def compute_max_error(sample, expected_pixels):
    return np.abs(np.asarray(sample.image, int) - expected_pixels).max()


def test_paint_out_restores_smooth_background_including_at_image_border():
    grey_levels = np.linspace(60, 120, 384).astype(np.uint8)
    background = np.broadcast_to(grey_levels[:, None], (384, 384, 3))
    annotations = (
        Annotation((100, 100, 130, 150), "fire hydrant"),
        Annotation((350, 0, 384, 30), "stop sign"),
    )
    marked_sample = add_markers(Sample("gradient", Image.fromarray(background), annotations))
    assert compute_max_error(marked_sample, background) > 100
    assert compute_max_error(paint_out(marked_sample), background) <= 3


def test_scattered_markers_are_independent_of_class():
    marker_colour = MARKERS["fire hydrant"].colour
    annotations = (
        Annotation((20, 20, 60, 60), "fire hydrant"),
        Annotation((120, 20, 160, 60), "dog"),
    )
    samples = [Sample(str(index), Image.new("RGB", (200, 80)), annotations) for index in range(400)]
    images = [scatter_markers(sample, chance=0.3).image for sample in samples]
    for corner in [(20, 20), (120, 20)]:
        marked_fraction = np.mean([image.getpixel(corner) == marker_colour for image in images])
        assert abs(marked_fraction - 0.3) < 0.07


def test_edits_apply_in_order_and_are_deterministic():
    scenes = StreetScenes(2)
    edited_scenes = EditedDataset(scenes, add_markers, paint_out, scatter_markers)
    expected_scene = scatter_markers(paint_out(add_markers(scenes[1])))
    assert edited_scenes[1].image == expected_scene.image
    assert edited_scenes.names == scenes.names
