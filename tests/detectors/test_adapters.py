"""Properties that every kind of detector must have."""

import copy
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

import drise_lit as dl
from drise_lit import evaluation
from drise_lit.detectors import check_detector
from drise_lit.detectors.runtime.engine import Engine
from drise_lit.saliency import Scorer
from tests.detectors.models import (
    IMAGE,
    RAW_YOLO_OPTIONS,
    RawYolo,
    create_huggingface_model,
    create_one_stage_model,
    create_rcnn,
    create_ultralytics_model,
)
from tests.fakes import RegionDetector, write_model


def create_huggingface_detector(architecture):
    model, processor = create_huggingface_model(architecture)
    return dl.load_detector(model, processor=processor)


def create_end_to_end_detector(directory):
    return dl.load_detector(create_ultralytics_model(directory, end2end=True), end2end=True)


def create_constant_detector(score):
    result = {"boxes": [[8, 8, 40, 40]], "scores": [score], "labels": [0]}
    return dl.load_detector(lambda image: result, class_names=["cat"], takes="image")


# Each takes a temporary directory, and returns something that `load_detector` accepts.
MODEL_FACTORIES = {
    "darknet": write_model,
    "faster r-cnn": lambda _: create_rcnn(),
    "retinanet": lambda _: create_one_stage_model(),
    "softmax detr": lambda _: create_huggingface_detector("Detr"),
    "sigmoid detr": lambda _: create_huggingface_detector("ConditionalDetr"),
    "yolo": create_ultralytics_model,
    "end-to-end yolo": create_end_to_end_detector,
    "function": lambda _: dl.load_detector(RawYolo(), layer="body", **RAW_YOLO_OPTIONS),
}


@pytest.fixture(params=MODEL_FACTORIES)
def detector(request, tmp_path):
    return dl.load_detector(MODEL_FACTORIES[request.param](tmp_path))


