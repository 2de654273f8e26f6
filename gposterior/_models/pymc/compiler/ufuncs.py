"""A small graph run as a list of NumPy calls.

A sampler evaluates the prior on a few hundred points at a time. At that size, the checks that
PyTensor makes of each operation cost several times the arithmetic.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from gposterior._core.types import Array

_STATELESS = ("DimShuffle", "Sum", "All", "Subtensor", "Elemwise", "Join")


def _performed(node: Any, *inputs: Array) -> Array:
    storage: list[list[Any]] = [[None]]
    node.op.perform(node, inputs, storage)
    return storage[0][0]


def _call_of(node: Any) -> Callable[..., Array] | None:
    kind, ufunc = type(node.op).__name__, getattr(node.op, "nfunc", None)
    if kind == "DeepCopyOp":
        return np.copy
    if isinstance(ufunc, np.ufunc) and all(x.dtype == "float64" for x in node.inputs):
        return ufunc if ufunc.nin == len(node.inputs) else lambda *x: reduce(ufunc, x)
    return partial(_performed, node) if kind in _STATELESS else None


def in_numpy(function: Any) -> Callable[..., list[Array]] | None:
    """What a function of Python mode computes. None if it has an operation that is not plain."""
    graph = function.maker.fgraph
    steps = []
    for node in graph.toposort():
        if len(node.outputs) > 1 or not (call := _call_of(node)):
            return None
        steps.append((call, node.inputs, node.outputs[0]))
    if any(x.implicit for x in function.maker.inputs):
        return None
    constants = {x: x.data for x in graph.variables if not x.owner and x not in graph.inputs}

    def run(*arguments: Array) -> list[Array]:
        values = constants | dict(zip(graph.inputs, arguments, strict=True))
        for call, inputs, output in steps:
            values[output] = call(*[values[x] for x in inputs])
        return [values[x] for x in graph.outputs]

    return run
