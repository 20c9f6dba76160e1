"""The box operations, compared with torchvision's."""

import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from drise_lit.detectors import box_ops


@given(st.integers(0, 999), st.integers(0, 60), st.sampled_from([0.1, 0.45, 0.7, 1.0]))
def test_box_operations_match_torchvision(seed, box_count, iou_threshold):
    generator = torch.Generator().manual_seed(seed)
    raw_boxes = 1 + 40 * torch.rand(box_count, 4, generator=generator)
    scores = torch.rand(box_count, generator=generator)
    for box_format in ("cxcywh", "xywh"):
        boxes = box_ops.convert_to_xyxy(raw_boxes, box_format)
        torch.testing.assert_close(boxes, ops.box_convert(raw_boxes, box_format, "xyxy"))

    torch.testing.assert_close(box_ops.box_iou(boxes, boxes[:3]), ops.box_iou(boxes, boxes[:3]))
    expected_clipped_boxes = ops.clip_boxes_to_image(boxes, (30, 50))
    torch.testing.assert_close(box_ops.clip_boxes(boxes, (50, 30)), expected_clipped_boxes)

    class_indices = torch.arange(box_count) % 3
    expected_indices = ops.batched_nms(boxes, scores, class_indices, iou_threshold).tolist()
    assert box_ops.apply_nms(boxes, scores, class_indices, iou_threshold) == expected_indices
