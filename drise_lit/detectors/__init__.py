"""Object detectors of any framework, behind one small protocol."""

from drise_lit.detectors.adapters.function import FunctionDetector
from drise_lit.detectors.factory import load_detector
from drise_lit.detectors.postprocess import Detection, detect
from drise_lit.detectors.protocol import (
    Detector,
    OpenDetector,
    Proposals,
    Traits,
    get_traits,
    require_white_box,
)
from drise_lit.detectors.validation import check_detector

__all__ = [
    "Detection",
    "Detector",
    "FunctionDetector",
    "OpenDetector",
    "Proposals",
    "Traits",
    "check_detector",
    "detect",
    "get_traits",
    "load_detector",
    "require_white_box",
]
