"""Both guidance losses against their controls.

python -m benchmarks.vegam latin|devanagari|clicks|shortcut

Each experiment takes 10 to 30 minutes on one core, uses all cores, and resumes.
"""

import sys
from collections.abc import Sequence
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed, parallel_config

from benchmarks.records import save_record
from drise_lit.characters import Characters
from drise_lit.characters.comparison import GUIDANCE_WEIGHT_GRID, compare
from drise_lit.characters.digits import load_attention_mnist
from drise_lit.characters.glyphs import FONT_FAMILIES, draw_characters
from drise_lit.characters.reader import simulate_looks
from drise_lit.characters.shortcuts import SHORTCUT_KINDS
from drise_lit.characters.trainer import DEFAULT_EPOCH_COUNT, train
from drise_lit.gaze.maps import fixation_maps

SEED_COUNT = 10
SHORTCUT_SWEEP_SEED_COUNT = 3
REDUCED_WEIGHT_GRID = {"vegam": (0.1, 1, 10), "all-classes": (100, 1000, 10_000)}
SHORTCUT_STRENGTHS = (0, 0.5, 0.75, 0.9, 1)
CLICKS_EPOCH_COUNT = 80  # a smaller data set needs more epochs for the same number of steps
DATA_DESCRIPTIONS = {
    "latin": "drawn latin characters, with 10 simulated readers",
    "devanagari": "drawn devanagari characters, with 10 simulated readers",
    "clicks": "AttentionMNIST's 150 digits, with people's clicks",
    "shortcut": "drawn latin characters with a shortcut, and 10 simulated readers",
}


class ExperimentData(NamedTuple):
    """The three splits, and the fixation maps of the training images."""

    training: Characters
    maps: np.ndarray
    validation: Characters
    test: Characters


def load_data(
    experiment_name: str, per_class: int | None = None, **shortcut_options: Any
) -> ExperimentData:
    """Load or draw the experiment's images. `shortcut_options` go to `draw_characters`."""
    if experiment_name == "shortcut":
        return load_data("latin", per_class, shortcut=1)
    if experiment_name == "clicks":
        training, fixations, validation, test = load_attention_mnist()
    else:
        training, validation, test = (
            draw_characters(experiment_name, split, per_class, **shortcut_options)
            for split in ("train", "validation", "test")
        )
        fixations = simulate_looks(training)
    maps = fixation_maps(fixations, len(training), training.images.shape[-1])
    return ExperimentData(training, maps, validation, test)


def evaluate_loss(experiment_name: str, loss: str, augment: bool, epochs: int) -> dict:
    """Compare one loss with the baseline and, without augmentation, with the controls."""
    controls: list[str] | None = None  # all controls
    weights: Sequence[float] = GUIDANCE_WEIGHT_GRID[loss]
    if experiment_name in FONT_FAMILIES:  # these are slow to train, so the search is smaller
        controls = ["shuffled maps"]
        weights = REDUCED_WEIGHT_GRID[loss]
    if augment:
        controls = []
    comparison = compare(
        *load_data(experiment_name),
        seeds=SEED_COUNT,
        weights=weights,
        epochs=epochs,
        loss=loss,
        augment=augment,
        controls=controls,
    )

    accuracy = comparison.accuracy()
    print(
        experiment_name, loss, augment, comparison.weights, accuracy.round(2), sep="\n", flush=True
    )
    validation_accuracy = comparison.validation.pivot_table("accuracy", "weight", "guide")
    gain_over_shuffled = None
    if not augment:
        gain_over_shuffled = comparison.accuracy(against="shuffled maps").round(3).to_dict()
    confidence = comparison.confidence().iloc[:, :2]  # the baseline and the fixation maps
    return {
        "weights": comparison.weights,
        "validation": validation_accuracy.round(4).to_dict(),
        "accuracy": accuracy.round(3).to_dict(),
        "over_shuffled": gain_over_shuffled,
        "mcnemar": comparison.mcnemar().round(5).to_dict("list"),
        "confidence": confidence.round(3).to_dict(),
    }


