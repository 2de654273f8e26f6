"""The rounds of an ensemble of forecast combiners.

`issue`, `learn` and `play` are written once. They run compiled when the members are a `Chi2`, and
in Python when they are any other object with the methods `weigh` and `absorb`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable

from gposterior._core.types import Array
from gposterior._core.vectors.simd import kernel
from gposterior._methods.kernels.chi2 import RATE_CONSTANT, adapted_prior, add_squares, chi2_weights
from gposterior._methods.kernels.linearised import (
    LOG,
    ROUNDING,
    linearise,
    loss_slope,
    read_forecasts,
    rounded_forecast,
)
from gposterior._methods.kernels.vectors import blend, dot, ends, scale, variance_of

_TINY = 1e-250
"""Sums this small are discounted no further, or a long run of ties would make them underflow."""

# These allocate nothing, and counting references to each view would take most of their time.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_shared = register_jitable(**_OPTIONS)


class Chi2(NamedTuple):
    """Members that play χ² at the rate √(2/V)."""

    discounts: Array
    adapts_prior: Array


class State(NamedTuple):
    sums: Array
    """Members by quantities by experts. χ² keeps Σ ℓ, Σ ℓ² and the number of rounds awake."""
    scalars: Array
    """Members by quantities. χ² keeps V."""
    top: Array
    """The step that combines the members: each one's Σ ℓ, then V and the number of rounds."""


class Work(NamedTuple):
    """Scratch space. The plain mean, if it is a member, is the last."""

    values: Array
    awake: Array
    row: Array
    mass: Array
    weights: Array
    forecasts: Array
    ones: Array
    shares: Array
    top_row: Array


@register_jitable
def workspace(members: int, experts: int) -> Work:
    return Work(
        np.empty(experts), np.empty(experts), np.empty(experts), np.empty((members, experts)),
        np.empty((members, experts)), np.empty(members), np.ones(members), np.empty(members),
        np.empty(members),
    )  # fmt: skip


def _weigh(members: Any, m: int, sums: Array, scalars: Array, work: Work) -> None:
    members.weigh(m, sums[m], scalars[m], work.awake > 0, work.weights[m])


@overload(_weigh, _OPTIONS, strict=False)
def _weigh_chi2(members: Any, m: Any, sums: Any, scalars: Any, work: Any) -> Any:
    def weigh(members: Any, m: Any, sums: Any, scalars: Any, work: Any) -> None:
        if members.adapts_prior[m] and scalars[m, 0] > 0:
            adapted_prior(work.mass[m], work.awake, sums[m, 1], sums[m, 2])
        else:
            scale(work.mass[m], work.awake, 1.0)
        chi2_weights(
            work.weights[m], sums[m, 0], work.mass[m], math.sqrt(scalars[m, 0]) / RATE_CONSTANT
        )

    return weigh


def _absorb(members: Any, m: int, sums: Array, scalars: Array, work: Work) -> None:
    members.absorb(m, sums[m], scalars[m], work.awake > 0, work.row)


@overload(_absorb, _OPTIONS, strict=False)
def _absorb_chi2(members: Any, m: Any, sums: Any, scalars: Any, work: Any) -> Any:
    def absorb(members: Any, m: Any, sums: Any, scalars: Any, work: Any) -> None:
        kept = members.discounts[m] if scalars[m, 0] > _TINY else 1.0
        blend(sums[m, 0], kept, work.row, 1.0)
        scalars[m, 0] = kept * kept * scalars[m, 0] + variance_of(work.row, work.mass[m])
        if members.adapts_prior[m]:
            add_squares(sums[m, 1], sums[m, 2], kept * kept, work.row, work.awake)

    return absorb


@_shared
def _consult(
    members: Any, loss: int, state: State, work: Work, count: int, low: float, high: float
) -> None:
    """Each member's weights and forecast, for the row that was read."""
    # Sparse weights could rest on an expert that is certain and wrong, at an infinite log loss.
    even = 1 / (state.top[-1] + 1) if loss == LOG else 0.0
    for m in range(len(work.forecasts)):
        if m == len(state.sums):
            scale(work.weights[m], work.awake, 1 / count)
        else:
            _weigh(members, m, state.sums, state.scalars, work)
            if even:
                blend(work.weights[m], 1 - even, work.awake, even / count)
        work.forecasts[m] = min(max(dot(work.weights[m], work.values), low), high)


@kernel
def _share(top: Array, ones: Array, shares: Array) -> None:
    """χ² over the members. c = √(2χ²) gives the least bound against a single one."""
    size = len(shares)
    inverse_rate = math.sqrt(top[size] / (2 * (size - 1))) if size > 1 else 0.0
    chi2_weights(shares, top[:size], ones, inverse_rate)


