"""How well a detector's proposals match a target: equations 3 to 7 of the D-RISE paper."""

from collections.abc import Sequence

import torch
from torch import Tensor

from drise_lit.detectors import Proposals
from drise_lit.detectors.box_ops import box_iou


def similarity(proposals: Proposals, boxes: Tensor, classes: Tensor) -> Tensor:
    r"""Compute how well each proposal matches each target.

    For boxes :math:`L`, class probabilities :math:`P` and objectness :math:`O` (Petsiuk et al.,
    2021, equations 4 to 7),

    .. math:: s(d_t, d_j) = \mathrm{IoU}(L_t, L_j) \cdot \cos(P_t, P_j) \cdot O_j

    Args:
        proposals: The detector's proposals for a batch of images.
        boxes: The targets' boxes in the pixels of the detector's input, shaped (targets, 4).
        classes: The targets' class indices, shaped (targets,).

    Returns:
        Similarities from 0 to 1, shaped (batch, proposals, targets).

    Example:
        >>> box = torch.tensor([[[0.0, 0, 4, 2]]])
        >>> proposal = Proposals(box, torch.tensor([[0.5]]), torch.tensor([[[0.6, 0.8]]]))
        >>> similarity(proposal, torch.tensor([[0.0, 0, 2, 2]]), torch.tensor([1]))
        tensor([[[0.2000]]])
    """
    iou, cosine, objectness = _compute_factors(proposals, boxes, classes)
    return iou * cosine * objectness


def compute_weights(
    proposals: Proposals, boxes: Tensor, classes: Tensor, aspects: Sequence[str]
) -> Tensor:
    """Compute each image's weight for each target, from the proposal that matches best.

    Args:
        proposals: The detector's proposals for a batch of images.
        boxes: The targets' boxes in the pixels of the detector's input, shaped (targets, 4).
        classes: The targets' class indices, shaped (targets,).
        aspects: Each target's aspect. For `both` and `context`, the weight is the highest
            similarity. For `class`, any IoU of 0.5 or more counts as 1. For `box`, the weight is
            the IoU alone, of the proposal with the highest product of IoU and objectness.

    Returns:
        Weights from 0 to 1, shaped (batch, targets).
    """
    batch_size, proposal_count = proposals.boxes.shape[:2]
    if proposal_count == 0:
        return boxes.new_zeros(batch_size, len(boxes))
    iou, cosine, objectness = _compute_factors(proposals, boxes, classes)
    weights = (iou * cosine * objectness).amax(dim=1)
    if all(aspect in ("both", "context") for aspect in aspects):
        return weights

    saturated_iou = (2 * iou).clamp(max=1)
    class_weights = (saturated_iou * cosine * objectness).amax(dim=1)
    proposal_indices = (iou * objectness).argmax(dim=1, keepdim=True)
    box_weights = iou.gather(1, proposal_indices)[:, 0]
    weights_by_aspect = {
        "both": weights,
        "class": class_weights,
        "box": box_weights,
        "context": weights,
    }
    columns = [weights_by_aspect[aspect][:, index] for index, aspect in enumerate(aspects)]
    return torch.stack(columns, dim=1)


def _compute_factors(
    proposals: Proposals, boxes: Tensor, classes: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the IoU, cosine and objectness, which broadcast to (batch, proposals, targets)."""
    proposal_boxes, objectness, class_probs = (tensor.float() for tensor in proposals)
    iou = box_iou(proposal_boxes.flatten(0, 1), boxes).view(*objectness.shape, len(boxes))
    # A target's class vector is one-hot, so its cosine with P is P[class] / |P|.
    norms = class_probs.norm(dim=2, keepdim=True).clamp(min=1e-12)
    cosine = class_probs[..., classes] / norms
    return iou, cosine, objectness[..., None]
