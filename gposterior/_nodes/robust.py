"""What a strategy on the density power loss leaves open: its opening, its range and its rate."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gposterior._core.loss import RAW, Loss, LossRange
from gposterior._core.units import unit_moments
from gposterior._core.vectors.weights import thinned
from gposterior._methods.strategy import BAYES, AutoRange, Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.protocols import PowerLosses
from gposterior._nodes import ranges
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.sandwich_rate import DRAWS, Refine, determined_parameters, sandwich_rate


def is_open(strategy: Strategy) -> bool:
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
    if not is_open(strategy):
        return strategy
    strategy = on_natural_range(models, strategy)
    opening = max(opening_rounds(x, strategy) for x in models)
    return (
        strategy
        if strategy.loss_range or strategy.auto_range
        else replace(strategy, opening=opening)
    )


def on_natural_range(models: Sequence[Evaluator], strategy: Strategy) -> Strategy:
    ends = [natural_range(x, strategy) for x in models]
    if len(known := np.array([x for x in ends if x])) < len(ends):
        return strategy
    return strategy.given(AutoRange((float(known.min()), float(known.max())), is_natural=True))


def matched_rate(on_nodes: NodeLosses, log_weights: np.ndarray, loss: Loss) -> float:
    """At which the median row's loss varies as much under the weights as its log loss does."""
    draws = thinned(np.exp(log_weights), DRAWS // 4)
    plain, robust = (
        unit_moments(on_nodes.row_losses(x), *draws).variance for x in (RAW, loss.unclipped)
    )
    varies = (robust > 0) & (plain > 0)
    return math.sqrt(np.median(plain[varies] / robust[varies])) if varies.any() else 1.0


def resolved(refine: Refine, strategy: Strategy) -> Strategy:
    """On nodes that cover Bayes's posterior. A union takes the rate of its best class."""
    if not is_open(strategy):
        return strategy
    on_nodes = refine([], 1.0)
    own = on_nodes.heaviest_class(on_nodes.bayes)[1]
    rate = matched_rate(own, own.bayes, strategy.loss)
    gibbs = replace(BAYES, eta=rate, robustness=strategy.robustness, matched_rate=rate)
    if on_nodes.classes or strategy.auto_range:
        on_nodes = refine([replace(gibbs, eta=rate * x) for x in ranges.RATES], 0.25)
    place, own = on_nodes.heaviest_class(on_nodes.terminal(gibbs).log_weights())
    has_parameters = bool(own.model.dimensions)
    parameters = determined_parameters(own, own.bayes, RAW, 1.0) if has_parameters else 0.0
    if strategy.auto_range:
        strategy = strategy.given(ranges.auto_range(on_nodes.under(strategy.loss), rate))
    strategy = replace(strategy, matched_rate=rate, parameters=max(round(parameters), 1))
    if strategy.method != "bayes" or strategy.eta is not None:
        return strategy

    def refine_class(strategies: Sequence[Strategy], share: float) -> NodeLosses:
        found = refine(strategies, share)
        return found.classes[place] if found.classes else found

    start = rate * strategy.width
    eta = sandwich_rate(refine_class, strategy, start, parameters)[0] if parameters else None
    return replace(strategy, eta=eta or start, rate_origin="sandwich" if eta else "matched")
