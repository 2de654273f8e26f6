"""One loss of a PyMC model on one set of data: the log loss, or a density power loss."""

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np

from gposterior._core.lanes.gradient import Gradient
from gposterior._core.loss import LossRange
from gposterior._core.rows import Rows
from gposterior._core.types import Array, Spans, Values, count, named, take
from gposterior._core.vectors.totals import Clip, Totals
from gposterior._models.pymc.compiler.by_row import ByRow, OnRows
from gposterior._models.pymc.compiler.gradient import Differentiated
from gposterior._models.pymc.compiler.on_data import OnData
from gposterior._models.pymc.graph import Graph
from gposterior._models.pymc.prior import ModelPrior, width

_FEW_TERMS = 100
"""Below this, compiling takes longer than the whole job does in NumPy."""
_FEW_TERMS_FOR_BRIEF_USE = 1000
_MANY_NODES = 200
"""A row whose loss is NaN at so many nodes, and at no other, has a fault in its data."""
_HUGE = 1e100


class GraphLosses:
    """A loss that is NaN or -inf becomes +inf, and `undefined` says where that happened."""

    def __init__(self, graph: Graph, prior: ModelPrior, on_data: OnData, rows: Rows) -> None:
        """`on_data` has the values of the graph's data. The prior keeps the model's own."""
        self.graph = graph
        self.prior = prior
        self.on_data = on_data
        self.rows = rows
        self.is_compiled = width(graph.term_shapes) > _FEW_TERMS

    def _graphs(self) -> tuple[ByRow, Differentiated]:
        """Of the loss, and of a gradient that weighs it beside the log loss."""
        return self.graph.loss(None)

    @property
    def arrays(self) -> Sequence[Array]:
        return self.on_data.arrays

    @property
    def _on_rows(self) -> OnRows:
        return self.on_data.rows(self._graphs()[0])

    def for_brief_use(self) -> Self:
        twin = copy.copy(self)
        twin.is_compiled &= width(self.graph.term_shapes) > _FEW_TERMS_FOR_BRIEF_USE
        return twin

    def block_rows(self, nodes: int) -> int:
        """A model with no program has a fixed cost for each node in each call."""
        cells = 2**20 if self._on_rows.program else 2**22
        return max(cells // nodes, 1)

    def free_arrays(self, values: Values) -> list[Array]:
        return [named(values)[name] for name in self.graph.shapes]

    def _unchecked(self, values: Values) -> Spans:
        return self._on_rows.at(self.free_arrays(values), self.is_compiled)

    def at(self, values: Values) -> Spans:
        unchecked = self._unchecked(values)

        def spans(start: int, stop: int) -> Array:
            losses = unchecked(start, stop)
            if not losses.min() > -np.inf:
                failed = ~(losses > -np.inf)
                if losses.shape[1] >= _MANY_NODES:
                    failed[failed.all(axis=1)] = False
                losses[failed] = np.inf
            return losses

        return spans

    def losses(self, values: Values, start: int, stop: int) -> Array:
        return self.at(values)(start, stop)

    def add_up(self, values: Values, totals: Totals, doing: str | None) -> bool:
        program = self._on_rows.program
        if not (totals.rounds and program):
            return False
        program.at(self.free_arrays(values)).add_up(totals, doing)
        # A row that fails at every node may be at fault, and only a block can say which it is.
        return bool(totals.at(totals.rounds, Clip()).min() < np.inf)

    def gradient(self, raw: Array, own: Array, loss_range: LossRange) -> Gradient | None:
        graph = self.graph.plain_gradient
        weights = [raw]
        low, high = loss_range or (-np.inf, np.inf)
        offset, span = (low, high - low) if loss_range else (0.0, 1.0)
        if own.any():  # It is compiled apart, since a second loss doubles the cost.
            graph = self._graphs()[1]
            weights.append(own / span)
        weighted = self.on_data.gradient(graph)
        if isinstance(weighted, str):
            return None
        return self.prior.on_own_points(weighted(weights, np.array([low, high, offset])))

    def why_no_gradient(self) -> str | None:
        return self.graph.plain_gradient.failure()

    def undefined(self, values: Values) -> Array:
        is_undefined = np.zeros(count(values), bool)
        spans = self._unchecked(values)
        step = self.block_rows(count(values))
        for start in range(0, len(self.rows), step):
            losses = spans(start, min(start + step, len(self.rows)))
            is_undefined |= ~(losses.min(axis=0) > -np.inf)
        if is_undefined.any():
            is_undefined[is_undefined] = ~self._overflowed(take(values, is_undefined))
        return is_undefined

    def _overflowed(self, values: Values) -> Array:
        """Nodes whose NaN comes from the limits of floats, as when a recursion has exploded."""
        is_extreme = (self._unchecked(values)(0, len(self.rows)) > _HUGE).any(axis=0)
        for array in named(values).values():
            if array.dtype.kind == "f":
                size = abs(array.reshape(len(array), -1))
                is_extreme |= ((size > _HUGE) | (size < 1 / _HUGE)).any(axis=1)
        return is_extreme
