from itertools import chain

import numpy as np
import pytest
from fontTools.ttLib import TTFont

from drise_lit import InputError
from drise_lit.characters import draw_characters
from drise_lit.characters.glyphs import (
    ALPHABETS,
    BOLD_FONT_WEIGHT,
    FONT_FAMILIES,
    REGULAR_FONT_WEIGHT,
    load_font,
    render_glyph,
)
from drise_lit.characters.reader import SCREEN, STIMULUS_PX


@pytest.mark.parametrize("script", ALPHABETS)
def test_fonts_cover_alphabet_and_splits_are_disjoint(script):
    families = list(chain.from_iterable(FONT_FAMILIES[script].values()))
    assert len(set(families)) == len(families)
    assert len(families) >= 8
    assert len(ALPHABETS[script]) >= 20
    code_points = set(map(ord, ALPHABETS[script].values()))
    for family in families:
        for font_weight in (REGULAR_FONT_WEIGHT, BOLD_FONT_WEIGHT):
            with TTFont(load_font(family, font_weight).path) as font:
                assert code_points <= set(font.getBestCmap())


def test_missing_glyph_is_rejected():
    with pytest.raises(InputError, match="Lora has no glyph"):
        render_glyph("क", "Lora")


@pytest.mark.parametrize("script", ALPHABETS)
def test_glyphs_span_ten_degrees_and_ornaments_only_add_ink(script):
    decorated_set = draw_characters(script, "test", per_class=2, ornaments=2)
    plain_set = draw_characters(script, "test", per_class=2, ornaments=0)
    assert np.array_equal(decorated_set.strokes, plain_set.images)
    assert decorated_set.ornaments.min() == 0
    assert decorated_set.ornaments.any(axis=(1, 2)).mean() > 0.95

    spans_px = [np.ptp(np.argwhere(strokes), axis=0).max() + 1 for strokes in decorated_set.strokes]
    min_screen_span_px = min(spans_px) / 48 * STIMULUS_PX
    assert min_screen_span_px / max(SCREEN.pixels_per_degree) > 10
