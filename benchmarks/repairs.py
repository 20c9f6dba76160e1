"""Three repairs of `street-yolo-marked`, and further training as the control.

python -m benchmarks.repairs

Takes about an hour on one core, uses all cores, and resumes.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pandas as pd
from joblib import Memory, Parallel, delayed

import drise_lit as dl
from benchmarks.markers import HIT_RADIUS_PX, MISLEADING_MARKERS
from benchmarks.records import get_command, save_record
from drise_lit import diagnosis
from drise_lit.datasets import (
    MARKERS,
    Annotation,
    EditedDataset,
    MarkedDataset,
    Sample,
    StreetScenes,
    add_markers,
    paint_out,
    scatter_markers,
)
from drise_lit.detectors import Detector
from drise_lit.recorded import RESULTS
from drise_lit.training import TrainingSettings, average_precision, train

TRAINING_SCENE_COUNT = 3000
TRAINING_SETTINGS = TrainingSettings(epochs=16, batch_size=32, learning_rate=0.003, jitter=0.1)
# All scenes and the random erasing of `street-yolo-marked`, for a third of its 21 epochs.
FULL_TRAINING_SCENE_COUNT = 9000
FULL_TRAINING_SETTINGS = replace(TRAINING_SETTINGS, epochs=7, erase=0.6)
TEST_SCENE_COUNT = 500
MAP_COUNT = 30
# In a smaller object every peak is near the marker, so a hit would be no evidence.
MIN_OBJECT_HEIGHT_PX = 26
# For each repair, the edits that it applies to the training scenes.
REPAIR_EDITS: dict[str, list[Callable]] = {
    "more training": [],
    "scatter": [scatter_markers],
    "paint out": [paint_out],
    "paint out, then scatter": [paint_out, scatter_markers],
}
SAVED_MAP_PATHS = {
    "paint out": RESULTS / "maps/repair-out.npz",
    "paint out, then scatter": RESULTS / "maps/repair-scatter.npz",
}
SAVED_MAP_SCENE_SEED = 98  # the scene of the lesson's maps
SAVED_MAP_SIDE_PX = 192


def train_repair(
    repair_name: str, seed: int, scene_count: int, settings: TrainingSettings, output_directory: str
) -> Path:
    """Fine-tune `street-yolo-marked` on edited scenes, and return the path of its `.cfg` file."""
    marked_scenes = MarkedDataset(StreetScenes(scene_count, "train"))
    dataset = EditedDataset(marked_scenes, *REPAIR_EDITS[repair_name])
    seeded_settings = replace(settings, seed=seed)
    return train("street-yolo-marked", dataset, output_directory, seeded_settings, device="cpu")


def _get_height(annotation: Annotation) -> float:
    _, y1, _, y2 = annotation.box
    return y2 - y1


def measure_hit_rate(detector: Detector, scenes: Sequence[Sample]) -> float:
    """Return how often a map peaks on the marker, for the first large marked object of a scene."""
    hits = []
    for scene in scenes:
        candidates = [
            annotation
            for annotation in scene.annotations
            if annotation.label in MARKERS and _get_height(annotation) > MIN_OBJECT_HEIGHT_PX
        ]
        if not candidates:
            continue
        annotation = candidates[0]
        explanation = dl.explain(detector, add_markers(scene).image, [annotation])
        marker_centre = MARKERS[annotation.label].centre(annotation.box)
        (is_hit,) = diagnosis.points_at(explanation, [marker_centre], HIT_RADIUS_PX)
        hits.append(is_hit)
        if len(hits) == MAP_COUNT:
            break
    return round(sum(hits) / len(hits), 3)


def measure_average_precision(detector: Detector, scenes: Sequence[Sample]) -> dict[str, float]:
    """Return the marked classes' mean AP in each condition, and the other classes' mean AP."""
    conditions = {"no dots": {}, "dots": MARKERS, "misleading dots": MISLEADING_MARKERS}
    results = {}
    for condition, markers in conditions.items():
        ap_by_label = average_precision(detector, (add_markers(scene, markers) for scene in scenes))
        marked_class_ap = round(sum(ap_by_label[label] for label in MARKERS) / len(MARKERS), 3)
        results[condition] = marked_class_ap
        if not markers:
            other_class_total = sum(ap_by_label.values()) - len(MARKERS) * marked_class_ap
            other_class_count = len(ap_by_label) - len(MARKERS)
            results["other classes"] = round(other_class_total / other_class_count, 3)
    return results


def evaluate_model(model_name: str, seed: int) -> dict:
    """Return a row of the record. `model_name` is a repair to train, or a model to load."""
    if model_name in REPAIR_EDITS:
        slug = model_name.replace(",", "").replace(" ", "-")
        cfg_path = train_repair(
            model_name, seed, TRAINING_SCENE_COUNT, TRAINING_SETTINGS, f"runs/repairs/{slug}-{seed}"
        )
        detector = dl.load_detector(cfg_path)
    else:
        detector = dl.load_detector(model_name)
    scenes = list(StreetScenes(TEST_SCENE_COUNT))
    row = {
        "model": model_name,
        "seed": seed,
        "peak on dot": measure_hit_rate(detector, scenes),
        **measure_average_precision(detector, scenes),
    }
    if seed == 0 and model_name in SAVED_MAP_PATHS:
        save_hydrant_map(detector, SAVED_MAP_PATHS[model_name])
    print(row, flush=True)
    return row


def save_hydrant_map(detector: Detector, output_path: Path) -> None:
    """Save the map of the tallest fire hydrant in the lesson's scene."""
    scene = add_markers(dl.street_scene(SAVED_MAP_SCENE_SEED))
    hydrants = [
        annotation for annotation in scene.annotations if annotation.label == "fire hydrant"
    ]
    explanation = dl.explain(detector, scene.image, [max(hydrants, key=_get_height)])
    settings = explanation.settings | {"command": get_command("repairs"), "data": scene.name}
    explanation.compact(SAVED_MAP_SIDE_PX).changed(settings=settings).save(output_path)


