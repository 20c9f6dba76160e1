"""Saliency maps for detections: D-RISE, its baselines and its controls.

Start with `run_drise` in `drise.py`. It is the whole algorithm, and names the module of each step.
"""

from drise_lit.saliency.api import explain
from drise_lit.saliency.explanation import Explanation
from drise_lit.saliency.maps import Saliency
from drise_lit.saliency.masks import Masks
from drise_lit.saliency.registry import METHODS, Method
from drise_lit.saliency.scorer import Scorer
from drise_lit.saliency.similarity import similarity
from drise_lit.saliency.targets import Target

__all__ = [
    "METHODS",
    "Explanation",
    "Masks",
    "Method",
    "Saliency",
    "Scorer",
    "Target",
    "explain",
    "similarity",
]
