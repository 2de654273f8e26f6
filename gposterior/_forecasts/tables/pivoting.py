"""From a long or a wide table to sorted rows, with a column for each expert."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.types import Array
from gposterior._forecasts.tables import frames, layout
from gposterior._forecasts.tables.keys import Keys, first_rows
from gposterior._forecasts.tables.layout import Roles
from gposterior._forecasts.tables.table import label_text

_FEWEST_TO_TELL_A_HORIZON = 10


class Wide(NamedTuple):
    values: Array
    outcomes: Array
    experts: pd.Index
    sources: Array
    """For each row, one of the given table that has its keys."""
    passed_over: list[Hashable]
    tie_labels: pd.Index | None = None
    """The table's own labels, if some rows have the same keys."""


def from_long(table: pd.DataFrame, outcomes: Array, keys: Keys, roles: Roles) -> Wide:
    rows = keys.codes()
    columns, experts = frames.column_or_level(table, roles.expert).factorize(sort=True)
    if columns.min() < 0:
        raise ValueError(f"Row {columns.argmin()} has no {roles.expert!r}. Every row needs one.")
    shape = (int(rows.max()) + 1, len(experts))
    frames.require_size(shape[0] * shape[1])
    cells = rows * shape[1]
    cells += columns
    is_filled = np.zeros(shape, bool)
    is_filled.ravel()[cells] = True
    if is_filled.sum() < len(cells):
        row = int(pd.Index(cells).duplicated().argmax())
        owner = f"Expert {experts.tolist()[columns[row]]!r}"
        raise _repeat_error(owner, table.drop(columns=roles.value), keys, cells, row)

    values = np.full(shape, np.nan)
    values.ravel()[cells] = frames.numbers(table[roles.value], f"Column {roles.value!r}")
    by_row = np.full(shape[0], np.nan)
    np.fmax.at(by_row, rows, outcomes)
    is_other = outcomes < by_row[rows]
    if is_other.any():
        row = int(is_other.argmax())
        raise ValueError(
            f"({_label(keys, row)}) has two outcomes, {outcomes[row]} and {by_row[rows[row]]}. "
            "Give it one, or name in by= the column that tells its series apart."
        )
    return Wide(
        values=values,
        outcomes=by_row,
        experts=pd.Index(experts.tolist(), name=roles.expert),
        sources=first_rows(rows),
        passed_over=[],
    )


def from_wide(table: pd.DataFrame, outcomes: Array, keys: Keys, roles: Roles) -> Wide:
    rows = keys.codes()
    has_ties = rows.max() + 1 < len(rows)
    if has_ties and (keys.issues or keys.levels):
        row = int(pd.Index(rows).duplicated().argmax())
        raise _repeat_error("The table", table.select_dtypes(exclude="float"), keys, rows, row)

    columns = [x for x in table.columns if x not in (roles.time, roles.issued, roles.level)]
    experts = layout.expert_columns(columns, roles)
    if roles.listed_experts is None:
        horizons = keys.horizons()
        experts = [name for name in experts if not _counts_horizons(table[name], horizons)]
    frames.require_rows_and_experts((len(table), len(experts)))

    order = np.argsort(rows, kind="stable")
    chosen = table[experts]
    return Wide(
        values=frames.as_floats(chosen)[order],
        outcomes=outcomes[order],
        experts=chosen.columns,
        sources=order,
        passed_over=[name for name in columns if name not in chosen.columns],
        tie_labels=table.index.to_flat_index()[order].rename("row") if has_ties else None,
    )


def _counts_horizons(column: pd.Series, horizons: Array) -> bool:
    """Whether it is the horizon under another name, such as h or step."""
    is_judged = len(column) >= _FEWEST_TO_TELL_A_HORIZON and horizons.any()
    if not is_judged or column.dtype.kind not in "fiu":
        return False
    offsets = column.to_numpy(float, na_value=np.nan) - horizons
    return bool(offsets[0] in (-1, 0, 1) and (offsets == offsets[0]).all())


def _label(keys: Keys, row: int) -> str:
    return label_text(keys.at(np.array([row])).labels()[0])


def _repeat_error(
    owner: str, others: pd.DataFrame, keys: Keys, codes: Array, row: int
) -> ValueError:
    repeats = others.iloc[np.flatnonzero(codes == codes[row])]
    differing = [name for name, column in repeats.items() if column.nunique(dropna=False) > 1]
    advice = "Keep one, or name in by= the column that tells their series apart."
    if differing:
        advice = (
            f"They differ in {layout.listed(differing)}. Name in by=, issued= or level= the "
            "column that tells them apart, or keep one."
        )
    return ValueError(f"{owner} has {len(repeats):,} rows for ({_label(keys, row)}). {advice}")
