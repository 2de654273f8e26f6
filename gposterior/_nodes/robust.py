"""What a strategy on the density power loss leaves open: its opening, its range and its rate.

The *opening* is the first rounds, in which that loss has no floor and so Bayes plays instead. The
loss has units, unlike the log loss, so 1 is no natural rate for it. The *matched rate* takes that
place: at it, a typical row weighs as much as it does for Bayes.

`vetted` fills in what the models alone decide, and `resolved` what needs nodes.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gposterior._core.loss import RAW, Loss, LossRange
from gposterior._core.types import Array
from gposterior._core.units import unit_moments
from gposterior._core.vectors.weights import thinned
from gposterior._methods.strategy import BAYES, AutoRange, Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.protocols import PowerLosses
from gposterior._nodes import ranges
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.sandwich_rate import (
    DRAWS,
    ROUGH_SHARE,
    Refine,
    determined_parameters,
    sandwich_rate,
)


def is_unresolved(strategy: Strategy) -> bool:
    """Whether it plays the density power loss, and has yet to be `resolved`."""
    return bool(strategy.robustness) and strategy.matched_rate is None


def _power_losses(model: Evaluator, strategy: Strategy) -> PowerLosses:
    source = model.under(strategy.loss).source
    assert isinstance(source, PowerLosses)
    return source


def natural_range(model: Evaluator, strategy: Strategy) -> LossRange:
    return _power_losses(model, strategy).natural_range()


def opening_rounds(model: Evaluator, strategy: Strategy) -> int:
    """Raises `NoFloor` if the loss has no proper posterior even on all the rows."""
    source = _power_losses(model, strategy)
    with model.naming():
        return source.opening_rounds()


def vetted(models: Sequence[Evaluator], strategy: Strategy) -> Strategy:
    """With what the models alone decide. It refuses an improper posterior before any sampling."""
    if not is_unresolved(strategy):
        return strategy
    strategy = on_natural_range(models, strategy)
    opening = max(opening_rounds(x, strategy) for x in models)
    if strategy.loss_range or strategy.auto_range:  # A clipped loss always has a floor.
        return strategy
    return replace(strategy, opening=opening)


def on_natural_range(models: Sequence[Evaluator], strategy: Strategy) -> Strategy:
    """With the range that the loss cannot leave, if it wants one and every class has one."""
    class_ranges = [natural_range(x, strategy) for x in models]
    if not all(class_ranges):
        return strategy
    ends = np.array(class_ranges)
    return strategy.given(AutoRange((float(ends.min()), float(ends.max())), is_natural=True))


def matched_rate(on_nodes: NodeLosses, log_weights: Array, loss: Loss) -> float:
    """At which the median row's loss varies as much under the weights as its log loss does."""
    draws = thinned(np.exp(log_weights), DRAWS // 4)
    plain = unit_moments(on_nodes.row_losses(RAW), *draws).variance
    robust = unit_moments(on_nodes.row_losses(loss.unclipped), *draws).variance
    varies = (robust > 0) & (plain > 0)
    return math.sqrt(np.median(plain[varies] / robust[varies])) if varies.any() else 1.0


def resolved(refine: Refine, strategy: Strategy) -> Strategy:
    """On nodes that cover Bayes's posterior. A union takes the rate of its best class."""
    if not is_unresolved(strategy):
        return strategy
    on_nodes = refine([], 1.0)
    _, on_class = on_nodes.heaviest_class(on_nodes.bayes)
    rate = matched_rate(on_class, on_class.bayes, strategy.loss)

    # The best class and the range are judged by Bayes's rule on the robust loss, at that rate.
    gibbs = replace(BAYES, eta=rate, robustness=strategy.robustness, matched_rate=rate)
    if on_nodes.classes or strategy.auto_range:
        on_nodes = refine([replace(gibbs, eta=rate * x) for x in ranges.RATES], ROUGH_SHARE)
    index, on_class = on_nodes.heaviest_class(on_nodes.terminal(gibbs).log_weights())
    parameters = 0.0
    if on_class.model.dimensions:
        parameters = determined_parameters(on_class, on_class.bayes, RAW, 1.0)
    if strategy.auto_range:
        strategy = strategy.given(ranges.auto_range(on_nodes.under(strategy.loss), rate))
    strategy = replace(strategy, matched_rate=rate, parameters=max(round(parameters), 1))
    if strategy.method != "bayes" or strategy.eta is not None:
        return strategy
    return _with_default_rate(refine, strategy, index, rate * strategy.width, parameters)


def _with_default_rate(
    refine: Refine, strategy: Strategy, class_index: int, matched_eta: float, parameters: float
) -> Strategy:
    """The sandwich rate of that class, or the matched one if there is none."""

    def refine_class(strategies: Sequence[Strategy], share: float) -> NodeLosses:
        on_nodes = refine(strategies, share)
        return on_nodes.classes[class_index] if on_nodes.classes else on_nodes

    if parameters:
        eta, _ = sandwich_rate(refine_class, strategy, matched_eta, parameters)
        if eta:
            return replace(strategy, eta=eta, rate_origin="sandwich")
    return replace(strategy, eta=matched_eta, rate_origin="matched")
