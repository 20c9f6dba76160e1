"""Conformance checks for a detector, whether it is a built-in adapter or a user's wrapper."""

from collections.abc import Iterator
from typing import Any, Protocol

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from drise_lit.boxes import Box
from drise_lit.detectors.box_ops import BOX_FORMATS, box_iou, convert_to_xyxy
from drise_lit.detectors.factory import load_detector
from drise_lit.detectors.protocol import Detector, Proposals
from drise_lit.detectors.runtime.device import call_with_cpu_fallback, select_device
from drise_lit.errors import InputError
from drise_lit.frames import Frame
from drise_lit.images import ImageLike, load_image
from drise_lit.utils.class_names import get_class_index

TOP_PROPOSAL_COUNT = 10  # how many of the highest-scoring proposals are examined
RESPONSE_TOLERANCE = 0.02  # as a fraction of the highest score
UNIT_RANGE_TOLERANCE = 0.001  # how far rounding may take a value outside 0..1
MAX_FRACTIONAL_COORDINATE = 2  # if all coordinates are smaller, they are probably not pixels
MIN_TARGET_IOU = 0.5
BOX_FORMAT_IOU_MARGIN = 0.2  # by how much another box format must fit the target better
SATURATED_OBJECTNESS = 0.99
LOW_CLASS_PROBABILITY = 0.1


class LabelledBox(Protocol):
    """A `Target` or a `Detection`."""

    @property
    def box(self) -> Box:
        """The corners x1, y1, x2, y2, in the pixels of the image."""

    @property
    def label(self) -> str:
        """The class name."""


def check_detector(
    detector: Any, image: ImageLike, target: LabelledBox | None = None, device: str | None = None
) -> list[str]:
    """Check a detector or its wrapper for common mistakes.

    Args:
        detector: A detector, or anything that `load_detector` takes.
        image: An image in which the model detects at least one object.
        target: A `Target` that the model detects in `image`. Without one, some wrong box formats
            cannot be recognised.
        device: A PyTorch device. By default CUDA if it works, and else the CPU.

    Returns:
        A message for each problem. An empty list means that all checks passed.

    Raises:
        InputError: If the model or the image cannot be loaded, or the target's label is unknown.

    Example:
        >>> dl.check_detector("street-yolo", dl.sample_scene())
        []
    """
    detector = load_detector(detector)
    rgb_image = load_image(image)
    pixels, frame = detector.prepare(rgb_image)
    # Each group of checks assumes that the previous groups have passed.
    problems = list(_check_input(detector, rgb_image, pixels, frame))
    if problems:
        return problems

    batch = pixels[None].to(select_device(device))
    with torch.no_grad():
        try:
            output = call_with_cpu_fallback(detector, batch.clone())
        except InputError as error:  # an adapter has found the problem itself
            return [str(error)]
        problems = list(_check_output(output, len(detector.class_names)))
        if problems:
            return problems

        proposals = Proposals(*(tensor[0].float().cpu() for tensor in output))
        if not _compute_scores(proposals).any():
            return ["The detector proposes nothing: use an image in which it detects an object."]
        problems = list(_check_boxes(proposals, frame))
        if not problems and target is not None:
            problems = list(_check_target(detector, proposals, frame, target))
        return problems or list(_check_behaviour(detector, batch, proposals))


def _check_input(
    detector: Detector, image: Image.Image, pixels: object, frame: Frame
) -> Iterator[str]:
    """Yield the problems of the class names and of the result of `prepare`."""
    class_names = list(detector.class_names)
    are_strings = all(isinstance(name, str) for name in class_names)
    if not are_strings or len(set(class_names)) != len(class_names):
        yield f"class_names must be distinct strings; got {class_names!r:.200}."

    width, height = frame.input_size
    expected_shape = (3, height, width)
    if (
        not isinstance(pixels, Tensor)
        or pixels.shape != expected_shape
        or not pixels.is_floating_point()
    ):
        yield (
            f"prepare must return a float tensor of shape {expected_shape}: the channels, and "
            "then the height and width of its frame's input_size."
        )
    elif _is_outside_unit_range(pixels):
        yield (
            f"prepare must return values in 0..1; got {pixels.min():.3g} to {pixels.max():.3g}. "
            "Normalise in __call__, after masking, so that a masked pixel is black."
        )
    if tuple(frame.image_size) != image.size:
        yield (
            f"The frame's image_size must be the image's width and height, {image.size}; "
            f"got {frame.image_size}."
        )


def _check_output(output: object, class_count: int) -> Iterator[str]:
    """Yield the problems of the type, shapes and values of the output for one image."""
    if not isinstance(output, Proposals) or not all(isinstance(field, Tensor) for field in output):
        yield "__call__ must return Proposals(boxes, objectness, class_probs), all tensors."
        return
    leading_shape = (1, *output.boxes.shape[1:2])
    expected_shapes = [(*leading_shape, 4), leading_shape, (*leading_shape, class_count)]
    for name, tensor, expected_shape in zip(output._fields, output, expected_shapes, strict=True):
        if tensor.shape != expected_shape:
            yield (
                f"For {class_count} classes, {name} must have shape {expected_shape}; "
                f"got {tuple(tensor.shape)}."
            )
        elif not tensor.isfinite().all():
            yield f"{name} contains NaN or infinite values."
        elif name != "boxes" and _is_outside_unit_range(tensor):
            yield (
                f"{name} must be in 0..1; got {tensor.min():.3g} to {tensor.max():.3g}. "
                "If these are logits, apply the model's sigmoid or softmax."
            )


