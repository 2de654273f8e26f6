"""A graph with one entry a row, evaluated on a span of rows at many nodes by the fastest route."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from gposterior._core.types import Array, Spans
from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.compiler.functions import compiling
from gposterior._models.pymc.compiler.program.rows import RowGraph, RowProgram
from gposterior._models.pymc.compiler.program.steps import Unsupported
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
    def translated(self) -> RowGraph | None:
        with compiling(), suppress(Unsupported):
            return RowGraph(self.batched, self.others)
        return None


class OnRows:
    """A `ByRow` with its data. `example` is any value of the parameters."""

    def __init__(
        self, graph: ByRow, example: Sequence[Array], data: Sequence[Array], rounds: int
    ) -> None:
        self.graph = graph
        self.data = data
        self.program: RowProgram | None = None
        if graph.translated:
            with suppress(Unsupported):
                self.program = RowProgram(graph.translated, example, data, rounds)

    def at(self, arrays: Sequence[Array], fast: bool) -> Spans:
        """With `fast`, a graph that has no program is worth compiling."""
        if self.program:
            return self.program.at(arrays)

        def spans(start: int, stop: int) -> Array:
            others = [*self.data, np.array(start), np.array(stop)]
            return self.graph.batched(arrays, others, stop - start, fast=fast).T

        return spans
