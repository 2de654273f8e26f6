"""Translating a graph with one entry a row into the steps of a program that runs across nodes.

What depends on the data alone is computed once, and what depends on the parameters alone once for
each node. The program does the rest: linear predictors, indexed effects, and elementwise functions
of those. A graph with anything else, such as a `scan`, has no program.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import pytensor.tensor as pt

from gposterior._models.pymc.compiler.batched import descendants
from gposterior._models.pymc.compiler.steps import Step, StepBuilder
from gposterior._models.pymc.symbolic import Variable, is_constant, operation_name

DIRECT = {
    "Add": "add",
    "Sub": "sub",
    "Mul": "mul",
    "TrueDiv": "div",
    "Neg": "neg",
    "Minimum": "min",
    "Maximum": "max",
    "AND": "mul",
    "OR": "max",
    "LT": "lt",
    "LE": "le",
    "EQ": "eq",
    "NEQ": "neq",
    "Switch": "switch",
    "Abs": "abs",
    "Sqrt": "sqrt",
    "Floor": "floor",
    "Pow": "pow",
    "Exp": "exp",
    "Log": "log",
    "Log1p": "log1p",
    "Softplus": "softplus",
    "Sigmoid": "sigmoid",
    "GammaLn": "gammaln",
    "Expm1": "expm1",
    "Tanh": "tanh",
    "Sin": "sin",
    "Cos": "cos",
    "Erf": "erf",
    "Erfc": "erfc",
}
"""PyTensor's scalar operations that are one step, with the name of that step's operation."""
COMPOSED: dict[str, Callable[..., Step]] = {
    "GT": StepBuilder.greater,
    "GE": StepBuilder.greater_or_equal,
    "Sign": StepBuilder.sign,
    "Sqr": StepBuilder.square,
    "Reciprocal": StepBuilder.reciprocal,
    "Clip": StepBuilder.clip,
    "IsNan": StepBuilder.is_nan,
    "IsInf": StepBuilder.is_infinite,
    "Invert": StepBuilder.logical_not,
}
"""Those that are written in terms of others."""
COPYING = ("Identity", "Second", "Cast")
"""Those that give their last input."""

_VARIADIC = ("Add", "Mul", "AND", "OR")
_BITWISE = ("AND", "OR", "Invert")
_KEEPING_TRUTH_VALUES = ("Mul", "AND", "OR", "LT", "LE", "EQ", "NEQ", "Switch")
"""The direct operations whose float result is 0 or 1 wherever PyTensor's is a boolean."""


class Unsupported(Exception):
    """The graph has an operation that no program can run."""


class Translator:
    """`span` has the two variables that give the first row and the one after the last."""

    def __init__(
        self, output: Variable, parameters: Sequence[Variable], span: Sequence[Variable]
    ) -> None:
        self.span = span
        self.builder = StepBuilder()
        self.varying_by_node = descendants(parameters, output)
        self.varying_by_row = descendants(span, output)
        self._steps: dict[Variable, Step] = {}

    def step(self, variable: Variable) -> Step:
        if variable not in self._steps:
            self._steps[variable] = self._translate(variable)
        return self._steps[variable]

    def _translate(self, variable: Variable) -> Step:
        if variable.ndim > 1:
            raise Unsupported
        if is_constant(variable) and variable.data.size == 1:
            return self.builder.constant(variable.data.item())
        if variable not in self.varying_by_node:
            return self.builder.leaf("scalar", variable)
        if variable not in self.varying_by_row and all(variable.broadcastable):
            return self.builder.leaf("node", variable)
        if not variable.owner:
            raise Unsupported
        return self._operation(variable)

    def _operation(self, variable: Variable) -> Step:
        name = operation_name(variable)
        inputs = variable.owner.inputs
        if name == "Elemwise":
            return self._elementwise(variable)
        if name in ("SpecifyShape", "Alloc"):
            return self.step(inputs[0])
        if name == "All" and inputs[0].ndim == variable.ndim:  # It reduces no axis.
            return self.step(inputs[0])
        if name == "DimShuffle" and inputs[0].ndim == 2:  # A matrix product of one column
            return self._product(inputs[0])
        if name == "LogAddExp":
            return self.builder.log_add_exp(*map(self.step, inputs))
        if name == "Subtensor" and inputs[0].ndim == 1 and self._is_span(inputs[1:]):
            return self._indexed(inputs[0], pt.arange(*self.span))
        if name.startswith("AdvancedSubtensor") and [x.ndim for x in inputs] == [1, 1]:
            return self._indexed(*inputs)
        return self._product(variable)

    def _is_span(self, ends: Sequence[Variable]) -> bool:
        """PyTensor wraps each end of a slice in an operation that makes it a scalar."""
        return [end.owner.inputs for end in ends if end.owner] == [[x] for x in self.span]

    def _varies_by_node_alone(self, variable: Variable) -> bool:
        return variable in self.varying_by_node and variable not in self.varying_by_row

    def _is_data_matrix(self, variable: Variable) -> bool:
        return variable not in self.varying_by_node and variable.ndim == 2

    def _is_parameter_vector(self, variable: Variable, unit_axis: int) -> bool:
        is_vector = variable.ndim == 1 or variable.broadcastable[unit_axis]
        return is_vector and self._varies_by_node_alone(variable)

    def _product(self, variable: Variable) -> Step:
        """A linear predictor, as `data @ vector` or `vector @ data`."""
        if operation_name(variable, inner=True) not in ("Dot", "Dot22"):
            raise Unsupported
        left, right = variable.owner.inputs
        if self._is_data_matrix(left) and self._is_parameter_vector(right, unit_axis=1):
            return self._linear(left, right)
        if self._is_data_matrix(right) and self._is_parameter_vector(left, unit_axis=0):
            return self._linear(right.T, left)
        raise Unsupported

    def _linear(self, matrix: Variable, vector: Variable) -> Step:
        return self.builder.leaf("linear", vector, matrix, pt.arange(matrix.shape[1]))

    def _indexed(self, table: Variable, index: Variable) -> Step:
        is_fixed_index = index.dtype != "bool" and index not in self.varying_by_node
        if is_fixed_index and self._varies_by_node_alone(table):
            # `effects[group]` is a linear predictor with one coefficient of 1 in each row.
            return self.builder.leaf("linear", table, pt.ones((1, 1)), index[:, None])
        if is_constant(table) and operation_name(index, inner=True) == "Cast":
            return self.builder.lookup(table, self.step(index.owner.inputs[0]))
        raise Unsupported

    def _elementwise(self, variable: Variable) -> Step:
        name = operation_name(variable, inner=True)
        arguments = [self.step(x) for x in variable.owner.inputs]
        if not _is_same_in_floats(variable, name):
            raise Unsupported
        if name in COPYING:
            return arguments[-1]
        if name in COMPOSED:
            return COMPOSED[name](self.builder, *arguments)
        if name not in DIRECT:
            raise Unsupported
        apply = partial(self.builder.apply, DIRECT[name])
        if name in _VARIADIC:
            return reduce(apply, arguments)
        return apply(*arguments)


def _is_same_in_floats(variable: Variable, name: str) -> bool:
    """Whether a program, which has only floats, would give this elementwise result."""
    is_boolean = variable.dtype == "bool"
    if name == "Cast":
        return variable.dtype.startswith("float") or variable.owner.inputs[0].dtype == "bool"
    if name in _BITWISE:
        return is_boolean
    if is_boolean and name in DIRECT:
        return name in _KEEPING_TRUTH_VALUES
    return True
