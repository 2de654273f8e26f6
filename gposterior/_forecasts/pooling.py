"""Learning across series: a weighted median, and how far to move from it.

One series gives few outcomes to learn from, and an expert that is good in most series is likely
good in the next. So each expert gets a mass from its record in all of them, which makes a weighted
median. That is blended with each sequence's own ensemble, in the share that has done best so far.

Outcomes come in *batches*: those of one series that become known at one tick. Losses are compared
only within a series, so no series counts for more because of its units.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.simd import kernel
from gposterior._forecasts.medians import median_weights, middle
from gposterior._forecasts.schedule import Clock
from gposterior._methods.kernels.linearised import read_forecasts
from gposterior._methods.kernels.vectors import dot

_DISCOUNT = 0.98
"""For each batch of a series."""
_POWER = 3
"""An expert's mass is the median's loss over its own, to this power."""
_PRIOR_BATCHES = 10.0
_PRIOR_BY_SERIES = 0.5
"""Every expert starts with so many batches in which it did as well as the median, and so many more
for each series: series err together, so one issue says little however many there are."""
_LARGEST_RATIO = 100.0
"""Of two losses in one series. Where the median is nearly exact, a ratio could be anything."""
_PAIR_RATIO = 3.0
"""The most by which the median of two forecasts counts as losing to the better."""
_SHARES = np.linspace(0, 1, 5)
"""Of the ensemble in the blend."""
_HANDICAP = 0.5
"""After n batches the ensemble must beat the weighted median by this over √n, in log loss."""
_OWN_PART = 0.25
"""Of a series' own record in the choice of its share. One series may shift alone."""
_WILD_SHARE = 1 / 3
_FEW = 5
"""An expert's issue is wild if more than this share of its forecasts are, and more than so many."""
_SOUND_SHARE = 0.1
"""Its later issues are wild too, until the share falls below this."""

RowLoss = Callable[[Array], Array]
"""From a forecast for each row to its loss, which is NaN if either is missing."""


class _Batches(NamedTuple):
    rows: Array
    """Those with an outcome, in an order that does not depend on the table's."""
    batch_of_row: Array
    series: Array
    ticks: Array
    is_first: Array
    """Of its series."""
    last_tick: int

    @classmethod
    def of(cls, rows: Array, series: Array, clock: Clock) -> "_Batches":
        last_tick = int(clock.known.max())
        keys = series[rows] * (last_tick + 1) + clock.known[rows]
        distinct, batch_of_row = np.unique(keys, return_inverse=True)
        batch_series, ticks = np.divmod(distinct, last_tick + 1)
        return cls(
            rows=rows,
            batch_of_row=batch_of_row,
            series=batch_series,
            ticks=ticks,
            is_first=np.diff(batch_series, prepend=-1) > 0,
            last_tick=last_tick,
        )

    def running_totals(self, by_row: Array) -> Array:
        """After each batch, its series' discounted total. NaN counts as 0."""
        values = by_row[self.rows]
        totals = np.bincount(self.batch_of_row, np.where(np.isnan(values), 0.0, values))
        return _discounted(totals, self.is_first)

    def running_counts(self) -> Array:
        return _discounted(np.ones(len(self.ticks)), self.is_first)

    def over_series(self, by_batch: Array) -> Array:
        """At each tick, the sum over the series of the value of their latest batch."""
        changes = by_batch - np.where(self.is_first, 0.0, np.roll(by_batch, 1))
        return np.bincount(self.ticks, changes, self.last_tick + 1).cumsum()

    def latest(self, series: Array, ticks: Array) -> Array:
        """The last batch of each of these series that is known at its tick, or -1."""
        span = self.last_tick + 1
        last = np.searchsorted(self.series * span + self.ticks, series * span + ticks, "right") - 1
        return np.where(self.series[last] == series, last, -1)


@kernel
def _discounted(values: Array, is_first: Array) -> Array:
    totals = values.copy()
    for j in range(1, len(totals)):
        if not is_first[j]:
            totals[j] += _DISCOUNT * totals[j - 1]
    return totals


def wild_by_issue(forecasts: Array, wild: Array, issues: Array) -> Array:
    """`wild`, and all the forecasts of an issue of an expert that is wild in much of it.

    Where the experts disagree widely, one in other units does not stand out in every row.
    """
    result = wild.copy()
    for k in np.flatnonzero(wild.any(axis=0)):
        is_present = ~np.isnan(forecasts[:, k])
        wild_rows = np.bincount(issues, wild[:, k])
        rows = np.bincount(issues, is_present)
        ticks = np.arange(len(rows))
        falls_asleep = wild_rows > np.maximum(_WILD_SHARE * rows, _FEW)
        wakes = ~falls_asleep & (wild_rows < _SOUND_SHARE * rows)
        last_fall = np.maximum.accumulate(np.where(falls_asleep, ticks, -1))
        last_waking = np.maximum.accumulate(np.where(wakes, ticks, -1))
        is_wild_issue = last_fall > last_waking
        result[:, k] |= is_present & is_wild_issue[issues]
    would_be_empty = (result | np.isnan(forecasts)).all(axis=1)
    result[would_be_empty] = wild[would_be_empty]
    return result


