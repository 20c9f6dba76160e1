"""Darknet's layers as PyTorch modules."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from drise_lit.boxes import Size
from drise_lit.detectors.box_ops import convert_to_xyxy
from drise_lit.detectors.darknet.cfg import Section
from drise_lit.detectors.protocol import Proposals

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "linear": nn.Identity,
    "leaky": partial(nn.LeakyReLU, 0.1, inplace=True),
    "relu": partial(nn.ReLU, inplace=True),
    "relu6": partial(nn.ReLU6, inplace=True),
    "mish": nn.Mish,
    "swish": nn.SiLU,
    "logistic": nn.Sigmoid,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "selu": nn.SELU,
    "gelu": partial(nn.GELU, "tanh"),
}
BATCH_NORM_EPSILON = 1e-6
# A raw proposal holds x, y, width, height, objectness, and then the class scores.
OBJECTNESS_COLUMN = 4
FIRST_CLASS_COLUMN = 5
MAX_LOG_SCALE = 20  # keeps the exponential of a box's size finite


class Layer(nn.Module):
    """The base class of all layers. By itself it is the identity, as dropout is at test time.

    Args:
        section: The layer's section of the `.cfg` file.
        input_channel_counts: The number of channels of each layer that it reads.

    Attributes:
        output_channel_count: The number of channels of the output.
        stride: The input's side divided by the output's side.
    """

    def __init__(self, section: Section, input_channel_counts: list[int]) -> None:
        super().__init__()
        self.output_channel_count = input_channel_counts[0]
        self.stride = 1.0

    def forward(self, *inputs: Tensor) -> Tensor:
        """Compute the layer's output.

        Args:
            inputs: The output of each layer that it reads, of shape (batch, channels, rows,
                columns).

        Returns:
            A tensor of shape (batch, output_channel_count, rows / stride, columns / stride).
        """
        return inputs[0]


class Convolution(Layer):
    """A convolution, an optional batch normalisation, and an activation."""

    def __init__(self, section: Section, input_channel_counts: list[int]) -> None:
        super().__init__(section, input_channel_counts)
        input_channel_count = input_channel_counts[0]
        filter_count = section.get_integer("filters", 1, minimum=1)
        kernel_size = section.get_integer("size", 1, minimum=1)
        stride = section.get_integer("stride", 1, minimum=1)
        group_count = section.get_integer("groups", 1, minimum=1)
        dilation = section.get_integer("dilation", 1, minimum=1)
        if input_channel_count % group_count or filter_count % group_count:
            raise section.create_error(
                f"has groups={group_count}, which must divide both its {input_channel_count} "
                f"input channels and filters={filter_count}"
            )
        if section.get_integer("pad", 0):
            padding = kernel_size // 2
        else:
            padding = section.get_integer("padding", 0)
        has_batch_norm = bool(section.get_integer("batch_normalize", 0))

        self.conv = nn.Conv2d(
            input_channel_count,
            filter_count,
            kernel_size,
            stride=stride,
            padding=padding * dilation,
            dilation=dilation,
            groups=group_count,
            bias=not has_batch_norm,
        )
        self.norm = nn.BatchNorm2d(filter_count, eps=BATCH_NORM_EPSILON) if has_batch_norm else None
        self.activation = _create_activation(section, default="logistic")
        self.output_channel_count = filter_count
        self.stride = stride

    def forward(self, *inputs: Tensor) -> Tensor:
        """Convolve and activate. In evaluation mode the batch norm is folded into the weights."""
        features = inputs[0]
        conv = self.conv
        if self.norm is None:
            return self.activation(conv(features))
        if self.norm.training:
            return self.activation(self.norm(conv(features)))
        weight, bias = self.fold_batch_norm()
        return self.activation(
            F.conv2d(features, weight, bias, conv.stride, conv.padding, conv.dilation, conv.groups)
        )

    def fold_batch_norm(self) -> tuple[Tensor, Tensor | None]:
        """Merge the batch norm, which at test time only scales and shifts, into the convolution.

        Returns:
            The weight and the bias of the equivalent single convolution.
        """
        norm = self.norm
        if norm is None:
            return self.conv.weight, self.conv.bias
        scale = norm.weight * torch.rsqrt(norm.get_buffer("running_var") + norm.eps)
        bias = norm.bias - norm.get_buffer("running_mean") * scale
        return self.conv.weight * scale[:, None, None, None], bias


class MaxPool(Layer):
    """Max pooling. With odd total padding, the extra pixel goes on the right and at the bottom."""

    def __init__(self, section: Section, input_channel_counts: list[int]) -> None:
        super().__init__(section, input_channel_counts)
        self.pool_stride = section.get_integer("stride", 1, minimum=1)
        self.kernel_size = section.get_integer("size", self.pool_stride, minimum=1)
        self.padding = section.get_integer("padding", self.kernel_size - 1)
        self.stride = self.pool_stride

    def forward(self, *inputs: Tensor) -> Tensor:
        """Return the maximum of each window."""
        (features,) = inputs
        if self._is_exact_halving(features) and not features.requires_grad:
            # Several times faster than `max_pool2d`, which also computes the indices of the maxima.
            row_maxima = torch.maximum(features[:, :, 0::2], features[:, :, 1::2])
            return torch.maximum(row_maxima[..., 0::2], row_maxima[..., 1::2])
        leading_padding = self.padding // 2
        trailing_padding = self.padding - leading_padding
        padded = F.pad(features, [leading_padding, trailing_padding] * 2, value=-math.inf)
        return F.max_pool2d(padded, self.kernel_size, self.pool_stride)

    def _is_exact_halving(self, features: Tensor) -> bool:
        """Return whether 2 x 2 windows tile `features` without touching any padding."""
        row_count, column_count = features.shape[2:]
        has_even_sides = row_count % 2 == 0 and column_count % 2 == 0
        return has_even_sides and self.kernel_size == self.pool_stride == 2 and self.padding < 2


class Upsample(Layer):
    """Nearest-neighbour upsampling."""

    def __init__(self, section: Section, input_channel_counts: list[int]) -> None:
        super().__init__(section, input_channel_counts)
        self.scale_factor = section.get_integer("stride", 2, minimum=1)
        self.stride = 1 / self.scale_factor

    def forward(self, *inputs: Tensor) -> Tensor:
        """Repeat each cell `scale_factor` times along both axes."""
        return F.interpolate(inputs[0], scale_factor=self.scale_factor)


class Route(Layer):
    """Concatenation of the channels of earlier layers, or of one group of each one's channels."""

    def __init__(self, section: Section, input_channel_counts: list[int]) -> None:
        super().__init__(section, input_channel_counts)
        self.group_count = section.get_integer("groups", 1, minimum=1)
        self.group_index = section.get_integer("group_id", 0)
        if self.group_index >= self.group_count:
            raise section.create_error(
                f"has group_id={self.group_index}; it must be less than groups={self.group_count}"
            )
        if any(channel_count % self.group_count for channel_count in input_channel_counts):
            raise section.create_error(
                f"has groups={self.group_count}, which must divide the channel counts of its "
                f"inputs, {input_channel_counts}"
            )
        self.output_channel_count = sum(input_channel_counts) // self.group_count

    def forward(self, *inputs: Tensor) -> Tensor:
        """Concatenate the selected group of each input."""
        groups = [features.chunk(self.group_count, dim=1)[self.group_index] for features in inputs]
        return torch.cat(groups, dim=1)


