"""Translating a graph with one entry a row into the steps of a program that runs across nodes.

What depends on the data alone is computed once, and what depends on the parameters alone once for
each node. The program does the rest: linear predictors, indexed effects, and elementwise functions
of those. A graph with anything else, such as a `scan`, has no program.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.traversal import toposort

from gposterior._models.pymc.compiler.formula import ARITHMETIC
from gposterior._models.pymc.compiler.program import OPERATIONS

Variable = Any
_SYNONYMS = {
    "TrueDiv": "div", "Minimum": "min", "ScalarMinimum": "min", "Maximum": "max",
    "ScalarMaximum": "max", "AND": "mul", "OR": "max",
}  # fmt: skip
"""PyTensor's names for operations, where they differ from a program's by more than letter case."""
_LOGICAL = ("lt", "le", "eq", "neq", "switch")


class Unsupported(Exception):
    pass


@dataclass(eq=False)
class Step:
    """An operation on earlier steps, or a leaf with the graphs that give its data."""

    op: str
    arguments: tuple["Step", ...]
    graphs: tuple[Variable, ...]
    value: float | None


class _Simplifier:
    """Equal steps are one object, so that each is computed once."""

    def __init__(self) -> None:
        self.make = cache(Step)

    def leaf(self, op: str, *graphs: Variable) -> Step:
        return self.make(op, (), graphs, None)

    def constant(self, value: float) -> Step:
        return self.make("constant", (), (), float(value))

    def apply(self, op: str, *x: Step) -> Step:
        """With the simplifications that spare PyMC's densities most of their exponentials."""
        if op == "log" and x[0].op == "exp":
            return x[0].arguments[0]
        if op == "pow" and x[1].value == 2:
            return self.apply("mul", x[0], x[0])
        if op == "mul" and 1 in (x[0].value, x[1].value):
            return x[x[0].value == 1]
        if op == "le" and x[0].value == 0 and x[1].op in ("exp", "sigmoid"):
            return self.constant(1)
        if op == "le" and x[0].op == "sigmoid" and x[1].value == 1:
            return self.constant(1)
        if op == "switch" and x[0].value is not None:
            return x[1] if x[0].value else x[2]
        if op == "switch" and x[1].op == x[2].op and not x[1].graphs:
            pairs = list(zip(x[1].arguments, x[2].arguments, strict=True))
            if sum(a is not b for a, b in pairs) == 1:
                chosen = (a if a is b else self.apply(op, x[0], a, b) for a, b in pairs)
                return self.apply(x[1].op, *chosen)
        return self.make(op, x, (), None)


