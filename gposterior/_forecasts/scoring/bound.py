"""The bound of the member that forgets nothing: D(q)/η + Σ δ, on its linearised losses.

D(q) is the divergence of the comparator's weights from equal ones, η the last rate, and δ each
round's mixability gap.

The bound follows from the definition of δ for any rate that never rises, whatever was played. So
it is taken over all the experts of a sequence, asleep or not, at the rate that they give.
"""

import math
from typing import NamedTuple, TypedDict, cast

import numpy as np

from gposterior._core.types import Array, frozen
from gposterior._forecasts.ensemble import Ensemble
from gposterior._forecasts.kernels import Played
from gposterior._forecasts.members import fresh_player, scale_free
from gposterior._forecasts.screening import awake
from gposterior._forecasts.series import Grouping
from gposterior._methods.ftrl import Ftrl
from gposterior._methods.kernels.chi2 import chi2_gaps
from gposterior._methods.strategy import Strategy


class ScoredRows(NamedTuple):
    """The rows that have a forecast and an outcome, sequence by sequence. None is empty."""

    rows: Array
    edges: Array

    @classmethod
    def of(cls, forecast: Array, outcomes: Array, grouping: Grouping) -> "ScoredRows":
        is_scored = ~np.isnan(forecast + outcomes)[grouping.order]
        scored_before = np.append(0, np.cumsum(is_scored))
        return cls(grouping.order[is_scored], np.unique(scored_before[grouping.edges]))

    def joined(self, series_of_row: Array) -> "ScoredRows":
        """The same rows, series by series. The sequences of a series stand together."""
        series = series_of_row[self.rows[self.edges[:-1]]]
        starts = self.edges[:-1][np.diff(series, prepend=-1) != 0]
        return ScoredRows(self.rows, np.append(starts, len(self.rows)))

    def codes(self) -> Array:
        """For each of the rows, the number of its group."""
        return np.repeat(np.arange(len(self.edges) - 1), np.diff(self.edges))

    def split(self) -> list[Array]:
        return np.split(self.rows, self.edges[1:-1]) if len(self.rows) else []

    def totals(self, values: Array) -> Array:
        """Each group's sum of values that are in the order of `rows`."""
        return np.add.reduceat(values, self.edges[:-1], dtype=float)


class Guarantee(TypedDict):
    """The terms of the bound, by sequence. It is a dict because it is saved as one."""

    seen: Array
    """Sequences by experts: whether the expert is awake in some scored row."""
    gap: Array
    """Σ δ."""
    inverse_rate: Array
    divergence: Array
    """D(q) for a single expert."""


def why_unbounded(ensemble: Ensemble) -> str | None:
    if ensemble.forgetting not in ("auto", 1.0):
        return "none is proved for a method that always forgets. Use forgetting='auto' or 1."
    if scale_free(ensemble.method).eta is None:
        return (
            f"none is proved for {ensemble.name} without a known loss range. chi2, hedge, "
            "adahedge, abnormal and a Regularizer have one."
        )
    return None


def guarantee(
    ensemble: Ensemble, forecasts: Array, wild: Array, played: Played, scored: ScoredRows
) -> Guarantee:
    """Where no bound is proved, its terms are NaN."""
    forecasts = awake(forecasts, wild)
    seen = np.logical_or.reduceat(~np.isnan(forecasts)[scored.rows], scored.edges[:-1])
    gap, inverse_rate, divergence = np.full((3, len(seen)), math.nan)
    if why_unbounded(ensemble):
        return Guarantee(seen=seen, gap=gap, inverse_rate=inverse_rate, divergence=divergence)

    # A row that taught nothing has the slope 0, and leaves no gap.
    reference = np.nan_to_num(played.reference)
    slopes = np.nan_to_num(played.slopes)
    strategy = scale_free(ensemble.method)
    if ensemble.is_compiled:
        gap, inverse_rate = chi2_gaps(
            frozen(forecasts), *scored, seen, frozen(reference), frozen(slopes)
        )
    else:
        for s, rows in enumerate(scored.split()):
            errors = forecasts[np.ix_(rows, seen[s])] - reference[rows, None]
            losses = np.nan_to_num(errors * slopes[rows, None])
            gap[s], inverse_rate[s] = _adaptive_gap(strategy, losses)

    # A single expert's divergence depends only on how many there are.
    sizes, size_of_series = np.unique(seen.sum(axis=1), return_inverse=True)
    divergence_by_size = np.array([divergence_of(strategy, np.eye(1, n)[0]) for n in sizes])
    divergence = divergence_by_size[size_of_series]
    return Guarantee(seen=seen, gap=gap, inverse_rate=inverse_rate, divergence=divergence)


def _ftrl_player(strategy: Strategy, size: int) -> Ftrl:
    """Only FTRL has the adaptive rate, and so a bound."""
    return cast(Ftrl, fresh_player(strategy, size))


def _adaptive_gap(strategy: Strategy, losses: Array) -> tuple[float, float]:
    """Σ δ and 1/η after these rounds."""
    player = _ftrl_player(strategy, losses.shape[1])
    for row in frozen(losses):
        low = float(row.min())
        high = float(row.max())
        player.absorb(row, low, high, -low)  # The member paid 0, which is -low above the least.
    return player.mixability_gap, player.mixability_gap / player.kappa


def divergence_of(strategy: Strategy, weights: Array) -> float:
    """From equal weights."""
    with np.errstate(divide="ignore"):
        return _ftrl_player(strategy, len(weights)).divergence(np.log(weights))
