"""Train a small Faster R-CNN on the street scenes: `python -m benchmarks.train_faster_rcnn`.

It takes about 9 minutes on one core. The same command resumes after an interruption.
"""

import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.ops import Conv2dNormActivation, MultiScaleRoIAlign

import drise_lit as dl
from drise_lit.datasets import StreetScenes
from drise_lit.training.augmentation import augment_batch, erase_random_regions
from drise_lit.training.checkpoint import load_checkpoint, save_checkpoint
from drise_lit.training.data import TrainingData

CHECKPOINT_PATH = Path("runs/faster_rcnn/checkpoint.npz")
CLASS_NAMES = ["background", *StreetScenes.class_names]
HYPERPARAMETERS: dict[str, Any] = {
    "scenes": 6000,
    "epochs": 17,
    "batch": 16,
    "rate": 0.003,
    "jitter": 0.1,
    "erase": 0.6,
}
WARMUP_FRACTION = 0.03
INPUT_SIZE_PX = 128  # the same as street-yolo's
# The output channels, stride and dilation of each convolution.
BACKBONE_LAYERS = [
    (16, 2, 1),
    (32, 2, 1),
    (32, 1, 1),
    (64, 2, 1),
    (64, 1, 1),
    (64, 1, 2),
    (64, 1, 1),
]
ROI_SIZE = 4
BOX_HEAD_WIDTH = 192


def create_faster_rcnn() -> FasterRCNN:
    """Return torchvision's Faster R-CNN with a backbone of seven convolutions, untrained."""
    backbone = nn.Sequential()
    in_channels = 3
    for out_channels, stride, dilation in BACKBONE_LAYERS:
        backbone.append(
            Conv2dNormActivation(in_channels, out_channels, stride=stride, dilation=dilation)
        )
        in_channels = out_channels
    backbone.out_channels = out_channels
    return FasterRCNN(
        backbone,
        min_size=INPUT_SIZE_PX,
        max_size=INPUT_SIZE_PX,
        rpn_anchor_generator=AnchorGenerator(
            sizes=((12, 22, 40),), aspect_ratios=((0.5, 1.0, 2.2),)
        ),
        rpn_pre_nms_top_n_train=150,
        rpn_post_nms_top_n_train=48,
        rpn_pre_nms_top_n_test=150,
        rpn_post_nms_top_n_test=32,
        rpn_batch_size_per_image=128,
        box_roi_pool=MultiScaleRoIAlign(["0"], output_size=ROI_SIZE, sampling_ratio=1),
        box_head=TwoMLPHead(out_channels * ROI_SIZE**2, BOX_HEAD_WIDTH),
        box_predictor=FastRCNNPredictor(BOX_HEAD_WIDTH, len(CLASS_NAMES)),
        box_batch_size_per_image=32,
        box_positive_fraction=0.5,
    ).to(memory_format=torch.channels_last)


def _to_torchvision_target(ground_truth: Tensor) -> dict[str, Tensor]:
    """Convert rows of x1, y1, x2, y2 and class index. Class 0 of torchvision is the background."""
    # A negative class index marks a partly visible object to ignore, which torchvision cannot do.
    rows = ground_truth[ground_truth[:, 4] >= 0]
    return {"boxes": rows[:, :4], "labels": rows[:, 4].long() + 1}


def _train_epoch(
    model: FasterRCNN, optimiser: torch.optim.Optimizer, training_data: TrainingData, epoch: int
) -> float:
    """Train for one epoch, and return the mean loss."""
    generator = torch.manual_seed(epoch)
    batches = torch.randperm(HYPERPARAMETERS["scenes"]).split(HYPERPARAMETERS["batch"])
    losses = []
    for step, indices in enumerate(batches):
        # The learning rate has a linear warm-up, and then a linear decay.
        progress = (epoch + step / len(batches)) / HYPERPARAMETERS["epochs"]
        rate_factor = min(progress / WARMUP_FRACTION, 1 - progress)
        optimiser.param_groups[0]["lr"] = HYPERPARAMETERS["rate"] * rate_factor

        # The same letterbox, jitter and random erasing as in street-yolo's training.
        images, ground_truths = training_data.load_batch(indices.tolist(), torch.device("cpu"))
        flip = False
        images, ground_truths = augment_batch(
            images, ground_truths, HYPERPARAMETERS["jitter"], flip, generator
        )
        images, ground_truths = erase_random_regions(
            images, ground_truths, HYPERPARAMETERS["erase"], generator
        )
        targets = [_to_torchvision_target(ground_truth) for ground_truth in ground_truths]

        loss = sum(model(list(images), targets).values())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return sum(losses) / len(losses)


def train_faster_rcnn() -> tuple[FasterRCNN, list[dict[str, float]]]:
    """Train the epochs that the checkpoint lacks, and return the model and its history."""
    torch.manual_seed(0)
    model = create_faster_rcnn()
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    history = []
    if CHECKPOINT_PATH.exists():
        history = load_checkpoint(CHECKPOINT_PATH, model, optimiser, HYPERPARAMETERS)
    scenes = StreetScenes(HYPERPARAMETERS["scenes"], "train")
    training_data = TrainingData(scenes, dl.load_detector("street-yolo"))
    for epoch in range(len(history), HYPERPARAMETERS["epochs"]):
        start_time = time.process_time()
        mean_loss = _train_epoch(model, optimiser, training_data, epoch)
        history.append({"loss": mean_loss, "seconds": time.process_time() - start_time})
        save_checkpoint(CHECKPOINT_PATH, model, optimiser, HYPERPARAMETERS, history)
        print(f"epoch {epoch + 1}: {history[-1]}", flush=True)
    return model.eval(), history


if __name__ == "__main__":
    train_faster_rcnn()
