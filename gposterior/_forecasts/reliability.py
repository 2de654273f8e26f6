"""Signs that a table of forecasts is not what its owner thinks."""

import numpy as np

from gposterior._core import labelled
from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.types import Array
from gposterior._forecasts import wild_warning
from gposterior._forecasts.ensemble import Ensemble
from gposterior._forecasts.playing import PlayedTable, play_table
from gposterior._forecasts.screening import Screened
from gposterior._forecasts.tables.layout import listed
from gposterior._forecasts.tables.table import ForecastTable

_SAMPLE = 200
"""About so many rows are enough to judge a column."""
_FEWEST_FOR_COUNTER = 5
_FEWEST_FOR_DISTANT = 10
_MOST_NAMED = 3
_OPENING = 10
"""In so many rows, any poor expert still has much of its first weight."""
_HARM_LATER = 1.5
_HARM_IN_ALL = 10
"""Ratios of loss. An expert in other units soon loses its weight, but ruins the first forecasts."""
_UNITS_SAMPLE = 2000
_FEWEST_FOR_UNITS = 5
_OTHER_UNITS = 5
"""The least factor between an expert and the outcomes that is put down to units."""
_NEARLY_ALWAYS = 0.8


def of_table(table: ForecastTable, result: PlayedTable, ensemble: Ensemble) -> list[Diagnostic]:
    """A cause is looked for before its symptoms."""
    diagnostics = _outcome_among_experts(table) + _counters(table) + _falling_labels(table)
    if diagnostics or ensemble.loss.name == "log":
        return diagnostics
    diagnostics = _wild_forecasts(table, result.screened) + _other_units(table, result.screened)
    return diagnostics or _distant_experts(table, result.played.forecast, ensemble)


def of_columns(
    table: ForecastTable, screened: Screened, combined: Array, ensemble: Ensemble
) -> list[Diagnostic]:
    """The faults of whole columns, for a Combiner, which judges each row as it comes."""
    diagnostics = _counters(table)
    if diagnostics or ensemble.loss.name == "log":
        return diagnostics
    return _other_units(table, screened) or _distant_experts(table, combined, ensemble)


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
    rows = table.sequences.first_series[:_SAMPLE]
    values = table.values[rows]
    outcomes = table.outcomes[rows]
    if len(rows) < _FEWEST_FOR_COUNTER or np.isnan(outcomes).all():
        return []
    steps = np.diff(values, axis=0)
    is_counter = (steps == steps[0]).all(axis=0) & (abs(steps[0]) == 1) & (values[0] % 1 == 0)
    if not is_counter.any():
        return []
    errors = values[:, is_counter] - outcomes[:, None]
    follows_outcomes = np.nanstd(errors, axis=0) < np.nanstd(outcomes)
    is_far = np.nanmean(abs(errors), axis=0) > len(rows)
    suspects = np.flatnonzero(is_counter)[is_far | ~follows_outcomes]
    return [
        diagnostic("counter_as_expert", name=table.experts.tolist()[k])
        for k in suspects[:_MOST_NAMED]
    ]


def _falling_labels(table: ForecastTable) -> list[Diagnostic]:
    if table.dating or table.rows.dtype.kind not in "iuf" or not labelled.has_labels(table.rows):
        return []
    labels = table.rows[table.sequences.first_series]
    # Without a name they may be the row numbers of a table that has just been turned round.
    if table.rows.name and len(labels) > 2 and labels.is_monotonic_decreasing and labels.is_unique:
        return [diagnostic("falling_labels", first=labels[0], last=labels[-1])]
    return []


def _wild_forecasts(table: ForecastTable, screened: Screened) -> list[Diagnostic]:
    rows = wild_warning.suspect_rows(table.values, screened)
    if not len(rows):
        return []
    sequences = table.sequences.codes()
    found = wild_warning.faults(table.values, table.outcomes, screened, sequences, rows)
    return wild_warning.described(found, table.values, screened.wild, table.experts, table.row_name)


def _other_units(table: ForecastTable, screened: Screened) -> list[Diagnostic]:
    """Experts that are a multiple or a fraction of the outcomes where the others come near."""
    is_near = abs(screened.centre - table.outcomes) < abs(table.outcomes) / 2
    rows = np.flatnonzero(is_near & (screened.counts > 1))
    if len(rows) < max(_FEWEST_FOR_UNITS, np.isfinite(table.outcomes).sum() / 4):
        return []
    rows = rows[:: len(rows) // _UNITS_SAMPLE + 1]
    ratios = table.values[rows] / table.outcomes[rows, None]
    larger = (ratios > _OTHER_UNITS).sum(axis=0)
    smaller = ((ratios > 0) & (ratios < 1 / _OTHER_UNITS)).sum(axis=0)
    needed = np.maximum(_NEARLY_ALWAYS * np.isfinite(ratios).sum(axis=0), _FEWEST_FOR_UNITS)
    suspects = np.flatnonzero(np.maximum(larger, smaller) >= needed)
    return [
        diagnostic(
            "other_units", name=table.experts.tolist()[k], times=float(np.nanmedian(ratios[:, k]))
        )
        for k in suspects[:_MOST_NAMED]
    ]


def _distant_experts(table: ForecastTable, combined: Array, ensemble: Ensemble) -> list[Diagnostic]:
    """Experts too many to be outvoted, if the combination would be far better without them."""
    scored = np.flatnonzero(~np.isnan(combined - table.outcomes))
    if len(scored) < _FEWEST_FOR_DISTANT:
        return []
    is_distant = _are_distant(table, scored[:: len(scored) // _SAMPLE + 1])
    if not is_distant.any():
        return []
    near = table._replace(values=np.ascontiguousarray(table.values[:, ~is_distant]))
    without = play_table(ensemble, near).played.forecast
    rows = scored[~np.isnan(without[scored])]
    losses_with = ensemble.loss(combined, table.outcomes, table.levels)[rows]
    losses_without = ensemble.loss(without, table.outcomes, table.levels)[rows]
    names = listed(table.experts[is_distant].tolist())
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
    squares = (table.values[rows] - outcomes[:, None]) ** 2
    counts = (~np.isnan(squares)).sum(axis=0)
    rmse = np.sqrt(np.nansum(squares, axis=0) / np.maximum(counts, 1))
    far_from_most = 100 * np.median(rmse[counts > 0])
    far_from_best = max(10 * rmse[counts > 0].min(), 3 * outcomes.std())
    limit = min(far_from_most, far_from_best)
    return (rmse > limit) & (limit > 0)
