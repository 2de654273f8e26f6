"""The rate at which Σ Var(η loss) over the units is the number of parameters.

The posterior's covariance then has the trace of the sandwich, in the metric of the loss's Hessian.
The rate times the loss does not depend on the loss's units.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import optimize

from gposterior._core.loss import Loss
from gposterior._core.types import Array, each, take
from gposterior._core.units import unit_moments
from gposterior._core.vectors.weights import expectation, thinned
from gposterior._methods.strategy import Strategy
from gposterior._nodes.losses import NodeLosses

Refine = Callable[[Sequence[Strategy], float], NodeLosses]
"""Covers the strategies with a share of the budget, and gives the nodes as they then are."""
DRAWS = 8000
_MOST_STEPS = 40
_LONGEST_STEP = math.log(4)


def determined_parameters(
    on_nodes: NodeLosses, log_weights: Array, loss: Loss, eta: float
) -> float:
    """The p_D of DIC (Spiegelhalter et al. 2002), or twice the variance where that fails."""
    model, (nodes, weights) = on_nodes.model, thinned(np.exp(log_weights), DRAWS)
    assert model.prior
    totals = eta * on_nodes.totals_of(loss)[nodes]
    mean = expectation(weights, totals)

    def centre(x: Array) -> Array:
        found = np.tensordot(weights, x, 1)[None]
        return found if x.dtype.kind == "f" else found.round().astype(x.dtype)

    at_mean = each(take(on_nodes.nodes.values, nodes), centre)
    blocks = model.under(loss).blocks(at_mean)
    found = 2 * (mean - eta * sum(float(x.losses_on(loss.loss_range).sum()) for x in blocks))
    by_variance = 2 * expectation(weights, (totals - mean) ** 2)
    is_sound = found > by_variance / 4  # The mean of several modes is no estimate.
    return float(np.clip(found if is_sound else by_variance, 1e-3, model.prior.dimensions))


def sandwich_rate(
    refine: Refine,
    strategy: Strategy,
    start: float,
    parameters: float,
    clusters: Array | None = None,
) -> tuple[float | None, dict[float, float]]:
    """The root that is nearest `start`, if there is one, and the sum at each rate that was
    tried."""
    sums: dict[float, float] = {}
    sizes: dict[float, int] = {}

    def miss(log_eta: float, on_nodes: NodeLosses) -> float:
        eta = math.exp(log_eta)
        if sizes.get(eta) != len(on_nodes.nodes):  # A sum stands until nodes are added.
            log_weights = on_nodes.tempered(on_nodes.totals_of(strategy.loss), eta)
            draws = thinned(np.exp(log_weights), DRAWS)
            variances = unit_moments(on_nodes.row_losses(strategy.loss), *draws, clusters).variance
            if clusters is None and (counts := on_nodes.model.rows.counts) is not None:
                variances = variances / np.maximum(counts, 1)  # Each copy of a row is a unit.
            sums[eta] = eta**2 * float(variances.sum())
            sizes[eta] = len(on_nodes.nodes)
        return math.log(max(sums[eta], 1e-300) / parameters)

    def covering(log_eta: float, share: float) -> NodeLosses:
        return refine([replace(strategy, eta=math.exp(log_eta))], share)

    at, misses = math.log(start), list[float]()
    for _ in range(_MOST_STEPS):
        misses.append(miss(at, on_nodes := covering(at, 0.25)))
        if len(misses) > 1 and misses[-1] * misses[-2] <= 0:
            break
        if len(misses) > 4 and max(misses[-4:]) < 0 and misses[-1] - misses[-4] < 0.3:
            return None, sums  # The sum has levelled off below the number of parameters.
        before = at
        at -= math.copysign(min(1.2 * abs(misses[-1]) + 0.1, _LONGEST_STEP), misses[-1])
    else:
        return None, sums
    low, high = sorted((before, at))
    on_nodes = covering(at + (before - at) * misses[-1] / (misses[-1] - misses[-2]), 1.0)
    while miss(low, on_nodes) > 0 and low > high - 3:  # The new nodes may have moved the root out.
        low -= 0.2
    while miss(high, on_nodes) < 0 and high < low + 6:
        high += 0.2
    if sums[math.exp(low)] > parameters or sums[math.exp(high)] < parameters:
        return None, sums
    eta = math.exp(optimize.brentq(miss, low, high, (on_nodes,), xtol=3e-3))
    return eta, sums
