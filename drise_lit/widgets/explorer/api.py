"""`explore`: create an explorer that lists the caller's models, methods and image first."""

import os
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from drise_lit.datasets import street_scene
from drise_lit.detectors import Detector, get_traits, load_detector
from drise_lit.detectors.factory import DOWNLOADABLE_MODELS, EMBEDDED_MODELS
from drise_lit.images import ImageLike, load_image
from drise_lit.photos import FREE_PHOTOS, free_photo
from drise_lit.saliency import METHODS, Method
from drise_lit.saliency.registry import resolve_methods
from drise_lit.widgets.explorer.session import ImageLoader, Session
from drise_lit.widgets.explorer.widget import Explorer

SCENE_SEEDS = (82, 0, 1, 2, 3, 4)


def explore(
    detector: Any = "street-yolo",
    image: ImageLike | None = None,
    others: Sequence[Any] = (),
    method: Any = "drise",
) -> Explorer:
    """Create a JupyterLab widget in which to explain detections and to test the explanations.

    Args:
        detector: A detector, or anything that `load_detector` takes.
        image: The image to show first. By default a street scene.
        others: More detectors for the list of models, for example to compare two of your own.
        method: Any method that `explain` takes, a list of methods, or a dict of methods by name.
            They come first in the list of methods.

    Returns:
        The widget, which computes the maps on a background thread. Its `result` is the explanation
        so far, and `wait().result` is the finished one.

    Raises:
        InputError: If a detector, the image or a method is invalid.
        UnavailableError: If a detector's files cannot be found or downloaded.

    Example:
        >>> dl.explore("street-yolo", method="blob").result.settings["method"]
        'blob'
    """
    methods = _collect_methods(method)
    models = _collect_models([detector, *others], method_names=methods)
    image_loaders = _collect_image_loaders(image)
    return Explorer(Session(models, methods, image_loaders))


def _collect_methods(user_methods: Any) -> dict[str, Method]:
    methods = {method.name: method for method in resolve_methods(user_methods)}
    for name in METHODS:
        if name not in methods:
            methods[name] = Method(name)
    return methods


def _collect_models(
    user_models: list[Any], method_names: Collection[str]
) -> dict[str, Detector | str]:
    """Load the caller's models. The library's models are listed by name, and loaded on demand."""
    models: dict[str, Detector | str] = {}
    for model in user_models:
        detector = load_detector(model)
        name = get_traits(detector).name
        if name in models or name in method_names:  # "Compare with" lists both kinds of name
            name = f"{name} ({len(models) + 1})"
        models[name] = detector
    for name in [*EMBEDDED_MODELS, *DOWNLOADABLE_MODELS]:
        models.setdefault(name, name)
    return models


def _collect_image_loaders(user_image: ImageLike | None) -> dict[str, ImageLoader]:
    loaders: dict[str, ImageLoader] = {}
    if user_image is not None:
        loaded_image = load_image(user_image)
        name = Path(user_image).name if isinstance(user_image, str | os.PathLike) else "yours"
        loaders[name] = lambda: loaded_image
    for seed in SCENE_SEEDS:
        loaders[f"street scene {seed}"] = partial(_render_scene, seed)
    for name in FREE_PHOTOS:
        loaders.setdefault(name, partial(free_photo, name))
    return loaders


def _render_scene(seed: int) -> Image.Image:
    return street_scene(seed).image
