"""Whole programs as functions behind pointers: for rows of losses, for values and for a gradient.

Programs hold only an address, so it is the caches here that keep the code alive.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from gposterior._core.lanes import gradient
from gposterior._core.lanes.vector import FLOAT, INTEGER, Accumulator, Vector
from gposterior._models.pymc.compiler.program.loops import LoopWriter, Memory
from gposterior._models.pymc.compiler.program.operations import Adjoint
from gposterior._models.pymc.compiler.program.stages import Header, Loop

_FLOATS = types.CPointer(types.float64)
_ROWS = types.float64(_FLOATS, _FLOATS, types.CPointer(types.int64), types.int64, types.int64)


def _compiled(write: Callable[..., None], signature: Any) -> CFunc:
    """`write` takes a builder and the function's five arguments."""

    def generate(_context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> ir.Value:
        write(builder, *arguments)
        return FLOAT(0)  # `call` expects a float.

    @intrinsic
    def body(_context: Any, a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
        return signature, generate

    return numba.cfunc(signature)(lambda a, b, c, d, e: body(a, b, c, d, e))


@cache
def for_rows(loop: Loop) -> Any:
    """call(address, values, out, table, start, stop) writes that span of the loop's entries."""

    def write(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
        values, out, table, start, stop = arguments
        writer = LoopWriter(builder, loop, Memory(table, values))
        with cgutils.for_range(builder, stop, start) as turn:
            writer.entry_at(turn.index).store(out, builder.sub(turn.index, start))

    return _compiled(write, _ROWS)


@cache
def for_values(loops: tuple[Loop, ...]) -> Any:
    """It is called as the code for rows is, and fills in the values alone."""

    def write(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
        values, _, table, *_ = arguments
        for loop in loops:
            _store(LoopWriter(builder, loop, Memory(table, values)))

    return _compiled(write, _ROWS)


@cache
def for_gradient(loops: tuple[Loop, ...]) -> Any:
    """The table begins with the number of slots."""
    return _compiled(partial(_write_gradient, loops), gradient.SIGNATURE)


def _write_gradient(loops: tuple[Loop, ...], builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    values, adjoints, height_out, table, _ = arguments
    writer_of = partial(LoopWriter, builder, memory=Memory(table, values, adjoints))
    zero = Vector.constant(builder, 0)
    with cgutils.for_range(builder, builder.load(table)) as slot:
        zero.store(adjoints, slot.index)

    stored = [x for x in loops if x.kind == "stored"]
    for loop in stored:
        _store(writer_of(loop))
    height = Accumulator(zero)
    for loop in loops:
        if loop.kind != "stored":
            _add_and_reverse(writer_of(loop), height)
    for loop in reversed(stored):
        _reverse_stored(writer_of(loop))
    height.get().store(height_out, INTEGER(0))


def _store(writer: LoopWriter) -> None:
    builder = writer.builder
    first = writer.header(Header.FIRST_SLOT)
    with cgutils.for_range(builder, writer.header(Header.TURNS)) as turn:
        writer.entry_at(turn.index).store(writer.memory.values, builder.add(first, turn.index))


def _add_and_reverse(writer: LoopWriter, height: Accumulator) -> None:
    """An entry's adjoint is its weight, so one pass gives both its value and its slopes."""
    builder = writer.builder
    weights = writer.header(Header.WEIGHTS, FLOAT)
    turns = writer.header(Header.TURNS)
    with writer.reversing() as take_back, cgutils.for_range(builder, turns) as turn:
        weight = writer.read(weights, turn.index) if writer.loop.kind == "weighted" else FLOAT(1)
        # A row that is left out may be infinite.
        with cgutils.if_likely(builder, builder.fcmp_unordered("!=", weight, FLOAT(0))):
            adjoint = Vector.repeating(builder, weight)
            height.add(adjoint * writer.entry_at(turn.index))
            take_back(Adjoint(adjoint))


def _reverse_stored(writer: LoopWriter) -> None:
    """The last entry goes first, since it may have read the others."""
    builder = writer.builder
    first = writer.header(Header.FIRST_SLOT)
    turns = writer.header(Header.TURNS)
    with writer.reversing() as take_back, cgutils.for_range(builder, turns) as done:
        turn = builder.sub(builder.sub(turns, INTEGER(1)), done.index)
        writer.entry_at(turn)
        adjoint = Vector.load(builder, writer.memory.adjoints, builder.add(first, turn))
        take_back(Adjoint.gathered(adjoint))
