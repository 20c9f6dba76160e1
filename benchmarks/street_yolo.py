"""street-yolo's accuracy, its errors and its use of the planted causes.

python -m benchmarks.street_yolo
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

import pandas as pd

from benchmarks.records import save_record
from drise_lit.datasets import Annotation, Scene, StreetScenes
from drise_lit.detectors import Detector, detect, load_detector
from drise_lit.detectors.postprocess import DEFAULT_SCORE_THRESHOLD
from drise_lit.diagnosis import find_failures
from drise_lit.evaluation import match, score
from drise_lit.recorded import RESULTS
from drise_lit.training import average_precision

RECORD_PATH = RESULTS / "street_yolo.json"
SCENE_COUNT = 500
SMALL_SIDE_PX = 16


def iterate_outcomes(detector: Detector, scene: Scene) -> Iterator[tuple[Annotation, str]]:
    """Yield each annotation with its outcome: "correct", "confused", "misplaced" or "missed"."""
    detections = detect(detector, scene.image)
    matched_annotations = match(detections, scene.annotations)
    failures = find_failures(detections, scene.annotations, detector.class_names)
    for annotation in scene.annotations:
        failure_kinds = {failure.kind for failure in failures if failure.truth == annotation}
        if annotation in matched_annotations:
            yield annotation, "correct"
        elif failure_kinds & {"similar class", "dissimilar class"}:
            yield annotation, "confused"
        elif "mislocalised" in failure_kinds:
            yield annotation, "misplaced"
        else:
            yield annotation, "missed"


def count_ablation_effects(
    detector: Detector, scenes: Iterable[Scene]
) -> dict[str, dict[str, int]]:
    """Count how often the removal of a part, a neighbour or a decoy halves the class score."""
    is_halved_by_kind = defaultdict(list)
    for scene in scenes:
        for cause in scene.causes:
            original_score = score(detector, scene.image, cause.annotation)
            for kind, patch in ((cause.kind, cause), ("decoy", cause.decoy)):
                if patch is not None:
                    ablated_score = score(detector, scene.without(patch).image, cause.annotation)
                    is_halved_by_kind[kind].append(ablated_score < original_score / 2)
    return {
        kind: {"cases": len(is_halved), "halved": sum(is_halved)}
        for kind, is_halved in is_halved_by_kind.items()
    }


def evaluate_detector(detector: Detector, scenes: Sequence[Scene]) -> dict:
    """Return the average precision, the outcomes by lighting and size, and the ablations."""
    ap_by_label = average_precision(detector, scenes)
    outcomes_by_light: dict[str, Counter] = defaultdict(Counter)
    outcomes_by_size: dict[str, Counter] = defaultdict(Counter)
    for scene in scenes:
        for annotation, outcome in iterate_outcomes(detector, scene):
            x1, y1, x2, y2 = annotation.box
            is_small = min(x2 - x1, y2 - y1) < SMALL_SIDE_PX
            size_group = f"under {SMALL_SIDE_PX} px" if is_small else "larger"
            outcomes_by_light[scene.light][outcome] += 1
            outcomes_by_size[size_group][outcome] += 1
    return {
        "map50": round(fmean(ap_by_label.values()), 4),
        "ap50": {label: round(value, 4) for label, value in ap_by_label.items()},
        "objects": dict(sum(outcomes_by_light.values(), Counter())),
        "objects_by_light": dict(outcomes_by_light),
        "objects_by_shorter_side": dict(outcomes_by_size),
        "left_out": count_ablation_effects(detector, scenes),
    }


def spot_check() -> dict:
    """Evaluate the model on a few scenes."""
    results = evaluate_detector(load_detector("street-yolo"), list(StreetScenes(15)))
    return {"ap50": list(results["ap50"].values()), **results["objects"]}


def main() -> None:
    """Run the benchmark and save its record."""
    results = evaluate_detector(load_detector("street-yolo"), list(StreetScenes(SCENE_COUNT)))
    print(results)
    save_record(
        "street_yolo",
        model="street-yolo",
        data=f"the first {SCENE_COUNT} test scenes",
        settings={"threshold": DEFAULT_SCORE_THRESHOLD},
        training=pd.read_csv(RESULTS / "street_yolo_history.csv").to_dict("list"),
        **results,
    )


if __name__ == "__main__":
    main()
