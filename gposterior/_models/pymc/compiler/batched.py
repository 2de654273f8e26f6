"""A graph for one parameter value, evaluated at many.

The compiled route is a numba loop around the function that PyTensor compiles for one point. The
plain route vectorises the graph and runs it in NumPy. It is ready at once and about half as fast,
and it stands in where compiling fails.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TypeAlias

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.dependence import OfDataAlone, descendants
from gposterior._models.pymc.compiler.functions import (
    LOCK,
    compiling,
    numba_function,
    python_function,
)
from gposterior._models.pymc.compiler.program.outputs import OutputsProgram
from gposterior._models.pymc.compiler.program.steps import Unsupported
from gposterior._models.pymc.compiler.program.translation import Translation
from gposterior._models.pymc.symbolic import (
    Apply,
    Shape,
    Variable,
    operation_name,
)

OfPoints: TypeAlias = Callable[[Sequence[Array]], Array]
Route: TypeAlias = Callable[[Sequence[Array], Sequence[Array], int], Array]
"""From the parameters at N points, the other arguments and a width, to an (N, width) array."""
_CELLS_IN_A_CALL = 2**17
_DERIVED = ("stable_outputs", "_translated")


def stabilised(outputs: Sequence[Variable]) -> list[Variable]:
    """A copy with the rewrites that keep, say, log(sum(exp(x))) from underflowing."""
    outputs = [x if x.owner else x.copy() for x in outputs]  # `clone` would replace a bare input.
    _, copies = pytensor.graph.basic.clone([], outputs, copy_inputs=False, copy_orphans=False)
    return rewrite_graph(copies, include=("canonicalize", "stabilize"), clone=False)


def pieces_of_a_vector(shapes: dict[Variable, Shape]) -> tuple[Variable, dict[Variable, Variable]]:
    """A new vector of floats that holds all the variables, and each one's piece, in its shape."""
    vector = pt.tensor(dtype="float64", shape=(sum(map(math.prod, shapes.values())),))
    pieces = {}
    start = 0
    for variable, shape in shapes.items():
        stop = start + math.prod(shape)
        pieces[variable] = vector[start:stop].reshape(shape) if shape else vector[start]
        start = stop
    return vector, pieces


def _joined(variables: Sequence[Variable]) -> Variable:
    parts = [(x if x.ndim == 1 else x.ravel()).astype("float64") for x in variables]
    if len(parts) == 1:
        return parts[0]
    return pt.concatenate(parts or [pt.zeros(0)])


def loops_over_entries(node: Apply) -> bool:
    """Whether it is elementwise and has no NumPy function, so that Python computes each entry."""
    if operation_name(node) != "Elemwise":
        return False
    is_copy = operation_name(node, inner=True) in ("Cast", "Identity")
    return not is_copy and not getattr(node.op.scalar_op, "nfunc_spec", None)


def _loops_over_points(node: Apply) -> bool:
    """Whether Python runs it once for each point, or for each step of a recursion."""
    if operation_name(node) == "Scan":
        return True
    return hasattr(node.op, "core_op") and not getattr(node.op, "gufunc_spec", None)


def _runs_well_in_numpy(output: Variable, batched_inputs: Sequence[Variable]) -> bool:
    varying = descendants(batched_inputs, output)
    nodes = {x.owner for x in varying if x.owner}
    return not any(_loops_over_points(x) or loops_over_entries(x) for x in nodes)


def _point_count(arrays: Sequence[Array]) -> int:
    """A graph with no parameters is evaluated once."""
    return len(arrays[0]) if arrays else 1


