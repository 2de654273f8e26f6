"""A compiled log density with its gradient, behind a pointer.

Kernels that call through the pointer are compiled once and cached, whatever the model is. The
model's data are reached through a table of their addresses and shapes.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from gposterior._core.types import Array
from gposterior._core.vectors.simd import kernel


def _call(_context: Any, address: Any, *argument_types: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[1])
        passed = []
        for kind, value in zip(argument_types, values, strict=True):
            if isinstance(kind, types.Array):
                passed.append(context.make_array(kind)(context, builder, value).data)
            else:
                passed.append(value)
        function_type = ir.FunctionType(ir.DoubleType(), [x.type for x in passed])
        return builder.call(builder.inttoptr(arguments[0], function_type.as_pointer()), passed)

    return types.float64(address, types.StarArgTuple.from_types(argument_types)), generate


call: Any = intrinsic(_call)
"""call(address, *arguments) runs code that returns a float. Arrays go as pointers to their data."""


@kernel
def _evaluate(address: int, table: Array, points: Array, values: Array, slopes: Array) -> None:
    for i in range(len(points)):
        values[i] = call(address, points[i], slopes[i], table)


class Gradient(NamedTuple):
    address: int
    """call(address, point, slope, table) gives the log density, and its gradient in `slope`."""
    table: Array
    owners: object
    """The code and the arrays that the addresses point into."""

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """The log densities, which are -inf where anything is not finite, and the gradients."""
        values = np.empty(len(points))
        slopes = np.zeros(points.shape)
        _evaluate(self.address, self.table, np.array(points, float, order="C"), values, slopes)
        valid = np.isfinite(values) & np.isfinite(slopes).all(axis=1)
        return np.where(valid, values, -np.inf), slopes


def _unpacker(kinds: Any) -> Any:
    """Compiled code that turns a table back into a tuple of arrays."""

    def typed(_context: Any, table: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            places = iter(range(sum(1 + kind.ndim for kind in kinds)))
            arrays = []
            for kind in kinds:
                address, *shape = (
                    builder.load(cgutils.gep(builder, arguments[0], next(places)))
                    for _ in range(1 + kind.ndim)
                )
                item = context.get_constant(types.intp, np.dtype(str(kind.dtype)).itemsize)
                strides = [item] * kind.ndim
                for axis in range(kind.ndim - 2, -1, -1):
                    strides[axis] = builder.mul(strides[axis + 1], shape[axis + 1])
                array = context.make_array(kind)(context, builder)
                data = builder.inttoptr(address, array.data.type)
                populate_array(array, data, shape, strides, item, None)
                arrays.append(array._getvalue())
            return context.make_tuple(builder, kinds, arrays)

        return kinds(table), generate

    return intrinsic(typed)


def compile_gradient(
    function: Callable[..., tuple[Array, Array]], dimensions: int, layout: Sequence[tuple[str, int]]
) -> Callable[[Sequence[Array]], Gradient]:
    """From a jitted function(point, *arrays) that returns a 0-d log density and its gradient.

    `layout` has each array's dtype and number of axes. The result binds it to the arrays' values.
    """
    kinds = [types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "C") for dtype, ndim in layout]
    unpack = _unpacker(types.Tuple(kinds))
    vector = types.CPointer(types.float64)

    @numba.njit(error_model="numpy")
    def evaluate(point: Any, slope: Any, table: Any) -> float:
        value, gradient = function(numba.carray(point, dimensions), *unpack(table))
        for j in range(dimensions):
            slope[j] = gradient[j]
        return value.item()

    @numba.cfunc(types.float64(vector, vector, types.CPointer(types.int64)))
    def pointer(point: Any, slope: Any, table: Any) -> float:
        try:
            return evaluate(point, slope, table)
        except Exception:  # Such as a Cholesky factor that does not exist
            return np.nan

    def bind(arrays: Sequence[Array]) -> Gradient:
        copies = [
            np.array(array, dtype, order="C")
            for array, (dtype, _) in zip(arrays, layout, strict=True)
        ]
        entries = [entry for array in copies for entry in (array.ctypes.data, *array.shape)]
        table = np.array(entries or [0], np.int64)
        return Gradient(address=pointer.address, table=table, owners=(pointer, copies))

    return bind