class Shortcut(Layer):
    """A residual connection, which adds earlier layers to the previous one."""

    def __init__(self, section: Section, input_channel_counts: list[int]) -> None:
        super().__init__(section, input_channel_counts)
        self.activation = _create_activation(section, default="linear")

    def forward(self, *inputs: Tensor) -> Tensor:
        """Add each further input to the first, over the channels that both have."""
        total, *addends = inputs
        for addend in addends:
            missing_channel_count = self.output_channel_count - addend.shape[1]
            if missing_channel_count:  # a negative count removes channels
                addend = F.pad(addend, [0, 0, 0, 0, 0, missing_channel_count])
            total = total + addend
        return self.activation(total)


class YoloHead(Layer):
    """Interprets the previous layer's channels as one proposal for each grid cell and anchor.

    Attributes:
        class_count: The number of classes.
        anchors: The width and height of each of its anchors, in the pixels of the input.
        scale_xy: The side of the region in which a box's centre can lie, in cells.
        new_coords: Whether it uses Scaled-YOLOv4's formulas.
    """

    def __init__(self, section: Section, input_channel_counts: list[int]) -> None:
        super().__init__(section, input_channel_counts)
        self.class_count = section.get_integer("classes", minimum=1)
        self.scale_xy = section.get_number("scale_x_y", 1)
        self.new_coords = bool(section.get_integer("new_coords", 0))
        self.anchors = _read_anchors(section)
        expected_channel_count = len(self.anchors) * (FIRST_CLASS_COLUMN + self.class_count)
        if input_channel_counts[0] != expected_channel_count:
            raise section.create_error(
                f"with {self.class_count} classes needs filters={expected_channel_count} "
                f"in the layer before it, which has {input_channel_counts[0]}"
            )

    def forward(self, *inputs: Tensor) -> Tensor:
        """Reshape the input to (batch, rows, columns, anchors, 5 + classes)."""
        return inputs[0].permute(0, 2, 3, 1).unflatten(3, (len(self.anchors), -1))

    def decode(self, raw_outputs: Tensor, input_size: Size) -> Proposals:
        """Convert raw outputs to proposals, in float32: 16 bits would shift boxes by pixels.

        Args:
            raw_outputs: The result of `forward`.
            input_size: The width and height of the network's input, in pixels.

        Returns:
            The proposals, ordered by row, column and anchor.
        """
        raw_outputs = raw_outputs.float()
        if self.new_coords:  # the layer before the head has applied the sigmoid already
            activated = raw_outputs
            anchor_scales = (2 * raw_outputs[..., 2:4]) ** 2
        else:
            activated = raw_outputs.sigmoid()
            anchor_scales = raw_outputs[..., 2:4].clamp(max=MAX_LOG_SCALE).exp()

        width, height = input_size
        row_count, column_count = raw_outputs.shape[1:3]
        cell_yx = torch.cartesian_prod(torch.arange(row_count), torch.arange(column_count))
        cell_xy = cell_yx.flip(1).to(raw_outputs).view(row_count, column_count, 1, 2)
        cell_size = raw_outputs.new_tensor([width / column_count, height / row_count])
        offsets = (activated[..., :2] - 0.5) * self.scale_xy + 0.5
        centres = (cell_xy + offsets) * cell_size
        sizes = anchor_scales * raw_outputs.new_tensor(self.anchors)
        boxes = convert_to_xyxy(torch.cat([centres, sizes], dim=-1), "cxcywh")
        return Proposals(
            boxes.flatten(1, 3),
            activated[..., OBJECTNESS_COLUMN].flatten(1, 3),
            activated[..., FIRST_CLASS_COLUMN:].flatten(1, 3),
        )


def _read_anchors(section: Section) -> list[tuple[float, float]]:
    """Return the width and height of each anchor that the section's `mask=` selects."""
    sides = section.get_numbers("anchors")
    anchors = list(zip(sides[0::2], sides[1::2], strict=False))
    has_mask = "mask" in section.options
    anchor_indices = section.get_numbers("mask") if has_mask else range(len(anchors))
    if len(sides) % 2 or not all(0 <= index < len(anchors) for index in anchor_indices):
        raise section.create_error("needs a width and a height in anchors= for each index in mask=")
    return [anchors[int(index)] for index in anchor_indices]


def _create_activation(section: Section, default: str) -> nn.Module:
    name = section.options.get("activation", default)
    if name not in ACTIVATIONS:
        raise section.create_error(
            f"has activation={name}; it must be one of {', '.join(ACTIVATIONS)}"
        )
    return ACTIVATIONS[name]()
