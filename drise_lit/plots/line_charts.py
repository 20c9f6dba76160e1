"""Line charts, point charts and flow diagrams."""

from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from drise_lit.plots.figure import PAGE_WIDTH_INCHES, NotebookFigure, create_figure
from drise_lit.plots.fonts import get_text_options

if TYPE_CHECKING:
    import pandas as pd

#: The Okabe-Ito palette, whose colours remain distinct with colour blindness.
COLOURS = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]
EXTRA_COLOURS = ["black", "#882255"]
METHOD_COLOURS = dict(
    zip(
        ["drise", "gradient", "gradcam", "gradcam-modified", "drise-paper", "blob", "edges"],
        COLOURS,
        strict=True,
    )
)
CONTROL_METHODS = ("blob", "edges", "colour")
CONTROL_DASH_PATTERN = (4, 2)
# Narrower than the page, so that the book enlarges the charts' 10-point text.
MAX_CHART_WIDTH_INCHES = 0.9 * PAGE_WIDTH_INCHES
PAPER_GAIN_RANGE_POINTS = (2, 3)  # the gain in accuracy that Ralekar et al. (2021) report


def charts(columns: int = 1, height: float = 3.2, **options: Any) -> tuple[NotebookFigure, Any]:
    """Create a figure with a row of axes in the book's style, for seaborn to draw on.

    Args:
        columns: The number of axes.
        height: The height of the figure in inches.
        **options: Keyword arguments for matplotlib's `Figure.subplots`.

    Returns:
        The figure, and the axes as `Figure.subplots` returns them.
    """
    import seaborn as sns  # slow to import, and not needed to draw saliency maps

    width = min(MAX_CHART_WIDTH_INCHES, 2.8 + 3.2 * columns)
    figure = create_figure(width, height)
    with sns.axes_style("whitegrid", {"grid.color": "0.92"}), sns.color_palette(COLOURS):
        axes = figure.subplots(ncols=columns, **options)
    sns.despine(figure)
    return figure, axes


def curves(fractions: np.ndarray, lines: Mapping[str, Mapping[str, Any]]) -> NotebookFigure:
    """Plot deletion and insertion curves side by side.

    Args:
        fractions: The fractions of the pixels at which the curves are sampled, in 0..1.
        lines: For each chart's name and each method, the similarity at each fraction,
            as in `lines["deletion"][method]`.

    Returns:
        A figure with one chart for each key of `lines`.
    """
    figure, axes_grid = charts(len(lines), height=3.7, squeeze=False, sharey=True)
    for axes, (name, curves_by_method) in zip(axes_grid[0], lines.items(), strict=True):
        draw_curves(axes, fractions, curves_by_method)
        axes.set(title=name.capitalize())
    return legend(figure)


def draw_curves(axis: Axes, fractions: np.ndarray, methods: Mapping[str, Any]) -> Axes:
    """Draw each method's deletion or insertion curve on existing axes.

    Args:
        axis: The axes to draw on.
        fractions: The fractions of the pixels at which the curves are sampled, in 0..1.
        methods: For each method's name, the similarity at each fraction.

    Returns:
        The same axes.
    """
    import pandas as pd
    import seaborn as sns

    percentages = 100 * np.asarray(fractions)
    sns.lineplot(pd.DataFrame(methods, index=percentages), ax=axis, **by_method(methods))
    # A deletion curve falls within the first few percent, which a linear scale would hide.
    axis.set_xscale("symlog", linthresh=0.1, linscale=0.3)
    axis.set_xticks([0, 0.1, 1, 10, 100], ["0", "0.1", "1", "10", "100"])
    axis.set(xlabel="most salient pixels (%, log scale)", ylabel="similarity", xlim=(0, 100))
    return axis


def plot_threshold_curves(table: pd.DataFrame, threshold: float) -> NotebookFigure:
    """Plot precision, recall and F1 against the score threshold.

    Args:
        table: The columns `precision`, `recall` and `f1`, indexed by threshold.
        threshold: The threshold in use, which is marked with a vertical line.

    Returns:
        A figure with one chart.
    """
    figure, axes = charts(height=2.8)
    axes.plot(table[["precision", "recall", "f1"]], marker=".", label=["precision", "recall", "F1"])
    axes.axvline(threshold, color="black", linewidth=1)
    axes.set(xlabel="threshold", xlim=(0, 1), ylim=(0, 1.02))
    return legend(figure)


