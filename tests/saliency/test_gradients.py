import numpy as np
import pytest
import torch

import drise_lit as dl
from drise_lit.saliency.gradients import compute_cam
from tests.fakes import (
    RegionDetector,
    create_fixed_detector,
    create_noise_image,
    create_white_image,
    format_conv_section,
    format_head_section,
    format_net_section,
    write_model,
)

RED = np.array([[1, 0.2], [0.6, 0]])
GREEN = np.array([[0.4, 1], [0.2, 0]])
IMAGE = np.kron(np.dstack([RED, GREEN, 0 * RED]), np.ones((2, 2, 1)))
TOP_LEFT = dl.Target((0, 0, 2, 2), "cat")
TOP_RIGHT = dl.Target((2, 0, 4, 2), "cat")
UPSAMPLING_MATRIX = np.array([[1, 0], [0.75, 0.25], [0.25, 0.75], [0, 1]])  # bilinear, 2 to 4


class ChannelsLastModel(torch.nn.Module):
    """Its score is the brightness of 2 x 2 cells, which `block` outputs with channels last."""

    def __init__(self, channel_count=24, head_behaviour=None):
        super().__init__()
        self.patch = torch.nn.Conv2d(3, channel_count, 8, 8, bias=False)
        torch.nn.init.constant_(self.patch.weight, 1 / 192)
        self.block = torch.nn.Identity()
        self.head_behaviour = head_behaviour
        with torch.inference_mode():
            self.cached_factor = torch.ones(1)

    def forward(self, batch):
        cells = self.block(self.patch(batch).permute(0, 2, 3, 1))
        if self.head_behaviour == "detach":
            cells = cells.detach() + 0 * self.patch.weight.sum()
        scores = cells[:, 1:3, 5:7].mean((1, 2, 3)).view(-1, 1, 1).sigmoid()
        if self.head_behaviour == "in place":
            scores *= 0.9
        elif self.head_behaviour == "cache":
            scores = scores * self.cached_factor
        elif self.head_behaviour == "numpy":
            scores.numpy()
        boxes = batch.new_tensor([40, 8, 56, 24]).expand(len(batch), 1, 4)
        return {"boxes": boxes, "scores": scores}


def explain_channels_last_model(method="gradcam-modified", width=64, **model_options):
    model = ChannelsLastModel(**model_options)
    detector = dl.load_detector(model, class_names=["cat"], layer="block")
    return dl.explain(detector, create_white_image(width), method=method)


@pytest.mark.parametrize(
    ("method", "expected_cells"),
    [("gradcam", [[1.6 / 4, 0], [1 / 4, 0]]), ("gradcam-modified", [[1.6, 0], [0, 0]])],
)
def test_gradcam_of_a_fixed_network(tmp_path, method, expected_cells):
    result = dl.explain(create_fixed_detector(tmp_path), IMAGE, TOP_LEFT, method=method)
    expected = UPSAMPLING_MATRIX @ np.array(expected_cells) @ UPSAMPLING_MATRIX.T
    np.testing.assert_allclose(result.maps[0], expected, atol=1e-6)


def test_gradient_of_a_fixed_network_in_inference_mode(tmp_path):
    detector = create_fixed_detector(tmp_path)
    expected = np.zeros((2, 4, 4))
    expected[0, 0, 0] = 2
    expected[1, 0, 2] = 2
    with torch.inference_mode():
        result = dl.explain(detector, IMAGE, [TOP_LEFT, TOP_RIGHT], method="gradient")
    np.testing.assert_allclose(result.maps, expected)


def test_zero_map_gets_a_note(tmp_path):
    detector = create_fixed_detector(tmp_path)
    result = dl.explain(detector, IMAGE, TOP_RIGHT, method="gradcam-modified")
    assert result.notes == ["no evidence: the map is zero everywhere"]


def test_opposite_gradients_cancel_only_in_plain_gradcam():
    activations = torch.tensor([[[2.0, 3]]])
    gradients = torch.tensor([[[1.0, -1]]])
    assert compute_cam(activations, gradients).tolist() == [[0, 0]]
    assert compute_cam(activations, gradients, modified=True).tolist() == [[2, 0]]


def test_each_head_uses_its_own_layer_unless_one_is_given(tmp_path):
    first_branch = 3 * format_conv_section(8, stride=2) + format_head_section()
    second_branch = "[route]\nlayers=1\n" + format_conv_section(8) + format_head_section()
    cfg_text = format_net_section() + first_branch + second_branch
    detector = dl.load_detector(write_model(tmp_path, cfg_text))

    def get_used_layers(layer):
        image = create_noise_image()
        result = dl.explain(detector, image, threshold=0.1, method="gradcam", layer=layer)
        return set(result.settings["layers"])

    assert [detector.layer_feeding(index) for index in (0, 15, 16, 79)] == [2, 2, 6, 6]
    assert get_used_layers(None) == {2, 6}
    assert get_used_layers(1) == {1}
    for module in detector.network.modules():
        assert not module._forward_hooks  # noqa: SLF001 (PyTorch has no public list of hooks)
    with pytest.raises(dl.InputError, match="no feature layer 4"):
        get_used_layers(4)


def test_target_without_a_proposal_is_rejected(tmp_path):
    target = dl.Target((0, 0, 4, 4), "cat")
    with pytest.raises(dl.InputError, match="proposes no 'cat'.*D-RISE can"):
        dl.explain(create_fixed_detector(tmp_path), IMAGE, target, method="gradcam")


def test_black_box_detector_is_rejected():
    with pytest.raises(dl.InputError, match="black box"):
        dl.explain(RegionDetector([(8, 8, 40, 40)]), create_white_image(), method="gradient")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"channel_count": 8},
        {"width": 96},
        {"head_behaviour": "in place"},
        {"head_behaviour": "cache"},
        {"head_behaviour": "in place", "method": "gradient"},
    ],
    ids=str,
)
def test_map_covers_only_the_cells_that_the_head_uses(options):
    (saliency,) = explain_channels_last_model(**options).maps
    assert saliency.sum() > 0
    assert saliency[4:28, 36:60].sum() == pytest.approx(saliency.sum())


@pytest.mark.parametrize(
    ("head_behaviour", "expected_message"), [("detach", "detaches"), ("numpy", "needs gradients")]
)
def test_head_that_blocks_the_gradient_is_reported(head_behaviour, expected_message):
    with pytest.raises(dl.InputError, match=expected_message):
        explain_channels_last_model(head_behaviour=head_behaviour)
