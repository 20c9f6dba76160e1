"""The Darknet reader. OpenCV has a reader of its own, which serves as an independent reference."""

import copy
import struct

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data
from torchvision.ops import box_convert

import drise_lit as dl
from drise_lit import evaluation
from drise_lit.detectors.darknet import DarknetDetector, save_weights
from drise_lit.detectors.factory import DOWNLOADABLE_MODELS
from tests.fakes import (
    SMALL_CFG,
    create_noise_image,
    create_random_network,
    format_conv_section,
    format_head_section,
    format_net_section,
    write_model,
)

STEM_CFG = format_net_section() + format_conv_section(8, stride=2)
LAYER_CFGS = {
    **{
        activation: format_conv_section(8, activation=activation)
        for activation in ["relu", "mish", "swish", "logistic", "tanh"]
    },
    "groups": format_conv_section(8, 5, extra="groups=4") + "[dropout]\nprobability=.2\n",
    "shortcut": format_conv_section(8) + "[shortcut]\nfrom=-2\nactivation=leaky\n",
    "uneven shortcut": format_conv_section(12) + "[shortcut]\nfrom=-2\nactivation=linear\n",
    "route": (
        format_conv_section(8) + "[route]\nlayers=-1,0\n[route]\nlayers=-1\ngroups=2\ngroup_id=1\n"
    ),
    "pools": "".join(
        f"[maxpool]\nsize={size}\nstride={stride}\n"
        for size, stride in [(2, 2), (2, 1), (5, 1), (3, 2)]
    ),
    "upsample": format_conv_section(8, stride=2) + "[upsample]\nstride=2\n",
}


def assert_matches_opencv(detector, cfg_path, weights_path, image):
    batch = detector.prepare(image)[0][None]
    opencv_network = cv2.dnn.readNetFromDarknet(str(cfg_path), str(weights_path))
    opencv_network.setInput(batch.numpy())
    output_names = opencv_network.getUnconnectedOutLayersNames()
    expected = np.concatenate(opencv_network.forward(output_names))
    with torch.no_grad():
        boxes, objectness, class_probs = (tensor[0] for tensor in detector(batch))

    boxes = box_convert(boxes, "xyxy", "cxcywh") / torch.tensor(detector.input_size * 2)
    np.testing.assert_allclose(boxes, expected[:, :4], rtol=2e-3, atol=2e-4)
    np.testing.assert_allclose(objectness, expected[:, 4], atol=5e-4)
    assert objectness.std() > 1e-3

    scores = (objectness[:, None] * class_probs).numpy()
    expected_scores = expected[:, 5:]
    is_reported = expected_scores > 0  # OpenCV sets low scores to zero
    assert is_reported.any()
    np.testing.assert_allclose(scores[is_reported], expected_scores[is_reported], atol=5e-4)


def assert_files_match_opencv(cfg_path):
    weights_path = cfg_path.with_suffix(".weights")
    assert_matches_opencv(dl.load_detector(cfg_path), cfg_path, weights_path, create_noise_image())


@pytest.mark.parametrize("name", ["yolov3-tiny", "yolo-fastest", "yolo-fastest-xl"])
@pytest.mark.parametrize("size", [None, (256, 192)])
def test_pretrained_model_matches_opencv(require_assets, name, size):
    stem = DOWNLOADABLE_MODELS[name]
    cfg_path, weights_path, _ = require_assets(
        f"{stem}.cfg", f"{stem}.weights", "darknet/coco.names"
    )
    detector = dl.load_detector(cfg_path, size)
    assert detector.letterbox == (name == "yolov3-tiny")
    assert_matches_opencv(detector, cfg_path, weights_path, Image.fromarray(data.coffee()))


