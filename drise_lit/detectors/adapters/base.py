"""The base class of all built-in detectors, and the helpers that its subclasses share."""

import difflib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from drise_lit.boxes import Size
from drise_lit.detectors.adapters.modules import find_layers, group_into_stages, use_eval_mode
from drise_lit.detectors.protocol import NO_NMS_IOU_THRESHOLD, Proposals
from drise_lit.detectors.runtime.compiled import CompiledDetector
from drise_lit.detectors.runtime.openvino import (
    CompiledNetwork,
    Graph,
    compile_network,
    trace_graph,
)
from drise_lit.errors import InputError
from drise_lit.frames import Frame
from drise_lit.utils.locking import lock_network

MAX_INPUT_SIDE = 4096  # pixels
LETTERBOX_GREY = 114 / 255  # the padding of Ultralytics and most other YOLO implementations
ULTRALYTICS_NMS_IOU_THRESHOLD = 0.7  # the default of its `predict`


class ModelError(InputError, RuntimeError):
    """The model's own code raised an exception. Another precision or device may still work."""


class Adapter:
    """A white-box detector that runs `network`, as it is at each call, in evaluation mode.

    A subclass implements `prepare`, `run_network`, `decode_proposals` and `decode_logits`. If it
    sets `supports_compilation`, a compiled copy of the network can replace `run_network`, and
    its outputs are decoded by the same `decode_proposals`.

    Args:
        network: The module that holds the weights.
        class_names: The names of the classes, in the order of the class scores.
        name: The detector's name in reports and error messages.
    """

    movable = False  # whether the network follows the batch's device; a user's own model must not
    wraps_model_errors = False  # whether an exception in a forward pass becomes a `ModelError`
    supports_compilation = False
    graph_key: Hashable = None  # what the graph depends on, besides the network and the input size

    # These `Traits` differ from their defaults, which are Darknet's.
    overlap = NO_NMS_IOU_THRESHOLD
    clips_first = False
    default_layer: str | None = None

    def __init__(self, network: nn.Module, class_names: list[str], name: str) -> None:
        self.network = network
        self.class_names = class_names
        self.name = name

    def __repr__(self) -> str:
        return f"{self.name}: {len(self.class_names)} classes"

    def prepare(self, image: Image.Image) -> tuple[Tensor, Frame]:
        """Convert an image to the network's input, as `Detector.prepare` specifies."""
        raise NotImplementedError

    def run_network(self, batch: Tensor) -> Any:
        """Run the forward pass.

        Args:
            batch: Inputs of shape (batch, 3, height, width) in 0..1, on the network's device.

        Returns:
            The outputs that the two decoding methods read. To be traced, a sequence of tensors.
        """
        raise NotImplementedError

    def decode_proposals(self, outputs: Any, batch: Tensor) -> Proposals:
        """Convert the network's outputs to proposals.

        Args:
            outputs: The result of `run_network` or `run_compiled_network`.
            batch: The inputs that produced `outputs`.

        Returns:
            The proposals, with boxes in the pixels of the input.
        """
        raise NotImplementedError

    def decode_logits(self, outputs: Any, batch: Tensor) -> Tensor:
        """Extract the class logits from the network's outputs.

        Args:
            outputs: The result of `run_network`.
            batch: The inputs that produced `outputs`.

        Returns:
            A tensor of shape (batch, proposals, classes).
        """
        raise NotImplementedError

    def __call__(self, batch: Tensor) -> Proposals:
        """Return the proposals for `batch`, on its device."""
        with self._use_network(batch) as inputs:
            proposals = self.decode_proposals(self.run_network(inputs), inputs)
        return type(proposals)(*(tensor.to(batch.device) for tensor in proposals))

    def class_logits(self, batch: Tensor) -> Tensor:
        """Return the class scores before the sigmoid or softmax."""
        with self._use_network(batch) as inputs:
            return self.decode_logits(self.run_network(inputs), inputs)

    def feed(self, batch: Tensor) -> object:
        """Run the layers on `batch`, for `Traits.feed`. `network` may not accept a plain batch."""
        return self(batch)

    def layer(self, name: int | str) -> nn.Module:
        """Return a layer by its name.

        Args:
            name: A name from `network.named_modules()`, in which `?` matches any one character.

        Returns:
            The layer, or a `ModuleList` of the layers if several match.

        Raises:
            InputError: If no layer matches.
        """
        layers = find_layers(self.network, str(name))
        if layers:
            return layers[0] if len(layers) == 1 else nn.ModuleList(layers)
        layer_names = [layer_name for layer_name, _ in self.network.named_modules() if layer_name]
        closest_names = difflib.get_close_matches(str(name), layer_names, cutoff=0)
        if closest_names:
            remedy = f"The closest names are {', '.join(closest_names)}"
        else:
            remedy = "Pass the module that the function calls as network="
        raise InputError(f"{self.name} has no layer {name!r}. {remedy}.")

    def layer_feeding(self, proposal: int) -> int | str:
        """Return `default_layer`. Of its feature maps, only the proposal's own gets a gradient."""
        if self.default_layer is None:
            raise InputError(f"Grad-CAM needs a layer of {self.name}: name one with layer=.")
        return self.default_layer

    def stages(self) -> dict[str, list[nn.Module]]:
        """Return the layers that hold weights, grouped by submodule, with the last one first."""
        return group_into_stages(self.network)

    def compile(self, example: Tensor, precision: torch.dtype) -> CompiledDetector:
        """Compile the network with OpenVINO, or reuse a cached copy.

        Args:
            example: Inputs of shape (batch, 3, height, width). The copy takes only this size.
            precision: `torch.float32`, or `torch.bfloat16`.

        Returns:
            A function that gives the same proposals as this detector.
        """
        build_graph = partial(self.build_graph, example[:1])
        graph_key = (example.shape[1:], self.graph_key)
        with lock_network(self.network), use_eval_mode(self.network):
            compiled_network = compile_network(self.network, build_graph, graph_key, precision)
        return CompiledDetector(self, compiled_network)

    def build_graph(self, example: Tensor) -> Graph:
        """Convert the network to an OpenVINO graph; by default by tracing `run_network`.

        Args:
            example: An input of shape (1, 3, height, width).

        Returns:
            A graph for inputs of that height and width.
        """
        return trace_graph(self.network, self.run_network, example)

    def run_compiled_network(self, compiled_network: CompiledNetwork, batch: Tensor) -> Any:
        """Compute the outputs of `run_network` with a compiled copy of the network.

        A subclass overrides this if its graph leaves out some steps of `run_network`.

        Args:
            compiled_network: The compiled result of `build_graph`.
            batch: Inputs of shape (batch, 3, height, width) in 0..1.

        Returns:
            The outputs that `decode_proposals` reads.
        """
        return compiled_network(batch)

    @contextmanager
    def _use_network(self, batch: Tensor) -> Iterator[Tensor]:
        """Lock the network in evaluation mode, and yield `batch` in its dtype and on its device."""
        with lock_network(self.network):
            inputs = self._match_network(batch)
            with use_eval_mode(self.network):
                try:
                    yield inputs
                except InputError, MemoryError, torch.OutOfMemoryError:
                    raise
                except Exception as error:  # a framework has many models that we have not tested
                    if not self.wraps_model_errors:
                        raise
                    width, height = get_input_size(batch)
                    raise ModelError(
                        f"{self.name} does not run at {width} x {height} px ({error!r:.300}). "
                        "Try its default size, or wrap it in a function."
                    ) from error

    def _match_network(self, batch: Tensor) -> Tensor:
        """Move the network to `batch` if it is movable, and else convert `batch` to match it."""
        weight = next(filter(Tensor.is_floating_point, self.network.parameters()), None)
        if weight is None:
            return batch
        if self.movable and weight.device != batch.device:
            self.network.to(batch.device)
            return batch
        return batch.to(weight)


