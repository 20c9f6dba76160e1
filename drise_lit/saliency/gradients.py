"""The white-box baselines: Gradient, Grad-CAM and modified Grad-CAM for one class score."""

from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from drise_lit.boxes import Size
from drise_lit.detectors import Detector, get_traits, require_white_box
from drise_lit.errors import InputError
from drise_lit.saliency.hooks import (
    Layer,
    capture_activations,
    compute_gradients,
    track_class_logits,
)
from drise_lit.saliency.maps import Saliency
from drise_lit.saliency.scorer import Scorer
from drise_lit.saliency.targets import Target

MIN_PROPOSAL_SCORE = 0.01  # the lowest score at which a proposal still represents its target


def gradient(
    detector: Detector,
    image: Image.Image,
    targets: Sequence[Target],
    *,
    proposals: list[int] | None = None,
    device: str | None = None,
) -> Saliency:
    r"""Compute Gradient maps (Simonyan, Vedaldi and Zisserman, 2014).

    They show how the score changes with each pixel. With :math:`y` the class logit of the target's
    proposal, and :math:`I^c` a colour channel,

    .. math:: H_{uv} = \max_c \bigl| \partial y / \partial I^c_{uv} \bigr|

    Args:
        detector: A white-box detector.
        image: The upright RGB image.
        targets: The boxes and labels to explain.
        proposals: For each target, the index of the proposal whose logit is explained. The default
            is the closest proposal.
        device: By default CUDA if it is available, and otherwise the CPU.

    Returns:
        One non-negative map for each target, at the resolution of the detector's input.

    Raises:
        InputError: If the detector gives no gradients, or has no proposal for a target.

    Example:
        >>> float(dl.explain("street-yolo", dl.sample_scene(), method="gradient").maps.min()) >= 0
        True
    """
    scorer = Scorer(detector, image, device, targets=targets)
    require_white_box(detector, "Gradient")
    proposals = proposals or find_proposals(scorer)
    maps = []
    with track_class_logits(scorer, "Gradient", proposals) as (pixels, logits):
        for logit in logits:
            (pixel_gradients,) = compute_gradients(logit, [pixels])  # (1, 3, height, width)
            maps.append(pixel_gradients[0].abs().amax(dim=0))
    return Saliency(torch.stack(maps)[:, *scorer.frame.window], reliability=1)


def gradcam(
    detector: Detector,
    image: Image.Image,
    targets: Sequence[Target],
    *,
    layer: Layer | None = None,
    proposals: list[int] | None = None,
    device: str | None = None,
) -> Saliency:
    r"""Compute Grad-CAM maps (Selvaraju et al., 2017). Lesson 4 builds them step by step.

    Each channel of a layer is weighted by its mean gradient. With :math:`A^k` channel :math:`k` of
    `layer`, which has :math:`Z` cells,

    .. math:: H = \mathrm{ReLU}\Bigl(\sum_k \alpha_k A^k\Bigr), \qquad
        \alpha_k = \frac1Z \sum_{u,v} \frac{\partial y}{\partial A^k_{uv}}

    Args:
        detector: A white-box detector.
        image: The upright RGB image.
        targets: The boxes and labels to explain.
        layer: The layer's index or name. The default is the layer that feeds the proposal's head.
        proposals: As in `gradient`.
        device: By default CUDA if it is available, and otherwise the CPU.

    Returns:
        One non-negative map for each target, at the resolution of the detector's input. The
        setting `layers` names each target's layer.

    Raises:
        InputError: If the detector gives no gradients, has no proposal for a target, or the layer
            has no spatial output.

    Example:
        >>> result = dl.explain("street-yolo", dl.sample_scene(), method="gradcam", layer=11)
        >>> set(result.settings["layers"])
        {11}
    """
    scorer = Scorer(detector, image, device, targets=targets)
    return _compute_target_cams(scorer, layer, proposals, modified=False)


