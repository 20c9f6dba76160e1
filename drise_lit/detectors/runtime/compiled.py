"""A detector that runs a compiled copy of its network, and what a detector needs for that."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor, nn

from drise_lit.detectors.protocol import Detector, Proposals
from drise_lit.detectors.runtime.openvino import CompiledNetwork, is_current


@runtime_checkable
class Compilable(Detector, Protocol):
    """The members of `Adapter` that compilation uses. `Adapter` documents them."""

    network: nn.Module
    supports_compilation: bool

    def compile(self, example: Tensor, precision: torch.dtype) -> CompiledDetector:
        """Compile the network for inputs of the size of `example`."""

    def run_compiled_network(self, compiled_network: CompiledNetwork, batch: Tensor) -> Any:
        """Compute the network's outputs with the compiled copy."""

    def decode_proposals(self, outputs: Any, batch: Tensor) -> Proposals:
        """Convert the network's outputs to proposals."""


@dataclass(frozen=True)
class CompiledDetector:
    """An adapter's forward pass over a compiled copy of its network. It is thread-safe."""

    adapter: Compilable
    compiled_network: CompiledNetwork

    @torch.no_grad()
    def __call__(self, batch: Tensor) -> Proposals:
        """Return the proposals for `batch`, which must have the size that was compiled."""
        outputs = self.adapter.run_compiled_network(self.compiled_network, batch)
        return self.adapter.decode_proposals(outputs, batch)

    def is_current(self) -> bool:
        """Return whether the adapter's network still has the weights that were compiled."""
        return is_current(self.adapter.network, self.compiled_network)