def evaluate_shortcut(
    script: str, shortcut_kind: str, strength: float, options_by_variant: dict[str, dict]
) -> list[dict]:
    """Return the test accuracy under one shortcut, for each training variant and seed."""
    data = load_data(script, shortcut=strength, mark=shortcut_kind)
    rows = []
    for variant, options in options_by_variant.items():
        maps = data.maps if "loss" in options else None
        for seed in range(SHORTCUT_SWEEP_SEED_COUNT):
            network = train(data.training, maps, seed=seed, **options)
            row = {
                "script": script,
                "mark": shortcut_kind,
                "strength": strength,
                "training": variant,
                "seed": seed,
                "accuracy": round(100 * network.right(data.test).mean(), 2),
            }
            rows.append(row)
    return rows


def sweep_shortcuts(cache: Memory, vegam_weight: float) -> dict:
    """Evaluate other strengths, shapes and scripts. The all-classes loss has its default weight."""
    baseline: dict[str, dict] = {"baseline": {}}
    with_all_classes = baseline | {"all classes": {"loss": "all-classes"}}
    with_both_losses = with_all_classes | {"VEGAM": {"loss": "vegam", "weight": vegam_weight}}
    jobs = [("latin", "corners", strength, with_both_losses) for strength in SHORTCUT_STRENGTHS]
    for script, shortcut_kind in product(("latin", "devanagari"), SHORTCUT_KINDS):
        if (script, shortcut_kind) != ("latin", "corners"):
            jobs.append((script, shortcut_kind, 1, with_all_classes))
            # A strength of 0 gives the accuracy without the shortcut, for comparison.
            jobs.append((script, shortcut_kind, 0, baseline))
    jobs.append(("latin", "corners", 1, {"augmented": {"augment": True}}))

    evaluate_cached = cache.cache(evaluate_shortcut)
    rows_by_job = Parallel()(delayed(evaluate_cached)(*job) for job in jobs)
    return pd.DataFrame(chain.from_iterable(rows_by_job)).to_dict("list")


def spot_check(experiment_name: str) -> dict:
    """Compute the confidence for each guide after a short training."""
    data = load_data(experiment_name, per_class=2)
    confidences = {}
    for loss, augment in [("vegam", False), ("all-classes", True)]:
        comparison = compare(
            data.training,
            data.maps,
            data.validation[:20],
            data.test[:5],
            seeds=2,
            weights=[3],
            epochs=2,
            loss=loss,
            augment=augment,
            controls=["shuffled maps", "blurred ink"],
        )
        for guide, rows in comparison.answers.groupby("guide"):
            confidences[f"{loss}: {guide}"] = 100 * rows["confidence"]
    return confidences


def main() -> None:
    """Run the experiment that the command line names, and save its record."""
    experiment_name = sys.argv[1]
    data_description = DATA_DESCRIPTIONS[experiment_name]
    epochs = CLICKS_EPOCH_COUNT if experiment_name == "clicks" else DEFAULT_EPOCH_COUNT
    augment_by_condition = {"plain": False}
    if experiment_name != "shortcut":
        augment_by_condition["augmented"] = True

    cache = Memory(f"runs/vegam_{experiment_name}", verbose=0)
    evaluate_cached = cache.cache(evaluate_loss)
    results = {}
    with parallel_config(n_jobs=-1):
        for condition, augment in augment_by_condition.items():
            results[condition] = {
                loss: evaluate_cached(experiment_name, loss, augment, epochs)
                for loss in GUIDANCE_WEIGHT_GRID
            }
        if experiment_name == "shortcut":
            best_vegam_weight = results["plain"]["vegam"]["weights"]["VEGAM"]
            results["others"] = sweep_shortcuts(cache, best_vegam_weight)

    data = load_data(experiment_name)
    save_record(
        f"vegam_{experiment_name}",
        model="CharacterNet",
        data=data_description,
        settings={
            "seeds": SEED_COUNT,
            "fewer_seeds": SHORTCUT_SWEEP_SEED_COUNT,
            "epochs": epochs,
            "images": [len(data.training), len(data.validation), len(data.test)],
        },
        **results,
    )


if __name__ == "__main__":
    main()
