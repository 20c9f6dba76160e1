"""Capturing a network's activations and gradients, also if its head modifies tensors in place."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from drise_lit.boxes import Size
from drise_lit.detectors import OpenDetector, require_white_box
from drise_lit.detectors.runtime.device import call_with_cpu_fallback
from drise_lit.errors import InputError
from drise_lit.saliency.scorer import Scorer
from drise_lit.utils.locking import lock_network

Layer = int | str


def compute_gradients(logit: Tensor, sources: list[Tensor]) -> list[Tensor]:
    """Differentiate a logit with respect to several tensors.

    Args:
        logit: A scalar.
        sources: Tensors from the forward pass that computed `logit`.

    Returns:
        One gradient for each source, in its shape. It is zero if `logit` does not use the source.

    Raises:
        InputError: If `logit` uses none of the sources.
    """
    gradients = torch.autograd.grad(logit, sources, retain_graph=True, allow_unused=True)
    if all(gradient is None for gradient in gradients):
        raise InputError(
            "The score has no gradient with respect to this layer or to the image. Either the "
            "score does not use it, or the model detaches it. Name a later layer, or use D-RISE."
        )
    return [
        torch.zeros_like(source) if gradient is None else gradient
        for source, gradient in zip(sources, gradients, strict=True)
    ]


@contextmanager
def track_class_logits(
    scorer: Scorer, method_name: str, proposal_indices: list[int]
) -> Iterator[tuple[Tensor, Tensor]]:
    """Run a forward pass with gradients. They stay enabled, and the network locked, in the block.

    Args:
        scorer: A scorer that has its targets.
        method_name: The saliency method's name, for error messages.
        proposal_indices: Each target's proposal.

    Yields:
        The input, shaped (1, 3, height, width), and the targets' class logits, shaped (targets,).

    Raises:
        InputError: If the detector is a black box or gives no gradients.
    """
    detector = require_white_box(scorer.detector, method_name)
    # Heads often decode their boxes in place, and so overwrite tensors that autograd has saved.
    save_copies = saved_tensors_hooks(_copy_if_intermediate, lambda tensor: tensor)
    with lock_network(detector.network), torch.inference_mode(False), torch.enable_grad():
        pixels = scorer.pixels.clone().requires_grad_()
        try:
            with save_copies, _CopyInferenceTensors():
                logits = call_with_cpu_fallback(detector.class_logits, pixels)[0]
        except RuntimeError as error:  # such as from a call of .numpy()
            raise InputError(
                f"{method_name} needs gradients, but the detector fails with them: {error!s:.300}"
            ) from error
        if not logits.requires_grad:
            raise InputError(
                f"{method_name} needs gradients, and this detector's scores have none."
            )
        yield pixels, logits[proposal_indices, scorer.classes.tolist()]


@contextmanager
def capture_activations(
    detector: OpenDetector, layer_names: list[Layer], input_size: Size
) -> Iterator[dict[Layer, list[Tensor]]]:
    """Record the outputs of layers during a forward pass of one image inside the block.

    Args:
        detector: A white-box detector.
        layer_names: The layers to record.
        input_size: The width and height of the network's input.

    Yields:
        A dict that the forward pass fills. For each layer it has a list of differentiable feature
        maps, each shaped (1, channels, height, width).

    Raises:
        InputError: If a layer is unknown, or the channel axis of its output is ambiguous.
    """
    activations: dict[Layer, list[Tensor]] = {name: [] for name in layer_names}

    def record_tensor(layer_name: Layer, output: Tensor) -> Tensor:
        if output.ndim != 4 or len(output) != 1 or not output.requires_grad:
            return output
        is_channels_last = _is_channels_last(output, detector.layer(layer_name), input_size)
        if is_channels_last:
            output = output.movedim(3, 1)
        # The first copy gets its gradient only from outside the layer.
        recorded_output = output.clone()
        activations[layer_name].append(recorded_output)
        # The second copy goes to the next layer, whose activation may modify it in place.
        output = recorded_output.clone()
        return output.movedim(1, 3) if is_channels_last else output

    def record_output(layer_name: Layer, module: nn.Module, inputs: object, output: object) -> Any:
        return tree_map_only(Tensor, partial(record_tensor, layer_name), output)

    # Without the lock, the hooks would also record the forward passes of other threads.
    with lock_network(detector.network), ExitStack() as hooks:
        for layer_name in activations:
            layer = detector.layer(layer_name)
            modules = layer if isinstance(layer, nn.ModuleList) else [layer]
            for module in modules:
                hook = module.register_forward_hook(partial(record_output, layer_name))
                hooks.enter_context(hook)
        yield activations


def _copy_if_intermediate(tensor: Tensor) -> Tensor:
    return tensor.detach().clone() if tensor.grad_fn else tensor


def _is_channels_last(output: Tensor, layer: nn.Module, input_size: Size) -> bool:
    """Return whether `output` is (batch, height, width, channels), as in Swin and ConvNeXt."""
    aspect_ratio = input_size[0] / input_size[1]

    def is_spatial_shape(row_count: int, column_count: int) -> bool:
        ratio_error = abs(row_count * aspect_ratio - column_count)
        return row_count == column_count or ratio_error <= 1 + aspect_ratio

    may_be_channels_first = is_spatial_shape(*output.shape[2:])
    may_be_channels_last = is_spatial_shape(*output.shape[1:3])
    is_ambiguous = may_be_channels_first and may_be_channels_last and 1 not in output.shape[2:]
    if not is_ambiguous:
        return may_be_channels_last and not may_be_channels_first

    is_permuted = output.stride(3) > output.stride(2)
    acts_on_last_axis = type(layer) in (nn.Linear, nn.LayerNorm)
    if is_permuted or acts_on_last_axis:
        return True
    if any(isinstance(module, nn.Linear | nn.LayerNorm) for module in layer.modules()):
        raise InputError(
            f"The layer's output has shape {tuple(output.shape)}, where the channels could come "
            "first or last. Name another layer, or use another size."
        )
    return False


class _CopyInferenceTensors(TorchFunctionMode):
    """Copies tensors that a model cached under `inference_mode`, which would block gradients."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        args = tree_map_only(Tensor, _copy_if_inference, args)
        kwargs = tree_map_only(Tensor, _copy_if_inference, kwargs or {})
        return func(*args, **kwargs)


def _copy_if_inference(tensor: Tensor) -> Tensor:
    return tensor.clone() if tensor.is_inference() else tensor