def _check_boxes(proposals: Proposals, frame: Frame) -> Iterator[str]:
    """Yield a problem if the highest-scoring boxes cannot be corners in the input's pixels."""
    boxes = _select_top_boxes(proposals)
    top_centre = (boxes[0, :2] + boxes[0, 2:]) / 2
    if boxes.abs().max() < MAX_FRACTIONAL_COORDINATE:
        yield 'The boxes look like fractions in 0..1: return pixels, or set box_units="fractions".'
    elif (boxes[:, 2:] < boxes[:, :2]).any():
        yield "Some boxes are inverted. If they hold a width and a height, set box_format."
    elif ((top_centre < 0) | (top_centre > torch.tensor(frame.input_size))).any():
        yield (
            f"The highest-scoring box lies outside the input of {frame.input_size} px: "
            "return boxes in the pixels of the input."
        )


def _check_target(
    detector: Detector, proposals: Proposals, frame: Frame, target: LabelledBox
) -> Iterator[str]:
    """Yield a problem if no proposal matches the target, or another box format matches better."""
    class_index = get_class_index(target.label, detector.class_names)
    scores = _compute_scores(proposals)[:, class_index]
    boxes = proposals.boxes[scores >= scores.max() / 2]
    target_box = frame.to_input(torch.tensor([target.box]).float())
    iou_by_format = {}
    for box_format in BOX_FORMATS:
        iou = box_iou(convert_to_xyxy(boxes, box_format), target_box)
        iou_by_format[box_format] = iou.nan_to_num().max().item()
    best_format = max(iou_by_format, key=lambda box_format: iou_by_format[box_format])
    if iou_by_format[best_format] < MIN_TARGET_IOU or not scores.any():
        yield f"No {target.label!r} is proposed at the target: check the boxes and class order."
    elif iou_by_format[best_format] > iou_by_format["xyxy"] + BOX_FORMAT_IOU_MARGIN:
        yield f'The boxes fit the target better when they are read as box_format="{best_format}".'


def _check_behaviour(detector: Detector, batch: Tensor, proposals: Proposals) -> Iterator[str]:
    """Yield the problems that repeated and batched calls reveal. `batch` holds one image."""
    boxes = _select_top_boxes(proposals)
    tolerance = RESPONSE_TOLERANCE * _compute_scores(proposals).max()
    images = torch.cat([0 * batch, batch, batch.flip(3), batch / 2])
    single_responses = torch.cat(
        [_measure_responses(detector, image, boxes) for image in images.split(1)]
    )
    original_response = single_responses[1]
    try:
        batched_responses = _measure_responses(detector, images, boxes)
    except Exception as error:  # the user's code can raise any exception
        yield (
            "The detector fails on a batch of several images, which batched=False avoids: "
            f"{error!r:.200}"
        )
        return

    repeated_response = _measure_responses(detector, batch, boxes)
    if (repeated_response - original_response).abs().max() > tolerance:
        yield "The same image gives different results. Is the model in training mode?"
    elif (
        batched_responses.shape != single_responses.shape
        or (batched_responses - single_responses).abs().max() > tolerance
    ):
        yield (
            "An image's results depend on the others in its batch. Is a batch norm in training "
            "mode, or is only the first image read?"
        )
    if (single_responses == original_response).all():
        yield "The results are the same for a black image: the detector ignores its input."

    is_objectness_saturated = (proposals.objectness > SATURATED_OBJECTNESS).all()
    if is_objectness_saturated and proposals.class_probs.amax(dim=1).min() < LOW_CLASS_PROBABILITY:
        yield (
            "Low-scoring proposals have an objectness of 1, so they would match a target as well "
            "as confident ones. Use each proposal's highest class score as its objectness, as "
            "proposing.from_scores does."
        )


def _measure_responses(detector: Detector, images: Tensor, boxes: Tensor) -> Tensor:
    """Return the highest IoU x score of any proposal for each image and box: (images, boxes).

    The result does not depend on the order of the proposals.
    """
    output = call_with_cpu_fallback(detector, images.clone())
    proposals = Proposals(*(tensor.float().cpu() for tensor in output))
    iou = box_iou(proposals.boxes.flatten(0, 1), boxes).nan_to_num()
    iou = iou.view(*proposals.objectness.shape, len(boxes))
    responses = iou * _compute_scores(proposals).amax(dim=2, keepdim=True)
    responses = F.pad(responses, (0, 0, 0, 1))  # a row of zeros, in case there are no proposals
    return responses.amax(dim=1)


def _compute_scores(proposals: Proposals) -> Tensor:
    return proposals.objectness[..., None] * proposals.class_probs


def _select_top_boxes(proposals: Proposals) -> Tensor:
    """Return one image's highest-scoring boxes, down to half of the highest score."""
    scores, order = _compute_scores(proposals).amax(dim=1).sort(descending=True)
    top_indices = order[scores >= scores[0] / 2][:TOP_PROPOSAL_COUNT]
    return proposals.boxes[top_indices]


def _is_outside_unit_range(values: Tensor) -> bool:
    is_outside = (values < -UNIT_RANGE_TOLERANCE) | (values > 1 + UNIT_RANGE_TOLERANCE)
    return bool(is_outside.any())
