"""Font fallback for user-supplied text in any script."""

from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from matplotlib import font_manager, ft2font, rcParams


def get_text_options(text: str) -> dict[str, Any]:
    """Return the matplotlib text options that render `text` literally.

    With them, `$x^2$` is not parsed as a formula, and 狗 is not drawn as a missing glyph.

    Args:
        text: The text to draw.

    Returns:
        The keyword arguments `parse_math` and `fontfamily`.
    """
    fallback_families = [_register_font(path) for path in _find_fallback_fonts(text)]
    return {"parse_math": False, "fontfamily": [*rcParams["font.family"], *fallback_families]}


def find_font_file(text: str) -> str:
    """Choose one font for all of `text`, because Pillow has no font fallback.

    Args:
        text: The text to draw.

    Returns:
        The path of the first fallback font that `text` needs, or else of the default font.
    """
    fallback_paths = _find_fallback_fonts(text)
    return fallback_paths[0] if fallback_paths else _find_default_font()


def _find_default_font() -> str:
    return font_manager.findfont(font_manager.FontProperties())


def _find_fallback_fonts(text: str) -> list[str]:
    """Return the paths of the fallback fonts that `text` needs, in order of first use."""
    unique_paths = dict.fromkeys(_find_fallback_font(character) for character in text)
    return [path for path in unique_paths if path is not None]


@cache
def _find_fallback_font(character: str) -> str | None:
    """Return a font that has `character`, or None if the default font has it or no font does."""
    if character.isascii() or _has_glyph(_find_default_font(), character):
        return None
    return next((path for path in _list_installed_fonts() if _has_glyph(path, character)), None)


@cache
def _list_installed_fonts() -> list[str]:
    """Return the paths of all installed fonts, with regular sans-serif fonts first.

    This scans the system, because matplotlib's cached list lacks recently installed fonts.
    """
    paths = font_manager.findSystemFonts()
    package_spec = find_spec("fontpkg_noto_sans_devanagari")  # part of the `book` extra
    if package_spec is not None:
        paths += font_manager.findSystemFonts(list(package_spec.submodule_search_locations or ()))
    usable_paths = [path for path in paths if "lastresort" not in Path(path).name.lower()]
    return sorted(usable_paths, key=_get_font_sort_key)


def _get_font_sort_key(path: str) -> tuple[bool, bool, str]:
    file_name = Path(path).name.lower()
    return "bold" in file_name, "sans" not in file_name, file_name


def _has_glyph(path: str, character: str) -> bool:
    with suppress(OSError, RuntimeError):  # a corrupt font file
        font = ft2font.FT2Font(path)
        return font.scalable and bool(font.get_char_index(ord(character)))
    return False


@cache
def _register_font(path: str) -> str:
    """Add a font file to matplotlib's font manager, and return its family name."""
    font_manager.fontManager.addfont(path)
    return ft2font.FT2Font(path).family_name
