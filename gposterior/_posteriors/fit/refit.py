"""A posterior again, with a factor on each row's loss."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gposterior._core.lanes.gradient import Gradient
from gposterior._core.loss import RAW, Loss, LossRange
from gposterior._core.rows import Rows
from gposterior._core.types import Array, Spans, Values, count, named, take
from gposterior._core.vectors.totals import Totals
from gposterior._core.vectors.weights import effective_size, thinned
from gposterior._fits.fit import BATCHES, DRAWS, Fit, Sample
from gposterior._fits.losses import total_loss
from gposterior._methods.ftrl import Ftrl
from gposterior._methods.hedge import Bayes, Hedge
from gposterior._methods.strategy import BAYES
from gposterior._models.evaluator import Evaluator
from gposterior._models.prior import Prior
from gposterior._models.protocols import HasGradient
from gposterior._nodes.adapt import prepare_nodes
from gposterior._posteriors.build import record_of
from gposterior._posteriors.fit.transport import MOST_DIMENSIONS, Transport
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.reliability import of_weights

_BUDGET = 2000
_LEAST_ESS = 100


def with_refits(fit: Fit, data: PosteriorData, model: Evaluator) -> Fit:
    if not issubclass(data.strategy.kind, Bayes | Hedge):
        slopes = _player(data, data.totals).slopes()
        return replace(fit, slopes=slopes, quick_refit=partial(_on_same_nodes, fit, data))
    prior = model.prior
    if not prior or fit.is_exact:
        return fit
    loss = data.strategy.loss
    losses_at = partial(_losses_at, model, loss)
    fit = replace(
        fit, losses_at=losses_at, full_refit=partial(_sampled_again, model, loss, data.eta)
    )
    is_continuous = all(x.dtype.kind == "f" for x in named(fit.values).values())
    # A hierarchy's joint mode is in the neck of its funnel, and says nothing of its mass.
    if is_continuous and not prior.group_level and prior.dimensions <= MOST_DIMENSIONS:
        transport = Transport(fit, prior, losses_at)
        fit = replace(fit, quick_refit=transport.refit, row_shares=transport.row_shares)
    return fit


def _losses_at(model: Evaluator, loss: Loss, values: Values) -> Spans:
    return model.row_losses(values, loss).by_span(np.arange(count(values)))


def _player(data: PosteriorData, totals: Array) -> Ftrl:
    player = replace(data.strategy, eta=float(data.eta)).player(data.nodes.log_mass, data.finite)
    assert isinstance(player, Ftrl)
    player.retotal(totals)
    return player


def _on_same_nodes(fit: Fit, data: PosteriorData, factors: Array, size: int) -> Sample | None:
    """Any FTRL method's weights are a function of the nodes' total losses."""
    nodes = np.flatnonzero(np.isfinite(data.totals))
    totals = data.totals.copy()
    totals[nodes] -= total_loss(fit.losses.by_span(nodes), 1 - factors, len(nodes))
    log_weights = _player(data, totals).log_weights()
    if not fit.is_exact and effective_size(log_weights) < _LEAST_ESS:
        return None
    weights = np.exp(log_weights)
    nodes = np.flatnonzero(weights > 1e-18)
    return _sample(take(fit.values, nodes), weights[nodes], fit.losses.by_span(nodes), factors)


def _sample(values: Values, weights: Array, losses: Spans, factors: Array) -> Sample:
    batches = np.arange(len(weights)) * BATCHES // len(weights)
    return Sample(values=values, weights=weights, losses=losses, factors=factors, batches=batches)


def _sampled_again(model: Evaluator, loss: Loss, rate: float, factors: Array) -> Sample | None:
    """None if the new posterior is improper, or in doubt. It has a fixed seed, like any table."""
    weighted = Evaluator.of(_WeightedLosses(model, loss, rate * factors))
    try:
        on_nodes, (bayes, _) = prepare_nodes(weighted, [BAYES], _BUDGET, 0, None, online=False)
    except ValueError:
        return None
    data = record_of(on_nodes, bayes, on_nodes.terminal(bayes))
    if of_weights(data):
        return None
    nodes, weights = thinned(data.weights, DRAWS)
    values = take(data.nodes.values, nodes)
    return _sample(values, weights, _losses_at(model, loss, values), factors)


@dataclass(frozen=True, eq=False)
class _WeightedLosses:
    """A source of losses, with the speed and the gradient of the one that it wraps."""

    model: Evaluator
    loss: Loss
    factors: Array

    @property
    def rows(self) -> Rows:
        return self.model.rows

    @property
    def prior(self) -> Prior:
        assert self.model.prior
        return self.model.prior

    @property
    def is_compiled(self) -> bool:
        return self.model.is_compiled

    def at(self, values: Values) -> Spans:
        spans = _losses_at(self.model, self.loss, values)

        def weighted(start: int, stop: int) -> Array:
            factors = self.factors[start:stop, None]
            return factors * np.where(factors > 0, spans(start, stop), 0)

        return weighted

    def losses(self, values: Values, start: int, stop: int) -> Array:
        return self.at(values)(start, stop)

    def add_up(self, values: Values, totals: Totals, doing: str | None) -> bool:
        return False

    def for_brief_use(self) -> "_WeightedLosses":
        return self

    def gradient(self, raw: Array, own: Array, loss_range: LossRange) -> Gradient | None:
        source = self.model.source
        if self.loss != RAW or not isinstance(source, HasGradient):
            return None
        return source.gradient(raw * self.factors[: len(raw)], own, loss_range)

    def why_no_gradient(self) -> None:
        return None
