"""The rate whose posterior matches the trace of the sandwich, for any loss.

At that rate Σ Var(η loss), over the rows or the clusters, is the number of parameters that the data
determine. This file counts those, and `_nodes.sandwich_rate` finds the root.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gposterior._core.diagnostics import diagnostic
from gposterior._core.types import Array, take
from gposterior._core.vectors.weights import resample
from gposterior._methods.strategy import Strategy
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.sandwich_rate import determined_parameters, sandwich_rate
from gposterior._posteriors.calibration.search import ChosenRate, Search

_FEWEST_CLUSTERS = 8
_LEAST_GAP = 0.05
"""Rates that are relatively nearer to the root are steps of the solver, and are not shown."""


def best(search: Search, clusters: Array | None) -> ChosenRate:
    """The criterion is Σ Var(η loss) over the number of parameters."""
    if clusters is not None and clusters.max() + 1 < _FEWEST_CLUSTERS:
        raise ValueError(
            f"A sandwich needs {_FEWEST_CLUSTERS} clusters or more, not {clusters.max() + 1}."
        )
    strategy = search.at(1.0)
    bayes_rate = strategy.width  # It undoes the rescaling to a loss range.
    start = _rate_to_count_at(search, bayes_rate, clusters)
    parameters = _count_parameters(search, start)
    eta, sums = sandwich_rate(partial(_refine, search), strategy, start, parameters, clusters)
    if eta is None:
        eta = bayes_rate
        search.diagnostics.append(diagnostic("no_sandwich_rate", eta=eta, fallback="Bayes's own"))
        search.cover([search.at(eta)])

    gaps = {rate: abs(rate / eta - 1) for rate in sums}
    criterion = {rate: sums[rate] / parameters for rate in sums if gaps[rate] > _LEAST_GAP}
    nearest = min(gaps, key=gaps.__getitem__)
    criterion[eta] = sums[nearest] / parameters
    return ChosenRate(eta=eta, criterion=criterion)


def _refine(search: Search, strategies: Sequence[Strategy], share: float) -> NodeLosses:
    search.cover(strategies, share=share)
    return search.on_nodes


def _rate_to_count_at(search: Search, bayes_rate: float, clusters: Array | None) -> float:
    """Bayes's rate means nothing for a loss that is no log density. A first root then stands in,
    for which half of the parameters are taken to be determined."""
    on_nodes = search.on_nodes
    typical_values = take(on_nodes.nodes.values, resample(np.exp(on_nodes.bayes), 2, 0.5))
    if on_nodes.model.is_density(typical_values):
        return bayes_rate
    parameters = on_nodes.model.dimensions / 2
    refine = partial(_refine, search)
    root, _ = sandwich_rate(refine, search.at(1.0), bayes_rate, parameters, clusters)
    return root or bayes_rate


def _count_parameters(search: Search, eta: float) -> float:
    search.cover([search.at(eta)])
    log_weights = search.log_weights(search.at(eta))
    return determined_parameters(search.on_nodes, log_weights, search.loss, eta)
