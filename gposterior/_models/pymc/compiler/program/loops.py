"""The instructions of one loop, forward and in reverse.

Nothing is kept between the two but what is stored in slots. The reverse pass computes each entry's
formula again, which costs less than reading it back from memory would.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from operator import add
from typing import NamedTuple

from llvmlite import ir
from numba.core import cgutils

from gposterior._core.lanes.vector import FLOAT, INTEGER, Accumulator, Vector
from gposterior._models.pymc.compiler.program.operations import OPERATIONS, Adjoint
from gposterior._models.pymc.compiler.program.stages import Header, Loop, Term

_PARTIAL_SUMS = 2
"""Of a long linear predictor, so that its additions do not all wait on each other."""


class Memory(NamedTuple):
    """The pointers that a program is called with."""

    table: ir.Value
    values: ir.Value
    adjoints: ir.Value | None = None


class _Row(NamedTuple):
    """Pointers to the leaves of one turn."""

    numbers: ir.Value
    places: ir.Value


class LoopWriter:
    """When it is made, it writes what does not vary from one turn to the next."""

    def __init__(self, builder: ir.IRBuilder, loop: Loop, memory: Memory) -> None:
        self.builder = builder
        self.loop = loop
        self.memory = memory
        self.zero = Vector.constant(builder, 0)
        self.results: dict[int, Vector] = {}
        """Of the terms, by position."""
        self._rows = {False: self._row(Header.INVARIANT_NUMBERS, Header.INVARIANT_PLACES)}
        self._first_row = self._row(Header.NUMBERS, Header.PLACES)
        self._compute(varies=False)

    def header(self, entry: Header, pointing_to: ir.Type | None = None) -> ir.Value:
        return self._entry(self.loop.header + entry, pointing_to)

    def _entry(self, position: int, pointing_to: ir.Type | None = None) -> ir.Value:
        entry = self.read(self.memory.table, INTEGER(int(position)))
        return self.builder.inttoptr(entry, pointing_to.as_pointer()) if pointing_to else entry

    def read(self, array: ir.Value, index: ir.Value) -> ir.Value:
        return self.builder.load(self.builder.gep(array, [index], inbounds=True))

    def _row(self, numbers: Header, places: Header) -> _Row:
        return _Row(self.header(numbers, FLOAT), self.header(places, INTEGER))

    def entry_at(self, turn: ir.Value) -> Vector:
        def advanced(first: ir.Value, columns: int) -> ir.Value:
            return self.builder.gep(first, [self.builder.mul(turn, INTEGER(columns))])

        self._rows[True] = _Row(
            numbers=advanced(self._first_row.numbers, self.loop.number_columns),
            places=advanced(self._first_row.places, self.loop.place_columns),
        )
        self._compute(varies=True)
        return self.results[len(self.loop.terms) - 1]

    def _compute(self, varies: bool) -> None:
        for position, term in enumerate(self.loop.terms):
            if term.varies == varies:
                self.results[position] = self._value(term)

    def _value(self, term: Term) -> Vector:
        operands = [self.results[x] for x in term.operands]
        match term.op:
            case "zero":
                return self.zero
            case "data":
                number = self.read(self._rows[term.varies].numbers, INTEGER(term.column))
                return Vector.repeating(self.builder, number)
            case "slot":
                return Vector.load(self.builder, self.memory.values, self._place(term))
            case "linear":
                return self._linear(term)
            case "lookup":
                return operands[0].lane_by_lane(partial(self._looked_up, term))
        return OPERATIONS[term.op].value(*operands)

    def _place(self, term: Term) -> ir.Value:
        return self.read(self._rows[term.varies].places, INTEGER(term.column))

    def _for_coefficients(self, term: Term, visit: Callable[[int, Vector, ir.Value], None]) -> None:
        """Call visit(partial sum, coefficient, slot) for each entry of the term's row."""
        builder = self.builder
        starts, slots = (self._entry(term.entry + k, INTEGER) for k in (0, 1))
        coefficients = self._entry(term.entry + 2, FLOAT)
        row = self._place(term)
        start, stop = (self.read(starts, builder.add(row, INTEGER(k))) for k in (0, 1))
        left_over = builder.urem(builder.sub(stop, start), INTEGER(_PARTIAL_SUMS))
        middle = builder.sub(stop, left_over)
        for first, last, stride in ((start, middle, _PARTIAL_SUMS), (middle, stop, 1)):
            with cgutils.for_range_slice(builder, first, last, INTEGER(stride)) as (index, _):
                for k in range(stride):
                    entry = builder.add(index, INTEGER(k))
                    coefficient = Vector.repeating(builder, self.read(coefficients, entry))
                    visit(k, coefficient, self.read(slots, entry))

    def _linear(self, term: Term) -> Vector:
        sums = [Accumulator(self.zero) for _ in range(_PARTIAL_SUMS)]

        def add_product(k: int, coefficient: Vector, slot: ir.Value) -> None:
            sums[k].add(coefficient * Vector.load(self.builder, self.memory.values, slot))

        self._for_coefficients(term, add_product)
        return reduce(add, (x.get() for x in sums))

    def _looked_up(self, term: Term, position: ir.Value) -> ir.Value:
        """NaN outside the table."""
        builder = self.builder
        length = builder.sitofp(self._entry(term.entry + 1), FLOAT)
        is_negative = builder.fcmp_ordered("<", position, FLOAT(0))
        position = builder.select(is_negative, builder.fadd(position, length), position)
        is_inside = builder.and_(
            builder.fcmp_ordered(">=", position, FLOAT(0)),
            builder.fcmp_ordered("<", position, length),
        )
        index = builder.fptosi(builder.select(is_inside, position, FLOAT(0)), INTEGER)
        entry = self.read(self._entry(term.entry, FLOAT), index)
        return builder.select(is_inside, entry, FLOAT(math.nan))

    @contextmanager
    def reversing(self) -> Iterator[Callable[[Adjoint], None]]:
        """Around the loop. It gives what takes each turn's adjoint back to the slots.

        The adjoints of terms that do not vary are added up, and taken back once at the end.
        """
        terms = self.loop.terms
        has_slope = _with_slopes(terms)
        read_in_loop = {len(terms) - 1}.union(*(x.operands for x in terms if x.varies))
        totals = {
            position: Accumulator(self.zero)
            for position in sorted(read_in_loop & has_slope)
            if not terms[position].varies
        }

        def take_back(adjoint: Adjoint) -> None:
            adjoints = {len(terms) - 1: adjoint}
            self._propagate(adjoints, has_slope, varies=True)
            for position in sorted(totals.keys() & adjoints.keys()):
                totals[position].set(adjoints[position].added_to(totals[position].get()))

        yield take_back
        adjoints = {position: Adjoint.gathered(x.get()) for position, x in totals.items()}
        self._propagate(adjoints, has_slope, varies=False)

    def _propagate(self, adjoints: dict[int, Adjoint], has_slope: set[int], varies: bool) -> None:
        for position, term in reversed(list(enumerate(self.loop.terms))):
            if term.varies != varies or position not in has_slope or position not in adjoints:
                continue
            adjoint = adjoints[position]
            if term.op == "slot":
                self._add_to_slot(adjoint, self._place(term))
            elif term.op == "linear":
                self._for_coefficients(term, partial(self._add_multiple, adjoint.masked()))
            else:
                partials = OPERATIONS[term.op].partials
                assert partials
                slopes = partials(*(self.results[x] for x in (position, *term.operands)))
                for operand, slope in zip(term.operands, slopes, strict=True):
                    if operand in has_slope and slope is not None:
                        share = adjoint.times(slope)
                        earlier = adjoints.get(operand)
                        adjoints[operand] = earlier.plus(share) if earlier else share

    def _add_multiple(self, adjoint: Vector, _: int, coefficient: Vector, slot: ir.Value) -> None:
        self._add_to_slot(Adjoint(adjoint * coefficient), slot)

    def _add_to_slot(self, adjoint: Adjoint, slot: ir.Value) -> None:
        total = adjoint.added_to(Vector.load(self.builder, self.memory.adjoints, slot))
        total.store(self.memory.adjoints, slot)


def _with_slopes(terms: tuple[Term, ...]) -> set[int]:
    """The positions of the terms that change smoothly with some slot."""
    found: set[int] = set()
    for position, term in enumerate(terms):
        is_smooth = term.op in OPERATIONS and OPERATIONS[term.op].partials
        if term.op in ("slot", "linear") or (is_smooth and found.intersection(term.operands)):
            found.add(position)
    return found
