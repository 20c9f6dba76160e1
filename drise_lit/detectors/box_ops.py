"""Operations on tensors of boxes. torchvision has them too, but takes over a second to import."""

import numpy as np
import torch
from torch import Tensor

from drise_lit.boxes import Size

BOX_FORMATS = ("xyxy", "xywh", "cxcywh", "yxyx")


def box_iou(first: Tensor, second: Tensor) -> Tensor:
    """Compute the intersection over union (IoU) of every pair of boxes.

    Args:
        first: Boxes of shape (n, 4), as x1, y1, x2, y2.
        second: Boxes of shape (m, 4), in the same units.

    Returns:
        A tensor of shape (n, m). It is NaN where both boxes have no area.
    """
    first_x1, first_y1, first_x2, first_y2 = first.T[..., None]
    second_x1, second_y1, second_x2, second_y2 = second.T
    width = torch.minimum(first_x2, second_x2) - torch.maximum(first_x1, second_x1)
    height = torch.minimum(first_y2, second_y2) - torch.maximum(first_y1, second_y1)
    intersection = width.clamp(min=0) * height.clamp(min=0)
    first_area = (first_x2 - first_x1) * (first_y2 - first_y1)
    second_area = (second_x2 - second_x1) * (second_y2 - second_y1)
    return intersection / (first_area + second_area - intersection)


def convert_to_xyxy(boxes: Tensor, box_format: str) -> Tensor:
    """Convert boxes to their corners.

    Args:
        boxes: Boxes of shape (..., 4).
        box_format: `xyxy`, `xywh` (top left corner and size), `cxcywh` (centre and size) or `yxyx`.

    Returns:
        Boxes of the same shape, as x1, y1, x2, y2.
    """
    if box_format == "xyxy":
        return boxes
    if box_format == "yxyx":
        return boxes[..., [1, 0, 3, 2]]
    positions = boxes[..., :2]
    sizes = boxes[..., 2:]
    if box_format == "cxcywh":
        return torch.cat([positions - sizes / 2, positions + sizes / 2], dim=-1)
    return torch.cat([positions, positions + sizes], dim=-1)


def scale_to_pixels(boxes: Tensor, size: Size) -> Tensor:
    """Convert boxes from fractions of an image to pixels.

    Args:
        boxes: Boxes of shape (..., 4), as x1, y1, x2, y2 in 0..1.
        size: The image's width and height, in pixels.

    Returns:
        Boxes of the same shape, in pixels.
    """
    width, height = size
    return boxes * boxes.new_tensor([width, height, width, height])


def clip_boxes(boxes: Tensor, size: Size) -> Tensor:
    """Clip boxes to an image.

    Args:
        boxes: Boxes of shape (..., 4), as x1, y1, x2, y2 in pixels.
        size: The image's width and height, in pixels.

    Returns:
        Boxes of the same shape that lie inside the image.
    """
    width, height = size
    return boxes.clamp(min=0).minimum(boxes.new_tensor([width, height, width, height]))


def apply_nms(
    boxes: Tensor, scores: Tensor, class_indices: Tensor, iou_threshold: float
) -> list[int]:
    """Apply greedy non-maximum suppression (NMS) to each class.

    Args:
        boxes: Boxes of shape (n, 4), as x1, y1, x2, y2.
        scores: Their scores, of shape (n,).
        class_indices: Their classes, of shape (n,).
        iou_threshold: A box is removed if its IoU with a remaining, higher-scoring box of its
            class exceeds this. 1 removes nothing.

    Returns:
        The indices of the remaining boxes, by descending score.
    """
    order = scores.argsort(descending=True, stable=True)
    if iou_threshold >= 1:
        return order.tolist()
    is_retained = np.ones(len(order), dtype=bool)
    for class_index in class_indices.unique():
        ranks = torch.nonzero(class_indices[order] == class_index)[:, 0]
        is_retained[ranks.numpy()] = _suppress_sorted_boxes(boxes[order[ranks]], iou_threshold)
    return order[is_retained].tolist()


def _suppress_sorted_boxes(boxes: Tensor, iou_threshold: float) -> np.ndarray:
    """Return which boxes of one class, sorted by descending score, remain after suppression."""
    is_retained = np.ones(len(boxes), dtype=bool)
    for index in range(len(boxes) - 1):
        if is_retained[index]:
            iou = box_iou(boxes[index : index + 1], boxes[index + 1 :])[0]
            is_retained[index + 1 :] &= ~(iou > iou_threshold).numpy()
    return is_retained
