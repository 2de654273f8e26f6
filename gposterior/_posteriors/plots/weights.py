"""One function for each figure that a result can draw."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gposterior._core.plotting import GREY, panels, title
from gposterior._core.types import VarNames
from gposterior._core.vectors.weights import effective_size
from gposterior._posteriors import reliability
from gposterior._posteriors.plots.colours import colour, line_styles
from gposterior._posteriors.plots.marginals import Marginals
from gposterior._posteriors.record import PosteriorData

_MOST_POINTS = 4000


def plot_marginals(
    posteriors: Mapping[str, PosteriorData], var_names: VarNames, axes: Any
) -> Figure:
    marginals = Marginals(posteriors, var_names)
    figure, made = panels(axes, 0, marginals.panels or 1, marginals.height)
    marginals.draw(
        made[: marginals.panels], line_styles({k: x.strategy for k, x in posteriors.items()})
    )
    return figure


def plot_weights(posterior: PosteriorData, axes: Any) -> Figure:
    figure, (ranked, tail, against) = panels(axes, 3)
    shade, weights = colour(posterior.strategy), posterior.weights
    ordered = np.sort(weights[weights > 0])[::-1]
    ranks = np.unique(np.geomspace(1, len(ordered), _MOST_POINTS).round().astype(int))
    limits = max(ordered[-1] / 2, ordered[0] * 1e-6), ordered[0] * 2
    ranked.set(xlabel="rank", ylabel="weight", xscale="log", yscale="log", ylim=limits)
    ranked.plot(ranks, ordered[ranks - 1], color=shade, marker="." if len(ranks) < 50 else "")
    ranked.axvline(ess := effective_size(posterior.log_weights), color=GREY, linestyle=":")
    title(ranked, f"Sorted weights: ESS {ess:,.0f} (dotted)")

    k = reliability.pareto_k(posterior.log_weights)
    title(
        tail, f"Tail of the weights: Pareto k = {k:.2f}" if math.isfinite(k) else "No tail to fit"
    )
    if math.isfinite(k):
        size = math.ceil(min(len(ordered) / 5, 3 * math.sqrt(len(ordered))))
        excess, beyond = ordered[:size] - ordered[size], (np.arange(size) + 0.5) / size
        tail.semilogx(1 / beyond, excess / np.median(excess), ".", color=shade, markersize=4)
        for shape, name, dashes in ((k, "fitted", "-"), (0.7, "k = 0.7, the limit", ":")):
            curve = np.expm1(-(shape or 1e-9) * np.log(beyond)) / np.expm1(
                (shape or 1e-9) * math.log(2)
            )
            tail.plot(1 / beyond, curve, color=GREY, linestyle=dashes, label=name)
        tail.set(xlabel="one in so many of the largest weights", ylabel="excess, over its median")
        if excess[0] > 100 * np.median(excess):
            tail.set_yscale("symlog")
        tail.set_ylim(0, 1.5 * max(excess[0] / np.median(excess), 4))
        tail.legend(frameon=False, fontsize=8)
    else:
        tail.set(xticks=[], yticks=[])

    heavy = np.flatnonzero(weights > ordered[0] * 1e-6)
    heavy = np.union1d(heavy[:: math.ceil(len(heavy) / _MOST_POINTS)], weights.argmax())
    against.set(xlabel="total loss", ylabel="weight", yscale="log", ylim=limits)
    dots: dict[str, Any] = {"markersize": 3, "alpha": 0.4 if len(heavy) > 100 else 1}
    totals = posterior.totals[heavy]
    against.plot(totals, weights[heavy], ".", color=shade, rasterized=True, **dots)
    title(against, "Weight against loss")
    return figure
