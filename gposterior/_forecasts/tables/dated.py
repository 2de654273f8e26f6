"""A table that names its times. Its rows may stand in any order, and it may be long or wide.

It is read as one row for each series, issue, time and level, in that order, with a column for each
expert. A row's horizon is the place of its time among those that its issue forecasts.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.types import Array
from gposterior._forecasts import schedule
from gposterior._forecasts.series import Grouping
from gposterior._forecasts.tables import frames, layout, pivoting, times
from gposterior._forecasts.tables import outcomes as outcome_tables
from gposterior._forecasts.tables.keys import Keys, ranks
from gposterior._forecasts.tables.layout import Roles
from gposterior._forecasts.tables.table import Dating, ForecastTable


class Rows(NamedTuple):
    """The table as it was given."""

    table: pd.DataFrame
    """Without the columns of the series and of the outcomes."""
    keys: list[pd.Index]
    """Of the series."""
    outcomes: pd.Series | pd.DataFrame
    """One for each row, or a table of their own."""

    @classmethod
    def of(cls, table: pd.DataFrame, keys: list[Any], outcomes: Any, roles: Roles) -> "Rows":
        columns = [frames.key_column(key, table.index) for key in keys]
        columns = [x.rename("series") if x.name is None else x for x in columns]
        # The level is a part of every series, and has its own place in the labels.
        named = {column.name: column for column in columns}
        if roles.level in named:
            table = table.assign(**{roles.level: named[roles.level]})
            columns = [column for column in columns if column.name != roles.level]
        names = [roles.time, roles.issued, roles.value, roles.level, *(x.name for x in columns)]
        names += [x for x in (roles.expert, outcomes) if isinstance(x, str)]
        for name in names:
            if name is not None and names.count(name) > 1:
                raise ValueError(f"Column {name!r} has two roles, and can have only one.")

        if isinstance(outcomes, str):
            return cls(table.drop(columns=outcomes), columns, table[outcomes])
        own_table = outcome_tables.as_table(outcomes, table.index, roles.time)
        if own_table is None:
            return cls(table, columns, frames.matched_outcomes(outcomes, table.index)[0])
        return cls(table, columns, own_table)

    def only(self, is_kept: Array) -> "Rows":
        is_by_row = isinstance(self.outcomes, pd.Series)
        return Rows(
            table=self.table[is_kept],
            keys=[key[is_kept] for key in self.keys],
            outcomes=self.outcomes[is_kept] if is_by_row else self.outcomes,
        )


def read(given: Rows, roles: Roles, delay: int, is_strict: bool) -> ForecastTable:
    keys = Keys.of(given.table, given.keys, roles)
    diagnostics: list[Diagnostic] = []
    outcomes = given.outcomes
    table = given.table
    passed_over: list[Hashable] = []
    if isinstance(outcomes, pd.DataFrame):
        series = keys.series_frame()
        outcomes, diagnostics = outcome_tables.matched(outcomes, series, keys.series, keys.times)
        if not roles.is_long and outcomes.name in table.columns:  # An older copy of the outcomes
            passed_over.append(outcomes.name)
            table = table.drop(columns=outcomes.name)

    outcome_values = frames.numbers(outcomes, "outcomes")
    if roles.is_long:
        wide = pivoting.from_long(table, outcome_values, keys, roles)
    else:
        wide = pivoting.from_wide(table, outcome_values, keys, roles)
        passed_over += wide.passed_over
    keys = keys.at(wide.sources)

    if keys.issues is None:
        clock = schedule.clock_of_times(keys.series, keys.times.codes, delay)
        overlap = delay
    else:
        due = times.due(keys.times, keys.issues, is_strict)
        leads = keys.times.codes - due[keys.issues.codes]
        _require_not_swapped(keys, keys.issues, leads, wide.outcomes)
        clock = schedule.clock_of_issues(
            _whole_series(keys, keys.issues), keys.issues.codes, keys.times.codes, due, delay
        )
        overlap = max(int(leads.max()), int(keys.horizons().max())) + delay
        if is_strict and delay == 1:
            diagnostics += _lacks_first_horizon(keys, keys.issues, leads)

    return ForecastTable(
        values=wide.values,
        outcomes=wide.outcomes,
        rows=keys.labels(wide.tie_labels),
        experts=wide.experts,
        outcome_name=outcomes.name,
        sequences=_sequences(keys, wide),
        clock=clock,
        series_labels=keys.series_labels,
        dating=Dating(
            series=keys.series,
            issues=clock.issued,
            known=clock.known,
            times=keys.times.codes,
            time_labels=keys.times.values,
            overlap=min(overlap, len(keys.times.values)),
            distributions=ranks([keys.series, clock.issued, keys.times.codes]),
        ),
        levels=keys.level_values(),
        reading=layout.not_experts(passed_over),
        diagnostics=tuple(diagnostics),
    )


def _sequences(keys: Keys, wide: pivoting.Wide) -> Grouping:
    parts = [keys.series, keys.horizons()]
    if keys.levels is not None:
        parts.append(keys.levels.codes)
    codes = ranks(parts)
    if wide.tie_labels is None:
        return Grouping.of([codes], len(codes))
    # Rows that share a time are learned in the order of their values, which no shuffle changes.
    order = np.lexsort([wide.outcomes, *wide.values.T, keys.times.codes, codes])
    return Grouping(order=order, edges=np.append(0, np.cumsum(np.bincount(codes))))


def _whole_series(keys: Keys, issues: times.Times) -> Array:
    """Each row's series, less any key that only tells its horizons apart.

    What an issue forecasts at one horizon is not known to it at another.
    """
    if keys.series_labels is None or keys.horizons().any():
        return keys.series
    whens = [issues.codes, keys.times.codes]
    distinct = ranks([keys.series, *whens]).max()
    parts = [column.factorize()[0][keys.series] for _, column in keys.series_frame().items()]
    for j in reversed(range(len(parts))):
        others = parts[:j] + parts[j + 1 :]
        if ranks([*others, *whens]).max() == distinct:
            parts = others
    return ranks(parts) if parts else np.zeros_like(keys.series)


def _require_not_swapped(keys: Keys, issues: times.Times, leads: Array, outcomes: Array) -> None:
    """An outcome belongs to its time, and not to the issue."""
    if (leads >= 0).any():
        return
    by_row = pd.Series(outcomes)
    varies_in_time = by_row.groupby([keys.series, keys.times.codes]).nunique().max() > 1
    varies_in_issue = by_row.groupby([keys.series, issues.codes]).nunique().max() > 1
    if varies_in_time and not varies_in_issue:
        raise ValueError(
            f"The outcomes go with {issues.values.name!r}, which is never before "
            f"{keys.times.values.name!r}. Swap time= and issued=."
        )


def _lacks_first_horizon(keys: Keys, issues: times.Times, leads: Array) -> list[Diagnostic]:
    """No issue forecasts its own date, so the table cannot show how late the outcomes came."""
    has_gap = pd.Series(leads).groupby(issues.codes).min().gt(0).any()
    reaches_its_issue = keys.times.codes < times.due(keys.times, issues, False)[issues.codes]
    if has_gap and not reaches_its_issue.any():
        return [diagnostic("no_first_horizon", issued=issues.values.name)]
    return []
