"""Signs that a table of forecasts is not what its owner thinks."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gposterior._core import labelled
from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.types import Array
from gposterior._forecasts.losses import Loss
from gposterior._forecasts.table import Forecasts

_SAMPLE = 200
_OPENING = 10
"""In so many rows, any poor expert still has much of its first weight."""
_HARM_LATER, _HARM_IN_ALL = 1.5, 10
"""Ratios of loss. An expert in other units soon loses its weight, but ruins the first forecasts."""


def of_table(
    table: Forecasts, combined: Array, loss: Loss, replay: Callable[[Array], Array]
) -> list[Diagnostic]:
    """`replay` gives the combined forecast of other experts."""
    found = _outcome_among_experts(table) + _counters(table) + _falling_labels(table)
    return found or ([] if loss.name == "log" else _distant_experts(table, combined, loss, replay))


def _outcome_among_experts(table: Forecasts) -> list[Diagnostic]:
    name = table.outcome_name
    if isinstance(name, str) and name in (experts := table.experts.tolist()):
        column = table.values[:, experts.index(name)]
        if np.array_equal(column, table.outcomes, equal_nan=True):
            return [diagnostic("outcome_as_expert", name=name)]
    return []


def _counters(table: Forecasts) -> list[Diagnostic]:
    """Whole numbers that step by 1 each row, and lie where no outcome does or has come near."""
    rows = table.order[: table.edges[1]][:_SAMPLE]
    values, outcomes = table.values[rows], table.outcomes[rows]
    if len(rows) < 5 or np.isnan(outcomes).all():
        return []
    steps = np.diff(values, axis=0)
    counts = (steps == steps[0]).all(axis=0) & (abs(steps[0]) == 1) & (values[0] % 1 == 0)
    errors = values[:, counts] - outcomes[:, None]
    follows = np.nanstd(errors, axis=0) < np.nanstd(outcomes)
    typical = np.nanmean(abs(errors), axis=0)
    suspects = np.flatnonzero(counts)[(typical > len(rows)) | ~follows]
    return [diagnostic("counter_as_expert", name=table.experts.tolist()[k]) for k in suspects[:3]]


def _falling_labels(table: Forecasts) -> list[Diagnostic]:
    if table.rows.dtype.kind not in "iuf" or not labelled.has_labels(table.rows):
        return []
    labels = table.rows[table.order[: table.edges[1]]]
    # Without a name they may be the row numbers of a table that has just been turned round.
    if table.rows.name and len(labels) > 2 and labels.is_monotonic_decreasing and labels.is_unique:
        return [diagnostic("falling_labels", first=labels[0], last=labels[-1])]
    return []


def _distant_experts(
    table: Forecasts, combined: Array, loss: Loss, replay: Callable[[Array], Array]
) -> list[Diagnostic]:
    """Experts in other units, say, but only if the combination would be far better without them."""
    scored = np.flatnonzero(~np.isnan(combined - table.outcomes))
    if len(scored) < 10:
        return []
    rows = scored[:: len(scored) // _SAMPLE + 1]
    sizes = pd.DataFrame(table.values[rows] - table.outcomes[rows, None]).pow(2).mean() ** 0.5
    far = min(100 * sizes.median(), max(10 * sizes.min(), 3 * table.outcomes[rows].std()))
    if not (far > 0 and (is_distant := (sizes > far).to_numpy()).any()):
        return []
    without = replay(np.ascontiguousarray(table.values[:, ~is_distant]))
    both = scored[~np.isnan(without[scored])]
    ours, theirs = (loss(x[both], table.outcomes[both]) for x in (combined, without))
    names = ", ".join(map(repr, table.experts[is_distant].tolist()[:5]))
    for first, tolerated in ((min(_OPENING, len(both) // 2), _HARM_LATER), (0, _HARM_IN_ALL)):
        suffered, otherwise = ours[first:].sum(), theirs[first:].sum()
        if suffered > tolerated * otherwise > 0:
            return [diagnostic("distant_expert", names=names, times=suffered / otherwise)]
    return []
