"""How many of the entries that share a scale can be fitted exactly, by one parameter value.

Locations are taken as linear in the parameters, so this asks for the hyperplane through the most
entries. That is a hard problem, and the search here tries only the likely candidates.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from gposterior._core.types import Array

_ROUNDING = 1e-9
"""Relative differences below this are taken for none."""
_COMMONEST_VALUES = 3
_PREFERRED = 100
"""Added to a priority, which is at most 1, it puts an entry before all the others."""
_LEAST_RELATIVE_WEIGHT = 0.03
_RANDOM_FITS = 300
_FEW_PARAMETERS = 6
"""With more, a random choice of entries is not likely to hold only exact ones."""


class Entries(NamedTuple):
    """The scalar observations of one variable, which are on the first axis of each array."""

    rounds: Array
    values: Array
    residuals: Array
    """From their locations at a typical parameter value."""
    jacobian: Array
    """How the locations move with the parameters."""
    weights: Array
    """What each gains by an exact fit, up to a factor."""
    scales: Array
    """Entries that share a scale have the same number."""

    def at(self, index: Array) -> "Entries":
        return Entries(*(x[index] for x in self))


def numbered(x: Array) -> Array:
    """The same number for values that differ only by rounding."""
    order = np.argsort(x)
    ascending = x[order]
    is_new = np.diff(ascending, prepend=ascending[0]) > _ROUNDING * (1 + abs(ascending))
    numbers = np.empty(len(x), int)
    numbers[order] = np.cumsum(is_new)
    return numbers


def largest_share(entries: Entries, rng: np.random.Generator | None = None) -> float:
    """Of any one scale's weight. With `rng`, the search is more thorough."""
    largest = 0.0
    scales, sizes = np.unique(entries.scales, return_counts=True)
    for scale in scales[np.argsort(sizes)]:
        largest = max(largest, _fitted_share(entries.at(entries.scales == scale), rng))
        if largest == 1:
            break
    return largest


def _fitted_share(entries: Entries, rng: np.random.Generator | None) -> float:
    """It tries the heaviest entries first, then those with the commonest values, then any."""
    regression = _Regression(entries)
    weights = regression.weights
    priority = np.maximum(weights / weights.max(), _LEAST_RELATIVE_WEIGHT) ** 2
    candidates = [regression.spanning(priority)]
    distinct, index = np.unique(regression.values, return_inverse=True)
    by_weight = np.argsort(-np.bincount(index, weights))
    for value in distinct[by_weight[:_COMMONEST_VALUES]]:
        has_value = regression.values == value
        candidates.append(regression.spanning(np.where(has_value, priority + _PREFERRED, priority)))
    if rng and 0 < regression.rank <= _FEW_PARAMETERS:
        candidates += list(rng.integers(len(weights), size=(_RANDOM_FITS, regression.rank)))
    best = max(map(regression.share_through, candidates))
    return min(round(best, 12), 1.0)


class _Regression:
    """Of the residuals on the Jacobian, with identical entries merged into one heavier entry."""

    def __init__(self, entries: Entries) -> None:
        designs, self.basis = _designs(entries.jacobian)
        self.rank = self.basis.shape[1]
        keys = np.column_stack([designs, entries.residuals])
        _, first, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        self.weights = np.bincount(inverse.ravel(), entries.weights) / entries.weights.sum()
        self.residuals = entries.residuals[first]
        self.values = entries.values[first]
        self.designs = designs[first]
        """For each entry, its row of `basis`."""
        self.tolerance = _ROUNDING * (abs(self.residuals).max() + abs(self.values).max())

    def share_through(self, chosen: Array) -> float:
        """The weight that is fitted exactly by the parameters that fit these entries."""
        step = np.zeros(0)
        if self.rank:
            step = linalg.lstsq(self.basis[self.designs[chosen]], self.residuals[chosen])[0]
        errors = (self.basis @ step)[self.designs] - self.residuals
        return float(self.weights[abs(errors) <= self.tolerance].sum())

    def spanning(self, priority: Array) -> Array:
        """Entries that determine the parameters, chosen greedily by a pivoted QR."""
        order = np.argsort(-priority, kind="stable")
        best_of_design = order[np.unique(self.designs[order], return_index=True)[1]]
        if not self.rank:
            return best_of_design
        directions = self.basis / (np.linalg.norm(self.basis, axis=1, keepdims=True) + 1e-300)
        scaled = directions * priority[best_of_design, None]
        _, pivots = linalg.qr(scaled.T, mode="r", pivoting=True)
        return best_of_design[pivots[: self.rank]]


def _designs(jacobian: Array) -> tuple[Array, Array]:
    """A number for each row, shared by equal rows, and an orthonormal basis with a row a number."""
    jacobian = jacobian[:, jacobian.any(axis=0)]
    jacobian = jacobian / abs(jacobian).max(axis=0, initial=0)
    projection = np.random.default_rng(0).random(jacobian.shape[1])
    designs = numbered(jacobian @ projection)
    if not jacobian.size:
        return designs, np.zeros((1, 0))
    distinct_rows = jacobian[np.unique(designs, return_index=True)[1]]
    return designs, linalg.orth(distinct_rows, _ROUNDING)
