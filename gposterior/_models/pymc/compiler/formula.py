"""A run of plain arithmetic, compiled into one loop over nodes.

It is written straight into LLVM's instructions, which takes a few hundredths of a second. Every
operation rounds as NumPy's does.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gposterior._core.vectors.simd import ask_for_widest_vectors

WIDTH = 256
"""Nodes in a register."""
Term = tuple[str, tuple[int, ...]]
"""An operation on the earlier terms at those places, or one of three leaves with its index: a
`register`, a `scalar` of the row, or a `constant`."""

_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(64)
_VECTOR = types.CPointer(types.float64)


def _test(relation: str) -> Callable[..., Any]:
    compare = ir.IRBuilder.fcmp_unordered if relation == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda b, x, y: b.select(compare(b, relation, x, y), _DOUBLE(1), _DOUBLE(0))


def _extreme(relation: str) -> Callable[..., Any]:
    """NaN wins, on either side."""
    return lambda b, x, y: b.select(
        b.or_(b.fcmp_ordered(relation, x, y), b.fcmp_unordered("!=", x, x)), x, y
    )


def _built_in(name: str) -> Callable[..., Any]:
    return lambda b, x: b.call(b.module.declare_intrinsic(f"llvm.{name}", [_DOUBLE]), [x])


ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": ir.IRBuilder.fadd,
    "sub": ir.IRBuilder.fsub,
    "mul": ir.IRBuilder.fmul,
    "div": ir.IRBuilder.fdiv,
    "neg": ir.IRBuilder.fneg,
    "min": _extreme("<"),
    "max": _extreme(">"),
    "lt": _test("<"),
    "le": _test("<="),
    "eq": _test("=="),
    "neq": _test("!="),
    "switch": lambda b, test, x, y: b.select(b.fcmp_unordered("!=", test, _DOUBLE(0)), x, y),
    "abs": _built_in("fabs"),
    "sqrt": _built_in("sqrt"),
    "floor": _built_in("floor"),
}


def _write_loop(builder: Any, terms: tuple[Term, ...], to: int, arguments: Any) -> Any:
    registers, scalars, constants, size = arguments
    ask_for_widest_vectors(builder)
    outside = {"scalar": scalars, "constant": constants}
    found = {
        k: builder.load(builder.gep(outside[op], [_INDEX(*places)]))
        for k, (op, places) in enumerate(terms)
        if op in outside
    }
    with cgutils.for_range(builder, size) as loop:

        def cell(register: int) -> Any:
            return builder.gep(registers, [builder.add(loop.index, _INDEX(register * WIDTH))], True)

        for k, (op, places) in enumerate(terms):
            if op == "register":
                found[k] = builder.load(cell(*places))
            elif op not in outside:
                found[k] = ARITHMETIC[op](builder, *(found[x] for x in places))
        builder.store(found[len(terms) - 1], cell(to))
    return _DOUBLE(0)


@cache
def compiled(terms: tuple[Term, ...], to: int) -> Any:
    """Code that writes the last term to the register `to`.

    It is reached by `call(address, registers, scalars, constants, size)`.
    """
    signature = types.float64(_VECTOR, _VECTOR, _VECTOR, types.int64)

    @intrinsic
    def loop(_context: Any, registers: Any, scalars: Any, constants: Any, size: Any) -> Any:
        return signature, lambda _, builder, __, given: _write_loop(builder, terms, to, given)

    return numba.cfunc(signature)(lambda a, b, c, size: loop(a, b, c, size))
