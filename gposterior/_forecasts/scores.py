"""A combination against its comparators: their losses, the regret, and its bound.

A comparator is scored on the rows where it has a forecast. Fixed weights q are renormalised over
the experts that are awake. The member's guarantee counts such a row only by the share of q that
is awake, so the rest of the row goes to the realised part of the bound.
"""

import difflib
import math
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core import labelled
from gposterior._core.types import Array
from gposterior._forecasts.bound import divergence_of
from gposterior._forecasts.record import CombinationData
from gposterior._methods.strategy import Strategy

COMBINED = "combined"
MEAN = "mean"
CONVEX = "best convex"
_BLOCK_CELLS = 1_000_000
"""Large tables are scored in blocks of this size, to bound the memory."""
_SUM_TOLERANCE = 1e-6


class Score(NamedTuple):
    """Totals, by series and comparator."""

    rows: Array
    loss: Array
    regret: Array
    guaranteed: Array
    realised: Array

    def picked(self, comparators: Array) -> "Score":
        """One comparator for each series."""
        return Score(*(np.take_along_axis(x, comparators[:, None], axis=1) for x in self))


def _score(
    data: CombinationData, forecasts: Array, asleep: Array | float, divergence: Array
) -> Score:
    """`forecasts` are on the scored rows, and `asleep` is the share of q that each row lacks."""
    rows = data.scored.rows
    terms = data.guarantee.get()
    outcomes = data.outcomes[rows, None]
    paid = data.loss(data.forecast[rows, None], outcomes)
    member_paid = data.loss(data.reference[rows, None], outcomes)
    with np.errstate(invalid="ignore"):  # Log losses and divergences may be infinite.
        losses = data.loss(forecasts, outcomes)
        uncovered = np.where(asleep > 0, asleep * (member_paid - losses), 0.0)
        realised = paid - member_paid + uncovered
        inverse_rate = terms["inverse_rate"][:, None]
        penalty = np.where(inverse_rate == 0, 0.0, divergence * inverse_rate)

    awake = ~np.isnan(forecasts)

    def total_awake(values: Array) -> Array:
        return data.scored.totals(np.where(awake, values, 0.0))

    counts = data.scored.totals(awake)
    nan_if_unproved = math.nan if data.no_bound else 0.0
    return Score(
        rows=counts,
        loss=total_awake(losses),
        regret=total_awake(paid - losses),
        guaranteed=np.where(counts > 0, terms["gap"][:, None] + penalty, nan_if_unproved),
        realised=total_awake(realised) + nan_if_unproved,
    )


def _side_by_side(scores: Iterable[Score]) -> Score:
    return Score(*map(np.hstack, zip(*scores, strict=True)))


def _of_experts(data: CombinationData, experts: Array) -> Score:
    forecasts = data.forecasts[np.ix_(data.scored.rows, experts)]
    divergence = data.guarantee.get()["divergence"][:, None]
    return _score(data, forecasts, asleep=0.0, divergence=divergence)