def gains(tables: Mapping[str, Any], paper: bool = True) -> NotebookFigure:
    """Plot the gain in accuracy from each kind of guidance map, with error bars.

    Args:
        tables: For each chart's title, a DataFrame with the columns `gain` and `gain ±` in
            percentage points. It has a row for each kind of guidance, and a row `baseline`.
        paper: Whether to shade the range of gains that Ralekar et al. (2021) report.

    Returns:
        A figure with one chart for each table.
    """
    figure, axes_grid = charts(len(tables), height=3, squeeze=False, sharex=True, sharey=True)
    for axes, (title, table) in zip(axes_grid[0], tables.items(), strict=True):
        guided_rows = table.drop("baseline")[::-1]  # reversed, so that the first row is at the top
        axes.errorbar(
            guided_rows["gain"], guided_rows.index, xerr=guided_rows["gain ±"], fmt="o", capsize=3
        )
        axes.axvline(0, color="black", linewidth=1)
        if paper:
            axes.axvspan(
                *PAPER_GAIN_RANGE_POINTS,
                color=COLOURS[5],
                alpha=0.3,
                linewidth=0,
                label="the paper's gain",
            )
        axes.set(title=title, xlabel="gain in accuracy (points)")
    return legend(figure) if paper else figure


def diagram(*steps: str) -> NotebookFigure:
    """Draw a flow diagram of boxes from left to right, joined by arrows.

    Args:
        *steps: The text of each box. Its first line is the heading.

    Returns:
        A figure as wide as the page.
    """
    figure = create_figure(PAGE_WIDTH_INCHES, 1.5)
    axes = figure.subplots()
    axes.set(xlim=(0, len(steps)), ylim=(0, 1))
    axes.axis("off")
    for index, step in enumerate(steps):  # each step spans x = index to index + 1
        heading, _, description = step.partition("\n")
        axes.fill_between([index + 0.06, index + 0.94], 0.02, 0.98, color="#e4f0f8", ec=COLOURS[1])
        axes.text(index + 0.5, 0.82, heading, ha="center", va="center", weight="bold", size=11.5)
        axes.text(index + 0.5, 0.38, description, ha="center", va="center", size=11)
        if index > 0:
            axes.text(index, 0.5, "→", ha="center", va="center", size=14)
    return figure


def by_method(methods: Iterable[str]) -> dict[str, Any]:
    """Choose a line style for each saliency method.

    A built-in method has the same colour in every chart, and control methods are dashed.

    Args:
        methods: The names of the methods. Duplicates are ignored.

    Returns:
        The keyword arguments `palette` and `dashes` for seaborn.
    """
    names = list(dict.fromkeys(methods))
    unused_colours = [colour for name, colour in METHOD_COLOURS.items() if name not in names]
    fallback_colours = cycle(unused_colours + EXTRA_COLOURS)
    return {
        "palette": {name: METHOD_COLOURS.get(name) or next(fallback_colours) for name in names},
        "dashes": {name: CONTROL_DASH_PATTERN if name in CONTROL_METHODS else "" for name in names},
    }


def legend(figure: NotebookFigure) -> NotebookFigure:
    """Replace the legends of a figure's charts with one that has the first chart's entries.

    Args:
        figure: The figure to modify. The legend goes to the right of a single chart,
            and below several charts.

    Returns:
        The same figure.
    """
    handles, labels = figure.axes[0].get_legend_handles_labels()
    for axes in figure.axes:
        axes_legend = axes.get_legend()
        if axes_legend is not None:
            axes_legend.remove()
    if len(figure.axes) == 1:
        figure_legend = figure.legend(handles, labels, frameon=False, loc="outside right center")
    else:
        figure_legend = figure.legend(
            handles, labels, frameon=False, loc="outside lower center", ncols=3
        )
    for text in figure_legend.get_texts():
        text.set(**get_text_options(text.get_text()))
    return figure
