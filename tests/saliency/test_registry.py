from functools import partial, wraps

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import drise_lit as dl
from drise_lit import evaluation
from drise_lit.saliency import METHODS, Saliency, Scorer
from drise_lit.saliency.registry import resolve_methods
from tests.fakes import RegionDetector, create_white_image

BOX = (16, 20, 32, 40)


def mark_corner(detector, image, targets, level=1.0):
    return [[[0, level], [0, 0]]] * len(targets)


def explain_with(method, **settings):
    return dl.explain(RegionDetector([BOX]), create_white_image(), method=method, **settings)


def test_function_gives_its_name_and_its_maps_cover_the_image():
    result = explain_with(mark_corner)
    assert result.settings["method"] == "mark_corner"
    assert result.maps.shape == (1, 64, 64)
    assert (result.maps[0, :16, 48:] == 1).all()
    assert not result.maps[0, 48:].any()
    assert result.scores.tolist() == [1]
    assert np.isnan(result.reliability).all()


@pytest.mark.parametrize(
    ("method", "expected_name", "expected_peak"),
    [
        (dl.Method(mark_corner, level=3), "mark_corner:level=3", 3),
        (dl.Method(mark_corner, "custom", level=3), "custom", 3),
        (partial(mark_corner, level=2), "mark_corner:level=2", 2),
    ],
)
def test_method_settings_override_those_of_the_call(method, expected_name, expected_peak):
    result = explain_with(method, level=9)
    assert result.settings["method"] == expected_name
    assert result.maps.max() == expected_peak


def test_function_gets_the_call_settings_that_it_takes():
    assert explain_with(mark_corner, level=9, masks=50).maps.max() == 9


@pytest.mark.parametrize(
    "method", ["drise:grid=8,masks=60", partial(METHODS["drise"], grid=8, masks=60)]
)
def test_built_in_method_takes_bound_settings(method):
    expected = explain_with("drise", grid=8, masks=60).maps
    assert np.array_equal(explain_with(method).maps, expected)


@pytest.mark.parametrize(
    "layers",
    [
        ["backbone.body.layer4.1", "backbone.body.layer4.2"],
        ["0.1", "0.10"],
        ["1e3", "1000"],
    ],
)
def test_different_layers_give_different_method_names(layers):
    expected_names = [f"gradcam:layer={layer}" for layer in layers]
    assert [method.name for method in resolve_methods(expected_names)] == expected_names


@pytest.mark.parametrize(
    ("text", "expected_settings"),
    [
        ("gradcam:layer=0.10", {"layer": "0.10"}),
        ("gradcam:layer=11", {"layer": 11}),
        ("gradcam:layer='11'", {"layer": "11"}),
        ("gradcam:layer=None", {"layer": None}),
        ("drise:p=0.10, fill=mean", {"p": 0.1, "fill": "mean"}),
        ("drise:reduce_precision=false", {"reduce_precision": False}),
    ],
)
def test_setting_is_parsed_as_the_type_of_its_parameter(text, expected_settings):
    assert dl.Method(text).settings == expected_settings


def test_method_name_has_no_memory_address():
    assert dl.Method(mark_corner, level=object()).name == "mark_corner:level=<object object at 0x"


def test_wrapper_does_not_inherit_the_traits_of_drise():
    @wraps(METHODS["drise"])
    def wrapper(detector, image, targets):
        return mark_corner(detector, image, targets)

    inputs = (RegionDetector([BOX]), create_white_image(), [dl.Target(BOX, "cat")])
    assert len(dl.Method("drise").start_runs(*inputs)) == 1
    assert dl.Method(wrapper).start_runs(*inputs) == []


@pytest.mark.parametrize("name", ["drise", "drise-paper"])
def test_drise_returns_no_maps_for_no_targets(name):
    assert METHODS[name](RegionDetector([BOX]), create_white_image(), []).maps == []


def test_registered_function_is_selected_by_name(monkeypatch):
    monkeypatch.setitem(METHODS, "corner", mark_corner)
    assert np.array_equal(explain_with("corner").maps, explain_with(mark_corner).maps)


def test_renamed_paper_method_is_still_drawn_around_its_median():
    result = explain_with(dl.Method("drise-paper", "published", masks=200))
    assert result.panels()[0].zero == np.median(result.maps)


@pytest.mark.parametrize(
    ("output", "expected_message"),
    [
        (None, "got None"),
        ([], "got 0"),
        (np.ones((8, 8)), r"got 8 of shape \(8,\)"),
        (np.ones((1, 3, 8, 8)), r"shape \(3, 8, 8\)"),
        (np.ones((2, 8, 8)), "got 2"),
        (np.ones((1, 0, 8)), r"shape \(0, 8\)"),
        ([[["a"]]], r"got \[\[\['a'"),
        (np.full((1, 8, 8), np.nan), "NaN"),
        (torch.full((1, 8, 8), torch.inf), "infinite"),
        (Saliency(np.ones((1, 8, 8)), reliability=[1, 1]), "one reliability"),
        (Saliency(np.ones((1, 8, 8)), notes=["", ""]), "one note"),
    ],
)
def test_invalid_output_is_rejected_with_the_method_name(output, expected_message):
    def return_output(detector, image, targets):
        return output

    with pytest.raises(dl.InputError, match=f"method return_output .*{expected_message}"):
        explain_with(return_output)


