"""A combination against its comparators: their losses, the regret, and its bound.

A comparator is scored on the rows where it has a forecast. Fixed weights q are renormalised over
the experts that are awake. The member's guarantee counts such a row only by the share of q that
is awake, so the rest of the row goes to the realised part of the bound.
"""

import difflib
import math
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core import labelled
from gposterior._core.display import Display, column, number
from gposterior._core.types import Array
from gposterior._forecasts.bound import divergence_of
from gposterior._forecasts.record import CombinationData
from gposterior._methods.strategy import Strategy

COMBINED, MEAN, CONVEX = "combined", "mean", "best convex"
_BLOCK = 1_000_000
_PRINTED_EXPERTS = 8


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


def _score(data: CombinationData, forecasts: Array, asleep: Any, divergence: Array) -> Score:
    """`forecasts` are on the scored rows, and `asleep` is the share of q that each row lacks."""
    rows, totals, terms = data.scored.rows, data.scored.totals, data.guarantee.get()
    outcomes, awake = data.outcomes[rows, None], ~np.isnan(forecasts)
    paid = data.loss(data.forecast[rows, None], outcomes)
    member = data.loss(data.reference[rows, None], outcomes)
    with np.errstate(invalid="ignore"):  # Log losses and divergences may be infinite.
        losses = data.loss(forecasts, outcomes)
        realised = paid - member + np.where(asleep > 0, asleep * (member - losses), 0.0)
        inverse_rate = terms["inverse_rate"][:, None]
        penalty = np.where(inverse_rate == 0, 0.0, divergence * inverse_rate)
    counts = totals(awake)
    unproved = math.nan if data.no_bound else 0.0
    return Score(
        counts,
        totals(np.where(awake, losses, 0.0)),
        totals(np.where(awake, paid - losses, 0.0)),
        np.where(counts > 0, terms["gap"][:, None] + penalty, unproved),
        totals(np.where(awake, realised, 0.0)) + unproved,
    )


