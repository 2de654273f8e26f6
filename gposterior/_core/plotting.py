"""What all plots share: colours, layout, and labels that stay text."""

import math
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from gposterior._core.types import Array

GREY = "#8a8a8a"


def text(label: Any) -> str:
    """Matplotlib would read what lies between dollar signs as mathematics."""
    label = str(label)
    return (label if len(label) <= 40 else f"{label[:24]}…{label[-15:]}").replace("$", r"\$")


def panels(
    axes: Any, top: int, rest: int = 0, rest_height: float = 2.3
) -> tuple[Figure, list[Axes]]:
    """A row of `top` panels, and `rest` more in rows below. The user's axes, if given, in order."""
    if axes is not None:
        given = list(np.ravel(axes))
        if len(given) < top + rest:
            raise ValueError(f"This plot needs {top + rest} axes, and {len(given)} were given.")
        figure, made = given[0].get_figure(root=True), given[: top + rest]
    else:
        rows = math.ceil(rest / 4)
        across = math.ceil(rest / rows) if rest else 0
        heights = [3.0] * bool(top) + [rest_height] * rows
        width = min(max(3.8 * max(top, across), 5.5), 11.5)
        figure = plt.figure(figsize=(width, sum(heights) + 0.4), layout="constrained")
        grid = figure.add_gridspec(
            len(heights), span := math.lcm(top or 1, across or 1), height_ratios=heights
        )
        places = [(0, k, top) for k in range(top)]
        places += [(bool(top) + k // across, k % across, across) for k in range(rest)]
        made = [
            figure.add_subplot(grid[row, k * span // n : (k + 1) * span // n])
            for row, k, n in places
        ]
    for ax in made:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=8.5)
    return figure, made


def title(ax: Axes, words: str) -> None:
    ax.set_title(words, fontsize=10, loc="left")


def legend(figure: Figure, ax: Axes | None, styles: Mapping[str, dict[str, Any]]) -> None:
    """Above a figure of our own, and inside one of the user's axes."""
    handles, labels = (
        [plt.Line2D([], [], **style) for style in styles.values()],
        list(map(text, styles)),
    )
    options: dict[str, Any] = {"frameon": False, "fontsize": 9}
    blanks = [" "] * len(labels)  # Matplotlib drops a label that starts with an underscore.
    if ax:
        made = ax.legend(handles, blanks, **options)
    else:
        made = figure.legend(
            handles, blanks, loc="outside upper center", ncols=min(len(labels), 6), **options
        )
    for slot, label in zip(made.get_texts(), labels, strict=True):
        slot.set_text(label)


def round_axis(ax: Axes, labels: pd.Index) -> Array:
    """The user's labels if they are dates or numbers in order, and otherwise 1, 2, …."""
    own = labels.dtype.kind in "iufM" and labels.is_monotonic_increasing and labels.is_unique
    if not own or labels.equals(pd.RangeIndex(len(labels))):
        ax.set_xlabel("round")
        return np.arange(1, len(labels) + 1)
    ax.set_xlabel(text(labels.name or ""))
    if labels.dtype.kind != "M":
        return labels.to_numpy()
    ax.xaxis_date()
    ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    return labels.tz_localize(None).to_numpy()
