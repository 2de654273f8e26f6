"""The outcome of new rows, by simulation, with the model's intervals or calibrated ones.

A calibrated interval is conformal, with leave-one-out scores that come from reweighting.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.arguments import probability
from gposterior._core.diagnostics import warn
from gposterior._core.types import Array, Values, count, take
from gposterior._core.vectors.weights import effective_size, log_sum, resample
from gposterior._models.evaluator import Evaluator
from gposterior._models.new_data import for_scoring, predictor
from gposterior._models.protocols import Outcomes, Predicts, Simulated
from gposterior._nodes.undefined import require_defined
from gposterior._posteriors import errors, reliability
from gposterior._posteriors.record import PosteriorData

Mixture = Sequence[tuple[float, PosteriorData]]
"""Posteriors, with their probabilities."""
_DRAWS = 4000, 20_000
"""For each row: the more, the fewer rows there are."""
_CELLS = 2**21
_CALIBRATED = "A calibrated interval"
_MOST_SCORES = 4000
_LEVELS = np.array([0.1, 0.5, 0.9])
"""A row's centre is the middle one, and its spread half the distance between the others."""
_FAR = 500.0
"""An outcome that is possible at so many spreads from the centre is taken to have no bound."""


class _Part(NamedTuple):
    data: PosteriorData
    outcomes: Outcomes
    values: Values
    size: int
    """The number of draws, which a model with no parameters has no values to show."""


def _rows_by_class(models: Sequence[Evaluator], rows: Any) -> list[Any]:
    """A dict loses the keys that only other classes read. One that none reads is left, to be
    refused."""
    names = [x.source.column_names() if isinstance(x.source, Predicts) else None for x in models]
    if not isinstance(rows, Mapping) or None in names:
        return [rows] * len(models)
    known = {name for own in names for name in own or ()}
    return [
        {name: x for name, x in rows.items() if not own or name in own or name not in known}
        for own in names
    ]


def log_predictive(mixture: Mixture, rows: Any) -> pd.Series:
    terms, squares, is_sampled = [], [], False
    models = [data.require_model("log_predictive") for _, data in mixture]
    for (share, data), model, own in zip(
        mixture, models, _rows_by_class(models, rows), strict=True
    ):
        model = for_scoring(model, own)
        live = slice(None) if data.finite else np.flatnonzero(data.log_weights > -750)
        require_defined(model, take(data.nodes.values, resample(data.weights, 300, 0.5)))
        log_weights, found = data.log_weights[live] + math.log(share), []
        for block in model.blocks(take(data.nodes.values, live)):
            found += [(log_sum(x), effective_size(x)) for x in log_weights - block.losses]
        scores, sizes = np.array(found).reshape(-1, 2).T
        is_exact = errors.known_error(data.nodes, data.finite) is not None
        terms.append(scores)
        squares.append(2 * scores - np.log(np.maximum(sizes, 1)) - (math.inf if is_exact else 0))
        is_sampled = is_sampled or not is_exact
    scores = np.logaddexp.reduce(terms, axis=0)
    if is_sampled:
        with np.errstate(all="ignore"):
            sizes = np.exp(2 * scores - np.logaddexp.reduce(squares, axis=0))
        warn(reliability.surprising_rows(sizes, model.round_name), "log_predictive")
    return pd.Series(scores, model.rows.labels, float, "log_predictive")


