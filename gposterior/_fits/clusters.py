"""A user's `cluster` argument, matched to the rows."""

from collections.abc import Mapping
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


def read_clusters(cluster: Any, rows: Rows) -> Clusters:
    given = _one_column(labelled.native(cluster))
    column = _in_row_order(given, rows) if isinstance(given, pd.Series) else pd.Series(given)
    if len(column) != len(rows):
        raise ValueError(f"cluster has {len(column):,} labels, and there are {len(rows):,} rows.")
    numbers, labels = pd.factorize(column)
    if numbers.min(initial=0) < 0:
        raise ValueError(f"cluster has no label for row {rows.labels[int(numbers.argmin())]}.")
    name = "cluster" if column.name is None else column.name
    return Clusters(numbers, pd.Index(labels, name=name))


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


def _in_row_order(column: pd.Series, rows: Rows) -> pd.Series:
    index = column.index
    if index.equals(rows.labels):
        return column
    has_every_row = index.is_unique and rows.labels.isin(index).all()
    if rows.are_labels_given or labelled.has_labels(rows.labels):
        if has_every_row:
            return column.loc[rows.labels]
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
