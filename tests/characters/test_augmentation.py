import torch

from drise_lit.characters.augmentation import apply_random_affine


def test_image_and_guide_get_same_transformation(letters):
    images = torch.tensor(letters.images)
    generator = torch.Generator().manual_seed(0)
    transformed_images, transformed_guides = apply_random_affine(images, images.clone(), generator)
    assert torch.equal(transformed_images, transformed_guides)
    assert not torch.allclose(transformed_images, images, atol=0.1)
