"""The plot of a selection among terms: which terms the best classes hold, and each inclusion."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from gposterior._core.plotting import GREY, panels, text, title
from gposterior._core.types import Array
from gposterior._posteriors.plots.colours import colour
from gposterior._selection.terms.printing import leading_classes, leading_terms
from gposterior._selection.terms.record import TermSelectionData

_MOST_TERMS = 40
_MOST_CLASSES = 15
_ABSENT_COLOUR = "#eeeeee"
# In inches
_WIDTH = 8.5
_MARGIN_HEIGHT = 1.5
_ROW_HEIGHT = 0.22


def plot_terms(data: TermSelectionData, axes: Any) -> Figure:
    figure, (classes_ax, inclusion_ax) = panels(axes, 2)
    terms = leading_terms(data, _MOST_TERMS)
    _draw_classes(classes_ax, data, terms)
    _draw_inclusion(inclusion_ax, data, terms)
    for ax in (classes_ax, inclusion_ax):
        ax.set_yticks(np.arange(len(terms)), [text(data.terms[j]) for j in terms])
        ax.set_ylim(len(terms) - 0.5, -0.5)
    if len(terms) < len(data.terms):
        classes_ax.set_ylabel(f"the {len(terms)} most probable of {len(data.terms)} terms")
    if axes is None:
        inclusion_ax.tick_params(labelleft=False)
        figure.set_size_inches(_WIDTH, _MARGIN_HEIGHT + _ROW_HEIGHT * len(terms))
    return figure


def _draw_classes(ax: Axes, data: TermSelectionData, terms: Array) -> None:
    classes = leading_classes(data, _MOST_CLASSES)
    shares = data.shares[classes]
    ax.pcolormesh(
        np.arange(len(classes) + 1) - 0.5,
        np.arange(len(terms) + 1) - 0.5,
        data.masks[np.ix_(classes, terms)].T,
        cmap=ListedColormap([_ABSENT_COLOUR, colour(data.strategy)]),
        vmin=0,
        vmax=1,
        edgecolors="white",
    )
    ax.set_xticks(np.arange(len(classes)), [f"{x:.2g}" for x in shares], rotation=90)
    ax.set_xlabel("probability of the class")
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.tick_params(length=0)
    title(ax, f"Terms of the best classes, which hold {shares.sum():.0%}")


def _draw_inclusion(ax: Axes, data: TermSelectionData, terms: Array) -> None:
    ax.barh(
        np.arange(len(terms)),
        data.inclusion[terms],
        xerr=2 * data.inclusion_errors[terms],
        color=colour(data.strategy),
        ecolor=GREY,
    )
    ax.set(xlim=(0, 1), xlabel="probability of being in the model")
    title(ax, f"Inclusion under {text(data.strategy.title)}")
