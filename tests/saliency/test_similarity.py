import numpy as np
import pytest
import torch

from drise_lit.detectors import Proposals
from drise_lit.saliency import similarity
from drise_lit.saliency.similarity import compute_weights


def test_similarity_is_iou_times_cosine_times_objectness():
    proposals = Proposals(
        boxes=torch.tensor([[[0.0, 0, 2, 2], [0, 0, 4, 2]]]),
        objectness=torch.tensor([[0.5, 1]]),
        class_probs=torch.tensor([[[0.3, 0.4], [0, 0]]]),
    )
    target_boxes = torch.tensor([[1.0, 0, 3, 2], [0, 0, 2, 2]])
    (actual,) = similarity(proposals, target_boxes, torch.tensor([0, 1]))
    expected = [[1 / 3 * 0.6 * 0.5, 1 * 0.8 * 0.5], [0, 0]]
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_weight_of_each_aspect():
    # The higher-scoring proposal is a dog with IoU 0.8. The other is a cat with IoU 0.6.
    proposals = Proposals(
        boxes=torch.tensor([[[0.0, 0, 10, 8], [0, 0, 10, 6]]]),
        objectness=torch.tensor([[0.9, 0.5]]),
        class_probs=torch.tensor([[[0.0, 1], [1, 0]]]),
    )
    target_boxes = torch.tensor([[0.0, 0, 10, 10]] * 3)
    cat_indices = torch.zeros(3, dtype=torch.long)
    (weights,) = compute_weights(proposals, target_boxes, cat_indices, ["both", "class", "box"])
    assert weights.tolist() == pytest.approx([0.3, 0.5, 0.8])
