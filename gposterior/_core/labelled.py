"""The one place where labelled input becomes plain arrays.

Labels are matched, never paired by position. Labels 0, 1, … that pandas made up count as none.
Masks are refused, since NumPy would read what lies under them.
"""

import sys
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.types import Array

PANDAS = (pd.DataFrame, pd.Series)
_MOST_LABELS_SHOWN = 5


def native(data: Any) -> Any:
    """Another library's frame, series or labelled array as pandas'. Anything else is unchanged."""
    if isinstance(data, (*PANDAS, np.ndarray, list, tuple, dict, int, float)):
        return data
    xarray = sys.modules.get("xarray")  # If nobody has imported it, the data are not its.
    if xarray and isinstance(data, xarray.DataArray):
        return data.to_pandas() if data.ndim in (1, 2) else data.to_numpy()
    if xarray and isinstance(data, xarray.Dataset):
        return {name: native(array) for name, array in data.items()}
    import narwhals

    wrapped = narwhals.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, narwhals.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, narwhals.DataFrame):
        return pd.DataFrame({x.name: _series(x) for x in wrapped.iter_columns()})
    if isinstance(wrapped, narwhals.Series):
        return _series(wrapped)
    return data


def _series(column: Any) -> pd.Series:
    """Not by `to_pandas`, which needs pyarrow."""
    import narwhals

    if column.dtype in (narwhals.Categorical, narwhals.Enum):
        categories = getattr(column.dtype, "categories", None)
        return pd.Series(pd.Categorical(column.to_list(), categories), name=column.name)
    is_plain = column.dtype.is_numeric() or not getattr(column.dtype, "time_zone", None)
    return pd.Series(column.to_numpy() if is_plain else column.to_list(), name=column.name)


def unmasked(data: Any, what: str) -> Any:
    parts = data if isinstance(data, list | tuple) else [data]
    if any(isinstance(x, np.ma.MaskedArray) and np.ma.is_masked(x) for x in parts):
        raise ValueError(f"{what} has masked entries. Fill them, or drop their rows.")
    return data


def has_labels(index: pd.Index | None) -> bool:
    if index is None:
        return False
    is_default = isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1
    return not is_default


def order(given: pd.Index | None, wanted: pd.Index | None, what: str) -> Array | slice:
    """The positions in `given` of the labels `wanted`. Where either has none, all as they stand."""
    if given is None or wanted is None or given.equals(wanted):
        return slice(None)
    if given.is_unique and wanted.is_unique and len(given) == len(wanted):
        positions = given.get_indexer(wanted)
        if positions.min(initial=0) >= 0:
            return positions
    if not (has_labels(given) and has_labels(wanted)):
        return slice(None)
    unknown = _first_absent(given, wanted)
    missing = _first_absent(wanted, given)
    fault = f"Unknown: {unknown}. Missing: {missing}." if unknown or missing else "Some repeat."
    raise ValueError(f"{what} cannot be matched by label. {fault}")


def _first_absent(labels: pd.Index, others: pd.Index) -> list[Hashable]:
    """The first few labels that are not among the others."""
    present = set(others)
    return [label for label in labels if label not in present][:_MOST_LABELS_SHOWN]


def as_series(values: Any) -> Any:
    """A mapping or a labelled vector as a Series. Anything else is unchanged."""
    if isinstance(values, Mapping):
        return pd.Series(list(values.values()), pd.Index(list(values)))
    return native(values)


def is_list_of_rows(data: Any) -> bool:
    is_list = isinstance(data, list | tuple) and len(data) > 0
    return is_list and all(isinstance(row, Mapping | pd.Series) for row in data)


def aligned(columns: Mapping[Any, Any], what: str) -> tuple[dict[Any, Any], pd.Index | None]:
    """Columns whose rows are in one order, and the labels of those rows."""
    columns = {k: native(unmasked(x, f"{k!r} in {what}")) for k, x in columns.items()}
    indexes = {name: x.index for name, x in columns.items() if isinstance(x, PANDAS)}
    if not indexes:
        return columns, None
    first, labels = next(iter(indexes.items()))
    all_have_labels = len(indexes) == len(columns)
    for name, index in indexes.items():
        if index.equals(labels) or len(index) != len(labels):  # Callers check the lengths.
            continue
        is_permutation = False
        if index.is_unique and labels.is_unique:
            positions = index.get_indexer(labels)
            is_permutation = positions.min() >= 0
        # A column without labels might be in either order.
        if not (is_permutation and all_have_labels):
            raise ValueError(
                f"In {what}, {first!r} and {name!r} have other labels, or another order of them. "
                "Put the columns in one DataFrame, or pass arrays to pair them by position."
            )
        columns[name] = columns[name].iloc[positions]
    return columns, labels


def matrix(table: Any) -> tuple[Any, pd.Index | None, pd.Index | None]:
    """A table's numbers, which may stay on disk, and the labels of its rows and its columns."""
    xarray = sys.modules.get("xarray")
    if xarray and isinstance(table, xarray.DataArray) and table.ndim == 2:
        return table, table.indexes.get(table.dims[0]), table.indexes.get(table.dims[1])
    table = native(table)
    if isinstance(table, Mapping) and table and all(np.ndim(x) == 1 for x in table.values()):
        columns, labels = aligned(table, "the table")
        table = pd.DataFrame({name: np.asarray(x) for name, x in columns.items()}, labels)
    elif is_list_of_rows(table):
        rows = list(map(as_series, table))
        column_labels = rows[0].index
        matched = [vector(row, column_labels, f"row {t}") for t, row in enumerate(rows)]
        table = pd.DataFrame(matched, columns=column_labels)
    if not isinstance(table, pd.DataFrame):
        return table, None, None
    for name, dtype in table.dtypes.items():
        if dtype.kind not in "fiub":
            raise TypeError(
                f"Column {name!r} holds {dtype}, not losses. Drop it, or make it the index to "
                "label the rounds."
            )
    return table.to_numpy(float, na_value=np.nan), table.index, table.columns


def vector(values: Any, wanted: pd.Index | None, what: str) -> Array:
    """One number for each of the labels `wanted`, in their order."""
    values = as_series(unmasked(values, what))
    if not isinstance(values, pd.Series):
        return np.asarray(values)
    if has_labels(values.index) and wanted is not None and not has_labels(wanted):
        wanted = pd.Index(np.arange(len(wanted)))  # Its labels must then be the positions.
    return values.to_numpy()[order(values.index, wanted, f"The labels of {what}")]
