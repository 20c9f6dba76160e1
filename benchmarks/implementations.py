"""Three D-RISE packages behind one interface, each with the paper's grid, p and similarity.

An implementation is a generator. It first yields the maps from all `mask_count` masks, which is the
step that is timed. For each n in `prefix_counts`, it then yields the maps that the package's own
code computes from the first n masks.
"""

from collections.abc import Callable, Iterator, Sequence
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

import drise_lit as dl
from benchmarks.converged import ReferenceCase
from drise_lit.detectors.darknet import DarknetDetector
from drise_lit.detectors.darknet.layers import Convolution, YoloHead
from drise_lit.detectors.darknet.network import INPUT_LAYER_INDEX
from drise_lit.detectors.runtime.device import select_device
from drise_lit.detectors.runtime.engine import select_engine
from drise_lit.saliency.runs import PAPER_DEFAULTS
from drise_lit.utils.parallel import map_in_parallel

DEVICE = select_device()
BATCH_SIZE = 64 if DEVICE.type == "cuda" else 4
# xaitk-saliency is slow with many proposals, and those beyond these limits have very low scores.
XAITK_PROPOSALS_PER_CLASS = 20
XAITK_MIN_SCORE = 1e-3
MICROSOFT_PROPOSAL_COUNT = 200

# From a batch of images to boxes, objectness and class probabilities.
type Forward = Callable[[Tensor], Sequence[Tensor]]


def create_stock_forward(detector: DarknetDetector) -> Forward:
    """Return the network as YOLOv3's PyTorch ports run it: in float32, with unfused batch norm."""
    network = detector.network.to(DEVICE, memory_format=torch.contiguous_format)

    @torch.no_grad()
    def forward(batch: Tensor) -> Sequence[Tensor]:
        outputs = {INPUT_LAYER_INDEX: batch}
        head_outputs = []
        for index, (layer, sources) in enumerate(zip(network.layers, network.sources, strict=True)):
            inputs = [outputs[source] for source in sources]
            if isinstance(layer, Convolution) and layer.norm is not None:
                outputs[index] = layer.activation(layer.norm(layer.conv(*inputs)))
            else:
                outputs[index] = layer(*inputs)
            if isinstance(layer, YoloHead):
                head_outputs.append(outputs[index])
        return network.decode(head_outputs, detector.input_size)

    return forward


def create_optimised_forward(detector: DarknetDetector) -> Forward:
    """Return the network as drise-lit runs it: compiled on a CPU, and in 16 bits where native."""
    width, height = detector.input_size
    example = torch.zeros(1, 3, height, width, device=DEVICE)
    engine = select_engine(detector, example, reduce_precision=True, is_accurate=lambda _: True)
    if engine.runtime == "pytorch":
        return engine

    def forward(batch: Tensor) -> Sequence[Tensor]:
        outputs_per_image = map_in_parallel(engine.compiled_forward, batch.split(1))
        return [torch.cat(tensors) for tensors in zip(*outputs_per_image, strict=True)]

    return forward


FORWARD_FACTORIES = {"stock": create_stock_forward, "optimised": create_optimised_forward}


def run_drise_lit(
    detector: DarknetDetector,
    network_variant: str,
    case: ReferenceCase,
    mask_count: int,
    prefix_counts: Sequence[int] = (),
    seed: int = 0,
) -> Iterator[np.ndarray]:
    """Yield the maps of this package."""
    for current_count in (mask_count, *prefix_counts):
        yield dl.explain(
            detector,
            case.image,
            case.targets,
            masks=current_count,
            seed=seed,
            reduce_precision=network_variant == "optimised",
            **PAPER_DEFAULTS,
        ).maps


def run_xaitk(
    detector: DarknetDetector,
    network_variant: str,
    case: ReferenceCase,
    mask_count: int,
    prefix_counts: Sequence[int] = (),
    seed: int = 0,
) -> Iterator[np.ndarray]:
    """Yield the maps of xaitk-saliency."""
    from xaitk_saliency.impls.gen_detector_prop_sal.drise_scoring import DRISEScoring
    from xaitk_saliency.impls.gen_object_detector_blackbox_sal.drise import DRISEStack

    forward = FORWARD_FACTORIES[network_variant](detector)
    target_boxes, target_classes = _get_target_tensors(detector, case)
    class_indices = target_classes.unique()
    one_hot_classes = (target_classes[:, None] == class_indices).float().numpy()
    xaitk_detector = _create_xaitk_detector(forward, class_indices)
    stack = DRISEStack(
        mask_count,
        PAPER_DEFAULTS["grid"],
        PAPER_DEFAULTS["p"],
        seed,
        threads=torch.get_num_threads(),
    )

    # The spy captures the masks and their detections, so that a prefix needs no forward passes.
    generate_maps = DRISEScoring.generate
    with patch.object(DRISEScoring, "generate", autospec=True, side_effect=generate_maps) as spy:
        yield stack(np.array(case.image), target_boxes.numpy(), one_hot_classes, xaitk_detector)
    scoring, targets, detections, masks = spy.call_args.args
    for prefix_count in prefix_counts:
        yield generate_maps(scoring, targets, detections[:prefix_count], masks[:prefix_count])


