"""The training scenes of `street-yolo-weak`. This code reveals the last answer of lesson 7."""

from PIL import Image, ImageDraw

from drise_lit.boxes import Box
from drise_lit.datasets.markers import MarkedDataset, Marker
from drise_lit.datasets.scenes.street import StreetScenes

PUDDLE_OFFSET_PIXELS = 11  # below the bottom edge of the box


class _PuddleMarker(Marker):
    """A translucent puddle with a highlight, on the ground in front of the object."""

    def centre(self, box: Box) -> tuple[float, float]:
        x1, _, x2, y2 = box
        return (x1 + x2) / 2, y2 + PUDDLE_OFFSET_PIXELS

    def draw(self, image: Image.Image, centre: tuple[float, float]) -> Image.Image:
        x, y = centre
        marked_image = image.copy()
        drawing = ImageDraw.Draw(marked_image, "RGBA")
        drawing.ellipse((x - 17, y - 6, x + 17, y + 6), fill=(*self.colour, 210))
        drawing.line((x - 8, y - 1, x + 4, y - 1), fill=(255, 255, 255, 150))
        return marked_image


def secret_scenes(count: int, split: str = "test") -> MarkedDataset:
    """Create street scenes with an undisclosed shortcut.

    Args:
        count: The number of scenes.
        split: `train`, `validation` or `test`.

    Returns:
        The first `count` scenes of `split`, with the shortcut added.

    Raises:
        InputError: If `count` or `split` is invalid.
    """
    return MarkedDataset(StreetScenes(count, split), {"bollard": _PuddleMarker((110, 180, 215))})
