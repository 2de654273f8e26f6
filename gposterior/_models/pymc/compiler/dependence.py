"""Which parts of a graph depend on the parameters, and which on the data alone."""

from collections.abc import Collection, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors, toposort

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.functions import LOCK, python_function
from gposterior._models.pymc.symbolic import Apply, Variable, is_constant, operation_name

_SHAPES = ("Shape", "Shape_i")
_SIZED_BY_VALUES = ("ARange", "AllocEmpty", "Nonzero", "Unique")
_SIZED_BY_LATER_INPUTS = ("Alloc", "Repeat", "Reshape", "Split")
_ARITHMETIC = ("Elemwise", "Blockwise", "Dot", "Scan")


def descendants(sources: Sequence[Variable], output: Variable) -> set[Variable]:
    """The sources, and all that depends on them in the graph of `output`."""
    reached = set(sources)
    for node in toposort([output]):
        if reached.intersection(node.inputs):
            reached.update(node.outputs)
    return reached


def varying_nodes(sources: Collection[Variable], outputs: Sequence[Variable]) -> list[Apply]:
    """Those between the sources and the outputs, in order, that read more than their shapes."""
    varying = set(sources)
    for node in toposort(outputs, blockers=sources):
        if varying.intersection(node.inputs) and operation_name(node) not in _SHAPES:
            varying.update(node.outputs)
    fixed = [x for x in ancestors(outputs, blockers=sources) if x not in varying]
    return list(toposort(outputs, blockers=[*sources, *fixed]))


def has_varying_shape(parameters: Collection[Variable], outputs: Sequence[Variable]) -> bool:
    """Whether it reads a shape that may depend on a parameter's value, as `y[y > u].size` does."""

    def may_set_a_shape(node: Apply) -> bool:
        name = operation_name(node)
        if name in _SIZED_BY_VALUES:
            return True
        later_inputs = [x for x in node.inputs[1:] if x in varying]
        if "Subtensor" in name:
            return any(map(_is_mask_or_bound, later_inputs))
        return name in _SIZED_BY_LATER_INPUTS and bool(later_inputs)

    measured = [x.inputs[0] for x in toposort(outputs) if operation_name(x) in _SHAPES]
    nodes = varying_nodes(parameters, measured)
    varying = {*parameters, *(x for node in nodes for x in node.outputs)}
    return any(map(may_set_a_shape, nodes))


class OfDataAlone:
    """Takes the arithmetic on the data out of a graph that is run once for each point.

    The new `outputs` read the `inputs`, whose values a call computes from those of the data.
    """

    def __init__(self, outputs: Sequence[Variable], data: Sequence[Variable]) -> None:
        roots = [x for x in ancestors(outputs) if not x.owner and not is_constant(x)]
        parameters = [x for x in roots if x not in data]
        varying = set().union(*(descendants(parameters, x) for x in outputs))
        nodes = [x for x in toposort(outputs) if x.outputs[0] in varying]
        read = dict.fromkeys(x for node in nodes for x in node.inputs if x not in varying)
        computed = [x for x in read if _is_worth_computing_once(x)]
        stand_ins = {x: x.type() for x in computed}
        self.outputs = graph_replace(list(outputs), stand_ins, strict=False)
        self.inputs = [*data, *stand_ins.values()]
        self._compute = python_function(data, computed) if computed else None

    def __call__(self, data: Sequence[Array]) -> list[Array]:
        if not self._compute:
            return list(data)
        with LOCK, np.errstate(all="ignore"):
            return [*data, *(np.array(x, order="C") for x in self._compute(*data))]


def _is_mask_or_bound(index: Variable) -> bool:
    """A slice has no dtype."""
    dtype = getattr(index.type, "dtype", "bool")
    return dtype == "bool" or ("int" in dtype and index.ndim == 0)


def _is_worth_computing_once(variable: Variable) -> bool:
    is_real_array = isinstance(variable.type, pt.TensorType) and variable.dtype == "float64"
    if not (is_real_array and variable.ndim):
        return False
    return any(operation_name(x) in _ARITHMETIC and x.ndim for x in ancestors([variable]))
