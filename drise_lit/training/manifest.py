"""The manifest of a training run: everything that must be unchanged for the run to resume.

Checkpoints store the manifest, so its keys and the way each value is computed must not change.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from torch import Tensor

from drise_lit.datasets import Dataset
from drise_lit.errors import InputError
from drise_lit.training.data import TrainingData
from drise_lit.training.settings import TrainingSettings
from drise_lit.utils.class_names import find_class_index
from drise_lit.utils.hashing import compute_digest
from drise_lit.utils.progress import create_progress_bar

FINGERPRINT_DIGIT_COUNT = 10
IDENTITY_SAMPLE_COUNT = 16  # the number of samples whose content is part of the "data" entry


def create_manifest(
    settings: TrainingSettings,
    training_data: TrainingData,
    validation: Dataset | None,
    cfg_text: str,
) -> dict[str, Any]:
    """Create the manifest of a run.

    This reads every image, so an invalid one is reported before training starts.

    Args:
        settings: The settings of the run.
        training_data: The training set, and the detector with its initial weights.
        validation: The validation set, if there is one.
        cfg_text: The text of the detector's `.cfg` file.

    Returns:
        The settings, and fingerprints of the initial model and of both data sets.

    Raises:
        InputError: If a sample cannot be read or is unannotated, or if the validation set has no
            object of a class of the training set.
    """
    detector = training_data.detector
    validation_description = None
    if validation is not None:
        validation_description = _describe_validation_set(validation, detector.class_names)
    content_fingerprint = _compute_content_fingerprint(training_data)
    initial_parameters = [] if settings.from_scratch else detector.network.parameters()
    return asdict(settings) | {
        "model": _compute_tensor_fingerprint(initial_parameters, cfg_text),
        "data": _describe_training_set(training_data),
        "images and labels": content_fingerprint,
        "validation": validation_description,
    }


def _describe_training_set(training_data: TrainingData) -> str:
    """Identify the training set by its type, its names and the content of its first samples.

    This is the only entry about the training set in a checkpoint of format version 1.
    """
    dataset = training_data.dataset
    # The hash includes the name of the data set's Python class. If a subclass of `Dataset` were
    # renamed, the checkpoints that users made with it could no longer be resumed.
    identity = (type(dataset).__name__, dataset.names, dataset.class_names)
    tensors: list[Tensor] = []
    for index in range(min(IDENTITY_SAMPLE_COUNT, len(dataset))):
        tensors += training_data[index]
    return f"{len(dataset)} images, {_compute_tensor_fingerprint(tensors, repr(identity))}"


def _compute_content_fingerprint(training_data: TrainingData) -> str:
    """Hash the preprocessed image and the ground truth of every training sample."""
    indices = create_progress_bar(range(len(training_data.dataset)), desc="Reading", unit="image")
    sample_fingerprints = [_compute_tensor_fingerprint(training_data[index]) for index in indices]
    return _compute_fingerprint(*sample_fingerprints)


def _describe_validation_set(dataset: Dataset, class_names: Sequence[str]) -> str:
    """Check that the validation set is usable, and identify it by its size and its content."""
    sample_fingerprints = []
    labels: set[str] = set()
    for sample in create_progress_bar(dataset, desc="Reading", unit="image"):
        if sample.annotations is None:
            raise InputError(
                f"The validation set requires annotations, but {sample.name} has none."
            )
        sample_fingerprints.append(sample.fingerprint())
        labels.update(annotation.label for annotation in sample.annotations if not annotation.crowd)
    if all(find_class_index(label, class_names) is None for label in labels):
        raise InputError(
            "The validation set must contain an annotated object of a class of the training set. "
            f"Expected one of {list(class_names)!r:.200}; got {sorted(labels)!r:.200}."
        )
    return f"{len(dataset)} images, {_compute_fingerprint(*sample_fingerprints)}"


def _compute_tensor_fingerprint(tensors: Iterable[Tensor], text: str = "") -> str:
    tensor_bytes = (tensor.detach().numpy().tobytes() for tensor in tensors)
    return _compute_fingerprint(text.encode(), *tensor_bytes)


def _compute_fingerprint(*parts: bytes | str) -> str:
    return f"#{compute_digest(*parts)[:FINGERPRINT_DIGIT_COUNT]}"
