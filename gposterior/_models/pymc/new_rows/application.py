"""One of a model's computations, applied to new rows once they have passed every check."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors

from gposterior._core.types import Array
from gposterior._models.pymc.graph import Graph
from gposterior._models.pymc.new_rows import containers, separate
from gposterior._models.pymc.new_rows.containers import Container, NewData
from gposterior._models.pymc.new_rows.indices import IndexCheck
from gposterior._models.pymc.symbolic import Variable

Probe = Callable[[Sequence[Array], range], Array]
"""From all the data and a span of their rows, to a few results for each row."""


class Application:
    def __init__(
        self,
        graph: Graph,
        own: Sequence[Array],
        known: Mapping[str, Container],
        outputs: Sequence[Variable],
        probe: Probe,
    ) -> None:
        """`own` are the values of all the graph's data, and `known` the containers among them."""
        self.graph = graph
        self.own = own
        self.known = known
        self.probe = probe
        names = dict(zip(graph.holders, graph.data_names, strict=True))
        read = set(ancestors(outputs))
        holders = {x: name for x, name in names.items() if name in known and x in read}
        sliced = separate.sliced_inputs(outputs, graph.by_round.start)
        self.reads = list(holders.values())
        self.needs = [name for x, name in holders.items() if x in sliced]
        self.has_rows = bool(sliced)

        inputs = [*graph.by_round.inputs, *graph.by_round.others]
        self.indices = IndexCheck(outputs, inputs, holders)
        self.own_least = self.indices.least(self._arguments(own, graph.rounds))
        self.passed: set[tuple[str, ...]] = set()

    def data(self, changed: Mapping[str, Array]) -> list[Array]:
        """The values of all the graph's data, with these in place of its own."""
        return [
            np.array(changed[name], own.dtype, order="C") if name in changed else own
            for name, own in zip(self.graph.data_names, self.own, strict=True)
        ]

    def read(self, rows: Any, also: Sequence[str] = ()) -> NewData:
        """`also` are containers that are to be kept, though this computation does not read them."""
        new = containers.read(rows, self.known, [*self.reads, *also])
        if missing := [name for name in self.needs if name not in new.by_row]:
            raise ValueError(
                f"The rows lack {missing}. Every pm.Data with one entry a row must be given."
            )
        if len(new.labels):
            self._require_separate_rows(new)
        return new

    def _arguments(self, data: Sequence[Array], rounds: int) -> list[Array]:
        return [*self.graph.example, *data, np.array(0), np.array(rounds)]

    def _require_separate_rows(self, new: NewData) -> None:
        if self.has_rows and not new.by_row:
            raise ValueError(self._why_not_separate())
        arguments = self._arguments(self.data(new.by_row | new.shared), len(new.labels))
        try:
            fault = self.indices.fault(arguments, self.own_least)
        except (
            ValueError,
            AssertionError,
            IndexError,
        ):  # Some array has not changed with the rows.
            fault = self._why_not_separate()
        if fault:
            raise ValueError(fault)
        if not new.by_row or tuple(new.by_row) in self.passed:
            return

        def results(columns: dict[str, Array], span: range) -> Array:
            data = self.data(columns)
            rounds = len(next(iter(columns.values())))
            self.indices.least(self._arguments(data, rounds))  # The probe may be compiled code.
            return self.probe(data, span)

        own = {name: self.known[name].own for name in new.by_row}
        if not separate.rows_stand_alone(results, own, new.by_row):
            raise ValueError(self._why_not_separate())
        if separate.is_conclusive(own, new.by_row):
            self.passed.add(tuple(new.by_row))

    def _why_not_separate(self) -> str:
        latent = [k for k, shape in self.graph.shapes.items() if shape[:1] == (self.graph.rounds,)]
        cause = f" It may be {latent[0]!r}, which has one entry for each old row." if latent else ""
        return (
            f"A row of this model depends on more than its own entries of the pm.Data {self.needs}."
            f"{cause} Every array with one entry a row must be a pm.Data and be given, the "
            "observations too if they are scored, and no row may read other rows, as a mean over "
            "a column does."
        )
