"""A small graph run as a list of NumPy calls.

A sampler evaluates the prior on a few hundred points at a time. At that size, the checks that
PyTensor makes of each operation cost several times the arithmetic.
"""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from gposterior._core.types import Array
from gposterior._models.pymc.symbolic import Apply, CompiledFunction, operation_name

_STATELESS = ("DimShuffle", "Sum", "All", "Subtensor", "Elemwise", "Join")
"""The operations whose own Python code can be called without the lock."""


def _perform(node: Apply, *inputs: Array) -> Array:
    storage: list[list] = [[None]]
    node.op.perform(node, inputs, storage)
    return storage[0][0]


def _call_of(node: Apply) -> Callable[..., Array] | None:
    if len(node.outputs) > 1:
        return None
    name = operation_name(node)
    if name == "DeepCopyOp":
        return np.copy
    ufunc = getattr(node.op, "nfunc", None)
    if isinstance(ufunc, np.ufunc) and all(x.dtype == "float64" for x in node.inputs):
        if ufunc.nin == len(node.inputs):
            return ufunc
        return lambda *inputs: reduce(ufunc, inputs)  # PyTensor adds and multiplies any number.
    if name in _STATELESS:
        return partial(_perform, node)
    return None


def as_numpy_calls(function: CompiledFunction) -> Callable[..., list[Array]] | None:
    """What a function of Python mode computes. None if it has an operation that is not plain."""
    graph = function.maker.fgraph
    calls = []
    for node in graph.toposort():
        call = _call_of(node)
        if call is None:
            return None
        calls.append((call, node.inputs, node.outputs[0]))
    if any(x.implicit for x in function.maker.inputs):  # It reads a shared variable.
        return None
    constants = {x: x.data for x in graph.variables if not x.owner and x not in graph.inputs}

    def run(*arguments: Array) -> list[Array]:
        values = constants | dict(zip(graph.inputs, arguments, strict=True))
        for call, inputs, output in calls:
            values[output] = call(*[values[x] for x in inputs])
        return [values[x] for x in graph.outputs]

    return run
