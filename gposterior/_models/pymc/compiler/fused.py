"""The steps of a graph with one entry a row, assembled into a program and bound to data."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from pymc.pytensorf import compile as compile_function
from pytensor.graph.traversal import ancestors

from gposterior._core.types import Array
from gposterior._models.pymc.compiler import formula
from gposterior._models.pymc.compiler.batched import LOCK, PYTHON, Batched, stabilised
from gposterior._models.pymc.compiler.program import FORMULA, OPERATIONS, Program, RowData
from gposterior._models.pymc.compiler.steps import Step, Translator, Unsupported

Variable = Any


class _OutOfRange(IndexError, ValueError):
    """NumPy's error for an index, and this library's for bad input."""


def _in_order(last: Step, is_given: Callable[[Step], bool] = lambda _: False) -> list[Step]:
    """It and the steps that it needs. What a step that is given needs is left out."""
    found: dict[Step, None] = {}

    def visit(step: Step) -> None:
        if step not in found:
            for argument in () if step is not last and is_given(step) else step.arguments:
                visit(argument)
            found[step] = None

    visit(last)
    return list(found)


class Bound(NamedTuple):
    """A program, with what it needs of one data set."""

    program: Program
    rows: RowData
    width: int
    """Of what is computed for each node."""


class Fused:
    """For the one output of a `Batched`, whose last two other arguments are the span of rows."""

    def __init__(self, steps: list[Step], graph: Batched, others: Sequence[Variable]) -> None:
        def leaves(op: str) -> list[Step]:
            return [x for x in steps if x.op == op]

        self.held, self.constants = leaves("node"), leaves("constant")
        self.scalars, self.linear = leaves("scalar"), leaves("linear")
        self.lookups = list(dict.fromkeys(x.graphs[0] for x in leaves("lookup")))
        functions = [x for x in steps if x.op in OPERATIONS]
        stored = {*self.held, *functions, *(y for x in functions for y in x.arguments), steps[-1]}
        self.runs = {
            x: _in_order(x, stored.__contains__) for x in steps if x in stored and x.op != "node"
        }
        """Each step that needs a register, with all that it computes or reads."""
        vectors = [x.graphs[0] for x in self.linear]
        by_node = [*(x.graphs[0] for x in self.held), *vectors]
        self.by_node = Batched(graph.inputs, others, by_node)
        by_row = [x.graphs[0] for x in self.scalars] + [
            y for x in self.linear for y in x.graphs[1:]
        ]
        sizes = [x.size for x in vectors]
        self.by_row = compile_function(
            [*graph.inputs, *others], [*by_row, *sizes], mode=PYTHON, on_unused_input="ignore"
        )

    def bind(self, example: Sequence[Array], data: Sequence[Array], rounds: int) -> Bound:
        """The example of the parameters gives the sizes of their functions."""
        with LOCK, np.errstate(all="ignore"):
            found = iter(self.by_row(*example, *data, 0, rounds))
        scalars = np.array([np.broadcast_to(next(found), rounds) for _ in self.scalars], float)
        pairs = [
            np.broadcast_arrays(next(found), next(found), np.ones((rounds, 1)))[:2]
            for _ in self.linear
        ]
        sizes = [int(next(found)) for _ in self.linear]
        offsets = np.cumsum([len(self.held), *sizes])
        for (_, places), size in zip(pairs, sizes, strict=True):
            if places.size and not -size <= places.min() <= places.max() < size:
                raise _OutOfRange(
                    f"The rows have indices from {places.min()} to {places.max()}, into a variable "
                    f"of {size} entries."
                )
        none = np.zeros((rounds, 0), np.int64)
        shifted = [x % size + at for (_, x), size, at in zip(pairs, sizes, offsets, strict=False)]
        constants = np.array([x.value for x in self.constants], float)
        rows = RowData(
            np.ascontiguousarray(scalars.reshape(len(self.scalars), rounds).T),
            np.ascontiguousarray(np.hstack([none, *(x for x, _ in pairs)]), float),
            np.ascontiguousarray(np.hstack([none, *shifted]), np.int64),
            np.concatenate([constants, *(x.data for x in self.lookups)]),
        )
        columns = np.cumsum([0, *(x.shape[1] for x in shifted)])
        with LOCK:
            return Bound(self._assembled(columns), rows, int(offsets[-1]))

    def _assembled(self, columns: Array) -> Program:
        """A register is free again after the last step that reads it."""
        registers = {step: k for k, step in enumerate(self.held)}
        last_use = {x: step for step, run in self.runs.items() for x in run[:-1]}
        starts = np.cumsum([len(self.constants), *(len(x.data) for x in self.lookups)])
        instructions, free, used = [], list[int](), len(self.held)
        for step, run in self.runs.items():
            to, used = (free.pop(), used) if free else (used, used + 1)
            if step.op not in OPERATIONS:
                op, arguments = FORMULA, [formula.compiled(self._terms(run, registers), to).address]
            else:
                op, arguments = OPERATIONS.index(step.op), [registers[x] for x in step.arguments]
            if step.op == "linear":
                arguments = list(columns[self.linear.index(step) :][:2])
            elif step.op == "lookup":
                arguments += [starts[self.lookups.index(step.graphs[0])], len(step.graphs[0].data)]
            instructions.append([op, to, *arguments, 0, 0][:5])
            free += [registers[x] for x in run[:-1] if x in self.runs and last_use[x] is step]
            registers[step] = to
        return Program(np.array(instructions, np.int64), len(self.held), used)

    def _terms(self, run: list[Step], registers: dict[Step, int]) -> tuple[formula.Term, ...]:
        leaves, places = {"scalar": self.scalars, "constant": self.constants}, dict[Step, int]()
        terms: list[formula.Term] = []
        for step in run:
            places[step] = len(terms)
            if step in registers:
                terms.append(("register", (registers[step],)))
            elif step.op in leaves:
                terms.append((step.op, (leaves[step.op].index(step),)))
            else:
                terms.append((step.op, tuple(places[x] for x in step.arguments)))
        return tuple(terms)

    def table(self, arrays: Sequence[Array], data: Sequence[Array], bound: Bound) -> Array:
        """What the program needs of each node, with the nodes last."""
        return np.ascontiguousarray(self.by_node(arrays, data, bound.width).T)


def fused(graph: Batched, others: Sequence[Variable]) -> Fused | None:
    with LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTensor's notes on its own rewrites
        (output,) = stabilised(graph.outputs)
        if not set(graph.inputs).intersection(ancestors([output])):
            return None
        translator = Translator(output, list(graph.inputs), others[-2:])
        try:
            last = translator.step(output)
        except Unsupported:
            return None
        if last.op == "node":
            last = translator.apply("add", last, translator.constant(0))
        return Fused(_in_order(last), graph, others)
