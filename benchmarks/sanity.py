"""The parameter randomisation test over many targets, with a new seed for each image.

python -m benchmarks.sanity scenes   street-yolo, in a cascade and one layer at a time
python -m benchmarks.sanity photos   YOLOv3-tiny on the freely licensed images, in a cascade
"""

import sys

import pandas as pd
from PIL import Image

import drise_lit as dl
from benchmarks.records import FLOAT32_CPU_OPTIONS, save_record
from drise_lit import evaluation
from drise_lit.detectors import Detector
from drise_lit.photos import FREE_PHOTOS

MAX_TARGETS_PER_IMAGE = 6
SCENE_COUNT = 10
SCENE_MASK_COUNT = 2000
SCENE_STAGE_STRIDE = 4  # every fourth stage is randomised, and the last
PHOTO_MASK_COUNT = 500
PHOTO_STAGES = ["heads", "12", "6", "0"]
PHOTO_SCORE_THRESHOLD = 0.3
PHOTO_INPUT_SIZE_PX = 256


def run_sanity_checks(
    detector: Detector,
    images: list[Image.Image],
    stages: list[str],
    mask_count: int,
    *,
    cascade: bool,
    score_threshold: float = 0.5,
) -> dict:
    """Run the test on each image with a detection, and summarise it by stage and method."""
    tables = []
    for seed, image in enumerate(images):
        targets = dl.detect(detector, image, score_threshold)[:MAX_TARGETS_PER_IMAGE]
        if not targets:
            continue
        check = evaluation.sanity_check(
            detector, image, targets, stages=stages, cascade=cascade, masks=mask_count, seed=seed
        )
        tables.append(check.table.assign(photo=seed))
    table = pd.concat(tables, ignore_index=True)
    summary = evaluation.summarise(table, ["spearman", "ssim", "constant"], by=["stage", "method"])
    return {"images": len(tables), "summary": summary.round(3).to_dict("records")}


def run_on_scenes() -> None:
    """Test street-yolo, and save the record `sanity_scenes`."""
    detector = dl.load_detector("street-yolo")
    images = [dl.street_scene(seed).image for seed in range(SCENE_COUNT)]
    all_stages = list(detector.stages())
    stages = all_stages[::SCENE_STAGE_STRIDE]
    if all_stages[-1] not in stages:
        stages.append(all_stages[-1])
    save_record(
        "sanity_scenes",
        model="street-yolo",
        data=f"the first {SCENE_COUNT} test scenes",
        settings={
            "masks": SCENE_MASK_COUNT,
            "stages": stages,
            "most_targets": MAX_TARGETS_PER_IMAGE,
        },
        cascade=run_sanity_checks(detector, images, stages, SCENE_MASK_COUNT, cascade=True),
        alone=run_sanity_checks(detector, images, stages, SCENE_MASK_COUNT, cascade=False),
    )


def run_on_photos() -> None:
    """Test YOLOv3-tiny, and save the record `sanity_photos`."""
    detector = dl.load_detector("yolov3-tiny", size=PHOTO_INPUT_SIZE_PX)
    images = [dl.free_photo(image_name) for image_name in FREE_PHOTOS]
    results = run_sanity_checks(
        detector,
        images,
        PHOTO_STAGES,
        PHOTO_MASK_COUNT,
        cascade=True,
        score_threshold=PHOTO_SCORE_THRESHOLD,
    )
    save_record(
        "sanity_photos",
        model=f"yolov3-tiny at {PHOTO_INPUT_SIZE_PX} px",
        data="the five free photographs",
        settings={
            "masks": PHOTO_MASK_COUNT,
            "stages": PHOTO_STAGES,
            "threshold": PHOTO_SCORE_THRESHOLD,
        },
        cascade=results,
    )


def spot_check(dataset_name: str) -> dict:
    """Run the test on one target at one stage, with few masks."""
    if dataset_name == "scenes":
        detector = dl.load_detector("street-yolo")
        image = dl.street_scene(0).image
    else:
        detector = dl.load_detector("yolov3-tiny", size=PHOTO_INPUT_SIZE_PX)
        image = dl.free_photo("chelsea")
    targets = dl.detect(detector, image)[:1]
    check = evaluation.sanity_check(
        detector, image, targets, stages=["12"], masks=60, **FLOAT32_CPU_OPTIONS
    )
    return {method: rows[["spearman", "ssim"]] for method, rows in check.table.groupby("method")}


def main() -> None:
    """Run the benchmark on the data set that the command line names."""
    benchmarks = {"scenes": run_on_scenes, "photos": run_on_photos}
    run_benchmark = benchmarks[sys.argv[1]]
    run_benchmark()


if __name__ == "__main__":
    main()
