"""Pretrained models' maps of the freely licensed images: `python -m benchmarks.photo_maps`."""

import numpy as np

import drise_lit as dl
from benchmarks.records import (
    FLOAT32_CPU_OPTIONS,
    compute_map_statistics,
    get_command,
    save_record,
)
from drise_lit import evaluation, plots
from drise_lit.photos import FREE_PHOTOS
from drise_lit.recorded import RESULTS
from drise_lit.saliency.runs import PAPER_DEFAULTS
from drise_lit.utils.files import write_atomically

MAPS_DIRECTORY = RESULTS / "maps"
FRONT_PAGE_FIGURE_PATH = "book/_static/first-look.jpg"
DEFAULT_MAP_SIDE_PX = 80
METHODS = ("drise", "gradcam", "gradcam-modified", "gradient")
RANDOMISED_STAGES = ["heads", "12", "0"]
SANITY_CHECK_MASK_COUNT = 2000


def save_maps(
    explanation: dl.Explanation,
    file_stem: str,
    image_description: str,
    map_side_px: int = DEFAULT_MAP_SIDE_PX,
    **extra_settings: object,
) -> None:
    """Save downsampled maps, with their provenance among the settings."""
    provenance = {"command": get_command("photo_maps"), "data": image_description}
    settings = explanation.settings | provenance | extra_settings
    compact_explanation = explanation.compact(map_side_px).changed(settings=settings)
    compact_explanation.save(MAPS_DIRECTORY / f"{file_stem}.npz")


def save_default_maps() -> None:
    """Save the D-RISE maps of Yolo-Fastest-xl for each image."""
    detector = dl.load_detector("yolo-fastest-xl")
    for image_name in FREE_PHOTOS:
        explanation = dl.explain(detector, dl.free_photo(image_name), until=0.95)
        save_maps(explanation, f"{image_name}-fastest", image_name)


def save_front_page_figure() -> None:
    """Draw some of the maps of `save_default_maps` as the book's first figure."""
    portrait_explanation = dl.Explanation.load(MAPS_DIRECTORY / "grace_hopper-fastest.npz")
    cup_explanation = dl.Explanation.load(MAPS_DIRECTORY / "coffee-fastest.npz")[0]
    panels = [
        *portrait_explanation.over(dl.free_photo("grace_hopper")).panels(),
        *cup_explanation.over(dl.free_photo("coffee")).panels(),
    ]
    _, image_bytes = plots.overlays(panels, columns=len(panels)).encode()
    with write_atomically(FRONT_PAGE_FIGURE_PATH) as path:
        path.write_bytes(image_bytes)


def save_two_cup_maps() -> None:
    """Save each method's maps of two cups, which show whether it separates instances of a class."""
    detector = dl.load_detector("yolov3-tiny")
    crop = np.array(dl.free_photo("coffee"))[:, 100:500]
    image = np.hstack([crop, crop[:, ::-1]])
    image_description = "coffee, columns 100 to 500, beside its mirror image"
    targets = [detection for detection in dl.detect(detector, image) if detection.label == "cup"]
    for method in METHODS:
        explanation = dl.explain(detector, image, targets, method=method)
        save_maps(explanation, f"cups-{method}", image_description, map_side_px=160)


def save_randomisation_maps() -> None:
    """Save one target's map for the trained model, and after each stage of randomisation."""
    detector = dl.load_detector("yolov3-tiny", size=256)
    image = dl.free_photo("chelsea")
    explanation = dl.explain(detector, image, masks=SANITY_CHECK_MASK_COUNT, **PAPER_DEFAULTS)[0]
    check = evaluation.sanity_check(
        detector,
        image,
        [dl.Target(explanation.boxes[0], explanation.labels[0])],
        methods=["drise"],
        stages=RANDOMISED_STAGES,
        masks=SANITY_CHECK_MASK_COUNT,
    )
    stages = ["trained", *RANDOMISED_STAGES]
    maps = np.concatenate([check.maps[stage]["drise"] for stage in stages])
    # Repeat the target, so that the file has one row for each stage.
    repeated_explanation = explanation[[0] * len(maps)]
    stage_explanation = repeated_explanation.changed(maps=maps, centred=maps)
    save_maps(stage_explanation, "chelsea-randomised", "chelsea", stages=stages)


def spot_check() -> dict:
    """Compute each model's and method's maps of one image, with few masks."""
    image = dl.free_photo("coffee")
    methods_by_model = {"yolo-fastest-xl": ("drise",), "yolov3-tiny": METHODS}
    statistics = {}
    for model_name, methods in methods_by_model.items():
        for method in methods:
            explanation = dl.explain(
                model_name, image, method=method, masks=60, **FLOAT32_CPU_OPTIONS
            )
            statistics[f"{model_name}, {method}"] = compute_map_statistics(explanation.maps)
    return statistics


def main() -> None:
    """Save the maps, the figure and the record."""
    save_default_maps()
    save_front_page_figure()
    save_two_cup_maps()
    save_randomisation_maps()
    save_record(
        "photo_maps",
        model="yolo-fastest-xl, yolov3-tiny",
        data="the free photographs; each file in maps/ holds its own settings",
        settings={},
    )


if __name__ == "__main__":
    main()
