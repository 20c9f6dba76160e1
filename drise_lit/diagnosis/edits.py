"""Interventions that test a saliency map: edit the image, and run the detector again."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from drise_lit import plots
from drise_lit.detectors import Detector, load_detector
from drise_lit.evaluation import erase, score
from drise_lit.images import ImageLike, load_image
from drise_lit.utils.class_names import deduplicate_names
from drise_lit.utils.files import PathLike

ORIGINAL_IMAGE_NAME = "as it is"
EXTRA_DECIMAL_SCORE_LIMIT = 0.02  # a lower score is shown with three decimals, not two


@dataclass(frozen=True)
class Edits:
    """An image and its edited versions, with the score of each target in each.

    Args:
        images: The original image, named `as it is`, and the result of each edit by name.
        scores: A row for each of `images`, and a column for each target.
        boxes: The targets' boxes, of shape (targets, 4), in pixels.
        painted: For each edit that was given as boxes, the erased boxes, of shape (boxes, 4).
    """

    images: dict[str, Image.Image]
    scores: pd.DataFrame
    boxes: np.ndarray
    painted: dict[str, np.ndarray]

    def panels(self) -> list[plots.Panel]:
        """Create a panel for each image, with its scores as the caption and erased boxes dashed.

        Returns:
            The panels, for `plots.overlays`.
        """
        enclosing_box = [*self.boxes[:, :2].min(axis=0), *self.boxes[:, 2:].max(axis=0)]
        return [
            plots.Panel(
                image,
                title=name,
                boxes=[(box, "") for box in self.boxes],
                caption=_format_scores(self.scores.loc[name]),
                focus=enclosing_box,
                dashed=list(self.painted.get(name, ())),
            )
            for name, image in self.images.items()
        ]

    def plot(
        self, columns: int | None = None, zoom: bool = True, **style: Any
    ) -> plots.NotebookFigure:
        """Plot the `panels`.

        Args:
            columns: The number of panels in a row.
            zoom: Whether to crop the panels around the targets.
            **style: Other arguments of `Explanation.plot`.

        Returns:
            A matplotlib figure.
        """
        return plots.overlays(self.panels(), columns, zoom=zoom, **style)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display(self.plot())


def try_edits(
    detector: Detector | PathLike, image: ImageLike, targets: Any, edits: Mapping[str, Any]
) -> Edits:
    """Score targets in the original image and after each edit.

    Args:
        detector: A detector, or a name or path that `load_detector` accepts.
        image: The original image.
        targets: An object with a `box` and a `label`, or a sequence of them.
        edits: For each edit's name, one or more boxes to erase, or an edited PIL image.
            Include a control, which is an edit of the same size where the saliency is low.

    Returns:
        The images and the scores. The original image has the name `as it is`.

    Raises:
        InputError: If a box is invalid or lies outside the image.

    Example:
        >>> image = dl.sample_scene()
        >>> detections = dl.detect("street-yolo", image)
        >>> ambulance = next(target for target in detections if target.label == "ambulance")
        >>> edits = try_edits("street-yolo", image, ambulance, {"erased": ambulance.box})
        >>> edits.scores.round().to_numpy().tolist()
        [[1.0], [0.0]]
    """
    detector = load_detector(detector)
    image = load_image(image)
    if hasattr(targets, "label"):
        targets = [targets]

    images = {ORIGINAL_IMAGE_NAME: image}
    erased_boxes = {}
    for name, edit in edits.items():
        if isinstance(edit, Image.Image):
            images[name] = edit
        else:
            erased_boxes[name] = np.reshape(edit, (-1, 4))
            images[name] = _erase_boxes(image, erased_boxes[name])

    score_rows = []
    for edited_image in images.values():
        score_rows.append([score(detector, edited_image, target) for target in targets])
    column_names = deduplicate_names(target.label for target in targets)
    scores = pd.DataFrame(score_rows, index=list(images), columns=column_names)
    target_boxes = np.array([target.box for target in targets])
    return Edits(images, scores, target_boxes, erased_boxes)


def _erase_boxes(image: Image.Image, boxes: np.ndarray) -> Image.Image:
    for box in boxes:
        image = erase(image, box)
    return image


def _format_scores(scores_by_label: pd.Series) -> str:
    texts = []
    for label, target_score in scores_by_label.items():
        decimal_count = 2 if target_score >= EXTRA_DECIMAL_SCORE_LIMIT else 3
        texts.append(f"{label} {target_score:.{decimal_count}f}")
    return ", ".join(texts)
