"""Time each feature at its usual size and at ten times that: `python -m benchmarks.features`.

Run it on an idle machine, with all the extras. It takes about 5 minutes on 2 cores.
"""

import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
import torchvision
from PIL import Image

import drise_lit as dl
from benchmarks import speed
from benchmarks.records import save_record
from benchmarks.speed import CLI_PATH, measure_seconds
from drise_lit import characters, evaluation, gaze, training
from drise_lit.characters.reader import SCREEN
from drise_lit.datasets import StreetScenes
from drise_lit.detectors import Detector

SCENE_IMAGE = dl.street_scene(7).image
CUP_TARGET = dl.Target((170, 20, 410, 290), "cup")  # in the image "coffee"
ADAPTER_NAMES = ("Faster R-CNN", "DETR", "YOLO11n", "a function")
COCO_CLASS_COUNT = 80
LATIN_CLASS_COUNT = 26
CHARACTER_SIZE_PX = 48
MS_PER_MINUTE = 60_000
GAZE_UPSAMPLING_FACTOR = 4  # from the simulated 250 Hz to 1,000 Hz
POLL_INTERVAL_SECONDS = 0.01

type Job = Callable[[], object]


class Feature(NamedTuple):
    """A feature to time. `prepare_job(size)` does the untimed setup, and returns the timed job."""

    name: str
    unit: str
    usual_size: int
    prepare_job: Callable[[int], Job]


def _prepare_command(*arguments: object) -> Job:
    command = [CLI_PATH, *map(str, arguments)]
    return partial(subprocess.run, command, check=True, capture_output=True)


def _prepare_explanation(target_count: int) -> Callable[[], dl.Explanation]:
    detections = dl.detect("street-yolo", SCENE_IMAGE)
    targets = (detections * target_count)[:target_count]
    return partial(dl.explain, "street-yolo", SCENE_IMAGE, targets)


def _prepare_figure(target_count: int) -> Job:
    explanation = _prepare_explanation(target_count)()
    return lambda: explanation.plot().encode()


def _prepare_explain_command(directory: Path, megapixels: int) -> Job:
    image = dl.free_photo("coffee")
    scale = (megapixels * 1e6 / (image.width * image.height)) ** 0.5
    image_path = directory / f"{megapixels}.jpg"
    image.resize((round(image.width * scale), round(image.height * scale))).save(image_path)
    return _prepare_command("explain", image_path, "--out", directory / "out")


def _load_adapter(adapter_name: str) -> Detector:
    if adapter_name == "Faster R-CNN":  # random weights are as fast as trained ones
        create_model = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn
        return dl.load_detector(create_model(weights=None, weights_backbone=None))
    if adapter_name == "DETR":
        return dl.load_detector("hf:facebook/detr-resnet-50", size=320)
    if adapter_name == "a function":
        outputs = [{"boxes": CUP_TARGET.box, "labels": "cup", "scores": 0.9}]
        return dl.load_detector(lambda image: outputs, class_names=["cup"], takes="image")
    import_module("drise_lit.detectors.adapters.ultralytics")  # first, to keep Ultralytics offline
    model = import_module("ultralytics").YOLO("yolo11n.yaml")
    class_names = ["cup", *map(str, range(COCO_CLASS_COUNT - 1))]
    return dl.load_detector(model, size=320, class_names=class_names)


def _prepare_adapter_explanation(detector: Detector, mask_count: int) -> Job:
    return partial(dl.explain, detector, dl.free_photo("coffee"), CUP_TARGET, masks=mask_count)


def _prepare_curves(map_count: int) -> Job:
    detector = dl.load_detector("street-yolo")
    explanation = _prepare_explanation(map_count)()
    return partial(evaluation.deletion_and_insertion, detector, SCENE_IMAGE, [explanation])


def _prepare_study(directory: Path, scene_count: int) -> Callable[[], dl.Study]:
    output_directory = directory / f"study-{scene_count}"
    return partial(dl.study, "street-yolo", f"scenes:{scene_count}", output_directory)


def _prepare_average(directory: Path, scene_count: int) -> Job:
    study = _prepare_study(directory, scene_count)()
    return partial(study.average, "car")


def _prepare_training(directory: Path, scene_count: int) -> Job:
    scenes = StreetScenes(scene_count, "train")
    output_directory = directory / f"trained-{scene_count}"
    settings = training.TrainingSettings(epochs=1)
    return partial(training.train, "street-yolo", scenes, output_directory, settings)