class Translator(_Simplifier):
    def __init__(self, output: Variable, parameters: Sequence[Variable], span: Any) -> None:
        super().__init__()
        self.span, self.steps = span, dict[Variable, Step]()
        self.by_node, self.by_row = set(parameters), set(span)
        for node in toposort([output]):
            for varying in (self.by_node, self.by_row):
                if varying.intersection(node.inputs):
                    varying.update(node.outputs)

    def step(self, x: Variable) -> Step:
        if x not in self.steps:
            self.steps[x] = self._translate(x)
        return self.steps[x]

    def _translate(self, x: Variable) -> Step:
        if x.ndim > 1:
            raise Unsupported
        if hasattr(x, "data") and x.data.size == 1:
            return self.constant(x.data.item())
        if x not in self.by_node:
            return self.leaf("scalar", x)
        if x not in self.by_row and all(x.broadcastable):
            return self.leaf("node", x)
        op, inputs = x.owner.op if x.owner else None, x.owner.inputs if x.owner else []
        kind = type(op).__name__
        if kind == "Elemwise":
            return self._elementwise(x, type(x.owner.op.scalar_op).__name__)
        if kind in ("SpecifyShape", "Alloc") or (kind == "All" and inputs[0].ndim == x.ndim):
            return self.step(inputs[0])
        if kind == "DimShuffle" and inputs[0].ndim == 2:  # A matrix product of one column
            return self._product(inputs[0])
        if kind == "LogAddExp":
            a, b = map(self.step, inputs)
            high = self.apply("max", a, b)
            gap = self.apply("sub", self.apply("min", a, b), high)
            found = self.apply("add", high, self.apply("softplus", gap))
            return self.apply(
                "switch", self.apply("eq", high, self.constant(-math.inf)), high, found
            )
        ends = [y.owner.inputs for y in inputs[1:] if y.owner]
        if kind == "Subtensor" and inputs[0].ndim == 1 and ends == [[y] for y in self.span]:
            return self._indexed(inputs[0], pt.arange(*self.span))
        if kind.startswith("AdvancedSubtensor") and [y.ndim for y in inputs] == [1, 1]:
            return self._indexed(*inputs)
        return self._product(x)

    def _is_nodes_alone(self, x: Variable) -> bool:
        return x in self.by_node and x not in self.by_row

    def _product(self, x: Variable) -> Step:
        op = x.owner.op if x.owner else None
        if type(getattr(op, "core_op", op)).__name__ in ("Dot", "Dot22"):
            left, right = x.owner.inputs
            for data, weights, flip in ((left, right, False), (right, left, True)):
                is_vector = weights.ndim == 1 or weights.broadcastable[not flip]
                is_data = data not in self.by_node and data.ndim == 2
                if is_data and is_vector and self._is_nodes_alone(weights):
                    matrix = data.T if flip else data
                    return self.leaf("linear", weights, matrix, pt.arange(matrix.shape[1]))
        raise Unsupported

    def _indexed(self, table: Variable, index: Variable) -> Step:
        if index.dtype != "bool" and self._is_nodes_alone(table) and index not in self.by_node:
            return self.leaf("linear", table, pt.ones((1, 1)), index[:, None])
        is_cast = (
            index.owner and type(getattr(index.owner.op, "scalar_op", None)).__name__ == "Cast"
        )
        if hasattr(table, "data") and is_cast:
            return self.make("lookup", (self.step(index.owner.inputs[0]),), (table,), None)
        raise Unsupported

    def _elementwise(self, x: Variable, name: str) -> Step:
        parts, is_logical = list(map(self.step, x.owner.inputs)), x.dtype == "bool"
        is_exact = x.dtype.startswith("float") or x.owner.inputs[0].dtype == "bool"
        if name in ("Identity", "Second") or (name == "Cast" and is_exact):
            return parts[-1]
        op = _SYNONYMS.get(name, name.lower())
        if name in ("AND", "OR") and not is_logical:
            raise Unsupported
        if name in ("Mul", "AND", "OR") or name == "Add" and not is_logical:
            return reduce(lambda a, b: self.apply(op, a, b), parts)
        if name in ("GT", "GE"):
            return self.apply("lt" if name == "GT" else "le", *parts[::-1])
        if name == "Sign":
            zero = self.constant(0)
            return self.apply("sub", self.apply("lt", zero, *parts), self.apply("lt", *parts, zero))
        if name == "Sqr":
            return self.apply("mul", parts[0], parts[0])
        if name == "Reciprocal":
            return self.apply("div", self.constant(1), parts[0])
        if name == "Clip":
            value, low, high = parts  # Where the ends cross, PyTensor tests the lower first.
            capped = self.apply("min", value, high)
            return self.apply("switch", self.apply("lt", value, low), low, capped)
        if name == "IsNan":
            return self.apply("neq", parts[0], parts[0])
        if name == "IsInf":
            return self.apply("eq", self.apply("abs", parts[0]), self.constant(math.inf))
        if name == "Invert" and is_logical:
            return self.apply("eq", parts[0], self.constant(0))
        if op in (*ARITHMETIC, *OPERATIONS) and (not is_logical or op in _LOGICAL):
            return self.apply(op, *parts)
        raise Unsupported
