"""The one file that knows ArviZ, in both its generations."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr

from gposterior._core.types import Array
from gposterior._models.protocols import Layout

_IS_OLD = az.__version__.startswith("0.")
Group = tuple[tuple[str, ...], Mapping[str, Array]]
"""The names of the leading axes that a group's arrays share, and the arrays."""


def fit_pareto_k(log_weights: Array) -> float:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        if _IS_OLD:
            k = az.psislw(log_weights.copy())[1]
        else:
            from arviz_stats.base import array_stats

            try:  # It takes log-likelihoods, which are log weights with the other sign.
                k = array_stats.psislw(-log_weights)[1]
            except ValueError:  # All but a few of the weights underflow.
                k = math.inf
    return float(k)


def _storable(name: str) -> str:
    """NetCDF reads a slash as a path, so it becomes a division sign that looks the same.

    ArviZ keeps two names for its own axes.
    """
    return name.replace("/", "\N{DIVISION SLASH}") + "_" * (name in ("chain", "draw"))


class _Label(str):
    """Text, which NetCDF can hold, that still equals the label which it stands for."""

    original: Any
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return str.__eq__(self, other) is True or bool(self.original == other)


def _coordinate(labels: Any) -> Any:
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


def _plain(array: Any) -> Array:
    """Numbers and dates as they are, and anything else as text."""
    if isinstance(array, pd.Index) and array.dtype.kind == "M":
        return array.tz_localize(None).to_numpy()
    if isinstance(array, pd.MultiIndex):
        return np.array([str(label) for label in array])
    array = np.asarray(array)
    return array if array.dtype.kind in "fiubMm" else np.vectorize(str, [str])(array)


def _dataset(group: Group, layout: Layout, attributes: dict[str, Any]) -> xr.Dataset:
    leading, arrays = group
    variables, sizes = {}, {}  # type: ignore[var-annotated]
    for name, array in arrays.items():
        dims, given = list(leading), layout.dims.get(name, [])
        for j, size in enumerate(array.shape[len(leading) :]):
            dim = given[j] if j < len(given) else None
            fits = dim and len(layout.coords.get(dim, range(sizes.get(dim, size)))) == size
            dims.append(dim if dim and fits and dim not in (*arrays, *dims) else f"{name}_dim_{j}")
        sizes.update(list(zip(dims, array.shape, strict=True))[len(leading) :])
        variables[_storable(name)] = (
            [*leading, *map(_storable, dims[len(leading) :])],
            _plain(array),
        )
    coords = {
        _storable(dim): _coordinate(layout.coords.get(dim, np.arange(n)))
        for dim, n in sizes.items()
    }
    coords |= {dim: np.arange(n) for dim, n in zip(leading, array.shape, strict=False)}
    last = [dim for dim in map(_storable, layout.last_dims) if dim in coords]
    return xr.Dataset(variables, coords, attributes).transpose(..., *last)


def container(groups: dict[str, Group], layout: Layout, attributes: dict[str, Any]) -> Any:
    datasets = {name: _dataset(x, layout, attributes) for name, x in groups.items() if x[1]}
    if not _IS_OLD:
        return xr.DataTree.from_dict(datasets)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It knows no group of weighted nodes.
        return az.InferenceData(**datasets)
