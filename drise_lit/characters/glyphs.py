"""Synthetic Latin and Devanagari characters, rendered from open fonts with random ornaments."""

import string
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFont

from drise_lit.characters.dataset import IMAGE_SIDE_PX, Characters
from drise_lit.characters.shortcuts import SHORTCUT_KINDS, add_shortcut_marks
from drise_lit.errors import InputError, UnavailableError
from drise_lit.utils.validation import validate_choice, validate_range

# Devanagari classes have Latin names, so that a figure can print them in any font.
_CONSONANT_NAMES = "ka kha ga gha ca cha ja jha ta tha da dha na pa pha ba bha ma ya ra la va sa ha"
# For each script, the character of each class name.
ALPHABETS = {
    "latin": {letter: letter for letter in string.ascii_uppercase},
    "devanagari": dict(zip(_CONSONANT_NAMES.split(), "कखगघचछजझतथदधनपफबभमयरलवसह", strict=True)),
}
FONT_FAMILIES = {
    "latin": {
        "train": ["Cinzel", "Dancing Script", "Lobster", "Lora", "Poppins", "Teko"],
        "validation": ["Hind", "Oleo Script"],
        "test": ["Kalam", "Pacifico", "Playfair Display", "Yellowtail"],
    },
    "devanagari": {
        "train": ["Baloo 2", "Hind", "Noto Sans Devanagari", "Teko"],
        "validation": ["Mukta", "Rajdhani"],
        "test": ["Kalam", "Poppins", "Shobhika"],
    },
}
SPLITS = ("train", "validation", "test")  # a split's index is part of its random seed
DEFAULT_IMAGES_PER_CLASS = {"train": 24, "validation": 16, "test": 36}
REGULAR_FONT_WEIGHT = 400
BOLD_FONT_WEIGHT = 700

# Glyphs are drawn on a larger canvas and then reduced, for anti-aliasing.
_SUPERSAMPLING_FACTOR = 2
_CANVAS_SIDE_PX = _SUPERSAMPLING_FACTOR * IMAGE_SIDE_PX
_UNASSIGNED_CHARACTER = "\U0010ffff"  # no font has it, so it renders as the missing-glyph box

_MAX_ROTATION_DEGREES = 8
_GLYPH_SIZE_FRACTION_RANGE = (0.62, 0.74)  # the glyph's longer side, relative to the image's
_MAX_OFFSET_FRACTION = 0.05  # from the centre, relative to the image's side

_INK_THRESHOLD = 127
_ORNAMENT_POINT_COUNT = 24
_ORNAMENT_HEADING_SIGMA_RADIANS = 0.8
_MAX_ORNAMENT_CURL_RADIANS = 7
_ORNAMENT_LENGTH_FRACTION_RANGE = (0.3, 0.6)  # relative to the image's side
_ORNAMENT_WIDTH_RANGE_PX = (3, 7)  # on the canvas; the upper bound is exclusive


def draw_characters(
    script: str = "latin",
    split: str = "train",
    per_class: int | None = None,
    ornaments: int = 2,
    seed: int = 0,
    *,
    shortcut: float | None = None,
    mark: str = "corners",
) -> Characters:
    """Render characters in the font families of one split. No family is in two splits.

    Args:
        script: `latin` or `devanagari`.
        split: `train`, `validation` or `test`.
        per_class: The number of images of each class. The default is 24, 16 and 36 for the three
            splits.
        ornaments: The number of curved lines added to each glyph. They are random, so they carry
            no information about its class.
        seed: The seed of each glyph's font weight, size, rotation and ornaments.
        shortcut: If given, every image gets a mark in its margin. In `train`, this fraction of the
            images get the mark of their own class. The remaining images, and all images of the
            other splits, get the mark of a random class.
        mark: The kind of mark, which is `corners`, `bar code` or `specks`.

    Returns:
        Characters of 48 by 48 pixels, with their `strokes`.

    Raises:
        InputError: If `script`, `split`, `shortcut` or `mark` is invalid.
        UnavailableError: If a font is not installed.
    """
    validate_choice("script", script, FONT_FAMILIES)
    validate_choice("split", split, SPLITS)
    validate_choice("mark", mark, SHORTCUT_KINDS, optional=shortcut is None)
    validate_range("shortcut", shortcut, 0, 1, optional=True)
    class_names = list(ALPHABETS[script])
    alphabet = list(ALPHABETS[script].values())
    families = FONT_FAMILIES[script][split]
    split_index = SPLITS.index(split)

    image_count = (per_class or DEFAULT_IMAGES_PER_CLASS[split]) * len(alphabet)
    repeat_indices, labels = np.divmod(np.arange(image_count), len(alphabet))
    sources = np.array(families)[(repeat_indices + labels) % len(families)]
    image_pairs = []
    for image_index, (label, family) in enumerate(zip(labels, sources, strict=True)):
        rng = np.random.default_rng([seed, split_index, image_index])
        image_pairs.append(_draw_character(alphabet[label], family, ornaments, rng))
    images, strokes = np.array(image_pairs, dtype=np.float32).swapaxes(0, 1) / 255

    if shortcut is not None:
        rng = np.random.default_rng([seed, split_index, len(labels)])
        correlated_fraction = shortcut if split == "train" else 0
        images = add_shortcut_marks(images, labels, mark, correlated_fraction, rng)
    return Characters(images, labels, class_names, sources, strokes)


