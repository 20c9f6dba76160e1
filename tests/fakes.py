"""Detectors and networks that are small enough for their outputs to be computed by hand."""

import numpy as np
import torch
from PIL import Image

from drise_lit.datasets import Annotation, Dataset, Sample
from drise_lit.detectors import Proposals
from drise_lit.detectors.darknet import Darknet, DarknetDetector, read_cfg, save_weights
from drise_lit.frames import Frame


class RegionDetector:
    """Proposes fixed boxes. A box's objectness is the mean brightness of its region.

    The brightness is raised to `power`. By default a box's region is the box itself.
    """

    def __init__(self, boxes, regions=None, classes=None, names=("cat", "dog"), side=64, power=1):
        self.boxes = list(boxes)
        self.regions = list(regions or boxes)
        self.classes = list(classes or [0] * len(self.boxes))
        self.class_names = list(names)
        self.side = side
        self.power = power
        self.image_count = 0

    def prepare(self, image):
        frame = Frame.letterbox(image.size, (self.side, self.side))
        pixels = torch.full((3, self.side, self.side), 0.5)
        resized_image = np.array(image.resize(frame.window_size, Image.Resampling.BILINEAR))
        pixels[:, *frame.window] = torch.from_numpy(resized_image).permute(2, 0, 1) / 255
        return pixels, frame

    def __call__(self, batch):
        self.image_count += len(batch)
        region_means = [
            batch[:, :, y1:y2, x1:x2].mean(dim=(1, 2, 3)) for x1, y1, x2, y2 in self.regions
        ]
        one_hot_vectors = torch.eye(len(self.class_names)).to(batch)[self.classes]
        return Proposals(
            boxes=batch.new_tensor(self.boxes).expand(len(batch), -1, -1),
            objectness=torch.stack(region_means, dim=1) ** self.power,
            class_probs=one_hot_vectors.expand(len(batch), -1, -1),
        )


class TwoCats(Dataset):
    """Identical white images, each with a cat on the left and one on the right."""

    class_names = ("cat",)
    boxes = [(4, 20, 24, 40), (40, 20, 60, 40)]

    def __init__(self, count):
        self.names = tuple(f"image {index}" for index in range(count))

    def __getitem__(self, index):
        annotations = tuple(Annotation(box, "cat") for box in self.boxes)
        return Sample(self.names[index], create_white_image(), annotations)


def create_white_image(width=64, height=64):
    return Image.new("RGB", (width, height), "white")


def create_noise_image(width=64, height=64, seed=0):
    generator = np.random.default_rng(seed)
    return Image.fromarray(generator.integers(0, 256, (height, width, 3), np.uint8))


def format_conv_section(filters, size=3, stride=1, activation="leaky", norm=1, extra=""):
    return (
        f"[convolutional]\nbatch_normalize={norm}\nfilters={filters}\nsize={size}\n"
        f"stride={stride}\npad=1\nactivation={activation}\n{extra}\n"
    )


def format_head_section(classes=2, extra="", activation="linear"):
    conv_section = format_conv_section(5 + classes, size=1, activation=activation, norm=0)
    yolo_section = f"[yolo]\nmask=0\nanchors=14,10, 20,24\nnum=2\nclasses={classes}\n{extra}\n"
    return conv_section + yolo_section


def format_net_section(side=32, extra=""):
    return f"[net]\nwidth={side}\nheight={side}\n{extra}\nchannels=3\n"


SMALL_CFG = format_net_section() + 3 * format_conv_section(8, stride=2) + format_head_section()


def create_random_network(cfg_path, seed=0):
    """Create a network whose random weights keep activations in range over a hundred layers."""
    torch.manual_seed(seed)
    network = Darknet(read_cfg(cfg_path))
    with torch.no_grad():
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.weight.uniform_(0.2, 0.8)
                module.bias.normal_(0, 0.3)
                module.momentum = 1.0  # one forward pass sets the running statistics
        network(torch.rand(2, network.input_channel_count, 96, 96))
    return network.eval()


def write_model(directory, text=SMALL_CFG, names=("cat", "dog")):
    """Write a model's three files with random weights, and return the path of its .cfg."""
    cfg_path = directory / "model.cfg"
    cfg_path.write_text(text)
    cfg_path.with_suffix(".names").write_text("\n".join(names), encoding="utf-8")
    save_weights(create_random_network(cfg_path), cfg_path.with_suffix(".weights"))
    return cfg_path


def create_fixed_detector(directory):
    """Create a detector with an input of 4 x 4 px and an output of 2 x 2 cells.

    Its two features are each cell's top-left red and green values. The class logit is
    2 red - green, and every cell proposes its own square with an objectness of 1.
    """
    cfg_path = directory / "fixed.cfg"
    sections = [
        format_net_section(4),
        format_conv_section(2, size=1, stride=2, activation="linear", norm=0),
        format_conv_section(6, size=1, activation="linear", norm=0),
        "[yolo]\nanchors=2,2\nclasses=1\n",
    ]
    cfg_path.write_text("".join(sections))
    network = Darknet(read_cfg(cfg_path))
    feature_conv = network.layers[0].conv
    head_conv = network.layers[1].conv
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.zero_()
        feature_conv.weight[0, 0] = 1
        feature_conv.weight[1, 1] = 1
        head_conv.weight[5, :, 0, 0] = torch.tensor([2.0, -1.0])
        head_conv.bias[4] = 30
    return DarknetDetector(network, ["cat"])


def create_trust_detectors():
    """Create a detector that finds both cats, and one that finds the left cat from its context."""
    stronger_detector = RegionDetector(TwoCats.boxes)
    weaker_detector = RegionDetector(TwoCats.boxes[:1], regions=[(30, 50, 40, 60)])
    return stronger_detector, weaker_detector
