"""The sampler's targets for a loss model: the prior, tilted by the losses of the first rows."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gposterior._core.hierarchy import Hierarchy
from gposterior._core.loss import RAW, Loss
from gposterior._core.types import Array, Values, count, take
from gposterior._core.vectors.gradient import Gradient
from gposterior._core.vectors.totals import Clip, Totals
from gposterior._models.evaluator import Evaluator
from gposterior._models.prior import Prior
from gposterior._models.protocols import HasGradient
from gposterior._smc.target import Energy


class Prefix(NamedTuple):
    """The loss of the first `rounds` rows, or of the bootstrap sample of them with this seed."""

    rounds: int
    loss: Loss = RAW
    resample: int | None = None


@lru_cache(maxsize=512)
def _resampled_rows(seed: int, rounds: int) -> Array:
    rows = np.random.default_rng(seed).integers(rounds, size=rounds)
    return np.bincount(rows, minlength=rounds).astype(np.uint8)


def bootstrap_counts(seed: int, model: Evaluator) -> Array:
    """The factor on each row's loss. A row that stands for many observations has them resampled."""
    if (counts := model.rows.counts) is None:
        return _resampled_rows(seed, model.rounds)
    drawn = np.random.default_rng(seed).multinomial(int(counts.sum()), counts / counts.sum())
    return drawn / np.maximum(counts, 1)


def counted(counts: Array, losses: Array) -> Array:
    """counts @ losses, where a row that is left out may be infinite."""
    infinite = losses == np.inf
    if not infinite.any():
        return counts @ losses
    return np.where(counts @ infinite > 0, np.inf, counts @ np.where(infinite, 0, losses))


def prefix_losses(
    model: Evaluator, values: Values, prefixes: Iterable[Prefix]
) -> dict[Prefix, Array]:
    """All the totals, from one pass over the rows that they need."""
    found, prefixes = dict[Prefix, Array](), list(prefixes)
    for loss in dict.fromkeys(x.loss.unclipped for x in prefixes):
        own = [x for x in prefixes if x.loss.unclipped == loss]
        found |= _prefix_losses(model.under(loss), values, own)
    return found


def _prefix_losses(model: Evaluator, values: Values, prefixes: list[Prefix]) -> dict[Prefix, Array]:
    clips = {x: Clip.onto_unit(x.loss.loss_range) for x in prefixes if x.resample is None}
    totals = Totals((x.rounds for x in clips), clips.values(), count(values))
    if resamples := [x for x in dict.fromkeys(prefixes) if x not in clips]:
        found = _resampled_losses(model, values, resamples, totals)
    else:
        found = {}
        model.add_up(values, totals)
    return found | {x: totals.at(x.rounds, clip) for x, clip in clips.items()}


def _resampled_losses(
    model: Evaluator, values: Values, resamples: list[Prefix], totals: Totals
) -> dict[Prefix, Array]:
    """These need each row's loss, so the same pass fills in the totals."""
    found, start = {x: np.zeros(count(values)) for x in resamples}, 0
    by_loss: dict[Loss, list[Prefix]] = defaultdict(list)
    for prefix in resamples:
        by_loss[prefix.loss].append(prefix)
    for block in model.blocks(values):
        stop = start + len(block.losses)
        totals.add(start, block.losses)
        for loss, own in by_loss.items():
            seeds = [x.resample for x in own if x.resample is not None]
            counts = np.array([bootstrap_counts(seed, model)[start:stop] for seed in seeds])
            sums = counted(counts.astype(float), block.losses_on(loss.loss_range))
            for prefix, added in zip(own, sums, strict=True):
                found[prefix] += added
        start = stop
    return found


class LossTargets:
    """A `TargetFamily` whose terms are `Prefix`es."""

    def __init__(self, model: Evaluator, has_gradients: bool) -> None:
        self.model, self.has_gradients = model, has_gradients
        prior = self.prior
        self.dimensions, self.discrete = prior.dimensions, prior.discrete
        self.has_exact_draws, self.flat = prior.has_exact_draws(), np.zeros(prior.dimensions, bool)
        for name in prior.flat:
            self.flat[prior.columns[name]] = True

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "model": None}

    @property
    def prior(self) -> Prior:
        assert self.model.prior
        return self.model.prior

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.prior.draw(size, rng)

    def hierarchy(self, point: Array) -> Hierarchy | None:
        return self.prior.hierarchy(point)

    def evaluate(
        self, points: Array, terms: Collection[Any], least: float = -np.inf
    ) -> tuple[Array, dict[Any, Array]]:
        log_prior, values = self.prior.evaluate(points)
        if (live := log_prior > least).all():
            return log_prior, prefix_losses(self.model, values, terms)
        found = {term: np.full(len(points), np.inf) for term in terms}
        if live.any():
            for term, totals in prefix_losses(self.model, take(values, live), terms).items():
                found[term][live] = totals
        return np.where(live, log_prior, -np.inf), found

    def gradient(self, energy: Energy) -> Gradient | None:
        """An energy is a weight on each row's raw loss, and on one other loss at most."""
        terms = {prefix: weight for prefix, weight in energy.items() if weight}
        if len(others := {x.loss for x in terms} - {RAW}) > 1:
            return None
        other = others.pop() if others else RAW
        raw, own = np.zeros((2, max((x.rounds for x in terms), default=0)))
        for (rounds, loss, seed), weight in terms.items():
            counts = 1 if seed is None else bootstrap_counts(seed, self.model)
            (raw if loss == RAW else own)[:rounds] += weight * counts
        source = self.model.under(other).source
        assert isinstance(source, HasGradient)
        return source.gradient(raw, own, other.loss_range)
