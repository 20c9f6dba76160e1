"""Translation of a Darknet network to an OpenVINO graph.

Tracing the network and compiling the trace would take five to seven times as long as building and
compiling this graph.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import nn

from drise_lit.boxes import Size
from drise_lit.detectors.darknet import layers
from drise_lit.detectors.darknet.network import INPUT_LAYER_INDEX, Darknet
from drise_lit.detectors.runtime.openvino import Graph, import_openvino

type Opset = Any  # OpenVINO's module of node constructors
type Node = Any  # an OpenVINO node, or one of its outputs

CHANNEL_AXIS = 1


def build_darknet_graph(network: Darknet, input_size: Size) -> Graph:
    """Build the graph from one image to the input of each head.

    Args:
        network: The network. Its weights are copied.
        input_size: The width and height of the input, in pixels.

    Returns:
        A graph with an output of shape (1, channels, rows, columns) for each head.

    Raises:
        KeyError: If a layer or an activation has no translation.
    """
    ov = import_openvino()
    width, height = input_size
    image = ov.opset13.parameter([1, network.input_channel_count, height, width], np.float32)
    nodes = {INPUT_LAYER_INDEX: image}
    for index, (layer, sources) in enumerate(zip(network.layers, network.sources, strict=True)):
        build_node = NODE_BUILDERS[type(layer)]
        nodes[index] = build_node(ov.opset13, layer, *(nodes[source] for source in sources))
    return ov.Model([nodes[index] for index in network.heads], [image])


def _build_convolution(opset: Opset, layer: layers.Convolution, features: Node) -> Node:
    weight_tensor, bias_tensor = layer.fold_batch_norm()
    assert bias_tensor is not None  # a convolution has either a bias or a batch norm
    weight = weight_tensor.detach().contiguous().numpy().copy()
    bias = bias_tensor.detach().contiguous().numpy().copy()
    conv = layer.conv
    geometry = (conv.stride, conv.padding, conv.padding, conv.dilation)
    # `opset.constant` copies an array directly. A bare array would be converted through a list.
    if conv.groups > 1:
        grouped_weight = weight.reshape(conv.groups, -1, *weight.shape[1:])
        output = opset.group_convolution(features, opset.constant(grouped_weight), *geometry)
    else:
        output = opset.convolution(features, opset.constant(weight), *geometry)
    output = opset.add(output, bias.reshape(1, -1, 1, 1))
    return build_activation(opset, layer.activation, output)


def _build_max_pool(opset: Opset, layer: layers.MaxPool, features: Node) -> Node:
    leading_padding = layer.padding // 2
    trailing_padding = layer.padding - leading_padding
    pool = opset.max_pool(
        features,
        strides=[layer.pool_stride] * 2,
        dilations=[1, 1],
        pads_begin=[leading_padding] * 2,
        pads_end=[trailing_padding] * 2,
        kernel_shape=[layer.kernel_size] * 2,
    )
    return pool.output(0)  # output 1 holds the indices of the maxima


def _build_upsample(opset: Opset, layer: layers.Upsample, features: Node) -> Node:
    scales = np.full(2, layer.scale_factor, np.float32)
    return opset.interpolate(
        features,
        scales,
        "nearest",
        "scales",
        axes=np.array([2, 3]),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


def _build_route(opset: Opset, layer: layers.Route, *inputs: Node) -> Node:
    groups = [
        opset.split(features, CHANNEL_AXIS, layer.group_count).output(layer.group_index)
        for features in inputs
    ]
    return opset.concat(groups, CHANNEL_AXIS)


def _build_shortcut(opset: Opset, layer: layers.Shortcut, total: Node, *addends: Node) -> Node:
    for addend in addends:
        total = opset.add(total, addend)
    return build_activation(opset, layer.activation, total)


def _build_identity(opset: Opset, layer: layers.Layer, features: Node) -> Node:
    return features


def build_activation(opset: Opset, activation: nn.Module, features: Node) -> Node:
    """Apply the equivalent of a PyTorch activation to a node.

    Args:
        opset: OpenVINO's module of node constructors.
        activation: The activation module.
        features: Its input.

    Returns:
        The activated node.

    Raises:
        KeyError: If the activation has no translation.
    """
    if type(activation) is nn.Identity:
        return features
    if type(activation) is nn.LeakyReLU:
        return opset.prelu(features, np.array([activation.negative_slope], np.float32))
    constructors: dict[type, Callable[[Node], Node]] = {
        nn.ReLU: opset.relu,
        nn.Mish: opset.mish,
        nn.SiLU: opset.swish,
        nn.Sigmoid: opset.sigmoid,
    }
    return constructors[type(activation)](features)


NODE_BUILDERS: dict[type, Callable[..., Node]] = {
    layers.Convolution: _build_convolution,
    layers.MaxPool: _build_max_pool,
    layers.Upsample: _build_upsample,
    layers.Route: _build_route,
    layers.Shortcut: _build_shortcut,
    layers.Layer: _build_identity,
    layers.YoloHead: _build_identity,
}
