"""The rounds of an ensemble of forecast combiners.

Each member weighs the experts and makes a forecast. A top step then gives each member a share, as
if the members were experts. Once the outcome is known, both levels add up their linearised losses.

`play` is written once. It runs compiled when the members are `Chi2Members`, and in Python when they
are `PlayerMembers`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba.extending import overload, register_jitable

from gposterior._core.types import Array
from gposterior._core.vectors.simd import kernel
from gposterior._forecasts.members import PlayerMembers
from gposterior._forecasts.schedule import Schedule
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
_python_or_compiled = register_jitable(**_OPTIONS)

# Where χ² members keep Σ ℓ, Σ ℓ² and the number of rounds awake in `sums`, and V in `scalars`
_TOTALS, _SQUARES, _ROUNDS_AWAKE = range(3)
_VARIANCE = 0
# The last two entries of `top`
_TOP_VARIANCE = -2
_TOP_ROUNDS = -1


class Chi2Members(NamedTuple):
    """Members that play χ² at the rate √(2/V)."""

    discounts: Array
    adapts_prior: Array


Members: TypeAlias = Chi2Members | PlayerMembers


class EnsembleState(NamedTuple):
    """All that an ensemble has learned. The names of the fields are keys of a saved Combiner."""

    sums: Array
    """Members by quantities by experts."""
    scalars: Array
    """Members by quantities."""
    top: Array
    """The step that combines the members: each one's Σ ℓ, then V and the number of rounds."""

    @property
    def rounds(self) -> float:
        return self.top[_TOP_ROUNDS]

    def widened(self, experts: int) -> "EnsembleState":
        """With room for experts that have not been seen, whose sums are all 0."""
        added = experts - self.sums.shape[2]
        return self._replace(sums=np.pad(self.sums, ((0, 0), (0, 0), (0, added))))


class Played(NamedTuple):
    """What the ensemble said for each row of a table."""

    forecast: Array
    weights: Array
    issued: Array
    """The members' forecasts."""
    reference: Array
    """The first member's forecast, had there been no delay. NaN where a row taught nothing."""
    slopes: Array
    """ℓ′ at that forecast."""

    @classmethod
    def empty(cls, rows: int, experts: int, members: int) -> "Played":
        return cls(
            forecast=np.full(rows, math.nan),
            weights=np.zeros((rows, experts)),
            issued=np.empty((rows, members)),
            reference=np.full(rows, math.nan),
            slopes=np.full(rows, math.nan),
        )


class Workspace(NamedTuple):
    """Scratch space for one row. The plain mean, if it is a member, is the last."""

    values: Array
    """The experts' forecasts."""
    awake: Array
    """1 for an expert that has a forecast, and 0 for one that has none."""
    losses: Array
    """The experts' linearised losses, for one member at a time."""
    prior: Array
    """Members by experts, as `weights` is."""
    weights: Array
    forecasts: Array
    """The members' forecasts."""
    ones: Array
    """The top step's prior, and its `awake`."""
    shares: Array
    """The top step's weights."""
    top_losses: Array

    @classmethod
    def of(cls, members: int, experts: int) -> "Workspace":
        return cls(
            values=np.empty(experts),
            awake=np.empty(experts),
            losses=np.empty(experts),
            prior=np.empty((members, experts)),
            weights=np.empty((members, experts)),
            forecasts=np.empty(members),
            ones=np.ones(members),
            shares=np.empty(members),
            top_losses=np.empty(members),
        )


# `_weigh` and `_absorb` are the two steps that differ by method. Python calls the plain function,
# and compiled code gets its overload.


def _weigh(members: Any, m: int, sums: Array, scalars: Array, work: Workspace) -> None:
    """Put member m's weights in `work.weights`."""
    members.weigh(sums[m], scalars[m], work.awake > 0, work.weights[m])


@overload(_weigh, _OPTIONS, strict=False)
def _weigh_chi2(members: Any, m: Any, sums: Any, scalars: Any, work: Any) -> Callable[..., None]:
    def weigh(members: Chi2Members, m: int, sums: Array, scalars: Array, work: Workspace) -> None:
        variance = scalars[m, _VARIANCE]
        if members.adapts_prior[m] and variance > 0:
            adapted_prior(work.prior[m], work.awake, sums[m, _SQUARES], sums[m, _ROUNDS_AWAKE])
        else:
            scale(work.prior[m], work.awake, 1.0)
        inverse_rate = math.sqrt(variance) / RATE_CONSTANT
        chi2_weights(work.weights[m], sums[m, _TOTALS], work.prior[m], inverse_rate)

    return weigh


def _absorb(members: Any, m: int, sums: Array, scalars: Array, work: Workspace) -> None:
    """Discount member m's sums, and add `work.losses` to them."""
    members.absorb(m, sums[m], scalars[m], work.awake > 0, work.losses)


@overload(_absorb, _OPTIONS, strict=False)
def _absorb_chi2(members: Any, m: Any, sums: Any, scalars: Any, work: Any) -> Callable[..., None]:
    def absorb(members: Chi2Members, m: int, sums: Array, scalars: Array, work: Workspace) -> None:
        variance = scalars[m, _VARIANCE]
        discount = members.discounts[m] if variance > _TINY else 1.0
        squared = discount * discount
        blend(sums[m, _TOTALS], discount, work.losses, 1.0)
        scalars[m, _VARIANCE] = squared * variance + variance_of(work.losses, work.prior[m])
        if members.adapts_prior[m]:
            add_squares(sums[m, _SQUARES], sums[m, _ROUNDS_AWAKE], squared, work.losses, work.awake)

    return absorb


