"""A combination against its comparators: their losses, the regret, and its bound.

A comparator is scored on the rows where it has a forecast, wild or not. What the member's guarantee
does not count of such a row goes to the realised part of the bound.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gposterior._core.types import Array
from gposterior._forecasts.record import CombinationData
from gposterior._forecasts.scoring import comparators
from gposterior._forecasts.scoring.comparators import Comparators


class Score(NamedTuple):
    """Totals, by series and comparator."""

    rows: Array
    loss: Array
    regret: Array
    guaranteed: Array
    realised: Array
    slack: Array
    """How far the member's regret stayed under the guarantee."""

    @classmethod
    def side_by_side(cls, scores: Iterable["Score"]) -> "Score":
        return cls(*map(np.hstack, zip(*scores, strict=True)))

    def picked(self, columns: Array) -> "Score":
        """One comparator for each series."""
        return Score(*(np.take_along_axis(x, columns[:, None], axis=1) for x in self))

    def summed(self) -> "Score":
        return Score(*(x.sum(axis=0) for x in self))

    def bound(self) -> Array:
        """The sum of its two parts, in a form in which a wild loss cannot round the slack away."""
        with np.errstate(invalid="ignore"):
            parts = self.guaranteed + self.realised
            return np.where(np.isfinite(self.regret), self.regret + self.slack, parts)


def score(data: CombinationData, others: Comparators) -> Score:
    rows = data.scored.rows
    terms = data.guarantee.get()
    paid = data.losses(data.forecast[rows, None])
    member_paid = data.losses(data.reference[rows, None])
    awake = ~np.isnan(others.forecasts)
    is_counted = awake & (others.share > 0) & ~np.isnan(member_paid)
    with np.errstate(invalid="ignore"):  # Log losses and divergences may be infinite.
        losses = data.losses(others.forecasts)
        counted = others.share * (member_paid - data.losses(others.guaranteed))
        counted = np.where(is_counted, counted, 0.0)
        realised = np.where(np.isinf(counted), paid - member_paid, paid - losses - counted)
        inverse_rate = terms["inverse_rate"][:, None]
        penalty = np.where(inverse_rate == 0, 0.0, others.divergence * inverse_rate)

    def total(values: Array) -> Array:
        return data.scored_series.totals(np.where(awake, values, 0.0))

    by_sequence = np.where(data.scored.totals(is_counted) > 0, terms["gap"][:, None] + penalty, 0.0)
    first_sequences = np.searchsorted(data.scored.edges, data.scored_series.edges[:-1])
    nan_if_unproved = math.nan if data.no_bound else 0.0
    guaranteed = np.add.reduceat(by_sequence, first_sequences) + nan_if_unproved
    return Score(
        rows=total(awake),
        loss=total(losses),
        regret=total(paid - losses),
        guaranteed=guaranteed,
        realised=total(realised) + nan_if_unproved,
        slack=guaranteed - total(counted),
    )


def against(data: CombinationData, comparator: Any) -> Score:
    """The totals over all the series, for what `Combination.regret` takes."""
    if isinstance(comparator, str) and comparator == "best" and "best" not in set(data.experts):
        scores = Score.side_by_side(score(data, x) for x in comparators.every_expert(data))
        regret = np.where(scores.rows > 0, scores.regret, -math.inf)
        return scores.picked(regret.argmax(axis=1)).summed()
    return score(data, comparators.named(data, comparator)).summed()
