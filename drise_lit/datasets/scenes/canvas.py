"""Anti-aliased drawing that also records which object each pixel belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw

SCENE_SIDE_PIXELS = 384
# Pillow does not anti-alias shapes, so they are drawn at a larger scale and then downsampled.
SUPERSAMPLING_FACTOR = 3
BACKGROUND_ID = 0

Rgb = tuple[float, ...]  # red, green and blue, each from 0 to 255
Colour = str | Rgb  # a string is a hexadecimal code such as "#ff8000"


@cache
def _parse_colour(code: str) -> Rgb:
    return ImageColor.getrgb(code)


def to_rgb(colour: Colour) -> Rgb:
    """Return the red, green and blue values of `colour`."""
    return _parse_colour(colour) if isinstance(colour, str) else colour


def mix_colours(start_colour: Colour, end_colour: Colour, fraction: float) -> Rgb:
    """Interpolate linearly between two colours.

    Args:
        start_colour: The result for a `fraction` of 0.
        end_colour: The result for a `fraction` of 1.
        fraction: The interpolation parameter.

    Returns:
        The red, green and blue values, not rounded.
    """
    channel_pairs = zip(to_rgb(start_colour), to_rgb(end_colour), strict=True)
    return tuple(start + (end - start) * fraction for start, end in channel_pairs)


def darken_colour(colour: Colour, fraction: float = 0.2) -> Rgb:
    """Return `colour` mixed with `fraction` of a very dark blue."""
    return mix_colours(colour, "#1d1a33", fraction)


def lighten_colour(colour: Colour, fraction: float = 0.25) -> Rgb:
    """Return `colour` mixed with `fraction` of white."""
    return mix_colours(colour, "#ffffff", fraction)


@dataclass(frozen=True)
class Lighting:
    """The weather and the time of day.

    Attributes:
        name: The value of `Scene.light`.
        zenith_colour: The colour at the top of the sky.
        horizon_colour: The colour at the bottom of the sky.
        tint_colour: The colour that multiplies every colour that is not emissive.
        haze_fraction: How much of `horizon_colour` is mixed into the most distant surfaces.
        has_lamps_on: Whether street lamps, vehicle lamps and some windows emit light.
    """

    name: str
    zenith_colour: Colour
    horizon_colour: Colour
    tint_colour: Colour
    haze_fraction: float
    has_lamps_on: bool = False

    def shade_colour(self, colour: Colour, distance: float) -> Rgb:
        """Apply the tint and the haze to the colour of a surface.

        Args:
            colour: The colour under white light.
            distance: The distance of the surface, from 0 in the foreground to 1 on the skyline.

        Returns:
            The colour that the viewer sees.
        """
        channel_pairs = zip(to_rgb(colour), to_rgb(self.tint_colour), strict=True)
        tinted_colour = tuple(value * tint / 255 for value, tint in channel_pairs)
        return mix_colours(tinted_colour, self.horizon_colour, self.haze_fraction * distance)


class Canvas:
    """An RGB image, and a map with the id of the object that was drawn last on each pixel."""

    def __init__(self) -> None:
        side = SCENE_SIDE_PIXELS * SUPERSAMPLING_FACTOR
        self._colour_image = Image.new("RGB", (side, side))
        self._id_image = Image.new("L", (side, side), BACKGROUND_ID)
        self.colour_drawing = ImageDraw.Draw(self._colour_image, "RGBA")
        self.id_drawing = ImageDraw.Draw(self._id_image)

    def render_image(self) -> Image.Image:
        """Return the RGB image, downsampled to the size of a scene."""
        return self._colour_image.reduce(SUPERSAMPLING_FACTOR)

    def render_id_map(self) -> np.ndarray:
        """Return the object id of each pixel of the scene, as an array of shape (height, width)."""
        scene_size = (SCENE_SIDE_PIXELS, SCENE_SIDE_PIXELS)
        return np.asarray(self._id_image.resize(scene_size, Image.Resampling.NEAREST))


@dataclass(frozen=True)
class Pen:
    """An immutable drawing state with a local coordinate system.

    The drawing methods take local coordinates, in which x increases to the right and y increases
    upwards. At a scale of 1, one local unit is one pixel of the scene.

    Attributes:
        canvas: The canvas to draw on.
        lighting: The lighting of the scene.
        x: The x coordinate of the local origin, in pixels from the left of the scene.
        y: The y coordinate of the local origin, in pixels from the top of the scene.
        scale: The number of pixels for each local unit.
        x_scale: An additional horizontal factor. -1 mirrors the drawing, and 0.5 narrows it as if
            it were rotated away from the viewer.
        distance: The distance for the haze, from 0 in the foreground to 1 on the skyline.
        object_id: The value that opaque shapes write to the canvas's id map.
        opacity: The opacity, from 0 to 1.
        is_emissive: Whether colours are used as they are, without the lighting's tint and haze.
    """

    canvas: Canvas
    lighting: Lighting
    x: float = 0
    y: float = 0
    scale: float = 1
    x_scale: float = 1
    distance: float = 0
    object_id: int = BACKGROUND_ID
    opacity: float = 1
    is_emissive: bool = False

    def copy_with(self, **changes: Any) -> Pen:
        """Return a copy of this pen in which the attributes in `changes` are replaced."""
        return replace(self, **changes)

    def draw_rectangle(
        self, x1: float, y1: float, x2: float, y2: float, colour: Colour, radius: float = 0
    ) -> None:
        """Fill the rectangle from (`x1`, `y1`) to (`x2`, `y2`), with corners of this `radius`."""
        bounds = self._to_canvas_bounds(x1, y1, x2, y2)
        if radius:
            canvas_radius = radius * self.scale * SUPERSAMPLING_FACTOR
            self._draw_shape("rounded_rectangle", bounds, colour, radius=canvas_radius)
        else:
            self._draw_shape("rectangle", bounds, colour)

    def draw_ellipse(
        self, x: float, y: float, radius_x: float, radius_y: float, colour: Colour
    ) -> None:
        """Fill the axis-aligned ellipse with its centre at (`x`, `y`)."""
        bounds = self._to_canvas_bounds(x - radius_x, y - radius_y, x + radius_x, y + radius_y)
        self._draw_shape("ellipse", bounds, colour)

    def draw_circle(self, x: float, y: float, radius: float, colour: Colour) -> None:
        """Fill the circle with its centre at (`x`, `y`)."""
        self.draw_ellipse(x, y, radius, radius, colour)

    def draw_polygon(self, coordinates: Sequence[float], colour: Colour) -> None:
        """Fill the polygon whose vertices are the `coordinates` x, y, x, y, ..."""
        self._draw_shape("polygon", self._to_canvas_points(coordinates), colour)

    def draw_line(self, coordinates: Sequence[float], width: float, colour: Colour) -> None:
        """Draw a line of this `width` through the `coordinates` x, y, x, y, ..."""
        canvas_width = max(1, round(width * self.scale * SUPERSAMPLING_FACTOR))
        points = self._to_canvas_points(coordinates)
        self._draw_shape("line", points, colour, width=canvas_width, joint="curve")

    def draw_shadow(self, half_width: float) -> None:
        """Draw a translucent ellipse on the ground, with its centre at the local origin."""
        shadow_pen = self.copy_with(opacity=0.2, is_emissive=True)
        shadow_pen.draw_ellipse(0, 0, half_width, 2 + half_width / 25, "#14142b")

    def _to_canvas_points(self, coordinates: Sequence[float]) -> list[tuple[int, int]]:
        """Convert local coordinates x, y, x, y, ... to pixels of the supersampled canvas."""
        return [
            (
                round((self.x + x * self.scale * self.x_scale) * SUPERSAMPLING_FACTOR),
                round((self.y - y * self.scale) * SUPERSAMPLING_FACTOR),
            )
            for x, y in zip(coordinates[::2], coordinates[1::2], strict=True)
        ]

    def _to_canvas_bounds(self, *corner_coordinates: float) -> tuple[int, int, int, int]:
        """Convert two opposite local corners to the left, top, right and bottom on the canvas."""
        (x1, y1), (x2, y2) = self._to_canvas_points(corner_coordinates)
        return min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)

    def _draw_shape(
        self,
        method_name: str,
        geometry: Sequence[int] | Sequence[tuple[int, int]],
        colour: Colour,
        **options: float | str,
    ) -> None:
        """Call an `ImageDraw` method on the RGB image and, for an opaque pen, on the id map."""
        if self.is_emissive:
            rgb = to_rgb(colour)
        else:
            rgb = self.lighting.shade_colour(colour, self.distance)
        rgba = (*map(round, rgb), round(255 * self.opacity))
        getattr(self.canvas.colour_drawing, method_name)(geometry, fill=rgba, **options)
        if self.opacity == 1:  # shadows, rain and light beams do not occlude objects
            getattr(self.canvas.id_drawing, method_name)(geometry, fill=self.object_id, **options)
