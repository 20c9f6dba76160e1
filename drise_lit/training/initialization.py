"""Create the initial network of a run: a model's layers, with heads for the data set's classes."""

import math
from collections.abc import Sequence

import torch
from torch import nn

from drise_lit.detectors.darknet import Convolution, Darknet, DarknetDetector, Section
from drise_lit.detectors.factory import fetch_model_files, read_model_sections
from drise_lit.training.loss import FIRST_CLASS_CHANNEL, OBJECTNESS_CHANNEL
from drise_lit.training.settings import TrainingSettings
from drise_lit.utils.class_names import find_class_index
from drise_lit.utils.files import PathLike
from drise_lit.utils.locking import PROCESS_STATE_LOCK

# The initial objectness of a new head is low, because nearly every proposal is background.
OBJECTNESS_PRIOR = 0.01


def create_initial_detector(
    model: PathLike, class_names: Sequence[str], settings: TrainingSettings
) -> tuple[DarknetDetector, str]:
    """Create the detector that a training run starts from.

    Args:
        model: The name or `.cfg` file of the Darknet model that provides the architecture, and
            also the weights unless `settings.from_scratch` is set.
        class_names: The classes that the new heads predict.
        settings: The settings of the run.

    Returns:
        The detector, and the text of its `.cfg` file.

    Raises:
        InputError: If the model is unknown, is invalid or cannot be trained.
        UnavailableError: If a file of the model cannot be downloaded.
    """
    cfg_path, weights_path, names_path = fetch_model_files(model)
    sections = read_model_sections(model)
    if settings.size is not None:
        sections[0].options.update(width=str(settings.size), height=str(settings.size))
    with PROCESS_STATE_LOCK, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        _set_class_count(sections, len(class_names))
        network = Darknet(sections)

    _initialise_head_biases(network)
    if not settings.from_scratch:
        pretrained = DarknetDetector.load(read_model_sections(model), weights_path, names_path)
        _copy_pretrained_weights(network, class_names, pretrained)
    return DarknetDetector(network, class_names, cfg_path.stem), _format_cfg(sections)


def _set_class_count(sections: list[Section], class_count: int) -> None:
    """Modify each `[yolo]` section, and the convolution before it, for `class_count` classes.

    This builds a network, which draws from PyTorch's global random generator.
    """
    for head_index, head in Darknet(sections).heads.items():
        head_section = sections[head_index + 1]  # the first section is [net], which is not a layer
        previous_section = sections[head_index]
        if not previous_section.kind.startswith("conv"):
            raise head_section.create_error("must follow a [convolutional] layer to be trained")
        filter_count = len(head.anchors) * (FIRST_CLASS_CHANNEL + class_count)
        previous_section.options["filters"] = str(filter_count)
        head_section.options["classes"] = str(class_count)


def _initialise_head_biases(network: Darknet) -> None:
    """Make each head predict a low objectness and about equal class probabilities."""
    for head_index, head in network.heads.items():
        output_layer = network.layers[head_index - 1]
        if isinstance(output_layer, Convolution) and output_layer.conv.bias is not None:
            biases = output_layer.conv.bias.detach().view(len(head.anchors), -1)
            biases[:, OBJECTNESS_CHANNEL] = math.log(OBJECTNESS_PRIOR)
            biases[:, FIRST_CLASS_CHANNEL:] = -math.log(head.class_count)


def _copy_pretrained_weights(
    network: Darknet, class_names: Sequence[str], pretrained: DarknetDetector
) -> None:
    """Copy all weights, except those of output channels for classes that only one model has."""
    network.letterbox = pretrained.network.letterbox

    # For each output channel of an anchor, the corresponding channel of the pretrained model.
    source_channels = {channel: channel for channel in range(FIRST_CLASS_CHANNEL)}
    for class_index, class_name in enumerate(class_names):
        source_class_index = find_class_index(class_name, pretrained.class_names)
        if source_class_index is not None:
            channel = FIRST_CLASS_CHANNEL + class_index
            source_channels[channel] = FIRST_CLASS_CHANNEL + source_class_index

    layer_pairs = zip(network.layers, pretrained.network.layers, strict=True)
    for layer_index, (layer, source_layer) in enumerate(layer_pairs):
        next_head = network.heads.get(layer_index + 1)
        if next_head is None:
            layer.load_state_dict(source_layer.state_dict())
        else:
            _copy_output_channels(layer, source_layer, len(next_head.anchors), source_channels)


def _copy_output_channels(
    layer: nn.Module, source_layer: nn.Module, anchor_count: int, source_channels: dict[int, int]
) -> None:
    """For each anchor, copy channel `source_channels[channel]` of `source_layer` to `channel`."""
    tensor_pairs = zip(layer.state_dict().values(), source_layer.state_dict().values(), strict=True)
    for tensor, source_tensor in tensor_pairs:
        if tensor.ndim == 0:  # batch normalisation's step counter has no channels
            continue
        by_anchor = tensor.unflatten(0, (anchor_count, -1))
        source_by_anchor = source_tensor.unflatten(0, (anchor_count, -1))
        by_anchor[:, list(source_channels)] = source_by_anchor[:, list(source_channels.values())]


def _format_cfg(sections: list[Section]) -> str:
    blocks = []
    for section in sections:
        option_lines = "".join(f"{key}={value}\n" for key, value in section.options.items())
        blocks.append(f"[{section.kind}]\n{option_lines}")
    return "\n".join(blocks)
