"""The loss of YOLOv3 (Redmon and Farhadi, 2018)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_area, box_convert, box_iou

from drise_lit.boxes import Size
from drise_lit.detectors.darknet import Darknet, YoloHead

# The columns of a ground-truth row.
BOX_COLUMNS = slice(0, 4)
CLASS_COLUMN = 4
CROWD_CLASS_INDEX = -1  # marks a region in which no prediction is rewarded or penalised

# The channels of a head's output for one anchor. One channel for each class follows them.
OFFSET_CHANNELS = slice(0, 2)
SIZE_CHANNELS = slice(2, 4)
OBJECTNESS_CHANNEL = 4
FIRST_CLASS_CHANNEL = 5

IGNORE_OVERLAP_THRESHOLD = 0.5
LOG_EPSILON = 1e-6  # keeps logarithms finite


class _HeadTargets(NamedTuple):
    """The ground-truth objects that are assigned to one head."""

    image_indices: Tensor  # (objects,), within the batch
    anchor_indices: Tensor  # (objects,), within the head
    class_indices: Tensor  # (objects,)
    centres: Tensor  # (objects, 2), x and y in pixels
    sizes: Tensor  # (objects, 2), width and height in pixels


def yolo_loss(network: Darknet, raw: list[Tensor], truths: list[Tensor], size: Size) -> Tensor:
    """Compute the YOLOv3 loss of a batch.

    Each object is assigned to one proposal, in the cell that contains its centre and at the anchor
    whose shape is most similar. That proposal is trained to predict the box, the class and an
    objectness of 1. All other proposals are trained to predict an objectness of 0, except those
    that have an IoU above 0.5 with an object or lie mostly inside a crowd region.

    Args:
        network: The network that produced `raw`.
        raw: The output of each head, with shape (batch, rows, columns, anchors, 5 + classes).
        truths: The ground truth of each image, with shape (objects, 5). A row is x1, y1, x2, y2 in
            pixels of the input, and the class index. A class index of -1 marks a crowd region.
        size: The width and height of the network's input, in pixels.

    Returns:
        The mean loss per image, as a scalar tensor.
    """
    head_outputs = [outputs.float() for outputs in raw]
    heads = list(network.heads.values())
    background_masks = _compute_background_masks(network, head_outputs, truths, size)
    head_targets = _assign_objects_to_heads(heads, truths)

    loss = head_outputs[0].new_zeros(())
    for head, outputs, targets, is_background in zip(
        heads, head_outputs, head_targets, background_masks, strict=True
    ):
        box_loss, class_loss, objectness_loss = _compute_head_losses(
            head, outputs, targets, is_background, size
        )
        loss = loss + box_loss + class_loss + objectness_loss
    return loss / len(truths)


@torch.no_grad()
def _compute_background_masks(
    network: Darknet, head_outputs: list[Tensor], ground_truths: list[Tensor], input_size: Size
) -> tuple[Tensor, ...]:
    """Return for each head which proposals are background, with shape (batch, proposals)."""
    proposal_boxes = network.decode(head_outputs, input_size).boxes
    image_masks = [
        _find_background_proposals(boxes, ground_truth)
        for boxes, ground_truth in zip(proposal_boxes, ground_truths, strict=True)
    ]
    proposal_counts = [outputs.shape[1:4].numel() for outputs in head_outputs]
    return torch.stack(image_masks).split(proposal_counts, dim=1)


def _find_background_proposals(proposal_boxes: Tensor, ground_truth: Tensor) -> Tensor:
    """Return which proposals neither overlap an object strongly nor lie mostly inside a crowd."""
    object_boxes = ground_truth[:, BOX_COLUMNS]
    ious = box_iou(proposal_boxes, object_boxes)
    proposal_areas = box_area(proposal_boxes)[:, None]
    intersections = ious * (proposal_areas + box_area(object_boxes)) / (1 + ious)
    is_crowd = ground_truth[:, CLASS_COLUMN] == CROWD_CLASS_INDEX
    overlaps = torch.where(is_crowd, intersections / proposal_areas, ious)
    return ~(overlaps > IGNORE_OVERLAP_THRESHOLD).any(dim=1)


def _assign_objects_to_heads(
    heads: list[YoloHead], ground_truths: list[Tensor]
) -> list[_HeadTargets]:
    """Assign each object to the anchor with the most similar shape, among those of all heads."""
    objects = torch.cat(ground_truths)
    image_indices = torch.cat(
        [
            torch.full_like(ground_truth[:, 0], image_index, dtype=torch.long)
            for image_index, ground_truth in enumerate(ground_truths)
        ]
    )
    is_object = objects[:, CLASS_COLUMN] != CROWD_CLASS_INDEX
    objects = objects[is_object]
    image_indices = image_indices[is_object]
    centres, sizes = box_convert(objects[:, BOX_COLUMNS], "xyxy", "cxcywh").split(2, dim=1)

    anchor_sizes = sizes.new_tensor([anchor for head in heads for anchor in head.anchors])
    shape_ious = box_iou(_create_origin_boxes(sizes), _create_origin_boxes(anchor_sizes))
    best_anchor_indices = shape_ious.argmax(dim=1)

    head_targets = []
    first_anchor_index = 0
    for head in heads:
        anchor_indices = best_anchor_indices - first_anchor_index
        is_assigned = (anchor_indices >= 0) & (anchor_indices < len(head.anchors))
        targets = _HeadTargets(
            image_indices=image_indices[is_assigned],
            anchor_indices=anchor_indices[is_assigned],
            class_indices=objects[is_assigned, CLASS_COLUMN].long(),
            centres=centres[is_assigned],
            sizes=sizes[is_assigned],
        )
        head_targets.append(targets)
        first_anchor_index += len(head.anchors)
    return head_targets


def _compute_head_losses(
    head: YoloHead, outputs: Tensor, targets: _HeadTargets, is_background: Tensor, input_size: Size
) -> tuple[Tensor, Tensor, Tensor]:
    """Return one head's box loss, class loss and objectness loss, each summed over the batch."""
    logits = _convert_scaled_yolo_outputs(outputs) if head.new_coords else outputs

    # Find the proposal that is assigned to each object.
    row_count, column_count = logits.shape[1:3]
    grid_size = targets.centres.new_tensor([column_count, row_count])
    grid_positions = targets.centres / targets.centres.new_tensor(input_size) * grid_size
    cells = grid_positions.floor().minimum(grid_size - 1)
    column_indices, row_indices = cells.long().T
    assigned_indices = (targets.image_indices, row_indices, column_indices, targets.anchor_indices)
    assigned_logits = logits[assigned_indices]

    box_loss = _compute_box_loss(head, assigned_logits, targets, grid_positions - cells, input_size)

    class_targets = F.one_hot(targets.class_indices, head.class_count).float()
    class_logits = assigned_logits[:, FIRST_CLASS_CHANNEL:]
    class_loss = _compute_cross_entropy(class_logits, class_targets).sum()

    objectness_logits = logits[..., OBJECTNESS_CHANNEL]
    objectness_targets = torch.zeros_like(objectness_logits)
    objectness_targets[assigned_indices] = 1
    # The weight is 0 for ignored proposals, which are neither assigned nor background.
    objectness_weights = objectness_targets.maximum(is_background.view_as(objectness_targets))
    objectness_errors = _compute_cross_entropy(objectness_logits, objectness_targets)
    objectness_loss = (objectness_weights * objectness_errors).sum()
    return box_loss, class_loss, objectness_loss


