import pytest
import torch
from PIL import Image

from drise_lit.datasets import Annotation, Sample
from drise_lit.detectors.darknet import Darknet, DarknetDetector, read_cfg
from drise_lit.training.data import TrainingData
from drise_lit.training.loss import CROWD_CLASS_INDEX


class ReadCountingDataset:
    """Five square images, whose red value is their index."""

    read_count = 0

    def __getitem__(self, index):
        self.read_count += 1
        annotations = (
            Annotation((10, 20, 50, 60), "b"),
            Annotation((0, 0, 160, 160), "a", crowd=True),
        )
        return Sample("square", Image.new("RGB", (160, 160), (index, 0, 0)), annotations)

    def __len__(self):
        return 5


def test_samples_are_letterboxed_and_cached_up_to_the_limit(small_cfg_path, monkeypatch):
    image_bytes = 3 * 32 * 16
    monkeypatch.setattr("drise_lit.training.data.CACHE_BYTES", 2 * image_bytes)
    detector = DarknetDetector(Darknet(read_cfg(small_cfg_path)), ["a", "b"], letterbox=True)
    dataset = ReadCountingDataset()
    indices = [0, 1, 2, 3, 4] * 2
    images, ground_truths = TrainingData(dataset, detector).load_batch(indices, torch.device("cpu"))

    assert dataset.read_count == 5 + 3  # the second pass reads only the uncached samples
    assert (255 * images[:, 0, 8, 16]).tolist() == pytest.approx(indices)
    expected_rows = torch.tensor([[9.0, 2, 13, 6, 1], [8, 0, 24, 16, CROWD_CLASS_INDEX]])
    torch.testing.assert_close(ground_truths[5], torch.stack([expected_rows] * 2, dim=1))
