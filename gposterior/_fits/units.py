"""Which sets of rows are independent of each other: rows, clusters, or a hierarchy's groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gposterior._core.rows import Rows
from gposterior._core.types import Array
from gposterior._fits.fit import Fit, Groups

_AS_COUNTS = (
    "The weights are read as counts of independent observations, as Bayes reads them. If they are "
    "a survey's, pass cluster=data.index."
)
_AS_UNITS = "The weights are not whole numbers, so each row is read as one observation."


@dataclass(frozen=True, eq=False, kw_only=True)
class Units:
    name: str
    """In the plural."""
    of_rows: Array
    """The number of each row's unit."""
    counts: Array
    """How many copies of each unit there are, which is 1 unless rows have frequency weights."""
    are_rows: bool = False
    groups: Groups | None = None
    remark: str = ""
    """How weights were read, if there are any."""

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    def first_labels(self, rows: Rows) -> pd.Index:
        """The label of each unit's first row."""
        return rows.labels[np.unique(self.of_rows, return_index=True)[1]]

    def centred(self, sums: Array) -> Array:
        """From each unit's sum over its copies, to one copy's part less the mean of all copies."""
        return sums / np.maximum(self.counts, 1)[:, None] - sums.sum(axis=0) / self.counts.sum()


def row_units(rows: Rows) -> Units:
    if rows.counts is not None:
        counts = rows.counts
        remark = _AS_COUNTS
    else:
        counts = np.ones(len(rows))
        remark = "" if rows.weights is None else _AS_UNITS
    positions = np.arange(len(rows))
    return Units(name="rows", of_rows=positions, counts=counts, are_rows=True, remark=remark)


def merged_units(of_rows: Array, groups: Groups | None) -> Units:
    name = "groups" if groups else "clusters"
    return Units(name=name, of_rows=of_rows, counts=np.ones(of_rows.max() + 1), groups=groups)


def independent_units(fit: Fit) -> Units:
    clusters = fit.clusters.numbers if fit.clusters else None
    if groups := fit.find_groups(clusters):
        return merged_units(groups.rows, groups)
    if clusters is not None:
        return merged_units(clusters, None)
    return row_units(fit.rows)
