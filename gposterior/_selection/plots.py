"""A selection's plot: the probabilities of the classes, and how they moved as the data came in."""

import math
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gposterior._core.plotting import GREY, add_legend, panels, round_axis, text, title
from gposterior._core.types import Array
from gposterior._methods.strategy import Strategy
from gposterior._posteriors.plots.colours import colour
from gposterior._posteriors.runs.record import RunData
from gposterior._selection.record import SelectionData
from gposterior._selection.tables import class_table

_MOST_TICKS = 20
_MOST_LEVEL_CHARACTERS = 40
"""In all the tick labels together. More are slanted."""
_MOST_BANDS = 8
_LEAST_BAND = 0.02
"""The probability that a class must reach in some round, to have a band of its own."""
_LEAST_OTHERS = 0.005
_OTHERS_COLOUR = (0.85, 0.85, 0.85, 1.0)
_TAB10_GREY = 7
"""This colour is skipped, as it would look like that of the others."""


def plot_selection(data: SelectionData, axes: Any) -> Figure:
    figure, (final_ax, path_ax) = panels(axes, 2)
    table = class_table(data)
    _draw_probabilities(final_ax, table, data.strategy)
    title(path_ax, "As the data came in")
    if not data.path:
        return figure
    run = data.path.get().run
    if len(run.losses):
        _draw_path(path_ax, run, table)
        if axes is None:
            figure.set_size_inches(10, 3.6)  # The legend needs room.
    return figure


def _draw_probabilities(ax: Axes, table: pd.DataFrame, strategy: Strategy) -> None:
    places = np.arange(len(table))
    ax.bar(
        places,
        table["probability"],
        color=colour(strategy),
        yerr=2 * table["mcse"],
        ecolor=GREY,
        label="posterior",
    )
    ax.plot(
        places, table["prior"], "_", color=GREY, markersize=9, markeredgewidth=1.5, label="prior"
    )
    ticks = places[:: math.ceil(len(places) / _MOST_TICKS)]
    labels = [text(label) for label in table.index[ticks]]
    if sum(map(len, labels)) > _MOST_LEVEL_CHARACTERS:
        ax.set_xticks(ticks, labels, rotation=35, ha="right")
    else:
        ax.set_xticks(ticks, labels, rotation=0, ha="center")
    ax.set_xlabel("class")
    ax.legend(frameon=False, fontsize=8)
    title(ax, f"Class probabilities under {text(strategy.name)}")


def _draw_path(ax: Axes, run: RunData, table: pd.DataFrame) -> None:
    # The history has the weights before each round, and the plot shows those after it.
    shares = np.vstack([run.history.get().class_weights[1:], table["probability"]])
    leading = _leading_classes(shares)
    bands = list(shares[:, leading].T)
    names = [text(label) for label in table.index[leading]]
    palette = [mpl.colormaps["tab10"](k) for k in range(10) if k != _TAB10_GREY]
    colours = palette[: len(leading)]
    others = 1 - np.sum(bands, axis=0)
    if others.max() > _LEAST_OTHERS:
        bands.append(others)
        names.append("others")
        colours.append(_OTHERS_COLOUR)

    areas = ax.stackplot(round_axis(ax, run.labels), bands, colors=colours, linewidth=0)
    ax.set(ylim=(0, 1), xmargin=0)
    beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    add_legend(ax, areas[::-1], names[::-1], frameon=False, fontsize=8, **beside)


def _leading_classes(shares: Array) -> Array:
    """Those with the most weight on average and at the end, in the family's order."""
    importance = shares.mean(axis=0) + shares[-1]
    leading = np.sort(np.argsort(-importance)[:_MOST_BANDS])
    return leading[shares[:, leading].max(axis=0) > _LEAST_BAND]
