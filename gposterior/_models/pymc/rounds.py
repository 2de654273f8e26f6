"""How the entries of a model's terms add up to one loss for each round."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.by_row import ByRow
from gposterior._models.pymc.rewrite import RowSlicer
from gposterior._models.pymc.symbolic import Shape, Variable


class Term(NamedTuple):
    """An observed variable or a Potential, as graphs of the parameters and the data."""

    name: str
    log_density: Variable
    mask: Array | None
    """Where it was observed, if it has missing values."""
    distribution: Variable | None
    value: Variable | None
    """The random variable and its observations. A Potential has neither."""


class Rounds:
    """The terms' losses on the rounds from `start` up to `stop`.

    If the terms are aligned, a round is one row of each. Otherwise their rows are laid end to end.
    `inputs` are the parameters, and `holders` the data.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        is_aligned: bool,
        inputs: dict[Variable, Shape],
        holders: Sequence[Variable],
    ) -> None:
        self.terms = terms
        self.is_aligned = is_aligned
        self.inputs = inputs
        self.start, self.stop = pt.lscalars(2)
        self.others = [*holders, self.start, self.stop]
        (log_density,) = self.sliced([self.total([x.log_density for x in terms])])
        self.log_loss = ByRow(inputs, self.others, -log_density)

    def total(self, entries: Sequence[Variable]) -> Variable:
        """From an array in the shape of each term to one number for each round."""
        by_row = []
        for term, array in zip(self.terms, entries, strict=True):
            if term.mask is not None:  # A missing entry adds nothing.
                array = pt.set_subtensor(pt.zeros(term.mask.shape)[np.nonzero(term.mask)], array)
            if array.ndim > 1:
                array = array.sum(axis=tuple(range(1, array.ndim)))
            by_row.append(pt.atleast_1d(array))
        if self.is_aligned:
            return pt.add(*by_row)
        return pt.concatenate(by_row)

    def sliced(self, graphs: Sequence[Variable]) -> list[Variable]:
        """The span of rows of each, along its first axis."""
        slicer = RowSlicer(self.start, self.stop)
        return [slicer.rows(x, 0) for x in graphs]

    def loss(self, entries: Sequence[Variable]) -> ByRow:
        """From each term's losses, in the shape of that term."""
        (by_round,) = self.sliced([self.total(entries)])
        return ByRow(self.inputs, self.others, by_round)
