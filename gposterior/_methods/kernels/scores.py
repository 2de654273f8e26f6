"""The sums from which a round is scored, taken while its weights are still in the cache."""

from typing import Any, NamedTuple

import numpy as np

from gposterior._core.types import Array, frozen
from gposterior._core.vectors.simd import kernel, summing, widest_vectors


class Scores(NamedTuple):
    """What a block of rounds is scored on, and what a player's weights make of it."""

    scored: Array
    raw: Array
    likelihoods: Array
    lows: Array
    """The least scored loss of each round."""
    sums: Array
    """By round and segment, of w, w², wx, wx², w · likelihood and the clipped w, where x is the
    scored loss above the least. The weights w are known up to a constant."""
    rates: Array
    limits: Array
    """A raw loss outside these counts as clipped."""
    edges: Array
    """Of the segments of nodes."""

    def rows(self, span: slice) -> "Scores":
        return Scores._make([*(x[span] for x in self[:-2]), *self[-2:]])


NO_SCORES = Scores(
    frozen(np.empty((0, 0))), frozen(np.empty((0, 0))), np.empty((0, 0)), np.empty(0),
    np.empty((0, 0, 6)), np.empty(0), np.empty(0), np.empty(0, int),
)  # fmt: skip


@summing
def _sums(weights: Array, scored: Array, raw: Array, likelihood: Array, ends: Any) -> Any:
    widest_vectors()
    low, least, most = ends
    total = square = first = second = predicted = clipped = 0.0
    for i in range(len(weights)):
        w, x = weights[i], scored[i] - low
        x = x if w > 0 else 0.0
        total += w
        square += w * w
        first += w * x
        second += w * x * x
        predicted += w * likelihood[i]
        clipped += w if (raw[i] < least) | (raw[i] > most) else 0.0
    return total, square, first, second, predicted, clipped


@kernel
def score_round(
    t: int, weights: Array, rate: float, scored: Array, raw: Array, likelihoods: Array, lows: Array,
    sums: Array, rates: Array, limits: Array, edges: Array,
) -> None:  # fmt: skip
    """It takes the fields of `Scores` one by one, since a tuple is slow to pass from Python."""
    rates[t], ends = rate, (lows[t], limits[0], limits[1])
    for k in range(len(edges) - 1):
        x = slice(edges[k], edges[k + 1])
        found = _sums(weights[x], scored[t][x], raw[t][x], likelihoods[t][x], ends)
        for j in range(6):
            sums[t, k, j] = found[j]
