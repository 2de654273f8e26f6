"""Each regularizer's density g(λ - η gap) over the nodes: the weights, and their sums at a level.

Masses enter as logarithms wherever g can be large enough to make up for them.
"""

import math
from typing import Any

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.simd import (
    at,
    exp,
    inlined,
    kernel,
    polynomial,
    summing,
    widest_vectors,
)

EXPONENTIAL, CHI2, ABNORMAL, CARL, NORMALHEDGE = range(5)
Sums = tuple[float, ...]

_TILE = 32  # Nodes that are skipped together, which is enough to fill the widest vectors.
_CHUNK = 256  # Nodes that go through a pass's loops together, within the first cache.
_DAWSON_ABOVE = (
    1.0, 0.06386294981493451, 0.0422574429861154, 0.005349458580313274, 0.0007827903972686207,
    8.236394584075531e-05, 7.5495325928579274e-06, 5.231975491226878e-07, 4.372035350573839e-08,
    7.610192832812477e-10, 1.6534426377669494e-10, -9.88119977208528e-22,
)  # fmt: skip
_DAWSON_BELOW = (
    1.0, 0.7305296203920476, 0.26261046926349835, 0.06180594523200043, 0.010684819539975202,
    0.0014430597497578311, 0.00015724893829489517, 1.451773835366911e-05, 1.0016075771462747e-06,
    8.65137092571304e-08, 1.35669639357944e-09, 3.3068852419614807e-10,
)  # fmt: skip


@summing
def _exponential_sums(
    gap: Array, row: Array, log_mass: Any, eta: float, floor: float, level: float, low: float
) -> Sums:
    widest_vectors()
    m0 = a0 = 0.0
    for i in range(len(gap)):
        w = exp(at(log_mass, i) + level - eta * (gap[i] - floor))
        m0 += w
        a0 += w * (row[i] - low)
    return m0, 0.0, 0.0, 0.0, a0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0


@summing
def _linear_sums(
    gap: Array, row: Array, mass: Any, eta: float, floor: float, level: float, low: float,
    window: float,
) -> Sums:  # fmt: skip
    widest_vectors()
    m0 = m1 = a0 = a1 = kink = conjugate = 0.0
    for i in range(len(gap)):
        u = level - eta * (gap[i] - floor)
        slope = at(mass, i) / 2 if u > 0 else 0.0
        w = slope * u if u > 0 else 0.0
        m0 += w
        m1 += slope
        a0 += w * (row[i] - low)
        a1 += slope * (row[i] - low)
        kink += at(mass, i) if abs(u) < window else 0.0
        conjugate += w * u / 2 if u > 0 else 0.0
    return m0, m1, 0.0, 0.0, a0, a1, 0.0, 0.0, 0.0, 0.0, kink, conjugate


@inlined
def _exponent(kind: int, scaled: float, level: float, log_mass: float) -> tuple[float, float]:
    """The logarithm of a node's exponential term, and its slope in the level."""
    if kind == ABNORMAL:
        u = level - scaled if level > scaled else 0.0
        return log_mass + u * u / 2 if u > 0 else -math.inf, u
    if kind == CARL:
        u = scaled - level if scaled - level < 40 else 40.0
        return -u * u / 2, u
    x = (1 - scaled) * (1 - scaled) if scaled < 1 else 0.0
    return log_mass - 1 + level * x, x


@inlined
def dawson_ratio(y: float) -> float:
    """D(√y)/√y for Dawson's integral D, within 1e-10 of itself on [0, 800]."""
    return polynomial(_DAWSON_ABOVE, y) / polynomial(_DAWSON_BELOW, y)


@inlined
def _has_support(gap: Array, first: int, reach: float) -> bool:
    within = 0
    for i in range(np.uint64(first), np.uint64(min(first + _TILE, len(gap)))):
        within += gap[i] <= reach
    return within > 0


