"""A data set of labelled character images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from drise_lit.errors import InputError
from drise_lit.images import load_image
from drise_lit.utils.files import PathLike

if TYPE_CHECKING:
    from drise_lit.plots import Panel

IMAGE_SIDE_PX = 48


@dataclass(frozen=True, eq=False, repr=False)
class Characters:
    """Square greyscale images with their classes. `characters[indices]` selects a subset.

    Attributes:
        images: The pixels, of shape (images, side, side), from 0 for background to 1 for ink.
        labels: For each image, the index of its class in `class_names`.
        class_names: The names of the classes.
        sources: For each image, its font family, or its path as in `train/A/1.png`.
        strokes: The images without their ornaments, or None if those are unknown.
    """

    images: np.ndarray
    labels: np.ndarray
    class_names: list[str]
    sources: np.ndarray
    strokes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> Characters:
        indices = np.atleast_1d(np.arange(len(self))[index])
        return Characters(
            images=self.images[indices],
            labels=self.labels[indices],
            class_names=self.class_names,
            sources=self.sources[indices],
            strokes=None if self.strokes is None else self.strokes[indices],
        )

    def __repr__(self) -> str:
        side_px = self.images.shape[-1]
        return f"{len(self):,} characters of {len(self.class_names)} classes, {side_px} px a side"

    @property
    def names(self) -> list[str]:
        """The name of each image's class."""
        return [self.class_names[label] for label in self.labels]

    @property
    def ornaments(self) -> np.ndarray:
        """The ink that is not part of the character, which is `images` minus `strokes`."""
        if self.strokes is None:
            raise InputError(
                "Cannot compute ornaments: strokes is None. Use characters from draw_characters."
            )
        return self.images - self.strokes

    def check_alike(self, other: Characters) -> None:
        """Check that another set has the same classes, in the same order, and the same image size.

        Args:
            other: The set to compare with.

        Raises:
            InputError: If the classes or the image sizes differ.
        """
        if self.class_names != other.class_names:
            unshared_names = sorted(set(self.class_names) ^ set(other.class_names))
            if unshared_names:
                difference = f"only one of them has {unshared_names}"
            else:
                difference = f"expected the order {self.class_names}; got {other.class_names}"
            raise InputError(f"Two sets of characters differ in their classes: {difference}.")
        expected_shape = self.images.shape[1:]
        actual_shape = other.images.shape[1:]
        if actual_shape != expected_shape:
            raise InputError(
                f"Two sets of characters differ in image size: expected {expected_shape}; "
                f"got {actual_shape}."
            )

    def picture(self, index: int) -> np.ndarray:
        """Convert one image for display, as black ink on a white background.

        Args:
            index: The image's index.

        Returns:
            A uint8 array of shape (side, side).
        """
        return np.rint(255 * (1 - self.images[index])).astype(np.uint8)

    def panel(
        self, index: int, values: np.ndarray | None = None, title: str = "", caption: str = ""
    ) -> "Panel":  # noqa: UP037  (unquoted, `inspect.signature` would raise NameError)
        """Create a figure panel of one image.

        Args:
            index: The image's index.
            values: A map of shape (height, width) to draw over the image, if any.
            title: The panel's title.
            caption: The panel's caption.

        Returns:
            A panel for `plots.overlays`.
        """
        from drise_lit.plots import Panel  # matplotlib is slow to import

        return Panel(self.picture(index), title, values, caption=caption, colour_bar=False)


def read_characters(folder: PathLike, side: int = IMAGE_SIDE_PX) -> Characters:
    """Read a directory that has one subdirectory of images for each class, as in `A/1.png`.

    Args:
        folder: The directory to read. Hidden files and subdirectories are ignored.
        side: The side length in pixels of the square to which each image is resized.

    Returns:
        The characters, in order of their paths.

    Raises:
        InputError: If there are no images, or if an image cannot be read.
    """
    directory = Path(folder).resolve()
    image_suffixes = Image.registered_extensions()
    paths = []
    for path in sorted(directory.glob("*/*")):
        is_hidden = path.name.startswith(".") or path.parent.name.startswith(".")
        if path.suffix.lower() in image_suffixes and not is_hidden:
            paths.append(path)
    if not paths:
        raise InputError(
            f"{directory} has no images in subdirectories that are named after their classes, "
            "such as A/1.png."
        )
    class_names, labels = np.unique([path.parent.name for path in paths], return_inverse=True)
    sources = np.array([path.relative_to(directory.parent).as_posix() for path in paths])
    images = np.stack([_read_ink(path, side) for path in paths])
    return Characters(images, labels, class_names.tolist(), sources)


def _read_ink(path: Path, side_px: int) -> np.ndarray:
    """Read an image as its absolute difference from the border's grey level, with a peak of 1."""
    # Glyphs are often black on a transparent background, which is also black without its alpha.
    image = load_image(path, background="grey").convert("L")
    image = image.resize((side_px, side_px), Image.Resampling.BILINEAR)
    pixels = np.asarray(image, dtype=np.float32)
    background_level = np.median([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    ink = np.abs(pixels - background_level)  # the same for dark on light and for light on dark
    return ink / (ink.max() or 1)
