"""Many rounds of FTRL in one call, so that threads do not wait for Python between the passes."""

import math
from typing import Any, NamedTuple

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.passes import add_row
from gposterior._core.vectors.simd import kernel
from gposterior._methods.kernels.densities import EXPONENTIAL, fill
from gposterior._methods.kernels.ftrl import from_weights, search
from gposterior._methods.kernels.scores import score_round

WIDEST_ROW = 1e100
"""Beyond this range of a round's losses, the solver's sums would overflow."""
STALLED = 1e-300
"""Stands for a rate of zero, which times an infinite loss would be NaN."""


class State(NamedTuple):
    """What the rounds change, beside the gaps. The names are the player's own."""

    rounds: int
    floor: float
    offset: float
    mixability_gap: float
    anchor: float
    anchor_gap: float
    drift: float


Prediction = tuple[float, float, float]
"""Anchor, anchor gap and drift: the next level is about anchor + η anchor_gap + drift."""


def anchored(
    old: Prediction, kind: int, level: float, mean_u: float, eta: float, added: float,
    drifted: bool, rounds: int,
) -> Prediction:  # fmt: skip
    anchor, anchor_gap, drift = old
    if kind == EXPONENTIAL:
        return mean_u, anchor_gap, drift
    if drifted:
        drift = level - (anchor + eta * anchor_gap) if rounds > 1 else 0.0
    return mean_u, (level - mean_u) / eta + added, drift


_anchored = kernel(anchored)  # From Python, a call to this costs more than the arithmetic.


@kernel
def play(
    gap: Array, log_mass: Any, mass: Any, kind: int, kappa: float, eta: float, state: State,
    losses: Array, extremes: Array, paid: Array, scores: Any,
) -> State:  # fmt: skip
    """As `CompiledFtrl.pay` and `absorb`. It stops before a round that needs their other cases.

    An `eta` of NaN is the adaptive rate. The `scores` are filled in, if they have rows.
    """
    rounds, floor, offset = state.rounds, state.floor, state.offset
    known, mixability_gap = (state.anchor, state.anchor_gap, state.drift), state.mixability_gap
    adaptive, weights = math.isnan(eta), np.empty(len(gap) if len(scores[0]) else 0)
    for t in range(len(losses)):
        row, low = losses[t], extremes[t, 0]
        if adaptive:
            eta = max(kappa / mixability_gap, STALLED)
        if not extremes[t, 1] - low < WIDEST_ROW or eta == math.inf:
            break
        guess = known[0] + eta * known[1] + (0.0 if adaptive else known[2])
        level = math.nan
        if len(weights) and kind == EXPONENTIAL:  # Any level gives these weights, up to a constant.
            fill(weights, gap, log_mass, mass, kind, eta, floor, guess)
            level, excess, mean_u, mean_excess, value = from_weights(weights, row, guess, low)
        if math.isnan(level):
            level, excess, mean_u, mean_excess, value = search(
                gap, row, log_mass, mass, kind, eta, floor, guess, low, adaptive
            )
            if not math.isfinite(mean_u):
                break
            if len(weights):
                fill(weights, gap, log_mass, mass, kind, eta, floor, level)
        if len(weights):
            score_round(t, weights, eta, *scores)
        floor = add_row(gap, row, low, floor)
        offset += low + floor
        rounds, paid[t] = rounds + 1, low + excess
        added = mean_excess - floor
        known = _anchored(known, kind, level, mean_u, eta, added, not adaptive, rounds)
        if adaptive:
            guess = known[0] + eta * known[1] + known[2]
            level, _, mean_u, _, after = search(
                gap, row, log_mass, mass, kind, eta, floor, guess, low, adaptive
            )
            if math.isfinite(mean_u):
                known = _anchored(known, kind, level, mean_u, eta, 0.0, True, rounds)
            shortfall = excess - floor - (after - value) / eta
            mixability_gap += shortfall if shortfall > 0 else 0.0
    return State(rounds, floor, offset, mixability_gap, known[0], known[1], known[2])
