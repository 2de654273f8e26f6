"""ArviZ's containers, both before its version 1.0 and since."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr

from gposterior._core.arviz import IS_OLD
from gposterior._core.types import Array
from gposterior._models.protocols import Layout

Attributes: TypeAlias = dict[str, str | float]
Container: TypeAlias = "xr.DataTree | az.InferenceData"


class Group(NamedTuple):
    leading_dims: tuple[str, ...]
    """The first axes, which all the arrays share."""
    arrays: Mapping[str, Array]


def _storable(name: str) -> str:
    """NetCDF reads a slash as a path, so it becomes a division sign that looks the same.

    ArviZ keeps two names for its own axes.
    """
    if name in ("chain", "draw"):
        return f"{name}_"
    return name.replace("/", "\N{DIVISION SLASH}")


class _Label(str):
    """Text, which NetCDF can hold, that still equals the label which it stands for."""

    original: object
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return str.__eq__(self, other) is True or bool(self.original == other)


def _coordinate(labels: Array | pd.Index) -> Array | pd.Index:
    """PyMC draws a variable afresh from its prior unless these equal the model's coords."""
    plain = _plain(labels)
    if plain.dtype.kind == "M" and (plain == plain.astype("M8[us]")).all():
        plain = plain.astype("M8[us]")
    if plain.dtype.kind not in "UM" or plain.tolist() == list(labels):
        return plain
    texts = list(map(_Label, labels))
    for text, label in zip(texts, labels, strict=True):
        text.original = label
    return pd.Index(texts, object)


def _plain(array: Array | pd.Index) -> Array:
    """Numbers and dates as they are, and anything else as text."""
    if isinstance(array, pd.Index) and array.dtype.kind == "M":
        return array.tz_localize(None).to_numpy()
    if isinstance(array, pd.MultiIndex):
        return np.array([str(label) for label in array])
    array = np.asarray(array)
    return array if array.dtype.kind in "fiubMm" else np.vectorize(str, [str])(array)


def _dims(name: str, group: Group, layout: Layout, sizes: Mapping[str, int]) -> list[str]:
    """The names of an array's axes after the leading ones: the model's, wherever they fit.

    `sizes` are those of the dims that earlier arrays of the group have.
    """
    given = layout.dims.get(name, [])
    dims: list[str] = []
    for axis, size in enumerate(group.arrays[name].shape[len(group.leading_dims) :]):
        dim = given[axis] if axis < len(given) else ""
        expected = len(layout.coords[dim]) if dim in layout.coords else sizes.get(dim, size)
        is_taken = dim in (*group.arrays, *group.leading_dims, *dims)
        if not dim or is_taken or size != expected:
            dim = f"{name}_dim_{axis}"
        dims.append(dim)
    return dims


def _dataset(group: Group, layout: Layout, attributes: Attributes) -> xr.Dataset:
    leading = group.leading_dims
    variables = {}
    sizes: dict[str, int] = {}
    leading_sizes: dict[str, int] = {}
    for name, array in group.arrays.items():
        dims = _dims(name, group, layout, sizes)
        leading_sizes.update(zip(leading, array.shape, strict=False))
        sizes.update(zip(dims, array.shape[len(leading) :], strict=True))
        variables[_storable(name)] = ([*leading, *map(_storable, dims)], _plain(array))
    coords = {
        _storable(dim): _coordinate(layout.coords.get(dim, np.arange(size)))
        for dim, size in sizes.items()
    }
    coords |= {dim: np.arange(size) for dim, size in leading_sizes.items()}
    last = [dim for dim in map(_storable, layout.last_dims) if dim in coords]
    return xr.Dataset(variables, coords, attributes).transpose(..., *last)


def container(groups: dict[str, Group], layout: Layout, attributes: Attributes) -> Container:
    """Empty groups are left out."""
    datasets = {name: _dataset(x, layout, attributes) for name, x in groups.items() if x.arrays}
    if not IS_OLD:
        return xr.DataTree.from_dict(datasets)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It knows no group of weighted nodes.
        return az.InferenceData(**datasets)


def read_netcdf(path: Path) -> Container:
    return az.from_netcdf(str(path))