@inlined
def _next_support(gap: Array, start: int, reach: float) -> tuple[int, int]:
    """The ends of the next run of nodes to visit. Those that it skips have no gap within reach.

    A long run grows by an eighth at a time, so that a wide support costs almost no search.
    """
    while start < len(gap) and not _has_support(gap, start, reach):
        start += _TILE
    stop = start + _TILE
    while stop < len(gap) and _has_support(gap, stop, reach):
        stop += _TILE * (1 + (stop - start) // (8 * _TILE))
    return min(start, len(gap)), min(stop, len(gap))


@inlined
def _reach(eta: float, floor: float, level: float) -> float:
    """abNormal gives no weight to a larger gap. There is a margin for rounding."""
    return (floor + abs(level) / eta) * (1 + 1e-9)


def _curved_sums(kind: int) -> Any:
    """In several short loops, since one long one has too few registers."""

    @summing
    def sums(
        gap: Array, row: Array, log_mass: Any, mass: Any, eta: float, floor: float, level: float,
        low: float, window: float, with_value: bool,
    ) -> Sums:  # fmt: skip
        widest_vectors()
        m0 = m1 = m2 = m3 = a0 = a1 = a2 = a3 = base = base_loss = kink = conjugate = 0.0
        reach, start, stop = _reach(eta, floor, level + window), 0, 0
        terms, slopes = np.empty(_CHUNK), np.empty(_CHUNK)
        while start < len(gap):
            if start == stop:
                start, stop = _next_support(gap, stop, reach) if kind == ABNORMAL else (0, len(gap))
            first, size = np.uint64(start), np.uint64(min(_CHUNK, stop - start))
            start = min(start + _CHUNK, stop)
            for i in range(size):
                scaled = eta * (gap[first + i] - floor)
                terms[i], u = _exponent(kind, scaled, level, at(log_mass, first + i))
                slopes[i] = u
                if kind == ABNORMAL:  # g = e^(u²/2) - 1: the ones are summed apart.
                    own = at(mass, first + i)
                    active = own if u > 0 else 0.0
                    base += active
                    base_loss += active * (row[first + i] - low)
                    kink += own if abs(level - scaled) < window else 0.0
                    conjugate -= active * u
            for i in range(size):
                terms[i] = exp(terms[i])
            for i in range(size):
                e0, u, loss = terms[i], slopes[i], row[first + i] - low
                e1 = e0 * u
                e2 = e1 * u
                e3 = e2 * u
                m0, m1, m2, m3 = m0 + e0, m1 + e1, m2 + e2, m3 + e3
                a0, a1, a2, a3 = a0 + e0 * loss, a1 + e1 * loss, a2 + e2 * loss, a3 + e3 * loss
            if kind == ABNORMAL and with_value:  # The integral of g from 0 to u
                for i in range(size):
                    u = slopes[i]
                    conjugate += terms[i] * u * dawson_ratio(min(u * u / 2, 800.0))
        return m0, m1, m2, m3, a0, a1, a2, a3, base, base_loss, kink, conjugate

    return sums


_abnormal_sums = _curved_sums(ABNORMAL)
_carl_sums = _curved_sums(CARL)
_normalhedge_sums = _curved_sums(NORMALHEDGE)


@kernel
def sums_at(
    gap: Array, row: Array, log_mass: Any, mass: Any, kind: int, eta: float, floor: float,
    level: float, low: float, window: float, with_value: bool,
) -> Sums:  # fmt: skip
    if kind == EXPONENTIAL:
        return _exponential_sums(gap, row, log_mass, eta, floor, level, low)
    if kind == CHI2:
        return _linear_sums(gap, row, mass, eta, floor, level, low, window)
    if kind == ABNORMAL:
        return _abnormal_sums(gap, row, log_mass, mass, eta, floor, level, low, window, with_value)
    if kind == CARL:
        return _carl_sums(gap, row, log_mass, mass, eta, floor, level, low, window, False)
    return _normalhedge_sums(gap, row, log_mass, mass, eta, floor, level, low, window, False)


@kernel
def fill(
    out: Array, gap: Array, log_mass: Any, mass: Any, kind: int, eta: float, floor: float,
    level: float,
) -> None:  # fmt: skip
    """The weights at a level."""
    widest_vectors()
    if kind == EXPONENTIAL:
        for i in range(len(gap)):
            out[i] = exp(at(log_mass, i) + level - eta * (gap[i] - floor))
    elif kind == CHI2:
        for i in range(len(gap)):
            u = level - eta * (gap[i] - floor)
            out[i] = at(mass, i) * u / 2 if u > 0 else 0.0
    elif kind == ABNORMAL:
        reach, done = _reach(eta, floor, level), 0
        while done < len(gap):
            start, stop = _next_support(gap, done, reach)
            out[done:start], done = 0.0, stop
            for i in range(np.uint64(start), np.uint64(stop)):
                term = exp(_exponent(ABNORMAL, eta * (gap[i] - floor), level, at(log_mass, i))[0])
                out[i] = term - at(mass, i) if term > at(mass, i) else 0.0
    else:
        for i in range(len(gap)):
            out[i] = exp(_exponent(CARL, eta * (gap[i] - floor), level, 0.0)[0])
