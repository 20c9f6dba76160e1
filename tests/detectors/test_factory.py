import sys
from pathlib import Path

import pooch
import pytest

import drise_lit as dl
from drise_lit.detectors.factory import DOWNLOADABLE_MODELS
from tests.fakes import create_white_image


def test_load_detector_hashes_weights_once(require_assets, monkeypatch):
    stem = DOWNLOADABLE_MODELS["yolo-fastest"]
    weights_path, _, _ = require_assets(f"{stem}.weights", f"{stem}.cfg", "darknet/coco.names")
    hashed_paths = []
    original_file_hash = pooch.file_hash

    def record_file_hash(path):
        hashed_paths.append(Path(path))
        return original_file_hash(path)

    monkeypatch.setattr(pooch, "file_hash", record_file_hash)
    dl.load_detector("yolo-fastest")
    assert hashed_paths.count(weights_path) == 1


def test_unknown_model_error_lists_valid_names():
    with pytest.raises(dl.InputError, match="Unknown model 'yolo'.*yolov3-tiny"):
        dl.load_detector("yolo")


@pytest.mark.parametrize(
    ("model", "package", "adapter_module", "extra"),
    [
        ("hf:a/b", "transformers", "huggingface", "huggingface"),
        ("ultralytics:a.pt", "cv2", "ultralytics", "ultralytics"),
    ],
)
def test_missing_extra_error_gives_install_command(
    monkeypatch, model, package, adapter_module, extra
):
    module_name = f"drise_lit.detectors.adapters.{adapter_module}"
    monkeypatch.delitem(sys.modules, module_name, raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(dl.UnavailableError, match=rf'{package}.*pip install ".\[{extra}\]"'):
        dl.explain(model, create_white_image())
