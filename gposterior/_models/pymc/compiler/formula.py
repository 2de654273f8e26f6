"""A run of plain arithmetic, compiled into one loop over nodes.

It is written straight into LLVM's instructions, which takes a few hundredths of a second. Every
operation rounds as NumPy's does. All values are floats, and a truth value is 0 or 1.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from gposterior._core.vectors.simd import ask_for_widest_vectors

WIDTH = 256
"""Nodes in a register."""

_DOUBLE = ir.DoubleType()
_INDEX = ir.IntType(64)
_VECTOR = types.CPointer(types.float64)


class FormulaTerm(NamedTuple):
    op: str
    """A key of `ARITHMETIC`, or a leaf: a "register", a "scalar" of the row or a "constant"."""
    operands: tuple[int, ...]
    """The positions of earlier terms in the formula, or the one index of a leaf."""


def _compare(relation: str, builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    # An unordered comparison is true of NaN, and an ordered one is false.
    compare = builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered
    return builder.select(compare(relation, x, y), _DOUBLE(1), _DOUBLE(0))


def _extreme(relation: str, builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    """The minimum or the maximum, which is NaN if either side is."""
    is_beyond = builder.fcmp_ordered(relation, x, y)
    is_nan = builder.fcmp_unordered("!=", x, x)
    return builder.select(builder.or_(is_beyond, is_nan), x, y)


def _switch(builder: ir.IRBuilder, condition: ir.Value, x: ir.Value, y: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_unordered("!=", condition, _DOUBLE(0)), x, y)


def _built_in(name: str, builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}", [_DOUBLE]), [x])


ARITHMETIC: dict[str, Callable[..., ir.Value]] = {
    "add": ir.IRBuilder.fadd,
    "sub": ir.IRBuilder.fsub,
    "mul": ir.IRBuilder.fmul,
    "div": ir.IRBuilder.fdiv,
    "neg": ir.IRBuilder.fneg,
    "min": partial(_extreme, "<"),
    "max": partial(_extreme, ">"),
    "lt": partial(_compare, "<"),
    "le": partial(_compare, "<="),
    "eq": partial(_compare, "=="),
    "neq": partial(_compare, "!="),
    "switch": _switch,
    "abs": partial(_built_in, "fabs"),
    "sqrt": partial(_built_in, "sqrt"),
    "floor": partial(_built_in, "floor"),
}
"""Each takes a builder and the operands, and writes the operation's instructions."""


def _write_loop(
    builder: ir.IRBuilder, terms: Sequence[FormulaTerm], to: int, arguments: Sequence[ir.Value]
) -> None:
    registers, scalars, constants, size = arguments
    ask_for_widest_vectors(builder)

    # These are the same at every node, so they are loaded before the loop.
    invariant = {"scalar": scalars, "constant": constants}
    values = {}
    for position, (op, operands) in enumerate(terms):
        if op in invariant:
            values[position] = builder.load(builder.gep(invariant[op], [_INDEX(operands[0])]))

    with cgutils.for_range(builder, size) as loop:

        def cell(register: int) -> ir.Value:
            offset = builder.add(loop.index, _INDEX(register * WIDTH))
            return builder.gep(registers, [offset], inbounds=True)

        for position, (op, operands) in enumerate(terms):
            if op == "register":
                values[position] = builder.load(cell(operands[0]))
            elif op not in invariant:
                values[position] = ARITHMETIC[op](builder, *(values[x] for x in operands))
        builder.store(values[len(terms) - 1], cell(to))


@cache
def compiled(terms: tuple[FormulaTerm, ...], to: int) -> CFunc:
    """Code that writes the last term to the register `to`.

    It is reached by `call(address, registers, scalars, constants, size)`. Programs hold only the
    address, so it is this cache that keeps the code alive.
    """
    signature = types.float64(_VECTOR, _VECTOR, _VECTOR, types.int64)

    def generate(_context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> ir.Value:
        _write_loop(builder, terms, to, arguments)
        return _DOUBLE(0)  # `call` expects a float.

    @intrinsic
    def loop(_context: Any, registers: Any, scalars: Any, constants: Any, size: Any) -> Any:
        return signature, generate

    @numba.cfunc(signature)
    def formula(registers: Any, scalars: Any, constants: Any, size: Any) -> Any:
        return loop(registers, scalars, constants, size)

    return formula