def _create_xaitk_detector(forward: Forward, class_indices: Tensor) -> object:
    """Wrap `forward` in the detector interface of xaitk-saliency, for these classes only."""
    from smqtk_detection import DetectImageObjects
    from smqtk_image_io import AxisAlignedBoundingBox

    zero_scores = dict.fromkeys(range(len(class_indices)), 0.0)

    def to_detections(boxes: np.ndarray, scores: np.ndarray, proposal_indices: np.ndarray) -> list:
        """Convert one image's proposals. `scores` and `proposal_indices` are (ranks, classes)."""
        detections = []
        for (rank, column), proposal_index in np.ndenumerate(proposal_indices):
            score = scores[rank, column]
            if score > XAITK_MIN_SCORE:
                box = AxisAlignedBoundingBox(*boxes[proposal_index].reshape(2, 2))
                detections.append((box, zero_scores | {column: score}))
        return detections

    class XaitkDetector(DetectImageObjects):
        def get_config(self) -> dict:
            return {}

        def detect_objects(self, images: np.ndarray) -> Iterator[list]:
            for start in range(0, len(images), BATCH_SIZE):
                batch = torch.from_numpy(images[start : start + BATCH_SIZE]).to(DEVICE)
                pixels = batch.permute(0, 3, 1, 2).contiguous() / 255
                boxes, objectness, class_probs = forward(pixels)
                # The interface has no objectness, but uses a detection's only non-zero class score
                # in its place. Cosine times objectness therefore gives the paper's mask weight.
                score_scale = objectness / class_probs.norm(dim=2)
                scores = class_probs[..., class_indices] * score_scale[..., None]
                top_scores, top_indices = scores.topk(XAITK_PROPOSALS_PER_CLASS, dim=1)
                arrays = [tensor.cpu().numpy() for tensor in (boxes, top_scores, top_indices)]
                yield from map(to_detections, *arrays, strict=True)

    return XaitkDetector()


def run_microsoft(
    detector: DarknetDetector,
    network_variant: str,
    case: ReferenceCase,
    mask_count: int,
    prefix_counts: Sequence[int] = (),
    seed: int = 0,
) -> Iterator[np.ndarray]:
    """Yield the maps of Microsoft's vision-explanation-methods."""
    from vision_explanation_methods.explanations import common, drise

    forward = FORWARD_FACTORIES[network_variant](detector)
    target_boxes, target_classes = _get_target_tensors(detector, case)

    class MicrosoftDetector(common.GeneralObjectDetectionModelWrapper):
        def predict(self, batch: Tensor) -> list:
            boxes, objectness, class_probs = (tensor[0] for tensor in forward(batch))
            indices = objectness.topk(MICROSOFT_PROPOSAL_COUNT).indices
            return [
                common.DetectionRecord(boxes[indices], objectness[indices], class_probs[indices])
            ]

    def to_maps(results_per_image: list) -> np.ndarray:
        return np.stack([result["detection"][0].cpu().numpy() for result in results_per_image[0]])

    torch.manual_seed(seed)
    one_hot_classes = torch.eye(len(detector.class_names))[target_classes]
    target_objectness = torch.ones(len(target_boxes))
    targets = [common.DetectionRecord(target_boxes, target_objectness, one_hot_classes)]
    pixels, _ = detector.prepare(case.image)
    batch = pixels[None].to(DEVICE)

    # The spy captures the masks and their weights, so that a prefix needs no forward passes.
    fuse_masks = drise.saliency_fusion
    with patch.object(drise, "saliency_fusion", side_effect=fuse_masks) as spy:
        yield to_maps(
            drise.DRISE_saliency(
                MicrosoftDetector(), batch, targets, mask_count, device=str(DEVICE)
            )
        )
    weighted_masks = spy.call_args.args[0]
    for prefix_count in prefix_counts:
        yield to_maps(fuse_masks(weighted_masks[:prefix_count], "cpu"))


def _get_target_tensors(detector: DarknetDetector, case: ReferenceCase) -> tuple[Tensor, Tensor]:
    """Return the targets' boxes and class indices."""
    boxes = [target.box for target in case.targets]
    class_indices = [detector.class_names.index(target.label) for target in case.targets]
    return torch.tensor(boxes).float(), torch.tensor(class_indices)


# By the name of the package on PyPI.
IMPLEMENTATIONS = {
    "drise-lit": run_drise_lit,
    "xaitk-saliency": run_xaitk,
    "vision-explanation-methods": run_microsoft,
}