def get_input_size(batch: Tensor) -> Size:
    """Return the size of the inputs in a batch.

    Args:
        batch: Inputs of shape (batch, channels, height, width).

    Returns:
        The width and the height, in pixels.
    """
    return batch.shape[3], batch.shape[2]


def resize_without_antialiasing(image: Image.Image, size: Size) -> Tensor:
    """Resize with plain bilinear interpolation, as torchvision's and Ultralytics' models expect.

    Args:
        image: An RGB image.
        size: The new width and height, in pixels.

    Returns:
        A float tensor of shape (3, height, width), in 0..255.
    """
    width, height = size
    resized_channels = []
    # Floats take four times the memory of bytes, so one channel is converted at a time.
    for channel in image.split():
        values = torch.from_numpy(np.array(channel, np.float32))[None, None]
        resized_channels.append(F.interpolate(values, (height, width), mode="bilinear"))
    return torch.cat(resized_channels, dim=1)[0]


def to_grayscale(batch: Tensor) -> Tensor:
    """Convert RGB inputs for a network that takes one channel.

    Args:
        batch: Inputs of shape (batch, 3, height, width).

    Returns:
        Their luma (ITU-R BT.601), of shape (batch, 1, height, width).
    """
    return 0.2989 * batch[:, :1] + 0.587 * batch[:, 1:2] + 0.114 * batch[:, 2:]


def disable_autocast(batch: Tensor) -> torch.autocast:
    """Create a context for decoding boxes, which 16 bits would round to whole pixels or worse.

    Args:
        batch: Any tensor on the device that computes.

    Returns:
        A context manager that disables automatic mixed precision on that device.
    """
    return torch.autocast(batch.device.type, enabled=False)
