"""The rows of a user's data: an array, a DataFrame or a dict of arrays."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionDtype

from gposterior._core import labelled
from gposterior._core.types import Array

Rows: TypeAlias = Any
"""An array, a Series, a DataFrame or a dict of arrays, in whichever form the user's loss takes."""
_Column: TypeAlias = Array | pd.Series

_MOST_VARIED = 64
"""Of the columns, and of the entries of one row of each."""
_NUMERIC_KINDS = "fiub"


def snapshot(data: Any) -> tuple[Rows, pd.Index]:
    """A copy that later changes by the user cannot reach, and the labels of its rows."""
    data = labelled.native(data)
    if isinstance(data, labelled.PANDAS):
        return data.copy(), data.index
    if isinstance(data, Mapping):
        return _snapshot_of_columns(data)
    if isinstance(data, tuple) and any(np.ndim(part) for part in data):
        raise TypeError(
            "data is a tuple of arrays, which could be its rows or its columns. "
            'Pass columns in a dict, as in {"x": x, "y": y}, and rows in one array.'
        )
    array = np.array(labelled.unmasked(data, "data"))
    if not array.ndim:
        raise TypeError(f"data must be an array, a DataFrame or a dict of arrays, not {data!r}.")
    return array, pd.RangeIndex(len(array))


def _snapshot_of_columns(data: Mapping[Hashable, Any]) -> tuple[Rows, pd.Index]:
    aligned, labels = labelled.aligned(data, "data")
    arrays = {name: np.array(column) for name, column in aligned.items()}
    lengths = {name: len(array) if array.ndim else None for name, array in arrays.items()}
    if len(set(lengths.values())) != 1 or None in lengths.values():
        raise ValueError(f"The arrays in data must have one length, not {lengths}.")
    if labels is None:
        labels = pd.RangeIndex(next(iter(lengths.values())))
    return arrays, labels


def cut(data: Rows, start: int, stop: int) -> Rows:
    """A copy, which a user's function may write into."""
    if isinstance(data, dict):
        return {name: column[start:stop].copy() for name, column in data.items()}
    if isinstance(data, labelled.PANDAS):
        return data.iloc[start:stop].copy()
    return data[start:stop].copy()


def concatenate(parts: Sequence[Rows]) -> Rows:
    if isinstance(parts[0], dict):
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if isinstance(parts[0], labelled.PANDAS):
        return pd.concat(parts)
    return np.concatenate(parts)


def columns(data: Rows) -> dict[Any, Array]:
    if isinstance(data, pd.DataFrame | dict):
        return {name: np.asarray(column) for name, column in data.items()}
    return {"data": np.asarray(data)}


def like(rows: Any, template: Rows) -> Rows:
    """New rows in the form of the template, with its dtypes. A lone row gets its axis of rows."""
    rows = labelled.native(labelled.unmasked(rows, "The rows"))
    if not isinstance(template, pd.DataFrame | dict):
        return _column_like(rows, template, "the rows")
    if labelled.is_list_of_rows(rows):
        rows = pd.DataFrame(list(rows))
    if not isinstance(rows, Mapping | pd.DataFrame | pd.Series):
        raise TypeError(f"The rows must have the columns {list(template)}, as the data has.")
    if missing := [name for name in template if name not in rows]:
        raise ValueError(f"The rows lack the columns {missing}.")
    aligned, labels = labelled.aligned({name: rows[name] for name in template}, "the rows")
    shaped = {name: _column_like(aligned[name], template[name], repr(name)) for name in template}
    if isinstance(rows, pd.Series) and rows.name is not None:  # It is one row of a frame.
        labels = pd.Index([rows.name])
    if isinstance(template, dict):
        return _as_dict(shaped, labels)
    return _as_frame(shaped, template.columns, labels)


