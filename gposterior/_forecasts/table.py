"""Reading what `combine` is given: forecasts, outcomes, and the series of each row."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core import labelled
from gposterior._core.arguments import MAX_NODE_VALUES
from gposterior._core.types import Array

_NUMERIC = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}
ISO_DATE = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?"


class Forecasts(NamedTuple):
    values: Array
    outcomes: Array
    rows: pd.Index
    experts: pd.Index
    outcome_name: Any
    order: Array
    """Series s is the rows `order[edges[s]:edges[s + 1]]`."""
    edges: Array

    def row_name(self, t: int) -> str:
        return f"row {t}" + (f" ({self.rows[t]})" if labelled.has_labels(self.rows) else "")

    def expert_name(self, k: int) -> str:
        return f"expert {self.experts.tolist()[k]!r}"


def read(forecasts: Any, outcomes: Any, by: Any) -> Forecasts:
    table = _frame(forecasts)
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()].tolist()[0]
        raise ValueError(f"Two columns of forecasts are called {twice!r}. Rename one.")
    keys, table = _keys(by, table)
    if isinstance(outcomes, str):
        if outcomes not in table.columns:
            raise ValueError(f"forecasts has no column {outcomes!r} to take the outcomes from.")
        outcomes, table = table[outcomes], table.drop(columns=outcomes)
    if 0 in table.shape:
        raise ValueError(f"forecasts needs a row and an expert, and has the shape {table.shape}.")
    outcomes, rows = _outcomes(outcomes, table.index)
    order, edges = _series([_key(x, rows) for x in keys], len(rows))
    _require_time_order(rows, order, edges, [getattr(x, "name", None) for x in keys])
    return Forecasts(
        _values(table), numbers(outcomes, "outcomes"), rows, table.columns, outcomes.name, order,
        edges,
    )  # fmt: skip


def numbers(column: pd.Series, what: str, advice: str = "") -> Array:
    """A copy as floats, with NaN for what is missing. Text is never read as a number."""
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, copy=True, na_value=np.nan)
    present = column.notna().to_numpy()
    if (kind := pd.api.types.infer_dtype(column[present].tolist())) not in _NUMERIC:
        raise TypeError(f"{what} must hold numbers, not {kind} values. {advice}".strip())
    values = np.full(len(column), np.nan)
    values[present] = column[present].tolist()
    return values


def _frame(forecasts: Any) -> pd.DataFrame:
    table = labelled.native(labelled.unmasked(forecasts, "forecasts"))
    if isinstance(table, Mapping):
        return _joined(table)
    if labelled.is_list_of_rows(table):
        return pd.DataFrame([dict(row.items()) for row in table])
    if isinstance(table, labelled.PANDAS):
        _require_size(table.size)
        return pd.DataFrame(table)
    need = "forecasts must be a table, with a row for each time and a column for each expert"
    _require_size(np.prod(getattr(table, "shape", 0), dtype=float))
    try:
        values = np.asarray(table)
    except ValueError:
        raise ValueError(f"{need}. Its rows differ in length: fill the gaps with NaN.") from None
    if values.ndim != 2:
        raise ValueError(f"{need}, not {type(table).__name__} of shape {values.shape}.")
    return pd.DataFrame(values, copy=False)


def _require_size(cells: float) -> None:
    if cells > MAX_NODE_VALUES:
        raise ValueError(
            f"forecasts has {cells:,.0f} cells, past the limit of {MAX_NODE_VALUES:,}. Combine "
            "fewer series at a time, or use a Combiner."
        )


def _joined(columns: Mapping[Any, Any]) -> pd.DataFrame:
    """Series over different dates are experts that join or leave."""
    indexes = [getattr(x, "index", None) for x in columns.values()]
    are_dated = all(isinstance(x, pd.DatetimeIndex | pd.PeriodIndex) for x in indexes)
    if are_dated:
        return pd.DataFrame(dict(columns))
    matched, labels = labelled.aligned(columns, "forecasts")
    if len(shapes := {np.shape(x) for x in matched.values()}) > 1 or len(shapes.pop()) != 1:
        raise ValueError(
            "Each expert in forecasts needs one forecast for each row. Put them in one DataFrame, "
            "with NaN where an expert has none."
        )
    plain = {k: x.array if isinstance(x, pd.Series) else x for k, x in matched.items()}
    return pd.DataFrame(plain, labels)


def _values(table: pd.DataFrame) -> Array:
    if all(isinstance(x, np.dtype) and x.kind in "fiub" for x in set(table.dtypes)):
        return np.array(table.to_numpy(float), order="C")
    advice = "Drop it, make it the index to label the rows, or name it in by=."
    values = np.empty(table.shape)
    for k, (name, column) in enumerate(table.items()):
        values[:, k] = numbers(column, f"Column {name!r} of forecasts", advice)
    return values


def _vector(values: Any, what: str, rows: pd.Index) -> pd.Series:
    """What has no labels of its own, as an array or a polars column, is paired by position."""
    has_index = isinstance(values, (*labelled.PANDAS, Mapping)) or hasattr(values, "indexes")
    values = labelled.as_series(labelled.unmasked(values, what))
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    is_flat = isinstance(values, list | tuple | range) or np.ndim(values) == 1
    if not is_flat:
        shape = np.shape(values)
        raise ValueError(
            f"{what} must have one entry for each row of forecasts, not "
            + (f"the shape {shape}." if shape else f"be {values!r}.")
        )
    values = pd.Series(values)
    return values if has_index or len(values) != len(rows) else values.set_axis(rows)


def _outcomes(outcomes: Any, rows: pd.Index) -> tuple[pd.Series, pd.Index]:
    """In the order of the rows, and the rows' labels. A row that they lack has no outcome yet."""
    given = _vector(outcomes, "outcomes", rows)
    index = given.index
    is_comparable = labelled.has_labels(rows) or index.dtype.kind in "iu"
    if len(index) < len(rows) and labelled.has_labels(index) and is_comparable:
        if rows[: len(index)].equals(index):
            return given.reset_index(drop=True).reindex(range(len(rows))), rows
        if rows.is_unique and index.is_unique and index.isin(rows).all():
            return given.reindex(rows), rows
        labelled.order(index, pd.Index(rows.to_numpy()), "The labels of outcomes")
    if len(index) != len(rows):
        advice = "Give NaN where there is none yet."
        if labelled.has_labels(index) and labelled.has_labels(rows):
            advice = "To match them by label, pass outcomes.reindex(forecasts.index)."
        raise ValueError(
            f"forecasts has {len(rows):,} rows, and there are {len(index):,} outcomes. {advice}"
        )
    positions = labelled.order(index, rows, "The labels of outcomes")
    if isinstance(positions, slice) and not (labelled.has_labels(rows) or rows.name):
        rows = index
    return given.iloc[positions], rows


