"""The steps of a graph with one entry a row, assembled into a program and bound to data.

Only some steps get a register: the functions of `program.OPERATIONS`, their arguments, the values
that are held for each node, and the result. The arithmetic between them is fused into formulas.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
from pytensor.graph.traversal import ancestors

from gposterior._core.types import Array
from gposterior._models.pymc.compiler import formula
from gposterior._models.pymc.compiler.batched import (
    LOCK,
    Batched,
    compiling,
    python_function,
    stabilised,
)
from gposterior._models.pymc.compiler.formula import FormulaTerm
from gposterior._models.pymc.compiler.program import OPERATIONS, Program, RowData, instruction
from gposterior._models.pymc.compiler.steps import Step
from gposterior._models.pymc.compiler.translation import Translator, Unsupported
from gposterior._models.pymc.symbolic import Variable


class _OutOfRange(IndexError, ValueError):
    """NumPy's error for an index, and this library's for bad input."""


class BoundProgram(NamedTuple):
    """A program, with what it needs of one data set."""

    program: Program
    rows: RowData
    width: int
    """How many numbers are computed for each node."""


class _Predictor(NamedTuple):
    """The data of a "linear" step. Both arrays have a row for each round."""

    coefficients: Array
    indices: Array
    vector_size: int

    def require_indices_in_range(self) -> None:
        """A program does not check them."""
        if not self.indices.size:
            return
        lowest = self.indices.min()
        highest = self.indices.max()
        if lowest < -self.vector_size or highest >= self.vector_size:
            raise _OutOfRange(
                f"The rows have indices from {lowest} to {highest}, into a variable "
                f"of {self.vector_size} entries."
            )


def _in_order(last: Step, given: Container[Step] = ()) -> list[Step]:
    """The steps that `last` needs, and then itself. What a `given` step needs is left out."""
    ordered: dict[Step, None] = {}

    def visit(step: Step) -> None:
        if step in ordered:
            return
        if step is last or step not in given:
            for argument in step.arguments:
                visit(argument)
        ordered[step] = None

    visit(last)
    return list(ordered)


def _side_by_side(blocks: Sequence[Array], rounds: int, dtype: type) -> Array:
    no_columns = np.zeros((rounds, 0), np.int64)
    return np.ascontiguousarray(np.hstack([no_columns, *blocks]), dtype)


class Fused:
    """For the one output of a `Batched`, whose last two other arguments are the span of rows."""

    def __init__(self, steps: list[Step], graph: Batched, others: Sequence[Variable]) -> None:
        def with_op(op: str) -> list[Step]:
            return [x for x in steps if x.op == op]

        self.held = with_op("node")
        self.constants = with_op("constant")
        self.scalars = with_op("scalar")
        self.linear = with_op("linear")
        self.lookup_tables = list(dict.fromkeys(x.graphs[0] for x in with_op("lookup")))

        in_registers = {*self.held, steps[-1]}
        for step in steps:
            if step.op in OPERATIONS:
                in_registers.update([step, *step.arguments])
        computed = [x for x in steps if x in in_registers and x.op != "node"]
        self.runs = {x: _in_order(x, given=in_registers) for x in computed}
        """Each step that is an instruction, with all that it computes or reads."""

        held_graphs = [x.graphs[0] for x in self.held]
        vectors = [x.graphs[0] for x in self.linear]
        self.by_node = Batched(graph.inputs, others, [*held_graphs, *vectors])

        of_data = [x.graphs[0] for x in self.scalars]
        for step in self.linear:
            vector, coefficients, indices = step.graphs
            of_data += [coefficients, indices, vector.size]
        self.by_row = python_function([*graph.inputs, *others], of_data)

    def table(self, arrays: Sequence[Array], data: Sequence[Array], bound: BoundProgram) -> Array:
        """The held values and then the predictors' vectors, with a column for each node."""
        return np.ascontiguousarray(self.by_node(arrays, data, bound.width).T)

    def bind(self, example: Sequence[Array], data: Sequence[Array], rounds: int) -> BoundProgram:
        """The example of the parameters gives the sizes of their functions."""
        scalars, predictors = self._read_rows(example, data, rounds)
        width = len(self.held)
        places = []
        for predictor in predictors:
            predictor.require_indices_in_range()
            places.append(predictor.indices % predictor.vector_size + np.int64(width))
            width += predictor.vector_size
        constants = np.array([x.value for x in self.constants], float)
        rows = RowData(
            scalars=scalars,
            coefficients=_side_by_side([x.coefficients for x in predictors], rounds, float),
            places=_side_by_side(places, rounds, np.int64),
            constants=np.concatenate([constants, *(x.data for x in self.lookup_tables)]),
        )
        column_edges = np.cumsum([0, *(x.shape[1] for x in places)])
        with LOCK:
            program = self._assembled(column_edges)
        return BoundProgram(program=program, rows=rows, width=width)

    def _read_rows(
        self, example: Sequence[Array], data: Sequence[Array], rounds: int
    ) -> tuple[Array, list[_Predictor]]:
        """The values of the "scalar" steps, a column each, and the data of the "linear" steps."""
        with LOCK, np.errstate(all="ignore"):
            outputs = iter(self.by_row(*example, *data, 0, rounds))
        scalars = np.empty((rounds, len(self.scalars)))
        for column in scalars.T:
            column[:] = next(outputs)
        every_row = np.ones((rounds, 1))
        predictors = []
        for _ in self.linear:
            coefficients, indices, _ = np.broadcast_arrays(next(outputs), next(outputs), every_row)
            predictors.append(_Predictor(coefficients, indices, vector_size=int(next(outputs))))
        return scalars, predictors

    def _assembled(self, column_edges: Array) -> Program:
        """A register is free again after the last instruction that reads it."""
        registers = {step: register for register, step in enumerate(self.held)}
        register_count = len(self.held)
        last_reader = {x: step for step, run in self.runs.items() for x in run[:-1]}
        free: list[int] = []
        instructions = []
        for step, run in self.runs.items():
            if free:
                to = free.pop()
            else:
                to = register_count
                register_count += 1
            instructions.append(self._instruction(step, to, registers, column_edges))
            free += [registers[x] for x in run[:-1] if x in self.runs and last_reader[x] is step]
            registers[step] = to
        return Program(
            instructions=np.array(instructions, np.int64),
            held=len(self.held),
            registers=register_count,
        )

    def _instruction(
        self, step: Step, to: int, registers: dict[Step, int], column_edges: Array
    ) -> list[int]:
        if step.op not in OPERATIONS:
            code = formula.compiled(self._formula(self.runs[step], registers), to)
            assert code.address
            return instruction("formula", to, code.address)
        if step.op == "linear":
            position = self.linear.index(step)
            return instruction("linear", to, column_edges[position], column_edges[position + 1])
        arguments = [registers[x] for x in step.arguments]
        if step.op == "lookup":
            table = step.graphs[0]
            earlier_tables = self.lookup_tables[: self.lookup_tables.index(table)]
            start = len(self.constants) + sum(len(x.data) for x in earlier_tables)
            arguments += [start, len(table.data)]
        return instruction(step.op, to, *arguments)

    def _formula(self, run: list[Step], registers: dict[Step, int]) -> tuple[FormulaTerm, ...]:
        positions = {step: position for position, step in enumerate(run)}

        def term(step: Step) -> FormulaTerm:
            if step in registers:
                return FormulaTerm("register", (registers[step],))
            if step.op == "scalar":
                return FormulaTerm("scalar", (self.scalars.index(step),))
            if step.op == "constant":
                return FormulaTerm("constant", (self.constants.index(step),))
            return FormulaTerm(step.op, tuple(positions[x] for x in step.arguments))

        return tuple(map(term, run))


def fused(graph: Batched, others: Sequence[Variable]) -> Fused | None:
    """None if the graph reads no parameter, or has an operation that programs lack."""
    with compiling():
        (output,) = stabilised(graph.outputs)
        if not set(graph.inputs).intersection(ancestors([output])):
            return None
        translator = Translator(output, list(graph.inputs), span=others[-2:])
        try:
            last = translator.step(output)
        except Unsupported:
            return None
        if last.op == "node":  # A program needs at least one instruction.
            last = translator.builder.apply("add", last, translator.builder.constant(0))
        return Fused(_in_order(last), graph, others)