def _experts(data: CombinationData, chosen: Array) -> Iterator[Score]:
    rows, divergence = data.scored.rows, data.guarantee.get()["divergence"][:, None]
    step = max(_BLOCK // max(len(rows), 1), 1)
    for start in range(0, len(chosen), step):
        forecasts = data.forecasts[np.ix_(rows, chosen[start : start + step])]
        yield _score(data, forecasts, 0.0, divergence)


def _joined(scores: Any) -> Score:
    return Score(*map(np.hstack, zip(*scores, strict=True)))


def of_experts(data: CombinationData) -> Score:
    return _joined(_experts(data, np.arange(len(data.experts))))


def mixed(data: CombinationData, weights: Array) -> tuple[Array, Array]:
    """On the scored rows: the forecast of each series' weights, and the share that is asleep."""
    rows, edges = data.scored
    series = np.repeat(np.arange(len(weights)), np.diff(edges))
    forecast, asleep = np.empty((2, len(rows)))
    step = max(_BLOCK // len(data.experts), 1)
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        values, q = data.forecasts[rows[part]], weights[series[part]]
        held = np.where(np.isnan(values), 0.0, q)
        with np.errstate(invalid="ignore"):
            mean = np.nansum(held * values, axis=1) / held.sum(axis=1)
            asleep[part] = (q - held).sum(axis=1) / q.sum(axis=1)
        # Rounding must not take it outside the forecasts, which may all be the same.
        forecast[part] = np.clip(mean, np.fmin.reduce(values, 1), np.fmax.reduce(values, 1))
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
    places = {name: k for k, name in enumerate(data.experts.tolist())}
    if isinstance(comparator, Hashable) and comparator in places:
        return next(_experts(data, np.array([places[comparator]])))
    if not (isinstance(comparator, str) or pd.api.types.is_scalar(comparator)):
        return _of_weights(data, _weights(data, comparator))
    if comparator == "best":
        scores = of_experts(data)
        return scores.picked(np.where(scores.rows > 0, scores.regret, -math.inf).argmax(axis=1))
    if comparator in (MEAN, _row_name(data, MEAN)):
        return _of_weights(data, np.ones(len(places)))
    if comparator in ("convex", CONVEX, _row_name(data, CONVEX)):
        return _of_weights(data, data.convex.get())
    close = difflib.get_close_matches(str(comparator), [x for x in places if isinstance(x, str)], 1)
    raise ValueError(
        f"against must be an expert, 'best', 'mean', 'convex' or weights, not {comparator!r}."
        + (f" Did you mean {close[0]!r}?" if close else "")
    )


def _weights(data: CombinationData, given: Any) -> Array:
    given = labelled.as_series(given)
    is_part = isinstance(given, pd.Series) and len(given) < len(data.experts)
    if is_part and given.index.is_unique and given.index.isin(data.experts).all():
        given = given.reindex(data.experts, fill_value=0.0)
    weights = labelled.vector(given, data.experts, "against").astype(float)
    if weights.shape != (len(data.experts),):
        raise ValueError(
            f"against must have {len(data.experts):,} weights, one an expert, not {weights.shape}."
        )
    if not (weights.min() >= 0 and abs(weights.sum() - 1) < 1e-6):
        raise ValueError(
            "The weights in against must be non-negative and sum to 1. They run from "
            f"{weights.min():.4g} and sum to {weights.sum():.6g}."
        )
    return weights


def bound(data: CombinationData, score: Score) -> float:
    return math.nan if data.no_bound else float(score.guaranteed.sum() + score.realised.sum())


def table(data: CombinationData, with_convex: bool = True) -> pd.DataFrame:
    rows = data.scored.rows
    own = _score(data, data.forecast[rows, None], 0.0, np.zeros(1))
    names = [_row_name(data, x) for x in (COMBINED, MEAN, CONVEX)[: 2 + with_convex]]
    scores = _joined([own, *(against(data, name) for name in names[1:]), of_experts(data)])
    totals = Score(*(x.sum(axis=0) for x in scores))
    index = pd.Index([*names, *data.experts.tolist()], tupleize_cols=False)
    frame = pd.DataFrame({"rows": totals.rows.astype(int)}, index)
    frame["loss"] = totals.loss / frame["rows"].where(frame["rows"] > 0)
    if data.loss.name == "squared":
        frame["rmse"] = np.sqrt(frame["loss"])
    frame["regret"] = totals.regret
    frame["bound"] = totals.guaranteed + totals.realised
    frame["guaranteed"], frame["realised"] = totals.guaranteed, totals.realised
    frame.iloc[slice(None) if data.no_bound else 0, -3:] = math.nan
    return frame


def display(data: CombinationData) -> Display:
    is_quick = data.forecasts.size <= 200_000 and data.series <= 20
    full = table(data, with_convex=is_quick)
    first = 2 + is_quick
    experts = full.iloc[first:]
    best = (experts["regret"] / experts["rows"]).reset_index(drop=True)
    best = best.sort_values(ascending=False, kind="stable").index[:_PRINTED_EXPERTS]
    shown = full.iloc[[*range(first), *(best + first)]]
    measure = "rmse" if data.loss.name == "squared" else "loss"
    printed = pd.DataFrame(
        {
            "rows": shown["rows"],
            measure: column(shown[measure]),
            **{name: _totals(shown[name]) for name in ("regret", "bound", "realised")},
        }
    )
    printed.iloc[0, 2:] = ""
    title = f"{data.method} on {len(data.experts):,} experts and {len(data.rows):,} rows"
    title += f" in {data.series:,} series" * (data.series > 1) + f", {data.loss}"
    title += f", delay {data.delay:,}" * (data.delay > 1)
    title += f", forgetting {data.forgetting}" * (data.forgetting != "auto")
    return Display(title, printed.iloc[:, :3] if data.no_bound else printed, _notes(data, is_quick))


def _totals(values: pd.Series) -> pd.Series:
    return values.map("{:.2e}".format if abs(values).max() >= 1e7 else number)


def _notes(data: CombinationData, has_convex: bool) -> list[str]:
    notes = ["regret is the combination's total loss less the row's own: below 0, it did better."]
    if data.no_bound:
        notes.append(f"No bound: {data.no_bound}")
    else:
        notes.append(
            "bound is a guarantee for the weights that forget nothing, plus the realised "
            "difference between what was played and those weights."
        )
    if len(data.experts) > _PRINTED_EXPERTS:
        notes.append(f"These are the best {_PRINTED_EXPERTS} experts; the table has them all.")
    if not has_convex:
        notes.append("The table also has the best convex combination, which takes longer to find.")
    for missing, what in ((data.outcomes, "no outcome"), (data.forecast, "no expert's forecast")):
        if count := int(np.isnan(missing).sum()):
            notes.append(f"Not scored: {count:,} row{'s' * (count > 1)} with {what}.")
    if data.delay >= np.diff(data.edges).max():
        notes.append("No outcome came in time to be used, so the weights are equal.")
    return [" ".join(notes)]
