"""A Darknet network, built from the sections of its `.cfg` file."""

import math

import torch
from torch import Tensor, nn

from drise_lit.boxes import Size
from drise_lit.detectors.darknet import layers
from drise_lit.detectors.darknet.cfg import Section
from drise_lit.detectors.protocol import Proposals
from drise_lit.utils.hashing import compute_digest

LAYER_CLASSES: dict[str, type[layers.Layer]] = {
    "convolutional": layers.Convolution,
    "conv": layers.Convolution,
    "maxpool": layers.MaxPool,
    "upsample": layers.Upsample,
    "route": layers.Route,
    "shortcut": layers.Shortcut,
    "dropout": layers.Layer,
    "yolo": layers.YoloHead,
}
# Options that would change what a layer computes, each with the value at which it has no effect.
UNSUPPORTED_OPTIONS = {
    **dict.fromkeys(["antialiasing", "binary", "xnor", "flipped", "maxpool_depth"], "0"),
    **dict.fromkeys(["sway", "rotate", "stretch", "stretch_sway", "coordconv", "cbn"], "0"),
    **dict.fromkeys(["share_index", "stride_x", "stride_y", "weights_type"], "none"),
    **dict.fromkeys(["alpha", "beta", "scale"], "1"),
}
INPUT_LAYER_INDEX = -1  # the layer index that denotes the network's input
CFG_DIGEST_LENGTH = 16


class Darknet(nn.Module):
    """A YOLO network with randomly initialised weights.

    Args:
        sections: The parsed `.cfg` file.

    Attributes:
        layers: The layers, with the indices that Darknet gives them.
        sources: For each layer, the indices of the layers that it reads.
        strides: For each layer index, the side of one of its cells in the pixels of the input.
        input_size: The default width and height of the input, in pixels.
        input_channel_count: The number of channels of the input, 1 or 3.
        letterbox: Whether the network expects padded images, instead of stretched ones.
        cfg_digest: A digest of the layers' sections.

    Raises:
        InputError: If a section is invalid or unsupported.
    """

    def __init__(self, sections: list[Section]) -> None:
        super().__init__()
        net_section, *layer_sections = sections
        width = net_section.get_integer("width", minimum=1)
        height = net_section.get_integer("height", minimum=1)
        self.input_size = (width, height)
        self.letterbox = bool(net_section.get_integer("letter_box", 0))
        self.input_channel_count = net_section.get_integer("channels", 3)
        if self.input_channel_count not in (1, 3):
            raise net_section.create_error(
                f"has channels={self.input_channel_count}; it must be 1 or 3"
            )
        layer_definitions = [(section.kind, section.options) for section in layer_sections]
        self.cfg_digest = compute_digest(layer_definitions)[:CFG_DIGEST_LENGTH]

        self.layers = nn.ModuleList()
        self.sources: list[list[int]] = []
        self.strides = {INPUT_LAYER_INDEX: 1.0}
        self._build_layers(layer_sections)
        if len({head.class_count for head in self.heads.values()}) != 1:
            raise net_section.create_error(
                "needs one or more [yolo] layers, all with the same classes="
            )
        # PyTorch's type stubs lack this documented overload.
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _build_layers(self, sections: list[Section]) -> None:
        channel_counts = {INPUT_LAYER_INDEX: self.input_channel_count}
        for index, section in enumerate(sections):
            _validate_supported(section)
            sources = _read_sources(section, index)
            if len({self.strides[source] for source in sources}) > 1:
                raise section.create_error(f"joins layers of different sizes, {sources}")
            layer_class = LAYER_CLASSES[section.kind]
            layer = layer_class(section, [channel_counts[source] for source in sources])
            self.layers.append(layer)
            self.sources.append(sources)
            channel_counts[index] = layer.output_channel_count
            self.strides[index] = self.strides[sources[0]] * layer.stride

    @property
    def heads(self) -> dict[int, layers.YoloHead]:
        """The `[yolo]` layers, by their index."""
        return {
            index: layer
            for index, layer in enumerate(self.layers)
            if isinstance(layer, layers.YoloHead)
        }

    @property
    def stride(self) -> int:
        """The number of pixels that the input's width and height must be multiples of."""
        return math.lcm(*(math.ceil(stride) for stride in self.strides.values()))

    def forward(self, images: Tensor) -> list[Tensor]:
        """Run all layers.

        Args:
            images: Inputs of shape (batch, input_channel_count, height, width), in 0..1.

        Returns:
            Each head's raw outputs, of shape (batch, rows, columns, anchors, 5 + classes).
        """
        last_reader_indices = {}
        for index, sources in enumerate(self.sources):
            last_reader_indices.update(dict.fromkeys(sources, index))

        activations = {INPUT_LAYER_INDEX: images.contiguous(memory_format=torch.channels_last)}
        head_outputs = []
        for index, (layer, sources) in enumerate(zip(self.layers, self.sources, strict=True)):
            activations[index] = layer(*(activations[source] for source in sources))
            if isinstance(layer, layers.YoloHead):
                head_outputs.append(activations[index])
                activations[index] = activations[index - 1]  # later layers read the head's input
            # Free the activations that no later layer reads.
            activations = {
                source: activation
                for source, activation in activations.items()
                if last_reader_indices.get(source, INPUT_LAYER_INDEX) > index
            }
        return head_outputs

    def decode(self, head_outputs: list[Tensor], input_size: Size) -> Proposals:
        """Convert the raw outputs of all heads to proposals.

        Args:
            head_outputs: The result of `forward`.
            input_size: The width and height of the input, in pixels.

        Returns:
            The proposals, ordered by head, row, column and anchor.
        """
        proposals_by_head = [
            head.decode(raw_outputs, input_size)
            for head, raw_outputs in zip(self.heads.values(), head_outputs, strict=True)
        ]
        tensors_by_field = zip(*proposals_by_head, strict=True)
        return Proposals(*(torch.cat(tensors, dim=1) for tensors in tensors_by_field))


def _validate_supported(section: Section) -> None:
    if section.kind not in LAYER_CLASSES:
        raise section.create_error(
            f"is not a supported layer; use one of {', '.join(LAYER_CLASSES)}"
        )
    for key, neutral_value in UNSUPPORTED_OPTIONS.items():
        if section.options.get(key, neutral_value) != neutral_value:
            raise section.create_error(f"has {key}={section.options[key]}, which is not supported")


def _read_sources(section: Section, layer_index: int) -> list[int]:
    """Return the indices of the layers that the layer at `layer_index` reads."""
    if section.kind == "route":
        return _read_layer_indices(section, "layers", layer_index)
    if section.kind == "shortcut":
        return [layer_index - 1, *_read_layer_indices(section, "from", layer_index)]
    return [layer_index - 1]


def _read_layer_indices(section: Section, key: str, layer_index: int) -> list[int]:
    """Parse an option that lists earlier layers. A negative value is relative to `layer_index`."""
    indices = [
        int(value) if value >= 0 else layer_index + int(value) for value in section.get_numbers(key)
    ]
    if not all(0 <= index < layer_index for index in indices):
        raise section.create_error(
            f"has {key}={section.options[key]}, which names no earlier layer"
        )
    return indices
