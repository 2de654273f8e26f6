"""The field of each kind of PyTensor's operations, in terms of its inputs.

An input is a field if it depends on the parameters, and otherwise is its value.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.program import algebra, elementwise
from gposterior._models.pymc.compiler.program.fields import Field, Fields, positions
from gposterior._models.pymc.compiler.program.steps import Unsupported
from gposterior._models.pymc.symbolic import Apply, Variable, operation_classes, operation_name


class _OutOfRange(IndexError, ValueError):
    """NumPy's error for an index, and this library's for bad input."""


class Call:
    """One output of a node, with what is known of the node's inputs."""

    def __init__(
        self, variable: Variable, inputs: list[Any], field_of: Callable[[Variable], Field]
    ) -> None:
        self.variable = variable
        self.node = variable.owner
        self.op = getattr(self.node.op, "core_op", self.node.op)
        self.inputs = inputs
        self._field_of = field_of

    def field(self, position: int) -> Field:
        return self._field_of(self.node.inputs[position])

    def fields(self, first: int = 0) -> list[Field]:
        return [self._field_of(x) for x in self.node.inputs[first:]]

    def fixed(self, first: int) -> list[Any]:
        """The inputs from this one on, which are indices, shapes or the like."""
        if any(isinstance(x, Field) for x in self.inputs[first:]):
            raise Unsupported("a parameter is used as an index or a shape")
        return self.inputs[first:]

    def axes(self) -> list[int]:
        if self.op.axis is None:
            return list(range(self.node.inputs[0].ndim))
        return np.atleast_1d(self.op.axis).tolist()

    def on_indices(self, *arrays: Array) -> Array:
        """PyTensor's own result, with these in place of the first inputs."""
        outputs = [x.type.clone(dtype="int64")() for x in self.node.outputs]
        node = Apply(self.node.op, self.node.inputs, outputs)
        storage: list[list] = [[None] for _ in outputs]
        try:
            node.op.perform(node, [*arrays, *self.fixed(len(arrays))], storage)
        except IndexError as error:
            raise _OutOfRange(f"The data have an index past a variable's end: {error}.") from None
        return np.asarray(storage[self.variable.index][0])


Rule: TypeAlias = Callable[[Fields, Call], Field]


def _elementwise(fields: Fields, call: Call) -> Field:
    return fields.combine(partial(elementwise.step_of, fields.steps, call.variable), *call.fields())


def _rearranging(fields: Fields, call: Call) -> Field:
    return fields.rearranged(call.field(0), call.on_indices)


def _unchanged(_: Fields, call: Call) -> Field:
    return call.field(0)


def _checked(_: Fields, call: Call) -> Field:
    if not np.all(call.fixed(1)):
        raise Unsupported("one of its checks fails")
    return call.field(0)


def _broadcast(_: Fields, call: Call) -> Field:
    return Field(call.field(0).step, tuple(map(int, call.fixed(1))))


def _vector(fields: Fields, call: Call) -> Field:
    return fields.stacked(call.fields())


def _join(fields: Fields, call: Call) -> Field:
    # The axis is an attribute in some versions of PyTensor, and the first input in others.
    if hasattr(call.op, "axis"):
        return fields.joined(call.fields(), int(call.op.axis))
    return fields.joined(call.fields(1), int(call.inputs[0]))


def _set_or_increment(fields: Fields, call: Call) -> Field:
    base, top = call.field(0), call.field(1)
    is_set = call.op.set_instead_of_inc
    if not is_set:
        counts = call.on_indices(np.zeros(base.shape, np.int64), np.ones(top.shape, np.int64))
        if counts.max(initial=0) > 1:
            raise Unsupported("it adds to one entry several times")
    sources = call.on_indices(np.zeros(base.shape, np.int64), 1 + positions(top.shape)) - 1
    if is_set:
        return fields.overlaid(base, top, sources)
    return fields.apply("add", base, fields.overlaid(fields.constant(0), top, sources))


