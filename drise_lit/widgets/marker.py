"""A widget that shows how the position of a marker changes the output of detectors."""

from collections.abc import Mapping
from html import escape

import ipywidgets
from PIL import Image, ImageDraw, ImageFont

from drise_lit import plots
from drise_lit.datasets import Marker
from drise_lit.detectors import Detection, Detector, detect
from drise_lit.diagnosis import effect_of_edit
from drise_lit.errors import InputError
from drise_lit.images import ImageLike, load_image
from drise_lit.plots.fonts import find_font_file
from drise_lit.widgets.base import Widget, create_columns
from drise_lit.widgets.picture import Picture, Point
from drise_lit.widgets.playground import Playground

UNCHANGED_COLOUR = "white"
CHANGED_COLOUR = "#ffe23c"
LABEL_FONT_SIZE_PIXELS = 12
LABEL_OFFSET_PIXELS = 23  # above the box, so that the label does not cover a marker on its corner
DESCRIPTION = "What each detector finds as the dot moves. Yellow marks what the dot changed."


class MarkerMover(Widget):
    """One image for each detector, with its detections. Drag on any image to move the marker.

    Args:
        detectors: The detectors, by display name.
        image: The image without the marker.
        marker: The marker to draw.
        places: Named positions (x, y) for the marker's centre, in pixels. The marker starts at
            the first one, and the book stores a frame for each.

    Raises:
        InputError: If `detectors` or `places` is empty.
    """

    def __init__(
        self,
        detectors: Mapping[str, Detector],
        image: ImageLike,
        marker: Marker,
        places: Mapping[str, Point],
    ) -> None:
        if not detectors:
            raise InputError(f"detectors must contain at least one detector; got {detectors!r}.")
        if not places:
            raise InputError(f"places must contain at least one position; got {places!r}.")
        self.detectors = detectors
        self.image = load_image(image)
        self.marker = marker
        self.named_positions = places
        self.original_detections = {
            name: detect(detector, self.image) for name, detector in detectors.items()
        }
        self.pictures = {name: Picture(self._handle_drag) for name in detectors}
        self.captions = {name: ipywidgets.HTML() for name in detectors}
        columns = [
            [ipywidgets.HTML(f"<b>{escape(name)}</b>"), self.pictures[name], self.captions[name]]
            for name in detectors
        ]
        super().__init__(create_columns(columns, max_width=self.image.width))
        self._move_marker(next(iter(places.values())))

    def render_static_html(self) -> str:
        """Render a slider with a frame for each named position."""

        def draw_frame(dot: str) -> plots.NotebookFigure:  # `dot` is the slider's label
            panels = []
            for detector_name in self.detectors:
                image, caption = self._render_detections(detector_name, self.named_positions[dot])
                panels.append(plots.Panel(image, detector_name, caption=caption))
            return plots.overlays(panels)

        playground = Playground(draw_frame, DESCRIPTION, dot=list(self.named_positions))
        return playground.render_static_html()

    def _handle_drag(self, points: list[Point], _is_finished: bool) -> None:
        self.clear_error()
        with self.report_errors():
            x, y = points[-1]
            self._move_marker((x * self.image.width, y * self.image.height))

    def _move_marker(self, position: Point) -> None:
        for detector_name, picture in self.pictures.items():
            image, caption = self._render_detections(detector_name, position)
            picture.set_image(image)
            self.captions[detector_name].value = escape(caption)

    def _render_detections(self, detector_name: str, position: Point) -> tuple[Image.Image, str]:
        """Return the marked image with one detector's boxes, and a caption listing the changes."""
        image = self.marker.draw(self.image, position)
        detections = detect(self.detectors[detector_name], image)
        changes = effect_of_edit(self.original_detections[detector_name], detections)
        changed_detections = [detection for _, detection in changes]
        # Changed detections are drawn last, so that they lie on top.
        for detection in sorted(detections, key=lambda detection: detection in changed_detections):
            _draw_detection(image, detection, is_changed=detection in changed_detections)
        caption = "; ".join(
            f"{change_type}: {detection.label} {detection.score:.2f}"
            for change_type, detection in changes
        )
        return image, caption or "no change"


def _draw_detection(image: Image.Image, detection: Detection, is_changed: bool) -> None:
    """Draw the box and the label of `detection` on `image`, in place."""
    colour = CHANGED_COLOUR if is_changed else UNCHANGED_COLOUR
    canvas = ImageDraw.Draw(image)
    canvas.rectangle(detection.box, outline=colour, width=2 if is_changed else 1)

    font = ImageFont.truetype(find_font_file(detection.label), LABEL_FONT_SIZE_PIXELS)
    left, top, _, _ = detection.box
    x = min(left, image.width - canvas.textlength(detection.label, font))
    y = max(0, top - LABEL_OFFSET_PIXELS)
    canvas.text((x, y), detection.label, colour, font, stroke_width=2, stroke_fill="black")
