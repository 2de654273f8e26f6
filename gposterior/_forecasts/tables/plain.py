"""A table that names no times: a row for each time, in order, and a column for each expert.

Each series is played with its rows as they stand, so dates out of order would let later outcomes
leak in, and are refused.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from gposterior._forecasts.schedule import Clock
from gposterior._forecasts.series import Grouping
from gposterior._forecasts.tables import frames, layout, times
from gposterior._forecasts.tables.table import ForecastTable


def read(table: pd.DataFrame, outcomes: Any, roles: layout.Roles, delay: int) -> ForecastTable:
    keys, table = frames.split_keys(roles.by, table)
    if isinstance(outcomes, str):
        name = outcomes
        outcomes = table[name]
        table = table.drop(columns=name)
    columns = table.columns.tolist()
    experts = layout.expert_columns(columns, roles)
    passed_over = []
    if experts != columns:
        passed_over = table.columns.drop(experts).tolist()
        table = table[experts]
    frames.require_rows_and_experts(table.shape)

    outcomes, rows = frames.matched_outcomes(outcomes, table.index)
    key_columns = [frames.key_column(key, rows) for key in keys]
    series = Grouping.of([key.factorize()[0] for key in key_columns], len(rows))
    _require_time_order(rows, series, [key.name for key in key_columns])
    first_rows = series.order[series.edges[:-1]]
    return ForecastTable(
        values=frames.as_floats(table),
        outcomes=frames.numbers(outcomes, "outcomes"),
        rows=rows,
        experts=table.columns,
        outcome_name=outcomes.name,
        sequences=series,
        clock=Clock.of_places(series, delay),
        series_labels=frames.labels_of(key_columns, first_rows) if keys else None,
        reading=layout.not_experts(passed_over),
    )


def _require_time_order(rows: pd.Index, series: Grouping, key_names: list[Hashable]) -> None:
    """Refuse dates that repeat or fall within a series. Levels in `key_names` are not times."""
    levels = [rows.get_level_values(j) for j in range(rows.nlevels)]
    levels = [x for x in levels if x.name is None or x.name not in key_names]
    dated = next(filter(times.are_dates, levels), None)
    if dated is None:
        return
    order = series.order
    dates = times.comparable(dated)[order]
    if dates.hasnans:
        raise ValueError(f"Row {order[dates.isna().argmax()]} of forecasts has no valid date.")

    # With a second level, such as the hour, a date may repeat.
    may_repeat = any(x.dtype.kind in "ium" for x in levels) and rows.is_unique
    steps = np.diff(dates.asi8)
    is_wrong = steps < 0 if may_repeat else steps <= 0
    is_wrong[series.edges[1:-1] - 1] = False  # Time starts again with each series.
    if not is_wrong.any():
        return

    step = int(is_wrong.argmax())
    before, row = order[step : step + 2]
    advice = "" if key_names else " If the table holds several series, name them with by=."
    if steps[step] == 0:
        raise ValueError(
            f"Rows {before} and {row} have the same date, {rows[row]}, so it would count twice. "
            f"Remove one, or name the dates in time= to let rows share one.{advice}"
        )
    raise ValueError(
        f"The dates run backwards: row {row}, {rows[row]}, follows {rows[before]}. Put the rows "
        f"in order of time, as with sort_index(), or name the dates in time=.{advice}"
    )
