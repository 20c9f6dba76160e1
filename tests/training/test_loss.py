from math import log

import pytest
import torch

from drise_lit.detectors.darknet import Darknet, read_cfg
from drise_lit.training import yolo_loss
from drise_lit.training.loss import (
    BOX_COLUMNS,
    CROWD_CLASS_INDEX,
    OBJECTNESS_CHANNEL,
    SIZE_CHANNELS,
)

INPUT_SIZE = (32, 16)
GRID_SHAPES = ((2, 4), (4, 8))  # the rows and columns of each head
PROPOSAL_COUNT = 2 * 4 + 4 * 8


@pytest.fixture
def network(small_cfg_path):
    return Darknet(read_cfg(small_cfg_path))


def create_zero_outputs(image_count=1):
    return [torch.zeros(image_count, *shape, 1, 7, requires_grad=True) for shape in GRID_SHAPES]


def compute_loss_of_zero_outputs(network, *rows_by_image):
    """Return the loss if all outputs are 0: each box is its anchor, each cross-entropy is log 2."""
    ground_truths = [torch.tensor(rows, dtype=torch.float32).view(-1, 5) for rows in rows_by_image]
    head_outputs = create_zero_outputs(len(ground_truths))
    return yolo_loss(network, head_outputs, ground_truths, INPUT_SIZE).item()


def test_empty_image_has_only_objectness_loss(network):
    assert compute_loss_of_zero_outputs(network, []) == pytest.approx(PROPOSAL_COUNT * log(2))


def test_loss_of_one_object_matches_closed_form(network):
    # The box of 24 x 8 is twice as wide as the large anchor, and covers 3/8 of the image.
    object_row = [0, 1, 24, 9, 1]
    box_loss = (2 - 3 / 8) * (2 * log(2) + log(2) ** 2 / 2)
    class_loss = 2 * log(2)
    objectness_loss = PROPOSAL_COUNT * log(2)
    expected_loss = box_loss + class_loss + objectness_loss
    assert compute_loss_of_zero_outputs(network, object_row) == pytest.approx(expected_loss)

    expected_mean = (expected_loss + objectness_loss) / 2  # with an empty image in the batch
    assert compute_loss_of_zero_outputs(network, [], object_row) == pytest.approx(expected_mean)


def test_proposals_inside_crowd_region_are_ignored(network):
    actual_loss = compute_loss_of_zero_outputs(network, [0, 0, 16, 16, CROWD_CLASS_INDEX])
    assert actual_loss == pytest.approx(PROPOSAL_COUNT / 2 * log(2))


def test_unassigned_proposal_with_high_iou_is_ignored(network):
    coarse_outputs, fine_outputs = create_zero_outputs()
    with torch.no_grad():  # a box of 12 x 8 with its centre at (10, 6)
        fine_outputs[0, 1, 2, 0, SIZE_CHANNELS] = torch.tensor([log(3), log(2)])
    ground_truth = torch.tensor([[5.0, 1, 17, 9, 0]])
    yolo_loss(network, [coarse_outputs, fine_outputs], [ground_truth], INPUT_SIZE).backward()

    assert coarse_outputs.grad[0, 0, 1, 0, OBJECTNESS_CHANNEL] == -0.5  # assigned
    assert fine_outputs.grad[0, 1, 2, 0, OBJECTNESS_CHANNEL] == 0  # ignored
    assert fine_outputs.grad[0, 1, 3, 0, OBJECTNESS_CHANNEL] == 0.5  # background


@pytest.mark.parametrize(("scale_xy", "new_coords"), [(1, False), (1.2, False), (2, True)])
def test_outputs_that_minimise_loss_decode_to_ground_truth(network, scale_xy, new_coords):
    for head in network.heads.values():
        head.scale_xy = scale_xy
        head.new_coords = new_coords
    ground_truth = torch.tensor([[3.0, 2, 18, 11, 1], [25, 9, 28, 14, 0]])
    head_logits = create_zero_outputs()
    optimiser = torch.optim.Rprop(head_logits, lr=0.1, step_sizes=(1e-6, 0.2))
    for _ in range(40):
        head_outputs = [logits.sigmoid() if new_coords else logits for logits in head_logits]
        optimiser.zero_grad()
        yolo_loss(network, head_outputs, [ground_truth], INPUT_SIZE).backward()
        optimiser.step()

    proposals = network.decode(head_outputs, INPUT_SIZE)
    is_confident = proposals.objectness > 0.9
    expected_boxes = ground_truth[:, BOX_COLUMNS]
    torch.testing.assert_close(proposals.boxes[is_confident], expected_boxes, atol=0.02, rtol=0)
    assert proposals.class_probs[is_confident].round().tolist() == [[0, 1], [1, 0]]
