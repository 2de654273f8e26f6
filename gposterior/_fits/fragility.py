"""The fewest units whose removal changes a conclusion (Broderick, Giordano and Meager 2020).

The search is greedy. It leaves out the units whose moves point most towards the change, refits, and
finds the moves again, since such units hide each other. A count is therefore an upper bound.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.arguments import probability
from gposterior._core.diagnostics import Diagnostic, warn
from gposterior._core.types import Array, Values
from gposterior._core.vectors.weights import quantiles
from gposterior._fits.fit import Fit, Sample
from gposterior._fits.influence import moves_of, out_of_reach, quantity_names
from gposterior._fits.moves import leave_out_moves
from gposterior._fits.reweighting import refitted, working_sample
from gposterior._fits.units import Units, labelled_units

_MOST_SHARE = 0.1
_MOST_QUANTITIES = 100
_HIDDEN_GAIN = 3.0
"""The units may together move a mean by this many times the sum of their moves."""
_STEP_SHARE = 0.4
"""Of the units that seem to be needed, so many are removed before the moves are found again."""
_REFITS_IN_A_STEP = 2
_COLUMNS = ["count", "rows", "mean", "lower", "upper"]


class _Interval(NamedTuple):
    mean: float
    lower: float
    upper: float

    @property
    def holds_zero(self) -> bool:
        return self.lower <= 0 <= self.upper


def fragility_table(fit: Fit, prob: float) -> pd.DataFrame:
    probability(prob, "prob")
    units = labelled_units(fit, "fragility")
    names = quantity_names(fit)
    if len(names) > _MOST_QUANTITIES:
        raise ValueError(
            f"fragility refits for each quantity, and takes {_MOST_QUANTITIES} at most, not "
            f"{len(names):,}. Choose some with var_names."
        )
    moves_of(fit, units)  # It refuses what is too large before the long work.
    doubts: list[Diagnostic] = []
    rows = {}
    for column, name in enumerate(names):
        search = _Search(fit=fit, units=units, column=column, prob=prob, doubts=doubts)
        for change in ("sign", "interval"):
            rows[name, change] = search.row(change)
    warn(doubts[:1], "fragility")
    index = pd.MultiIndex.from_tuples(rows, names=["quantity", "change"])
    return pd.DataFrame(list(rows.values()), index, _COLUMNS).astype({"count": float})


@dataclass(frozen=True, eq=False, kw_only=True)
class _Search:
    """For one quantity."""

    fit: Fit
    units: Units
    column: int
    prob: float
    doubts: list[Diagnostic]

    def _values(self, values: Values) -> Array:
        return self.fit.columns(values)[:, self.column]

    def _interval(self, sample: Sample) -> _Interval:
        values = self._values(sample.values)
        tail = (1 - self.prob) / 2
        lower, upper = quantiles(values, sample.weights, [tail, 1 - tail], smooth=False)
        return _Interval(mean=float(sample.weights @ values), lower=lower, upper=upper)

    @cached_property
    def _original(self) -> _Interval:
        summary = self.fit.quantities.summary(self.prob).iloc[self.column]
        return _Interval(*summary[list(_Interval._fields)])

    def row(self, change: str) -> list[Any]:
        nothing = [math.nan, (), math.nan, math.nan, math.nan]
        original = self._original
        if change == "sign":
            attempts = ["mean"]
        elif original.holds_zero:
            attempts = ["lower", "upper"]
        else:
            attempts = ["lower" if original.lower > 0 else "upper"]
        best = nothing
        most = max(int(_MOST_SHARE * len(self.units)), 1)
        for figure in sorted(attempts, key=lambda name: abs(getattr(original, name))):
            if found := self._take_past_zero(figure, most):
                removed, interval = found
                best = [len(removed), tuple(self.units.labels[removed]), *interval]
                most = len(removed) - 1
        unreached = np.flatnonzero(moves_of(self.fit, self.units).is_unreached[:, self.column])
        if best is nothing and len(unreached):  # Its true move may be far larger than it seems.
            self.doubts.append(out_of_reach(self.fit, self.units.title(unreached[0])))
        return best

    def _take_past_zero(self, figure: str, most: int) -> tuple[list[int], _Interval] | None:
        """The units without which that figure of the interval has the other sign."""
        side = math.copysign(1, getattr(self._original, figure))
        sample = working_sample(self.fit)
        interval = self._original
        removed: list[int] = []
        while (distance := side * getattr(interval, figure)) >= 0:
            gains = side * self._moves(sample, interval, figure, is_first=not removed)
            gains[removed] = -math.inf
            best_first = np.argsort(-gains)[: most - len(removed)]
            totals = np.cumsum(gains[best_first][gains[best_first] > 0])
            if not len(totals) or _HIDDEN_GAIN * totals[-1] < distance:
                return None
            needed = np.searchsorted(totals, distance) + 1
            removed += best_first[: max(int(_STEP_SHARE * needed), 1)].tolist()
            refit = refitted(self.fit, np.where(np.isin(self.units.of_rows, removed), 0.0, 1.0))
            if refit is None:
                others = f" and {len(removed) - 1} more" if len(removed) > 1 else ""
                self.doubts.append(out_of_reach(self.fit, self.units.title(removed[0]) + others))
                return None
            sample = refit
            interval = self._interval(sample)
        return removed, interval

    def _moves(self, sample: Sample, interval: _Interval, figure: str, is_first: bool) -> Array:
        """Of the figure. An end of the interval moves with both the mean and the sd."""
        if is_first and figure == "mean":
            return moves_of(self.fit, self.units).left_out[:, self.column].copy()

        def powers(values: Values) -> Array:
            centred = self._values(values) - interval.mean
            return np.c_[centred, centred**2]

        variance = sample.weights @ powers(sample.values)[:, 1]
        if not variance:
            return np.zeros(len(self.units))
        # A new run of the sampler for each step would be slow, and only the order matters here.
        fit = replace(self.fit, full_refit=lambda factors: None)
        moves = leave_out_moves(fit, sample, self.units, powers, most_refits=_REFITS_IN_A_STEP)
        of_mean, of_square = moves.left_out.T
        new_variances = np.maximum(variance - of_square - of_mean**2, 0)
        reach = getattr(interval, figure) - interval.mean
        return of_mean + reach * (1 - np.sqrt(new_variances / variance))
