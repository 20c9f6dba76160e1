"""Sliders that control a figure: live in JupyterLab, and with pre-rendered frames in the book."""

import itertools
import json
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

import ipywidgets

from drise_lit.plots import NotebookFigure
from drise_lit.widgets.base import Widget

type Positions = tuple[int, ...]  # for each slider, the index of its value

# With a flex row, a longer value does not move the slider.
SLIDER_ROW_STYLE = "display: flex; gap: 0.5em; align-items: center"

# Writes each slider's value beside it, and shows the frame for the sliders' positions.
SELECT_FRAME_SCRIPT = """
const sliders = [...this.querySelectorAll('input')];
for (const slider of sliders)
  slider.nextElementSibling.value = JSON.parse(slider.dataset.values)[slider.value];
const positions = sliders.map(slider => slider.value).join();
for (const frame of this.querySelectorAll('img'))
  frame.style.display = frame.dataset.positions === positions ? '' : 'none';
"""


class Playground(Widget):
    """A slider for each argument of `draw`, above the figure that `draw` returns.

    Args:
        draw: Takes one value of each option as a keyword argument, and returns a figure.
        description: The figure's caption and alt text.
        options: The values of each slider. The book stores a frame for every combination.
    """

    def __init__(
        self, draw: Callable[..., NotebookFigure], description: str, **options: Sequence[Any]
    ) -> None:
        self.draw = draw
        self.description = description
        self.options = {name: list(values) for name, values in options.items()}
        self.sliders = {name: _create_slider(name, values) for name, values in self.options.items()}
        self.figure = ipywidgets.HTML()
        self._frame_urls: dict[Positions, str] = {}
        super().__init__(*self.sliders.values(), self.figure)
        for slider in self.sliders.values():
            self.bind_action(slider, self._update_figure)
        self._update_figure()

    def at(self, **values: Any) -> Playground:
        """Move sliders to the given values.

        Args:
            values: For each slider to move, by name, one of its values.

        Returns:
            This widget, so that the call can be the last line of a cell.
        """
        for name, value in values.items():
            self.sliders[name].value = self.options[name].index(value)
        return self

    def render_static_html(self) -> str:
        """Render the sliders and every frame as HTML that needs no kernel and no network."""
        sliders_html = "".join(self._render_slider(name) for name in self.sliders)
        current_positions = self._get_positions()
        index_ranges = [range(len(values)) for values in self.options.values()]
        frames_html = "".join(
            self._render_frame(positions, is_visible=positions == current_positions)
            for positions in itertools.product(*index_ranges)
        )
        caption_html = f"<figcaption><p>{escape(self.description)}</p></figcaption>"
        return (
            f'<figure oninput="{escape(SELECT_FRAME_SCRIPT)}">'
            f"{sliders_html}{frames_html}{caption_html}</figure>"
        )

    def _get_positions(self) -> Positions:
        return tuple(slider.value for slider in self.sliders.values())

    def _update_figure(self) -> None:
        self.figure.value = self._render_frame(self._get_positions(), is_visible=True)

    def _render_slider(self, name: str) -> str:
        slider = self.sliders[name]
        value_labels = [str(value) for value in self.options[name]]
        return (
            f'<label style="{SLIDER_ROW_STYLE}">{escape(slider.description)} <input type="range" '
            f'min="0" max="{len(value_labels) - 1}" value="{slider.value}" autocomplete="off" '
            f'data-values="{escape(json.dumps(value_labels))}" '
            f'style="flex: none; width: 40%"> <output>{escape(slider.label)}</output></label>'
        )

    def _render_frame(self, positions: Positions, is_visible: bool) -> str:
        """Return the `img` element for `positions`. Each frame is drawn only once."""
        arguments = {
            name: self.options[name][index]
            for name, index in zip(self.options, positions, strict=True)
        }
        if positions not in self._frame_urls:
            self._frame_urls[positions] = self.draw(**arguments).to_data_url()

        arguments_text = ", ".join(
            f"{self.sliders[name].description} {value}" for name, value in arguments.items()
        )
        alt_text = f"{self.description} At {arguments_text}."
        positions_text = ",".join(map(str, positions))
        style = "max-width: 100%" if is_visible else "max-width: 100%; display: none"
        return (
            f'<img src="{self._frame_urls[positions]}" alt="{escape(alt_text)}" '
            f'data-positions="{positions_text}" style="{style}">'
        )


def _create_slider(name: str, values: list[Any]) -> ipywidgets.SelectionSlider:
    """Create a slider whose `value` is an index into `values`."""
    return ipywidgets.SelectionSlider(
        options=[(str(value), index) for index, value in enumerate(values)],
        description=name.replace("_", " "),
        continuous_update=False,
        style={"description_width": "initial"},
        layout={"width": "32em", "max_width": "100%"},
    )
