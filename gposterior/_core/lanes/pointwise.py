"""A gradient that is compiled for one point, behind the same pointer as one for a block."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from gposterior._core.lanes.gradient import SIGNATURE, Code, Gradient
from gposterior._core.lanes.vector import LANES
from gposterior._core.types import Array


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

    @numba.njit(error_model="numpy")
    def in_lane(values: Any, adjoints: Any, table: Any, lane: int) -> float:
        point = np.empty(dimensions)
        for j in range(dimensions):
            point[j] = values[j * LANES + lane]
            if not math.isfinite(point[j]):
                return math.nan
        height, slope = function(point, *unpack(table))
        for j in range(dimensions):
            adjoints[j * LANES + lane] = slope[j]
        return height.item()

    @numba.njit
    def in_lane_or_nan(values: Any, adjoints: Any, table: Any, lane: int) -> float:
        try:
            return in_lane(values, adjoints, table, lane)
        except Exception:  # Such as a Cholesky factor that does not exist
            return math.nan

    @numba.cfunc(SIGNATURE)
    def pointer(values: Any, adjoints: Any, height: Any, table: Any, active: int) -> float:
        for lane in range(active):
            height[lane] = in_lane_or_nan(values, adjoints, table, lane)
        return 0.0

    def bind(arrays: Sequence[Array]) -> Gradient:
        copies = [
            np.array(array, dtype, order="C")
            for array, (dtype, _) in zip(arrays, layout, strict=True)
        ]
        entries = [entry for array in copies for entry in (array.ctypes.data, *array.shape)]
        code = Code(
            address=pointer.address,
            table=np.array(entries or [0], np.int64),
            rows=dimensions,
            inputs=np.zeros(dimensions),
            places=np.arange(dimensions),
        )
        return Gradient(code, owners=(pointer, copies))

    return bind
