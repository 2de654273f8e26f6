"""Elementwise functions on rows by nodes, run by an interpreter that is compiled once.

Each instruction works on a few hundred nodes at a time, so it runs on the vector unit and within
the first cache, as in numexpr. The arithmetic between two functions is one instruction, a formula.

An instruction is five integers: an operation, the register of its result, and the arguments a, b
and c. For row t, with the fields of `RowData` and the table of the nodes' values:

| operation | result |
|---|---|
| formula | the code at address a, which reads registers, scalars[t] and constants |
| linear | the sum of coefficients[t, j] × table[places[t, j]] over j in a:b |
| lookup | constants[b : b + c][register a], where a negative index counts from the end |
| pow | register a to the power of register b |
| any other | that function of register a |

The kernels copy arrays in explicit loops, which numba compiles to faster code than slices.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gposterior._core.parallel.threads import split_among_threads
from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._core.vectors.gradient import call
from gposterior._core.vectors.simd import exp, inlined, kernel, log, log_ratio, widest_vectors
from gposterior._core.vectors.totals import Totals, add_round
from gposterior._models.pymc.compiler.formula import WIDTH

OPERATIONS = {
    "formula": 0,
    "linear": 1,
    "lookup": 2,
    "pow": 3,
    "exp": 4,
    "log": 5,
    "log1p": 6,
    "softplus": 7,
    "sigmoid": 8,
    "gammaln": 9,
    "expm1": 10,
    "tanh": 11,
    "sin": 12,
    "cos": 13,
    "erf": 14,
    "erfc": 15,
}
# A kernel can read a global integer, but not a dict.
FORMULA = OPERATIONS["formula"]
LINEAR = OPERATIONS["linear"]
LOOKUP = OPERATIONS["lookup"]
POW = OPERATIONS["pow"]
EXP = OPERATIONS["exp"]
LOG = OPERATIONS["log"]
LOG1P = OPERATIONS["log1p"]
SOFTPLUS = OPERATIONS["softplus"]
SIGMOID = OPERATIONS["sigmoid"]
GAMMALN = OPERATIONS["gammaln"]
EXPM1 = OPERATIONS["expm1"]
TANH = OPERATIONS["tanh"]
SIN = OPERATIONS["sin"]
COS = OPERATIONS["cos"]
ERF = OPERATIONS["erf"]

_CELLS_WORTH_THREADS = 2**16
_CELLS_BETWEEN_REPORTS = 2**23
_LARGEST_EXPONENT = 709.0
_LOG_SQRT_TAU = 0.9189385332046728


class Program(NamedTuple):
    instructions: Array
    """One in each row. The last one's result is the answer."""
    held: int
    """So many of the first registers hold the first rows of the nodes' table."""
    registers: int


class RowData(NamedTuple):
    """What a program reads of a data set. All but the constants have a row for each round."""

    scalars: Array
    coefficients: Array
    places: Array
    constants: Array


def instruction(op: str, to: int, a: int, b: int = 0, c: int = 0) -> list[int]:
    return [OPERATIONS[op], to, a, b, c]


@inlined
def _exp(x: float) -> float:
    return exp(x) if x <= _LARGEST_EXPONENT else x * math.inf  # The product keeps a NaN.


@inlined
def _log1p(x: float) -> float:
    whole = 1 + x
    rounding = (x - (whole - 1)) / whole if 0 < whole < math.inf else 0.0
    return log(whole) + rounding


@inlined
def _gammaln(x: float) -> float:
    """Stirling's series, at x + 8 for a small x. For 0 < x < ∞."""
    # Γ(x + 8) / Γ(x) is x (x + 1) ⋯ (x + 7), here with its factors paired from both ends.
    pair = x * (x + 7)
    product = pair * (pair + 6) * (pair + 10) * (pair + 12) if x < 16 else 1.0
    z = x + 8 if x < 16 else x
    s = 1 / (z * z)
    series = 1 / 12 + s * (-1 / 360 + s * (1 / 1260 + s * (-1 / 1680 + s * (1 / 1188 - s / 521.5))))
    return (z - 0.5) * log(z) - z + _LOG_SQRT_TAU + series / z - log(product)


@kernel
def _softplus_loops(registers: Array, size: int, to: int, a: int) -> None:
    """log(1 + exp(-|x|)) + max(x, 0)."""
    widest_vectors()
    for i in range(size):
        registers[to, i] = exp(-abs(registers[a, i]))
    for i in range(size):
        log1p = log_ratio(registers[to, i] / (2 + registers[to, i]))
        registers[to, i] = log1p + (0.0 if registers[a, i] < 0 else registers[a, i])


@kernel
def _gammaln_loops(registers: Array, size: int, to: int, a: int) -> None:
    widest_vectors()
    for i in range(size):
        registers[to, i] = _gammaln(registers[a, i])
    # A call to the C library would take the first loop off the vector unit.
    for i in range(size):
        if not 0 < registers[a, i] < math.inf:
            registers[to, i] = math.lgamma(registers[a, i])


@kernel
def _from_c_library(op: int, x: float) -> float:
    """The functions that are too rare in losses to have a vector form."""
    if op == EXPM1:
        return math.expm1(x)
    if op == TANH:
        return math.tanh(x)
    if op == SIN:
        return np.sin(x)
    if op == COS:
        return np.cos(x)
    if op == ERF:
        return math.erf(x)
    return math.erfc(x)


