"""A graph with one entry a row, evaluated on a span of rows at many nodes by the fastest route."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from gposterior._core.types import Array, Spans
from gposterior._core.vectors.totals import Totals
from gposterior._models.pymc.compiler import program
from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.compiler.fused import BoundProgram, Fused, fused
from gposterior._models.pymc.symbolic import Shape, Variable


class ByRow:
    """`inputs` are the parameters. `others` are the data, and then the two ends of the span."""

    def __init__(
        self, inputs: dict[Variable, Shape], others: Sequence[Variable], output: Variable
    ) -> None:
        self.batched = Batched(inputs, others, [output])
        self.others = others

    def __getstate__(self) -> dict[str, object]:
        return {"batched": self.batched, "others": self.others}

    @cached_property
    def fused(self) -> Fused | None:
        """The graph's program, if it has one."""
        return fused(self.batched, self.others)


class OnRows:
    """A `ByRow` with its data. `example` is any value of the parameters."""

    def __init__(
        self, graph: ByRow, example: Sequence[Array], data: Sequence[Array], rounds: int
    ) -> None:
        self.graph = graph
        self.example = example
        self.data = data
        self.rounds = rounds

    def __getstate__(self) -> dict[str, object]:
        # A program holds addresses of code, which mean nothing in another process.
        return {name: value for name, value in vars(self).items() if name != "_bound"}

    @cached_property
    def _bound(self) -> BoundProgram:
        assert self.graph.fused
        return self.graph.fused.bind(self.example, self.data, self.rounds)

    def _others(self, start: int, stop: int) -> list[Array]:
        return [*self.data, np.array(start), np.array(stop)]

    def _table(self, arrays: Sequence[Array]) -> Array:
        assert self.graph.fused
        return self.graph.fused.table(arrays, self._others(0, self.rounds), self._bound)

    def at(self, arrays: Sequence[Array], fast: bool) -> Spans:
        """With `fast`, a graph that has no program is worth compiling."""
        if self.graph.fused:
            return partial(program.run, self._bound.program, self._table(arrays), self._bound.rows)

        def spans(start: int, stop: int) -> Array:
            return self.graph.batched(arrays, self._others(start, stop), stop - start, fast=fast).T

        return spans

    def add_up(self, arrays: Sequence[Array], totals: Totals, doing: str | None) -> None:
        """For a graph that has a program."""
        program.add_up(self._bound.program, self._table(arrays), self._bound.rows, totals, doing)