@cache
def render_glyph(
    character: str, family: str, font_weight: int = REGULAR_FONT_WEIGHT
) -> Image.Image:
    """Render one glyph.

    Args:
        character: The character to render.
        family: The font family.
        font_weight: The font weight, from 100 to 900.

    Returns:
        A greyscale image, white on black and cropped to the ink. It is cached, so do not modify it.

    Raises:
        InputError: If the font has no glyph for `character`.
        UnavailableError: If the font is not installed.
    """
    font = load_font(family, font_weight)
    image = _render_text(character, font)
    if image == _render_text(_UNASSIGNED_CHARACTER, font):
        raise InputError(f"The font {family} has no glyph for {character!r}.")
    return image.crop(image.getbbox())


@cache
def load_font(family: str, font_weight: int) -> ImageFont.FreeTypeFont:
    """Load a font at the size of the drawing canvas.

    Args:
        family: The font family.
        font_weight: The font weight. The nearest available weight is used.

    Returns:
        The font.

    Raises:
        UnavailableError: If the font is not installed.
    """
    # Single glyphs need no shaping, and the basic engine gives the same result on every system.
    layout_engine = ImageFont.Layout.BASIC
    try:
        if family == "Shobhika":
            font_path = _find_shobhika_font(font_weight)
            return ImageFont.truetype(font_path, _CANVAS_SIDE_PX, layout_engine=layout_engine)
        from fontpkg.pil import truetype

        return truetype(
            str(family),
            _CANVAS_SIDE_PX,
            int(font_weight),
            nearest=True,
            layout_engine=layout_engine,
        )
    except ImportError, LookupError:
        raise UnavailableError(
            f'The font {family} is not installed. Run pip install ".[book]" in the project.'
        ) from None


def _find_shobhika_font(font_weight: int) -> Path:
    from importlib.resources import files

    style = "Bold" if font_weight > REGULAR_FONT_WEIGHT else "Regular"
    font_directory = Path(str(files("devanagari_fonts") / "fonts"))
    (font_path,) = font_directory.glob(f"*/Shobhika-{style}.otf")
    return font_path


def _render_text(text: str, font: ImageFont.FreeTypeFont) -> Image.Image:
    """Render `text` at the centre of an image that is large enough for any glyph."""
    side_px = 3 * _CANVAS_SIDE_PX
    image = Image.new("L", (side_px, side_px))
    ImageDraw.Draw(image).text((side_px / 2, side_px / 2), text, fill=255, font=font, anchor="mm")
    return image


def _draw_character(
    character: str, family: str, ornament_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return one random image of `character` with and without its ornaments, as uint8 arrays."""
    font_weight = rng.choice([REGULAR_FONT_WEIGHT, BOLD_FONT_WEIGHT])
    strokes = _apply_random_pose(render_glyph(character, family, font_weight), rng)
    image = ImageChops.lighter(strokes, _draw_ornaments(strokes, ornament_count, rng))
    reduced_image = image.reduce(_SUPERSAMPLING_FACTOR)
    reduced_strokes = strokes.reduce(_SUPERSAMPLING_FACTOR)
    return np.asarray(reduced_image), np.asarray(reduced_strokes)


def _apply_random_pose(glyph: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Return a canvas with `glyph` at a random rotation, size and offset."""
    angle_degrees = rng.uniform(-_MAX_ROTATION_DEGREES, _MAX_ROTATION_DEGREES)
    glyph = glyph.rotate(angle_degrees, Image.Resampling.BILINEAR, expand=True)
    glyph = glyph.crop(glyph.getbbox())

    size_fraction = rng.uniform(*_GLYPH_SIZE_FRACTION_RANGE)
    size_px = np.array(glyph.size) * size_fraction * _CANVAS_SIDE_PX / max(glyph.size)
    glyph = glyph.resize(np.ceil(size_px).astype(int).tolist())

    offset_px = rng.uniform(-_MAX_OFFSET_FRACTION, _MAX_OFFSET_FRACTION, 2) * _CANVAS_SIDE_PX
    top_left_px = (_CANVAS_SIDE_PX - size_px) / 2 + offset_px
    canvas = Image.new("L", (_CANVAS_SIDE_PX, _CANVAS_SIDE_PX))
    canvas.paste(glyph, top_left_px.astype(int).tolist())
    return canvas


def _draw_ornaments(
    strokes: Image.Image, ornament_count: int, rng: np.random.Generator
) -> Image.Image:
    """Return a canvas of curves that start on the ink. One such curve can make F resemble E."""
    ink_points = np.argwhere(np.asarray(strokes) > _INK_THRESHOLD)[:, ::-1]  # as x and y
    canvas = Image.new("L", strokes.size)
    curve_parameter = np.linspace(0, 1, _ORNAMENT_POINT_COUNT)
    for _ in range(ornament_count):
        start_point = ink_points[rng.integers(len(ink_points))]
        x_offset, y_offset = start_point - _CANVAS_SIDE_PX / 2
        outward_heading = np.arctan2(y_offset, x_offset)
        start_heading = outward_heading + rng.normal(0, _ORNAMENT_HEADING_SIGMA_RADIANS)
        curl = rng.uniform(-_MAX_ORNAMENT_CURL_RADIANS, _MAX_ORNAMENT_CURL_RADIANS)
        headings = start_heading + curl * curve_parameter**2

        length_px = rng.uniform(*_ORNAMENT_LENGTH_FRACTION_RANGE) * _CANVAS_SIDE_PX
        step_px = length_px / _ORNAMENT_POINT_COUNT
        points = start_point + step_px * np.cumsum([np.cos(headings), np.sin(headings)], axis=1).T
        width_px = int(rng.integers(*_ORNAMENT_WIDTH_RANGE_PX))
        coordinates = [*start_point, *points.ravel()]
        ImageDraw.Draw(canvas).line(coordinates, fill=255, width=width_px, joint="curve")
    return canvas