def _compute_box_loss(
    head: YoloHead,
    assigned_logits: Tensor,
    targets: _HeadTargets,
    cell_offsets: Tensor,
    input_size: Size,
) -> Tensor:
    """Sum the cross-entropy of the centre offsets and the squared error of the log sizes."""
    offset_targets = (cell_offsets - 0.5) / head.scale_xy + 0.5
    offset_errors = _compute_cross_entropy(assigned_logits[:, OFFSET_CHANNELS], offset_targets)

    anchor_sizes = targets.sizes.new_tensor(head.anchors)[targets.anchor_indices]
    log_size_targets = (targets.sizes / anchor_sizes).log()
    size_errors = (assigned_logits[:, SIZE_CHANNELS] - log_size_targets) ** 2 / 2

    # A small box has up to twice the weight of one that covers the whole input.
    area_fractions = targets.sizes.prod(dim=1, keepdim=True) / (input_size[0] * input_size[1])
    return ((2 - area_fractions) * (offset_errors + size_errors)).sum()


def _convert_scaled_yolo_outputs(outputs: Tensor) -> Tensor:
    """Convert Scaled-YOLOv4's outputs to the logits of a YOLOv3 head with the same predictions.

    These outputs have passed through a sigmoid, and encode a size as anchor * (2 * output) ** 2.
    """
    log_sizes = 2 * (2 * outputs[..., SIZE_CHANNELS].clamp(min=LOG_EPSILON)).log()
    logits = outputs.logit(LOG_EPSILON)
    return logits.slice_scatter(
        log_sizes, dim=-1, start=SIZE_CHANNELS.start, end=SIZE_CHANNELS.stop
    )


def _create_origin_boxes(sizes: Tensor) -> Tensor:
    """Return the boxes 0, 0, width, height, whose IoU depends only on their sizes."""
    return torch.cat([torch.zeros_like(sizes), sizes], dim=1)


def _compute_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
