"""A graph with one entry a row, evaluated on a span of rows at many nodes by the fastest route."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from gposterior._core.types import Array, Spans
from gposterior._core.vectors.totals import Totals
from gposterior._models.pymc.compiler import program
from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.compiler.fused import Bound, Fused, fused
from gposterior._models.pymc.compiler.program import Program, RowData

Variable = Any


class ByRow:
    """`others` are the data, and then the two ends of the span."""

    def __init__(
        self, inputs: dict[Variable, tuple[int, ...]], others: Sequence[Variable], output: Variable
    ) -> None:
        self.batched, self.others = Batched(inputs, others, [output]), others

    def __getstate__(self) -> dict[str, Any]:
        return {"batched": self.batched, "others": self.others}

    @cached_property
    def fused(self) -> Fused | None:
        return fused(self.batched, self.others)


class OnRows:
    """A `ByRow` with its data."""

    def __init__(
        self, graph: ByRow, example: Sequence[Array], data: Sequence[Array], rounds: int
    ) -> None:
        self.graph, self.example, self.data, self.rounds = graph, example, data, rounds

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_bound"}

    @cached_property
    def _bound(self) -> Bound:
        assert self.graph.fused
        return self.graph.fused.bind(self.example, self.data, self.rounds)

    def _others(self, start: int, stop: int) -> list[Array]:
        return [*self.data, np.array(start), np.array(stop)]

    def _compiled(self, arrays: Sequence[Array]) -> tuple[Program, Array, RowData]:
        assert self.graph.fused
        table = self.graph.fused.table(arrays, self._others(0, self.rounds), self._bound)
        return self._bound.program, table, self._bound.rows

    def at(self, arrays: Sequence[Array], fast: bool) -> Spans:
        """With `fast`, a graph that has no program is worth compiling."""
        if self.graph.fused:
            return partial(program.run, *self._compiled(arrays))
        return lambda a, b: self.graph.batched(arrays, self._others(a, b), b - a, fast=fast).T

    def add_up(self, arrays: Sequence[Array], totals: Totals, doing: str | None) -> None:
        """For a graph that has a program."""
        program.add_up(*self._compiled(arrays), totals, doing)
