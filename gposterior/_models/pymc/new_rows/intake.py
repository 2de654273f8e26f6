"""A model's two uses of new rows: to score their outcomes, and to predict them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pytensor.graph.traversal import ancestors

from gposterior._core.types import Array, Values, count, named
from gposterior._models.protocols import Layout, Simulated
from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.graph import Graph
from gposterior._models.pymc.new_rows.application import Application, Probe
from gposterior._models.pymc.new_rows.containers import Container, NewData
from gposterior._models.pymc.new_rows.outcome import Outcome
from gposterior._models.pymc.prior import ModelPrior

_PROBED_NODES = 16


@dataclass(frozen=True, eq=False)
class ModelOutcomes:
    """The `Outcomes` of a PyMC model on some data."""

    outcome: Outcome
    variables: Sequence[str]
    data: Sequence[Array]
    labels: pd.Index
    categories: pd.Index | None

    @property
    def is_integer(self) -> bool:
        return self.outcome.is_integer

    def parameters(self, values: Values, rows: range, size: int) -> list[Array]:
        arrays = [named(values)[name] for name in self.variables]
        return self.outcome.parameters(arrays, self.data, rows, size)

    def simulate(
        self, values: Values, rows: range, size: int, rng: np.random.Generator
    ) -> Simulated:
        return self.outcome.draw(self.parameters(values, rows, size), rng)

    def probabilities(
        self, values: Values, rows: range, size: int, rng: np.random.Generator
    ) -> Array:
        (weights,) = self.parameters(values, rows, size)
        return (weights / weights.sum(axis=2, keepdims=True)).mean(axis=1)

    def allows(self, values: Values, outcomes: Array) -> Array:
        parameters = self.parameters(values, range(len(outcomes)), count(values))
        return self.outcome.allows(parameters, outcomes)

    def observed(self) -> Array:
        span = [np.array(0), np.array(len(self.labels))]
        return self.outcome.values([], [*self.data, *span], len(self.labels))[0]


class Intake:
    """What it has built and checked is shared by the copies of a model that hold other rows."""

    def __init__(self, graph: Graph, prior: ModelPrior, layout: Layout) -> None:
        self.graph = graph
        self.prior = prior
        self.layout = layout

    def __reduce__(self) -> tuple[Any, ...]:
        return Intake, (self.graph, self.prior, self.layout)

    @cached_property
    def containers(self) -> dict[str, Container]:
        held = zip(self.graph.data_names, self.prior.data, strict=True)
        return {
            name: Container(
                own=own,
                is_by_row=own.shape[:1] == (self.graph.rounds,),
                is_whole=own.dtype.kind != "f" or name in self.graph.counts,
                is_in_prior=name in self.graph.read_by_prior,
                axes=self._axes(name),
            )
            for name, own in held
            if name in self.graph.container_names
        }

    def _axes(self, name: str) -> dict[str, pd.Index]:
        dims, coords = self.layout.dims.get(name, [])[1:], self.layout.coords
        return {dim: coords[dim] for dim in dims} if set(dims) <= set(coords) else {}

    @cached_property
    def probed_nodes(self) -> Values:
        """Near the middle of the prior, where most models have finite losses."""
        points = self.prior.draw(_PROBED_NODES, np.random.default_rng(0))
        return self.prior.evaluate(np.where(np.isfinite(points), points, 0) / 4)[1]

    @property
    def _probed_arrays(self) -> list[Array]:
        return [named(self.probed_nodes)[name] for name in self.graph.shapes]

    def _application(self, outputs: Sequence[Any], probe: Probe) -> Application:
        return Application(self.graph, self.prior.data, self.containers, outputs, probe)

    @cached_property
    def losses(self) -> Application:
        return self._application(self.graph.by_round.log_loss.batched.outputs, self.probe_losses)

    @cached_property
    def _uncompiled_loss(self) -> Batched:
        rounds = self.graph.by_round
        outputs = rounds.log_loss.batched.outputs
        return Batched(rounds.inputs, rounds.others, outputs, in_numpy=True)

    def probe_losses(self, data: Sequence[Array], span: range) -> Array:
        """Rows by the probed nodes."""
        ends = [np.array(span.start), np.array(span.stop)]
        return self._uncompiled_loss(self._probed_arrays, [*data, *ends], len(span)).T

    def scored(self, rows: Any) -> NewData:
        by_row = [name for name, x in self.containers.items() if x.is_by_row]
        new = self.losses.read(rows, also=by_row)
        if not new.by_row:
            raise ValueError(
                "New rows are scored through the model's pm.Data, and the observations must be "
                f"among them. This model has {by_row or 'none'} with one entry a row."
            )
        return new

    @cached_property
    def _outcome(self) -> Outcome:
        return self.graph.outcome(self.prior.data)

    @cached_property
    def _parameters(self) -> Application:
        def probe(data: Sequence[Array], span: range) -> Array:
            size = count(self.probed_nodes)
            parameters = self._outcome.parameters(self._probed_arrays, data, span, size)
            return np.hstack([x.reshape(len(span), -1) for x in parameters])

        return self._application(self._outcome.graphs, probe)

    def predictor_names(self) -> list[str]:
        """The containers with one entry a row that the outcome's distribution reads."""
        read = set(ancestors(self._outcome.graphs))
        holders = zip(self.graph.data_names, self.graph.holders, strict=True)
        by_row = [name for name, x in self.containers.items() if x.is_by_row]
        return [name for name, x in holders if name in by_row and x in read]

    def outcomes_of(self, rows: Any) -> ModelOutcomes:
        new = self._parameters.read(rows)
        return self.outcomes_at(self._parameters.data(new.by_row | new.shared), new.labels)

    def outcomes_at(self, data: Sequence[Array], labels: pd.Index) -> ModelOutcomes:
        return ModelOutcomes(
            outcome=self._outcome,
            variables=list(self.graph.shapes),
            data=data,
            labels=labels,
            categories=self._categories(),
        )

    def _categories(self) -> pd.Index | None:
        if not self._outcome.categories:
            return None
        named_axes = self._axes(self._outcome.name)
        return next(iter(named_axes.values()), pd.RangeIndex(self._outcome.categories))
