"""The three panels of `plot_weights`, which show whether a few nodes hold all the weight."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gposterior._core.plotting import GREY, panels, title
from gposterior._core.types import Array
from gposterior._core.vectors.weights import effective_size
from gposterior._fits.reweighting import HEAVY_TAIL
from gposterior._posteriors.plots.colours import colour
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.reliability import pareto_k, tail_size

_MOST_POINTS = 4000
_LEAST_SHOWN = 1e-6
"""A weight, over the largest."""


def plot_weights(posterior: PosteriorData, axes: Any) -> Figure:
    figure, (rank_ax, tail_ax, loss_ax) = panels(axes, 3)
    weights = posterior.weights
    descending = np.sort(weights[weights > 0])[::-1]
    _draw_by_rank(rank_ax, posterior, descending)
    _draw_tail(tail_ax, posterior, descending)
    _draw_by_loss(loss_ax, posterior, descending)
    return figure


def _weight_limits(descending: Array) -> tuple[float, float]:
    return max(descending[-1] / 2, descending[0] * _LEAST_SHOWN), descending[0] * 2


def _draw_by_rank(ax: Axes, posterior: PosteriorData, descending: Array) -> None:
    ranks = np.unique(np.geomspace(1, len(descending), _MOST_POINTS).round().astype(int))
    marker = "." if len(ranks) < 50 else ""
    ess = effective_size(posterior.log_weights)
    limits = _weight_limits(descending)
    ax.set(xlabel="rank", ylabel="weight", xscale="log", yscale="log", ylim=limits)
    ax.plot(ranks, descending[ranks - 1], color=colour(posterior.strategy), marker=marker)
    ax.axvline(ess, color=GREY, linestyle=":")
    title(ax, f"Sorted weights: ESS {ess:,.0f} (dotted)")


def _draw_tail(ax: Axes, posterior: PosteriorData, descending: Array) -> None:
    """The largest weights, beside the fitted Pareto tail and the heaviest that can be trusted."""
    k = pareto_k(posterior.log_weights)
    if not math.isfinite(k):
        title(ax, "No tail to fit")
        ax.set(xticks=[], yticks=[])
        return
    title(ax, f"Tail of the weights: Pareto k = {k:.2f}")
    size = tail_size(len(descending))
    excess = descending[:size] - descending[size]
    median = np.median(excess)
    survival = (np.arange(size) + 0.5) / size
    ax.semilogx(1 / survival, excess / median, ".", color=colour(posterior.strategy), markersize=4)
    for shape, label, dashes in (
        (k, "fitted", "-"),
        (HEAVY_TAIL, f"k = {HEAVY_TAIL}, the limit", ":"),
    ):
        curve = _pareto_quantiles(shape, survival)
        ax.plot(1 / survival, curve, color=GREY, linestyle=dashes, label=label)
    ax.set(xlabel="one in so many of the largest weights", ylabel="excess, over its median")
    if excess[0] > 100 * median:
        ax.set_yscale("symlog")
    ax.set_ylim(0, 1.5 * max(excess[0] / median, 4))
    ax.legend(frameon=False, fontsize=8)


def _pareto_quantiles(shape: float, survival: Array) -> Array:
    """Of the generalized Pareto distribution, over its median."""
    if shape == 0:  # The formula is then 0 / 0, and this gives its limit.
        shape = 1e-9
    return np.expm1(-shape * np.log(survival)) / np.expm1(shape * math.log(2))


def _draw_by_loss(ax: Axes, posterior: PosteriorData, descending: Array) -> None:
    weights = posterior.weights
    visible = np.flatnonzero(weights > descending[0] * _LEAST_SHOWN)
    stride = math.ceil(len(visible) / _MOST_POINTS)
    shown = np.union1d(visible[::stride], weights.argmax())
    ax.set(xlabel="total loss", ylabel="weight", yscale="log", ylim=_weight_limits(descending))
    ax.plot(
        posterior.totals[shown],
        weights[shown],
        ".",
        color=colour(posterior.strategy),
        rasterized=True,
        markersize=3,
        alpha=0.4 if len(shown) > 100 else 1,
    )
    title(ax, "Weight against loss")
