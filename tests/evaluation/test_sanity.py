import numpy as np
import pytest
import torch
from skimage import data

import drise_lit as dl
from drise_lit.evaluation import compare_maps, randomise, sanity_check
from tests.fakes import (
    RegionDetector,
    create_fixed_detector,
    create_noise_image,
    create_white_image,
    write_model,
)


def test_compare_maps_returns_rank_correlation_and_ssim():
    saliency = np.arange(64.0).reshape(8, 8)
    assert compare_maps(saliency, 3 * saliency + 1) == pytest.approx((1, 1))
    rank_correlation, _ = compare_maps(saliency, -(saliency**3))
    assert rank_correlation == pytest.approx(-1)
    assert np.isnan(compare_maps(saliency, np.zeros_like(saliency))).all()
    assert np.isnan(compare_maps(saliency, np.full_like(saliency, np.nan))).all()


def test_randomise_changes_only_selected_stage_of_copy(tmp_path):
    detector = dl.load_detector(write_model(tmp_path))
    original_state = {name: value.clone() for name, value in detector.network.state_dict().items()}
    assert list(detector.stages()) == ["heads", "2", "1", "0"]

    randomised_state = randomise(detector, create_noise_image(), ["1"]).network.state_dict()
    changed_layers = {
        name.split(".")[1]
        for name, value in original_state.items()
        if not torch.equal(value, randomised_state[name])
    }
    assert changed_layers == {"1"}
    for name, value in detector.network.state_dict().items():
        assert torch.equal(original_state[name], value)


def test_randomised_deep_network_has_no_vanishing_or_exploding_logits(require_assets):
    require_assets(
        "darknet/yolo-fastest-1.1.cfg", "darknet/yolo-fastest-1.1.weights", "darknet/coco.names"
    )
    detector = dl.load_detector("yolo-fastest", size=160)
    image = dl.load_image(data.coffee())
    model = randomise(detector, image, list(detector.stages()))
    pixels, _ = detector.prepare(image)
    logits = model.class_logits(torch.stack([pixels, pixels.flip(2)]))
    assert 0.05 < (logits[0] - logits[1]).std() < 20


@pytest.mark.parametrize("cascade", [True, False])
def test_randomisation_changes_only_model_dependent_maps(tmp_path, cascade):
    detector = dl.load_detector(write_model(tmp_path))
    image = create_noise_image()
    targets = dl.detect(detector, image, 0.1)[:3]
    check = sanity_check(detector, image, targets, stages=["heads", "0"], cascade=cascade)

    correlations = check.table.groupby(["method", "stage"])["spearman"].mean()
    assert correlations["edges"].tolist() == pytest.approx([1, 1, 1])
    assert correlations["gradient", "none"] == pytest.approx(1)
    assert correlations["gradient", "0"] < 0.999
    assert correlations["drise", "0"] < correlations["drise", "none"] < 1

    # D-RISE uses the paper's masks by default.
    expected = dl.explain(detector, image, targets, map_side=32, grid=16, p=0.5, fill="black")
    np.testing.assert_allclose(check.maps["trained"]["drise"], expected.centred, atol=1e-6)


def test_gradients_keep_trained_proposal_and_constant_maps_are_flagged(tmp_path):
    detector = create_fixed_detector(tmp_path)
    detector.input_size = 8, 8
    green_image = np.zeros((8, 8, 3)) + [0, 1, 0]
    targets = [dl.Target((4, 2, 6, 4), "cat")]
    check = sanity_check(detector, green_image, targets, methods=["gradient", "gradcam"])

    assert len(check.maps) == 4
    for maps_by_method in check.maps.values():
        nonzero_pixels = np.argwhere(maps_by_method["gradient"][0])
        assert nonzero_pixels.tolist() == [[2, 4]]
    constant_fractions = check.table.groupby("method")["constant"].mean()
    assert constant_fractions.to_dict() == {"gradcam": 1, "gradient": 0}


def test_sanity_check_rejects_black_box_detector():
    with pytest.raises(dl.InputError, match="black box"):
        sanity_check(RegionDetector([(8, 8, 40, 40)]), create_white_image())


def test_sanity_check_rejects_unknown_stage(tmp_path):
    detector = dl.load_detector(write_model(tmp_path))
    with pytest.raises(dl.InputError, match="stage must be one of.*'9'"):
        sanity_check(detector, create_noise_image(), stages=[9])