def _diagonal_matrix(fields: Fields, call: Call) -> Field:
    entries = call.field(0)
    if entries.ndim > 1:
        raise Unsupported("it makes several diagonal matrices at once")
    sources = np.diag(1 + positions(entries.shape), call.op.offset) - 1
    if call.op.axis1 > call.op.axis2:
        sources = sources.T
    return fields.overlaid(fields.constant(0), entries, sources)


def _reduction(fields: Fields, call: Call) -> Field:
    op = elementwise.DIRECT[operation_name(call.variable, inner=True)]
    return algebra.reduced(fields, op, call.field(0), call.axes())


def _cumulative(fields: Fields, call: Call) -> Field:
    field = call.field(0)
    if call.op.axis is None:
        field = fields.rearranged(field, np.ravel)
    return algebra.cumulative(fields, call.op.mode, field, call.op.axis or 0)


def _along_axes(function: Callable[..., Field], fields: Fields, call: Call) -> Field:
    return function(fields, call.field(0), call.axes())


def _product(fields: Fields, call: Call) -> Field:
    return algebra.product(fields, *call.inputs)


def _cholesky(fields: Fields, call: Call) -> Field:
    return algebra.cholesky(fields, call.field(0), call.op.lower)


def _solve_triangular(fields: Fields, call: Call) -> Field:
    if call.op.unit_diagonal:
        raise Unsupported("it solves with a unit diagonal")
    is_vector = call.op.b_ndim == 1
    return algebra.solve_triangular(fields, call.inputs[0], call.field(1), call.op.lower, is_vector)


def _lookup(fields: Fields, call: Call) -> Field:
    position = call.field(1)
    table = np.asarray(call.inputs[0], float)
    return Field(fields.steps.lookup(table, position.step), position.shape)


def _indexing(fields: Fields, call: Call) -> Field:
    table, *indices = call.inputs
    # If the table is fixed, it is the index that depends on the parameters.
    is_lookup = not isinstance(table, Field) and table.ndim == len(indices) == 1 <= table.size
    if is_lookup and call.node.inputs[1].dtype != "bool":
        return _lookup(fields, call)
    return _rearranging(fields, call)


RULES: dict[str, Rule] = {
    "DimShuffle": _rearranging,
    "Reshape": _rearranging,
    "Split": _rearranging,
    "ExtractDiag": _rearranging,
    "Subtensor": _rearranging,
    "AdvancedSubtensor": _indexing,
    "AdvancedSubtensor1": _indexing,
    "SpecifyShape": _unchanged,
    "ViewOp": _unchanged,
    "ScalarFromTensor": _unchanged,
    "TensorFromScalar": _unchanged,
    "CheckAndRaise": _checked,
    "Alloc": _broadcast,
    "AllocDiag": _diagonal_matrix,
    "MakeVector": _vector,
    "Join": _join,
    "IncSubtensor": _set_or_increment,
    "AdvancedIncSubtensor": _set_or_increment,
    "AdvancedIncSubtensor1": _set_or_increment,
    "CumOp": _cumulative,
    "LogSumExp": partial(_along_axes, algebra.log_sum_exp),
    "Softmax": partial(_along_axes, algebra.softmax),
    "LogSoftmax": partial(_along_axes, algebra.log_softmax),
}
BATCHED_RULES: dict[str, Rule] = {
    "Dot": _product,
    "Dot22": _product,
    "StructuredDot": _product,
    "Cholesky": _cholesky,
    "SolveTriangular": _solve_triangular,
}
"""These also take the operation inside a `Blockwise`."""


def rule_for(variable: Variable) -> Rule | None:
    classes = operation_classes(variable)
    if elementwise.is_supported(variable):
        return _reduction if "CAReduce" in classes else _elementwise
    if rule := BATCHED_RULES.get(operation_name(variable, inner=True)):
        return rule
    return next((RULES[name] for name in classes if name in RULES), None)
