"""Panels that show where posteriors put their parameters."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d

from gposterior._core.display import number
from gposterior._core.plotting import GREY, panels, text, title
from gposterior._core.types import Array, VarNames
from gposterior._core.vectors.weights import quantiles
from gposterior._posteriors.draws import plotted, scalars
from gposterior._posteriors.plots.colours import Styles, line_styles
from gposterior._posteriors.record import PosteriorData, WeightedDraws

_MOST_DENSITIES = 12
_INTERVALS_PER_PANEL = 25
_MOST_INTERVALS = 200
_MOST_EXPERTS = 15
_MOST_LEVEL_LETTERS = 70
"""The experts' labels are slanted if they have more in all."""
_MOST_BARS = 40
"""An integer parameter with a wider range is drawn as a density."""
_BINS = 300
_MOST_UNEQUAL = 12
"""The ratio of widths that one linear axis can show."""


def plot_marginals(
    posteriors: Mapping[str, PosteriorData], var_names: VarNames, axes: Any
) -> Figure:
    marginals = Marginals(posteriors, var_names)
    figure, all_axes = panels(axes, 0, max(marginals.panels, 1), marginals.height)
    styles = line_styles({label: x.strategy for label, x in posteriors.items()})
    marginals.draw(all_axes[: marginals.panels], styles)
    return figure


class Marginals:
    """Densities for a few parameters, intervals for many, and bars for experts.

    `panels` and `height` say what room it needs, so that a figure can be laid out before `draw`.
    """

    def __init__(self, posteriors: Mapping[str, PosteriorData], var_names: VarNames) -> None:
        self.posteriors = posteriors
        self.draws_by_label: dict[str, WeightedDraws] = {}
        if not next(iter(posteriors.values())).has_values:
            self.panels = 1
            self.height = 3.2
            return
        for label, posterior in posteriors.items():
            names = var_names or plotted(posterior.nodes.values, posterior.layout)
            self.draws_by_label[label] = scalars(posterior, names)
        self.names = list(next(iter(self.draws_by_label.values())).variables)
        self.panels, self.height = panels_for(len(self.names))
        if len(self.names) > _MOST_DENSITIES:  # Each posterior has an interval in every row.
            self.height *= 1 + 0.12 * (len(posteriors) - 1)

    def draw(self, axes: list[Axes], styles: Styles) -> None:
        if not self.draws_by_label:
            _draw_experts(axes[0], self.posteriors, styles)
        elif len(self.names) <= _MOST_DENSITIES:
            for ax, name in zip(axes, self.names, strict=True):
                _draw_densities(ax, name, self.draws_by_label, styles)
        else:
            names_by_panel = np.array_split(np.array(self.names, object), len(axes))
            for ax, names in zip(axes, names_by_panel, strict=True):
                _draw_intervals(ax, list(names), self.draws_by_label, styles)


def panels_for(parameters: int) -> tuple[int, float]:
    """How many panels so many parameters take, and how high they are."""
    if parameters > _MOST_INTERVALS:
        raise ValueError(
            f"A plot holds {_MOST_INTERVALS} parameters, not {parameters:,}. "
            "Choose some with var_names."
        )
    if parameters <= _MOST_DENSITIES:
        return parameters, 2.3
    count = max(math.ceil(parameters / _INTERVALS_PER_PANEL), 2)
    return count, 0.8 + 0.17 * math.ceil(parameters / count)


def _density(x: Array, weights: Array) -> tuple[Array, Array]:
    """A kernel estimate that is reflected at the ends, so that it does not leak past a bound."""
    levels = [5e-4, 0.25, 0.75, 1 - 5e-4]
    low, first_quartile, third_quartile, high = quantiles(x, weights, levels, smooth=False)
    spread = third_quartile - first_quartile
    if not spread:  # One value has half of the weight.
        spread = high - low
    if not spread:  # It has nearly all.
        spread = max(abs(low), 1.0) * 1e-3
    low = max(low, first_quartile - 8 * spread)
    high = min(high, third_quartile + 8 * spread)

    inside = np.unique(x[(x >= low) & (x <= high)])
    spacing = np.median(np.diff(inside)) if len(inside) > 1 else spread
    masses, edges = np.histogram(x, _BINS, (low - spacing / 2, high + spacing / 2), weights=weights)
    bin_width = edges[1] - edges[0]
    # A rule like Silverman's on the effective size, but wide enough to join the points of a grid.
    bandwidth = max(0.85 * spread * (weights @ weights) ** 0.2, 0.6 * spacing)
    density = gaussian_filter1d(masses / bin_width, bandwidth / bin_width, mode="reflect")
    return edges[:-1] + bin_width / 2, density


