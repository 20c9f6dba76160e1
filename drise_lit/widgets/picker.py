"""A viewer for the maps of a finished explanation, in static HTML that needs no kernel."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jinja2 import Template
from PIL import Image

from drise_lit import plots
from drise_lit.errors import InputError
from drise_lit.images import limit_size
from drise_lit.saliency import Explanation
from drise_lit.widgets.base import MAP_DISPLAY_SIDE_PIXELS, encode_data_url

TEMPLATE_PATH = Path(__file__).with_suffix(".html")
POSITION_STYLE = "left: {:.1f}%; top: {:.1f}%; width: {:.1f}%; height: {:.1f}%"


@dataclass(frozen=True)
class Picker:
    """An image with a box for each target of an explanation. Click a box to see its map.

    Args:
        result: An explanation that includes its image and has at least one target.
    """

    result: Explanation

    def render_static_html(self) -> str:
        """Render the image, the boxes and all maps.

        Returns:
            An HTML `figure` element, in which the first target's map is visible.

        Raises:
            InputError: If `result` has no image or no target.
        """
        explanation = self.result
        if explanation.image is None:
            raise InputError("result must include its image; got none. Use result.over(image).")
        if len(explanation) == 0:
            raise InputError("result must have at least one target; got 0.")

        image = Image.fromarray(explanation.image)
        image = image.resize(limit_size(image.size, MAP_DISPLAY_SIDE_PIXELS))
        boxes_percent = 100 * explanation.boxes / np.tile(explanation.image_size, 2)
        targets = []
        for index, panel in enumerate(explanation.panels()):
            left, top, right, bottom = boxes_percent[index]
            width = right - left
            height = bottom - top
            targets.append(
                {
                    "index": index,
                    "caption": ", ".join([panel.title, *explanation.remarks(index)]),
                    "map_url": encode_data_url(plots.overlay_map(image, panel)),
                    "area": width * height,
                    "display_style": "display: block" if index == 0 else "display: none",
                    "position_style": POSITION_STYLE.format(left, top, width, height),
                }
            )
        template = Template(TEMPLATE_PATH.read_text("utf-8"), autoescape=True)
        return template.render(targets=targets, max_width=MAP_DISPLAY_SIDE_PIXELS)

    def _repr_html_(self) -> str:
        return self.render_static_html()
