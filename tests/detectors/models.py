"""Small models of each framework, with random weights that respond to their input."""

import pytest
import torch
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign

import drise_lit as dl

IMAGE = dl.free_photo("coffee").resize((150, 100))
# These sizes give an input that is not a multiple of 32, so that torchvision pads it.
TORCHVISION_SIZE_OPTIONS = {"min_size": 56, "max_size": 96}
ULTRALYTICS_HEAD_ARGUMENTS = {
    "Detect": [],
    "OBB": [1],
    "Pose": [[3, 3]],
    "Segment": [8, 16],
    "RTDETRDecoder": [32, 10, 2, 2, 1, 32],
}
RAW_YOLO_OPTIONS = {
    "size": 48,
    "class_names": ["cat", "dog"],
    "layout": "(batch, 4 + classes, proposals)",
    "box_format": "cxcywh",
}


def create_backbone():
    backbone = nn.Sequential(
        nn.Conv2d(3, 8, 4, 4),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.Conv2d(8, 32, 2, 2),
        FrozenBatchNorm2d(32),
        nn.ReLU(inplace=True),
    )
    backbone.out_channels = 32
    return backbone


def create_anchor_generator():
    return AnchorGenerator(sizes=((24,),), aspect_ratios=((1.0,),))


def create_rcnn(class_count=3, seed=0, model_class=detection.FasterRCNN, **options):
    torch.manual_seed(seed)
    model = model_class(
        create_backbone(),
        rpn_anchor_generator=create_anchor_generator(),
        rpn_post_nms_top_n_test=20,
        box_roi_pool=MultiScaleRoIAlign(["0"], 2, 1),
        box_head=TwoMLPHead(128, 16),
        box_predictor=FastRCNNPredictor(16, class_count + 1),
        **TORCHVISION_SIZE_OPTIONS,
        **options,
    )
    class_weights = model.roi_heads.box_predictor.cls_score.weight
    nn.init.normal_(class_weights, std=4)
    # Otherwise the background, label 0, might have the highest score in every region.
    class_weights.data[0] = class_weights.data[1] * 0.9
    return model.eval()


def create_one_stage_model(model_class=detection.RetinaNet):
    torch.manual_seed(0)
    model = model_class(
        create_backbone(),
        num_classes=3,
        anchor_generator=create_anchor_generator(),
        detections_per_img=20,
        **TORCHVISION_SIZE_OPTIONS,
    )
    for layer in model.head.classification_head.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
    return model.eval()


def create_ssd():
    torch.manual_seed(0)
    anchor_generator = detection.anchor_utils.DefaultBoxGenerator([[2]], scales=[0.3, 0.5])
    backbone = create_backbone()
    backbone.out_channels = [32]
    return detection.ssd.SSD(backbone, anchor_generator, (64, 48), 4, detections_per_img=20).eval()


def create_huggingface_model(architecture="Detr", class_count=3, **processor_options):
    """Return a model and its processor. DETR has a softmax head, and conditional DETR sigmoids."""
    transformers = pytest.importorskip("transformers", reason="needs the huggingface extra")
    torch.manual_seed(0)
    backbone_config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"]
    )
    config = getattr(transformers, f"{architecture}Config")(
        backbone_config=backbone_config,
        d_model=32,
        num_queries=6,
        num_labels=class_count,
        init_std=0.3,
        encoder_layers=1,
        encoder_ffn_dim=32,
        encoder_attention_heads=2,
        decoder_layers=1,
        decoder_ffn_dim=32,
        decoder_attention_heads=2,
    )
    model = transformers.AutoModelForObjectDetection.from_config(config).eval()
    nn.init.normal_(model.bbox_predictor.layers[-1].weight, std=0.02)
    processor_options = {"size": {"shortest_edge": 48, "longest_edge": 96}, **processor_options}
    processor = getattr(transformers, f"{architecture}ImageProcessor")(**processor_options)
    return model, processor


def create_ultralytics_model(directory, head="Detect", end2end=False, class_count=3):
    """Return a model of four convolutions and a two-level head. Its YAML goes in `directory`."""
    # The adapter imports Ultralytics with its telemetry and its installer disabled.
    pytest.importorskip("drise_lit.detectors.adapters.ultralytics", exc_type=ImportError)
    import ultralytics
    import yaml

    torch.manual_seed(0)
    config = {
        "nc": class_count,
        "end2end": end2end,
        "kpt_shape": [3, 3],
        "backbone": [[-1, 1, "Conv", [16, 3, 2]] for _ in range(4)],
        "head": [[[2, 3], 1, head, ["nc", *ULTRALYTICS_HEAD_ARGUMENTS[head]]]],
    }
    config_path = directory / "small.yaml"
    config_path.write_text(yaml.safe_dump(config))
    model_class = ultralytics.RTDETR if head == "RTDETRDecoder" else ultralytics.YOLO
    model = model_class(config_path)
    with torch.no_grad():
        for name, layer in model.model.named_modules():
            if isinstance(layer, nn.Conv2d) and "dfl" not in name:
                nn.init.kaiming_normal_(layer.weight)
                if layer.bias is not None:  # gives boxes of a few cells, and moderate scores
                    layer.bias.copy_(-(torch.arange(len(layer.bias)) % 16.0))
    model.model.args["imgsz"] = 96
    model.overrides["imgsz"] = 96
    return model.eval()


class RawYolo(nn.Module):
    """A user's own network. It returns (batch, 4 + 2 classes, proposals), and its features."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.body = create_backbone()
        self.dropout = nn.Dropout()
        self.head = nn.Conv2d(32, 2, 1)

    def forward(self, batch):
        features = self.body(batch)
        scores = (4 * self.head(self.dropout(features))).sigmoid().flatten(2)
        row_centres, column_centres = (8 * torch.arange(side) + 4.0 for side in features.shape[2:])
        y, x = torch.meshgrid(row_centres, column_centres, indexing="ij")
        sides = torch.full_like(x, 24)
        boxes = torch.stack([x, y, sides, sides]).flatten(1).expand(len(batch), -1, -1)
        return torch.cat([boxes, scores], dim=1), features


def assert_same_detections(
    detections, boxes, labels, scores, box_tolerance_pixels=0.01, score_tolerance=1e-4
):
    """Compare `detections` with a framework's own. Equal scores may come in any order."""
    actual = [(list(box), label, score) for box, label, score in detections]
    expected = list(zip(boxes.tolist(), labels, scores.tolist(), strict=True))
    assert expected
    assert len(actual) == len(expected)
    for box, label, score in expected:
        approximate_box = pytest.approx(box, abs=box_tolerance_pixels)
        approximate_score = pytest.approx(score, abs=score_tolerance)
        assert (approximate_box, label, approximate_score) in actual


def assert_matches_ultralytics_result(detections, result, image):
    """Compare `detections` with a result of `predict`, except for its boxes under one pixel."""
    boxes = result.boxes.xyxy
    boxes = boxes.clamp(min=0).minimum(boxes.new_tensor(image.size * 2))
    is_visible = (boxes[:, 2:] - boxes[:, :2]).amin(dim=1) >= 1
    labels = [result.names[int(class_index)] for class_index in result.boxes.cls[is_visible]]
    scores = result.boxes.conf[is_visible]
    assert_same_detections(detections, boxes[is_visible], labels, scores, score_tolerance=1e-3)