def test_yolov3_tiny_by_name_uses_training_anchors(require_assets, tmp_path):
    stem = DOWNLOADABLE_MODELS["yolov3-tiny"]
    cfg_path, weights_path, _ = require_assets(
        f"{stem}.cfg", f"{stem}.weights", "darknet/coco.names"
    )
    cfg_text = cfg_path.read_text()
    assert cfg_text.count("mask = 0,1,2") == 1
    corrected_cfg_path = tmp_path / "corrected.cfg"
    corrected_cfg_path.write_text(cfg_text.replace("mask = 0,1,2", "mask = 1,2,3"))
    image = Image.fromarray(data.coffee())
    assert_matches_opencv(dl.load_detector("yolov3-tiny"), corrected_cfg_path, weights_path, image)


@pytest.mark.parametrize("name", ["yolov3", "yolov3-spp"])
def test_full_network_with_random_weights_matches_opencv(require_assets, tmp_path, name):
    (cfg_path,) = require_assets(f"darknet/{name}.cfg")
    network = create_random_network(cfg_path)
    weights_path = tmp_path / "random.weights"
    save_weights(network, weights_path)
    if name == "yolov3":
        assert weights_path.stat().st_size == 248_007_048  # the size of the official file
    detector = DarknetDetector(network, [str(index) for index in range(80)], size=96)
    assert_matches_opencv(detector, cfg_path, weights_path, create_noise_image(96, 96))
    weights_path.unlink()


@pytest.mark.parametrize("layer_kind", LAYER_CFGS)
def test_layer_matches_opencv(tmp_path, layer_kind):
    cfg_text = STEM_CFG + LAYER_CFGS[layer_kind] + format_head_section()
    assert_files_match_opencv(write_model(tmp_path, cfg_text))


@pytest.mark.parametrize(
    ("class_count", "head_options", "activation"),
    [
        (1, "", "linear"),
        (3, "scale_x_y=1.2", "linear"),
        (200, "", "linear"),
        (2, "scale_x_y=2\nnew_coords=1", "logistic"),
    ],
)
def test_head_matches_opencv(tmp_path, class_count, head_options, activation):
    cfg_text = STEM_CFG + format_head_section(class_count, head_options, activation)
    class_names = [f"class {index}" for index in range(class_count)]
    assert_files_match_opencv(write_model(tmp_path, cfg_text, class_names))


@pytest.mark.parametrize(
    ("header", "expected_letterbox"),
    [
        pytest.param(struct.pack("<3iq", 0, 2, 0, 7), True, id="original"),
        pytest.param(struct.pack("<3iq", 0, 2, 5, 7), False, id="fork"),
        pytest.param(struct.pack("<4i", 0, 1, 0, 7), False, id="early fork"),
    ],
)
def test_weights_version_determines_header_size_and_letterbox(tmp_path, header, expected_letterbox):
    cfg_path = write_model(tmp_path)
    batch = torch.rand(1, 3, 32, 32)
    reference_detector = dl.load_detector(cfg_path)
    assert not reference_detector.letterbox
    weights_path = cfg_path.with_suffix(".weights")
    weights_path.write_bytes(header + weights_path.read_bytes()[20:])

    detector = dl.load_detector(cfg_path)

    assert torch.equal(detector(batch).boxes, reference_detector(batch).boxes)
    assert detector.letterbox == expected_letterbox


def test_letterbox_pads_with_grey_and_aligns_corners(tmp_path):
    detector = dl.load_detector(write_model(tmp_path), letterbox=True)
    ramp = np.tile(np.arange(63, dtype=np.uint8) * 4, (32, 1))
    pixels, _ = detector.prepare(dl.load_image(ramp))
    assert (pixels[:, :8] == 0.5).all()
    assert (pixels[:, 24:] == 0.5).all()
    np.testing.assert_allclose(pixels[0, 8] * 255, np.arange(32) * 8, atol=1e-3)


def test_files_may_have_windows_line_endings_and_byte_order_mark(tmp_path):
    cfg_path = write_model(tmp_path)
    batch = torch.rand(1, 3, 32, 32)
    expected_boxes = dl.load_detector(cfg_path)(batch).boxes
    cfg_text = SMALL_CFG.replace("=", " = ").replace("\n", " # note\r\n")
    cfg_path.write_text(cfg_text, encoding="utf-8-sig")
    cfg_path.with_suffix(".names").write_text("cat \r\ndog\r\n\r\n", encoding="utf-8-sig")

    detector = dl.load_detector(cfg_path)

    assert detector.class_names == ["cat", "dog"]
    assert torch.equal(detector(batch).boxes, expected_boxes)


