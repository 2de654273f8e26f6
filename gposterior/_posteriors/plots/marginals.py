"""Panels that show where posteriors put their parameters."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter1d

from gposterior._core.display import number
from gposterior._core.plotting import GREY, text, title
from gposterior._core.types import Array, VarNames
from gposterior._posteriors.draws import plotted, quantiles, scalars
from gposterior._posteriors.record import PosteriorData, WeightedDraws

Styles = Mapping[str, dict[str, Any]]
_MOST_DENSITIES = 12
_INTERVALS_A_PANEL = 25
_MOST_INTERVALS = 200
_MOST_EXPERTS = 15
_MOST_UNEQUAL = 12
"""The ratio of widths that one linear axis can show."""


class Marginals:
    """Densities for a few parameters, intervals for many, and bars for experts."""

    def __init__(self, posteriors: Mapping[str, PosteriorData], var_names: VarNames) -> None:
        self.posteriors, first = posteriors, next(iter(posteriors.values()))
        self.draws_by_label: dict[str, WeightedDraws] = {}
        if not first.has_values:
            self.panels, self.height = 1, 3.2
            return
        self.draws_by_label = {
            label: scalars(x, var_names or plotted(x.nodes.values, x.layout))
            for label, x in posteriors.items()
        }
        self.names = list(next(iter(self.draws_by_label.values())).variables)
        self.panels, self.height = panels_for(len(self.names))
        if len(self.names) > _MOST_DENSITIES:
            self.height *= 1 + 0.12 * (len(posteriors) - 1)

    def draw(self, axes: list[Axes], styles: Styles) -> None:
        if not self.draws_by_label:
            _bars(axes[0], self.posteriors, styles)
        elif len(self.names) <= _MOST_DENSITIES:
            for ax, name in zip(axes, self.names, strict=True):
                _densities(ax, name, self.draws_by_label, styles)
        else:
            for ax, names in zip(
                axes, np.array_split(np.array(self.names, object), len(axes)), strict=True
            ):
                _intervals(ax, list(names), self.draws_by_label, styles)


def panels_for(parameters: int) -> tuple[int, float]:
    """How many panels so many parameters take, and how high they are."""
    if parameters > _MOST_INTERVALS:
        raise ValueError(
            f"A plot holds {_MOST_INTERVALS} parameters, not {parameters:,}. "
            "Choose some with var_names."
        )
    if parameters <= _MOST_DENSITIES:
        return parameters, 2.3
    count = max(math.ceil(parameters / _INTERVALS_A_PANEL), 2)
    return count, 0.8 + 0.17 * math.ceil(parameters / count)


def _density(x: Array, weights: Array) -> tuple[Array, Array]:
    """A kernel estimate that is reflected at the ends, so that it does not leak past a bound."""
    low, first, third, high = quantiles(x, weights, [5e-4, 0.25, 0.75, 1 - 5e-4], smooth=False)
    spread = (third - first) or (high - low) or max(abs(low), 1.0) * 1e-3
    low, high = max(low, first - 8 * spread), min(high, third + 8 * spread)
    inside = np.unique(x[(x >= low) & (x <= high)])
    pad = np.median(np.diff(inside)) if len(inside) > 1 else spread
    heights, edges = np.histogram(x, 300, (low - pad / 2, high + pad / 2), weights=weights)
    cell = edges[1] - edges[0]
    bandwidth = max(0.85 * spread * (weights @ weights) ** 0.2, 0.6 * pad)
    return edges[:-1] + cell / 2, gaussian_filter1d(
        heights / cell, bandwidth / cell, mode="reflect"
    )


def _densities(
    ax: Axes, name: str, draws_by_label: Mapping[str, WeightedDraws], styles: Styles
) -> None:
    ends = []
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 4, 5, 10]))
    for k, (label, draws) in enumerate(draws_by_label.items()):
        x, style = draws.variables[name].astype(float), styles[label]
        ends.append(quantiles(x, draws.weights, [0.005, 0.5, 0.995], smooth=False))
        if draws.variables[name].dtype.kind != "f" and np.ptp(ends[-1]) < 40:
            values, place = np.unique(x, return_inverse=True)
            width = 0.8 / len(draws_by_label)
            offset = (k - (len(draws_by_label) - 1) / 2) * width
            ax.bar(values + offset, np.bincount(place, draws.weights), width, color=style["color"])
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
            ends[-1] += [-0.6, 0, 0.6]
            continue
        grid, density = _density(x, draws.weights)
        density /= density.max()  # A wide one would otherwise be flat beside a narrow one.
        ax.plot(grid, density, **style)
        ax.fill_between(grid, density, color=style["color"], alpha=0.07, linewidth=0)
    lows, middles, highs = np.array(ends).T
    low, high, narrowest = lows.min(), highs.max(), int((highs - lows).argmin())
    if 0 < (narrow := (highs - lows)[narrowest]) < (high - low) / _MOST_UNEQUAL:
        _compress_away_from(ax, middles[narrowest], narrow / 2, low, high)
        ax.set_xlabel("the axis is compressed away from the peak", fontsize=7.5, color=GREY)
    elif high > low:
        ax.set_xlim(low - 0.06 * (high - low), high + 0.06 * (high - low))
    ax.set(yticks=[], ylim=(0, None))
    ax.spines["left"].set_visible(False)
    title(ax, text(name))


def _compress_away_from(ax: Axes, centre: float, scale: float, low: float, high: float) -> None:
    """An axis that is linear across the narrowest marginal, and logarithmic beyond it."""

    def forward(x: Any) -> Any:
        return np.arcsinh((x - centre) / scale)

    def inverse(z: Any) -> Any:
        return centre + scale * np.sinh(z)

    ax.set_xscale("function", functions=(forward, inverse))
    left, right = forward(low) - 0.2, forward(high) + 0.2
    ax.set_xlim(inverse(left), inverse(right))
    places = np.linspace(left, right, 11)[1::2]
    steps = 10 ** np.floor(np.log10(0.4 * scale * np.cosh(places)))
    ticks = np.round(inverse(places) / steps) * steps
    ax.set_xticks(ticks, list(map(number, ticks, steps)))


def _intervals(
    ax: Axes, names: list[str], draws_by_label: Mapping[str, WeightedDraws], styles: Styles
) -> None:
    for k, (label, draws) in enumerate(draws_by_label.items()):
        low, middle, high = np.array(
            [
                quantiles(draws.variables[x], draws.weights, [0.025, 0.5, 0.975], False)
                for x in names
            ]
        ).T
        rows = np.arange(len(names)) + 0.7 * ((k + 0.5) / len(draws_by_label) - 0.5)
        style = styles[label]
        ax.hlines(rows, low, high, style["color"], linestyle=style["linestyle"], linewidth=1.1)
        ax.plot(middle, rows, ".", color=style["color"], markersize=4)
    ax.set_yticks(range(len(names)), map(text, names), fontsize=7.5)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.set_ylim(len(names) - 0.4, -0.6)
    title(ax, "Median and 95% interval")


def _bars(ax: Axes, posteriors: Mapping[str, PosteriorData], styles: Styles) -> None:
    heaviest = np.array([x.weights for x in posteriors.values()]).max(axis=0)
    shown = np.argsort(-heaviest, kind="stable")[:_MOST_EXPERTS]
    width = 0.8 / len(posteriors)
    for k, (label, posterior) in enumerate(posteriors.items()):
        style = styles[label]
        places = np.arange(len(shown)) + (k + 0.5) * width - 0.4
        ax.bar(
            places,
            posterior.weights[shown],
            width,
            color=style["color"],
            alpha=1 if style["linestyle"] == "-" else 0.45,
        )
    assert posterior.experts is not None
    labels = [text(x) for x in posterior.experts[shown]]
    slanted = sum(map(len, labels)) > 70
    ax.set_xticks(
        range(len(shown)), labels, rotation=30 * slanted, ha="right" if slanted else "center"
    )
    title(
        ax,
        "Final weights"
        + f": the {len(shown)} heaviest of {len(heaviest):,} experts"
        * (len(shown) < len(heaviest)),
    )
