"""Selection of the device, precision and batch size, from hardware features and never by timing."""

import re
from collections.abc import Callable

import torch
from torch import Tensor

from drise_lit.boxes import Size
from drise_lit.detectors.protocol import Proposals
from drise_lit.errors import InputError

DEVICE_MISMATCH_PATTERN = re.compile("same device|should be the same|device type tensor to numpy")
MIN_FLOAT16_CUDA_CAPABILITY = (7, 0)
GPU_BATCH_PIXEL_COUNT = 12_000_000  # enough to keep a GPU busy
CPU_BATCH_PIXEL_COUNT = 700_000  # few enough to stay in a CPU's cache
MAX_BATCH_SIZE = 256


def select_device(name: str | torch.device | None = None) -> torch.device:
    """Return the device to compute on.

    Args:
        name: A PyTorch device. By default CUDA if it is available and works, and else the CPU.

    Returns:
        A device on which a test computation has succeeded.

    Raises:
        InputError: If the named device does not exist or cannot compute.
    """
    if not name:
        is_cuda_usable = torch.cuda.is_available() and not _find_device_error("cuda")
        name = "cuda" if is_cuda_usable else "cpu"
    device_error = _find_device_error(str(name))
    if device_error:
        raise InputError(f"Cannot use device {name!r}: {device_error}")
    return torch.device(name)


def _find_device_error(device: str) -> str | None:
    """Return why `device` cannot compute, if so. An old GPU can hold tensors but run no kernel."""
    try:
        probe = torch.ones(1, 1, 1, 1, device=device)
        torch.conv2d(probe, probe).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:  # the type depends on the backend
        return str(error).splitlines()[0]
    return None


def call_with_cpu_fallback[Output: (Tensor, Proposals)](
    function: Callable[[Tensor], Output], batch: Tensor
) -> Output:
    """Call `function` with `batch`, and retry on the CPU if the function's model is there.

    Args:
        function: A detector, or its `class_logits` method.
        batch: Inputs of shape (batch, 3, height, width), on any device.

    Returns:
        The result of `function`. After a retry it is moved to the device of `batch`.
    """
    try:
        return function(batch)
    except (RuntimeError, TypeError) as error:
        if batch.device.type == "cpu" or not DEVICE_MISMATCH_PATTERN.search(str(error)):
            raise
    output = function(batch.cpu())
    if isinstance(output, Tensor):
        return output.to(batch.device)
    return type(output)(*(tensor.to(batch.device) for tensor in output))


def get_native_half_dtype(device: torch.device) -> torch.dtype | None:
    """Return the 16-bit floating-point type that `device` supports in hardware.

    Args:
        device: The device to query.

    Returns:
        `torch.float16` for a recent GPU, `torch.bfloat16` for a CPU with AVX-512 BF16, else None.
    """
    if device.type == "cuda":
        has_float16 = torch.cuda.get_device_capability(device) >= MIN_FLOAT16_CUDA_CAPABILITY
        return torch.float16 if has_float16 else None
    if device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16"):
        return torch.bfloat16
    return None


def get_default_batch_size(device: torch.device, input_size: Size) -> int:
    """Return how many images to process in one forward pass.

    Args:
        device: The device that runs the detector.
        input_size: The width and height of the detector's input, in pixels.

    Returns:
        A batch size from 1 to `MAX_BATCH_SIZE`.
    """
    width, height = input_size
    pixel_count = GPU_BATCH_PIXEL_COUNT if device.type == "cuda" else CPU_BATCH_PIXEL_COUNT
    return max(1, min(MAX_BATCH_SIZE, pixel_count // (width * height)))
