"""The sums from which a round is scored, taken while its weights are still in the cache."""

from typing import NamedTuple, TypeAlias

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
        """Views of some rounds, so that filling them in fills in these."""
        return Scores(
            scored=self.scored[span],
            raw=self.raw[span],
            likelihoods=self.likelihoods[span],
            lows=self.lows[span],
            sums=self.sums[span],
            rates=self.rates[span],
            limits=self.limits,
            edges=self.edges,
        )


ScoreFields: TypeAlias = tuple[Array, ...]
"""`Scores` as a plain tuple, which is quicker to pass to a kernel."""

_SUMS_PER_SEGMENT = 6
NO_SCORES = Scores(
    scored=frozen(np.empty((0, 0))),
    raw=frozen(np.empty((0, 0))),
    likelihoods=np.empty((0, 0)),
    lows=np.empty(0),
    sums=np.empty((0, 0, _SUMS_PER_SEGMENT)),
    rates=np.empty(0),
    limits=np.empty(0),
    edges=np.empty(0, int),
)
"""No rounds, in arrays of the usual types, so that a kernel compiles once with or without them."""


@summing
def _segment_sums(
    weights: Array, scored: Array, raw: Array, likelihood: Array, low: float, limits: Array
) -> tuple[float, ...]:
    widest_vectors()
    least, most = limits[0], limits[1]
    total = square = first = second = predicted = clipped = 0.0
    for i in range(len(weights)):
        w = weights[i]
        x = scored[i] - low
        x = x if w > 0 else 0.0  # No weight times an infinite loss is 0.
        total += w
        square += w * w
        first += w * x
        second += w * x * x
        predicted += w * likelihood[i]
        clipped += w if (raw[i] < least) | (raw[i] > most) else 0.0
    return total, square, first, second, predicted, clipped


@kernel
def score_round(
    t: int,
    weights: Array,
    rate: float,
    scored: Array,
    raw: Array,
    likelihoods: Array,
    lows: Array,
    sums: Array,
    rates: Array,
    limits: Array,
    edges: Array,
) -> None:
    """It takes the fields of `Scores` one by one, since a tuple is slow to pass from Python."""
    rates[t] = rate
    for k in range(len(edges) - 1):
        nodes = slice(edges[k], edges[k + 1])
        segment_sums = _segment_sums(
            weights[nodes], scored[t][nodes], raw[t][nodes], likelihoods[t][nodes], lows[t], limits
        )
        for j in range(_SUMS_PER_SEGMENT):
            sums[t, k, j] = segment_sums[j]
