"""A model's graphs on one set of data, with the programs that have been made for it."""

from collections.abc import Sequence

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.batched import Batched, OfPoints
from gposterior._models.pymc.compiler.by_row import ByRow, OnRows
from gposterior._models.pymc.compiler.gradient import Differentiated, Weighted


class OnData:
    """`example` is any value of the parameters. Sources with the same data share one of these."""

    def __init__(self, example: Sequence[Array], arrays: Sequence[Array], rounds: int) -> None:
        self.example = example
        self.arrays = arrays
        self.rounds = rounds
        self._functions: dict[Batched, OfPoints] = {}
        self._rows: dict[ByRow, OnRows] = {}
        self._programs: dict[Differentiated, Weighted | None] = {}

    def __reduce__(self) -> tuple[object, ...]:
        """A program holds addresses, which mean nothing in another process."""
        return OnData, (self.example, self.arrays, self.rounds)

    def function(self, graph: Batched, width: int) -> OfPoints:
        if graph not in self._functions:
            self._functions[graph] = graph.on_data(self.arrays, width)
        return self._functions[graph]

    def rows(self, graph: ByRow) -> OnRows:
        if graph not in self._rows:
            self._rows[graph] = OnRows(graph, self.example, self.arrays, self.rounds)
        return self._rows[graph]

    def program(self, graph: Differentiated) -> Weighted | None:
        if graph not in self._programs:
            self._programs[graph] = graph.as_program(self.example, self.arrays, self.rounds)
        return self._programs[graph]

    def gradient(self, graph: Differentiated) -> Weighted | str:
        """By the faster route, or else why neither can take it."""
        return self.program(graph) or graph.point_by_point(self.arrays)
