"""Which sets of rows are independent of each other: rows, clusters, times or groups."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gposterior._core.rows import Rows
from gposterior._core.types import Array
from gposterior._fits.clusters import Clusters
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
    labels: pd.Index
    """A group, which has no label of its own, has that of its first row."""
    of_rows: Array
    """The number of each row's unit."""
    counts: Array
    """How many copies of each unit there are, which is 1 unless rows have frequency weights."""
    is_series: bool = False
    """Whether they are in the order of time, and may depend on their neighbours."""
    groups: Groups | None = None
    remark: str = ""
    """How weights were read, if there are any."""

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def are_rows(self) -> bool:
        return self.name == "rows"

    def title(self, unit: int) -> str:
        """For a message, as in "row Alaska"."""
        noun = "the group of row" if self.groups else self.name.removesuffix("s")
        return f"{noun} {self.labels[unit]}"


def whole_rows(rows: Rows) -> Units:
    """Each with all the observations that it stands for."""
    size = len(rows)
    return Units(name="rows", labels=rows.labels, of_rows=np.arange(size), counts=np.ones(size))


def row_units(rows: Rows) -> Units:
    if rows.counts is not None:
        return replace(whole_rows(rows), counts=rows.counts, remark=_AS_COUNTS)
    return replace(whole_rows(rows), remark="" if rows.weights is None else _AS_UNITS)


def _cluster_units(clusters: Clusters, name: str = "clusters") -> Units:
    counts = np.ones(len(clusters.labels))
    return Units(name=name, labels=clusters.labels, of_rows=clusters.numbers, counts=counts)


def _group_units(groups: Groups, rows: Rows) -> Units:
    labels = rows.labels[np.unique(groups.rows, return_index=True)[1]]
    units = _cluster_units(Clusters(groups.rows, labels))
    return replace(units, name="groups", groups=groups) if groups.effects else units


def labelled_units(fit: Fit, what: str) -> Units:
    """The rows, or the user's clusters, whether or not those are independent."""
    if not fit.clusters:
        return whole_rows(fit.rows)
    if len(fit.clusters) > 1:
        raise ValueError(f"{what} leaves out one cluster at a time, so cluster takes one column.")
    units = _cluster_units(fit.clusters[0])
    for groups in fit.find_groups([units.of_rows]):
        if groups.effects and np.array_equal(groups.rows, units.of_rows):
            return replace(units, groups=groups)
    return units


def independent_units(fit: Fit) -> list[Units]:
    """One way to divide the rows, or two that cross each other."""
    found = fit.find_groups([x.numbers for x in fit.clusters])
    ways = [_group_units(x, fit.rows) for x in found] or list(map(_cluster_units, fit.clusters))
    if isinstance(fit.time, Clusters):
        if len(ways) > 1:
            raise ValueError("The rows already depend on each other in two ways. Leave out time.")
        return [*ways, replace(_cluster_units(fit.time, "times"), is_series=True)]
    if fit.time and (ways or fit.rows.counts is not None):
        raise ValueError(
            "time=True reads the rows as one series, and these have clusters, groups or counts. "
            "Give each row's time, as in time='year'."
        )
    return ways or [replace(row_units(fit.rows), is_series=bool(fit.time))]


def cells(first: Units, second: Units, rows: Rows) -> Units:
    """The sets of rows that share a unit of each way."""
    numbers, _ = pd.factorize(first.of_rows * len(second) + second.of_rows)
    return _group_units(Groups(rows=numbers, effects={}, prior_terms={}), rows)
