"""Classes side by side, as one table whose columns are all their nodes."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.types import Array, Spans, Values, count, take
from gposterior._models.base import LossModel


class Union(LossModel):
    def __init__(self, parts: Sequence[LossModel], values: Sequence[Values]) -> None:
        self.parts, self.values = parts, values
        self.rounds = parts[0].rounds
        labelled = (x.labels for x in parts if not x.labels.equals(pd.RangeIndex(self.rounds)))
        self.labels = next(labelled, parts[0].labels)
        self.no_rounds = next((x.no_rounds for x in parts if x.no_rounds), None)
        self.edges = np.cumsum([0, *map(count, values)])
        self.block_cells = max(x.block_cells for x in parts)

    def losses(self, values: Values, start: int, stop: int) -> Array:
        return self.at(values)(start, stop)

    def at(self, values: Values) -> Spans:
        parts = [(x, own, x.at(own)) for x, own in zip(self.parts, self.values, strict=True)]
        return lambda a, b: np.hstack([x.block(own, a, b, spans).losses for x, own, spans in parts])

    def under(self, robustness: float | None) -> LossModel:
        twin = Union([x.under(robustness) for x in self.parts], self.values)
        twin.robustness = robustness
        return twin

    def at_nodes(self, values: Values, nodes: Array) -> Array:
        """`nodes` is sorted."""
        shares = np.split(nodes, np.searchsorted(nodes, self.edges[1:-1]))
        return np.hstack(
            [
                model.at_nodes(own, chosen - first)
                for model, own, chosen, first in zip(
                    self.parts, self.values, shares, self.edges, strict=False
                )
                if len(chosen)
            ]
        )

    def is_density(self, values: Values) -> bool:
        return all(
            part.is_density(take(own, slice(-2, None)))
            for part, own in zip(self.parts, self.values, strict=True)
        )

    def with_rows(self, rows: Any) -> LossModel:
        raise TypeError("New rows belong to one class: use selection.posterior(label).")

    def blocks(
        self,
        values: Values,
        start: int = 0,
        stop: int | None = None,
        executor: Executor | None = None,
    ) -> Any:
        return super().blocks(
            values, start, stop, executor if any(x.prior for x in self.parts) else None
        )