def gradcam_modified(
    detector: Detector,
    image: Image.Image,
    targets: Sequence[Target],
    *,
    layer: Layer | None = None,
    proposals: list[int] | None = None,
    device: str | None = None,
) -> Saliency:
    r"""Compute modified Grad-CAM maps (Ralekar et al., 2021).

    Each activation is weighted by its own gradient:

    .. math:: H_{uv} = \mathrm{ReLU}\Bigl(\sum_k \frac{\partial y}{\partial A^k_{uv}} A^k_{uv}\Bigr)

    Args:
        detector: A white-box detector.
        image: The upright RGB image.
        targets: The boxes and labels to explain.
        layer: As in `gradcam`.
        proposals: As in `gradient`.
        device: By default CUDA if it is available, and otherwise the CPU.

    Returns:
        One non-negative map for each target, as from `gradcam`.

    Raises:
        InputError: In the same cases as `gradcam`.

    Example:
        >>> result = dl.explain("street-yolo", dl.sample_scene(), method="gradcam-modified")
        >>> bool((result.maps > 0).mean() < 0.1)  # at a YOLO head it is a single cell
        True
    """
    scorer = Scorer(detector, image, device, targets=targets)
    return _compute_target_cams(scorer, layer, proposals, modified=True)


def compute_cam(activations: Tensor, gradients: Tensor, modified: bool = False) -> Tensor:
    """Compute Grad-CAM or modified Grad-CAM from one layer.

    Args:
        activations: The layer's output, shaped (..., channels, height, width).
        gradients: The gradient of a score with respect to `activations`, in the same shape.
        modified: Whether to weight each activation by its own gradient.

    Returns:
        Non-negative maps shaped (..., height, width).
    """
    weights = gradients if modified else gradients.mean(dim=(-2, -1), keepdim=True)
    return (weights * activations).sum(dim=-3).relu()


def find_proposals(scorer: Scorer) -> list[int]:
    """Find the proposal (the head, cell and anchor) whose score is explained for each target.

    Args:
        scorer: A scorer that has its targets.

    Returns:
        Each target's proposal index.

    Raises:
        InputError: If no proposal represents a target.
    """
    scores, proposal_indices = scorer.closest_proposals()
    boxes = scorer.frame.to_image(scorer.boxes).tolist()
    for score, box, class_index in zip(scores, boxes, scorer.classes.tolist(), strict=True):
        if score < MIN_PROPOSAL_SCORE:
            label = scorer.detector.class_names[class_index]
            rounded_box = [round(coordinate) for coordinate in box]
            raise InputError(
                f"The model proposes no {label!r} at {rounded_box}, so there is no score to take a "
                "gradient of. D-RISE can explain a missed object."
            )
    return proposal_indices


def _compute_target_cams(
    scorer: Scorer, layer: Layer | None, proposal_indices: list[int] | None, modified: bool
) -> Saliency:
    detector = require_white_box(scorer.detector, "Grad-CAM")
    proposal_indices = proposal_indices or find_proposals(scorer)
    if layer is None:
        layer_names = [detector.layer_feeding(index) for index in proposal_indices]
    else:
        layer_names = [layer] * len(proposal_indices)
    padded_size = get_traits(detector).padded(scorer.frame.input_size)

    maps = []
    with (
        capture_activations(detector, layer_names, padded_size) as activations,
        track_class_logits(scorer, "Grad-CAM", proposal_indices) as (_, logits),
    ):
        for layer_name, logit in zip(layer_names, logits, strict=True):
            if not activations[layer_name]:
                raise InputError(
                    f"Layer {layer_name!r} gives no map of (batch, channels, height, width) that "
                    "depends on the image, so Grad-CAM cannot use it. "
                    "Name a convolution or a block."
                )
            cam = _sum_level_cams(logit, activations[layer_name], padded_size, modified)
            maps.append(cam[scorer.frame.window])
    return Saliency(maps, reliability=1, settings={"layers": layer_names})


def _sum_level_cams(logit: Tensor, levels: list[Tensor], size: Size, modified: bool) -> Tensor:
    """Sum the maps of a feature pyramid's levels. A level that `logit` does not use adds zero."""
    width, height = size
    upsampled_cams = []
    for activations, gradients in zip(levels, compute_gradients(logit, levels), strict=True):
        cam = compute_cam(activations.detach().float(), gradients.float(), modified)
        upsampled_cams.append(F.interpolate(cam[None], (height, width), mode="bilinear"))
    return torch.cat(upsampled_cams).sum(dim=0)[0]