def _or_nan(route: Route, arrays: list[Array], others: Sequence[Array], width: int) -> Array:
    """A factorisation that fails at one point stops the whole batch, so that point is sought."""
    try:
        return route(arrays, others, width)
    except np.linalg.LinAlgError:
        size = _point_count(arrays)
        if size == 1:
            return np.full((1, width), np.nan)
    first_half = _or_nan(route, [x[: size // 2] for x in arrays], others, width)
    second_half = _or_nan(route, [x[size // 2 :] for x in arrays], others, width)
    return np.vstack([first_half, second_half])


class Batched:
    """`outputs`, flattened and joined, at each row of the arrays given for `inputs`.

    `others` are the same at every point. `in_numpy` rules out the compiled route, which does not
    check indices, unless a call asks for it with `fast`.
    """

    def __init__(
        self,
        inputs: dict[Variable, Shape],
        others: Sequence[Variable],
        outputs: Sequence[Variable],
        in_numpy: bool = False,
    ) -> None:
        self.inputs = inputs
        self.outputs = outputs
        self.in_numpy = in_numpy
        needed = set(ancestors(outputs))
        self._positions_of_others = [i for i, other in enumerate(others) if other in needed]
        self._others = [others[i] for i in self._positions_of_others]
        self._routes: dict[bool, Route] = {}
        """By the value of `fast`."""
        self._compiled: Route | None = None

    def __getstate__(self) -> dict[str, object]:
        state = {name: x for name, x in vars(self).items() if name not in _DERIVED}
        return state | {"_routes": {}, "_compiled": None}

    @cached_property
    def stable_outputs(self) -> list[Variable]:
        return stabilised(self.outputs)

    @cached_property
    def _translated(self) -> Translation | None:
        with compiling(), suppress(Unsupported):
            return Translation(self.stable_outputs, self.inputs, self._others)
        return None

    def on_data(self, others: Sequence[Array], width: int) -> OfPoints:
        """For many calls with the same `others`, which make it worth a program."""
        if self.inputs and self._translated:
            origin = [np.zeros(shape, x.dtype) for x, shape in self.inputs.items()]
            needed = [others[i] for i in self._positions_of_others]
            with suppress(Unsupported):
                return OutputsProgram(self._translated.on_data([*origin, *needed]))
        return partial(self, others=others, width=width)

    def __call__(
        self, arrays: Sequence[Array], others: Sequence[Array], width: int, *, fast: bool = False
    ) -> Array:
        """Shape (N, width). With `fast`, compiling is taken to be worth its seconds."""
        route = self._routes.get(fast) or self._prepare(fast)
        others = [others[i] for i in self._positions_of_others]
        size = _point_count(arrays)
        step = max(_CELLS_IN_A_CALL // max(width, 1), 1)
        out = np.empty((size, width), order="F")
        with np.errstate(all="ignore"):
            for start in range(0, size, step):
                block = [x[start : start + step] for x in arrays]
                out[start : start + step] = _or_nan(route, block, others, width)
        return out

    def _prepare(self, fast: bool) -> Route:
        with compiling(refuse_object_mode=True):
            if fast not in self._routes:  # Another thread may have held the lock to do the same.
                self._routes[fast] = self._choose_route(fast)
        return self._routes[fast]

    def _choose_route(self, fast: bool) -> Route:
        if fast and self.inputs:
            return self._compiled_if_possible()
        if self.in_numpy:
            return self._plain_route(*self._vectorised())
        try:
            batched_inputs, outputs = self._vectorised()
        except Exception:  # PyTensor cannot vectorise every operation.
            return self._compiled_if_possible()
        if all(_runs_well_in_numpy(x, batched_inputs) for x in outputs):
            return self._plain_route(batched_inputs, outputs)
        return self._compiled_if_possible()

    def _compiled_if_possible(self) -> Route:
        """It is made once, for both values of `fast`."""
        if self._compiled is None:
            try:
                self._compiled = self._compiled_route()
            except Exception:  # `jit_fn` is not public, and numba lacks some operations.
                self._compiled = self._plain_route(*self._vectorised())
        return self._compiled

    def _vectorised(self) -> tuple[list[Variable], list[Variable]]:
        """New inputs with a first axis of points, and the outputs in terms of them."""
        batched = {x: pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) for x in self.inputs}
        return list(batched.values()), vectorize_graph(self.stable_outputs, batched)

    def _plain_route(self, batched_inputs: list[Variable], outputs: list[Variable]) -> Route:
        function = python_function([*batched_inputs, *self._others], outputs)
        dtypes = [x.dtype for x in batched_inputs]
        has_point_axis = [
            new.ndim > old.ndim for new, old in zip(outputs, self.outputs, strict=True)
        ]

        def route(arrays: Sequence[Array], others: Sequence[Array], width: int) -> Array:
            size = _point_count(arrays)
            with LOCK:
                results = function(*map(np.asarray, arrays, dtypes), *others)
            parts = [
                x.reshape(size, -1) if varies else np.broadcast_to(x.ravel(), (size, x.size))
                for x, varies in zip(results, has_point_axis, strict=True)
            ]
            return parts[0] if len(parts) == 1 else np.hstack(parts)

        return route

    def _compiled_route(self) -> Route:
        point, pieces = pieces_of_a_vector(self.inputs)
        dimensions = point.type.shape[0]
        pieces = {variable: piece.astype(variable.dtype) for variable, piece in pieces.items()}
        of_data = OfDataAlone([_joined(self.outputs)], self._others)
        outputs = graph_replace(of_data.outputs, pieces, strict=False)
        at_one_point = numba_function([point, *of_data.inputs], outputs).vm.jit_fn

        @numba.njit(nogil=True)
        def loop(points: Array, out: Array, others: tuple[Array, ...]) -> None:
            for i in range(len(points)):
                result = at_one_point(points[i], *others)[0]
                if len(result) != out.shape[1]:
                    raise ValueError("The model's terms do not have the expected length.")
                for j in range(len(result)):
                    out[i, j] = result[j]

        # It is compiled now, so that a failure comes while the plain route can still stand in.
        matrix = numba.float64[:, ::1]
        other_types = [
            numba.types.Array(numba.from_dtype(np.dtype(x.dtype)), x.ndim, "C")
            for x in of_data.inputs
        ]
        loop.compile((matrix, matrix, numba.types.Tuple(other_types)))

        def route(arrays: Sequence[Array], others: Sequence[Array], width: int) -> Array:
            size = _point_count(arrays)
            points = np.empty((size, dimensions))
            if arrays:
                np.concatenate([x.reshape(size, -1) for x in arrays], axis=1, out=points)
            out = np.empty((size, width))
            loop(points, out, tuple(of_data(others)))
            return out

        return route
