"""The forecasts that a combination is compared with.

Fixed weights q are renormalised in each row over the experts that have a forecast. The member's
guarantee knows only the sound forecasts, and counts a row by the share of q that they hold.
"""

import difflib
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core import labelled
from gposterior._core.types import Array
from gposterior._forecasts.record import CombinationData
from gposterior._forecasts.scoring.bound import divergence_of
from gposterior._methods.strategy import Strategy

COMBINED = "combined"
MEAN = "mean"
CONVEX = "best convex"
MEDIAN = "median"
_BLOCK_CELLS = 1_000_000
"""Large tables are scored in blocks of this size, to bound the memory."""
_SUM_TOLERANCE = 1e-6


class Comparators(NamedTuple):
    """Scored rows by comparators, except for `divergence`."""

    forecasts: Array
    guaranteed: Array
    """The forecasts that the guarantee is about."""
    share: Array
    """Of each row, which the guarantee counts."""
    divergence: Array
    """Sequences by comparators."""


def combined(data: CombinationData) -> Comparators:
    forecasts = data.forecast[data.scored.rows, None]
    return Comparators(
        forecasts=forecasts, guaranteed=forecasts, share=np.zeros((1, 1)), divergence=np.zeros(1)
    )


def experts(data: CombinationData, positions: Array) -> Comparators:
    cells = np.ix_(data.scored.rows, positions)
    sound = data.sound[cells]
    return Comparators(
        forecasts=data.forecasts[cells],
        guaranteed=sound,
        share=~np.isnan(sound),
        divergence=data.guarantee.get()["divergence"][:, None],
    )


def every_expert(data: CombinationData) -> Iterator[Comparators]:
    positions = np.arange(len(data.experts))
    step = max(_BLOCK_CELLS // max(len(data.scored.rows), 1), 1)
    return (experts(data, positions[k : k + step]) for k in positions[::step])


def _mixed(data: CombinationData, forecasts: Array, weights: Array) -> tuple[Array, Array]:
    """On the scored rows: the forecast of each sequence's weights, and the share that is awake."""
    rows = data.scored.rows
    sequences = data.scored.codes()
    forecast, share = np.empty((2, len(rows)))
    step = max(_BLOCK_CELLS // len(data.experts), 1)
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        values = forecasts[rows[block]]
        q = weights[sequences[block]]
        q_awake = np.where(np.isnan(values), 0.0, q)
        with np.errstate(invalid="ignore"):
            mean = np.nansum(q_awake * values, axis=1) / q_awake.sum(axis=1)
            share[block] = np.nan_to_num(q_awake.sum(axis=1) / q.sum(axis=1))
        # Rounding must not take it outside the forecasts, which may all be the same.
        forecast[block] = np.clip(mean, np.fmin.reduce(values, 1), np.fmax.reduce(values, 1))
    return forecast[:, None], share[:, None]


def _fixed_weights(data: CombinationData, weights: Array) -> Comparators:
    """The same `weights` for all the scored sequences, or a row of them for each."""
    terms = data.guarantee.get()
    seen_weights = weights * terms["seen"]
    # A user's Regularizer is not kept. By convexity no divergence exceeds a single expert's.
    divergence = terms["divergence"].copy()
    if not (data.is_custom or data.no_bound):
        strategy = Strategy(data.method)
        for s, (q, seen) in enumerate(zip(seen_weights, terms["seen"], strict=True)):
            is_even = np.ptp(q[seen]) == 0
            divergence[s] = 0.0 if is_even else divergence_of(strategy, q[seen] / q.sum())
    guaranteed, share = _mixed(data, data.sound, seen_weights)
    forecasts = guaranteed
    if len(data.wild):
        forecasts, _ = _mixed(data, data.forecasts, np.broadcast_to(weights, seen_weights.shape))
    return Comparators(
        forecasts=forecasts, guaranteed=guaranteed, share=share, divergence=divergence[:, None]
    )


def row_name(data: CombinationData, name: str) -> str:
    """In brackets, if an expert has taken it."""
    taken = set(data.experts)
    while name in taken:
        name = f"({name})"
    return name


def named(data: CombinationData, comparator: Any) -> Comparators:
    """What `Combination.regret` takes, but for "best". An expert's name comes before any other."""
    positions = {name: k for k, name in enumerate(data.experts.tolist())}
    if isinstance(comparator, Hashable) and comparator in positions:
        return experts(data, np.array([positions[comparator]]))
    if not (isinstance(comparator, str) or pd.api.types.is_scalar(comparator)):
        return _fixed_weights(data, _read_weights(data, comparator))
    if comparator in (MEAN, row_name(data, MEAN)):
        return _fixed_weights(data, np.ones(len(positions)))
    if comparator in (MEDIAN, row_name(data, MEDIAN)):
        # A median has no fixed weights, so it takes the guarantee against the mean.
        mean = _fixed_weights(data, np.ones(len(positions)))
        return mean._replace(forecasts=data.median[data.scored.rows, None])
    if comparator in ("convex", CONVEX, row_name(data, CONVEX)):
        series_of_sequence = data.scored_series.codes()[data.scored.edges[:-1]]
        return _fixed_weights(data, data.convex.get()[series_of_sequence])
    names = [x for x in positions if isinstance(x, str)]
    close = difflib.get_close_matches(str(comparator), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise ValueError(
        "against must be an expert, 'best', 'mean', 'median', 'convex' or weights, not "
        f"{comparator!r}.{hint}"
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