@kernel
def _transcendental(registers: Array, size: int, op: int, to: int, a: int) -> None:
    """Each function has its own loop, since a loop that chose among them would not vectorise."""
    widest_vectors()
    if op == EXP:
        for i in range(size):
            registers[to, i] = _exp(registers[a, i])
    elif op == LOG:
        for i in range(size):
            registers[to, i] = log(registers[a, i])
    elif op == LOG1P:
        for i in range(size):
            registers[to, i] = _log1p(registers[a, i])
    elif op == SIGMOID:
        for i in range(size):
            registers[to, i] = 1 / (1 + _exp(-registers[a, i]))
    elif op == SOFTPLUS:
        _softplus_loops(registers, size, to, a)
    elif op == GAMMALN:
        _gammaln_loops(registers, size, to, a)
    else:
        for i in range(size):
            registers[to, i] = _from_c_library(op, registers[a, i])


@kernel
def _linear(out: Array, table: Array, first: int, coefficients: Array, places: Array) -> None:
    """Four columns a pass, where none has a coefficient of zero. Those are skipped."""
    widest_vectors()
    # These are unsigned, so that no index is checked for a sign.
    start = np.uint64(first)
    size = np.uint64(len(out))
    for i in range(size):
        out[i] = 0.0
    j = 0
    while j < len(coefficients):
        c0 = coefficients[j]
        p0 = places[j]
        if (
            j + 4 <= len(coefficients)
            and c0 * coefficients[j + 1] * coefficients[j + 2] * coefficients[j + 3] != 0
        ):
            c1, c2, c3 = coefficients[j + 1], coefficients[j + 2], coefficients[j + 3]
            p1, p2, p3 = places[j + 1], places[j + 2], places[j + 3]
            for i in range(size):
                half = out[i] + c0 * table[p0, start + i] + c1 * table[p1, start + i]
                out[i] = half + c2 * table[p2, start + i] + c3 * table[p3, start + i]
            j += 4
        else:
            if c0 != 0:
                for i in range(size):
                    out[i] += c0 * table[p0, start + i]
            j += 1


@inlined
def _row(
    registers: Array, instructions: Array, table: Array, first: int, rows: RowData, t: int
) -> Array:
    """Row t at the nodes from `first` on, whose `held` values are in the registers."""
    size = min(WIDTH, table.shape[1] - first)
    to = 0
    for k in range(len(instructions)):
        op = instructions[k, 0]
        to = instructions[k, 1]
        a, b, c = instructions[k, 2], instructions[k, 3], instructions[k, 4]
        if op == FORMULA:
            call(a, registers, rows.scalars[t], rows.constants, size)
        elif op == LINEAR:
            out = registers[to, :size]
            _linear(out, table, first, rows.coefficients[t, a:b], rows.places[t, a:b])
        elif op == LOOKUP:
            for i in range(size):
                x = np.trunc(registers[a, i])
                registers[to, i] = rows.constants[b + int(x) % c] if -c <= x < c else math.nan
        elif op == POW:
            for i in range(size):
                registers[to, i] = registers[a, i] ** registers[b, i]
        else:
            _transcendental(registers, size, op, to, a)
    return registers[to, :size]


@kernel
def _load_held(registers: Array, held: int, table: Array, first: int) -> None:
    for k in range(held):
        values = table[k, first : first + WIDTH]
        for i in range(len(values)):
            registers[k, i] = values[i]


@kernel
def _run(
    firsts: Array, program: Program, table: Array, rows: RowData, start: int, out: Array
) -> None:
    widest_vectors()
    registers = np.empty((program.registers, WIDTH))
    for first in firsts:
        _load_held(registers, program.held, table, first)
        for t in range(len(out)):
            losses = _row(registers, program.instructions, table, first, rows, start + t)
            destination = out[t, first:]
            for i in range(len(losses)):
                destination[i] = losses[i]


@kernel
def _add_up(
    firsts: Array,
    program: Program,
    table: Array,
    rows: RowData,
    start: int,
    stop: int,
    sums: Array,
    ends: Array,
    clips: Array,
) -> None:
    widest_vectors()
    registers = np.empty((program.registers, WIDTH))
    for first in firsts:
        _load_held(registers, program.held, table, first)
        for t in range(start, stop):
            losses = _row(registers, program.instructions, table, first, rows, t)
            add_round(sums, ends, clips, t, first, losses)


def _across_nodes(job: Callable[..., None], nodes: int, rounds: int, *others: object) -> None:
    """The job takes the first node of each register's worth, and then the others."""
    firsts = np.arange(0, nodes, WIDTH)
    if nodes * rounds < _CELLS_WORTH_THREADS:
        job(firsts, *others)
    else:
        split_among_threads(job, [firsts], others)


def run(program: Program, table: Array, rows: RowData, start: int, stop: int) -> Array:
    """Rows by nodes. The table has a column for each node."""
    nodes = table.shape[1]
    out = np.empty((stop - start, nodes))
    _across_nodes(_run, nodes, len(out), program, table, rows, start, out)
    return out


def add_up(
    program: Program, table: Array, rows: RowData, totals: Totals, doing: str | None
) -> None:
    """As `run` and `totals.add`, but no loss leaves the first cache."""
    nodes = table.shape[1]
    step = max(_CELLS_BETWEEN_REPORTS // nodes, 1)
    for start in range(0, totals.rounds, step):
        stop = min(start + step, totals.rounds)
        others = (program, table, rows, start, stop, *totals.arrays)
        _across_nodes(_add_up, nodes, stop - start, *others)
        report(doing, stop / totals.rounds if doing else None)
