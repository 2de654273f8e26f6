"""Two rewrites of a log-likelihood: check parameters row by row, and compute some rows only."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.traversal import toposort

from gposterior._models.pymc.symbolic import Apply, Variable, operation_classes, operation_name


def with_inputs(variable: Variable, inputs: Sequence[Variable]) -> Variable:
    """The same operation on other inputs, unchecked. It is there to be read, and never run."""
    node = variable.owner
    return Apply(node.op, inputs, [x.type() for x in node.outputs]).outputs[variable.index]


def _conditions(check: Variable) -> list[Variable]:
    """The elementwise conditions that PyMC has folded into one `all`."""
    classes = operation_classes(check)
    is_conjunction = "All" in classes and check.ndim == 0
    if is_conjunction or "ScalarFromTensor" in classes or "MakeVector" in classes:
        return [part for inner in check.owner.inputs for part in _conditions(inner)]
    return [pt.as_tensor(check)]


def _where_valid(
    density: Variable, condition: Variable, is_by_row: Callable[[Variable, Variable], bool] | None
) -> Variable:
    if is_by_row and 0 < density.ndim <= condition.ndim and is_by_row(condition, density):
        is_valid = condition.all(axis=tuple(range(1, condition.ndim)))
        is_valid = pt.shape_padright(is_valid, density.ndim - 1)
    else:
        is_valid = condition.all()
    return pt.switch(is_valid, density, -np.inf)


def localise_checks(
    outputs: Sequence[Variable], is_by_row: Callable[[Variable, Variable], bool] | None = None
) -> list[Variable]:
    """Let an invalid parameter give -inf to its own rows, where PyMC gives it to all of them.

    `is_by_row(condition, density)` says whether the two have the same rows. Without it, each check
    only becomes a switch to -inf, and does not raise.
    """
    new: dict[Variable, Variable] = {}
    for node in toposort(outputs):
        inputs = [new.get(old, old) for old in node.inputs]
        if isinstance(node.op, CheckParameterValue) and node.op.can_be_replaced_by_ninf:
            density, *checks = inputs
            for check in checks:
                for condition in _conditions(check):
                    density = _where_valid(density, condition, is_by_row)
            new[node.outputs[0]] = density
        elif any(old in new for old in node.inputs):
            clone = node.clone_with_new_inputs(inputs, strict=False)
            new.update(zip(node.outputs, clone.outputs, strict=True))
    return [new.get(output, output) for output in outputs]


class RowSlicer:
    """Pushes `[start:stop]` down a graph to its data, so that a row costs one row's work.

    Where an operation mixes rows, as `scan` does, it is computed in full and then cut.

    Each `_through` method is the rule for one kind of operation. It gives the rows of the result
    in terms of the rows of the inputs, or None if it cannot.
    """

    def __init__(self, start: Variable, stop: Variable) -> None:
        self.start = start
        self.stop = stop
        self.rows = cache(self._rows)
        self._rules: dict[str, Callable[[Variable, Apply, int], Variable | None]] = {
            "Elemwise": self._through_elemwise,
            "LogAddExp": self._through_symbolic_elemwise,
            "XLogY": self._through_symbolic_elemwise,
            "XLog1PY": self._through_symbolic_elemwise,
            "ViewOp": self._through_view,
            "Blockwise": self._through_blockwise,
            "DimShuffle": self._through_dimshuffle,
            "CAReduce": self._through_reduction,
            "LogSumExp": self._through_reduction,
            "Softmax": self._through_softmax,
            "LogSoftmax": self._through_softmax,
            "Dot": self._through_dot,
            "SpecifyShape": self._through_specify_shape,
            "Alloc": self._through_alloc,
            "Join": self._through_join,
            "Subtensor": self._through_slice,
            "AdvancedSubtensor": self._through_index,
            "AdvancedSubtensor1": self._through_index,
        }

    def _rows(self, variable: Variable, axis: int) -> Variable:
        """The span of the variable along that axis."""
        for name in operation_classes(variable):
            if name in self._rules:
                rows = self._rules[name](variable, variable.owner, axis)
                if rows is not None:
                    return rows
        return variable[(slice(None),) * axis + (slice(self.start, self.stop),)]

    def _unless_broadcast(self, variable: Variable, axis: int) -> Variable:
        return variable if variable.broadcastable[axis] else self.rows(variable, axis)

    def _through_elemwise(self, variable: Variable, node: Apply, axis: int) -> Variable:
        inputs = [self._unless_broadcast(part, axis) for part in node.inputs]
        return node.op.make_node(*inputs).outputs[variable.index]

    def _through_symbolic_elemwise(self, whole: Variable, node: Apply, axis: int) -> Variable:
        inputs = [pt.atleast_Nd(part, n=whole.ndim) for part in node.inputs]
        return node.op(*(self._unless_broadcast(part, axis) for part in inputs))

    def _through_view(self, _: Variable, node: Apply, axis: int) -> Variable:
        return self.rows(node.inputs[0], axis)

    def _through_blockwise(self, variable: Variable, node: Apply, axis: int) -> Variable | None:
        if axis < node.op.batch_ndim(node):
            return self._through_elemwise(variable, node, axis)
        if operation_name(node, inner=True) == "Dot" and axis == variable.ndim - 2:
            return node.op(self.rows(node.inputs[0], axis), node.inputs[1])
        return None

    def _through_dimshuffle(self, _: Variable, node: Apply, axis: int) -> Variable | None:
        source = node.op.new_order[axis]
        if source == "x":  # The axis is new.
            return None
        return node.op(self.rows(node.inputs[0], source))

    def _through_reduction(self, _: Variable, node: Apply, axis: int) -> Variable:
        ndim = node.inputs[0].ndim
        remaining = [x for x in range(ndim) if x not in np.mod(node.op.axis, ndim)]
        return node.op(self.rows(node.inputs[0], remaining[axis]))

    def _through_softmax(self, _: Variable, node: Apply, axis: int) -> Variable | None:
        if node.op.axis is None or axis in np.mod(node.op.axis, node.inputs[0].ndim).reshape(-1):
            return None
        return node.op(self.rows(node.inputs[0], axis))

    def _through_dot(self, _: Variable, node: Apply, axis: int) -> Variable:
        left, right = node.inputs
        if axis == 0 and left.ndim == 2:
            return node.op(self.rows(left, 0), right)
        return node.op(left, self.rows(right, 1))

    def _through_specify_shape(self, _: Variable, node: Apply, axis: int) -> Variable | None:
        if node.inputs[0].broadcastable != node.outputs[0].broadcastable:
            return None
        return self.rows(node.inputs[0], axis)

    def _through_alloc(self, variable: Variable, node: Apply, axis: int) -> Variable:
        value, *shape = node.inputs
        shape[axis] = self.stop - self.start
        value = pt.shape_padleft(value, variable.ndim - value.ndim)
        return pt.alloc(self._unless_broadcast(value, axis), *shape)

    def _through_join(self, variable: Variable, node: Apply, axis: int) -> Variable | None:
        parts = [part for part in node.inputs if part.ndim]
        # The axis is an attribute in some versions of PyTensor, and the first input in others.
        if hasattr(node.op, "axis"):
            along = int(node.op.axis)
        else:
            along = int(getattr(node.inputs[0], "data", axis))
        if along % variable.ndim == axis:
            return None
        return pt.concatenate([self.rows(part, axis) for part in parts], axis=along)

    def _through_slice(self, _: Variable, node: Apply, axis: int) -> Variable | None:
        if axis or node.op.idx_list[0] != slice(None):
            return None
        return node.op(self.rows(node.inputs[0], 0), *node.inputs[1:])

    def _through_index(self, _: Variable, node: Apply, axis: int) -> Variable | None:
        """`effects[group]`, where the rows are those of the index."""
        table, *indices = node.inputs
        is_first_axis_only = len(indices) == 1 and len(getattr(node.op, "idx_list", (0,))) == 1
        if not is_first_axis_only or indices[0].dtype == "bool" or axis >= indices[0].ndim:
            return None
        return table[self.rows(indices[0], axis)]
