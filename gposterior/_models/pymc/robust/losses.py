"""A PyMC model's density power loss, as a source of losses like any other."""

import math
from collections.abc import Iterator

from gposterior._core.loss import LossRange
from gposterior._models.pymc.compiler.by_row import ByRow
from gposterior._models.pymc.compiler.gradient import Differentiated
from gposterior._models.pymc.losses import GraphLosses
from gposterior._models.pymc.robust import floor
from gposterior._models.pymc.robust.power import family_of
from gposterior._models.pymc.rounds import Term


class DensityPowerLosses(GraphLosses):
    def __init__(self, plain: GraphLosses, beta: float) -> None:
        super().__init__(plain.graph, plain.prior, plain.on_data, plain.rows)
        self.is_compiled = plain.is_compiled
        self.beta = beta
        self._graphs()  # It refuses a family that has no such loss.

    def _graphs(self) -> tuple[ByRow, Differentiated]:
        return self.graph.loss(self.beta)

    def _terms(self) -> Iterator[tuple[Term, tuple[int, ...]]]:
        return zip(self.graph.by_round.terms, self.graph.term_shapes.values(), strict=True)

    def natural_range(self) -> LossRange:
        """Probabilities are at most 1, so only a continuous outcome has an unbounded loss."""
        if any(family_of(term)[0].peak for term, _ in self._terms()):
            return None
        shapes = [shape if term.mask is None else term.mask.shape for term, shape in self._terms()]
        entries = sum(math.prod(shape[1:]) for shape in shapes)
        return -entries / (self.beta * (1 + self.beta)), entries / (1 + self.beta)

    def opening_rounds(self) -> int:
        if not (self.prior.dimensions and len(self.rows)):
            return 0
        openings = [
            floor.opening_rounds(self.graph.peaks(term, self.beta), self, shape)
            for term, shape in self._terms()
            if family_of(term)[0].peak
        ]
        return max(openings, default=0)
