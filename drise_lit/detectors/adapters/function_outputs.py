"""Extraction of the boxes, scores and labels from whatever a user's function returns."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from drise_lit.errors import InputError

OUTPUT_FIELDS = ("boxes", "scores", "labels", "objectness")


class Layout(NamedTuple):
    """How a single tensor holds the proposals. Each proposal begins with its box."""

    is_transposed: bool = False  # whether the proposals are the last axis
    has_objectness: bool = False  # whether an objectness precedes the class scores
    has_labels: bool = False  # whether one score and one label replace the class scores


LAYOUTS = {
    "(batch, proposals, 5 + classes)": Layout(has_objectness=True),
    "(batch, proposals, 4 + classes)": Layout(),
    "(batch, 5 + classes, proposals)": Layout(is_transposed=True, has_objectness=True),
    "(batch, 4 + classes, proposals)": Layout(is_transposed=True),
    "(batch, detections, 6)": Layout(has_labels=True),
}

type OutputKeys = Mapping[str, int | str]  # the `outputs` option: each field's key or index
type ImageOutputs = dict[str, Any]  # the outputs for one image, by their names in `OUTPUT_FIELDS`


def to_float_tensor(values: object) -> Tensor:
    """Convert one output of a function to float32.

    Args:
        values: A tensor, an array, nested lists of numbers, or None.

    Returns:
        A tensor of the same shape, which is empty for None.

    Raises:
        InputError: If `values` is not numeric.
    """
    if isinstance(values, Tensor):
        return values.float()
    try:
        return torch.from_numpy(np.array([] if values is None else values, dtype=np.float32))
    except TypeError, ValueError:
        raise InputError(f"The function must return numbers; got {values!r:.80}.") from None


def select_proposal_tensor(result: Any, output_keys: OutputKeys) -> Any:
    """Select the output that the `layout` option describes.

    Args:
        result: The function's return value.
        output_keys: Empty, or the key of that output under `tensor`.

    Returns:
        That output. By default it is `result` itself, or the first of several batch tensors.

    Raises:
        InputError: If `result` lacks the key, or is a mapping and no key is given.
    """
    if output_keys:
        return _get_output(result, output_keys["tensor"])
    if isinstance(result, Mapping):
        raise InputError(
            f'The function returns {list(result)}. Select one with outputs={{"tensor": ...}}.'
        )
    if isinstance(result, tuple | list) and result and getattr(result[0], "ndim", 0) == 3:
        return result[0]
    return result


def count_mask_coefficients(result: object) -> int:
    """Count the mask coefficients that end each proposal of a segmentation model.

    Args:
        result: The function's return value. That of a segmentation model includes prototype masks
            of shape (batch, prototypes, height, width).

    Returns:
        The number of prototypes, each of which has one coefficient; 0 if there are none.
    """
    if isinstance(result, tuple | list):
        for output in result:
            if getattr(output, "ndim", 0) == 4:
                return output.shape[1]
    return 0


def split_proposal_table(
    values: object, layout_name: str, score_count: int, extra_column_count: int
) -> ImageOutputs:
    """Split one image's table of proposals into its fields.

    Args:
        values: The two-dimensional table.
        layout_name: A key of `LAYOUTS`.
        score_count: The number of class scores in a proposal, including any background.
        extra_column_count: The number of ignored values that may end each proposal.

    Returns:
        The boxes, the scores, and the objectness or the labels if the layout has them.

    Raises:
        InputError: If the table's shape does not match the layout.
    """
    layout = LAYOUTS[layout_name]
    first_score_column = 5 if layout.has_objectness else 4
    column_count = 6 if layout.has_labels else first_score_column + score_count
    table = to_float_tensor(values)
    column_axis = 0 if layout.is_transposed else 1
    valid_column_counts = (column_count, column_count + extra_column_count)
    is_valid = table.ndim == 2 and table.shape[column_axis] in valid_column_counts
    if table.numel() and not is_valid:
        raise InputError(
            f"The function returns shape {tuple(table.shape)} for an image, which does not match "
            f"layout={layout_name!r}: with {score_count} classes, each proposal has "
            f"{column_count} numbers. If more follow, such as keypoints, count them in extra=."
        )

    if layout.is_transposed:
        table = table.t()
    table = table[..., :column_count].reshape(-1, column_count)
    if layout.has_labels:
        return {"boxes": table[:, :4], "scores": table[:, 4], "labels": table[:, 5]}
    outputs = {"boxes": table[:, :4], "scores": table[:, first_score_column:]}
    if layout.has_objectness:
        outputs["objectness"] = table[:, 4]
    return outputs


def split_batch_result(
    result: Any, output_keys: OutputKeys, image_count: int
) -> list[ImageOutputs]:
    """Split a function's result for a batch by image.

    Args:
        result: A list with a result for each image, or one result whose fields are batches.
        output_keys: The key or index of each field that is not under its own name.
        image_count: The number of images in the batch.

    Returns:
        The outputs of each image.

    Raises:
        InputError: If a field is missing, or does not have `image_count` elements.
    """
    if _is_plain_sequence(result) and len(result) == image_count:
        return [extract_fields(image_result, output_keys) for image_result in result]
    batch_outputs = extract_fields(result, output_keys)
    for field, values in batch_outputs.items():
        if len(values) != image_count:
            raise InputError(
                f"The function must return {field} for each of {image_count} images; "
                f"got {len(values)} elements."
            )
    return [
        {field: values[image_index] for field, values in batch_outputs.items()}
        for image_index in range(image_count)
    ]


def is_ambiguous(result: Any, image_count: int) -> bool:
    """Check whether a result could be either a list of images or a list of outputs.

    That happens with three outputs for three images, for example.

    Args:
        result: The function's return value.
        image_count: The number of images in the batch.

    Returns:
        True if both `result` and one of its elements have length `image_count`, which exceeds 1.
    """
    if image_count <= 1 or not _is_plain_sequence(result) or len(result) != image_count:
        return False
    return any(
        isinstance(element, Sequence | Tensor | np.ndarray) and len(element) == image_count
        for element in result
    )


def extract_fields(result: Any, output_keys: OutputKeys) -> ImageOutputs:
    """Look up the fields of one result.

    Args:
        result: A mapping, a sequence, an object, or a list with a mapping for each detection.
        output_keys: The key or index of each field that is not under its own name.

    Returns:
        The fields that `result` has; none if it is None or empty.

    Raises:
        InputError: If the boxes, the scores, or a field in `output_keys` cannot be found.
    """
    if result is None or (isinstance(result, Sequence | Mapping) and not result):
        return {}
    if _is_plain_sequence(result) and all(isinstance(element, Mapping) for element in result):
        detections = [extract_fields(element, output_keys) for element in result]
        return {field: [detection[field] for detection in detections] for field in detections[0]}

    keys: dict[str, int | str] = {
        field: field
        for field in OUTPUT_FIELDS
        if field not in output_keys.values() and _has_output(result, field)
    }
    keys.update(output_keys)
    outputs = {field: _get_output(result, key) for field, key in keys.items()}
    if "boxes" not in outputs or "scores" not in outputs:
        description = list(result) if isinstance(result, Mapping) else f"a {type(result).__name__}"
        raise InputError(
            f"Cannot find the boxes and scores in the function's result, {description}. Give their "
            'keys, as in outputs={"boxes": 0, "labels": 1, "scores": 2}, or the layout= of one '
            "tensor."
        )
    return outputs


def _is_plain_sequence(result: object) -> bool:
    """Return whether `result` is a list or a tuple, but not a named tuple."""
    return isinstance(result, list | tuple) and not hasattr(result, "_fields")


def _has_output(result: object, key: str) -> bool:
    return key in result if isinstance(result, Mapping) else hasattr(result, key)


def _get_output(result: Any, key: int | str) -> Any:
    try:
        if isinstance(key, str) and not isinstance(result, Mapping):
            return getattr(result, key)
        return result[key]
    except LookupError, AttributeError, TypeError:
        raise InputError(f"The function's {type(result).__name__} has no output {key!r}.") from None
