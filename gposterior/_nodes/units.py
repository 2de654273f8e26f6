"""The losses of independent units, which are rows or clusters of them, a few nodes at a time."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gposterior._core import labelled
from gposterior._core.loss import Loss
from gposterior._core.progress import report
from gposterior._core.types import Array, Values
from gposterior._models.base import LossModel

_CELLS = 2**22
_FEWEST_NODES = 32


def read_clusters(cluster: Any, model: LossModel) -> tuple[Array, pd.Index]:
    """Each row's cluster as a number, and the clusters' labels in the order that they appear."""
    rows = model.labels
    column = _one_column(labelled.native(cluster))
    column = _in_row_order(column, model) if isinstance(column, pd.Series) else pd.Series(column)
    if len(column) != len(rows):
        raise ValueError(f"cluster has {len(column):,} labels, and there are {len(rows):,} rows.")
    numbers, labels = pd.factorize(column)
    if numbers.min(initial=0) < 0:
        raise ValueError(f"cluster has no label for row {rows[int(numbers.argmin())]}.")
    return numbers, pd.Index(labels, name=column.name if column.name is not None else "cluster")


def _one_column(cluster: Any) -> pd.Series | list[Any]:
    if np.ma.is_masked(cluster):
        raise ValueError("cluster has masked entries. Every row needs a label.")
    if isinstance(cluster, pd.DataFrame) and cluster.shape[1] == 1:
        return cluster.iloc[:, 0]
    if isinstance(cluster, pd.Series):
        return cluster
    if pd.api.types.is_list_like(cluster) and not isinstance(cluster, pd.DataFrame | Mapping):
        labels = [x[0] if _is_array(x) and len(x) == 1 else x for x in cluster]
        if not any(map(_is_array, labels)):
            return labels
    raise TypeError("cluster must hold one label for each row, as in cluster=data['school'].")


def _is_array(label: Any) -> bool:
    """A tuple is a label of its own."""
    return isinstance(label, list | np.ndarray)


def _in_row_order(column: pd.Series, model: LossModel) -> pd.Series:
    rows, index = model.labels, column.index
    if index.equals(rows):
        return column
    has_every_row = index.is_unique and rows.isin(index).all()
    if model.has_given_labels or labelled.has_labels(rows):
        if has_every_row:
            return column.loc[rows]
        if labelled.has_labels(index):
            raise ValueError(
                "The labels of cluster are not those of the rows. "
                "Pass cluster.to_numpy() to pair them by position."
            )
    elif has_every_row and len(index) == len(rows):
        raise ValueError(
            "The index of cluster is 0, 1, … in another order, and the model's rows have no labels "
            "to match it to. Pass cluster.to_numpy() if it is in the order of the model's rows, or "
            "cluster.sort_index() if it was sorted after the model was made."
        )
    return column


def adding(units: Array, size: int | None = None) -> sparse.csr_array:
    """The matrix that adds up terms by their unit. A term of unit -1 is left out."""
    terms = np.flatnonzero(units >= 0)
    shape = int(units.max()) + 1 if size is None else size, len(units)
    return sparse.csr_array((np.ones(len(terms)), (units[terms], terms)), shape)


def unit_losses(
    model: LossModel, loss: Loss, values: Values, nodes: Array, units: Array | None = None
) -> Iterator[tuple[slice, Array]]:
    """For a few of `nodes` at a time: their places among those, and units by nodes."""
    model, step = model.under(loss.robustness), max(_CELLS // model.rounds, _FEWEST_NODES)
    add = None if units is None else adding(units)
    for first in range(0, len(nodes), step):
        part = slice(first, first + step)
        losses = model.at_nodes(values, nodes[part])
        if loss.loss_range:
            low, high = loss.loss_range
            losses = (np.clip(losses, low, high) - low) / (high - low)
        report()
        yield part, losses if add is None else add @ losses


def unit_moments(
    model: LossModel, loss: Loss, values: Values, nodes: Array, weights: Array,
    units: Array | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    """The mean and the variance of each unit's loss."""
    centre: Any = None
    first: Any = 0.0
    second: Any = 0.0
    for part, losses in unit_losses(model, loss, values, nodes, units):
        centre = losses[:, weights[part].argmax()].copy() if centre is None else centre
        losses = losses - centre[:, None]
        first, second = first + losses @ weights[part], second + losses**2 @ weights[part]
    return centre + first, np.maximum(second - first**2, 0)
