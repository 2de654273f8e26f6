"""Two rewrites of a log-likelihood: check parameters row by row, and compute some rows only."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import toposort

Variable = Any


def _kind(variable: Variable) -> set[str]:
    return {cls.__name__ for cls in type(variable.owner.op).__mro__} if variable.owner else set()


def with_inputs(variable: Variable, inputs: Sequence[Variable]) -> Variable:
    """The same operation on other inputs, unchecked. It is there to be read, and never run."""
    node = variable.owner
    return Apply(node.op, inputs, [x.type() for x in node.outputs]).outputs[variable.index]


def _conditions(check: Variable) -> list[Variable]:
    """The elementwise conditions that PyMC has folded into one `all`."""
    whole = "All" in _kind(check) and check.ndim == 0
    if whole or _kind(check) & {"ScalarFromTensor", "MakeVector"}:
        return [part for inner in check.owner.inputs for part in _conditions(inner)]
    return [pt.as_tensor(check)]


def localise_checks(
    outputs: Sequence[Variable], is_by_row: Callable[[Variable, Variable], bool]
) -> list[Variable]:
    """Let an invalid parameter give -inf to its own rows, where PyMC gives it to all of them."""
    new: dict[Variable, Variable] = {}
    for node in toposort(outputs):
        inputs = [new.get(old, old) for old in node.inputs]
        if isinstance(node.op, CheckParameterValue) and node.op.can_be_replaced_by_ninf:
            term = inputs[0]
            for condition in (part for check in inputs[1:] for part in _conditions(check)):
                if 0 < term.ndim <= condition.ndim and is_by_row(condition, term):
                    valid = condition.all(axis=tuple(range(1, condition.ndim)))
                    valid = pt.shape_padright(valid, term.ndim - 1)
                else:
                    valid = condition.all()
                term = pt.switch(valid, term, -np.inf)
            new[node.outputs[0]] = term
        elif any(old in new for old in node.inputs):
            clone = node.clone_with_new_inputs(inputs, strict=False)
            new.update(zip(node.outputs, clone.outputs, strict=True))
    return [new.get(output, output) for output in outputs]


class RowSlicer:
    """Pushes `[start:stop]` down a graph to its data, so that a row costs one row's work.

    Where an operation mixes rows, as `scan` does, it is computed in full and then cut.
    """

    def __init__(self, start: Variable, stop: Variable) -> None:
        self.start = start
        self.stop = stop
        self.rows = cache(self._rows)

    def _rows(self, variable: Variable, axis: int) -> Variable:
        for kind in _kind(variable):
            rule = getattr(self, f"_through_{kind.lower()}", None)
            if rule and (result := rule(variable, variable.owner, axis)) is not None:
                return result
        return variable[(slice(None),) * axis + (slice(self.start, self.stop),)]

    def _unless_broadcast(self, variable: Variable, axis: int) -> Variable:
        return variable if variable.broadcastable[axis] else self.rows(variable, axis)

    def _through_elemwise(self, variable: Variable, node: Any, axis: int) -> Variable:
        inputs = [self._unless_broadcast(part, axis) for part in node.inputs]
        return node.op.make_node(*inputs).outputs[variable.index]

    def _through_viewop(self, _: Variable, node: Any, axis: int) -> Variable:
        return self.rows(node.inputs[0], axis)

    def _through_blockwise(self, variable: Variable, node: Any, axis: int) -> Variable:
        if axis < node.op.batch_ndim(node):
            return self._through_elemwise(variable, node, axis)
        if type(node.op.core_op).__name__ == "Dot" and axis == variable.ndim - 2:
            return node.op(self.rows(node.inputs[0], axis), node.inputs[1])
        return None

    def _through_dimshuffle(self, _: Variable, node: Any, axis: int) -> Variable:
        source = node.op.new_order[axis]
        return None if source == "x" else node.op(self.rows(node.inputs[0], source))

    def _through_careduce(self, _: Variable, node: Any, axis: int) -> Variable:
        kept = [a for a in range(node.inputs[0].ndim) if a not in node.op.axis]
        return node.op(self.rows(node.inputs[0], kept[axis]))

    def _through_softmax(self, _: Variable, node: Any, axis: int) -> Variable:
        if node.op.axis is None or axis in np.mod(node.op.axis, node.inputs[0].ndim).reshape(-1):
            return None
        return node.op(self.rows(node.inputs[0], axis))

    _through_logsoftmax = _through_softmax

    def _through_dot(self, variable: Variable, node: Any, axis: int) -> Variable:
        left, right = node.inputs
        if axis == 0 and left.ndim == 2:
            return node.op(self.rows(left, 0), right)
        return node.op(left, self.rows(right, 1))

    def _through_specifyshape(self, _: Variable, node: Any, axis: int) -> Variable:
        if node.inputs[0].broadcastable != node.outputs[0].broadcastable:
            return None
        return self.rows(node.inputs[0], axis)

    def _through_alloc(self, variable: Variable, node: Any, axis: int) -> Variable:
        value, *shape = node.inputs
        shape[axis] = self.stop - self.start
        value = pt.shape_padleft(value, variable.ndim - value.ndim)
        return pt.alloc(self._unless_broadcast(value, axis), *shape)

    def _through_join(self, variable: Variable, node: Any, axis: int) -> Variable:
        parts = [part for part in node.inputs if part.ndim]
        along = node.op.axis if hasattr(node.op, "axis") else getattr(node.inputs[0], "data", axis)
        if int(along) % variable.ndim == axis:
            return None
        return pt.concatenate([self.rows(part, axis) for part in parts], axis=int(along))

    def _through_subtensor(self, _: Variable, node: Any, axis: int) -> Variable:
        if axis or node.op.idx_list[0] != slice(None):
            return None
        return node.op(self.rows(node.inputs[0], 0), *node.inputs[1:])

    def _through_advancedsubtensor(self, _: Variable, node: Any, axis: int) -> Variable:
        """`effects[group]`, where the rows are those of the index."""
        table, *indices = node.inputs
        leading = len(indices) == 1 and len(getattr(node.op, "idx_list", (0,))) == 1
        if not leading or indices[0].dtype == "bool" or axis >= indices[0].ndim:
            return None
        return table[self.rows(indices[0], axis)]

    _through_advancedsubtensor1 = _through_advancedsubtensor
