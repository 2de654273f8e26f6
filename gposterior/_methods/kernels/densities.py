"""Each regularizer's density g(λ - η gap) over the nodes: the weights, and their sums at a level.

    EXPONENTIAL  g(u) = exp(u)
    CHI2         g(u) = u₊ / 2
    ABNORMAL     g(u) = exp(u₊² / 2) - 1
    CARL         g(u) = exp(-u² / 2), on the counting measure
    NORMALHEDGE  exp(λ (1 - η gap)₊² - 1), which is no FTRL, but whose λ is found in the same way

Masses enter as logarithms wherever g can be large enough to make up for them.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.simd import (
    PerNode,
    at,
    exp,
    inlined,
    kernel,
    polynomial,
    summing,
    widest_vectors,
)

EXPONENTIAL, CHI2, ABNORMAL, CARL, NORMALHEDGE = range(5)


class Sums(NamedTuple):
    """What one pass finds at a level: enough for a Taylor series in the level.

    The weight of a node is its term, less its base. A sum that a regularizer does not need is 0.
    """

    m0: float
    """The sum of the terms."""
    m1: float
    """Its derivative in the level."""
    m2: float
    m3: float
    """For exponential terms, mₖ is Σ term · sᵏ, where s is the exponent's slope in the level."""
    a0: float
    a1: float
    a2: float
    a3: float
    """As m0 to m3, with each node's part multiplied by its excess loss."""
    base: float
    """The mass of the nodes that have weight, which abNormal's -1 takes from the terms."""
    base_loss: float
    kink: float
    """The mass so near to u = 0, where g is not smooth, that a step might take it across."""
    conjugate: float
    """Σ ν f*(u), where the convex conjugate f* is the integral of g."""


_TILE = 32  # Nodes that are skipped together, which is enough to fill the widest vectors.
_CHUNK = 256  # Nodes that go through a pass's loops together, within the first cache.
_CARL_CUTOFF = 40.0  # exp(-u²/2) is 0 from here on, and an infinite u times 0 would be NaN.

# The coefficients of a rational approximation, for `dawson_ratio`
_DAWSON_NUMERATOR = (
    1.0, 0.06386294981493451, 0.0422574429861154, 0.005349458580313274, 0.0007827903972686207,
    8.236394584075531e-05, 7.5495325928579274e-06, 5.231975491226878e-07, 4.372035350573839e-08,
    7.610192832812477e-10, 1.6534426377669494e-10, -9.88119977208528e-22,
)  # fmt: skip
_DAWSON_DENOMINATOR = (
    1.0, 0.7305296203920476, 0.26261046926349835, 0.06180594523200043, 0.010684819539975202,
    0.0014430597497578311, 0.00015724893829489517, 1.451773835366911e-05, 1.0016075771462747e-06,
    8.65137092571304e-08, 1.35669639357944e-09, 3.3068852419614807e-10,
)  # fmt: skip


@summing
def _exponential_sums(
    gap: Array, row: Array, log_mass: PerNode, eta: float, floor: float, level: float, low: float
) -> Sums:
    widest_vectors()
    m0 = a0 = 0.0
    for i in range(len(gap)):
        w = exp(at(log_mass, i) + level - eta * (gap[i] - floor))
        m0 += w
        a0 += w * (row[i] - low)
    return Sums(
        m0=m0,
        m1=0.0,
        m2=0.0,
        m3=0.0,
        a0=a0,
        a1=0.0,
        a2=0.0,
        a3=0.0,
        base=0.0,
        base_loss=0.0,
        kink=0.0,
        conjugate=0.0,
    )


@summing
def _linear_sums(
    gap: Array,
    row: Array,
    mass: PerNode,
    eta: float,
    floor: float,
    level: float,
    low: float,
    window: float,
) -> Sums:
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
    return Sums(
        m0=m0,
        m1=m1,
        m2=0.0,
        m3=0.0,
        a0=a0,
        a1=a1,
        a2=0.0,
        a3=0.0,
        base=0.0,
        base_loss=0.0,
        kink=kink,
        conjugate=conjugate,
    )


@inlined
def _exponent(kind: int, scaled: float, level: float, log_mass: float) -> tuple[float, float]:
    """The logarithm of a node's exponential term, and its slope in the level."""
    if kind == ABNORMAL:
        u = level - scaled if level > scaled else 0.0
        exponent = log_mass + u * u / 2 if u > 0 else -math.inf
        return exponent, u
    if kind == CARL:
        u = scaled - level if scaled - level < _CARL_CUTOFF else _CARL_CUTOFF
        return -u * u / 2, u
    slope = (1 - scaled) * (1 - scaled) if scaled < 1 else 0.0
    return log_mass - 1 + level * slope, slope