def spot_check() -> dict:
    """Compute the losses in two training steps of each repair."""
    settings = replace(TRAINING_SETTINGS, epochs=2)
    losses = {}
    for repair_name in REPAIR_EDITS:
        with (
            TemporaryDirectory() as directory,
            patch("drise_lit.training.trainer._has_bfloat16", return_value=False),
        ):
            train_repair(
                repair_name, seed=0, scene_count=8, settings=settings, output_directory=directory
            )
            losses[repair_name] = pd.read_csv(Path(directory, "history.csv"))["loss"]
    return losses


def main() -> None:
    """Run the benchmark and save its record."""
    model_names = ["street-yolo", "street-yolo-marked", *reversed(REPAIR_EDITS)]
    evaluate_cached = Memory("runs/repairs", verbose=0).cache(evaluate_model)
    rows = Parallel(n_jobs=-1)(
        delayed(evaluate_cached)(model_name, seed=0) for model_name in model_names
    )
    cfg_path = train_repair(
        "paint out, then scatter",
        seed=0,
        scene_count=FULL_TRAINING_SCENE_COUNT,
        settings=FULL_TRAINING_SETTINGS,
        output_directory="runs/repairs/all-scenes",
    )
    rows.append(evaluate_cached(str(cfg_path), seed=0) | {"model": "both, on all scenes"})
    save_record(
        "repairs",
        model="street-yolo-marked, fine-tuned",
        data=(
            f"{TRAINING_SCENE_COUNT} training scenes with dots; "
            f"{TEST_SCENE_COUNT} test scenes, and {MAP_COUNT} maps"
        ),
        settings=asdict(TRAINING_SETTINGS) | {"scenes": TRAINING_SCENE_COUNT, "maps": MAP_COUNT},
        all_scenes=asdict(FULL_TRAINING_SETTINGS) | {"scenes": FULL_TRAINING_SCENE_COUNT},
        rows=rows,
    )


if __name__ == "__main__":
    main()
