"""The rate that predicts best one step ahead: by expected loss (SafeBayes), or by log score.

The method plays all the rounds at each rate of a grid. The grid is widened until its best rate lies
inside it, and refined around that rate. A parabola through the best three gives the last to try.
"""

import math
from collections.abc import Sequence

import numpy as np

from gposterior._core.diagnostics import diagnostic
from gposterior._posteriors.calibration.search import HIGHEST_RATE, LOWEST_RATE, ChosenRate, Search
from gposterior._posteriors.runs.history import Recorder, play_and_record
from gposterior._posteriors.runs.reliability import least_round_ess

_FIRST_RATES = (0.125, 0.25, 0.5, 1.0, 2.0)
_REFINEMENTS = tuple(2 ** (k / 3) for k in (-2, -1, 1, 2))
"""Factors on the best rate, which fill the gaps to its neighbours."""
_LEAST_GAIN = 0.01
"""That is worth a wider grid, as a share of the typical spread of one round's loss."""
_ROUNDING = 1e-9
_MOST_NOISE = 0.15
"""The Monte Carlo error of a round's expected loss, over its excess above the least loss."""


class Prequential:
    def __init__(self, search: Search, by: str) -> None:
        self._search = search
        self._by = by
        self._records: dict[float, Recorder] = {}
        """By rate, in rising order."""
        # The criterion leaves out both kinds of first rounds, at every rate alike.
        self._noisy_rounds = 0
        self._improper_rounds = 0

    def best(self) -> ChosenRate:
        self._try(_FIRST_RATES)
        if self._widen():
            best_rate = self._best_rate()
            self._try([best_rate * factor for factor in _REFINEMENTS])
            self._try_vertex()
        self._diagnose()
        sign = -1 if self._by == "log_score" else 1
        criterion = {eta: sign * self._cost(eta) for eta in self._records}
        return ChosenRate(eta=self._best_rate(), criterion=criterion)

    def _try(self, rates: Sequence[float], *, cover: bool = True) -> None:
        search = self._search
        before = search.on_nodes
        if cover:
            search.cover(map(search.at, rates), online=True)
        if search.on_nodes is not before:
            # Rates are compared on the same nodes, whose errors then cancel.
            rates = [*rates, *self._records]
        rates = sorted(set(rates))
        records = play_and_record(search.on_nodes, [search.at(eta) for eta in rates], search.loss)
        self._records.update(zip(rates, records, strict=True))
        self._records = dict(sorted(self._records.items()))

        nodes = search.on_nodes.nodes
        if not nodes.has_scale:  # The prior is flat, so the first posteriors are improper.
            last_improper = max(nodes.no_floor(search.at(eta).key) for eta in self._records)
            self._improper_rounds = 1 + last_improper
        if self._by == "safebayes":
            self._noisy_rounds = max(map(_noisy_rounds, self._records.values()))

    def _cost(self, eta: float) -> float:
        """The criterion, with the sign that makes less better."""
        played = self._records[eta]
        costs = -played.log_scores if self._by == "log_score" else played.losses
        first = max(self._noisy_rounds, self._improper_rounds)
        return float(costs[first:].sum())

    def _best_rate(self) -> float:
        """A tie goes to the rate that is nearest 1."""
        return min(self._records, key=lambda eta: (self._cost(eta), abs(math.log(eta))))

    def _widen(self) -> bool:
        """Go on while the best rate is at an edge. False if no best rate was found inside."""
        costs = [self._cost(eta) for eta in self._records]
        if min(costs) == max(costs):
            self._search.diagnostics.append(diagnostic("flat_criterion"))
            return False
        last_gain = 0.0
        while True:
            edge, neighbour = self._better_edge()
            if self._cost(edge) > self._cost(self._best_rate()):
                return True
            is_rising = edge > neighbour
            gain = self._cost(neighbour) - self._cost(edge)
            has_levelled_off = gain <= min(last_gain, _negligible_gain(self._records[edge]))
            if has_levelled_off or not LOWEST_RATE < edge < HIGHEST_RATE:
                limit = "a point estimate" if is_rising else "the prior"
                self._search.diagnostics.append(diagnostic("edge_rate", eta=edge, limit=limit))
                return False
            last_gain = gain
            factor = 2.0 if is_rising else 0.5
            self._try([edge * factor, edge * factor**2])

    def _better_edge(self) -> tuple[float, float]:
        """The lowest rate or the highest, whichever costs less, and the rate next to it."""
        rates = list(self._records)
        if self._cost(rates[-1]) < self._cost(rates[0]):
            return rates[-1], rates[-2]
        return rates[0], rates[1]

    def _try_vertex(self) -> None:
        """Of the parabola in log η through the best rate and its two neighbours."""
        rates = list(self._records)
        best = rates.index(self._best_rate())
        around = rates[max(best - 1, 0) : best + 2]
        costs = [self._cost(eta) for eta in around]
        if len(around) < 3 or not np.isfinite(costs).all():
            return
        curvature, slope, _ = np.polyfit(np.log(around), costs, 2)
        if curvature > 0:
            vertex = math.exp(-slope / (2 * curvature))
            # The nodes that cover its neighbours cover it, too.
            self._try([float(np.clip(vertex, around[0], around[2]))], cover=False)

    def _diagnose(self) -> None:
        if not math.isfinite(self._cost(self._best_rate())):
            raise ValueError(f"The {self._by} criterion is infinite at every rate. Set loss_range.")
        diagnostics = self._search.diagnostics
        if self._noisy_rounds > max(self._improper_rounds, 1):
            diagnostics.append(diagnostic("skipped_rounds", rounds=self._noisy_rounds))
        on_nodes = self._search.on_nodes
        least_ess = least_round_ess(on_nodes.nodes, on_nodes.finite)
        thin_rates = [
            eta
            for eta, played in self._records.items()
            if played.ess[self._improper_rounds :].min(initial=np.inf) < least_ess
        ]
        if thin_rates:
            diagnostics.append(diagnostic("thin_rates", rates=len(thin_rates), eta=thin_rates[0]))


def _negligible_gain(played: Recorder) -> float:
    spread_over_nodes = np.median(np.sqrt(played.variances))
    spread_over_rounds = np.median(abs(np.diff(played.losses)))
    return _LEAST_GAIN * max(spread_over_nodes, spread_over_rounds) + _ROUNDING


def _noisy_rounds(played: Recorder) -> int:
    """How many rounds pass before the expected loss stops being ruled by its Monte Carlo error.

    They are never more than half of all the rounds.
    """
    noise = np.hypot.reduce(played.deviations, axis=1, initial=0)
    typical_sd = np.median(np.sqrt(played.variances))
    is_noisy = (noise > _MOST_NOISE * played.excess) & (noise > typical_sd)
    half = len(played.losses) // 2
    unusable = np.flatnonzero(is_noisy[:half] | np.isinf(played.losses[:half]))
    return int(unusable.max(initial=-1)) + 1
