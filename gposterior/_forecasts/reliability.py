"""Signs that a table of forecasts is not what its owner thinks."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gposterior._core import labelled
from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.types import Array
from gposterior._forecasts.losses import ForecastLoss
from gposterior._forecasts.table import ForecastTable

_SAMPLE = 200
"""About so many rows are enough to judge a column."""
_FEWEST_FOR_COUNTER = 5
_FEWEST_FOR_DISTANT = 10
_MOST_COUNTERS_NAMED = 3
_MOST_DISTANT_NAMED = 5
_OPENING = 10
"""In so many rows, any poor expert still has much of its first weight."""
_HARM_LATER = 1.5
_HARM_IN_ALL = 10
"""Ratios of loss. An expert in other units soon loses its weight, but ruins the first forecasts."""


def of_table(
    table: ForecastTable, combined: Array, loss: ForecastLoss, replay: Callable[[Array], Array]
) -> list[Diagnostic]:
    """`replay` gives the combined forecast of other experts."""
    diagnostics = _outcome_among_experts(table) + _counters(table) + _falling_labels(table)
    if diagnostics or loss.name == "log":
        return diagnostics
    return _distant_experts(table, combined, loss, replay)


def _outcome_among_experts(table: ForecastTable) -> list[Diagnostic]:
    name = table.outcome_name
    experts = table.experts.tolist()
    if isinstance(name, str) and name in experts:
        column = table.values[:, experts.index(name)]
        if np.array_equal(column, table.outcomes, equal_nan=True):
            return [diagnostic("outcome_as_expert", name=name)]
    return []


def _counters(table: ForecastTable) -> list[Diagnostic]:
    """Whole numbers that step by 1 each row, and lie where no outcome does or has come near."""
    rows = table.grouping.first_series[:_SAMPLE]
    values = table.values[rows]
    outcomes = table.outcomes[rows]
    if len(rows) < _FEWEST_FOR_COUNTER or np.isnan(outcomes).all():
        return []
    steps = np.diff(values, axis=0)
    is_counter = (steps == steps[0]).all(axis=0) & (abs(steps[0]) == 1) & (values[0] % 1 == 0)
    errors = values[:, is_counter] - outcomes[:, None]
    follows_outcomes = np.nanstd(errors, axis=0) < np.nanstd(outcomes)
    is_far = np.nanmean(abs(errors), axis=0) > len(rows)
    suspects = np.flatnonzero(is_counter)[is_far | ~follows_outcomes]
    return [
        diagnostic("counter_as_expert", name=table.experts.tolist()[k])
        for k in suspects[:_MOST_COUNTERS_NAMED]
    ]


def _falling_labels(table: ForecastTable) -> list[Diagnostic]:
    if table.rows.dtype.kind not in "iuf" or not labelled.has_labels(table.rows):
        return []
    labels = table.rows[table.grouping.first_series]
    # Without a name they may be the row numbers of a table that has just been turned round.
    if table.rows.name and len(labels) > 2 and labels.is_monotonic_decreasing and labels.is_unique:
        return [diagnostic("falling_labels", first=labels[0], last=labels[-1])]
    return []


def _distant_experts(
    table: ForecastTable, combined: Array, loss: ForecastLoss, replay: Callable[[Array], Array]
) -> list[Diagnostic]:
    """Experts in other units, say, but only if the combination would be far better without them."""
    scored = np.flatnonzero(~np.isnan(combined - table.outcomes))
    if len(scored) < _FEWEST_FOR_DISTANT:
        return []
    is_distant = _are_distant(table, scored[:: len(scored) // _SAMPLE + 1])
    if not is_distant.any():
        return []
    without = replay(np.ascontiguousarray(table.values[:, ~is_distant]))
    rows = scored[~np.isnan(without[scored])]
    losses_with = loss(combined[rows], table.outcomes[rows])
    losses_without = loss(without[rows], table.outcomes[rows])
    names = ", ".join(map(repr, table.experts[is_distant].tolist()[:_MOST_DISTANT_NAMED]))
    opening = min(_OPENING, len(rows) // 2)
    for first, tolerated in ((opening, _HARM_LATER), (0, _HARM_IN_ALL)):
        total_with = losses_with[first:].sum()
        total_without = losses_without[first:].sum()
        if total_with > tolerated * total_without > 0:
            return [diagnostic("distant_expert", names=names, times=total_with / total_without)]
    return []


def _are_distant(table: ForecastTable, rows: Array) -> Array:
    """Whether each expert's errors dwarf most others', or the best's and the outcomes' spread."""
    outcomes = table.outcomes[rows]
    rmse = pd.DataFrame(table.values[rows] - outcomes[:, None]).pow(2).mean() ** 0.5
    far_from_most = 100 * rmse.median()
    far_from_best = max(10 * rmse.min(), 3 * outcomes.std())
    limit = min(far_from_most, far_from_best)
    return (rmse > limit).to_numpy() & (limit > 0)
