"""The sampler's targets for a loss model: the prior, tilted by the losses of the first rows."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gposterior._core.hierarchy import Hierarchy
from gposterior._core.lanes.gradient import Gradient
from gposterior._core.loss import RAW, Loss
from gposterior._core.types import Array, Values, count, take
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
    counts = model.rows.counts
    if counts is None:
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
    by_loss: dict[Loss, list[Prefix]] = defaultdict(list)
    for prefix in prefixes:
        by_loss[prefix.loss.unclipped].append(prefix)
    totals: dict[Prefix, Array] = {}
    for loss, same_loss in by_loss.items():
        totals |= _totals_of_one_loss(model.under(loss), values, same_loss)
    return totals


def _totals_of_one_loss(
    model: Evaluator, values: Values, prefixes: list[Prefix]
) -> dict[Prefix, Array]:
    clips = {x: Clip.onto_unit(x.loss.loss_range) for x in prefixes if x.resample is None}
    resamples = [x for x in dict.fromkeys(prefixes) if x not in clips]
    totals = Totals((x.rounds for x in clips), clips.values(), count(values))
    if resamples:
        resampled = _resampled_losses(model, values, resamples, totals)
    else:
        resampled = {}
        model.add_up(values, totals)
    return resampled | {x: totals.at(x.rounds, clip) for x, clip in clips.items()}


def _resampled_losses(
    model: Evaluator, values: Values, resamples: list[Prefix], totals: Totals
) -> dict[Prefix, Array]:
    """These need each row's loss, so the same pass fills in the totals."""
    resampled = {x: np.zeros(count(values)) for x in resamples}
    by_loss: dict[Loss, list[Prefix]] = defaultdict(list)
    for prefix in resamples:
        by_loss[prefix.loss].append(prefix)
    start = 0
    for block in model.blocks(values):
        stop = start + len(block.losses)
        totals.add(start, block.losses)
        for loss, prefixes in by_loss.items():
            seeds = [x.resample for x in prefixes if x.resample is not None]
            counts = np.array([bootstrap_counts(seed, model)[start:stop] for seed in seeds])
            sums = counted(counts.astype(float), block.losses_on(loss.loss_range))
            for prefix, block_sums in zip(prefixes, sums, strict=True):
                resampled[prefix] += block_sums
        start = stop
    return resampled


class LossTargets:
    """A `TargetFamily` whose terms are `Prefix`es."""

    def __init__(self, model: Evaluator, has_gradients: bool) -> None:
        self.model = model
        self.has_gradients = has_gradients
        prior = self.prior
        self.dimensions = prior.dimensions
        self.discrete = prior.discrete
        self.has_exact_draws = prior.has_exact_draws()
        self.flat = np.zeros(prior.dimensions, bool)
        for name in prior.flat:
            self.flat[prior.columns[name]] = True

    def __getstate__(self) -> dict[str, object]:
        """The model travels to workers apart from it, and only once."""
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
    ) -> tuple[Array, dict[Prefix, Array]]:
        """A point whose log prior is not above `least` is ruled out, and no loss is evaluated.

        The terms are `Prefix`es, though the sampler knows them only as keys.
        """
        log_prior, values = self.prior.evaluate(points)
        inside = log_prior > least
        if inside.all():
            return log_prior, prefix_losses(self.model, values, terms)
        totals = {term: np.full(len(points), np.inf) for term in terms}
        if inside.any():
            totals_inside = prefix_losses(self.model, take(values, inside), terms)
            for term in totals_inside:
                totals[term][inside] = totals_inside[term]
        return np.where(inside, log_prior, -np.inf), totals

    def gradient(self, energy: Energy) -> Gradient | None:
        """An energy is a weight on each row's raw loss, and on one other loss at most."""
        terms = {prefix: weight for prefix, weight in energy.items() if weight}
        other_losses = {x.loss for x in terms} - {RAW}
        if len(other_losses) > 1:
            return None
        other_loss = other_losses.pop() if other_losses else RAW
        rows = max((x.rounds for x in terms), default=0)
        raw_weights, other_weights = np.zeros((2, rows))
        for (rounds, loss, seed), weight in terms.items():
            counts = 1 if seed is None else bootstrap_counts(seed, self.model)
            row_weights = raw_weights if loss == RAW else other_weights
            row_weights[:rounds] += weight * counts
        source = self.model.under(other_loss).source
        assert isinstance(source, HasGradient)
        return source.gradient(raw_weights, other_weights, other_loss.loss_range)
