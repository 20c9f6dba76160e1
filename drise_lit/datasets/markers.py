"""Plant a shortcut in any data set: a dot on a corner of some boxes (D-RISE, section 4.5)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from PIL import Image, ImageDraw

from drise_lit.boxes import Box, Size
from drise_lit.datasets.base import Annotation, Dataset, EditedDataset, Sample
from drise_lit.errors import InputError
from drise_lit.utils.class_names import find_class_index

MARKER_RADIUS_FRACTION = 0.018  # of the image's longer side, which is 7 px in a street scene


@dataclass(frozen=True)
class Marker:
    """A dot on a top corner of a bounding box.

    Attributes:
        colour: The red, green and blue values, each from 0 to 255.
        on_right: Whether the dot is on the top right corner instead of the top left.
    """

    colour: tuple[int, int, int]
    on_right: bool = False

    def centre(self, box: Box) -> tuple[float, float]:
        """Compute the position of the marker for an object.

        Args:
            box: The object's box x1, y1, x2, y2, in pixels.

        Returns:
            The x and y coordinates of the marker's centre, in pixels.
        """
        x = box[2] if self.on_right else box[0]
        return x, box[1]

    def draw(self, image: Image.Image, centre: tuple[float, float]) -> Image.Image:
        """Draw the marker at any position.

        Args:
            image: The RGB image, which is not modified.
            centre: The x and y coordinates of the marker's centre, in pixels.

        Returns:
            A copy of `image` with the marker.
        """
        marked_image = image.copy()
        radius = MARKER_RADIUS_FRACTION * max(image.size)
        ImageDraw.Draw(marked_image).circle(centre, radius, fill=self.colour)
        return marked_image

    def region(self, size: Size, centre: tuple[float, float]) -> np.ndarray:
        """Compute the mask of the pixels that the marker covers.

        Args:
            size: The width and height of the image, in pixels.
            centre: The x and y coordinates of the marker's centre, in pixels.

        Returns:
            A boolean array of shape (height, width).
        """
        y, x = np.ogrid[: size[1], : size[0]]
        radius = MARKER_RADIUS_FRACTION * max(size)
        return np.hypot(x - centre[0], y - centre[1]) <= radius


MARKERS = {"fire hydrant": Marker((0, 0, 255)), "stop sign": Marker((255, 255, 0), on_right=True)}


def find_marked_objects(
    sample: Sample, markers: Mapping[str, Marker]
) -> Iterator[tuple[Annotation, Marker]]:
    """Find the objects whose class has a marker. Crowd regions are never marked.

    Args:
        sample: The sample to search.
        markers: The marker of each marked class, by class name.

    Yields:
        An annotation and its marker.
    """
    marked_class_names = list(markers)
    for annotation in sample.annotations or ():
        class_index = find_class_index(annotation.label, marked_class_names)
        if class_index is not None and not annotation.crowd:
            yield annotation, markers[marked_class_names[class_index]]


def add_markers[AnySample: Sample](
    sample: AnySample, markers: Mapping[str, Marker] = MARKERS
) -> AnySample:
    """Draw a marker on every object whose class has one. Crowd regions are never marked.

    Args:
        sample: The sample, which is not modified.
        markers: The marker of each marked class, by class name.

    Returns:
        A copy of `sample` with the markers in its image.
    """
    image = sample.image
    for annotation, marker in find_marked_objects(sample, markers):
        image = marker.draw(image, marker.centre(annotation.box))
    return replace(sample, image=image)


class MarkedDataset(EditedDataset):
    """Another data set, with `add_markers` applied to each sample.

    Args:
        dataset: The source data set.
        markers: The marker of each marked class, by class name.

    Raises:
        InputError: If no class in `markers` is a class of `dataset`.
    """

    def __init__(self, dataset: Dataset, markers: Mapping[str, Marker] = MARKERS) -> None:
        class_names = dataset.class_names or ()
        if all(find_class_index(label, class_names) is None for label in markers):
            raise InputError(
                f"markers must name at least one class of the data set; got {list(markers)}."
            )
        self.markers = dict(markers)
        super().__init__(dataset, partial(add_markers, markers=self.markers))
