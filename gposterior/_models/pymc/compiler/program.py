"""Elementwise functions on rows by nodes, run by an interpreter that is compiled once.

Each instruction works on a few hundred nodes at a time, so it runs on the vector unit and within
the first cache, as in numexpr. The arithmetic between two functions is one instruction, a formula.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gposterior._core.parallel.threads import split_among_threads
from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._core.vectors.gradient import call
from gposterior._core.vectors.simd import exp, inlined, kernel, log, log_ratio, widest_vectors
from gposterior._core.vectors.totals import Totals, add_round
from gposterior._models.pymc.compiler.formula import WIDTH

OPERATIONS = (
    "formula", "linear", "lookup", "pow", "exp", "log", "log1p", "softplus", "sigmoid", "gammaln",
    "expm1", "tanh", "sin", "cos", "erf", "erfc",
)  # fmt: skip
(
    FORMULA, LINEAR, LOOKUP, POW, EXP, LOG, LOG1P, SOFTPLUS, SIGMOID, GAMMALN, EXPM1, TANH, SIN,
    COS, ERF, ERFC,
) = range(len(OPERATIONS))  # fmt: skip
_WORTH_SHARING = 2**16
_CELLS_BETWEEN_REPORTS = 2**23


class Program(NamedTuple):
    instructions: Array
    """Each is an operation, the register of its result, and three arguments. The last one's result
    is the answer. The first registers hold the first rows of the nodes' table."""
    held: int
    registers: int


class RowData(NamedTuple):
    """FORMULA(address) reads scalars[t] and the constants. LINEAR(a, b) is the sum of
    coefficients[t, j] × table[places[t, j]] over j in a:b. LOOKUP(x, a, b) is constants[a + x], for
    x in 0:b, and a negative x counts from the end."""

    scalars: Array
    coefficients: Array
    places: Array
    constants: Array


@inlined
def _exp(x: float) -> float:
    return exp(x) if x <= 709.0 else x * math.inf


@inlined
def _log1p(x: float) -> float:
    whole = 1 + x
    return log(whole) + ((x - (whole - 1)) / whole if 0 < whole < math.inf else 0.0)


@inlined
def _gammaln(x: float) -> float:
    """Stirling's series, at x + 8 for a small x. For 0 < x < ∞."""
    pair = x * (x + 7)
    product = pair * (pair + 6) * (pair + 10) * (pair + 12) if x < 16 else 1.0
    z = x + 8 if x < 16 else x
    s = 1 / (z * z)
    series = 1 / 12 + s * (-1 / 360 + s * (1 / 1260 + s * (-1 / 1680 + s * (1 / 1188 - s / 521.5))))
    return (z - 0.5) * log(z) - z + 0.9189385332046728 + series / z - log(product)


@kernel
def _transcendental(r: Array, size: int, op: int, to: int, a: int) -> None:
    widest_vectors()
    if op == EXP:
        for i in range(size):
            r[to, i] = _exp(r[a, i])
    elif op == LOG:
        for i in range(size):
            r[to, i] = log(r[a, i])
    elif op == LOG1P:
        for i in range(size):
            r[to, i] = _log1p(r[a, i])
    elif op == SOFTPLUS:
        for i in range(size):
            r[to, i] = exp(-abs(r[a, i]))
        for i in range(size):
            r[to, i] = log_ratio(r[to, i] / (2 + r[to, i])) + (0.0 if r[a, i] < 0 else r[a, i])
    elif op == SIGMOID:
        for i in range(size):
            r[to, i] = 1 / (1 + _exp(-r[a, i]))
    elif op == GAMMALN:
        for i in range(size):
            r[to, i] = _gammaln(r[a, i])
        for i in range(size):
            if not 0 < r[a, i] < math.inf:
                r[to, i] = math.lgamma(r[a, i])
    else:
        for i in range(size):
            r[to, i] = _rare(op, r[a, i])


@kernel
def _rare(op: int, x: float) -> float:
    if op == EXPM1:
        return math.expm1(x)
    if op == TANH:
        return math.tanh(x)
    if op == SIN:
        return np.sin(x)
    if op == COS:
        return np.cos(x)
    return math.erf(x) if op == ERF else math.erfc(x)


