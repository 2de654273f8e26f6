"""The largest rate whose intervals cover the loss's minimiser under the bootstrap.

This is Syring and Martin's general posterior calibration. Coverage falls as the rate rises. A pilot
on a few resamples gets near the rate at which it is the nominal one, steps of a fixed factor
bracket that rate, and bisection narrows the bracket.
"""

import math
from statistics import NormalDist

import numpy as np

from gposterior._core.diagnostics import diagnostic
from gposterior._core.types import VarNames
from gposterior._posteriors.calibration.bootstrap import Bootstrap, Resampled
from gposterior._posteriors.calibration.search import HIGHEST_RATE, LOWEST_RATE, ChosenRate, Search

_PILOT_RESAMPLES = 60
_PILOT_FACTOR = 3
_PILOT_TOLERANCE = 0.03
"""How far the pilot's noisy coverage may fall short, before a rate counts as too high."""
_STEP_FACTOR = 2**0.75
_BISECTIONS = 4
_MOST_RISES = 8
"""Intervals that still cover after so many rates have shrunk to a point."""
_LEAST_CHANGE = 0.01
"""A posterior whose weights differ from the prior's by less, in all, is as good as the prior."""

_ENOUGH_ESS = 100
"""The effective size that tells on which side of an interval's end a point lies."""
_WIDE_RUNG_SHARES = (3, 9)
"""Of the budget, for a wider posterior that many resamples can use."""
_FEWEST_FOR_WIDE_RUNG = 8
_MOST_THIN_SHARE = 0.02
"""Of the resamples, that may end with under a third of enough without a warning."""


class Coverage:
    def __init__(self, search: Search, var_names: VarNames, prob: float, seeds: list[int]) -> None:
        self._search = search
        self._bootstrap = Bootstrap(search, var_names, prob)
        self._prob = prob
        self._seeds = seeds
        self._coverages: dict[float, float] = {}
        """By rate: the least among the parameters."""
        self._thin_shares: dict[float, float] = {}
        """By rate: the share of the resamples whose effective size stayed too small."""

    def best(self) -> ChosenRate:
        eta = self._pilot()
        is_rising = self._covers(eta)
        factor = _STEP_FACTOR if is_rising else 1 / _STEP_FACTOR
        while self._covers(eta * factor) == is_rising:
            eta *= factor
            if not LOWEST_RATE < eta < HIGHEST_RATE or self._is_at_limit(eta):
                return self._unreached(eta)

        eta = self._bisect(*sorted((eta, eta * factor)))
        thin_share = self._thin_shares[eta]
        if thin_share > _MOST_THIN_SHARE:
            self._search.diagnostics.append(diagnostic("thin_resamples", share=thin_share))
        error = eta * self._relative_error()
        return ChosenRate(eta=eta, criterion=self._coverages, eta_error=error)

    def _pilot(self) -> float:
        """A rate near the answer, from a few resamples."""
        eta = 1.0
        if self._is_too_high(eta):
            while eta > LOWEST_RATE:
                eta /= _PILOT_FACTOR
                if not self._is_too_high(eta):
                    break
        else:
            while eta < HIGHEST_RATE and not self._is_too_high(_PILOT_FACTOR * eta):
                eta *= _PILOT_FACTOR
        return eta

    def _is_too_high(self, eta: float) -> bool:
        """At a rate that is far too high each resample would need rungs of its own. Without them
        its interval shrinks to a point and misses, which is all that the pilot needs to know."""
        self._bootstrap.prepare(eta)
        resampled = self._bootstrap.resample(eta, self._seeds[:_PILOT_RESAMPLES])
        return resampled.least_coverage < self._prob - _PILOT_TOLERANCE

    def _bisect(self, low: float, high: float) -> float:
        """The highest rate that is seen to cover, where `low` does and `high` does not."""
        for _ in range(_BISECTIONS):
            middle = math.sqrt(low * high)
            if self._covers(middle):
                low = middle
            else:
                high = middle
        return low

    def _covers(self, eta: float) -> bool:
        """Measure the coverage at this rate, and note it."""
        self._bootstrap.prepare(eta)
        resampled = self._bootstrap.resample(eta, self._seeds)
        if self._search.ladder:
            resampled = self._with_more_nodes(eta, resampled)
        self._thin_shares[eta] = float(np.mean(resampled.ess < _ENOUGH_ESS / 3))
        self._coverages[eta] = resampled.least_coverage
        return self._coverages[eta] >= self._prob

    def _with_more_nodes(self, eta: float, resampled: Resampled) -> Resampled:
        """Add nodes for the resamples whose effective size is too small, and measure again."""
        search = self._search
        # One wide rung serves many resamples for less than a rung each.
        for share in _WIDE_RUNG_SHARES:
            if np.count_nonzero(resampled.ess < _ENOUGH_ESS) >= _FEWEST_FOR_WIDE_RUNG:
                search.cover([search.at(eta / 3)], share=share)
                resampled = self._bootstrap.resample(eta, self._seeds)
        thin_seeds = [self._seeds[k] for k in np.flatnonzero(resampled.ess < _ENOUGH_ESS)]
        if not thin_seeds:
            return resampled
        search.cover_resamples(eta, thin_seeds, 1.5 * _ENOUGH_ESS)
        return self._bootstrap.resample(eta, self._seeds)

    def _is_at_limit(self, eta: float) -> bool:
        """The posterior is the prior, or has shrunk to a point, and further rates are alike."""
        if self._coverages[eta] >= self._prob:
            return len(self._coverages) > _MOST_RISES
        weights = np.exp(self._search.log_weights(self._search.at(eta)))
        prior = np.exp(self._search.on_nodes.nodes.log_mass)
        return bool(abs(weights - prior).sum() < _LEAST_CHANGE)

    def _unreached(self, eta: float) -> ChosenRate:
        self._search.diagnostics.append(
            diagnostic(
                "coverage_unreached", coverage=self._coverages[eta], eta=eta, prob=self._prob
            )
        )
        return ChosenRate(eta=eta, criterion=self._coverages)

    def _relative_error(self) -> float:
        """Of the best rate: the binomial error of a coverage, over its slope in log η.

        Normal intervals cover 2Φ(z √(η*/η)) - 1, whose slope at η* is -z φ(z). The width of the
        last bracket adds a little.
        """
        z = NormalDist().inv_cdf((1 + self._prob) / 2)
        slope = z * NormalDist().pdf(z)
        binomial_error = math.sqrt(self._prob * (1 - self._prob) / len(self._seeds))
        bracket = math.log(_STEP_FACTOR) / 2**_BISECTIONS
        return math.hypot(binomial_error / slope, bracket / math.sqrt(3))