def _keys(by: Any, table: pd.DataFrame) -> tuple[list[Any], pd.DataFrame]:
    """The columns that tell the series apart, and the table without those that it held."""
    if by is None:
        return [], table
    known = {*table.columns, *table.index.names} - {None}
    names = [by] if isinstance(by, str) else by if isinstance(by, list | tuple) else []
    are_known = all(isinstance(x, str) and x in known for x in names)
    if names and are_known and len(set(names)) == len(names):
        keys = [
            pd.Index(table[x]) if x in table.columns else table.index.get_level_values(x)
            for x in names
        ]
        return keys, table.drop(columns=[x for x in names if x in table.columns])
    if isinstance(by, str) or (names and len(names) != len(table) and len(names) < 5):
        raise ValueError(
            f"by={by!r} does not name columns or index levels of forecasts, and it does not have "
            f"an entry for each of the {len(table):,} rows."
        )
    by = labelled.native(by)
    keys = [x for _, x in by.items()] if isinstance(by, pd.DataFrame) else [by]
    for key in keys:
        name = getattr(key, "name", None)
        if isinstance(key, pd.Series) and name in table.columns and key.equals(table[name]):
            table = table.drop(columns=[name])
    return keys, table


def _key(values: Any, rows: pd.Index) -> Array:
    key = _vector(values.to_flat_index() if isinstance(values, pd.Index) else values, "by", rows)
    if len(key) != len(rows):
        raise ValueError(f"forecasts has {len(rows):,} rows, and by has {len(key):,} entries.")
    codes = pd.factorize(key)[0][labelled.order(key.index, rows, "The labels of by")]
    if codes.min() < 0:
        raise ValueError(f"by is missing in row {codes.argmin()}. Every row needs a series.")
    return codes


def _series(keys: list[Array], size: int) -> tuple[Array, Array]:
    if not keys:
        return np.arange(size), np.array([0, size])
    codes = keys[0]
    for key in keys[1:]:
        codes = pd.factorize(codes * size + key)[0]
    counts = np.bincount(codes)
    narrow = codes.astype(np.min_scalar_type(len(counts)))  # NumPy sorts these in linear time.
    return np.argsort(narrow, kind="stable"), np.append(0, np.cumsum(counts))


def times_of(labels: pd.Index) -> Array | None:
    """Numbers in the order of the labels, if these are dates."""
    if labels.dtype.kind == "O" and not isinstance(labels, pd.PeriodIndex):
        first = labels[:1]
        is_text = first.inferred_type == "string" and first.str.fullmatch(ISO_DATE).all()
        if not (is_text or first.inferred_type in ("date", "datetime")):
            return None
        labels = pd.to_datetime(labels, errors="coerce", format="ISO8601", utc=True)
    if not isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex):
        return None
    return np.where(labels.isna(), np.iinfo(np.int64).min, labels.asi8)


def _require_time_order(rows: pd.Index, order: Array, edges: Array, keys: list[Any]) -> None:
    """Rows are played as they stand, so dates out of order would let later outcomes leak in."""
    levels = [rows.get_level_values(j) for j in range(rows.nlevels)]
    levels = [x for x in levels if x.name is None or x.name not in keys]
    dated = [times for level in levels if (times := times_of(level)) is not None]
    if not dated:
        return
    # With a second level, such as the hour, a date may repeat.
    may_repeat = len(dated) > 1 or any(x.dtype.kind in "ium" for x in levels) and rows.is_unique
    times = dated[0][order]
    if (undated := times == np.iinfo(np.int64).min).any():
        raise ValueError(f"Row {order[undated.argmax()]} of forecasts has no valid date.")
    wrong = times[1:] < times[:-1] if may_repeat else times[1:] <= times[:-1]
    wrong[edges[1:-1] - 1] = False
    if not wrong.any():
        return
    at = int(wrong.argmax())
    before, row = order[at], order[at + 1]
    several = "" if keys else " If the table holds several series, name them with by=."
    if times[at] == times[at + 1]:
        raise ValueError(
            f"Rows {before} and {row} have the same date, {rows[row]}, so it would count twice. "
            f"Remove one, or drop the index to take the rows as they stand.{several}"
        )
    raise ValueError(
        f"The dates run backwards: row {row}, {rows[row]}, follows {rows[before]}. Put the rows "
        f"in order of time, as with sort_index().{several}"
    )
