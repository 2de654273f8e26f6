"""The rows of a user's data: an array, a DataFrame or a dict of arrays."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core import labelled
from gposterior._core.types import Array

_MOST_VARIED = 64


def snapshot(data: Any) -> tuple[Any, pd.Index]:
    """A copy that later changes by the user cannot reach, and the labels of its rows."""
    data = labelled.native(data)
    if isinstance(data, labelled.PANDAS):
        return data.copy(), data.index
    if isinstance(data, Mapping):
        matched, labels = labelled.aligned(data, "data")
        columns = {name: np.array(column) for name, column in matched.items()}
        lengths = {name: len(array) if array.ndim else None for name, array in columns.items()}
        if len(set(lengths.values())) != 1 or None in lengths.values():
            raise ValueError(f"The arrays in data must have one length, not {lengths}.")
        return columns, pd.RangeIndex(next(iter(lengths.values()))) if labels is None else labels
    if isinstance(data, tuple) and any(np.ndim(part) for part in data):
        raise TypeError(
            "data is a tuple of arrays, which could be its rows or its columns. "
            'Pass columns in a dict, as in {"x": x, "y": y}, and rows in one array.'
        )
    array = np.array(labelled.unmasked(data, "data"))
    if not array.ndim:
        raise TypeError(f"data must be an array, a DataFrame or a dict of arrays, not {data!r}.")
    return array, pd.RangeIndex(len(array))


def cut(data: Any, start: int, stop: int) -> Any:
    """A copy, which a user's function may write into."""
    if isinstance(data, dict):
        return {name: column[start:stop].copy() for name, column in data.items()}
    return (data.iloc if isinstance(data, labelled.PANDAS) else data)[start:stop].copy()


def concatenate(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return pd.concat(parts) if isinstance(parts[0], labelled.PANDAS) else np.concatenate(parts)


def columns(data: Any) -> dict[Any, Array]:
    if isinstance(data, pd.DataFrame | dict):
        return {name: np.asarray(column) for name, column in data.items()}
    return {"data": np.asarray(data)}


def like(rows: Any, template: Any) -> Any:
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
    given, labels = labelled.aligned({name: rows[name] for name in template}, "the rows")
    shaped = {name: _column_like(given[name], template[name], repr(name)) for name in template}
    if isinstance(rows, pd.Series) and rows.name is not None:
        labels = pd.Index([rows.name])
    if isinstance(template, dict):
        return shaped if labels is None else _under(labels, shaped)
    frame = pd.DataFrame({j: x.reset_index(drop=True) for j, x in enumerate(shaped.values())})
    frame = frame.set_axis(template.columns, axis=1)
    return frame if labels is None else frame.set_axis(labels)


def _under(labels: pd.Index, arrays: dict[Any, Any]) -> dict[Any, Any]:
    """The labels ride on a column of numbers, where `snapshot` finds them."""
    plain = {name: np.asarray(array) for name, array in arrays.items()}
    numeric = (name for name, x in plain.items() if x.ndim == 1 and x.dtype.kind in "fiub")
    return plain | {name: pd.Series(plain[name], labels) for name in itertools.islice(numeric, 1)}


def _column_like(rows: Any, template: Any, what: str) -> Any:
    if isinstance(template, pd.Series):
        if not isinstance(rows, pd.Series):
            rows = pd.Series(rows if pd.api.types.is_list_like(rows) else [rows])
        return _with_dtype(rows, template.dtype, what)
    array = np.asarray(rows)
    array = array[None] if array.ndim == template.ndim - 1 else array
    if array.ndim != template.ndim or array.shape[1:] != template.shape[1:]:
        raise ValueError(f"Each row must have shape {template.shape[1:]}; got {np.shape(rows)}.")
    array = _with_dtype(array, template.dtype, what)
    return (
        pd.Series(array, rows.index) if isinstance(rows, pd.Series) and array.ndim == 1 else array
    )


def _with_dtype(column: Any, dtype: Any, what: str) -> Any:
    """Converted where that loses nothing. A row of a frame has lost its columns' dtypes."""
    if isinstance(dtype, pd.CategoricalDtype):
        plain = column.astype(object)
        if (unknown := plain[plain.notna() & ~plain.isin(dtype.categories)]).size:
            raise ValueError(
                f"{what} has the category {unknown.iloc[0]!r}, and the data's are "
                f"{dtype.categories.tolist()}."
            )
        return plain.astype(dtype)
    if column.dtype == dtype or np.dtype(object) == dtype:
        return column
    try:
        with np.errstate(all="ignore"):
            converted = column.astype(dtype)
        gaps = np.asarray(pd.isna(column))
        old, new = (np.asarray(x, object)[~gaps] for x in (column, converted))
        same = np.array_equal(gaps, np.asarray(pd.isna(converted))) and np.array_equal(old, new)
    except (TypeError, ValueError, OverflowError):
        same = False
    return converted if same else column


def variations(data: Any) -> Iterator[tuple[Array, Callable[[Array], Any]]]:
    """The first numeric columns, each with a function that puts other values into row 0."""

    def changed(name: Any, at: tuple[int, ...], points: Array) -> Any:
        first = np.zeros(len(points), int)
        if isinstance(data, pd.Series):
            return pd.Series(points, data.index[first], name=data.name)
        if isinstance(data, pd.DataFrame):
            frame = data.iloc[first].copy()
            frame[name] = points
            return frame
        copies = {key: column[first] for key, column in columns(data).items()}
        np.moveaxis(copies[name], 0, -1)[at] = points
        return copies if isinstance(data, dict) else copies[name]

    for name, array in list(columns(data).items())[:_MOST_VARIED]:
        if array.dtype.kind in "fiub" and len(array):
            for at in itertools.islice(np.ndindex(array.shape[1:]), _MOST_VARIED):
                yield array[:, *at], partial(changed, name, at)
