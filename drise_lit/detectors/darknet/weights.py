"""Darknet's `.weights` file: a short header, then the values of every convolution as float32."""

import struct
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from drise_lit.detectors.darknet.layers import Convolution
from drise_lit.detectors.darknet.network import Darknet
from drise_lit.errors import InputError
from drise_lit.utils.files import PathLike, write_atomically

# The original Darknet writes version 0.2.0 and letterboxes images. AlexeyAB's fork writes 0.2.5
# (before October 2018, 0.1.0), and stretches them unless the .cfg has letter_box=1. The original
# had stopped writing 0.1.0 before it had [yolo] layers.
CURRENT_VERSION = (0, 2)
FORK_REVISION = 5
MAX_VERSION_NUMBER = 999

# A header holds the major, minor and revision numbers, and the count of training images seen.
VERSION_STRUCT = struct.Struct("<3i")
HEADER_STRUCT = struct.Struct("<3iq")
LEGACY_HEADER_STRUCT = struct.Struct("<4i")  # before version 0.2 the count has 4 bytes
VALUE_DTYPE = np.dtype("<f4")
BATCH_NORM_KEYS = ("norm.bias", "norm.weight", "norm.running_mean", "norm.running_var")


def load_weights(network: Darknet, path: PathLike) -> None:
    """Load a `.weights` file, and set `network.letterbox` if its header implies letterboxing.

    Args:
        network: The network to fill, in place.
        path: The file's path.

    Raises:
        InputError: If the file is unreadable or corrupt, or belongs to another network.
    """
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    version_bytes = content[: VERSION_STRUCT.size].ljust(VERSION_STRUCT.size, b"\0")
    major, minor, revision = VERSION_STRUCT.unpack(version_bytes)
    if not (0 <= major <= MAX_VERSION_NUMBER and 0 <= minor <= MAX_VERSION_NUMBER):
        raise InputError(f"{path} is not a Darknet weights file: its header has no valid version.")
    is_legacy_version = (major, minor) < CURRENT_VERSION
    header_size = LEGACY_HEADER_STRUCT.size if is_legacy_version else HEADER_STRUCT.size

    tensors = _list_stored_tensors(network)
    value_counts = [tensor.numel() for tensor in tensors]
    values = _parse_values(path, content, header_size, sum(value_counts))
    chunks = np.split(values, np.cumsum(value_counts)[:-1])
    with torch.no_grad():
        for tensor, chunk in zip(tensors, chunks, strict=True):
            tensor.copy_(torch.tensor(chunk).view(tensor.shape))
    for name, buffer in network.named_buffers():
        if name.endswith("running_var") and (buffer < 0).any():
            raise InputError(f"{path} was made for another .cfg: it gives negative variances.")
    if not is_legacy_version and revision < FORK_REVISION:
        network.letterbox = True


def _parse_values(path: PathLike, content: bytes, header_size: int, value_count: int) -> np.ndarray:
    """Return the `value_count` finite floats that must follow the header."""
    expected_size = header_size + VALUE_DTYPE.itemsize * value_count
    if len(content) != expected_size:
        problem = "truncated" if len(content) < expected_size else "too long"
        raise InputError(
            f"{path} is {problem}, or was made for another .cfg: "
            f"expected {expected_size:,} bytes; got {len(content):,}."
        )
    values = np.frombuffer(content, VALUE_DTYPE, offset=header_size)
    if not np.isfinite(values).all():
        raise InputError(f"{path} contains NaN or infinite weights: its training diverged.")
    return values


def save_weights(network: Darknet, path: PathLike, images_seen: int = 0) -> None:
    """Write a `.weights` file that Darknet and OpenCV can read.

    Args:
        network: The network. Its `letterbox` attribute determines the revision in the header.
        path: The file's path.
        images_seen: The count of training images to record in the header.
    """
    revision = 0 if network.letterbox else FORK_REVISION
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(HEADER_STRUCT.pack(*CURRENT_VERSION, revision, images_seen))
        for tensor in _list_stored_tensors(network):
            file.write(tensor.detach().float().cpu().numpy().astype(VALUE_DTYPE).tobytes())


def _list_stored_tensors(network: Darknet) -> list[Tensor]:
    """Return the network's tensors in the order in which the file stores them."""
    tensors: list[Tensor] = []
    for layer in network.layers:
        if isinstance(layer, Convolution):
            state = layer.state_dict()
            keys = BATCH_NORM_KEYS if layer.norm else ("conv.bias",)
            tensors.extend(state[key] for key in keys)
            tensors.append(state["conv.weight"])
    return tensors
