import pytest
import torch

import drise_lit as dl
from drise_lit.detectors import Proposals
from drise_lit.detectors.runtime import engine
from drise_lit.saliency import Scorer
from tests.fakes import RegionDetector, create_white_image

BOX = (8, 20, 24, 40)


class FaultyDetector(RegionDetector):
    """Applies `transform` to its objectness: always, or only in reduced precision."""

    def __init__(self, transform, always=False):
        super().__init__([BOX])
        self.transform = transform
        self.always = always

    def __call__(self, batch):
        proposals = super().__call__(batch)
        if self.always or torch.is_autocast_enabled("cpu"):
            return proposals._replace(objectness=self.transform(proposals.objectness))
        return proposals


class EmptyDetector(RegionDetector):
    def __call__(self, batch):
        return Proposals(*(tensor[:, :0] for tensor in super().__call__(batch)))


def create_scorer(detector, image=None):
    return Scorer(detector, image or create_white_image(), "cpu", targets=[dl.Target(BOX, "cat")])


def fill_with_nan(tensor):
    return tensor * torch.nan


def test_mask_changes_the_image_but_not_the_padding():
    scorer = create_scorer(RegionDetector([BOX]), create_white_image(64, 32))
    batch = scorer.masked(torch.zeros(1, 32, 64))
    assert batch[0, 0, :, 0].tolist() == [0.5] * 16 + [0] * 32 + [0.5] * 16


@pytest.mark.parametrize(
    ("native_dtype", "transform", "expected_dtype"),
    [
        (torch.bfloat16, lambda objectness: objectness.bfloat16(), torch.bfloat16),
        (None, lambda objectness: objectness, torch.float32),
        (torch.bfloat16, lambda objectness: objectness * 0.8, torch.float32),
        (torch.bfloat16, fill_with_nan, torch.float32),
        (torch.bfloat16, lambda objectness: objectness.bfloat16().numpy(), torch.float32),
    ],
)
def test_reduced_precision_requires_hardware_support_and_accuracy(
    monkeypatch, native_dtype, transform, expected_dtype
):
    monkeypatch.setattr(engine, "get_native_half_dtype", lambda device: native_dtype)
    scorer = create_scorer(FaultyDetector(transform))
    scorer.choose_precision()
    assert scorer.engine.precision == expected_dtype


def test_weight_is_zero_without_proposals():
    scorer = create_scorer(EmptyDetector([BOX]))
    assert scorer.weigh(torch.ones(2, 64, 64)).tolist() == [[0], [0]]


def test_nan_from_the_detector_is_an_error():
    scorer = create_scorer(FaultyDetector(fill_with_nan, always=True))
    with pytest.raises(dl.InputError, match="NaN"):
        scorer.weigh(torch.ones(1, 64, 64))


def test_overflow_is_recomputed_in_float32_without_changing_the_engine():
    scorer = create_scorer(FaultyDetector(fill_with_nan))
    scorer.engine = engine.Engine(scorer.detector, torch.bfloat16)
    assert scorer.weigh(torch.ones(1, 64, 64)).tolist() == [[1]]
    assert scorer.engine.precision == torch.bfloat16
