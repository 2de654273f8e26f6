"""From a user's new rows to values for a model's `pm.Data` containers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gposterior._core import labelled
from gposterior._core.types import Array
from gposterior._models import rows


@dataclass(frozen=True, eq=False)
class Container:
    own: Array
    """The model's own values."""
    is_by_row: bool
    is_whole: bool
    """Whether the model reads it as an index or a count."""
    is_in_prior: bool
    axes: dict[str, pd.Index]
    """The labels of its axes after the first, if they all have some."""


@dataclass(frozen=True, eq=False)
class NewData:
    labels: pd.Index
    by_row: dict[str, Array]
    shared: dict[str, Array]
    """The containers that all rows share, where they are given other values than the model's."""


def frame(new: Any) -> pd.DataFrame:
    new = labelled.native(new)
    if isinstance(new, pd.DataFrame):
        return new
    if isinstance(new, pd.Series):
        return new.to_frame().T
    if labelled.is_list_of_rows(new):
        return pd.DataFrame(list(new))
    if not isinstance(new, Mapping):
        raise TypeError("New rows for this model are a DataFrame with the columns of its data.")
    columns, labels = labelled.aligned(new, "the rows")
    return pd.DataFrame({name: np.atleast_1d(x) for name, x in columns.items()}, labels)


def read(new: Any, containers: Mapping[str, Container], wanted: Collection[str]) -> NewData:
    """The values that are given for the `wanted` containers. A frame may have other columns."""
    new = _by_name(new, containers)
    of_prior = [name for name, x in containers.items() if x.is_in_prior and not x.is_by_row]
    given = [name for name in containers if name in new and name in (*wanted, *of_prior)]
    shared = {
        name: _shared_value(name, new[name], containers[name], isinstance(new, pd.DataFrame))
        for name in given
        if not containers[name].is_by_row
    }
    changed = {name: x for name, x in shared.items() if not np.array_equal(x, containers[name].own)}
    if in_prior := [name for name in changed if containers[name].is_in_prior]:
        raise ValueError(
            f"The rows change {in_prior[0]!r}, which the prior reads, so the posterior would not "
            "be the same. Set it with pm.set_data, and fit the model again."
        )

    by_row = {name: containers[name] for name in given if containers[name].is_by_row}
    if by_row:
        columns, labels = _columns(new, by_row)
    else:  # All rows are alike, so only their number matters.
        others = {name: new[name] for name in new.keys() if name not in shared}  # noqa: SIM118
        columns = {}
        labels = _count_rows(new, others)
    return NewData(labels=labels, by_row=columns, shared=changed)


def _by_name(new: Any, containers: Mapping[str, Container]) -> Any:
    new = labelled.native(new)
    if labelled.is_list_of_rows(new):
        return pd.DataFrame(list(new))
    if not isinstance(new, Mapping | pd.DataFrame | pd.Series):
        raise TypeError(
            "New rows for a PyMC model are a dict or DataFrame of values for its pm.Data "
            "containers, the observations among them if they are scored. "
            f"This model has {list(containers) or 'none'}."
        )
    if isinstance(new, Mapping) and containers and new.keys() - containers.keys():
        raise ValueError(
            f"The rows have {list(new)}, and the model's pm.Data are {list(containers)}."
        )
    return new


def _count_rows(new: Any, columns: dict[str, Any]) -> pd.Index:
    if not isinstance(new, Mapping):
        return frame(new).index
    if not columns:
        return pd.RangeIndex(1)
    first = labelled.native(next(iter(columns.values())))
    return first.index if isinstance(first, labelled.PANDAS) else frame(columns).index


def _columns(new: Any, containers: Mapping[str, Container]) -> tuple[dict[str, Array], pd.Index]:
    if isinstance(new, Mapping):
        new = {name: _in_order(name, new[name], x) for name, x in containers.items()}
    template = {name: x.own for name, x in containers.items()}
    columns, labels = rows.snapshot(rows.like(new, template))
    for name, column in columns.items():
        if (gaps := np.argwhere(pd.isna(column))).size:
            raise ValueError(
                f"{name!r} is NaN in new row {labels[gaps[0, 0]]}. Fill it, or drop the row."
            )
    return {name: _numbers(name, x, containers[name]) for name, x in columns.items()}, labels


def _in_order(name: str, value: Any, container: Container) -> Any:
    """With its labelled axes in the order of the model's coords."""
    axes = container.axes
    if isinstance(value, xr.DataArray) and axes and set(axes) <= set(value.dims):
        value = value.transpose(..., *axes)
        for dim in axes.keys() & value.indexes.keys():
            value = value.isel({dim: _positions(name, value.indexes[dim], axes[dim])})
        return value
    value = labelled.native(value)
    if len(axes) != 1 or not isinstance(value, labelled.PANDAS):
        return value
    (labels,) = axes.values()
    if isinstance(value, pd.Series):  # One row
        return value.to_numpy()[_positions(name, value.index, labels)]
    return value.iloc[:, _positions(name, value.columns, labels)]


def _positions(name: str, given: pd.Index, wanted: pd.Index) -> Array | slice:
    if given.is_unique and wanted.isin(given).all():
        return given.get_indexer(wanted)
    is_numbering = wanted.equals(pd.RangeIndex(len(wanted)))
    if is_numbering or given.equals(wanted) or not labelled.has_labels(given):
        return slice(None)
    raise ValueError(
        f"{name!r} has the labels {given.tolist()}, and the model's coords for it are "
        f"{wanted.tolist()}. Rename them, or pass an array to pair them by position."
    )


def _shared_value(name: str, value: Any, container: Container, is_column: bool) -> Array:
    own = container.own
    if is_column and own.ndim == 0:
        distinct = value.unique()
        value = own if len(distinct) == 0 else np.squeeze(np.asarray(distinct))
    array = np.asarray(labelled.native(value))
    if array.shape != own.shape or (is_column and own.ndim):
        raise ValueError(
            f"{name!r} is shared by all the rows of the model's data, with shape {own.shape}, and "
            "cannot take a value for each new row. Leave it out, or give one value of that shape "
            "in a dict."
        )
    if pd.isna(array).any():
        raise ValueError(f"{name!r} is NaN. Give a number, or leave it out.")
    return _numbers(name, array, container)


def _numbers(name: str, values: Array, container: Container) -> Array:
    try:
        real = values.astype(float)
    except (TypeError, ValueError):
        raise TypeError(f"{name!r} must hold numbers, and holds {values.dtype}.") from None
    with np.errstate(all="ignore"):
        converted = values.astype(container.own.dtype)
    is_unfit = (converted != real) | (real != np.round(real))
    if container.is_whole and is_unfit.any():
        raise ValueError(
            f"The model reads {name!r} as whole numbers ({container.own.dtype}), such as indices "
            f"or counts, and the new rows have {real[is_unfit].flat[0]:g}."
        )
    return converted
