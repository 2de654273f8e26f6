"""A user's `cluster` and `time` arguments, matched to the rows."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core import labelled
from gposterior._core.rows import Rows
from gposterior._core.types import Array


class Clusters(NamedTuple):
    numbers: Array
    """Of each row's cluster."""
    labels: pd.Index
    """Of the clusters, in the order that they appear."""


Column = Callable[[str], pd.Series]
"""Gives a column of the model's data by its name."""


def read_clusters(cluster: Any, rows: Rows, column_named: Column) -> list[Clusters]:
    """One for each way that the rows are clustered."""
    if cluster is None:
        return []
    columns = _columns(cluster, "cluster", rows, column_named)
    if len(columns) > 2:
        raise ValueError(f"cluster takes one column or two, not {len(columns)}.")
    return [_numbered(x, "cluster", rows, sort=False) for x in columns]


def read_time(time: Any, rows: Rows, column_named: Column) -> Clusters | bool | None:
    """The times are numbered in their own order."""
    if time is None or isinstance(time, bool | np.bool_):
        return None if time is None else bool(time)
    column, *others = _columns(time, "time", rows, column_named)
    if others:
        raise ValueError(f"time takes one column, not {len(others) + 1}.")
    return _numbered(_with_order(column), "time", rows, sort=True)


def _with_order(times: pd.Series) -> pd.Series:
    """Text sorts by its letters, which is not the order of "Jan" and "Feb", or of "9" and "10"."""
    if isinstance(times.dtype, pd.CategoricalDtype) and times.cat.ordered:
        return times
    labels = times.astype(object)
    if not any(isinstance(x, str) for x in labels):
        return labels.infer_objects()
    try:
        return pd.to_datetime(labels, format="ISO8601")
    except ValueError:
        raise ValueError(
            f"time has text such as {labels.iloc[0]!r}, whose order is unknown. Convert it to "
            "numbers, to dates with pd.to_datetime, or to an ordered Categorical."
        ) from None


def _numbered(column: pd.Series, what: str, rows: Rows, *, sort: bool) -> Clusters:
    numbers, labels = pd.factorize(column, sort=sort)
    if numbers.min(initial=0) < 0:
        raise ValueError(f"{what} has no label for row {rows.labels[int(numbers.argmin())]}.")
    return Clusters(numbers, pd.Index(labels, name=what if column.name is None else column.name))


def _columns(argument: Any, what: str, rows: Rows, column_named: Column) -> list[pd.Series]:
    """Each with one label for each row, in the rows' order."""
    argument = labelled.native(argument)
    if isinstance(argument, str):
        argument = [argument]
    if _are_names(argument, rows):
        return [column_named(name) for name in argument]
    columns = []
    for given in _split(argument, what, rows):
        is_labelled = isinstance(given, pd.Series)
        column = _in_row_order(given, what, rows) if is_labelled else pd.Series(given)
        if len(column) != len(rows):
            raise ValueError(
                f"{what} has {len(column):,} labels, and there are {len(rows):,} rows."
            )
        columns.append(column)
    return columns


def _are_names(argument: Any, rows: Rows) -> bool:
    is_short = isinstance(argument, list | tuple) and 0 < len(argument) < min(len(rows), 4)
    return is_short and all(isinstance(x, str) for x in argument)


def _split(argument: Any, what: str, rows: Rows) -> list[Any]:
    if np.ma.is_masked(argument):
        raise ValueError(f"{what} has masked entries. Every row needs a label.")
    if isinstance(argument, pd.Series):
        return [argument]
    if isinstance(argument, pd.DataFrame):
        return [column for _, column in argument.items()]
    if not pd.api.types.is_list_like(argument) or isinstance(argument, Mapping | set):
        raise TypeError(
            f"{what} must hold one label for each row, or be the name of a column of the data."
        )
    entries = list(argument)
    if not any(map(_is_array, entries)):
        return [entries]
    if len(entries) != len(rows):  # A list of columns, and not of rows
        return entries
    return [list(column) for column in zip(*entries, strict=True)]


def _is_array(label: Any) -> bool:
    """A tuple is a label of its own."""
    return isinstance(label, list | np.ndarray | pd.Series)


def _in_row_order(column: pd.Series, what: str, rows: Rows) -> pd.Series:
    index = column.index
    if index.equals(rows.labels):
        return column
    has_every_row = index.is_unique and rows.labels.isin(index).all()
    if rows.are_labels_given or labelled.has_labels(rows.labels):
        if has_every_row:
            return column.loc[rows.labels]
        if labelled.has_labels(index):
            raise ValueError(
                f"The labels of {what} are not those of the rows. "
                f"If it is in the order of the rows, pass {what}.to_numpy()."
            )
    elif has_every_row and len(index) == len(rows):
        raise ValueError(
            f"The index of {what} is 0, 1, … in another order, and the model's rows have no labels "
            f"to match it to. Pass {what}.to_numpy() if it is in the order of the model's rows, or "
            f"{what}.sort_index() if it was sorted after the model was made."
        )
    return column
