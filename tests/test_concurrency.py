"""The first map of a process, and calls that overlap in several threads."""

import copy
import os
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import drise_lit as dl
from drise_lit.utils.locking import suppress_warnings
from drise_lit.utils.parallel import map_in_parallel
from tests.fakes import create_noise_image, write_model

TIMEOUT_SECONDS = 180
TARGET = dl.Target((8, 8, 24, 24), "cat")

# OpenVINO deadlocks if several threads make the first inference of a process together. Here each
# thread waits for the others before its first inference, which makes that schedule certain.
FIRST_MAP_PROGRAM = """
import functools, operator, sys, threading
from concurrent.futures import ThreadPoolExecutor
import torch
import drise_lit as dl
from drise_lit.detectors.runtime.openvino import import_openvino

torch.set_num_threads(4)
barrier, seen_threads = threading.Barrier(4), set()
original_infer = import_openvino().InferRequest.infer
# Called from C with no bytecode between them, so that the GIL is contended during the second.
calls = [functools.partial(sum, range(500_000)), import_openvino().Type.f32.to_dtype]

def synchronized_infer(*arguments, **options):
    if threading.get_ident() not in seen_threads:
        seen_threads.add(threading.get_ident())
        try:
            barrier.wait(timeout=1)
        except threading.BrokenBarrierError:
            pass
        list(map(operator.call, calls))
    return original_infer(*arguments, **options)

def explain(_):
    options = {"labels": "traveller", "masks": 100, "device": "cpu"}
    result = dl.explain("street-yolo", dl.sample_scene(), **options)
    assert result.settings["runtime"] == "openvino"

import_openvino().InferRequest.infer = synchronized_infer
caller_count = int(sys.argv[1])
with ThreadPoolExecutor(caller_count) as pool:
    list(pool.map(explain, range(caller_count)))
"""
FIRST_IMPORT_PROGRAM = """
import sys
from concurrent.futures import ThreadPoolExecutor
import drise_lit as dl

sys.setswitchinterval(1e-5)
names = ["explain", "load_detector", "sample_scene", "study", "Target", "load_image"]
with ThreadPoolExecutor(len(names)) as pool:
    assert all(pool.map(lambda name: callable(getattr(dl, name)), names))
"""


class SlowDetector(nn.Module):
    """Has batch norm, and releases the GIL during its forward pass as a large network does."""

    def __init__(self, body=None):
        super().__init__()
        self.body = body or nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), nn.BatchNorm2d(3))

    def forward(self, batch):
        time.sleep(0.01)
        features = self.body(batch)
        time.sleep(0.01)
        scores = features[:, :, 8:24, 8:24].mean(dim=(1, 2, 3)).sigmoid()
        boxes = batch.new_tensor(TARGET.box).expand(len(batch), 1, 4)
        return {"boxes": boxes, "scores": scores.view(-1, 1, 1)}


@pytest.fixture
def cpu_load():
    """One busy process for each core."""
    with ExitStack() as stack:
        for _ in range(os.process_cpu_count()):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: 0"]))
            stack.callback(process.kill)
        yield


@pytest.fixture
def three_threads():
    original_count = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(original_count)


def run_concurrently(functions):
    with ThreadPoolExecutor(len(functions)) as pool:
        futures = [pool.submit(function) for function in functions]
        return [future.result(TIMEOUT_SECONDS) for future in futures]


@pytest.mark.slow
@pytest.mark.parametrize("caller_count", [1, 4])
def test_first_map_of_a_process_finishes_under_cpu_load(cpu_load, caller_count):
    command = [sys.executable, "-c", FIRST_MAP_PROGRAM, str(caller_count)]
    assert subprocess.run(command, timeout=TIMEOUT_SECONDS).returncode == 0


@pytest.mark.slow
def test_threads_can_import_the_public_names_together():
    command = [sys.executable, "-c", FIRST_IMPORT_PROGRAM]
    assert subprocess.run(command, timeout=TIMEOUT_SECONDS).returncode == 0