def _prepare_fixations_command(directory: Path, minutes: int) -> Job:
    recording, _ = characters.simulate_reader(characters.draw_characters(per_class=1))
    sample_count = MS_PER_MINUTE * minutes
    table = pd.DataFrame({"time_ms": np.arange(sample_count)})
    for column, positions in {"x": recording.x_px, "y": recording.y_px}.items():
        upsampled_positions = positions.repeat(GAZE_UPSAMPLING_FACTOR).round(1)
        table[column] = np.resize(upsampled_positions, sample_count)
    gaze_path = directory / f"{minutes}.csv"
    table.to_csv(gaze_path, index=False)
    output_path = directory / f"{minutes}-out.csv"
    screen_options = f"--screen-px 1920x1080 --screen-cm 53x30 --distance-cm {SCREEN.distance_cm}"
    return _prepare_command("fixations", gaze_path, "--out", output_path, *screen_options.split())


def _prepare_vegam(image_count: int) -> Job:
    dataset = characters.draw_characters(per_class=image_count // LATIN_CLASS_COUNT)
    fixations = characters.simulate_looks(dataset)

    def train_with_fixation_maps() -> None:
        maps = gaze.fixation_maps(fixations, image_count, CHARACTER_SIZE_PX)
        characters.train(dataset, maps)

    return train_with_fixation_maps


def iterate_features(directory: Path) -> Iterator[Feature]:
    """Yield the features in the order of the record. Their jobs write files to `directory`."""
    prepare_explain_command = partial(_prepare_explain_command, directory)
    prepare_study = partial(_prepare_study, directory)
    prepare_training = partial(_prepare_training, directory)
    prepare_fixations_command = partial(_prepare_fixations_command, directory)

    yield Feature("`explain`, street-yolo", "targets", 5, _prepare_explanation)
    yield Feature("Its figure", "targets", 5, _prepare_figure)
    yield Feature("`drise-lit explain`, with start-up", "megapixels", 5, prepare_explain_command)
    for adapter_name in ADAPTER_NAMES:
        prepare_job = partial(_prepare_adapter_explanation, _load_adapter(adapter_name))
        yield Feature(f"`explain`, {adapter_name}", "masks", 25, prepare_job)
    yield Feature("Deletion and insertion", "maps", 5, _prepare_curves)
    yield Feature("A study, with its report", "scenes", 4, prepare_study)
    yield Feature("The same, resumed when done", "scenes", 4, prepare_study)
    yield Feature("An average map", "scenes", 4, partial(_prepare_average, directory))
    yield Feature("Training street-yolo, an epoch", "scenes", 100, prepare_training)
    yield Feature("`drise-lit fixations`, 1,000 Hz", "minutes", 6, prepare_fixations_command)
    yield Feature("Fixation maps and VEGAM", "characters", 520, _prepare_vegam)


def time_feature(feature: Feature) -> dict:
    """Return the feature's row of the record."""
    usual_seconds = measure_seconds(feature.prepare_job(feature.usual_size))
    tenfold_seconds = measure_seconds(feature.prepare_job(10 * feature.usual_size))
    return {
        "feature": feature.name,
        "size": f"{feature.usual_size} {feature.unit}",
        "usual_s": round(usual_seconds, 2),
        "tenfold_s": round(tenfold_seconds, 2),
    }


def time_first_map(model_name: str, image: Image.Image) -> float:
    """Return the seconds from the call of `explore`, with the model loaded, to its first map."""
    detector = dl.load_detector(model_name)
    start_time = time.perf_counter()
    explorer = dl.explore(detector, image)
    while "masks" not in explorer.captions[0].value:
        assert not explorer.error.value
        time.sleep(POLL_INTERVAL_SECONDS)
    elapsed_seconds = time.perf_counter() - start_time
    explorer.close()
    explorer.worker.wait()
    return round(elapsed_seconds, 2)


def spot_check() -> dict:
    """Check the computation that is timed, as `benchmarks.speed` does."""
    return speed.spot_check()


def main() -> None:
    """Run the benchmark and save its record."""
    # Trigger the lazy imports first: only the commands' timings include imports.
    _prepare_figure(target_count=1)()
    dl.explore().worker.wait()

    latencies = {
        "`drise-lit --help`": round(measure_seconds(_prepare_command("--help")), 2),
        "The explorer's first map, street-yolo": time_first_map("street-yolo", SCENE_IMAGE),
        "The explorer's first map, YOLOv3-tiny": time_first_map(
            "yolov3-tiny", dl.free_photo("coffee")
        ),
    }
    print(latencies)
    rows = []
    with TemporaryDirectory() as directory:
        for feature in iterate_features(Path(directory)):
            row = time_feature(feature)
            print(row, flush=True)
            rows.append(row)
    save_record(
        "features",
        model="as named in each row",
        data="street scenes, scikit-image's coffee photograph, and simulated gaze",
        settings={"cpu": torch.cpu.get_capabilities().get("cpu_name")},
        once=latencies,
        features=rows,
    )


if __name__ == "__main__":
    main()
