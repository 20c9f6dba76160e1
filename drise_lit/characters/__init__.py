"""Character recognition and human attention: modified Grad-CAM and VEGAM (Ralekar et al., 2021)."""

from drise_lit.characters.clicks import make_click_kit, read_clicks
from drise_lit.characters.comparison import Comparison, compare, control_maps, mcnemar_test
from drise_lit.characters.dataset import Characters, read_characters
from drise_lit.characters.digits import load_attention_mnist
from drise_lit.characters.experiment import read_experiment
from drise_lit.characters.glyphs import draw_characters
from drise_lit.characters.model import CharacterNet
from drise_lit.characters.reader import simulate_looks, simulate_reader
from drise_lit.characters.trainer import train

__all__ = [
    "CharacterNet",
    "Characters",
    "Comparison",
    "compare",
    "control_maps",
    "draw_characters",
    "load_attention_mnist",
    "make_click_kit",
    "mcnemar_test",
    "read_characters",
    "read_clicks",
    "read_experiment",
    "simulate_looks",
    "simulate_reader",
    "train",
]
