import pytest
import torch

from drise_lit.characters.losses import all_classes_loss, guidance_loss


def test_guidance_loss_matches_analytic_value_and_ignores_images_without_guide():
    cams = torch.tensor([[[1.0, 0], [0, 0]], [[9, 9], [9, 9]]])
    guides = torch.tensor([[[0.2, 0.1], [0, 0.2]], [[0, 0], [0, 0]]])
    assert guidance_loss(cams, guides) == pytest.approx((0.25 + 1) / 4)
    assert guidance_loss(cams, torch.zeros_like(guides)) == 0


def test_all_classes_loss_is_class_variance_in_unattended_cells():
    # After dilation by one cell, the first image has 12 unattended cells. The second has no guide.
    guides = torch.zeros(2, 4, 4)
    guides[0, 0, 0] = 1
    evidence = torch.zeros(2, 2, 4, 4)
    evidence[:, 0, 1, 1] = 50  # in an attended cell
    evidence[:, 0, 3, 3] = 1
    evidence[:, 1, 3, 3] = -5
    expected = pytest.approx(9 / 12)
    assert all_classes_loss(evidence, guides) == expected

    class_independent_offsets = torch.arange(16.0).view(4, 4)
    assert all_classes_loss(evidence + class_independent_offsets, guides) == expected
