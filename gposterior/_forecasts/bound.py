"""The bound of the member that forgets nothing: D(q)/η + Σ δ, on its linearised losses.

It follows from the definition of δ for any rate that never rises, whatever was played. So it is
taken over all the experts of a series, asleep or not, at the rate that they would give.
"""

import math
from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array, frozen
from gposterior._forecasts.ensemble import Ensemble, Played
from gposterior._forecasts.members import fresh_player, scale_free
from gposterior._methods.kernels.chi2 import chi2_gaps
from gposterior._methods.strategy import Strategy


class Scored(NamedTuple):
    """The rows that have a forecast and an outcome, series by series. No series is empty."""

    rows: Array
    edges: Array

    @classmethod
    def of(cls, played: Played, order: Array, edges: Array) -> "Scored":
        kept = ~np.isnan(played.reference[order])
        return cls(order[kept], np.unique(np.append(0, np.cumsum(kept))[edges]))

    def parts(self) -> list[Array]:
        return np.split(self.rows, self.edges[1:-1]) if len(self.rows) else []

    def totals(self, values: Array) -> Array:
        """Each series' sum of values that are in the order of `rows`."""
        return np.add.reduceat(values, self.edges[:-1], dtype=float)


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
    ensemble: Ensemble, forecasts: Array, played: Played, scored: Scored
) -> dict[str, Array]:
    """By series: the experts `seen`, Σ δ as `gap`, 1/η, and the `divergence` of a single expert."""
    seen = np.logical_or.reduceat(~np.isnan(forecasts)[scored.rows], scored.edges[:-1])
    gap, inverse_rate, divergence = np.full((3, len(seen)), math.nan)
    if not why_unbounded(ensemble):
        strategy = scale_free(ensemble.method)
        if ensemble.is_compiled:
            gap, inverse_rate = chi2_gaps(
                frozen(forecasts), *scored, seen, frozen(played.reference), frozen(played.slopes)
            )
        else:
            for s, rows in enumerate(scored.parts()):
                errors = forecasts[np.ix_(rows, seen[s])] - played.reference[rows, None]
                losses = np.nan_to_num(errors * played.slopes[rows, None])
                gap[s], inverse_rate[s] = _adaptive_gap(strategy, losses)
        sizes, which = np.unique(seen.sum(axis=1), return_inverse=True)
        divergence = np.array([divergence_of(strategy, np.eye(1, n)[0]) for n in sizes])[which]
    return {"seen": seen, "gap": gap, "inverse_rate": inverse_rate, "divergence": divergence}


def _adaptive_gap(strategy: Strategy, losses: Array) -> tuple[float, float]:
    player = fresh_player(strategy, losses.shape[1])
    for row in frozen(losses):
        player.absorb(row, low := float(row.min()), float(row.max()), -low)  # The member paid 0.
    return player.mixability_gap, player.mixability_gap / player.kappa


def divergence_of(strategy: Strategy, weights: Array) -> float:
    """From equal weights."""
    with np.errstate(divide="ignore"):
        return fresh_player(strategy, len(weights)).divergence(np.log(weights))
