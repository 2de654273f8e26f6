"""A program as loops and a table. The loops say what to compute, and the table on which data.

Each loop has a header in the table. Its leaves are columns of two matrices with a row for each
turn: `numbers` for data and `places` for indices. Those that do not vary have matrices of one row.
"""

from enum import IntEnum, auto
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.program.fields import Field
from gposterior._models.pymc.compiler.program.steps import Step, Unsupported, in_order

_MOST_TERMS = 4000
"""A longer program takes LLVM many seconds."""

Kind: TypeAlias = Literal["stored", "summed", "weighted"]
"""The entries go to slots, or are added to the log density, as they are or with weights."""


class Header(IntEnum):
    """The places of a loop's entries in the table. All but the first two are addresses."""

    TURNS = 0
    FIRST_SLOT = auto()
    WEIGHTS = auto()
    INVARIANT_NUMBERS = auto()
    INVARIANT_PLACES = auto()
    NUMBERS = auto()
    PLACES = auto()


class Term(NamedTuple):
    """A step, without its data."""

    op: str
    """As for a step, but a constant is "zero" or else "data"."""
    operands: tuple[int, ...]
    """The positions of earlier terms."""
    varies: bool
    column: int = 0
    """Of a leaf."""
    entry: int = 0
    """Where the table has a "linear" step's row starts, slots and coefficients, one after another,
    or the array of a "lookup" and then its length."""


class Loop(NamedTuple):
    kind: Kind
    terms: tuple[Term, ...]
    """The last is the result."""
    header: int
    number_columns: int
    place_columns: int


class Stages:
    """Gathers the loops of a program in the order in which they run."""

    def __init__(self) -> None:
        self.loops: list[Loop] = []
        self.table: list[int] = []
        self.arrays: list[Array] = []
        """Those that the table points into."""

    def _address(self, array: Array, dtype: type) -> int:
        self.arrays.append(np.ascontiguousarray(array, dtype))
        return self.arrays[-1].ctypes.data

    def _matrix(self, columns: list[Array], shape: tuple[int, ...], dtype: type) -> int:
        matrix: Array = np.empty((*shape, len(columns)), dtype)
        for position, column in enumerate(columns):
            matrix[..., position] = column
        return self._address(matrix, dtype)

    def _source_entries(self, step: Step) -> list[int]:
        source = step.source
        if step.op == "linear":
            integers = [self._address(x, np.int64) for x in (source.indptr, source.indices)]
            return [*integers, self._address(source.data, float)]
        if step.op == "lookup":
            return [self._address(source, float), len(source)]
        return []

    def add(self, kind: Kind, field: Field, first_slot: int = 0) -> Loop:
        steps = in_order(field.step)
        if len(steps) + sum(len(x.terms) for x in self.loops) > _MOST_TERMS:
            raise Unsupported("its formulas are too long")
        position_of = {step: position for position, step in enumerate(steps)}
        numbers: dict[bool, list[Array]] = {False: [], True: []}
        places: dict[bool, list[Array]] = {False: [], True: []}
        terms = []
        for step in steps:
            varies = bool(step.shape)
            operands = tuple(position_of[x] for x in step.arguments)
            term = Term(step.op, operands, varies)
            if step.value == 0:
                term = term._replace(op="zero")
            elif step.op in ("constant", "data"):
                term = term._replace(op="data", column=len(numbers[varies]))
                is_constant = step.index is None
                values = np.array(step.value) if is_constant else step.source[step.index]
                numbers[varies].append(values)
            elif step.index is not None:
                term = term._replace(column=len(places[varies]))
                places[varies].append(step.index)
            if entries := self._source_entries(step):
                term = term._replace(entry=len(self.table))
                self.table += entries
            terms.append(term)

        loop = Loop(kind, tuple(terms), len(self.table), len(numbers[True]), len(places[True]))
        header = {
            Header.TURNS: field.size,
            Header.FIRST_SLOT: first_slot,
            Header.WEIGHTS: 0,
            Header.INVARIANT_NUMBERS: self._matrix(numbers[False], (), float),
            Header.INVARIANT_PLACES: self._matrix(places[False], (), np.int64),
            Header.NUMBERS: self._matrix(numbers[True], field.shape, float),
            Header.PLACES: self._matrix(places[True], field.shape, np.int64),
        }
        self.table += [header[x] for x in Header]
        self.loops.append(loop)
        return loop
