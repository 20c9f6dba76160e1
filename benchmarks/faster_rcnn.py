"""A small Faster R-CNN compared with street-yolo: `python -m benchmarks.faster_rcnn`.

It trains the model if necessary. The two studies then take about 15 minutes on one core.
"""

from statistics import fmean

import numpy as np
import torch

import drise_lit as dl
from benchmarks.records import FLOAT32_CPU_OPTIONS, save_record
from benchmarks.train_faster_rcnn import (
    CLASS_NAMES,
    HYPERPARAMETERS,
    create_faster_rcnn,
    train_faster_rcnn,
)
from drise_lit.datasets import StreetScenes
from drise_lit.diagnosis import ClassAverage, average_class
from drise_lit.recorded import RESULTS
from drise_lit.training import average_precision
from drise_lit.utils.files import write_atomically

AVERAGED_LABELS = ["traveller", "ambulance", "car", "stop sign"]
PRECISION_SCENE_COUNT = 500
STUDY_SCENE_COUNT = 100
METHODS = ["drise", "gradcam"]


def save_averages(averages_by_model: dict[str, list[ClassAverage]]) -> None:
    """Write each model's average maps and images to faster_rcnn.npz."""
    arrays = {}
    for model_name, class_averages in averages_by_model.items():
        for class_average in class_averages:
            average = class_average.all
            fields = vars(average) | {"map": average.map.astype(np.float32)}
            for key, value in fields.items():
                arrays[f"{model_name}/{class_average.label}/{key}"] = value
    with write_atomically(RESULTS / "faster_rcnn.npz") as path:
        np.savez_compressed(path, **arrays)


def spot_check() -> dict:
    """Compute street-yolo's average in one scene, and the untrained Faster R-CNN's top scores."""
    image = dl.street_scene(82).image
    explanation = dl.explain("street-yolo", image, masks=200, **FLOAT32_CPU_OPTIONS)
    class_average = average_class(lambda: [explanation], "traveller")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        untrained_detector = dl.load_detector(create_faster_rcnn(), class_names=CLASS_NAMES)
    detections = dl.detect(untrained_detector, image, threshold=0, device="cpu")
    return {
        "shares": [class_average.outside, class_average.blur],
        "scores": [detection.score for detection in detections[:3]],
        "recipe": list(HYPERPARAMETERS.values()),
    }


def main() -> None:
    """Run the benchmark and save its record."""
    model, history = train_faster_rcnn()
    detectors = {
        "street-yolo": dl.load_detector("street-yolo"),
        "faster-rcnn": dl.load_detector(model, class_names=CLASS_NAMES, name="faster-rcnn"),
    }
    scenes = list(StreetScenes(PRECISION_SCENE_COUNT))
    results = {}
    averages_by_model = {}
    for model_name, detector in detectors.items():
        ap_by_label = average_precision(detector, scenes)
        study = dl.study(
            detector,
            StreetScenes(STUDY_SCENE_COUNT),
            f"runs/faster_rcnn/study-of-{model_name}",
            methods=METHODS,
        )
        class_averages = [study.average(label) for label in AVERAGED_LABELS]
        averages_by_model[model_name] = class_averages
        results[model_name] = {
            "weights": sum(parameter.numel() for parameter in detector.network.parameters()),
            "map50": fmean(ap_by_label.values()),
            "ap50": ap_by_label,
            "counts": study.counts(),
            "metrics": study.summary().to_dict("records"),
            "classes": [class_average.row() for class_average in class_averages],
        }
    save_averages(averages_by_model)
    save_record(
        "faster_rcnn",
        model="street-yolo, and the Faster R-CNN of benchmarks/train_faster_rcnn.py",
        data=(
            f"the first {PRECISION_SCENE_COUNT} test scenes for precision, and the first "
            f"{STUDY_SCENE_COUNT} for maps; the average maps are in faster_rcnn.npz"
        ),
        settings={"threshold": 0.5, "training": HYPERPARAMETERS},
        training=history,
        models=results,
    )


if __name__ == "__main__":
    main()
