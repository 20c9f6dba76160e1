"""VEGAM (Ralekar et al., 2021): training a classifier to use the regions that people fixate."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from drise_lit.characters.augmentation import apply_random_affine
from drise_lit.characters.dataset import Characters
from drise_lit.characters.losses import all_classes_loss, guidance_loss
from drise_lit.characters.model import CharacterNet
from drise_lit.errors import InputError
from drise_lit.utils.validation import validate_choice

DEFAULT_EPOCH_COUNT = 20
BATCH_SIZE = 32
LEARNING_RATE = 3e-3
DEFAULT_GUIDANCE_WEIGHTS = {"vegam": 1, "all-classes": 1000}


def train(
    characters: Characters,
    maps: np.ndarray | None = None,
    weight: float | None = None,
    seed: int = 0,
    epochs: int = DEFAULT_EPOCH_COUNT,
    *,
    loss: str = "vegam",
    augment: bool = False,
) -> CharacterNet:
    r"""Train the baseline, or VEGAM (Ralekar et al., 2021) if `maps` is given.

    With :math:`G` the ground-truth class's modified Grad-CAM, and :math:`F` the fixation map,

    .. math:: \text{loss} = \text{cross-entropy} + \lambda\, \overline{(G - F / \max F)^2}

    Args:
        characters: The training images.
        maps: The fixation maps, of shape (images, height, width) at any resolution. An image
            without a map has all zeros.
        weight: The coefficient :math:`\lambda` of the guidance term. The default is 1 for `vegam`
            and 1,000 for `all-classes`.
        seed: The seed of the initial parameters and of the batch order. Both are the same with
            and without `maps`.
        epochs: The number of passes over the images.
        loss: The guidance term. `vegam` is the paper's. `all-classes` is this library's, and
            penalises the variance over the classes of each unattended cell's contribution to
            the logits.
        augment: Whether to rotate, stretch and shift each image and its map at random in each
            epoch.

    Returns:
        The trained network.

    Raises:
        InputError: If `characters` is empty, or if `maps`, `weight`, `epochs` or `loss` is invalid.

    Example:
        >>> images = np.stack([np.eye(8), 1 - np.eye(8)])
        >>> bars = Characters(images, np.arange(2), ["a", "b"], np.arange(2))
        >>> train(bars, maps=bars.images).predict(bars)
        array([0, 1])
    """
    validate_choice("loss", loss, DEFAULT_GUIDANCE_WEIGHTS)
    if weight is None:
        weight = DEFAULT_GUIDANCE_WEIGHTS[loss]
    _validate_training_arguments(characters, weight, epochs)

    network = CharacterNet(characters, seed)
    images = torch.as_tensor(characters.images, dtype=torch.float32)
    labels = torch.as_tensor(characters.labels).long()
    guides = None
    if maps is not None:
        map_tensor = torch.tensor(validate_maps(maps, characters))
        guides = F.adaptive_avg_pool2d(map_tensor, network.feature_map_side)

    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
    step_count = epochs * math.ceil(len(images) / BATCH_SIZE)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, step_count)
    generator = torch.Generator().manual_seed(seed)
    for _ in range(epochs):
        for batch_indices in torch.randperm(len(images), generator=generator).split(BATCH_SIZE):
            batch_images = images[batch_indices]
            batch_labels = labels[batch_indices]
            batch_guides = None if guides is None else guides[batch_indices]
            if augment:
                batch_images, batch_guides = apply_random_affine(
                    batch_images, batch_guides, generator
                )
            logits, activations = network(batch_images)
            total_loss = F.cross_entropy(logits, batch_labels)
            if batch_guides is not None:
                total_loss += weight * _compute_guidance_term(
                    loss, network, activations, batch_labels, batch_guides
                )
            optimizer.zero_grad()
            total_loss.backward()
            optimizer.step()
            scheduler.step()
    return network


def validate_maps(maps: np.ndarray, characters: Characters) -> np.ndarray:
    """Check that `maps` can guide training on `characters`.

    Args:
        maps: The fixation maps, of shape (images, height, width).
        characters: The training images.

    Returns:
        The maps as a float32 array.

    Raises:
        InputError: If `maps` has the wrong shape, has a negative or non-finite value, or is all
            zero.
    """
    maps = np.asarray(maps, dtype=np.float32)
    if maps.ndim != 3 or len(maps) != len(characters):
        raise InputError(
            f"maps must have shape ({len(characters)}, height, width); got {maps.shape}."
        )
    invalid_values = maps[~np.isfinite(maps) | (maps < 0)]
    if len(invalid_values):
        raise InputError(
            f"maps must be finite and non-negative; got {invalid_values[0]:g}. "
            "Use zeros for an image without a map."
        )
    if not maps.any():
        raise InputError(
            "maps must have a positive value; got only zeros. "
            "No image has fixations from a trial with a correct answer."
        )
    return maps


def _validate_training_arguments(characters: Characters, weight: float, epochs: int) -> None:
    if len(characters) == 0:
        raise InputError("characters must have at least 1 image; got 0.")
    if epochs < 1:
        raise InputError(f"epochs must be at least 1; got {epochs}.")
    if not 0 <= weight < math.inf:
        raise InputError(f"weight must be finite and at least 0; got {weight}.")


def _compute_guidance_term(
    loss_name: str, network: CharacterNet, activations: Tensor, labels: Tensor, guides: Tensor
) -> Tensor:
    if loss_name == "vegam":
        return guidance_loss(network.cam(activations, labels), guides)
    return all_classes_loss(network.evidence(activations), guides)