def _as_frame(shaped: dict[Hashable, pd.Series], names: pd.Index, labels: pd.Index | None) -> Rows:
    by_position = {j: column.reset_index(drop=True) for j, column in enumerate(shaped.values())}
    frame = pd.DataFrame(by_position).set_axis(names, axis=1)
    if labels is None:
        return frame
    return frame.set_axis(labels)


def _as_dict(shaped: dict[Hashable, _Column], labels: pd.Index | None) -> Rows:
    """The labels become the index of the first column of numbers, where `snapshot` finds them."""
    if labels is None:
        return shaped
    arrays = {name: np.asarray(column) for name, column in shaped.items()}
    for name, array in arrays.items():
        if array.ndim == 1 and array.dtype.kind in _NUMERIC_KINDS:
            return arrays | {name: pd.Series(array, labels)}
    return arrays


def _column_like(rows: Any, template: _Column, what: str) -> _Column:
    if isinstance(template, pd.Series):
        if not isinstance(rows, pd.Series):
            rows = pd.Series(rows if pd.api.types.is_list_like(rows) else [rows])
        return _with_dtype(rows, template.dtype, what)
    array = np.asarray(rows)
    if array.ndim == template.ndim - 1:
        array = array[None]
    if array.ndim != template.ndim or array.shape[1:] != template.shape[1:]:
        raise ValueError(f"Each row must have shape {template.shape[1:]}; got {np.shape(rows)}.")
    array = _with_dtype(array, template.dtype, what)
    if isinstance(rows, pd.Series) and array.ndim == 1:
        return pd.Series(array, rows.index)
    return array


def _with_dtype(column: _Column, dtype: np.dtype | ExtensionDtype, what: str) -> _Column:
    """Converted where that loses nothing. A row of a frame has lost its columns' dtypes."""
    if isinstance(dtype, pd.CategoricalDtype):
        return _as_categories(column, dtype, what)
    if column.dtype == dtype or np.dtype(object) == dtype:
        return column
    try:
        with np.errstate(all="ignore"):
            converted = column.astype(dtype)
        if _have_same_values(column, converted):
            return converted
    except (TypeError, ValueError, OverflowError):
        pass
    return column


def _as_categories(column: pd.Series, dtype: pd.CategoricalDtype, what: str) -> pd.Series:
    values = column.astype(object)
    unknown = values[values.notna() & ~values.isin(dtype.categories)]
    if unknown.size:
        raise ValueError(
            f"{what} has the category {unknown.iloc[0]!r}, and the data's are "
            f"{dtype.categories.tolist()}."
        )
    return values.astype(dtype)


def _have_same_values(first: _Column, second: _Column) -> bool:
    is_missing = np.asarray(pd.isna(first))
    if not np.array_equal(is_missing, np.asarray(pd.isna(second))):
        return False
    is_present = ~is_missing
    return np.array_equal(
        np.asarray(first, object)[is_present], np.asarray(second, object)[is_present]
    )


def variations(data: Rows) -> Iterator[tuple[Array, Callable[[Array], Rows]]]:
    """The first numeric columns, each with a function that puts other values into row 0."""
    for name, array in itertools.islice(columns(data).items(), _MOST_VARIED):
        if array.dtype.kind in _NUMERIC_KINDS and len(array):
            for entry in itertools.islice(np.ndindex(array.shape[1:]), _MOST_VARIED):
                yield array[:, *entry], partial(_first_row_with, data, name, entry)


def _first_row_with(data: Rows, name: Hashable, entry: tuple[int, ...], values: Array) -> Rows:
    """A copy of row 0 for each of the values, which takes the place of one entry of a column."""
    first = np.zeros(len(values), int)
    if isinstance(data, pd.Series):
        return pd.Series(values, data.index[first], name=data.name)
    if isinstance(data, pd.DataFrame):
        frame = data.iloc[first].copy()
        frame[name] = values
        return frame
    copies = {key: column[first] for key, column in columns(data).items()}
    np.moveaxis(copies[name], 0, -1)[entry] = values
    if isinstance(data, dict):
        return copies
    return copies[name]
