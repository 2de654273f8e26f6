"""A selection's plot."""

import math
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from gposterior._core.plotting import GREY, panels, round_axis, text, title
from gposterior._posteriors.plots.colours import colour
from gposterior._selection.printing import class_table
from gposterior._selection.record import SelectionData


def plot_selection(selection: SelectionData, axes: Any) -> Figure:
    figure, (final, path) = panels(axes, 2)
    table, places = class_table(selection), np.arange(len(selection.prior))
    final.bar(
        places,
        table["probability"],
        color=colour(selection.strategy),
        yerr=2 * table["mcse"],
        ecolor=GREY,
        label="posterior",
    )
    final.plot(
        places,
        table["prior"],
        "_",
        color=GREY,
        markersize=9,
        markeredgewidth=1.5,
        label="prior",
    )
    shown = places[:: math.ceil(len(places) / 20)]
    labels = [text(x) for x in table.index[shown]]
    slanted = sum(map(len, labels)) > 40
    final.set_xticks(shown, labels, rotation=35 * slanted, ha="right" if slanted else "center")
    final.set_xlabel("class")
    final.legend(frameon=False, fontsize=8)
    title(final, f"Class probabilities under {text(selection.strategy.name)}")

    title(path, "As the data came in")
    if not selection.path or not len((run := selection.path.get().run).losses):
        return figure
    shares = np.vstack([run.history.get().class_weights[1:], table["probability"]])
    leading = np.sort(np.argsort(-(shares.mean(axis=0) + shares[-1]))[:8])
    leading = leading[shares[:, leading].max(axis=0) > 0.02]
    bands, names = list(shares[:, leading].T), [text(x) for x in table.index[leading]]
    colours = [mpl.colormaps["tab10"](k + (k > 6)) for k in range(len(leading))]
    if (others := 1 - np.sum(bands, axis=0)).max() > 0.005:
        bands, names, colours = (
            [*bands, others],
            [*names, "others"],
            [*colours, (0.85, 0.85, 0.85, 1.0)],
        )
    areas = path.stackplot(round_axis(path, run.labels), bands, colors=colours, linewidth=0)
    path.set(ylim=(0, 1), xmargin=0)
    key = path.legend(
        areas[::-1],
        [" "] * len(names),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        fontsize=8,
    )
    for slot, name in zip(key.get_texts(), names[::-1], strict=True):
        slot.set_text(name)
    if axes is None:
        figure.set_size_inches(10, 3.6)
    return figure
