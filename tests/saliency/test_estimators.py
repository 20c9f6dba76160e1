import torch

from drise_lit.saliency import Masks, estimators


def test_low_noise_preserves_sign_and_scale():
    masks = Masks.sample(500, (64, 64))
    region_means = masks.render()[:, 20:40, 16:32].mean(dim=(1, 2))
    weights = torch.stack([region_means, 1 - region_means / 4], dim=1)
    maps, _ = estimators.low_noise(masks, weights, (64, 64))
    assert torch.allclose(maps[1], -maps[0] / 4, atol=1e-6)
