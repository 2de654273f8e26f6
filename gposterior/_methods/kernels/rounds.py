"""Many rounds of FTRL in one call, so that threads do not wait for Python between the passes."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.passes import add_row
from gposterior._core.vectors.simd import PerNode, kernel
from gposterior._methods.kernels.densities import EXPONENTIAL, fill
from gposterior._methods.kernels.ftrl import from_weights, search
from gposterior._methods.kernels.scores import ScoreFields, score_round

WIDEST_ROW = 1e100
"""Beyond this range of a round's losses, the solver's sums would overflow."""
STALLED = 1e-300
"""Stands for a rate of zero, which times an infinite loss would be NaN."""


class FtrlState(NamedTuple):
    """What the rounds change, beside the gaps. The names are the player's own."""

    rounds: int
    floor: float
    offset: float
    mixability_gap: float
    anchor: float
    anchor_gap: float
    drift: float


LevelPrediction: TypeAlias = tuple[float, float, float]
"""Anchor, anchor gap and drift: the next level is about anchor + η anchor_gap + drift.

Since λ = u + η gap at every node, it is also so for their means under ν g′(u), which are the anchor
and the anchor gap. The mean of u changes slowly. The drift is what the last prediction missed by.
"""


def next_prediction(
    previous: LevelPrediction,
    kind: int,
    level: float,
    mean_u: float,
    eta: float,
    added_gap: float,
    updates_drift: bool,
    rounds: int,
) -> LevelPrediction:
    """From a solved level, and the mean growth of the gaps since it was solved."""
    anchor, anchor_gap, drift = previous
    if kind == EXPONENTIAL:
        return mean_u, anchor_gap, drift
    if updates_drift:
        drift = level - (anchor + eta * anchor_gap) if rounds > 1 else 0.0
    return mean_u, (level - mean_u) / eta + added_gap, drift


# From Python, a call to this costs more than the arithmetic.
_next_prediction = kernel(next_prediction)


@kernel
def _predicted_level(prediction: LevelPrediction, eta: float, with_drift: bool) -> float:
    anchor, anchor_gap, drift = prediction
    return anchor + eta * anchor_gap + (drift if with_drift else 0.0)


@kernel
def play(
    gap: Array,
    log_mass: PerNode,
    mass: PerNode,
    kind: int,
    kappa: float,
    eta: float,
    state: FtrlState,
    losses: Array,
    extremes: Array,
    paid: Array,
    scores: ScoreFields,
) -> FtrlState:
    """As `CompiledFtrl.pay` and `absorb`. It stops before a round that needs their other cases.

    An `eta` of NaN is the adaptive rate. The `scores` are filled in, if they have rows.
    """
    rounds = state.rounds
    floor = state.floor
    offset = state.offset
    mixability_gap = state.mixability_gap
    prediction = (state.anchor, state.anchor_gap, state.drift)
    adaptive = math.isnan(eta)
    is_scored = len(scores[0]) > 0
    weights = np.empty(len(gap) if is_scored else 0)
    for t in range(len(losses)):
        row = losses[t]
        low, high = extremes[t, 0], extremes[t, 1]
        if adaptive:
            eta = max(kappa / mixability_gap, STALLED)
        if not high - low < WIDEST_ROW or eta == math.inf:
            break

        # Find the weights, and what they pay.
        guess = _predicted_level(prediction, eta, with_drift=not adaptive)
        level = math.nan
        if is_scored and kind == EXPONENTIAL:  # Any level gives these weights, up to a constant.
            fill(weights, gap, log_mass, mass, kind, eta, floor, guess)
            level, excess, mean_u, mean_excess, value = from_weights(weights, row, guess, low)
        if math.isnan(level):
            level, excess, mean_u, mean_excess, value = search(
                gap, row, log_mass, mass, kind, eta, floor, guess, low, adaptive
            )
            if not math.isfinite(mean_u):
                break
            if is_scored:
                fill(weights, gap, log_mass, mass, kind, eta, floor, level)
        if is_scored:
            score_round(t, weights, eta, *scores)
        paid[t] = low + excess

        # Take in the losses.
        floor = add_row(gap, row, low, floor)
        offset += low + floor
        rounds += 1
        added_gap = mean_excess - floor
        prediction = _next_prediction(
            prediction, kind, level, mean_u, eta, added_gap, not adaptive, rounds
        )

        if adaptive:  # Its gap needs the problem's value after the round, at the same rate.
            guess = _predicted_level(prediction, eta, with_drift=True)
            level, _, mean_u, _, value_after = search(
                gap, row, log_mass, mass, kind, eta, floor, guess, low, adaptive
            )
            if math.isfinite(mean_u):
                prediction = _next_prediction(
                    prediction, kind, level, mean_u, eta, 0.0, True, rounds
                )
            round_gap = excess - floor - (value_after - value) / eta
            mixability_gap += round_gap if round_gap > 0 else 0.0
    anchor, anchor_gap, drift = prediction
    return FtrlState(
        rounds=rounds,
        floor=floor,
        offset=offset,
        mixability_gap=mixability_gap,
        anchor=anchor,
        anchor_gap=anchor_gap,
        drift=drift,
    )
