"""From what a user passes to frames and arrays."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core import labelled
from gposterior._core.arguments import MAX_NODE_VALUES
from gposterior._core.types import Array

_NUMERIC = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}
_MOST_KEY_NAMES = 4
"""A longer list in `by` is taken for the rows' own series, and not for misspelt names."""


def numbers(column: pd.Series, what: str, advice: str = "") -> Array:
    """A copy as floats, with NaN for what is missing. Text is never read as a number."""
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, copy=True, na_value=np.nan)
    present = column.notna().to_numpy()
    kind = pd.api.types.infer_dtype(column[present].tolist())
    if kind not in _NUMERIC:
        raise TypeError(f"{what} must hold numbers, not {kind} values. {advice}".strip())
    values = np.full(len(column), np.nan)
    values[present] = column[present].tolist()
    return values


def as_frame(forecasts: Any) -> pd.DataFrame:
    table = labelled.native(labelled.unmasked(forecasts, "forecasts"))
    if isinstance(table, Mapping):
        return _joined(table)
    if labelled.is_list_of_rows(table):
        return pd.DataFrame([dict(row.items()) for row in table])
    if isinstance(table, labelled.PANDAS):
        require_size(table.size)
        return pd.DataFrame(table)
    need = "forecasts must be a table, with a row for each time and a column for each expert"
    require_size(np.prod(getattr(table, "shape", 0), dtype=float))
    try:
        values = np.asarray(table)
    except ValueError:
        raise ValueError(f"{need}. Its rows differ in length: fill the gaps with NaN.") from None
    if values.ndim != 2:
        raise ValueError(f"{need}, not {type(table).__name__} of shape {values.shape}.")
    return pd.DataFrame(values, copy=False)


def require_size(cells: float) -> None:
    if cells > MAX_NODE_VALUES:
        raise ValueError(
            f"forecasts has {cells:,.0f} cells, past the limit of {MAX_NODE_VALUES:,}. Combine "
            "fewer series at a time, or use a Combiner."
        )


def _joined(columns: Mapping[Hashable, Any]) -> pd.DataFrame:
    """Series over different dates are experts that join or leave."""
    indexes = [getattr(x, "index", None) for x in columns.values()]
    are_dated = all(isinstance(x, pd.DatetimeIndex | pd.PeriodIndex) for x in indexes)
    if are_dated:
        return pd.DataFrame(dict(columns))
    matched, labels = labelled.aligned(columns, "forecasts")
    shapes = {np.shape(x) for x in matched.values()}
    if len(shapes) > 1 or len(shapes.pop()) != 1:
        raise ValueError(
            "Each expert in forecasts needs one forecast for each row. Put them in one DataFrame, "
            "with NaN where an expert has none."
        )
    plain = {k: x.array if isinstance(x, pd.Series) else x for k, x in matched.items()}
    return pd.DataFrame(plain, labels)


def as_floats(table: pd.DataFrame) -> Array:
    if all(isinstance(x, np.dtype) and x.kind in "fiub" for x in set(table.dtypes)):
        return np.array(table.to_numpy(float), order="C")
    advice = "Drop it, make it the index to label the rows, or name it in by= or time=."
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
        fault = f"the shape {shape}" if shape else f"be {values!r}"
        raise ValueError(f"{what} must have one entry for each row of forecasts, not {fault}.")
    values = pd.Series(values)
    if has_index or len(values) != len(rows):
        return values
    return values.set_axis(rows)


def matched_outcomes(outcomes: Any, rows: pd.Index) -> tuple[pd.Series, pd.Index]:
    """In the order of the rows, and the rows' labels. A row that they lack has no outcome yet."""
    given = _vector(outcomes, "outcomes", rows)
    index = given.index
    is_comparable = labelled.has_labels(rows) or index.dtype.kind in "iu"
    if len(index) < len(rows) and labelled.has_labels(index) and is_comparable:
        if rows[: len(index)].equals(index):
            return given.reset_index(drop=True).reindex(range(len(rows))), rows
        if rows.is_unique and index.is_unique and index.isin(rows).all():
            return given.reindex(rows), rows
        # Called for its error, which names the labels that do not match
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
        rows = index  # The rows have no labels, and take those of the outcomes.
    return given.iloc[positions], rows


def split_keys(by: Any, table: pd.DataFrame) -> tuple[list[Any], pd.DataFrame]:
    """The columns that tell the series apart, and the table without those that it held."""
    if by is None:
        return [], table
    names = []
    if isinstance(by, str):
        names = [by]
    elif isinstance(by, list | tuple):
        names = list(by)
    known = {*table.columns, *table.index.names} - {None}
    are_known = all(isinstance(x, str) and x in known for x in names)
    if names and are_known and len(set(names)) == len(names):
        keys = [column_or_level(table, name) for name in names]
        return keys, table.drop(columns=[x for x in names if x in table.columns])
    if isinstance(by, str) or (0 < len(names) <= _MOST_KEY_NAMES and len(names) != len(table)):
        raise ValueError(
            f"by={by!r} does not name columns or index levels of forecasts, and it does not have "
            f"an entry for each of the {len(table):,} rows."
        )

    # `by` holds the keys themselves. One that is also a column of the table is no expert.
    by = labelled.native(by)
    keys = [x for _, x in by.items()] if isinstance(by, pd.DataFrame) else [by]
    for key in keys:
        name = getattr(key, "name", None)
        if isinstance(key, pd.Series) and name in table.columns and key.equals(table[name]):
            table = table.drop(columns=[name])
    return keys, table


def column_or_level(table: pd.DataFrame, name: Hashable) -> pd.Index:
    if name in table.columns:
        return pd.Index(table[name])
    return table.index.get_level_values(name)


def key_column(values: Any, rows: pd.Index) -> pd.Index:
    """One of the keys that `split_keys` gives, in the order of the rows."""
    if isinstance(values, pd.Index):
        values = values.to_flat_index()
    key = _vector(values, "by", rows)
    if len(key) != len(rows):
        raise ValueError(f"forecasts has {len(rows):,} rows, and by has {len(key):,} entries.")
    key = key.iloc[labelled.order(key.index, rows, "The labels of by")]
    if key.hasnans:
        raise ValueError(f"by is missing in row {key.isna().argmax()}. Every row needs a series.")
    return pd.Index(key, tupleize_cols=False)


def savable(labels: pd.Index) -> pd.Index:
    """Arrow's text does not come back from a file as it was, and pandas' own does."""
    return labels.astype(str) if labels.dtype.kind == "U" else labels


def labels_of(columns: list[pd.Index], rows: Array) -> pd.Index:
    """These rows of the columns, as one index."""
    parts = [savable(column[rows]) for column in columns]
    return parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)


def require_rows_and_experts(shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise ValueError(f"forecasts needs a row and an expert, and has the shape {shape}.")
