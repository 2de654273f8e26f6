"""Nodes from a user's arrays, checked and copied."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core import arguments, labelled
from gposterior._core.types import Array, Values, each, named
from gposterior._core.vectors.weights import normalised
from gposterior._nodes.nodeset import Kind, NodeSet, Provenance


def from_arrays(values: Any, log_mass: Any) -> NodeSet:
    values, labels, kind = _with_labels(values)
    log_mass = labelled.as_series(labelled.unmasked(log_mass, "log_mass"))
    if isinstance(log_mass, pd.Series):
        if labels is None:
            labels = log_mass.index
        log_mass = labelled.vector(log_mass, labels, "log_mass")
    elif kind == "own":
        labels = None  # The index of the values served only to align them.
    size = _node_count(values)
    values = each(values, np.array)
    require_finite(values)
    for name, array in named(values).items():
        if array.dtype.kind not in "fiub":
            raise TypeError(f"The values of {name!r} at the nodes must be real numbers.")
    log_mass = _checked_log_mass(log_mass, size)
    if not labelled.has_labels(labels):
        labels = None
    return NodeSet(values, normalised(log_mass), Provenance(kind, labels=labels))


def require_finite(values: Values) -> None:
    for name, array in named(values).items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError(
                f"The values of {name!r} at the nodes must be finite, and some are not."
            )


def _with_labels(values: Any) -> tuple[Any, pd.Index | None, Kind]:
    """Values that are text are the names of experts."""
    values = labelled.native(labelled.unmasked(values, "values"))
    if isinstance(values, Mapping | pd.DataFrame):
        columns, labels = labelled.aligned(dict(values.items()), "values")
        return {str(name): array for name, array in columns.items()}, labels, "own"
    if np.ndim(values) == 1 and len(values) and all(isinstance(x, str) for x in values):
        return np.arange(len(values)), pd.Index(values), "experts"
    if isinstance(values, pd.Series):
        return values, values.index, "own"
    return values, None, "own"


def _node_count(values: Any) -> int:
    shapes = {name: np.shape(array) for name, array in named(values).items()}
    lengths = {shape[0] if shape else 0 for shape in shapes.values()}
    if len(lengths) > 1 or 0 in lengths:
        raise ValueError(
            f"Values need the same number of nodes, one or more, on their first axis: {shapes}."
        )
    size = max(lengths, default=1)  # A space with no parameters has one node.
    dimensions = sum(math.prod(shape[1:]) for shape in shapes.values())
    arguments.node_count(size, dimensions, "Nodes")
    return size


def _checked_log_mass(log_mass: Any, size: int) -> Array:
    if log_mass is None:
        return np.zeros(size)
    checked = np.array(log_mass, float)
    if checked.shape != (size,):
        raise ValueError(f"log_mass must have shape ({size},), one a node, not {checked.shape}.")
    if not np.isfinite(checked.max()):
        raise ValueError("log_mass must have no NaN and no +inf, and one entry or more above -inf.")
    return checked
