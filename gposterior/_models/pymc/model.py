"""A PyMC model's log loss, with all that its graph can say besides: names, data and new rows."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gposterior._core.rows import NO_ROWS, Rows
from gposterior._core.types import Array, Values
from gposterior._models.protocols import Layout, Losses, Outcomes
from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.compiler.on_data import OnData
from gposterior._models.pymc.graph import Graph
from gposterior._models.pymc.losses import GraphLosses
from gposterior._models.pymc.new_rows.containers import NewData
from gposterior._models.pymc.new_rows.distributions import ModelDistributions
from gposterior._models.pymc.new_rows.intake import Intake
from gposterior._models.pymc.prior import ModelPrior, split, width
from gposterior._models.pymc.robust.losses import DensityPowerLosses
from gposterior._models.pymc.symbolic import Shapes
from gposterior._models.regression import Columns, frame_of
from gposterior._models.variables import ROUND


class ModelLosses(GraphLosses):
    def __init__(self, graph: Graph, data: list[Array], layout: Layout) -> None:
        labels = layout.coords.get(graph.row_dim or "", ())
        if not len(labels) == graph.rounds > 0:
            labels = pd.RangeIndex(graph.rounds)
        rows = Rows(labels, why_unordered=graph.no_rounds)
        prior = ModelPrior(graph, data)
        super().__init__(graph, prior, prior.on_data, rows)
        self._layout = layout
        self.intake = Intake(graph, self.prior, layout)
        self.replaced: list[str] = []
        """The containers that hold other rows than the model's own."""

    def power_loss(self, beta: float) -> DensityPowerLosses:
        return DensityPowerLosses(self, beta)

    def is_density(self, values: Values) -> bool:
        return self.graph.term_shapes.keys() == self.graph.observed_shapes.keys()

    # Variables and data

    def layout(self) -> Layout:
        layout = self._layout
        if not self.replaced:
            return layout
        dims = {name: [ROUND] for name in ("loss", *self.graph.term_shapes, *self.replaced)}
        reads = self.graph.derived_reads
        return replace(
            layout,
            dims=layout.dims | dims,
            coords=layout.coords | {ROUND: self.rows.labels},
            derived=[name for name in layout.derived if reads[name].isdisjoint(self.replaced)],
        )

    def reported(self, values: Values) -> Values:
        return values

    def from_trace(self, draws: dict[str, Array]) -> dict[str, Array]:
        """The free variables that a trace has, as the graph takes them."""
        return {name: draws[name] for name in self.graph.shapes if name in draws}

    def _on_own_data(self, function: Batched, values: Values, shapes: Shapes) -> dict[str, Array]:
        if not shapes:
            return {}
        return split(function(self.free_arrays(values), self.prior.data, width(shapes)), shapes)

    def derived(self, values: Values, names: Sequence[str]) -> dict[str, Array]:
        if not names:
            return {}
        everything = self._on_own_data(self.graph.derived, values, self.graph.derived_shapes)
        return {name: everything[name] for name in names}

    def log_likelihood(self, values: Values) -> dict[str, Array]:
        terms = self.graph.term_shapes
        if not self.replaced:
            return self._on_own_data(self.graph.terms, values, terms)
        name = next(iter(terms)) if len(terms) == 1 else "loss"
        return {name: -self.losses(values, 0, len(self.rows)).T}

    def observed(self) -> dict[str, Array]:
        if self.replaced:
            return self.data()
        shapes = self.graph.observed_shapes
        if not shapes:
            return {}
        arrays = split(self.graph.observed([], self.arrays, width(shapes)), shapes)
        return {name: x[0].astype(self.graph.observed_dtypes[name]) for name, x in arrays.items()}

    def constants(self) -> dict[str, Array]:
        held = dict(zip(self.graph.data_names, self.arrays, strict=True))
        return {
            name: held[name] if name in self.replaced else held[name].astype(dtype)
            for name, dtype in self.graph.constant_dtypes.items()
        }

    # New rows

    def holding(self, new: NewData) -> Self:
        twin = copy.copy(self)
        arrays = self.intake.losses.data(new.by_row | new.shared)
        twin.on_data = OnData(self.graph.example, arrays, len(new.labels))
        twin.rows = Rows(new.labels)
        twin.replaced = list(new.by_row)
        return twin

    def with_rows(self, rows: Any) -> "ModelLosses":
        self.rows.require_order("Taking new rows")
        new = self.intake.scored(rows)
        if new.shared:
            raise ValueError(
                f"The rows change {list(new.shared)}, which all the rows of the model share, so "
                "it must stay as it is. Give the model a pm.Data with one entry a row."
            )
        return self.holding(new)

    def data(self) -> dict[str, Array]:
        return {name: self.arrays[self.graph.data_names.index(name)] for name in self.replaced}

    def with_data(self, data: Any) -> "ModelLosses":
        return self.with_rows(data)

    def blank(self) -> Self:
        twin = copy.copy(self)
        twin.rows = NO_ROWS
        twin.replaced = [name for name, x in self.intake.containers.items() if x.is_by_row]
        return twin

    def for_scoring(self, rows: Any) -> Losses:
        self.rows.require_order("Taking new rows")
        return self.holding(self.intake.scored(rows))

    def column_names(self) -> list[str] | None:
        return list(self.intake.containers)

    def outcomes_of(self, rows: Any) -> Outcomes:
        self.rows.require_order("predict")
        return self.intake.outcomes_of(rows)

    def own_outcomes(self) -> tuple[Outcomes, Array]:
        outcomes = self.intake.outcomes_at(self.arrays, self.rows.labels)
        return outcomes, outcomes.observed()

    # As a regression

    def _by_row(self) -> dict[str, Array]:
        held = dict(zip(self.graph.data_names, self.arrays, strict=True))
        return {name: held[name] for name, x in self.intake.containers.items() if x.is_by_row}

    def _named_columns(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """Views of the arrays' columns. Those of a matrix are named as in "X[age]"."""
        columns = {}
        for name, array in arrays.items():
            if array.ndim == 1:
                columns[name] = array
            elif array.ndim == 2:
                labels = next(iter(self.intake.containers[name].axes.values()), range(len(array.T)))
                columns |= {f"{name}[{x}]": array[:, j] for j, x in enumerate(labels)}
        return columns

    def columns(self) -> Columns:
        arrays = self._by_row()
        outcomes = list(self.observed().values()) if not self.replaced else []
        try:
            names = self.intake.predictor_names()
        except ValueError:  # The model has no one outcome.
            names = []
        predictors = self._named_columns({name: arrays[name] for name in names})
        others = {
            name: x
            for name, x in arrays.items()
            if name not in names and not any(np.array_equal(x, y) for y in outcomes)
        }
        return Columns(
            predictors=frame_of(predictors, self.rows.labels),
            others=frame_of(others, self.rows.labels),
            factors=[name for name, x in predictors.items() if _numbers_groups(x)],
        )

    def distributions(self) -> ModelDistributions:
        self.rows.require_order("A row's distribution")
        return ModelDistributions(self.intake.outcomes_at(self.arrays, self.rows.labels))

    def distributions_with(self, changed: Mapping[str, Array]) -> ModelDistributions:
        arrays = {name: x.astype(float) for name, x in self._by_row().items()}
        columns = self._named_columns(arrays)
        for name, values in changed.items():
            columns[name][:] = values
        return ModelDistributions(self.intake.outcomes_of(arrays))


def _numbers_groups(column: Array) -> bool:
    """Whether it looks like an index: 0, 1, 2, … with none missing."""
    distinct = np.unique(column)
    is_index = column.dtype.kind in "iu" and np.array_equal(distinct, np.arange(len(distinct)))
    return is_index and len(distinct) > 2
