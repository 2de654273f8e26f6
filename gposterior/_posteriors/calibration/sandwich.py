"""The rate whose posterior matches the trace of the sandwich, for any loss."""

from collections.abc import Sequence

import numpy as np

from gposterior._core.diagnostics import diagnostic
from gposterior._core.types import Array, take
from gposterior._core.vectors.weights import resample
from gposterior._methods.strategy import Strategy
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.sandwich_rate import determined_parameters, sandwich_rate
from gposterior._posteriors.calibration.search import Search

_FEWEST_CLUSTERS = 8


def best(search: Search, clusters: Array | None) -> tuple[float, dict[float, float]]:
    """The rate, and at each that was tried, Σ Var(η loss) over the number of parameters."""
    if clusters is not None and clusters.max() + 1 < _FEWEST_CLUSTERS:
        raise ValueError(
            f"A sandwich needs {_FEWEST_CLUSTERS} clusters or more, not {clusters.max() + 1}."
        )

    def refine(strategies: Sequence[Strategy], share: float) -> NodeLosses:
        search.cover(strategies, share=share)
        return search.on_nodes

    def determined(eta: float) -> float:
        on_nodes = refine([search.at(eta)], 1.0)
        log_weights = on_nodes.terminal(search.at(eta)).log_weights()
        return determined_parameters(on_nodes, log_weights, strategy.loss, eta)

    strategy, on_nodes = search.at(1.0), search.on_nodes
    start, prior = strategy.width, on_nodes.model.prior
    assert prior
    typical = take(on_nodes.nodes.values, resample(np.exp(on_nodes.bayes), 2, 0.5))
    counted_at: float | None = start
    if not on_nodes.model.is_density(
        typical
    ):  # Then η = 1 means nothing, so count at a first root.
        counted_at = sandwich_rate(refine, strategy, start, prior.dimensions / 2, clusters)[0]
    parameters = determined(counted_at or start)
    eta, sums = sandwich_rate(refine, strategy, counted_at or start, parameters, clusters)
    if eta is None:
        search.diagnostics.append(diagnostic("no_sandwich_rate", eta=start, fallback="Bayes's own"))
        refine([search.at(start)], 1.0)
    eta = eta or start
    nearest = min(sums, key=lambda x: abs(x / eta - 1))
    kept = {x: total for x, total in sums.items() if abs(x / eta - 1) > 0.05} | {eta: sums[nearest]}
    return eta, {x: total / parameters for x, total in kept.items()}