@_shared
def _issue(
    members: Any, loss: int, state: State, work: Work, forecasts: Array, weights: Array
) -> tuple[float, float, float]:
    count, low, high = read_forecasts(forecasts, work.values, work.awake)
    weights.fill(0.0)
    if count == 0:
        work.forecasts.fill(math.nan)
        return math.nan, low, high
    _consult(members, loss, state, work, count, low, high)
    _share(state.top, work.ones, work.shares)
    for m in range(len(work.shares)):
        if work.shares[m] > 0:
            blend(weights, 1.0, work.weights[m], work.shares[m])
    least, most = ends(work.forecasts)
    return min(max(dot(work.shares, work.forecasts), least), most), low, high


@_shared
def _teach(
    members: Any, loss: int, level: float, state: State, work: Work, low: float, high: float,
    issued: Array, outcome: float,
) -> float:  # fmt: skip
    """Take in the outcome of the row in `work`. Returns the slope that the first member met."""
    size, first = max(abs(low), abs(high)), 0.0
    for m in range(len(state.sums)):
        forecast, slope = work.forecasts[m], 0.0
        if high - low > ROUNDING * size:
            if m > 0 or members.discounts[m] < 1:
                forecast = rounded_forecast(loss, forecast, outcome, low, high)
            slope = loss_slope(loss, level, forecast, outcome, size)
        linearise(work.row, work.values, work.awake, forecast, slope)
        _absorb(members, m, state.sums, state.scalars, work)
        first = slope if m == 0 else first

    # Members are judged on what they issued: the fastest to forget is the worst when stale.
    least, most = ends(issued)
    if most - least > ROUNDING * size:
        combined = rounded_forecast(loss, dot(work.shares, issued), outcome, low, high)
        slope = loss_slope(loss, level, combined, outcome, size)
        linearise(work.top_row, issued, work.ones, combined, slope)
        blend(state.top[: len(issued)], 1.0, work.top_row, 1.0)
        state.top[-2] += variance_of(work.top_row, work.ones)
    state.top[-1] += 1
    return first


def issue(
    members: Any, loss: int, state: State, work: Work, forecasts: Array, weights: Array
) -> float:
    """The combined forecast. Its weights go to `weights`, and the members' forecasts to `work`."""
    return _issue(members, loss, state, work, forecasts, weights)[0]


@_shared
def _learn(
    members: Any, loss: int, level: float, state: State, work: Work, forecasts: Array,
    issued: Array, outcome: float,
) -> float:  # fmt: skip
    # A member learns from the forecast that it would make now: stale gradients oscillate.
    count, low, high = read_forecasts(forecasts, work.values, work.awake)
    _consult(members, loss, state, work, count, low, high)
    _share(state.top, work.ones, work.shares)
    return _teach(members, loss, level, state, work, low, high, issued, outcome)


def learn(
    members: Any, loss: int, level: float, state: State, work: Work, forecasts: Array,
    issued: Array, outcome: float,
) -> None:  # fmt: skip
    """Take in a row's outcome, given the forecasts that the members `issued` for it."""
    _learn(members, loss, level, state, work, forecasts, issued, outcome)


def play(
    members: Any, loss: int, level: float, state: State, work: Work, forecasts: Array,
    outcomes: Array, order: Array, edges: Array, delay: int, issued: Array, weights: Array,
    out: Array,
) -> None:  # fmt: skip
    """Play each series from the start. Series s is the rows `order[edges[s]:edges[s + 1]]`.

    A row of `out` gets the combined forecast, then the forecast from which the first member
    learned and the slope there. `issued` has room for `delay` rows of the members' forecasts.
    """
    for s in range(len(edges) - 1):
        state.sums[:], state.scalars[:], state.top[:] = 0.0, 0.0, 0.0
        start, size = edges[s], edges[s + 1] - edges[s]
        lag = min(delay, size) - 1
        for t in range(size + lag):
            low = high = math.nan
            if t < size:
                row = order[start + t]
                out[row, 0], low, high = _issue(
                    members, loss, state, work, forecasts[row], weights[row]
                )
                for m in range(len(work.forecasts)):
                    issued[t % (lag + 1), m] = work.forecasts[m]
            if t < lag:
                continue
            row, past = order[start + t - lag], issued[(t - lag) % (lag + 1)]
            outcome = outcomes[row]
            if math.isnan(outcome) or math.isnan(past[0]):
                out[row, 1] = out[row, 2] = math.nan
                continue
            if lag:
                slope = _learn(members, loss, level, state, work, forecasts[row], past, outcome)
            else:
                slope = _teach(members, loss, level, state, work, low, high, past, outcome)
            out[row, 1], out[row, 2] = work.forecasts[0], slope


compiled_issue, compiled_learn, compiled_play = kernel(issue), kernel(learn), kernel(play)
