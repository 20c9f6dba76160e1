"""The state that resuming a training run needs, in an NPZ file that loads without pickle.

The archive contains `network/NAME` for each tensor of the network, `optimiser/INDEX/NAME` for the
optimiser's state of each parameter, and the metadata as JSON text.
"""

import json
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from drise_lit.errors import InputError
from drise_lit.utils.files import write_atomically
from drise_lit.utils.manifest import check_manifest_matches

FORMAT_VERSION = 2
# The manifest of version 1 identifies the content of the data set by its first 16 images only.
SUPPORTED_FORMAT_VERSIONS = (1, FORMAT_VERSION)
METADATA_KEY = "about"
MANIFEST_KEY = "recipe"

History = list[dict[str, float]]  # one row of metrics for each completed epoch


def save_checkpoint(
    path: Path, network: nn.Module, optimiser: Optimizer, manifest: dict[str, Any], history: History
) -> None:
    """Write a checkpoint atomically.

    Args:
        path: The NPZ file to write.
        network: The network whose parameters and buffers are saved.
        optimiser: The optimiser whose state is saved.
        manifest: Everything that must be equal for the run to resume, as JSON values.
        history: The metrics of each completed epoch.
    """
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for parameter_index, parameter_state in optimiser.state_dict()["state"].items():
        for name, tensor in parameter_state.items():
            tensors[f"optimiser/{parameter_index}/{name}"] = tensor
    arrays = {key: tensor.cpu().numpy() for key, tensor in tensors.items()}
    metadata = {"format_version": FORMAT_VERSION, MANIFEST_KEY: manifest, "history": history}
    entries: dict[str, Any] = {METADATA_KEY: json.dumps(metadata)} | arrays
    with write_atomically(path) as temporary_path:
        np.savez(temporary_path, **entries)


def load_checkpoint(
    path: Path, network: nn.Module, optimiser: Optimizer, manifest: dict[str, Any]
) -> History:
    """Restore a network and its optimiser from a checkpoint.

    Args:
        path: The NPZ file to read.
        network: The network, which is modified in place.
        optimiser: The optimiser, which is modified in place.
        manifest: The manifest of the current run.

    Returns:
        The metrics of each completed epoch.

    Raises:
        InputError: If the file is corrupt, has an unsupported version, or has a different manifest.
    """
    metadata, arrays = _read_archive(path)
    check_manifest_matches(
        f"{path.parent} contains a run", metadata[MANIFEST_KEY], manifest, "output directory"
    )

    network_state = {}
    optimiser_state = optimiser.state_dict()
    for key, array in arrays.items():
        prefix, _, name = key.partition("/")
        if prefix == "network":
            network_state[name] = torch.from_numpy(array)
        else:
            parameter_index, state_name = name.split("/")
            parameter_state = optimiser_state["state"].setdefault(int(parameter_index), {})
            parameter_state[state_name] = torch.from_numpy(array)
    network.load_state_dict(network_state)
    optimiser.load_state_dict(optimiser_state)
    return metadata["history"]


def _read_archive(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the metadata and the arrays of a checkpoint whose format version is supported."""
    try:
        with path.open("rb") as file, np.load(file) as archive:
            metadata = json.loads(str(archive[METADATA_KEY]))
            arrays = {key: archive[key] for key in archive if key != METADATA_KEY}
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise InputError(
            f"{path} is corrupt or is not a checkpoint. Delete it to restart the run."
        ) from error
    format_version = metadata.get("format_version")
    if format_version not in SUPPORTED_FORMAT_VERSIONS:
        raise InputError(
            f"{path} needs a newer drise-lit: expected a format_version in "
            f"{SUPPORTED_FORMAT_VERSIONS}; got {format_version!r}."
        )
    return metadata, arrays
