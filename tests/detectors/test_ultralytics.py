import os
import subprocess
import sys

import pytest
import torch

import drise_lit as dl
from tests.detectors.models import (
    IMAGE,
    assert_matches_ultralytics_result,
    create_ultralytics_model,
)

OFFLINE_IMPORT_PROGRAM = """
import os, socket, numpy, PIL.Image, drise_lit.detectors

def get_process_state():
    return dict(os.environ), numpy.get_printoptions(), PIL.Image.open

dns_queries = []
socket.getaddrinfo = lambda *arguments: dns_queries.append(arguments)
expected_state = get_process_state()

import drise_lit.detectors.adapters.ultralytics
from ultralytics.utils import AUTOINSTALL, ONLINE

assert not AUTOINSTALL
assert not ONLINE
assert not dns_queries
assert get_process_state() == expected_state
"""


@pytest.mark.parametrize("image", [IMAGE, IMAGE.resize((70, 160))], ids=["wide", "tall"])
@pytest.mark.parametrize(
    ("head", "has_end2end_head", "end2end", "class_count"),
    [
        ("Detect", False, False, 1),
        ("Detect", False, False, 200),
        ("Detect", True, False, 3),
        ("Detect", True, True, 1),
        ("Segment", False, False, 3),
        ("RTDETRDecoder", False, False, 1),
    ],
)
def test_detections_match_predict(tmp_path, image, head, has_end2end_head, end2end, class_count):
    model = create_ultralytics_model(tmp_path, head, has_end2end_head, class_count)
    threshold = 0.001 if head == "RTDETRDecoder" else 0.5
    detections = dl.detect(dl.load_detector(model, end2end=end2end), image, threshold)
    nms = False if end2end else None
    (expected_result,) = model.predict(image, conf=threshold, verbose=False, nms=nms)
    assert_matches_ultralytics_result(detections, expected_result, image)


@pytest.fixture
def saved_model(tmp_path):
    """A model that is also stored as `best.pt` in `tmp_path`."""
    model = create_ultralytics_model(tmp_path)
    model.model.half().float()  # the file stores 16-bit weights
    model.ckpt = {"train_args": {"imgsz": 96}}
    model.save(tmp_path / "best.pt")
    return model


def test_file_gives_same_detections_as_model(saved_model, tmp_path):
    expected_detections = dl.detect(saved_model, IMAGE)
    assert expected_detections
    assert dl.detect(f"ultralytics:{tmp_path}/best.pt", IMAGE) == expected_detections


def test_invalid_file_is_rejected(saved_model, tmp_path):
    saved_model.save(tmp_path / "yolov5n.pt")
    (tmp_path / "partial.pt").write_bytes((tmp_path / "best.pt").read_bytes()[:999])
    for file_name, expected_message in [
        ("partial.pt", "truncated"),
        ("absent.pt", "not downloaded"),
        ("yolov5n.pt", "rename"),
    ]:
        with pytest.raises(dl.InputError, match=expected_message):
            dl.load_detector(f"ultralytics:{tmp_path}/{file_name}")


def test_end2end_option_requires_end_to_end_head(tmp_path):
    model = create_ultralytics_model(tmp_path)
    with pytest.raises(dl.InputError, match="no end-to-end head"):
        dl.load_detector(model, end2end=True)


def test_oriented_box_model_is_rejected(tmp_path):
    model = create_ultralytics_model(tmp_path, "OBB")
    with pytest.raises(dl.InputError, match="axis-aligned boxes"):
        dl.load_detector(model)


def test_prompt_free_model_is_rejected(tmp_path):
    model = create_ultralytics_model(tmp_path)
    model.model.model[-1].lrpc = torch.nn.ModuleList()  # YOLOE's `set_vocab` adds this attribute
    with pytest.raises(dl.InputError, match="prompt-free"):
        dl.load_detector(model)


def test_fused_end_to_end_model_uses_remaining_head(tmp_path):
    model = create_ultralytics_model(tmp_path, end2end=True)
    unfused_detections = dl.detect(dl.load_detector(model, end2end=True), IMAGE)
    expected_scores = [detection.score for detection in unfused_detections]
    assert expected_scores
    model.model.end2end = True
    model.model.fuse(verbose=False)
    actual_scores = [detection.score for detection in dl.detect(model, IMAGE)]
    assert actual_scores == pytest.approx(expected_scores, abs=1e-4)


def test_import_stays_offline_and_keeps_process_state(tmp_path):
    pytest.importorskip("drise_lit.detectors.adapters.ultralytics", exc_type=ImportError)
    environment = {key: value for key, value in os.environ.items() if not key.startswith("YOLO")}
    environment["YOLO_CONFIG_DIR"] = str(tmp_path)
    subprocess.run([sys.executable, "-c", OFFLINE_IMPORT_PROGRAM], check=True, env=environment)


@pytest.mark.parametrize("head", ["Detect", "RTDETRDecoder"])
def test_gradcam_is_unaffected_by_earlier_call_in_inference_mode(tmp_path, head):
    unused_model = create_ultralytics_model(tmp_path, head)
    used_model = create_ultralytics_model(tmp_path, head)
    with torch.inference_mode():
        used_model.model(torch.zeros(1, 3, 96, 96))
    target = dl.detect(unused_model, IMAGE, 0)[0]
    options = {"method": "gradcam", "proposals": [0]}
    expected_maps = dl.explain(unused_model, IMAGE, target, **options).maps
    actual_maps = dl.explain(used_model, IMAGE, target, **options).maps
    assert (actual_maps == expected_maps).all()
