"""A SciPy distribution, or a dict of independent ones, as a prior."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gposterior._base.types import Array, Values
from gposterior._problems.charts import chart_of
from gposterior._problems.source import Space


class ScipyPrior(Space):
    def __init__(self, prior: Any) -> None:
        self.is_dict = isinstance(prior, Mapping)
        parts = prior if self.is_dict else {"theta": prior}
        if wrong := [name for name in parts if not isinstance(name, str)]:
            raise TypeError(f"The keys of a prior must be strings, not {wrong[0]!r}.")
        self.charts = {name: chart_of(part, repr(name)) for name, part in parts.items()}
        edges = np.cumsum([0, *(chart.size for chart in self.charts.values())])
        self.columns = dict(zip(self.charts, map(slice, edges[:-1], edges[1:]), strict=True))
        self.dimensions = int(edges[-1])

    def _values(self, values: dict[str, Array]) -> Values:
        return values if self.is_dict else values["theta"]

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        with np.errstate(all="ignore"):
            draws = [chart.draw(size, rng) for chart in self.charts.values()]
        return np.hstack([np.empty((size, 0)), *draws])

    def evaluate(self, points: Array) -> tuple[Array, Values]:
        total, values = np.zeros(len(points)), {}
        with np.errstate(all="ignore"):
            for name, chart in self.charts.items():
                log_prior, values[name] = chart.evaluate(points[:, self.columns[name]])
                total += log_prior
        return np.where(np.isfinite(total), total, -np.inf), self._values(values)

    def from_scores(self, scores: Array) -> Values:
        with np.errstate(all="ignore"):
            return self._values(
                {
                    k: chart.from_scores(scores[:, self.columns[k]])
                    for k, chart in self.charts.items()
                }
            )