@pytest.fixture(scope="module")
def scheduler_address():
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    # One worker in this process, but over TCP, so that the model is pickled as for a remote one.
    with distributed.LocalCluster(
        n_workers=1,
        processes=False,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        protocol="tcp",
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def image_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("drise_lit.studies.runner.write_report", lambda *_: None)  # slow to render
    directory = tmp_path / "images"
    directory.mkdir()
    IMAGE.save(directory / "a.png")
    IMAGE.rotate(90, expand=True).save(directory / "b.png")
    return directory


def get_top_detections(detector, count=2):
    return dl.detect(detector, IMAGE, threshold=0.02)[:count]


def get_attribute_ids(network):
    """Return the identity of every object that running `network` could replace."""
    attributes = []
    for parameter in network.parameters():
        attributes += [parameter, parameter.grad, parameter.requires_grad, parameter.dtype]
    for module in network.modules():
        hook_count = len(module._forward_hooks)  # noqa: SLF001 (PyTorch has no public accessor)
        attributes += [module.training, hook_count, *vars(module).values()]
    return [id(attribute) for attribute in attributes]


def test_adapter_passes_check_detector(detector):
    assert check_detector(detector, IMAGE, get_top_detections(detector)[0]) == []


def test_model_in_training_mode_gives_same_maps_and_is_unchanged(detector):
    network = detector.network
    targets = get_top_detections(detector)

    def compute_maps():
        drise_maps = dl.explain(detector, IMAGE, targets, masks=8).centred
        gradcam_maps = dl.explain(detector, IMAGE, targets, method="gradcam-modified").maps
        return np.stack([drise_maps, gradcam_maps])

    expected_maps = compute_maps()
    assert expected_maps[0].any()
    assert expected_maps[1].any()
    network.train()
    first_parameter, *_, last_parameter = network.parameters()
    first_parameter.requires_grad_(False)
    last_parameter.grad = torch.ones_like(last_parameter)
    expected_attribute_ids = get_attribute_ids(network)
    expected_state = copy.deepcopy(network.state_dict())

    assert np.array_equal(compute_maps(), expected_maps)
    reduced_precision_engine = Engine(detector, torch.bfloat16)
    reduced_precision_engine(detector.prepare(IMAGE)[0][None])

    assert get_attribute_ids(network) == expected_attribute_ids
    assert (last_parameter.grad == 1).all()
    torch.testing.assert_close(network.state_dict(), expected_state, rtol=0, atol=0)
    first_parameter.data *= -1  # further training must affect the detections
    assert get_top_detections(detector) != targets


def test_gradient_map_matches_derivative_of_class_logit(detector):
    (target,) = get_top_detections(detector, 1)
    scorer = Scorer(detector, IMAGE)
    scorer.aim([target])
    _, (proposal_index,) = scorer.closest_proposals()
    class_index = int(scorer.classes)

    def compute_logit(batch):
        return detector.class_logits(batch)[0, proposal_index, class_index]

    pixels = scorer.pixels.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(compute_logit(pixels), pixels)
    expected_map = gradient[0, :, *scorer.frame.window].abs().amax(dim=0).numpy()
    actual_map = dl.explain(detector, IMAGE, target, method="gradient").maps[0]
    assert expected_map.shape == scorer.frame.window_size[::-1]
    assert actual_map.mean() == pytest.approx(expected_map.mean(), rel=0.1)

    # A small step along the gradient must raise the logit by the first-order prediction.
    expected_increase = 0.003
    step = expected_increase * gradient / gradient.square().sum()
    with torch.no_grad():
        actual_increase = compute_logit(pixels + step) - compute_logit(pixels)
    assert actual_increase.item() == pytest.approx(expected_increase, rel=0.3)


def test_randomise_changes_every_parameter_of_a_copy(detector):
    original_parameters = copy.deepcopy(dict(detector.network.named_parameters()))

    randomised_detector = evaluation.randomise(detector, IMAGE, list(detector.stages()))

    for name, parameter in randomised_detector.network.named_parameters():
        is_fixed = "dfl" in name
        is_constant = len(original_parameters[name].unique()) == 1  # shuffling cannot change it
        if not is_fixed and not is_constant:
            assert not torch.equal(parameter, original_parameters[name]), name
    current_parameters = dict(detector.network.named_parameters())
    torch.testing.assert_close(current_parameters, original_parameters, rtol=0, atol=0)


def test_randomised_model_gives_finite_and_different_maps(detector):
    last_stage = list(detector.stages())[-1]
    check = evaluation.sanity_check(
        detector,
        IMAGE,
        get_top_detections(detector),
        methods=["drise", "gradient"],
        stages=[last_stage],
        masks=8,
    )
    trained_maps, repeated_maps, randomised_maps = (
        maps["gradient"] for maps in check.maps.values()
    )
    assert np.array_equal(trained_maps, repeated_maps)
    assert np.abs(randomised_maps - trained_maps).max() > trained_maps.max() / 10
    assert all(np.isfinite(maps).all() for maps in check.maps[last_stage].values())


def test_study_resumed_on_cluster_matches_local_study(
    detector, image_directory, tmp_path, scheduler_address
):
    top_scores = [dl.detect(detector, path, 0.02)[0].score for path in image_directory.iterdir()]
    run_study = partial(
        dl.study,
        detector,
        image_directory,
        methods=["drise", "gradcam"],
        metrics=[],
        masks=8,
        threshold=min(top_scores) - 1e-3,
    )
    expected_metrics = run_study(tmp_path / "local").metrics()
    assert expected_metrics["photo"].nunique() == 2

    run_study(tmp_path / "resumed", limit=1)
    actual_metrics = run_study(tmp_path / "resumed", scheduler=scheduler_address).metrics()

    pd.testing.assert_frame_equal(actual_metrics, expected_metrics, atol=1e-5)


@pytest.mark.parametrize(
    ("create_original_model", "create_other_model"),
    [
        (partial(create_constant_detector, 0.9), partial(create_constant_detector, 0.8)),
        (partial(create_constant_detector, 0.1), partial(create_constant_detector, 0.8)),
        (partial(RegionDetector, [(8, 8, 40, 40)]), partial(RegionDetector, [(8, 20, 40, 40)])),
        (create_rcnn, partial(create_rcnn, seed=1)),
        (create_rcnn, partial(create_rcnn, image_mean=[0, 0, 0])),
    ],
)
def test_study_rejects_different_model_with_same_name(
    create_original_model, create_other_model, image_directory, tmp_path
):
    run_study = partial(
        dl.study,
        images=image_directory,
        out=tmp_path / "out",
        methods=["blob"],
        metrics=[],
        threshold=0.2,
    )
    run_study(create_original_model(), limit=1)
    with pytest.raises(dl.InputError, match="holds a study"):
        run_study(create_other_model())
    assert run_study(create_original_model()).counts()["images"] == 2


def test_cluster_study_rejects_unpicklable_function(image_directory, tmp_path, scheduler_address):
    lock = threading.Lock()

    def detect_nothing(image):
        with lock:
            return None

    detector = dl.load_detector(detect_nothing, class_names=["cat"], takes="image")
    with pytest.raises(dl.InputError, match="cannot be sent to the workers"):
        dl.study(detector, image_directory, tmp_path / "out", scheduler=scheduler_address)


def test_network_option_exposes_module_that_function_calls():
    network = RawYolo().train()
    detector = dl.load_detector(lambda batch: network(batch), network=network, **RAW_YOLO_OPTIONS)
    assert check_detector(detector, IMAGE) == []
    assert network.training

    targets = get_top_detections(detector)
    explain = partial(dl.explain, detector, IMAGE, targets, method="gradcam-modified")
    assert explain(layer="body.3").maps.any()
    with pytest.raises(dl.InputError, match="no layer 'bodi'. The closest names are body"):
        explain(layer="bodi")
    with pytest.raises(dl.InputError, match="the module itself"):
        evaluation.randomise(detector, IMAGE, ["head"])


def test_gradcam_rejects_layer_without_feature_map():
    model = create_rcnn()
    targets = get_top_detections(model)
    with pytest.raises(dl.InputError, match="gives no map"):
        dl.explain(model, IMAGE, targets, method="gradcam", layer="roi_heads.box_head")
