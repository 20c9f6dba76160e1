"""Two sample transforms that remove the correlation between a marker and a label."""

from collections.abc import Mapping
from dataclasses import replace
from random import Random

import numpy as np
from PIL import Image

from drise_lit.datasets.base import Sample
from drise_lit.datasets.markers import (
    MARKER_RADIUS_FRACTION,
    MARKERS,
    Marker,
    find_marked_objects,
)

# The inpainted disc is slightly larger than the marker, so that none of the marker remains.
INPAINTING_RADIUS_FACTOR = 1.2
INPAINTING_CONTEXT_PIXELS = 3  # the margin around the disc from which it is interpolated


def paint_out(sample: Sample, markers: Mapping[str, Marker] = MARKERS) -> Sample:
    """Remove the markers of `add_markers` by biharmonic inpainting from their surroundings.

    Args:
        sample: The marked sample, which is not modified.
        markers: The marker of each marked class, by class name.

    Returns:
        A copy of `sample` without the markers.
    """
    from skimage.restoration import inpaint_biharmonic  # slow to import

    pixels = np.array(sample.image)
    radius = INPAINTING_RADIUS_FACTOR * MARKER_RADIUS_FRACTION * max(sample.image.size)
    for annotation, marker in find_marked_objects(sample, markers):
        x, y = marker.centre(annotation.box)
        left = max(0, int(x - radius - INPAINTING_CONTEXT_PIXELS))
        top = max(0, int(y - radius - INPAINTING_CONTEXT_PIXELS))
        right = int(x + radius + (INPAINTING_CONTEXT_PIXELS + 1))
        bottom = int(y + radius + (INPAINTING_CONTEXT_PIXELS + 1))
        crop = pixels[top:bottom, left:right]  # a view, so writing to it updates `pixels`

        row_indices, column_indices = np.indices(crop.shape[:2])
        marker_mask = np.hypot(left + column_indices - x, top + row_indices - y) <= radius
        inpainted_crop = inpaint_biharmonic(crop, marker_mask, channel_axis=-1)
        crop[marker_mask] = np.rint(255 * inpainted_crop[marker_mask])
    return replace(sample, image=Image.fromarray(pixels))


def scatter_markers(
    sample: Sample, markers: Mapping[str, Marker] = MARKERS, chance: float = 0.15
) -> Sample:
    """Draw markers on random objects, independently of their class.

    The sample's name is the random seed, so a sample always gets the same markers.

    Args:
        sample: The sample, which is not modified.
        markers: The markers to draw. The keys are ignored.
        chance: The probability that a given marker is drawn on a given object.

    Returns:
        A copy of `sample` with the additional markers in its image.
    """
    image = sample.image
    rng = Random(sample.name)
    for annotation in sample.annotations or ():
        for marker in markers.values():
            if rng.random() < chance:
                image = marker.draw(image, marker.centre(annotation.box))
    return replace(sample, image=image)
