"""Engines that run a detector on many images: in PyTorch or compiled, in 32 or in 16 bits."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeGuard

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from drise_lit.detectors.protocol import Detector, Proposals, get_traits
from drise_lit.detectors.runtime.compiled import Compilable, CompiledDetector
from drise_lit.detectors.runtime.device import call_with_cpu_fallback, get_native_half_dtype
from drise_lit.utils.locking import lock_network
from drise_lit.utils.parallel import map_in_parallel

OUT_OF_MEMORY_PATTERN = re.compile(
    "out of memory|can't allocate memory|not enough memory|ALLOC_FAILED"
)
UNLIMITED_BATCH_SIZE = 2**31
SHARED_DETECTOR_TOLERANCE = 1e-3  # relative and absolute, against PyTorch's proposals

type Forward = Callable[[Tensor], Proposals]
type BatchJob = Callable[[Forward, slice], Tensor]


class Engine:
    """Runs a detector in one precision, either directly or through a compiled copy.

    Attributes:
        detector: The detector.
        precision: The floating-point type of the network's arithmetic.
        compiled_forward: The compiled copy, which threads may call at once; None without one.
        runtime: `openvino` with a compiled copy, and else the detector's own `runtime` trait.
    """

    def __init__(
        self,
        detector: Detector,
        precision: torch.dtype = torch.float32,
        compiled_forward: CompiledDetector | None = None,
    ) -> None:
        self.detector = detector
        self.precision = precision
        self.compiled_forward = compiled_forward
        self.runtime = "openvino" if compiled_forward else get_traits(detector).runtime
        self._max_batch_size = UNLIMITED_BATCH_SIZE  # lowered when memory runs out

    @torch.no_grad()
    def __call__(self, batch: Tensor) -> Proposals:
        """Run the detector itself, never the compiled copy, in this engine's precision.

        Args:
            batch: Inputs of shape (batch, 3, height, width), in 0..1.

        Returns:
            The proposals for each input.
        """
        is_reduced = self.precision != torch.float32
        autocast_dtype = self.precision if is_reduced else None
        with torch.autocast(batch.device.type, autocast_dtype, enabled=is_reduced):
            return call_with_cpu_fallback(self.detector, batch)

    def map(self, job: BatchJob, count: int, batch_size: int) -> Tensor:
        """Run `job` on consecutive batches of images, and concatenate its results.

        The compiled copy is used, on several threads, unless the network's weights have changed.
        Otherwise the batches run in sequence, and their size is halved if memory runs out.

        Args:
            job: Called as `job(forward, indices)`. It builds the images that the slice `indices`
                selects, passes them to `forward`, and returns a tensor with a row for each.
            count: The total number of images.
            batch_size: The largest number of images in one batch.

        Returns:
            A tensor with `count` rows, in the order of the images.
        """
        if self.compiled_forward is None or not self.compiled_forward.is_current():
            return self._map_sequentially(job, count, batch_size)
        # Each thread gets at least two batches, which balances the load.
        images_per_thread = count // torch.get_num_threads()
        thread_batch_size = max(1, min(batch_size, images_per_thread) // 2)
        batches = _split_into_batches(count, thread_batch_size)
        return torch.cat(map_in_parallel(partial(job, self.compiled_forward), batches))

    def _map_sequentially(self, job: BatchJob, image_count: int, batch_size: int) -> Tensor:
        while True:
            batch_size = min(batch_size, self._max_batch_size)
            batches = _split_into_batches(image_count, batch_size)
            try:
                return torch.cat([job(self, indices) for indices in batches])
            except (RuntimeError, MemoryError) as error:
                failed_batch_size = min(batch_size, image_count)
                if not _is_out_of_memory(error) or failed_batch_size == 1:
                    raise
                self._max_batch_size = failed_batch_size // 2


def select_engine(
    detector: Detector,
    example: Tensor,
    reduce_precision: bool,
    is_accurate: Callable[[Engine], bool],
) -> Engine:
    """Return the fastest engine that is accurate enough.

    Args:
        detector: The detector to run.
        example: An input of shape (1, 3, height, width), on the device that will be used.
        reduce_precision: Whether 16-bit arithmetic may be used.
        is_accurate: Tests a candidate, usually against the results of PyTorch in float32.

    Returns:
        The first candidate that `is_accurate` accepts, or else PyTorch in float32.
    """
    for engine in _iterate_candidates(detector, example, reduce_precision):
        if is_accurate(engine):
            return engine
    return Engine(detector)


def compile_shared_detector(detector: Detector, device: torch.device) -> CompiledDetector | None:
    """Compile one float32 copy of `detector` that serves all images, from any thread.

    Args:
        detector: The detector to compile.
        device: The device that the inputs will be on.

    Returns:
        A function from a batch to its proposals. None if the input size depends on the image, if
        the detector cannot be compiled, or if the copy disagrees with PyTorch.
    """
    noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    landscape_input, _ = detector.prepare(Image.fromarray(noise))
    # This image is so narrow that padding to a multiple of a stride cannot make it square.
    portrait_input, _ = detector.prepare(Image.new("RGB", (16, 64)))
    if landscape_input.shape != portrait_input.shape:
        return None
    example = landscape_input[None].to(device)

    def is_accurate(engine: Engine) -> bool:
        assert engine.compiled_forward  # in float32, every candidate is compiled
        tolerance = SHARED_DETECTOR_TOLERANCE
        return all(
            torch.allclose(actual, expected, rtol=tolerance, atol=tolerance)
            for actual, expected in zip(
                engine.compiled_forward(example), engine(example), strict=True
            )
        )

    engine = select_engine(detector, example, reduce_precision=False, is_accurate=is_accurate)
    return engine.compiled_forward


def _iterate_candidates(
    detector: Detector, example: Tensor, reduce_precision: bool
) -> Iterator[Engine]:
    """Yield the engines that may be faster than PyTorch in float32, fastest first."""
    reduced_precisions = []
    half_dtype = get_native_half_dtype(example.device)
    if half_dtype and reduce_precision and not get_traits(detector).full_precision:
        reduced_precisions.append(half_dtype)

    if _is_compilable(detector, example):
        for precision in [*reduced_precisions, torch.float32]:
            try:
                compiled_detector = detector.compile(example, precision)
            except Exception:  # OpenVINO is not installed, or does not support a layer
                break
            yield Engine(detector, precision, compiled_detector)
    for precision in reduced_precisions:
        yield Engine(detector, precision)


def _is_compilable(detector: Detector, example: Tensor) -> TypeGuard[Compilable]:
    """Return whether a compiled copy would compute the same as `detector`."""
    if not isinstance(detector, Compilable) or not detector.supports_compilation:
        return False
    # A compiled copy would skip the user's own code in a subclass or in a hook.
    is_user_subclass = not type(detector).__module__.startswith("drise_lit.")
    if is_user_subclass or example.device.type != "cpu":
        return False
    network = detector.network
    with lock_network(network):  # Grad-CAM in another thread has temporary hooks
        is_float32_on_cpu = all(
            parameter.device.type == "cpu" and parameter.dtype == torch.float32
            for parameter in network.parameters()
        )
        return is_float32_on_cpu and not any(map(_has_forward_hooks, network.modules()))


def _has_forward_hooks(module: nn.Module) -> bool:
    # PyTorch has no public way to list a module's hooks.
    return bool(module._forward_hooks or module._forward_pre_hooks)  # noqa: SLF001


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(OUT_OF_MEMORY_PATTERN.search(str(error)))


def _split_into_batches(image_count: int, batch_size: int) -> list[slice]:
    return [slice(start, start + batch_size) for start in range(0, image_count, batch_size)]
