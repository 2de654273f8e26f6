"""χ² weights for combining forecasts, solved exactly, and the gaps that bound their regret."""

import math

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.simd import kernel, summing, widest_vectors
from gposterior._methods.kernels.linearised import linearise, read_forecasts
from gposterior._methods.kernels.vectors import behind, blend, dot, scale, sum_of, variance_of

RATE_CONSTANT = math.sqrt(2)


@summing
def _moments_below(gap: Array, mass: Array, level: float) -> tuple[float, float]:
    """Σ ν and Σ ν gap, over the experts whose gap is below the level."""
    widest_vectors()
    total = moment = 0.0
    for k in range(len(gap)):
        mass_below = mass[k] if gap[k] < level else 0.0
        total += mass_below
        moment += mass_below * gap[k]
    return total, moment


@kernel
def chi2_weights(out: Array, totals: Array, mass: Array, inverse_rate: float) -> None:
    """w ∝ ν (τ - L)₊, where E_ν (τ - L)₊ = 2/η. The masses need not sum to 1.

    That sum is convex and piecewise linear in τ, so Newton's method from above ends exactly
    (Michelot, 1986). It takes no first guess, so the weights depend on the state alone.
    """
    widest_vectors()
    if inverse_rate == 0:
        scale(out, mass, 1 / sum_of(mass))
        return
    behind(out, totals, mass)
    total, moment = _moments_below(out, mass, math.inf)
    target = 2 * inverse_rate * total
    level = (target + moment) / total
    while True:
        total, moment = _moments_below(out, mass, level)
        next_level = (target + moment) / total
        if not next_level < level:
            break
        level = next_level
    factor = 1 / target
    for k in range(len(out)):
        out[k] = mass[k] * factor * (level - out[k]) if out[k] < level else 0.0


@kernel
def adapted_prior(mass: Array, awake: Array, squares: Array, rounds: Array) -> None:
    """ν ∝ 1 / an expert's mean squared loss, counting one more round at the mean of all."""
    widest_vectors()
    total = sum_of(squares)
    precision = sum_of(rounds) / total if total > 1e-280 else 0.0
    for k in range(len(mass)):
        mass[k] = awake[k] * (rounds[k] + 1) / (squares[k] * precision + 1)


@kernel
def add_squares(squares: Array, rounds: Array, decay: float, row: Array, awake: Array) -> None:
    """Update the discounted sums from which `adapted_prior` takes its means."""
    widest_vectors()
    for k in range(len(row)):
        squares[k] = decay * squares[k] + row[k] * row[k]
        rounds[k] = decay * rounds[k] + awake[k]


@kernel
def _chi2_minimum(totals: Array, mass: Array, inverse_rate: float, weights: Array) -> float:
    """Φ, the least E L + χ²/η, under equal masses."""
    if inverse_rate == 0:
        return behind(weights, totals, mass)
    chi2_weights(weights, totals, mass, inverse_rate)
    return dot(weights, totals) + (sum_of(mass) * dot(weights, weights) - 1) * inverse_rate


@kernel
def chi2_gaps(
    forecasts: Array, rows: Array, edges: Array, seen: Array, references: Array, slopes: Array
) -> tuple[Array, Array]:
    """For each series, Σ δ and the last 1/η of χ² over all the experts `seen` in it."""
    gaps = np.zeros(len(seen))
    inverse_rates = np.zeros(len(seen))
    experts = forecasts.shape[1]
    values = np.empty(experts)
    awake = np.empty(experts)
    losses = np.empty(experts)
    mass = np.empty(experts)
    totals = np.empty(experts)
    weights = np.empty(experts)
    for s in range(len(seen)):
        for k in range(experts):
            mass[k] = seen[s, k]
            totals[k] = 0.0
        variance = 0.0
        for row in rows[edges[s] : edges[s + 1]]:
            read_forecasts(forecasts[row], values, awake)
            linearise(losses, values, awake, references[row], slopes[row])
            before = _chi2_minimum(totals, mass, inverse_rates[s], weights)
            blend(totals, 1.0, losses, 1.0)
            gaps[s] += before - _chi2_minimum(totals, mass, inverse_rates[s], weights)
            variance += variance_of(losses, mass)
            inverse_rates[s] = math.sqrt(variance) / RATE_CONSTANT
    return gaps, inverse_rates
