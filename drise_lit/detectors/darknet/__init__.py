"""Darknet's `.cfg` and `.weights` files in PyTorch: the YOLOv3 family."""

from drise_lit.detectors.darknet.cfg import Section, read_cfg
from drise_lit.detectors.darknet.detector import DarknetDetector
from drise_lit.detectors.darknet.layers import Convolution, YoloHead
from drise_lit.detectors.darknet.network import Darknet
from drise_lit.detectors.darknet.weights import load_weights, save_weights

__all__ = [
    "Convolution",
    "Darknet",
    "DarknetDetector",
    "Section",
    "YoloHead",
    "load_weights",
    "read_cfg",
    "save_weights",
]