@pytest.mark.parametrize(
    ("suffix", "corrupt", "expected_message"),
    [
        (".weights", lambda content: content[:-4], "truncated"),
        (".weights", lambda content: b"", "truncated"),
        (".weights", lambda content: content + bytes(4), "too long"),
        (".weights", lambda content: b"<html>" + content[6:], "not a Darknet weights file"),
        (".weights", lambda content: content[:-4] + struct.pack("<f", np.nan), "NaN"),
        (".cfg", lambda content: content.replace(b"filters=8", b"filters=9"), "another .cfg"),
        (".cfg", lambda content: content + b"[lstm]\n", r"line \d+: \[lstm\] is not a supported"),
        (".cfg", lambda content: content.replace(b"leaky", b"plse"), "activation=plse"),
        (".cfg", lambda content: content.replace(b"pad=1", b"antialiasing=1"), "antialiasing=1"),
        (".cfg", lambda content: content.replace(b"classes=2", b"classes=3"), "needs filters=8"),
        (".cfg", lambda content: content.replace(b"size=3", b"size=three"), "not a number"),
        (".cfg", lambda content: content + b"[route]\nlayers=-9\n", "no earlier layer"),
        (".cfg", lambda content: content + b"[route]\nlayers=0,1\n", "different sizes"),
        (".cfg", lambda content: b"", r"start with \[net\]"),
        (".names", lambda content: b"cat", "1 names.*2 classes"),
    ],
)
def test_corrupt_file_error_names_the_problem(tmp_path, suffix, corrupt, expected_message):
    cfg_path = write_model(tmp_path)
    path = cfg_path.with_suffix(suffix)
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(dl.InputError, match=expected_message):
        dl.load_detector(cfg_path)


def test_size_must_be_multiple_of_stride(tmp_path):
    with pytest.raises(dl.InputError, match="multiple of 8"):
        dl.load_detector(write_model(tmp_path), size=50)


@pytest.mark.parametrize("method", ["drise", "gradcam"])
def test_network_in_training_mode_gives_same_maps_and_is_unchanged(tmp_path, method):
    detector = dl.load_detector(write_model(tmp_path))
    network = detector.network
    options = {"threshold": 0.1, "method": method, "masks": 20}
    expected_maps = dl.explain(detector, create_noise_image(), **options).maps
    assert len(expected_maps) > 0
    network.train()
    expected_state = copy.deepcopy(network.state_dict())

    actual_maps = dl.explain(detector, create_noise_image(), **options).maps

    assert np.array_equal(actual_maps, expected_maps)
    assert all(module.training for module in network.modules())
    torch.testing.assert_close(network.state_dict(), expected_state, rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in network.parameters())


def test_weight_changes_affect_later_calls(tmp_path):
    detector = dl.load_detector(write_model(tmp_path))
    batch = torch.rand(1, 3, 32, 32)
    original_objectness = detector(batch).objectness
    detector.network.layers[0].conv.weight.data *= -1
    assert not torch.allclose(detector(batch).objectness, original_objectness)


@pytest.mark.parametrize("channel_count", [1, 3])
def test_randomise_recomputes_batch_norm_statistics(tmp_path, channel_count):
    cfg_text = SMALL_CFG.replace("channels=3", f"channels={channel_count}")
    detector = dl.load_detector(write_model(tmp_path, cfg_text))

    randomised_detector = evaluation.randomise(detector, create_noise_image(), ["0"])

    original_mean = detector.layer(0).norm.running_mean
    assert not torch.equal(randomised_detector.layer(0).norm.running_mean, original_mean)


def test_repeated_class_name_gets_a_number(tmp_path):
    cfg_path = write_model(tmp_path, names=["mouse", "mouse"])
    assert dl.load_detector(cfg_path).class_names == ["mouse", "mouse (2)"]