def pooled_weights(
    forecasts: Array, own_weights: Array, loss: RowLoss, series: Array, clock: Clock, order: Array
) -> Array:
    """The weights of the blend. `order` has all the rows, in the order in which to add them up."""
    median_losses = _median_losses(forecasts, loss)
    batches = _Batches.of(order[~np.isnan(median_losses[order])], series, clock)
    if not len(batches.rows):
        return median_weights(forecasts, np.ones((1, forecasts.shape[1])), np.zeros_like(series))

    masses = _masses(forecasts, median_losses, loss, batches)
    weights = median_weights(forecasts, masses, clock.issued)
    log_ratios = _log_ratios(
        weighted_mean(forecasts, weights), weighted_mean(forecasts, own_weights), loss, batches
    )
    shares = _ensemble_shares(log_ratios, batches, series, clock.issued)[:, None]
    weights *= 1 - shares
    weights += shares * own_weights
    return weights


@kernel
def weighted_mean(forecasts: Array, weights: Array) -> Array:
    """NaN in a row with no forecast. Rounding does not take it outside the forecasts."""
    means = np.empty(len(forecasts))
    values = np.empty(forecasts.shape[1])
    awake = np.empty(forecasts.shape[1])
    for row in range(len(means)):
        count, low, high = read_forecasts(forecasts[row], values, awake)
        means[row] = min(max(dot(weights[row], values), low), high) if count else np.nan
    return means


def _median_losses(forecasts: Array, loss: RowLoss) -> Array:
    """The median of two is their mean, and one bad forecast would make the other look superb."""
    rows = middle(forecasts)
    losses = loss(rows.median)
    is_pair = rows.counts == 2
    if is_pair.any():
        best = np.fmin(loss(np.fmin.reduce(forecasts, 1)), loss(np.fmax.reduce(forecasts, 1)))
        losses[is_pair] = np.minimum(losses, _PAIR_RATIO * best)[is_pair]
    return losses


def _ratio(losses: Array, baseline: Array, otherwise: float) -> Array:
    """`otherwise` where the baseline has lost nothing, so that the series has no scale."""
    capped = np.minimum(losses, _LARGEST_RATIO * baseline)
    return np.divide(capped, baseline, out=np.full(len(losses), otherwise), where=baseline > 0)


def _masses(forecasts: Array, median_losses: Array, loss: RowLoss, batches: _Batches) -> Array:
    """Ticks by experts. An expert is compared with the median on the rows that it forecast."""
    scale = batches.running_totals(median_losses)
    counts = batches.running_counts()
    prior = _PRIOR_BATCHES + _PRIOR_BY_SERIES * batches.over_series(np.ones(len(counts)))

    def pooled(losses: Array) -> Array:
        in_batches = counts * _ratio(batches.running_totals(losses), scale, otherwise=0.0)
        return prior + batches.over_series(in_batches)

    masses = np.empty((batches.last_tick + 1, forecasts.shape[1]))
    for k, expert in enumerate(forecasts.T):
        on_same_rows = np.where(np.isnan(expert), 0.0, median_losses)
        masses[:, k] = (pooled(on_same_rows) / pooled(loss(expert))) ** _POWER
    return masses


def _log_ratios(median: Array, ensemble: Array, loss: RowLoss, batches: _Batches) -> list[Array]:
    """For each share and batch, the log of the blend's loss so far over the weighted median's."""
    baseline = batches.running_totals(loss(median))
    log_ratios = []
    for share in _SHARES:
        totals = batches.running_totals(loss(median + share * (ensemble - median)))
        ratios = np.maximum(_ratio(totals, baseline, otherwise=1.0), 1 / _LARGEST_RATIO)
        # Where the weighted median is exact, a blend that is not has lost by any ratio.
        ratios[(baseline == 0) & (totals > 0)] = _LARGEST_RATIO
        log_ratios.append(np.log(ratios))
    return log_ratios


def _ensemble_shares(
    log_ratios: list[Array], batches: _Batches, series: Array, ticks: Array
) -> Array:
    """For each row, the share that has done best over all the series, and a little in its own."""
    known_series = np.maximum(batches.over_series(np.ones(len(batches.ticks))), 1)
    known_batches = np.maximum(batches.over_series(batches.running_counts()), 1)
    latest = batches.latest(series, ticks)
    least = np.full(len(ticks), np.inf)
    shares = np.zeros(len(ticks))
    for share, by_batch in zip(_SHARES, log_ratios, strict=True):
        pooled = batches.over_series(by_batch) / known_series
        handicap = share * _HANDICAP / np.sqrt(known_batches)
        own = np.where(latest >= 0, by_batch[latest], 0.0)
        criterion = ((1 - _OWN_PART) * pooled + handicap)[ticks] + _OWN_PART * own
        is_better = criterion < least
        least[is_better] = criterion[is_better]
        shares[is_better] = share
    return shares