@pytest.mark.parametrize("shared_part", ["detector", "model", "submodule"])
def test_overlapping_calls_leave_a_model_in_training_mode_unchanged(shared_part):
    torch.manual_seed(0)
    model = SlowDetector()
    expected_state = copy.deepcopy(model.state_dict())
    first = second = dl.load_detector(model, class_names=["cat"])
    if shared_part != "detector":
        other_model = model if shared_part == "model" else SlowDetector(model.body)
        second = dl.load_detector(other_model, class_names=["cat"])
    explain = partial(
        dl.explain, image=create_noise_image(32, 32), targets=TARGET, masks=40, batch_size=4
    )
    expected_maps = explain(first).maps

    for result in run_concurrently([partial(explain, first), partial(explain, second)]):
        np.testing.assert_allclose(result.maps, expected_maps, atol=1e-7)
    torch.testing.assert_close(model.state_dict(), expected_state, rtol=0, atol=0)
    assert all(module.training for module in model.modules())


def test_overlapping_gradcam_calls_give_the_maps_of_separate_calls():
    torch.manual_seed(0)
    detector = dl.load_detector(SlowDetector(), class_names=["cat"], layer="body.0")
    # The sizes differ, and so do the two threads' feature maps.
    calls = [
        partial(
            dl.explain, detector, create_noise_image(side, side), TARGET, method="gradcam-modified"
        )
        for side in (32, 48, 64)
    ]
    expected_results = [call() for call in calls]
    for result, expected in zip(run_concurrently(calls), expected_results, strict=True):
        np.testing.assert_allclose(result.maps, expected.maps, atol=1e-7)
    assert not detector.network.body[0]._forward_hooks  # noqa: SLF001 (no public API lists hooks)


def test_overlapping_compiled_calls_keep_the_maps_and_the_thread_count(tmp_path, three_threads):
    detector = dl.load_detector(write_model(tmp_path))
    barrier = threading.Barrier(3)

    def explain():
        barrier.wait()
        result = dl.explain(detector, create_noise_image(), TARGET, masks=100, device="cpu")
        return result, torch.get_num_threads()

    outcomes = run_concurrently([explain] * 3)
    expected = dl.explain(detector, create_noise_image(), TARGET, masks=100, device="cpu")
    for result, thread_count in outcomes:
        assert (result.settings["runtime"], thread_count) == ("openvino", 3)
        np.testing.assert_allclose(result.maps, expected.maps, atol=1e-7)
    assert run_concurrently([torch.get_num_threads]) == [torch.get_num_threads()] == [3]


def test_only_the_pools_workers_are_single_threaded(three_threads):
    def get_thread_counts(_):
        (new_thread_count,) = run_concurrently([torch.get_num_threads])
        return torch.get_num_threads(), new_thread_count

    assert map_in_parallel(get_thread_counts, range(6)) == [(1, 3)] * 6


def test_nested_parallel_maps_finish_in_order(three_threads):
    def multiply_row(row):
        return map_in_parallel(lambda column: row * column, range(3))

    assert map_in_parallel(multiply_row, range(4)) == [[0, 0, 0], [0, 1, 2], [0, 2, 4], [0, 3, 6]]


def test_overlapping_loads_keep_the_random_state():
    expected_state = torch.get_rng_state()
    run_concurrently([partial(dl.load_detector, "street-yolo")] * 4)
    assert torch.equal(torch.get_rng_state(), expected_state)


def test_overlapping_suppressions_restore_the_warning_filters():
    def suppress_between(start_seconds, duration_seconds):
        time.sleep(start_seconds)
        with suppress_warnings():
            time.sleep(duration_seconds)

    expected_filters = list(warnings.filters)
    run_concurrently([partial(suppress_between, 0, 0.1), partial(suppress_between, 0.05, 0.1)])
    assert warnings.filters == expected_filters