@kernel
def _share(top: Array, ones: Array, shares: Array) -> None:
    """χ² over the members. c = √(2χ²) gives the least bound against a single one."""
    size = len(shares)
    inverse_rate = math.sqrt(top[_TOP_VARIANCE] / (2 * (size - 1))) if size > 1 else 0.0
    chi2_weights(shares, top[:size], ones, inverse_rate)


@_python_or_compiled
def _consult(
    members: Members,
    loss: int,
    state: EnsembleState,
    work: Workspace,
    count: int,
    low: float,
    high: float,
) -> None:
    """Each member's weights, forecast and share, for the row in `work`.

    `count` experts are awake in that row, and their forecasts run from `low` to `high`.
    """
    # Sparse weights could rest on an expert that is certain and wrong, at an infinite log loss.
    uniform_part = 1 / (state.top[_TOP_ROUNDS] + 1) if loss == LOG else 0.0
    for m in range(len(work.forecasts)):
        is_plain_mean = m == len(state.sums)
        if is_plain_mean:
            scale(work.weights[m], work.awake, 1 / count)
        else:
            _weigh(members, m, state.sums, state.scalars, work)
            if uniform_part:
                blend(work.weights[m], 1 - uniform_part, work.awake, uniform_part / count)
        work.forecasts[m] = min(max(dot(work.weights[m], work.values), low), high)
    _share(state.top, work.ones, work.shares)


@_python_or_compiled
def _issue(
    members: Members,
    loss: int,
    state: EnsembleState,
    work: Workspace,
    forecasts: Array,
    weights: Array,
) -> tuple[float, float, float]:
    """The combined forecast, and the least and greatest of the experts'."""
    count, low, high = read_forecasts(forecasts, work.values, work.awake)
    weights.fill(0.0)
    if count == 0:
        work.forecasts.fill(math.nan)
        return math.nan, low, high
    _consult(members, loss, state, work, count, low, high)
    for m in range(len(work.shares)):
        if work.shares[m] > 0:
            blend(weights, 1.0, work.weights[m], work.shares[m])
    least, most = ends(work.forecasts)
    combined = min(max(dot(work.shares, work.forecasts), least), most)
    return combined, low, high


@_python_or_compiled
def _teach(
    members: Members,
    loss: int,
    level: float,
    state: EnsembleState,
    work: Workspace,
    low: float,
    high: float,
    issued: Array,
    outcome: float,
) -> float:
    """Take in the outcome of the row in `work`. Returns the slope that the first member met."""
    magnitude = max(abs(low), abs(high))
    first_slope = 0.0
    for m in range(len(state.sums)):
        forecast = work.forecasts[m]
        slope = 0.0
        if high - low > ROUNDING * magnitude:
            # The member that the bound starts from must learn at its exact forecast.
            if m > 0 or members.discounts[m] < 1:
                forecast = rounded_forecast(loss, forecast, outcome, low, high)
            slope = loss_slope(loss, level, forecast, outcome, magnitude)
        linearise(work.losses, work.values, work.awake, forecast, slope)
        _absorb(members, m, state.sums, state.scalars, work)
        if m == 0:
            first_slope = slope

    # Members are judged on what they issued: the fastest to forget is the worst when stale.
    least, most = ends(issued)
    if most - least > ROUNDING * magnitude:
        combined = rounded_forecast(loss, dot(work.shares, issued), outcome, low, high)
        slope = loss_slope(loss, level, combined, outcome, magnitude)
        linearise(work.top_losses, issued, work.ones, combined, slope)
        blend(state.top[: len(issued)], 1.0, work.top_losses, 1.0)
        state.top[_TOP_VARIANCE] += variance_of(work.top_losses, work.ones)
    state.top[_TOP_ROUNDS] += 1
    return first_slope


def play(
    members: Members,
    loss: int,
    levels: Array,
    state: EnsembleState,
    work: Workspace,
    forecasts: Array,
    outcomes: Array,
    schedule: Schedule,
    played: Played,
) -> None:
    """Take the steps, and fill in `played`. The first sequence starts at `state`."""
    for s in range(len(schedule.edges) - 1):
        if s:
            state.sums[:] = 0.0
            state.scalars[:] = 0.0
            state.top[:] = 0.0
        row_in_work = -1
        low = high = math.nan
        for step in range(schedule.edges[s], schedule.edges[s + 1]):
            row = schedule.rows[step]
            issued = played.issued[row]
            if not schedule.learns[step]:
                played.forecast[row], low, high = _issue(
                    members, loss, state, work, forecasts[row], played.weights[row]
                )
                scale(issued, work.forecasts, 1.0)
                row_in_work = row
                continue
            outcome = outcomes[row]
            if math.isnan(outcome) or math.isnan(issued[0]):
                continue
            if row != row_in_work:
                # A member learns from the forecast that it would make now: stale gradients
                # oscillate.
                count, low, high = read_forecasts(forecasts[row], work.values, work.awake)
                _consult(members, loss, state, work, count, low, high)
            played.slopes[row] = _teach(
                members, loss, levels[row], state, work, low, high, issued, outcome
            )
            played.reference[row] = work.forecasts[0]
            row_in_work = -1


compiled_play = kernel(play)