@inlined
def dawson_ratio(y: float) -> float:
    """D(√y)/√y for Dawson's integral D, within 1e-10 of itself on [0, 800]."""
    return polynomial(_DAWSON_NUMERATOR, y) / polynomial(_DAWSON_DENOMINATOR, y)


@inlined
def _has_support(gap: Array, first: int, reach: float) -> bool:
    within = 0
    # Unsigned indices spare numba its check for negative ones, which would stop vectorisation.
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


def _curved_sums(kind: int) -> Callable[..., Sums]:
    """The kernel for one kind whose terms are exp(`_exponent`), with that kind compiled in.

    It takes each chunk through several short loops, since one long one has too few registers.
    """

    @summing
    def sums(
        gap: Array,
        row: Array,
        log_mass: PerNode,
        mass: PerNode,
        eta: float,
        floor: float,
        level: float,
        low: float,
        window: float,
        with_value: bool,
    ) -> Sums:
        widest_vectors()
        m0 = m1 = m2 = m3 = a0 = a1 = a2 = a3 = base = base_loss = kink = conjugate = 0.0
        reach = _reach(eta, floor, level + window)
        start = stop = 0
        terms = np.empty(_CHUNK)
        slopes = np.empty(_CHUNK)
        while start < len(gap):
            if start == stop:
                start, stop = _next_support(gap, stop, reach) if kind == ABNORMAL else (0, len(gap))
            first = np.uint64(start)
            size = np.uint64(min(_CHUNK, stop - start))
            start = min(start + _CHUNK, stop)
            for i in range(size):
                scaled = eta * (gap[first + i] - floor)
                terms[i], u = _exponent(kind, scaled, level, at(log_mass, first + i))
                slopes[i] = u
                if kind == ABNORMAL:  # g = e^(u²/2) - 1: the ones are summed apart.
                    node_mass = at(mass, first + i)
                    active = node_mass if u > 0 else 0.0
                    base += active
                    base_loss += active * (row[first + i] - low)
                    kink += node_mass if abs(level - scaled) < window else 0.0
                    conjugate -= active * u
            for i in range(size):
                terms[i] = exp(terms[i])
            for i in range(size):
                e0 = terms[i]
                u = slopes[i]
                loss = row[first + i] - low
                e1 = e0 * u
                e2 = e1 * u
                e3 = e2 * u
                m0 += e0
                m1 += e1
                m2 += e2
                m3 += e3
                a0 += e0 * loss
                a1 += e1 * loss
                a2 += e2 * loss
                a3 += e3 * loss
            if kind == ABNORMAL and with_value:  # The integral of g from 0 to u
                for i in range(size):
                    u = slopes[i]
                    conjugate += terms[i] * u * dawson_ratio(min(u * u / 2, 800.0))
        return Sums(
            m0=m0,
            m1=m1,
            m2=m2,
            m3=m3,
            a0=a0,
            a1=a1,
            a2=a2,
            a3=a3,
            base=base,
            base_loss=base_loss,
            kink=kink,
            conjugate=conjugate,
        )

    return sums


_abnormal_sums = _curved_sums(ABNORMAL)
_carl_sums = _curved_sums(CARL)
_normalhedge_sums = _curved_sums(NORMALHEDGE)


@kernel
def sums_at(
    gap: Array,
    row: Array,
    log_mass: PerNode,
    mass: PerNode,
    kind: int,
    eta: float,
    floor: float,
    level: float,
    low: float,
    window: float,
    with_value: bool,
) -> Sums:
    """One pass. `window` is the longest step for `kink`, and `with_value` asks for `conjugate`."""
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
    out: Array,
    gap: Array,
    log_mass: PerNode,
    mass: PerNode,
    kind: int,
    eta: float,
    floor: float,
    level: float,
) -> None:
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
        reach = _reach(eta, floor, level)
        done = 0
        while done < len(gap):
            start, stop = _next_support(gap, done, reach)
            out[done:start] = 0.0
            done = stop
            for i in range(np.uint64(start), np.uint64(stop)):
                exponent, _ = _exponent(ABNORMAL, eta * (gap[i] - floor), level, at(log_mass, i))
                term = exp(exponent)
                out[i] = term - at(mass, i) if term > at(mass, i) else 0.0
    else:
        for i in range(len(gap)):
            exponent, _ = _exponent(CARL, eta * (gap[i] - floor), level, 0.0)
            out[i] = exp(exponent)
