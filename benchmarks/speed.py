"""Time and memory of an explanation: `python -m benchmarks.speed`, on an idle Linux machine."""

import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import drise_lit as dl
from benchmarks.records import FLOAT32_CPU_OPTIONS, compute_map_statistics, save_record

REPEAT_COUNT = 3
CLI_PATH = str(Path(sys.executable).with_name("drise-lit"))
# The models to time, each with its input size in pixels. None is the model's default.
MODEL_INPUT_SIZES = {
    "street-yolo": None,
    "yolo-fastest-xl": None,
    "yolov3-tiny": None,
    "hf:facebook/detr-resnet-50": 320,
}
MEMORY_WORKLOADS = {
    "500 masks": {"mask_count": 500, "target_count": 10},
    "5,000 masks": {"mask_count": 5000, "target_count": 10},
    "300 targets": {"mask_count": 500, "target_count": 300},
}
BYTES_PER_MB = 1e6


def measure_seconds(job: Callable[[], object]) -> float:
    """Return the wall-clock time of one call of `job`."""
    start_time = time.perf_counter()
    job()
    return time.perf_counter() - start_time


def get_peak_memory_mb() -> int:
    """Return this process's peak memory. Linux's `getrusage` reports the parent's, if larger."""
    process_status = Path("/proc/self/status").read_text()
    peak_kb = int(re.findall(r"VmHWM:\s*(\d+)", process_status)[0])
    return peak_kb // 1024


@contextmanager
def load_all_cores() -> Iterator[None]:
    """Run a busy loop on each core, which leaves half of the CPU time to this process."""
    with ExitStack() as stack:
        for core_index in os.sched_getaffinity(0):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: 0"]))
            stack.callback(process.kill)
            os.sched_setaffinity(process.pid, {core_index})
        yield


def time_idle_and_busy(job: Callable[[], object]) -> dict:
    """Return the median time of `job` on an idle machine, and with all cores under load."""
    idle_seconds = []
    busy_seconds = []
    # Interleave the two, so that a temporary slowdown of the machine affects both equally.
    for _ in range(REPEAT_COUNT):
        idle_seconds.append(measure_seconds(job))
        with load_all_cores():
            busy_seconds.append(measure_seconds(job))
    return {
        "idle_s": round(statistics.median(idle_seconds), 2),
        "busy_s": round(statistics.median(busy_seconds), 2),
    }


def time_model(model_name: str, input_size: int | None) -> dict:
    """Time the model's first explanation, and later ones."""
    detector = dl.load_detector(model_name, input_size)
    if model_name == "street-yolo":
        image = dl.load_image(dl.sample_scene())
    else:
        image = dl.free_photo("coffee")
    start_time = time.perf_counter()
    explanation = dl.explain(detector, image)
    first_call_seconds = time.perf_counter() - start_time
    return {
        "runtime": explanation.settings["runtime"],
        "precision": explanation.settings["precision"],
        "first_s": round(first_call_seconds, 2),
        "targets": len(explanation),
        **time_idle_and_busy(partial(dl.explain, detector, image)),
    }


def _get_file_size_mb(path: Path) -> float:
    return path.stat().st_size / BYTES_PER_MB


def time_explain_command() -> dict:
    """Time `drise-lit explain` with the default model on 3 megapixels, including its start-up."""
    with TemporaryDirectory() as directory:
        image_path = Path(directory, "photo.jpg")
        dl.free_photo("coffee").resize((2100, 1400)).save(image_path)
        command = [CLI_PATH, "explain", str(image_path), "--out", directory]
        run_command = partial(subprocess.run, command, check=True, capture_output=True)
        timings = time_idle_and_busy(run_command)
        return timings | {
            "npz_mb": round(_get_file_size_mb(image_path.with_suffix(".npz")), 2),
            "png_mb": round(_get_file_size_mb(image_path.with_suffix(".png")), 2),
        }


def run_memory_workload(mask_count: int, target_count: int) -> None:
    """Explain, save and plot on 12 megapixels. Print the peak memory and the file size, in MB."""
    targets = [
        dl.Target((1000 + 3 * index, 100, 2800, 2200), "cup") for index in range(target_count)
    ]
    # No variable holds the image, so that it adds to the peak only if the library keeps it.
    explanation = dl.explain(
        "yolov3-tiny", dl.free_photo("coffee").resize((4000, 3000)), targets, masks=mask_count
    )
    with TemporaryDirectory() as directory:
        maps_path = Path(directory, "result.npz")
        explanation.save(maps_path)
        explanation.plot().savefig(Path(directory, "result.png"), dpi=130)
        print(get_peak_memory_mb(), _get_file_size_mb(maps_path))


def measure_memory(mask_count: int, target_count: int) -> dict:
    """Call `run_memory_workload` in a subprocess, so that the memory is that workload's alone."""
    command = [sys.executable, "-m", "benchmarks.speed", str(mask_count), str(target_count)]
    peak_memory_mb, file_size_mb = map(float, subprocess.check_output(command).split())
    return {"peak_mb": round(peak_memory_mb), "file_mb": round(file_size_mb, 1)}


def spot_check() -> dict:
    """Check the computation that is timed, because a test must not depend on the clock."""
    detector = dl.load_detector("street-yolo")
    batch_sizes = []
    detector.network.register_forward_pre_hook(lambda _, inputs: batch_sizes.append(len(inputs[0])))
    explanation = dl.explain(detector, dl.sample_scene(), **FLOAT32_CPU_OPTIONS)
    return {"passes": sum(batch_sizes), "maps": compute_map_statistics(explanation.maps)}


def run_benchmark() -> None:
    """Measure memory and time, and save the record."""
    results = {
        "memory": {name: measure_memory(**workload) for name, workload in MEMORY_WORKLOADS.items()},
        "command_line": time_explain_command(),
        "times": {
            model_name: time_model(model_name, input_size)
            for model_name, input_size in MODEL_INPUT_SIZES.items()
        },
    }
    print(results)
    save_record(
        "speed",
        model=", ".join(MODEL_INPUT_SIZES),
        data="scikit-image's coffee photograph; the sample scene for street-yolo",
        settings={"repeats": REPEAT_COUNT},
        **results,
    )


def main() -> None:
    """Run the benchmark. With arguments, act as the subprocess of `measure_memory`."""
    if sys.argv[1:]:
        mask_count, target_count = map(int, sys.argv[1:])
        run_memory_workload(mask_count, target_count)
    else:
        run_benchmark()


if __name__ == "__main__":
    main()