def _of_every_expert(data: CombinationData) -> Score:
    experts = np.arange(len(data.experts))
    step = max(_BLOCK_CELLS // max(len(data.scored.rows), 1), 1)
    return _side_by_side(_of_experts(data, experts[k : k + step]) for k in experts[::step])


def mixed(data: CombinationData, weights: Array) -> tuple[Array, Array]:
    """On the scored rows: the forecast of each series' weights, and the share that is asleep."""
    rows, edges = data.scored
    series = np.repeat(np.arange(len(weights)), np.diff(edges))
    forecast, asleep = np.empty((2, len(rows)))
    step = max(_BLOCK_CELLS // len(data.experts), 1)
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        values = data.forecasts[rows[block]]
        q = weights[series[block]]
        q_awake = np.where(np.isnan(values), 0.0, q)
        with np.errstate(invalid="ignore"):
            mean = np.nansum(q_awake * values, axis=1) / q_awake.sum(axis=1)
            asleep[block] = (q - q_awake).sum(axis=1) / q.sum(axis=1)
        # Rounding must not take it outside the forecasts, which may all be the same.
        forecast[block] = np.clip(mean, np.fmin.reduce(values, 1), np.fmax.reduce(values, 1))
    return forecast, asleep


def _of_weights(data: CombinationData, weights: Array) -> Score:
    terms = data.guarantee.get()
    weights = weights * terms["seen"]
    # A user's Regularizer is not kept. By convexity no divergence exceeds a single expert's.
    divergence = terms["divergence"].copy()
    if not (data.is_custom or data.no_bound):
        strategy = Strategy(data.method)
        for s, (q, seen) in enumerate(zip(weights, terms["seen"], strict=True)):
            is_even = np.ptp(q[seen]) == 0
            divergence[s] = 0.0 if is_even else divergence_of(strategy, q[seen] / q.sum())
    forecast, asleep = mixed(data, weights)
    return _score(data, forecast[:, None], asleep[:, None], divergence[:, None])


def _row_name(data: CombinationData, name: str) -> str:
    """In brackets, if an expert has taken it."""
    taken = set(data.experts)
    while name in taken:
        name = f"({name})"
    return name


def against(data: CombinationData, comparator: Any) -> Score:
    """The score of what `Combination.regret` takes. An expert's name comes before any other."""
    positions = {name: k for k, name in enumerate(data.experts.tolist())}
    if isinstance(comparator, Hashable) and comparator in positions:
        return _of_experts(data, np.array([positions[comparator]]))
    if not (isinstance(comparator, str) or pd.api.types.is_scalar(comparator)):
        return _of_weights(data, _read_weights(data, comparator))
    if comparator == "best":
        scores = _of_every_expert(data)
        regret = np.where(scores.rows > 0, scores.regret, -math.inf)
        return scores.picked(regret.argmax(axis=1))
    if comparator in (MEAN, _row_name(data, MEAN)):
        return _of_weights(data, np.ones(len(positions)))
    if comparator in ("convex", CONVEX, _row_name(data, CONVEX)):
        return _of_weights(data, data.convex.get())
    names = [x for x in positions if isinstance(x, str)]
    close = difflib.get_close_matches(str(comparator), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise ValueError(
        f"against must be an expert, 'best', 'mean', 'convex' or weights, not {comparator!r}.{hint}"
    )


def _read_weights(data: CombinationData, given: Any) -> Array:
    given = labelled.as_series(given)
    is_part = isinstance(given, pd.Series) and len(given) < len(data.experts)
    if is_part and given.index.is_unique and given.index.isin(data.experts).all():
        given = given.reindex(data.experts, fill_value=0.0)
    weights = labelled.vector(given, data.experts, "against").astype(float)
    if weights.shape != (len(data.experts),):
        raise ValueError(
            f"against must have {len(data.experts):,} weights, one an expert, not {weights.shape}."
        )
    if not (weights.min() >= 0 and abs(weights.sum() - 1) < _SUM_TOLERANCE):
        raise ValueError(
            "The weights in against must be non-negative and sum to 1. They run from "
            f"{weights.min():.4g} and sum to {weights.sum():.6g}."
        )
    return weights


def bound(data: CombinationData, score: Score) -> float:
    if data.no_bound:
        return math.nan
    return float(score.guaranteed.sum() + score.realised.sum())


def table(data: CombinationData, with_convex: bool = True) -> pd.DataFrame:
    """What `Combination.table` describes."""
    comparators = [_row_name(data, MEAN)]
    if with_convex:
        comparators.append(_row_name(data, CONVEX))
    combined = data.forecast[data.scored.rows, None]
    scores = _side_by_side(
        [
            _score(data, combined, asleep=0.0, divergence=np.zeros(1)),
            *(against(data, name) for name in comparators),
            _of_every_expert(data),
        ]
    )
    totals = Score(*(x.sum(axis=0) for x in scores))

    names = [_row_name(data, COMBINED), *comparators, *data.experts.tolist()]
    frame = pd.DataFrame({"rows": totals.rows.astype(int)}, pd.Index(names, tupleize_cols=False))
    frame["loss"] = totals.loss / frame["rows"].where(frame["rows"] > 0)
    if data.loss.name == "squared":
        frame["rmse"] = np.sqrt(frame["loss"])
    frame["regret"] = totals.regret
    frame["bound"] = totals.guaranteed + totals.realised
    frame["guaranteed"] = totals.guaranteed
    frame["realised"] = totals.realised
    # The combination has no bound against itself.
    unbounded_rows = slice(None) if data.no_bound else 0
    frame.iloc[unbounded_rows, -3:] = math.nan
    return frame