def test_too_few_details_are_rejected():
    def return_one_detail(detector, image, targets):
        return Saliency(np.ones((2, 8, 8)), details=[{"level": 1}])

    targets = [dl.Target(BOX, "cat"), dl.Target(BOX, "dog")]
    with pytest.raises(dl.InputError, match="details for each of the 2 targets; got 1"):
        explain_with(return_one_detail, targets=targets)


@pytest.mark.parametrize(
    ("methods", "settings", "expected_message"),
    [
        ([lambda *_: 1, lambda *_: 2], {}, "Two methods are called <lambda>"),
        (["drise:gird=8"], {}, "no setting gird"),
        (["drise:seed=None"], {}, "seed must be"),
        (["drise:aspect=None"], {}, "aspect must be"),
        (["drise:grid=0"], {}, "grid must be"),
        ([mark_corner], {"levle": 2}, "levle is not a setting of mark_corner"),
    ],
)
def test_invalid_method_list_is_rejected(methods, settings, expected_message):
    with pytest.raises(dl.InputError, match=expected_message):
        resolve_methods(methods, **settings)


def test_method_cannot_modify_the_callers_image():
    def overwrite_image(detector, image, targets):
        image.paste("black", (0, 0, 64, 64))
        return mark_corner(detector, image, targets)

    assert explain_with(overwrite_image).image.min() == 255


@given(st.lists(st.tuples(st.integers(1, 90), st.integers(1, 90)), min_size=1, max_size=3))
def test_maps_of_any_size_keep_their_values(shapes):
    levels = np.arange(1.0, len(shapes) + 1).tolist()
    maps = [
        torch.full(shape, level, requires_grad=True)
        for shape, level in zip(shapes, levels, strict=True)
    ]
    targets = [dl.Target((2, 2, 9, 9), "a")] * len(maps)
    result = dl.Explanation.from_maps(maps, create_white_image(40, 30), targets)
    assert result.maps.shape == (len(maps), 30, 40)
    for values, level in zip(result.maps, levels, strict=True):
        assert np.allclose(values, level)


def test_external_maps_are_saved_plotted_and_evaluated(tmp_path):
    detector = RegionDetector([BOX])
    image = create_white_image()
    exact_maps = np.zeros((1, 64, 64), bool)
    exact_maps[0, 20:40, 16:32] = True
    path = tmp_path / "explanation.npz"
    dl.Explanation.from_maps(exact_maps, image, dl.detect(detector, image), "exact").save(path)

    result = dl.Explanation.load(path)
    assert result.plot().axes[0].get_title() == "cat 1.00"
    assert "exact" in str(result)
    (curves,) = evaluation.deletion_and_insertion(detector, image, [result])
    assert evaluation.area_under(curves[0, 0]) == pytest.approx(320 / 4096 / 2, abs=0.002)


def test_sanity_check_takes_user_functions():
    def map_objectness(detector, image, targets):
        pixels, _ = detector.prepare(image)
        objectness = detector(pixels[None]).objectness[0, :192].view(8, 8, 3)
        return [objectness.amax(dim=2)] * len(targets)

    methods = {"model-dependent": map_objectness, "constant": mark_corner}
    check = evaluation.sanity_check("street-yolo", dl.sample_scene(), methods=methods, stages=["0"])
    correlations = check.table.query("stage == '0'").groupby("method")["spearman"].max()
    assert correlations["model-dependent"] < 0.5
    assert correlations["constant"] == pytest.approx(1)


def test_study_takes_a_method_from_the_grad_cam_package(tmp_path):
    from pytorch_grad_cam import GradCAM

    class LogitModel(torch.nn.Module):
        def __init__(self, detector):
            super().__init__()
            self.network = detector.network
            self.forward = detector.class_logits

    def run_package(detector, image, targets):
        scorer = Scorer(detector, image, "cpu", targets=targets)
        _, proposal_indices = scorer.closest_proposals()
        maps = []
        with GradCAM(LogitModel(detector), [detector.layer(11)]) as cam:
            for index in zip(proposal_indices, scorer.classes, strict=True):
                (values,) = cam(scorer.pixels, [lambda logits, index=index: logits[index]])
                maps.append(values[scorer.frame.window])
        return maps

    methods = ["drise", "drise:grid=32", run_package, "gradcam:layer=11"]
    study = dl.study("street-yolo", "scenes:1", tmp_path, methods=methods, masks=100)
    table = pd.read_csv(tmp_path / "metrics.csv")
    expected_names = ["drise", "drise:grid=32", "run_package", "gradcam:layer=11"]
    assert table["method"][:4].tolist() == expected_names
    assert table["insertion"].notna().all()

    image_name = table["photo"][0]
    expected_maps = study.explanation(image_name, "run_package").maps
    actual_maps = study.explanation(image_name, "gradcam:layer=11").maps
    for expected, actual in zip(expected_maps, actual_maps, strict=True):
        if actual.any():
            assert np.corrcoef(expected.ravel(), actual.ravel())[0, 1] > 0.999


def test_detector_class_sets_its_own_suppression_threshold():
    detector = RegionDetector([(10, 10, 30, 30), (15, 10, 35, 30)])  # an IoU of 0.6
    assert len(dl.detect(detector, create_white_image())) == 1
    detector.overlap = 0.7
    assert len(dl.detect(detector, create_white_image())) == 2
