"""Proposals from models that have no objectness, or no fixed number of boxes."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from drise_lit.detectors.protocol import Proposals

MIN_OBJECTNESS_DIVISOR = 1e-12
LOGIT_EPSILON = 1e-7  # keeps the logits of 0 and 1 finite


def from_scores(boxes: Tensor, scores: Tensor) -> Proposals:
    """Build proposals whose objectness is their highest class score.

    The cosine in the similarity ignores the magnitude of the class scores, so the objectness must
    carry it. The class scores are divided by the objectness. The product of the two is then the
    model's own score, and no similarity exceeds that score.

    Args:
        boxes: Shape (batch, proposals, 4): x1, y1, x2, y2 in the pixels of the input.
        scores: Shape (batch, proposals, classes), in 0..1, without any background class.

    Returns:
        The proposals.
    """
    objectness = scores.float().amax(dim=-1)
    class_probs = scores / objectness[..., None].clamp(min=MIN_OBJECTNESS_DIVISOR)
    return Proposals(boxes.float(), objectness, class_probs)


def expand_to_class_scores(scores: Tensor, class_indices: Tensor, class_count: int) -> Tensor:
    """Build class score vectors for final detections, which have a score for one class only.

    Args:
        scores: The detections' scores, of shape (n,).
        class_indices: Their classes, of shape (n,).
        class_count: The number of classes.

    Returns:
        A tensor of shape (n, class_count), which is zero except at each detection's class.
    """
    one_hot = class_indices[:, None] == torch.arange(class_count, device=class_indices.device)
    return scores[:, None] * one_hot


def pad_and_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Stack the outputs of images that have different numbers of proposals.

    Args:
        tensors: For each image, a tensor of shape (proposals, columns).

    Returns:
        A float tensor of shape (images, rows, columns), with at least one row. The padding rows
        are zero, and so match no target.
    """
    row_count = max(1, *map(len, tensors))
    padded_tensors = [
        F.pad(tensor.float(), (0, 0, 0, row_count - len(tensor))) for tensor in tensors
    ]
    return torch.stack(padded_tensors)


def invert_sigmoid(scores: Tensor) -> Tensor:
    """Convert scores to logits. The sigmoid's gradient would vanish for a confident detection.

    Args:
        scores: Probabilities in 0..1, of any shape.

    Returns:
        Finite logits of the same shape.
    """
    return scores.logit(LOGIT_EPSILON)
