"""Classes side by side, as one table whose columns are all their nodes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gposterior._core.loss import Loss
from gposterior._core.rows import Rows
from gposterior._core.types import Array, Spans, Values, count, take
from gposterior._core.vectors.totals import Totals
from gposterior._models.evaluator import Evaluator


class SideBySide:
    """The classes have their own nodes, so it takes no notice of the values that it is given."""

    is_compiled = False

    def __init__(self, models: Sequence[Evaluator], values: Sequence[Values]) -> None:
        self.classes = list(zip(models, values, strict=True))
        positions = pd.RangeIndex(models[0].rounds)
        labels = (x.rows.labels for x in models if not x.rows.labels.equals(positions))
        reasons = (x.rows.why_unordered for x in models if x.rows.why_unordered)
        self.rows = Rows(next(labels, models[0].rows.labels), why_unordered=next(reasons, None))

    def losses(self, values: Values, start: int, stop: int) -> Array:
        return self.at(values)(start, stop)

    def at(self, values: Values) -> Spans:
        prepared = [(model, own, model.at(own)) for model, own in self.classes]

        def spans(start: int, stop: int) -> Array:
            blocks = [model.block(own, start, stop, at) for model, own, at in prepared]
            return np.hstack([block.losses for block in blocks])

        return spans

    def add_up(self, values: Values, totals: Totals, doing: str | None) -> bool:
        return False

    def for_brief_use(self) -> "SideBySide":
        return self

    def block_rows(self, nodes: int) -> int:
        return max(model.block_rows(nodes) for model, _ in self.classes)

    def is_density(self, values: Values) -> bool:
        return all(model.is_density(take(own, slice(-2, None))) for model, own in self.classes)


class Union(Evaluator):
    source: SideBySide

    def under(self, loss: Loss) -> Evaluator:
        models = [model.under(loss) for model, _ in self.source.classes]
        source = SideBySide(models, [values for _, values in self.source.classes])
        return replace(self, source=source, loss=loss.unclipped)

    @property
    def is_worth_sending(self) -> bool:
        return any(model.is_worth_sending for model, _ in self.source.classes)

    def at_nodes(self, values: Values, nodes: Array) -> Array:
        """`nodes` is sorted."""
        columns = []
        first = 0
        for model, own in self.source.classes:
            chosen = nodes[(first <= nodes) & (nodes < first + count(own))]
            if len(chosen):
                columns.append(model.at_nodes(own, chosen - first))
            first += count(own)
        return np.hstack(columns)