def predict(
    mixture: Mixture, rows: Any, prob: float, calibrated: bool, rng: np.random.Generator
) -> pd.DataFrame:
    tail = (1 - probability(prob, "prob")) / 2
    models = [data.require_model("predict") for _, data in mixture]
    outcomes = [
        predictor(x).outcomes_of(y)
        for x, y in zip(models, _rows_by_class(models, rows), strict=True)
    ]
    labels = _common_labels(outcomes)
    size = int(np.clip(2 * _CELLS // max(len(labels), 1), *_DRAWS))
    parts = _drawn(mixture, outcomes, size, rng)
    if (categories := outcomes[0].categories) is not None:
        if calibrated:
            raise ValueError("calibrated=True sizes intervals, and a category has none.")
        return pd.DataFrame(_probabilities(parts, range(len(labels)), rng), labels, categories)

    found = [np.empty((0, 7))]
    for draws, means, tail_index in _simulated(parts, range(len(labels)), rng):
        with np.errstate(all="ignore"):
            mean = means.mean(axis=1) + (0 if tail_index > 1 else math.nan)
            sd = draws.std(axis=1) + (0 if tail_index > 2 else math.nan)
        ends = np.quantile(draws, [tail, 1 - tail, *_LEVELS], axis=1, method="inverted_cdf")
        found.append(np.column_stack([mean, sd, *ends]))
    table = np.vstack(found)
    if calibrated and len(table):
        is_integer = outcomes[0].is_integer
        centre, spread = _centre_and_spread(table[:, 4:].T, is_integer)
        reach = _score_quantile(mixture, prob, is_integer, rng)
        for column, side in ((2, -1), (3, 1)):
            table[:, column] = _within_support(parts, centre, side * spread, reach, is_integer)
    return pd.DataFrame(table[:, :4], labels, ["mean", "sd", "lower", "upper"])


def _common_labels(outcomes: Sequence[Outcomes]) -> pd.Index:
    """A class that reads nothing of the rows may not know how many there are."""
    kinds = {None if x.categories is None else len(x.categories) for x in outcomes}
    if len(kinds) > 1:
        raise ValueError("Some classes predict a number and others a category, so they cannot mix.")
    return max((x.labels for x in outcomes), key=len)


def _drawn(
    mixture: Mixture, outcomes: Sequence[Outcomes], size: int, rng: np.random.Generator
) -> list[_Part]:
    shares = np.array([share for share, _ in mixture])
    counts = np.bincount(resample(shares, size, rng.random()), minlength=len(shares))
    parts = []
    for (_, data), own, draws in zip(mixture, outcomes, counts.tolist(), strict=True):
        if draws:
            values = take(data.nodes.values, resample(data.weights, draws, rng.random()))
            parts.append(_Part(data=data, outcomes=own, values=values, size=draws))
    return parts


def _spans(parts: list[_Part], rows: range, width: int = 1) -> Iterator[range]:
    step = max(_CELLS // (width * sum(x.size for x in parts)), 1)
    return (rows[at : at + step] for at in range(0, len(rows), step))


def _simulated(parts: list[_Part], rows: range, rng: np.random.Generator) -> Iterator[Simulated]:
    for span in _spans(parts, rows):
        found = [x.outcomes.simulate(x.values, span, x.size, rng) for x in parts]
        yield Simulated(
            draws=np.hstack([x.draws for x in found]),
            means=np.hstack([x.means for x in found]),
            tail_index=min(x.tail_index for x in found),
        )


def _probabilities(parts: list[_Part], rows: range, rng: np.random.Generator) -> Array:
    categories = parts[0].outcomes.categories
    assert categories is not None
    blocks = [np.empty((0, len(categories)))]
    for span in _spans(parts, rows, len(categories)):
        found = [x.outcomes.probabilities(x.values, span, x.size, rng) for x in parts]
        blocks.append(np.average(found, axis=0, weights=[x.size for x in parts]))
    return np.vstack(blocks)


def _centre_and_spread(quantiles: Array, is_integer: bool) -> tuple[Array, Array]:
    low, centre, high = quantiles
    return centre, np.maximum((high - low + is_integer) / 2, 1e-300)


def _score_quantile(
    mixture: Mixture, prob: float, is_integer: bool, rng: np.random.Generator
) -> float:
    own = [predictor(data.require_rows(_CALIBRATED)).own_outcomes() for _, data in mixture]
    parts = _drawn(mixture, [x for x, _ in own], _DRAWS[0], rng)
    observed = own[0][1]
    counts = mixture[0][1].require_rows(_CALIBRATED).rows.counts
    counts = np.ones(len(observed)) if counts is None else counts
    spans = list(_spans(parts, range(len(observed))))
    if len(observed) > 2 * _MOST_SCORES:  # Short runs, spread evenly, stand for all the rows.
        starts = np.linspace(0, len(observed) - 10, _MOST_SCORES // 10).astype(int).tolist()
        spans = [range(at, at + 10) for at in starts]
    scores = []
    for span in spans:
        ((draws, *_),) = _simulated(parts, span, rng)
        tilts = np.hstack([_played_losses(x, span) for x in parts])
        tilts = tilts / np.maximum(counts[span], 1)[:, None]  # One of a row's copies is left out.
        order = np.argsort(draws, axis=1)
        weights = np.exp(tilts - tilts.max(axis=1, keepdims=True))
        # Truncated, so that one draw cannot stand for a row that moves the posterior far.
        weights = np.minimum(weights, weights.mean(axis=1, keepdims=True) * math.sqrt(_DRAWS[0]))
        below = np.cumsum(np.take_along_axis(weights, order, 1), axis=1)
        places = np.array([(below < level * below[:, -1:]).sum(axis=1) for level in _LEVELS])
        quantiles = np.take_along_axis(draws, np.take_along_axis(order, places.T, 1), 1).T
        centre, spread = _centre_and_spread(quantiles, is_integer)
        scores += (abs(observed[span] - centre) / spread).tolist()
    order = np.argsort(scores)
    ranks = np.cumsum(np.concatenate([counts[span] for span in spans])[order])
    place = np.searchsorted(ranks, math.ceil((ranks[-1] + 1) * prob - 1e-9))
    return scores[order[place]] if place < len(scores) else math.inf


def _played_losses(part: _Part, rows: range) -> Array:
    """The logarithms of the weights that leave each row out."""
    data, strategy = part.data, part.data.strategy
    model = data.require_rows(_CALIBRATED).under(strategy.loss)
    block = model.block(part.values, rows.start, rows.stop)
    rate = data.inverse_temperature * strategy.width or data.eta
    losses = np.minimum(block.losses_on(strategy.loss_range), 1e300)
    return np.broadcast_to(losses * (rate if math.isfinite(rate) else 0.0), (len(rows), part.size))


def _within_support(
    parts: list[_Part], centre: Array, spread: Array, reach: float, is_integer: bool
) -> Array:
    """centre + reach × spread, or the last value before it that the outcome can take."""
    some = [
        (x.outcomes, take(x.values, np.linspace(0, count(x.values) - 1, 8).astype(int)))
        for x in parts
    ]

    def at(steps: Array) -> Array:
        return centre + (np.trunc(steps * spread + 1e-9 * spread) if is_integer else steps * spread)

    def allowed(steps: Array) -> Array:
        return np.any([own.allows(values, at(steps)) for own, values in some], axis=0)

    inside, outside = (
        np.zeros(len(centre)),
        np.full(len(centre), _FAR if reach == math.inf else reach),
    )
    if (is_free := allowed(outside)).all():
        return at(inside + reach)
    for _ in range(60):
        is_inside = allowed(middle := (inside + outside) / 2)
        inside, outside = np.where(is_inside, middle, inside), np.where(is_inside, outside, middle)
    unit = 10 ** np.floor(np.log10(abs(spread)) - 9)
    return np.where(
        is_free,
        at(inside * 0 + reach),
        at(inside) if is_integer else np.round(at(inside) / unit) * unit + 0.0,
    )
