"""MNIST, and AttentionMNIST (Baruah et al., 2023), whose participants clicked to reveal digits."""

import json
import socket
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from drise_lit import assets
from drise_lit.characters.dataset import Characters
from drise_lit.errors import UnavailableError
from drise_lit.gaze.maps import PLACED_FIXATION_COLUMNS

MNIST_SIDE_PX = 28
FIRST_TEST_INDEX = 60_000
VALIDATION_IMAGE_COUNT = 2000
CLICK_SIGMA = 2 / MNIST_SIDE_PX  # as a fraction of the image's side: a click revealed a few pixels
# With these offsets, AttentionMNIST's clicks align best with the ink.
CLICK_ROW_OFFSET_PX = 2
CLICK_COLUMN_OFFSET_PX = 1


def load_mnist() -> Characters:
    """Load MNIST from the data directories, or else download it.

    Returns:
        All 70,000 digits, with the official training images before the test images.

    Raises:
        UnavailableError: If MNIST is not cached and cannot be downloaded.
    """
    from torchvision.datasets import MNIST

    data_directories = assets.get_data_directories()
    attempts = [(directory, False) for directory in data_directories]
    if not assets.is_offline():
        attempts.append((data_directories[-1], True))

    previous_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(assets.DOWNLOAD_TIMEOUT_SECONDS)  # torchvision sets no timeout
    try:
        for directory, should_download in attempts:
            try:
                training_set = MNIST(directory, train=True, download=should_download)
                test_set = MNIST(directory, train=False, download=should_download)
            except RuntimeError, OSError:
                continue
            pixels = np.concatenate([training_set.data.numpy(), test_set.data.numpy()])
            labels = np.concatenate([training_set.targets.numpy(), test_set.targets.numpy()])
            return Characters(
                images=pixels / np.float32(255),
                labels=labels,
                class_names=list("0123456789"),
                sources=np.arange(len(labels)),
            )
    finally:
        socket.setdefaulttimeout(previous_timeout)
    raise UnavailableError(
        f"MNIST is unavailable. Download its four files from {MNIST.mirrors[0]} and decompress "
        f"them in {Path(data_directories[0], 'MNIST', 'raw')}"
    )


def load_attention_mnist() -> tuple[Characters, pd.DataFrame, Characters, Characters]:
    """Load AttentionMNIST, with validation and test digits from MNIST.

    Returns:
        The 150 digits that have clicks, the clicks as placed fixations, the validation digits and
        the test digits. The last two are the final 2,000 images of MNIST's training set and its
        whole test set, both without the digits that have clicks.

    Raises:
        UnavailableError: If the files are not cached and cannot be downloaded.
    """
    digits = load_mnist()
    trials = json.loads(assets.fetch("attention-mnist/mnist.json").read_bytes())
    # A stimulus's name has the digit's number in MNIST, counted from 1.
    mnist_indices = [int(trial["Stimuli"].split("_")[1]) - 1 for trial in trials]
    clicked_indices, image_indices = np.unique(mnist_indices, return_inverse=True)
    placed_clicks = _place_clicks(trials, image_indices)

    validation_indices = np.arange(FIRST_TEST_INDEX - VALIDATION_IMAGE_COUNT, FIRST_TEST_INDEX)
    test_indices = np.arange(FIRST_TEST_INDEX, len(digits))
    validation_set = digits[np.setdiff1d(validation_indices, clicked_indices)]
    test_set = digits[np.setdiff1d(test_indices, clicked_indices)]
    return digits[clicked_indices], placed_clicks, validation_set, test_set


def _place_clicks(trials: list[dict[str, Any]], image_indices: np.ndarray) -> pd.DataFrame:
    """Convert AttentionMNIST's trials to placed fixations."""
    rows = []
    # The file does not identify participants, so each trial counts as a separate participant.
    for participant, (trial, image_index) in enumerate(zip(trials, image_indices, strict=True)):
        clicks = list(trial["Data"].values())[1:]  # the first entry is a fixed starting point
        is_correct = clicks[-1]["Class"] == trial["Label"]
        weight = 1 / len(clicks)
        for click in clicks:
            # The file's x coordinate is the row, and its y coordinate is the column.
            row = float(click["x-coordinate"]) + CLICK_ROW_OFFSET_PX
            column = float(click["y-coordinate"]) + CLICK_COLUMN_OFFSET_PX
            x = (column + 0.5) / MNIST_SIDE_PX
            y = (row + 0.5) / MNIST_SIDE_PX
            rows.append(
                (image_index, participant, is_correct, x, y, CLICK_SIGMA, CLICK_SIGMA, weight)
            )
    return pd.DataFrame(rows, columns=PLACED_FIXATION_COLUMNS)
