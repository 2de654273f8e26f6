"""A graph for one parameter value, evaluated at many.

The compiled route is a numba loop around the function that PyTensor compiles for one point. The
plain route vectorises the graph and runs it in NumPy. It is ready at once and about half as fast,
and it stands in where compiling fails.
"""

import math
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_function
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, toposort

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.ufuncs import in_numpy

Variable = Any
Route = Callable[[Sequence[Array], Sequence[Array], int], Array]
PYTHON = pytensor.compile.mode.Mode("py", "fast_compile")
LOCK = threading.RLock()
"""Held while PyTensor compiles, or runs a function that keeps its arguments in shared storage."""
OBJECT_MODE = "Numba will use object mode to run (?!.*Subtensor)"
"""PyTensor's warning that compiled code will call Python, which may raise or be unsafe on threads.
NumPy's own indexing does neither."""
_CALL_CELLS = 2**17


def flat(variables: Sequence[Variable]) -> Variable:
    parts = [(x if x.ndim == 1 else x.ravel()).astype("float64") for x in variables]
    return parts[0] if len(parts) == 1 else pt.concatenate([*parts] or [pt.zeros(0)])


def drawing_function(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Any:
    function = compile_function(inputs, outputs, mode=PYTHON, on_unused_input="ignore")
    # PyTensor leaves writeable views of constants that it has frozen, which SciPy cannot broadcast.
    for x in function.maker.fgraph.variables:
        if isinstance(x, pt.TensorConstant):
            x.data.setflags(write=False)
    return function


def loops_over_entries(node: Any) -> bool:
    """Whether it is elementwise and has no NumPy function, so that Python computes each entry."""
    scalar = getattr(node.op, "scalar_op", None) if type(node.op).__name__ == "Elemwise" else None
    is_copy = type(scalar).__name__ in ("Cast", "Identity")
    return scalar is not None and not is_copy and not getattr(scalar, "nfunc_spec", None)


def _runs_well_in_numpy(output: Variable, batched: list[Variable]) -> bool:
    varying = set(batched)
    for node in toposort([output]):
        if varying.intersection(node.inputs):
            varying.update(node.outputs)
            kind, core = type(node.op).__name__, getattr(node.op, "core_op", None)
            loops_over_nodes = kind == "Scan" or (
                core and not getattr(node.op, "gufunc_spec", None)
            )
            if loops_over_nodes or loops_over_entries(node):
                return False
    return True


def _or_nan(route: Route, arrays: list[Array], others: Sequence[Array], width: int) -> Array:
    """A factorisation that fails at one point stops the whole batch, so that point is sought."""
    try:
        return route(arrays, others, width)
    except np.linalg.LinAlgError:
        if not arrays or (size := len(arrays[0])) == 1:
            return np.full((1, width), np.nan)
    halves = [x[: size // 2] for x in arrays], [x[size // 2 :] for x in arrays]
    return np.vstack([_or_nan(route, half, others, width) for half in halves])


class Batched:
    """`outputs`, flattened and joined, at each row of the arrays given for `inputs`."""

    def __init__(
        self,
        inputs: dict[Variable, tuple[int, ...]],
        others: Sequence[Variable],
        outputs: Sequence[Variable],
        in_numpy: bool = False,
    ) -> None:
        """`in_numpy` rules out the compiled route, which does not check indices."""
        self.inputs, self.outputs, self.in_numpy = inputs, outputs, in_numpy
        needed = set(ancestors(outputs))
        self.used = [i for i, other in enumerate(others) if other in needed]
        self.others = [others[i] for i in self.used]
        self.routes: dict[bool, Route] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "routes": {}}

    def __call__(
        self, arrays: Sequence[Array], others: Sequence[Array], width: int, *, fast: bool = False
    ) -> Array:
        """Shape (N, width). With `fast`, compiling is taken to be worth its seconds."""
        route = self.routes.get(fast) or self._prepare(fast)
        size, step = len(arrays[0]) if arrays else 1, max(_CALL_CELLS // max(width, 1), 1)
        out, others = np.empty((size, width), order="F"), [others[i] for i in self.used]
        with np.errstate(all="ignore"):
            for at in range(0, size, step):
                out[at : at + step] = _or_nan(
                    route, [x[at : at + step] for x in arrays], others, width
                )
        return out

    def _prepare(self, fast: bool) -> Route:
        with LOCK, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # PyTensor's notes on its own rewrites
            warnings.filterwarnings("error", OBJECT_MODE)
            if fast not in self.routes:
                route = (
                    None if fast and self.inputs else self.plain(only_if_quick=not self.in_numpy)
                )
                try:
                    self.routes[fast] = route or self.compiled()
                except Exception:  # `jit_fn` is not public, and numba lacks some operations.
                    self.routes[fast] = self.plain() or self.compiled()
        return self.routes[fast]

    def plain(self, only_if_quick: bool = False) -> Route | None:
        batched = [pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) for x in self.inputs]
        try:
            core = stabilised(self.outputs)
            outputs = vectorize_graph(core, dict(zip(self.inputs, batched, strict=True)))
        except Exception:
            if only_if_quick:
                return None
            raise
        if only_if_quick and not all(_runs_well_in_numpy(x, batched) for x in outputs):
            return None
        function = compile_function(
            [*batched, *self.others], outputs, mode=PYTHON, on_unused_input="ignore"
        )
        varies = [new.ndim > old.ndim for new, old in zip(outputs, core, strict=True)]
        dtypes, quick = [x.dtype for x in batched], in_numpy(function)
        checked: set[Any] = set()
        """The shapes that PyTensor has accepted. NumPy would broadcast some that it refuses."""

        def route(arrays: Sequence[Array], others: Sequence[Array], width: int) -> Array:
            size = len(arrays[0]) if arrays else 1
            shapes = (*(x.shape[1:] for x in arrays), *map(np.shape, others))
            arguments = (*map(np.asarray, arrays, dtypes), *others)
            if quick and shapes in checked:
                results = quick(*arguments)
            else:
                with LOCK:
                    results = function(*arguments)
                checked.add(shapes)
            parts = [
                x.reshape(size, -1) if varying else np.broadcast_to(x.ravel(), (size, x.size))
                for x, varying in zip(results, varies, strict=True)
            ]
            return parts[0] if len(parts) == 1 else np.hstack(parts)

        return route

    def compiled(self) -> Route:
        sizes = [math.prod(shape) for shape in self.inputs.values()]
        vector, pieces, at = pt.tensor(dtype="float64", shape=(sum(sizes),)), {}, 0
        for (variable, shape), size in zip(self.inputs.items(), sizes, strict=True):
            piece = vector[at : at + size].reshape(shape) if shape else vector[at]
            pieces[variable], at = piece.astype(variable.dtype), at + size
        output = graph_replace(flat(self.outputs), pieces, strict=False)
        one = compile_function(
            [vector, *self.others], [output], mode="NUMBA", on_unused_input="ignore"
        ).vm.jit_fn

        @numba.njit(nogil=True)
        def loop(points: Array, out: Array, others: Any) -> None:
            for i in range(len(points)):
                result = one(points[i], *others)[0]
                if len(result) != out.shape[1]:
                    raise ValueError("The model's terms do not have the expected length.")
                for j in range(len(result)):
                    out[i, j] = result[j]

        matrix = numba.float64[:, ::1]
        types = [
            numba.types.Array(numba.from_dtype(np.dtype(x.dtype)), x.ndim, "C") for x in self.others
        ]
        loop.compile((matrix, matrix, numba.types.Tuple(types)))

        def route(arrays: Sequence[Array], others: Sequence[Array], width: int) -> Array:
            size = len(arrays[0]) if arrays else 1
            points, out = np.empty((size, sum(sizes))), np.empty((size, width))
            if arrays:
                np.concatenate([x.reshape(size, -1) for x in arrays], axis=1, out=points)
            loop(points, out, tuple(others))
            return out

        return route


def stabilised(outputs: Sequence[Variable]) -> list[Variable]:
    """A copy with the rewrites that keep, say, log(sum(exp(x))) from underflowing."""
    outputs = [x if x.owner else x.copy() for x in outputs]  # `clone` would replace a bare input.
    copies = pytensor.graph.basic.clone([], outputs, copy_inputs=False, copy_orphans=False)[1]
    return rewrite_graph(copies, include=("canonicalize", "stabilize"), clone=False)
