"""A classifier of the kind in Ralekar et al. (2021), with plain and modified Grad-CAM."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from drise_lit.characters.dataset import Characters
from drise_lit.saliency.gradients import compute_cam
from drise_lit.utils.locking import PROCESS_STATE_LOCK

INFERENCE_BATCH_SIZE = 256
FEATURE_CHANNEL_COUNT = 32


class CharacterNet(nn.Module):
    """Three convolutions, which reduce the image's side to a quarter, and one dense layer.

    Args:
        characters: A set with the classes and the image size that the network will accept.
        seed: The seed of the initial parameters. The global random state is not changed.
    """

    def __init__(self, characters: Characters, seed: int = 0) -> None:
        super().__init__()
        self._reference_characters = characters[:1]
        self.image_side = characters.images.shape[-1]
        self.feature_map_side = (self.image_side + 1) // 4
        feature_count = FEATURE_CHANNEL_COUNT * self.feature_map_side**2
        with PROCESS_STATE_LOCK, torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.features = nn.Sequential(
                nn.Conv2d(1, 16, kernel_size=5, stride=2, padding=2),
                nn.ReLU(),
                nn.Conv2d(16, 32, kernel_size=3, padding=1),
                nn.MaxPool2d(2),
                nn.ReLU(),
                nn.Conv2d(32, FEATURE_CHANNEL_COUNT, kernel_size=3, padding=1),
                nn.ReLU(),
            )
            self.dense = nn.Linear(feature_count, len(characters.class_names))
        # PyTorch's type stubs omit this overload.
        self.features.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Run a forward pass.

        Args:
            images: A batch of shape (images, side, side).

        Returns:
            The logits, of shape (images, classes), and the activations that the dense layer
            received, of shape (images, channels, cells, cells).
        """
        activations = self.features(images[:, None])
        return self.dense(activations.flatten(1)), activations

    def cam(self, activations: Tensor, classes: Tensor, modified: bool = True) -> Tensor:
        """Compute Grad-CAM for one class in each image.

        With one dense layer, the gradient of a logit equals that class's row of the weight matrix.
        The map therefore needs no backward pass, and a loss on it is differentiable.

        Args:
            activations: The activations from `forward`.
            classes: The class index for each image, of shape (images,).
            modified: Whether to use each cell's own gradient instead of the channel's mean.

        Returns:
            Non-negative maps of shape (images, cells, cells).
        """
        gradients = self.dense.weight.index_select(0, classes).view(activations.shape)
        return compute_cam(activations, gradients, modified)

    def evidence(self, activations: Tensor) -> Tensor:
        """Compute each cell's contribution to each class's logit.

        Args:
            activations: The activations from `forward`.

        Returns:
            The contributions, of shape (images, classes, cells, cells). Their sum over the cells,
            plus the dense layer's bias, equals the logits.
        """
        class_weights = self.dense.weight.view(-1, *activations.shape[1:])
        # The axes are image (i), class (c), channel (k), row (u) and column (v).
        return torch.einsum("ikuv,ckuv->icuv", activations, class_weights)

    @torch.no_grad()
    def probabilities(self, characters: Characters) -> np.ndarray:
        """Compute the class probabilities.

        Args:
            characters: The images to classify.

        Returns:
            The softmax of the logits, of shape (images, classes).

        Raises:
            InputError: If the classes or the image size differ from the network's.
        """
        batch_logits = []
        for images in self._split_into_batches(characters):
            logits, _ = self(images)
            batch_logits.append(logits)
        return torch.cat(batch_logits).softmax(dim=1).numpy()

    def predict(self, characters: Characters) -> np.ndarray:
        """Predict each image's class.

        Args:
            characters: The images to classify.

        Returns:
            The index of the most probable class, of shape (images,).

        Raises:
            InputError: If the classes or the image size differ from the network's.
        """
        return self.probabilities(characters).argmax(axis=1)

    def right(self, characters: Characters) -> np.ndarray:
        """Test which images the network classifies correctly.

        Args:
            characters: The images to classify, with their ground-truth labels.

        Returns:
            A boolean array of shape (images,).

        Raises:
            InputError: If the classes or the image size differ from the network's.
        """
        return self.predict(characters) == characters.labels

    @torch.no_grad()
    def maps(
        self, characters: Characters, classes: np.ndarray | None = None, modified: bool = True
    ) -> np.ndarray:
        """Compute Grad-CAM maps at the resolution of the images.

        Args:
            characters: The images to explain.
            classes: The class index to explain in each image. The default is the predicted class.
            modified: Whether to use each cell's own gradient instead of the channel's mean.

        Returns:
            Non-negative maps of shape (images, side, side).

        Raises:
            InputError: If the classes or the image size differ from the network's.
        """
        if classes is None:
            classes = self.predict(characters)
        image_batches = self._split_into_batches(characters)
        class_batches = torch.as_tensor(classes).long().split(INFERENCE_BATCH_SIZE)
        batch_cams = []
        for images, class_indices in zip(image_batches, class_batches, strict=True):
            _, activations = self(images)
            batch_cams.append(self.cam(activations, class_indices, modified))
        cams = torch.cat(batch_cams)
        resized_cams = F.interpolate(cams[:, None], self.image_side, mode="bilinear")
        return resized_cams[:, 0].numpy()

    def _split_into_batches(self, characters: Characters) -> tuple[Tensor, ...]:
        self._reference_characters.check_alike(characters)
        images = torch.as_tensor(characters.images, dtype=torch.float32)
        return images.split(INFERENCE_BATCH_SIZE)
