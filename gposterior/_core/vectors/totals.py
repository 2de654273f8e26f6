"""Each node's loss over the first rows, raw or clipped, added up in one pass."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gposterior._core.lanes import arrays as lanes
from gposterior._core.lanes.arrays import LaneArray, Lanes
from gposterior._core.loss import LossRange
from gposterior._core.types import Array
from gposterior._core.vectors.simd import in_place, inlined, kernel, widest_vectors


class Clip(NamedTuple):
    """A loss x counts as (min(max(x, low), high) - offset) / width."""

    low: float = -math.inf
    high: float = math.inf
    offset: float = 0.0
    width: float = 1.0

    @classmethod
    def onto_unit(cls, loss_range: LossRange) -> "Clip":
        if loss_range is None:
            return cls()
        low, high = loss_range
        return cls(low=low, high=high, offset=low, width=high - low)


@inlined
def _clipped(x: float, low: float, high: float) -> float:
    return min(max(x, low), high) if x > -math.inf else high


@kernel
def _add_round(sums: Array, ends: Array, clips: Array, t: int, losses: Array) -> None:
    """The losses of round t. NaN and -inf count as +inf.

    `sums[j, k]` is each node's total over the first `ends[j]` rounds, under `clips[k]`.
    `ends` begins with 0, whose totals stay zero.
    """
    widest_vectors()
    slot = np.searchsorted(ends, t, side="right")
    for k in range(len(clips)):
        total = sums[slot, k]
        if t == ends[slot - 1]:  # A slot starts from the totals of the one before.
            for i in range(len(losses)):
                total[i] = sums[slot - 1, k, i]
        low, high = clips[k, 0], clips[k, 1]
        offset = clips[k, 2]
        width = clips[k, 3]
        if width == 1:  # A division would cost more than all the rest.
            for i in range(len(losses)):
                total[i] += _clipped(losses[i], low, high) - offset
        else:
            for i in range(len(losses)):
                total[i] += (_clipped(losses[i], low, high) - offset) / width


@in_place
def _clipped_lanes(x: Lanes, low: float, high: float) -> Lanes:
    return lanes.if_above(x, -math.inf, lanes.clip(x, low, high), lanes.repeated(high))


@in_place
def add_lanes(totals: LaneArray, losses: LaneArray, rows: int, clips: Array) -> None:
    """The first rows of a block's losses, to its total under each clip, with the same rounding."""
    for k in range(len(clips)):
        low, high, offset, width = clips[k, 0], clips[k, 1], clips[k, 2], clips[k, 3]
        total = totals[k]
        if width == 1:
            for t in range(rows):
                total += _clipped_lanes(losses[t], low, high) - offset
        else:
            for t in range(rows):
                total += (_clipped_lanes(losses[t], low, high) - offset) / width
        totals[k] = total


@kernel
def _add_block(sums: Array, ends: Array, clips: Array, start: int, block: Array) -> None:
    for t in range(start, min(start + len(block), ends[-1])):
        _add_round(sums, ends, clips, t, block[t - start])


class Totals:
    """Add the rounds in order. Round 0 starts afresh. The raw totals are always kept."""

    def __init__(self, ends: Iterable[int], clips: Iterable[Clip], nodes: int) -> None:
        self.ends = sorted({0, *ends})
        self.clips = list(dict.fromkeys([Clip(), *clips]))
        self.rounds = self.ends[-1]
        self.sums = np.zeros((len(self.ends), len(self.clips), nodes))
        self.arrays = self.sums, np.array(self.ends), np.array(self.clips, float)
        """As the kernels take them."""

    def add(self, start: int, block: Array) -> None:
        _add_block(*self.arrays, start, block)

    def at(self, end: int, clip: Clip) -> Array:
        return self.sums[self.ends.index(end), self.clips.index(clip)].copy()