@kernel
def _linear(out: Array, table: Array, first: int, c: Array, places: Array) -> None:
    """Four columns a pass, where none has a coefficient of zero. Those are skipped."""
    widest_vectors()
    start, size = np.uint64(first), np.uint64(len(out))  # Unsigned: no index is checked for a sign.
    for i in range(size):
        out[i] = 0.0
    j = 0
    while j < len(c):
        if j + 4 <= len(c) and c[j] * c[j + 1] * c[j + 2] * c[j + 3] != 0:
            c0, c1, c2, c3 = c[j], c[j + 1], c[j + 2], c[j + 3]
            p0, p1, p2, p3 = places[j], places[j + 1], places[j + 2], places[j + 3]
            for i in range(size):
                half = out[i] + c0 * table[p0, start + i] + c1 * table[p1, start + i]
                out[i] = half + c2 * table[p2, start + i] + c3 * table[p3, start + i]
            j += 4
        else:
            c0, p0 = c[j], places[j]
            if c0 != 0:
                for i in range(size):
                    out[i] += c0 * table[p0, start + i]
            j += 1


@inlined
def _row(r: Array, instructions: Array, table: Array, first: int, rows: RowData, t: int) -> Array:
    """Row t at the nodes from `first` on, whose `held` values are in the registers."""
    size, to = min(WIDTH, table.shape[1] - first), 0
    for k in range(len(instructions)):
        op, to = instructions[k, 0], instructions[k, 1]
        a, b, c = instructions[k, 2], instructions[k, 3], instructions[k, 4]
        if op == FORMULA:
            call(a, r, rows.scalars[t], rows.constants, size)
        elif op == LINEAR:
            _linear(r[to, :size], table, first, rows.coefficients[t, a:b], rows.places[t, a:b])
        elif op == LOOKUP:
            for i in range(size):
                x = np.trunc(r[a, i])
                r[to, i] = rows.constants[b + int(x) % c] if -c <= x < c else math.nan
        elif op == POW:
            for i in range(size):
                r[to, i] = r[a, i] ** r[b, i]
        else:
            _transcendental(r, size, op, to, a)
    return r[to, :size]


@kernel
def _hold(r: Array, held: int, table: Array, first: int) -> None:
    for k in range(held):
        values = table[k, first : first + WIDTH]
        for i in range(len(values)):
            r[k, i] = values[i]


@kernel
def _run(
    firsts: Array, program: Program, table: Array, rows: RowData, start: int, out: Array
) -> None:
    widest_vectors()
    r = np.empty((program.registers, WIDTH))
    for first in firsts:
        _hold(r, program.held, table, first)
        for t in range(len(out)):
            found = _row(r, program.instructions, table, first, rows, start + t)
            kept = out[t, first:]
            for i in range(len(found)):
                kept[i] = found[i]


@kernel
def _add_up(
    firsts: Array, program: Program, table: Array, rows: RowData, start: int, stop: int,
    sums: Array, ends: Array, clips: Array,
) -> None:  # fmt: skip
    widest_vectors()
    r = np.empty((program.registers, WIDTH))
    for first in firsts:
        _hold(r, program.held, table, first)
        for t in range(start, stop):
            found = _row(r, program.instructions, table, first, rows, t)
            add_round(sums, ends, clips, t, first, found)


def _across_nodes(job: Callable[..., None], nodes: int, rounds: int, *others: Any) -> None:
    firsts = np.arange(0, nodes, WIDTH)
    if nodes * rounds < _WORTH_SHARING:
        job(firsts, *others)
    else:
        split_among_threads(job, [firsts], others)


def run(program: Program, table: Array, rows: RowData, start: int, stop: int) -> Array:
    """Rows by nodes. The table has a column for each node."""
    out = np.empty((stop - start, table.shape[1]))
    _across_nodes(_run, table.shape[1], len(out), program, table, rows, start, out)
    return out


def add_up(
    program: Program, table: Array, rows: RowData, totals: Totals, doing: str | None
) -> None:
    """As `run` and `totals.add`, but no loss leaves the first cache."""
    nodes = table.shape[1]
    step = max(_CELLS_BETWEEN_REPORTS // nodes, 1)
    for start in range(0, totals.rounds, step):
        stop = min(start + step, totals.rounds)
        others = program, table, rows, start, stop, *totals.arrays
        _across_nodes(_add_up, nodes, stop - start, *others)
        report(doing, stop / totals.rounds if doing else None)
