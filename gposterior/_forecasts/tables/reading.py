"""Deciding how a table is to be read, and reading it."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import diagnostic
from gposterior._forecasts.tables import dated, frames, layout, plain, times
from gposterior._forecasts.tables.layout import Roles
from gposterior._forecasts.tables.table import ForecastTable


def read(forecasts: Any, outcomes: Any, given: Roles, delay: int) -> ForecastTable:
    table = frames.as_frame(forecasts)
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()].tolist()[0]
        raise ValueError(f"Two columns of forecasts are called {twice!r}. Rename one.")
    if isinstance(outcomes, str) and outcomes not in table.columns:
        raise ValueError(f"forecasts has no column {outcomes!r} to take the outcomes from.")
    frames.require_rows_and_experts(table.shape)

    names = [*table.columns, *(name for name in table.index.names if name is not None)]
    layout.require_names(given, names)
    known = layout.layout_of(names, given)
    roles = layout.completed(given, known, names) if known else given
    layout.require_complete(roles)
    _require_dates_named(table, roles)
    if roles.time is None:
        result = plain.read(table, outcomes, roles, delay)
    else:
        result = _read_dated(table, outcomes, roles, known, delay)
    horizon = next(filter(layout.is_horizon, names), None)
    if horizon is None or roles.issued is not None:
        return result
    return with_horizons_checked(result, frames.column_or_level(table, horizon), delay)


def with_horizons_checked(table: ForecastTable, horizons: pd.Index, delay: int) -> ForecastTable:
    """For a table that shows its horizons and not its issues, so that only `delay` protects it."""
    steps = pd.to_numeric(pd.Series(horizons.unique().tolist()), errors="coerce").dropna()
    series_names = [] if table.series_labels is None else table.series_labels.names
    are_mixed = len(steps) > 1 and table.dating is None and horizons.name not in series_names
    if not (are_mixed or steps.max() > delay):
        return table
    finding = diagnostic("horizon_without_issue", name=horizons.name, longest=float(steps.max()))
    return table._replace(diagnostics=(*table.diagnostics, finding))


def _read_dated(
    table: pd.DataFrame, outcomes: Any, roles: Roles, known: layout.Layout | None, delay: int
) -> ForecastTable:
    keys, table = frames.split_keys(roles.by, table)
    rows = dated.Rows.of(table, keys, outcomes, roles)
    reading: list[str] = []
    if known is layout.HUBVERSE and layout.OUTPUT_TYPE in table.columns:
        rows, roles, reading = _one_output_type(rows, roles)
    if known:
        reading.insert(0, f"Read as {known.name}: {_as_arguments(rows.keys, roles)}.")
    result = dated.read(rows, roles, delay, is_strict=bool(known and known.is_strict))
    return result._replace(reading=(*reading, *result.reading))


def _require_dates_named(table: pd.DataFrame, roles: Roles) -> None:
    """Two columns of dates are likely an issue and a time, and the order would look ahead."""
    if roles.issued is not None:
        return
    levels = [table.index.get_level_values(j) for j in range(table.index.nlevels)]
    is_number = np.array([dtype.kind in "fiub" for dtype in table.dtypes.tolist()])
    columns = [pd.Index(table.iloc[:, j]) for j in np.flatnonzero(~is_number)]
    distinct: list[pd.Index] = []
    for column in filter(times.are_dates, [*columns, *levels]):
        if not any(column.dtype == other.dtype and column.equals(other) for other in distinct):
            distinct.append(column)

    names = [column.name for column in distinct]
    by = roles.by if isinstance(roles.by, list | tuple) else [getattr(roles.by, "name", roles.by)]
    named: list[Hashable] = [x for x in (roles.time, *by) if isinstance(x, str)]
    is_settled = roles.time is not None and all(name in named for name in names)
    if len(names) > 1 and not is_settled:
        shown = layout.listed([name or "the index" for name in names])
        raise ValueError(
            f"forecasts has dates in {shown}, so it is not clear what was known when. Name the "
            "date that is forecast in time=, and the date on which the forecast was made in "
            "issued=. Drop any other."
        )


def _one_output_type(rows: dated.Rows, roles: Roles) -> tuple[dated.Rows, Roles, list[str]]:
    output_types = rows.table[layout.OUTPUT_TYPE]
    is_kept, notes = layout.rows_to_combine(output_types)
    unused = [layout.OUTPUT_TYPE]
    are_points = output_types.iloc[is_kept.argmax()] != "quantile"
    if are_points and roles.level in rows.table.columns:
        unused.append(roles.level)
        roles = roles._replace(level=None)
    rows = rows._replace(table=rows.table.drop(columns=unused))
    return rows.only(is_kept) if notes else rows, roles, notes


def _as_arguments(keys: list[pd.Index], roles: Roles) -> str:
    by = [key.name for key in keys] or None
    shown = roles._replace(by=by, expert=roles.expert if roles.is_long else None)
    return ", ".join(f"{role}={name!r}" for role, name in shown._asdict().items() if name)
