"""What all plots share: colours, layout, and labels that stay text."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from gposterior._core.types import Array

GREY = "#8a8a8a"
_LONGEST_LABEL = 40
_MOST_PANELS_ACROSS = 4
# In inches
_TOP_ROW_HEIGHT = 3.0
_PANEL_WIDTH = 3.8
_NARROWEST_FIGURE = 5.5
_WIDEST_FIGURE = 11.5
_LEGEND_HEIGHT = 0.4


def text(label: Any) -> str:
    """Matplotlib would read what lies between dollar signs as mathematics."""
    label = str(label)
    if len(label) > _LONGEST_LABEL:
        label = f"{label[:24]}…{label[-15:]}"
    return label.replace("$", r"\$")


def panels(
    axes: Any, top: int, rest: int = 0, rest_height: float = 2.3
) -> tuple[Figure, list[Axes]]:
    """A row of `top` panels, and `rest` more in rows below. The user's axes, if given, in order."""
    if axes is None:
        figure, panel_axes = _new_panels(top, rest, rest_height)
    else:
        given = list(np.ravel(axes))
        if len(given) < top + rest:
            raise ValueError(f"This plot needs {top + rest} axes, and {len(given)} were given.")
        figure = given[0].get_figure(root=True)
        panel_axes = given[: top + rest]
    for ax in panel_axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=8.5)
    return figure, panel_axes


def _new_panels(top: int, rest: int, rest_height: float) -> tuple[Figure, list[Axes]]:
    lower_rows = math.ceil(rest / _MOST_PANELS_ACROSS)
    across = math.ceil(rest / lower_rows) if rest else 0
    top_heights = [_TOP_ROW_HEIGHT] if top else []
    heights = top_heights + [rest_height] * lower_rows
    width = min(max(_PANEL_WIDTH * max(top, across), _NARROWEST_FIGURE), _WIDEST_FIGURE)
    figure = plt.figure(figsize=(width, sum(heights) + _LEGEND_HEIGHT), layout="constrained")
    # With so many columns, both kinds of row divide the grid evenly.
    columns = math.lcm(top or 1, across or 1)
    grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)

    def add_panel(row: int, place: int, panels_in_row: int) -> Axes:
        span = columns // panels_in_row
        return figure.add_subplot(grid[row, place * span : (place + 1) * span])

    panel_axes = [add_panel(0, place, top) for place in range(top)]
    for k in range(rest):
        row, place = divmod(k, across)
        panel_axes.append(add_panel(len(top_heights) + row, place, across))
    return figure, panel_axes


def title(ax: Axes, words: str) -> None:
    ax.set_title(words, fontsize=10, loc="left")


def legend(figure: Figure, ax: Axes | None, styles: Mapping[str, dict[str, Any]]) -> None:
    """Above a figure of our own, and inside one of the user's axes."""
    handles = [plt.Line2D([], [], **style) for style in styles.values()]
    labels = [text(label) for label in styles]
    options: dict[str, Any] = {"frameon": False, "fontsize": 9}
    if ax:
        add_legend(ax, handles, labels, **options)
    else:
        columns = min(len(labels), 6)
        add_legend(figure, handles, labels, loc="outside upper center", ncols=columns, **options)


def add_legend(
    owner: Figure | Axes, handles: Sequence[Artist], labels: Sequence[str], **options: Any
) -> None:
    """Matplotlib drops a label that starts with an underscore, so the labels go in afterwards."""
    box = owner.legend(handles, [" "] * len(labels), **options)
    for slot, label in zip(box.get_texts(), labels, strict=True):
        slot.set_text(label)


def round_axis(ax: Axes, labels: pd.Index) -> Array:
    """The user's labels if they are dates or numbers in order, and otherwise 1, 2, …."""
    is_quantity = labels.dtype.kind in "iufM"
    can_be_axis = is_quantity and labels.is_monotonic_increasing and labels.is_unique
    if not can_be_axis or labels.equals(pd.RangeIndex(len(labels))):
        ax.set_xlabel("round")
        return np.arange(1, len(labels) + 1)
    ax.set_xlabel(text(labels.name or ""))
    if labels.dtype.kind != "M":
        return labels.to_numpy()
    ax.xaxis_date()
    ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    return labels.tz_localize(None).to_numpy()
