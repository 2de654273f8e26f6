"""The rate at which Σ Var(η loss) over the units is the number of parameters.

The posterior's covariance then has the trace of the sandwich, in the metric of the loss's Hessian.
The rate times the loss does not depend on the loss's units.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
from scipy import optimize

from gposterior._core.loss import Loss
from gposterior._core.types import Array, each, take
from gposterior._core.units import unit_moments
from gposterior._core.vectors.weights import expectation, thinned
from gposterior._methods.strategy import Strategy
from gposterior._nodes.losses import NodeLosses

Refine: TypeAlias = Callable[[Sequence[Strategy], float], NodeLosses]
"""Covers the strategies with a share of the budget, and gives the nodes as they then are."""
ROUGH_SHARE = 0.25
"""Of the budget, for a posterior that only helps to choose a rate or a range."""
DRAWS = 8000
_FEWEST_PARAMETERS = 1e-3

# Steps and widths are in log η.
_MOST_STEPS = 40
_OVERSHOOT = 1.2
_SHORTEST_STEP = 0.1
_FIRST_STEP = 0.25
"""The start is often near the root, and with many parameters a long step needs many rungs."""
_LONGEST_STEP = math.log(4)
_LEVEL_STEPS = 4
_LEVEL_RISE = 0.3
"""The sum has levelled off if its logarithm rises by less than this over `_LEVEL_STEPS` rates."""
_WIDENING = 0.2
_MOST_WIDENING = 3
_TOLERANCE = 3e-3


def determined_parameters(
    on_nodes: NodeLosses, log_weights: Array, loss: Loss, eta: float
) -> float:
    """The p_D of DIC (Spiegelhalter et al. 2002), or twice the variance where that fails."""
    model = on_nodes.model
    assert model.prior
    nodes, weights = thinned(np.exp(log_weights), DRAWS)
    totals = eta * on_nodes.totals_of(loss)[nodes]
    mean_total = expectation(weights, totals)

    def mean_of(array: Array) -> Array:
        mean = np.tensordot(weights, array, 1)[None]
        return mean if array.dtype.kind == "f" else mean.round().astype(array.dtype)

    posterior_mean = each(take(on_nodes.nodes.values, nodes), mean_of)
    blocks = model.under(loss).blocks(posterior_mean)
    total_at_mean = eta * sum(float(x.losses_on(loss.loss_range).sum()) for x in blocks)
    by_mean = 2 * (mean_total - total_at_mean)
    by_variance = 2 * expectation(weights, (totals - mean_total) ** 2)
    is_sound = by_mean > by_variance / 4  # The mean of several modes is no estimate.
    parameters = by_mean if is_sound else by_variance
    return float(np.clip(parameters, _FEWEST_PARAMETERS, model.prior.dimensions))


@dataclass(frozen=True, eq=False, kw_only=True)
class _RateEquation:
    """Σ Var(η loss) = the number of parameters, as a function of log η."""

    refine: Refine
    strategy: Strategy
    parameters: float
    clusters: Array | None
    sums: dict[float, float] = field(default_factory=dict)
    """The left side, at each rate that was tried."""
    node_counts: dict[float, int] = field(default_factory=dict)
    """From which each sum was computed. It stands until nodes are added."""

    def nodes_for(self, log_eta: float, share: float) -> NodeLosses:
        return self.refine([replace(self.strategy, eta=math.exp(log_eta))], share)

    def residual(self, log_eta: float, on_nodes: NodeLosses) -> float:
        """The logarithm of the left side over the right."""
        eta = math.exp(log_eta)
        if self.node_counts.get(eta) != len(on_nodes.nodes):
            self.sums[eta] = eta**2 * self._summed_variance(eta, on_nodes)
            self.node_counts[eta] = len(on_nodes.nodes)
        return math.log(max(self.sums[eta], 1e-300) / self.parameters)

    def _summed_variance(self, eta: float, on_nodes: NodeLosses) -> float:
        loss = self.strategy.loss
        log_weights = on_nodes.tempered(on_nodes.totals_of(loss), eta)
        draws = thinned(np.exp(log_weights), DRAWS)
        variances = unit_moments(on_nodes.row_losses(loss), *draws, self.clusters).variance
        counts = on_nodes.model.rows.counts
        if self.clusters is None and counts is not None:
            variances = variances / np.maximum(counts, 1)  # Each copy of a row is a unit.
        return float(variances.sum())


def sandwich_rate(
    refine: Refine,
    strategy: Strategy,
    start: float,
    parameters: float,
    clusters: Array | None = None,
) -> tuple[float | None, dict[float, float]]:
    """The root that is nearest `start`, if there is one, and the sum at each rate tried."""
    equation = _RateEquation(
        refine=refine, strategy=strategy, parameters=parameters, clusters=clusters
    )
    bracket = _bracket(equation, math.log(start))
    if bracket is None:
        return None, equation.sums
    return _root(equation, *bracket), equation.sums


def _bracket(equation: _RateEquation, log_eta: float) -> tuple[float, float, float] | None:
    """Step until the residual changes sign. Gives the two ends, and a guess between them."""
    residuals: list[float] = []
    previous = log_eta
    for _ in range(_MOST_STEPS):
        residual = equation.residual(log_eta, equation.nodes_for(log_eta, ROUGH_SHARE))
        if residuals and residual * residuals[-1] <= 0:
            secant = log_eta + (previous - log_eta) * residual / (residual - residuals[-1])
            return min(previous, log_eta), max(previous, log_eta), secant
        residuals.append(residual)
        recent = residuals[-_LEVEL_STEPS:]
        if len(residuals) > _LEVEL_STEPS and max(recent) < 0 and residual - recent[0] < _LEVEL_RISE:
            return None  # The sum has levelled off below the number of parameters.
        previous = log_eta
        step = min(_OVERSHOOT * abs(residual) + _SHORTEST_STEP, _LONGEST_STEP)
        if len(residuals) == 1:
            step = min(step, _FIRST_STEP)
        log_eta -= math.copysign(step, residual)
    return None


def _root(equation: _RateEquation, low: float, high: float, guess: float) -> float | None:
    """On nodes with the whole budget, which may have moved the root out of its bracket."""
    on_nodes = equation.nodes_for(guess, 1.0)
    while equation.residual(low, on_nodes) > 0 and low > high - _MOST_WIDENING:
        low -= _WIDENING
    while equation.residual(high, on_nodes) < 0 and high < low + 2 * _MOST_WIDENING:
        high += _WIDENING
    sums = equation.sums
    if sums[math.exp(low)] > equation.parameters or sums[math.exp(high)] < equation.parameters:
        return None
    return math.exp(optimize.brentq(equation.residual, low, high, (on_nodes,), xtol=_TOLERANCE))