def _draw_densities(
    ax: Axes, name: str, draws_by_label: Mapping[str, WeightedDraws], styles: Styles
) -> None:
    extents = []
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 4, 5, 10]))
    for k, (label, draws) in enumerate(draws_by_label.items()):
        style = styles[label]
        x = draws.variables[name].astype(float)
        extent = quantiles(x, draws.weights, [0.005, 0.5, 0.995], smooth=False)
        if draws.variables[name].dtype.kind != "f" and np.ptp(extent) < _MOST_BARS:
            values, positions = np.unique(x, return_inverse=True)
            masses = np.bincount(positions, draws.weights)
            width = 0.8 / len(draws_by_label)
            offset = (k - (len(draws_by_label) - 1) / 2) * width
            ax.bar(values + offset, masses, width, color=style["color"])
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
            extent += [-0.6, 0, 0.6]  # Room for the outer bars.
        else:
            grid, density = _density(x, draws.weights)
            density /= density.max()  # A wide one would otherwise be flat beside a narrow one.
            ax.plot(grid, density, **style)
            ax.fill_between(grid, density, color=style["color"], alpha=0.07, linewidth=0)
        extents.append(extent)
    _fit_axis(ax, np.array(extents))
    ax.set(yticks=[], ylim=(0, None))
    ax.spines["left"].set_visible(False)
    title(ax, text(name))


def _fit_axis(ax: Axes, extents: Array) -> None:
    """`extents` has a row for each marginal: its low end, its median and its high end."""
    lows, medians, highs = extents.T
    low = lows.min()
    high = highs.max()
    widths = highs - lows
    narrowest = int(widths.argmin())
    if 0 < widths[narrowest] < (high - low) / _MOST_UNEQUAL:
        _compress_away_from(ax, medians[narrowest], widths[narrowest] / 2, low, high)
        ax.set_xlabel("the axis is compressed away from the peak", fontsize=7.5, color=GREY)
    elif high > low:
        margin = 0.06 * (high - low)
        ax.set_xlim(low - margin, high + margin)


def _compress_away_from(ax: Axes, centre: float, scale: float, low: float, high: float) -> None:
    """An axis that is linear across the narrowest marginal, and logarithmic beyond it."""

    def forward(x: ArrayLike) -> Array:
        return np.arcsinh(np.subtract(x, centre) / scale)

    def inverse(z: ArrayLike) -> Array:
        return centre + scale * np.sinh(z)

    ax.set_xscale("function", functions=(forward, inverse))
    left = forward(low) - 0.2
    right = forward(high) + 0.2
    ax.set_xlim(float(inverse(left)), float(inverse(right)))
    # Five evenly spaced ticks, each rounded to a power of ten that suits the scale there.
    places = np.linspace(left, right, 11)[1::2]
    steps = 10 ** np.floor(np.log10(0.4 * scale * np.cosh(places)))
    ticks = np.round(inverse(places) / steps) * steps
    ax.set_xticks(ticks, list(map(number, ticks, steps)))


def _draw_intervals(
    ax: Axes, names: list[str], draws_by_label: Mapping[str, WeightedDraws], styles: Styles
) -> None:
    levels = [0.025, 0.5, 0.975]
    for k, (label, draws) in enumerate(draws_by_label.items()):
        style = styles[label]
        columns = [draws.variables[name] for name in names]
        by_name = [quantiles(x, draws.weights, levels, smooth=False) for x in columns]
        low, median, high = np.array(by_name).T
        offset = 0.7 * ((k + 0.5) / len(draws_by_label) - 0.5)
        rows = np.arange(len(names)) + offset
        ax.hlines(rows, low, high, style["color"], linestyle=style["linestyle"], linewidth=1.1)
        ax.plot(median, rows, ".", color=style["color"], markersize=4)
    ax.set_yticks(range(len(names)), map(text, names), fontsize=7.5)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.set_ylim(len(names) - 0.4, -0.6)
    title(ax, "Median and 95% interval")


def _draw_experts(ax: Axes, posteriors: Mapping[str, PosteriorData], styles: Styles) -> None:
    largest_weights = np.array([x.weights for x in posteriors.values()]).max(axis=0)
    shown = np.argsort(-largest_weights, kind="stable")[:_MOST_EXPERTS]
    width = 0.8 / len(posteriors)
    for k, (label, posterior) in enumerate(posteriors.items()):
        style = styles[label]
        places = np.arange(len(shown)) + (k + 0.5) * width - 0.4
        alpha = 1 if style["linestyle"] == "-" else 0.45  # A bar cannot be dashed.
        ax.bar(places, posterior.weights[shown], width, color=style["color"], alpha=alpha)

    assert posterior.experts is not None
    labels = [text(x) for x in posterior.experts[shown]]
    if sum(map(len, labels)) > _MOST_LEVEL_LETTERS:
        ax.set_xticks(range(len(shown)), labels, rotation=30, ha="right")
    else:
        ax.set_xticks(range(len(shown)), labels, rotation=0, ha="center")
    words = "Final weights"
    if len(shown) < len(largest_weights):
        words += f": the {len(shown)} heaviest of {len(largest_weights):,} experts"
    title(ax, words)
