"""PyTensor's own functions, and the lock under which they are compiled."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_function

from gposterior._models.pymc.symbolic import CompiledFunction, Variable

PYTHON = pytensor.compile.mode.Mode("py", "fast_compile")
LOCK = threading.RLock()
"""Held while PyTensor compiles, or runs a function that keeps its arguments in shared storage."""
_OBJECT_MODE = "Numba will use object mode to run (?!.*Subtensor)"
"""PyTensor's warning that compiled code will call Python, which may raise or be unsafe on threads.
NumPy's own indexing does neither."""


@contextmanager
def compiling(*, refuse_object_mode: bool = False) -> Iterator[None]:
    """Hold the lock, and silence PyTensor's notes on its own rewrites."""
    with LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if refuse_object_mode:
            warnings.filterwarnings("error", _OBJECT_MODE)
        yield


def python_function(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> CompiledFunction:
    return compile_function(inputs, outputs, mode=PYTHON, on_unused_input="ignore")


def numba_function(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> CompiledFunction:
    return compile_function(inputs, outputs, mode="NUMBA", on_unused_input="ignore")


def drawing_function(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> CompiledFunction:
    function = python_function(inputs, outputs)
    # PyTensor leaves writeable views of constants that it has frozen, which SciPy cannot broadcast.
    for variable in function.maker.fgraph.variables:
        if isinstance(variable, pt.TensorConstant):
            variable.data.setflags(write=False)
    return function
