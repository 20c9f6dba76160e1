import pytest
import torch

import drise_lit as dl
from drise_lit.detectors.runtime.device import call_with_cpu_fallback, select_device
from tests.fakes import RegionDetector


class FakeGpuTensor(torch.Tensor):
    """A CPU tensor that reports another device."""

    device = torch.device("meta")

    def cpu(self):
        return self.as_subclass(torch.Tensor)


def test_unusable_gpu_falls_back_to_cpu_unless_requested(monkeypatch):
    def create_ones_without_cuda_kernel(*size, device):
        if device == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available")
        return torch.full(size, 1.0)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", create_ones_without_cuda_kernel)
    assert select_device() == torch.device("cpu")
    with pytest.raises(dl.InputError, match="no kernel image"):
        select_device("cuda")


def test_function_with_cpu_model_is_retried_on_cpu():
    def run_cpu_model(batch):
        if batch.device.type != "cpu":
            raise RuntimeError("Expected all tensors to be on the same device")
        return RegionDetector([(8, 8, 40, 30)])(batch)

    batch = torch.ones(2, 3, 64, 64).as_subclass(FakeGpuTensor)
    proposals = call_with_cpu_fallback(run_cpu_model, batch)
    assert proposals.boxes.shape == (2, 1, 4)
    assert proposals.boxes.device.type == "meta"
