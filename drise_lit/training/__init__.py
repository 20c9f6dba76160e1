"""Train and fine-tune Darknet models, and measure the accuracy of any detector."""

from drise_lit.training.accuracy import average_precision
from drise_lit.training.loss import yolo_loss
from drise_lit.training.settings import TrainingSettings
from drise_lit.training.trainer import train

__all__ = ["TrainingSettings", "average_precision", "train", "yolo_loss"]
