"""Calibrated intervals, which cover new rows like the old ones even if the model is wrong.

They are conformal. The score of an old row is |outcome - centre| / spread, under the prediction
that leaves that row out. Nothing is refitted for it: the draws are reweighted by exp(η × its loss).
A new row's interval reaches as many spreads from its centre as a quantile of those scores.
"""

import math

import numpy as np

from gposterior._core.types import Array, count, take
from gposterior._models.new_data import predictor
from gposterior._posteriors.predict.mixture import Mixture
from gposterior._posteriors.predict.simulation import (
    FEWEST_DRAWS,
    ClassDraws,
    draw_parameters,
    row_spans,
    simulate,
)

LEVELS = (0.1, 0.5, 0.9)
"""A row's centre is the middle quantile, and its spread half the distance between the others."""
_WHAT = "A calibrated interval"
_MOST_SCORES = 4000
_RUN_LENGTH = 10
"""Where there are too many rows to score, runs of this length stand for them all."""
_FAR = 500.0
"""An outcome that is possible at so many spreads from the centre is taken to have no bound."""
_SUPPORT_DRAWS = 8
"""So many parameter draws of each class decide whether an outcome is possible."""
_BISECTIONS = 60


def conformal_interval(
    mixture: Mixture,
    classes: list[ClassDraws],
    quantiles: Array,
    prob: float,
    is_integer: bool,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """The ends for some new rows, from their predictive quantiles at `LEVELS`."""
    centre, spread = _centre_and_spread(quantiles, is_integer)
    reach = _score_quantile(mixture, prob, is_integer, rng)
    lower = _within_support(classes, centre, -spread, reach, is_integer)
    upper = _within_support(classes, centre, spread, reach, is_integer)
    return lower, upper


def _centre_and_spread(quantiles: Array, is_integer: bool) -> tuple[Array, Array]:
    low, centre, high = quantiles
    width = high - low
    if is_integer:  # Each value stands for a cell of width one.
        width = width + 1
    return centre, np.maximum(width / 2, 1e-300)


def _score_quantile(
    mixture: Mixture, prob: float, is_integer: bool, rng: np.random.Generator
) -> float:
    """The score of rank ⌈(n + 1) prob⌉ among the n old rows. Infinite if there are too few."""
    models = [data.require_rows(_WHAT) for _, data in mixture]
    outcomes, observations = zip(*(predictor(x).own_outcomes() for x in models), strict=True)
    classes = draw_parameters(mixture, outcomes, FEWEST_DRAWS, rng)
    observed = observations[0]
    copies = models[0].rows.counts
    if copies is None:
        copies = np.ones(len(observed))

    spans = _scored_spans(classes, len(observed))
    scores = []
    for span in spans:
        draws = simulate(classes, span, rng).draws
        weights = _leave_one_out_weights(classes, span, copies[span])
        centre, spread = _centre_and_spread(_row_quantiles(draws, weights), is_integer)
        scores += (abs(observed[span] - centre) / spread).tolist()

    order = np.argsort(scores)
    ranks = np.cumsum(np.concatenate([copies[span] for span in spans])[order])
    place = np.searchsorted(ranks, math.ceil((ranks[-1] + 1) * prob - 1e-9))
    return scores[order[place]] if place < len(scores) else math.inf


def _scored_spans(classes: list[ClassDraws], rows: int) -> list[range]:
    if rows <= 2 * _MOST_SCORES:
        return list(row_spans(classes, range(rows)))
    starts = np.linspace(0, rows - _RUN_LENGTH, _MOST_SCORES // _RUN_LENGTH).astype(int)
    return [range(start, start + _RUN_LENGTH) for start in starts.tolist()]


def _leave_one_out_weights(classes: list[ClassDraws], span: range, copies: Array) -> Array:
    """Rows by draws, not normalised."""
    log_weights = np.hstack([_tempered_losses(x, span) for x in classes])
    log_weights = log_weights / np.maximum(copies, 1)[:, None]  # One of a row's copies is left out.
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    # Truncated, so that one draw cannot stand for a row that moves the posterior far.
    return np.minimum(weights, weights.mean(axis=1, keepdims=True) * math.sqrt(FEWEST_DRAWS))


def _tempered_losses(draws: ClassDraws, span: range) -> Array:
    """η × the loss that the method played, which is what each row took from the log weights."""
    data = draws.data
    strategy = data.strategy
    model = data.require_rows(_WHAT).under(strategy.loss)
    block = model.block(draws.values, span.start, span.stop)
    losses = np.minimum(block.losses_on(strategy.loss_range), 1e300)
    rate = data.inverse_temperature * strategy.width
    if not rate:  # Only adapted nodes have an inverse temperature.
        rate = data.eta
    if not math.isfinite(rate):
        rate = 0.0
    return np.broadcast_to(losses * rate, (len(span), draws.size))


def _row_quantiles(draws: Array, weights: Array) -> Array:
    """`LEVELS` by rows, where each row has its own weights."""
    order = np.argsort(draws, axis=1)
    cumulative = np.cumsum(np.take_along_axis(weights, order, axis=1), axis=1)
    totals = cumulative[:, -1:]
    ranks = np.array([(cumulative < level * totals).sum(axis=1) for level in LEVELS])
    positions = np.take_along_axis(order, ranks.T, axis=1)
    return np.take_along_axis(draws, positions, axis=1).T


def _within_support(
    classes: list[ClassDraws], centre: Array, spread: Array, reach: float, is_integer: bool
) -> Array:
    """centre + reach × spread, or the last value before it that the outcome can take."""
    probes = []
    for draws in classes:
        evenly_spaced = np.linspace(0, count(draws.values) - 1, _SUPPORT_DRAWS).astype(int)
        probes.append((draws.outcomes, take(draws.values, evenly_spaced)))

    def outcome_at(steps: Array) -> Array:
        if is_integer:
            return centre + np.trunc(steps * spread + 1e-9 * spread)
        return centre + steps * spread

    def is_possible(steps: Array) -> Array:
        outcome = outcome_at(steps)
        return np.any([outcomes.allows(values, outcome) for outcomes, values in probes], axis=0)

    end = outcome_at(np.full(len(centre), reach))
    inside = np.zeros(len(centre))
    outside = np.full(len(centre), _FAR if reach == math.inf else reach)
    is_end_possible = is_possible(outside)
    if is_end_possible.all():
        return end

    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        is_inside = is_possible(middle)
        inside = np.where(is_inside, middle, inside)
        outside = np.where(is_inside, outside, middle)
    bound = outcome_at(inside)
    if not is_integer:
        # Rounding finds a bound such as 0 exactly, and adding 0.0 turns -0.0 into 0.0.
        unit = 10 ** np.floor(np.log10(abs(spread)) - 9)
        bound = np.round(bound / unit) * unit + 0.0
    return np.where(is_end_possible, end, bound)
