"""A PyMC model as a loss model."""

import copy
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.loss import LossRange
from gposterior._core.types import Array, Spans, Values, count, named, take
from gposterior._core.vectors.gradient import Gradient
from gposterior._core.vectors.totals import Clip, Totals
from gposterior._models.base import Layout, LossModel
from gposterior._models.outcomes import Outcomes
from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.compiler.by_row import OnRows
from gposterior._models.pymc.graph import Graph, Shapes
from gposterior._models.pymc.new_rows.containers import NewData
from gposterior._models.pymc.new_rows.intake import Intake
from gposterior._models.pymc.prior import ModelPrior, split, width
from gposterior._models.pymc.robust import floor
from gposterior._models.pymc.robust.power import family_of
from gposterior._models.pymc.rounds import Term

_FEW_TERMS = 100  # Below this, compiling takes longer than the whole job does in NumPy.
_FEW_TERMS_IN_A_CLASS = 1000  # Each class is compiled apart, for a short ladder of its own.
_MANY_NODES = 200
"""A row whose loss is NaN at so many nodes, and at no other, has a fault in its data."""


class ModelLoss(LossModel):
    prior: ModelPrior
    may_be_undefined = True

    def __init__(self, graph: Graph, data: list[Array], layout: Layout) -> None:
        self.graph, self.arrays, self._layout = graph, data, layout
        self.prior = ModelPrior(graph, data)
        self.rounds, self.no_rounds = graph.rounds, graph.no_rounds
        labels = layout.coords.get(graph.row_dim or "", ())
        self.labels = labels if len(labels) == self.rounds > 0 else pd.RangeIndex(self.rounds)
        self.fast = width(graph.term_shapes) > _FEW_TERMS
        self.identity = object()
        self.streamed: list[str] = []
        self._on_rows: dict[float | None, OnRows] = {}
        self.intake = Intake(graph, self.prior, layout)

    def as_class(self, label: Any) -> LossModel:
        twin = copy.copy(self)
        twin.class_label = (label,)
        twin.fast = self.fast and width(self.graph.term_shapes) > _FEW_TERMS_IN_A_CLASS
        return twin

    def _at(self, function: Batched, values: Values, shapes: Shapes) -> dict[str, Array]:
        arrays = self._free(values)
        return split(function(arrays, self.prior.data, width(shapes)), shapes) if shapes else {}

    def under(self, robustness: float | None) -> "ModelLoss":
        if robustness == self.robustness:
            return self
        twin = copy.copy(self)
        twin.robustness = robustness  # It has no `workers`, and is evaluated here.
        with self.naming():
            self.graph.loss(robustness)  # It refuses a family that has no such loss.
        return twin

    def _term_shapes(self) -> Iterator[tuple[Term, tuple[int, ...]]]:
        return zip(self.graph.by_round.terms, self.graph.term_shapes.values(), strict=True)

    def natural_range(self) -> LossRange:
        if not (beta := self.robustness) or any(
            family_of(x)[0].peak for x, _ in self._term_shapes()
        ):
            return None
        shapes = [shape if x.mask is None else x.mask.shape for x, shape in self._term_shapes()]
        entries = sum(math.prod(shape[1:]) for shape in shapes)
        return -entries / (beta * (1 + beta)), entries / (1 + beta)

    def opening_rounds(self) -> int:
        if not (self.robustness and self.prior.dimensions and self.rounds):
            return 0
        with self.naming():
            found = [
                floor.opening_rounds(self.graph.peaks(term, self.robustness), self, shape)
                for term, shape in self._term_shapes()
                if family_of(term)[0].peak
            ]
        return max(found, default=0)

    @property
    def _loss(self) -> OnRows:
        if self.robustness not in self._on_rows:
            loss = self.graph.loss(self.robustness)[0]
            self._on_rows[self.robustness] = OnRows(
                loss, self.graph.example, self.arrays, self.rounds
            )
        return self._on_rows[self.robustness]

    def _free(self, values: Values) -> list[Array]:
        return [named(values)[name] for name in self.graph.shapes]

    def _unchecked(self, values: Values) -> Spans:
        return self._loss.at(self._free(values), self.fast)

    def add_up(
        self, values: Values, totals: Totals, executor: Executor | None = None,
        doing: str | None = None,
    ) -> None:  # fmt: skip
        if totals.rounds and not (executor or self.workers) and self._loss.graph.fused:
            with self.naming():
                self._loss.add_up(self._free(values), totals, doing)
            if totals.at(totals.rounds, Clip()).min() < np.inf:
                return
        # A row that fails at every node may be at fault, and a block says which it is.
        super().add_up(values, totals, executor, doing)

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

    @property
    def block_cells(self) -> int:  # type: ignore[override]
        """A model with no program has a fixed cost for each node in each call."""
        return 2**20 if self.graph.by_round.log_loss.fused else 2**22

    @property
    def is_compiled(self) -> bool:  # type: ignore[override]
        return self.fast

    def gradient(self, raw: Array, own: Array, loss_range: LossRange) -> Gradient | None:
        low, high = loss_range or (-np.inf, np.inf)
        offset, span = (low, high - low) if loss_range else (0.0, 1.0)
        graph, weights = self.graph.plain_gradient, [raw]
        if own.any():  # It is compiled apart, since a second loss doubles the cost.
            graph = self.graph.loss(self.robustness)[1]
            weights += [own / span, np.array([low, high, offset])]
        return None if isinstance(bind := graph.bind(), str) else bind([*self.arrays, *weights])

    def why_no_gradient(self) -> str | None:
        return failure if isinstance(failure := self.graph.plain_gradient.compiled, str) else None

    def log_posterior(self, points: Array) -> Array:
        log_prior, values = self.prior.evaluate(points)
        return log_prior - sum(block.losses.sum(axis=0) for block in self.blocks(values))

    def completed(self, draws: dict[str, Array]) -> dict[str, Array]:
        """A trace's variables, with any free ones that its maker leaves out."""
        return draws

    def undefined(self, values: Values) -> Array:
        found, step = np.zeros(count(values), bool), self.block_rows(count(values))
        spans = self._unchecked(values)
        for start in range(0, self.rounds, step):
            found |= ~(spans(start, min(start + step, self.rounds)).min(axis=0) > -np.inf)
        if found.any():
            found[found] = ~self._overflowed(take(values, found), self.rounds)
        return found

    def _overflowed(self, values: Values, stop: int) -> Array:
        """Nodes whose NaN comes from the limits of floats, as when a recursion has exploded."""
        found = (self._unchecked(values)(0, stop) > 1e100).any(axis=0)
        for array in named(values).values():
            if array.dtype.kind == "f":
                size = abs(array.reshape(len(array), -1))
                found |= ((size > 1e100) | (size < 1e-100)).any(axis=1)
        return found

    def derived(self, values: Values, names: Sequence[str]) -> dict[str, Array]:
        found = self._at(self.graph.derived, values, self.graph.derived_shapes) if names else {}
        return {name: found[name] for name in names}

    def is_density(self, values: Values) -> bool:
        return self.graph.term_shapes.keys() == self.graph.observed_shapes.keys()

    def pointwise(self, values: Values, nodes: Array) -> dict[str, Array]:
        if self.streamed:
            losses = super().pointwise(values, nodes)["loss"]
            return {
                next(iter(self.graph.term_shapes))
                if len(self.graph.term_shapes) == 1
                else "loss": losses
            }
        return self._at(self.graph.terms, take(values, nodes), self.graph.term_shapes)

    def observed(self) -> dict[str, Array]:
        if self.streamed:
            return self.data()
        shapes, dtypes = self.graph.observed_shapes, self.graph.observed_dtypes
        found = split(self.graph.observed([], self.arrays, width(shapes)), shapes) if shapes else {}
        return {name: array[0].astype(dtypes[name]) for name, array in found.items()}

    def constants(self) -> dict[str, Array]:
        held = dict(zip(self.graph.data_names, self.arrays, strict=True))
        dtypes = self.graph.constant_dtypes
        return {
            name: held[name] if name in self.streamed else held[name].astype(dtype)
            for name, dtype in dtypes.items()
        }

    def layout(self) -> Layout:
        if not self.streamed:
            return self._layout
        dims = {name: ["round"] for name in ("loss", *self.graph.term_shapes, *self.streamed)}
        layout, reads = self._layout, self.graph.derived_reads
        return replace(
            layout,
            dims=layout.dims | dims,
            coords=layout.coords | {"round": self.labels},
            derived=[x for x in layout.derived if reads[x].isdisjoint(self.streamed)],
        )

    def blank(self) -> LossModel:
        twin = copy.copy(self)
        twin.rounds, twin.labels, twin.identity = 0, pd.RangeIndex(0), None
        by_row = zip(self.graph.data_names, self.arrays, strict=True)
        twin.streamed = [name for name, x in by_row if name and x.shape[:1] == (self.rounds,)]
        return twin

    def data(self) -> dict[str, Array]:
        return {name: self.arrays[self.graph.data_names.index(name)] for name in self.streamed}

    def holding(self, new: NewData) -> "ModelLoss":
        twin = copy.copy(self)
        twin.arrays = self.intake.losses.data(new.by_row | new.shared)
        twin.labels = new.labels
        twin.rounds = len(new.labels)
        twin.streamed = list(new.by_row)
        twin.identity = object()
        twin._on_rows = {}
        return twin

    def with_rows(self, rows: Any) -> "ModelLoss":
        self.require_rounds("Taking new rows")
        new = self.intake.scored(rows)
        if new.shared:
            raise ValueError(
                f"The rows change {list(new.shared)}, which all the rows of the model share, so "
                "it must stay as it is. Give the model a pm.Data with one entry a row."
            )
        return self.holding(new)

    def for_scoring(self, rows: Any) -> LossModel:
        self.require_rounds("Taking new rows")
        return self.holding(self.intake.scored(rows))

    def column_names(self) -> list[str] | None:
        return list(self.intake.containers)

    def outcomes_of(self, rows: Any) -> Outcomes:
        self.require_rounds("predict")
        return self.intake.outcomes_of(rows)

    def own_outcomes(self) -> tuple[Outcomes, Array]:
        outcomes = self.intake.outcomes_at(self.arrays, self.labels)
        return outcomes, outcomes.observed()
