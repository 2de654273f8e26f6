"""A compiled log density with its gradient, behind a pointer.

Kernels that call through the pointer are compiled once and cached, whatever the model is. The
model's data are reached through a table of their addresses and sizes.

The code has the `SIGNATURE` (values, adjoints, height, table, active). The first two are matrices
with a column for each lane. It reads its inputs from the first rows of `values`, and writes the
slopes to the same rows of `adjoints`. The other rows are its own. It may leave the results of all
but the first `active` lanes as they were.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gposterior._core.lanes.arrays import (
    LaneArray,
    Lanes,
    all_in_blocks,
    gather,
    repeated,
    scatter,
    scatter_one,
    used,
    zero_if_nan,
    zeros,
)
from gposterior._core.parallel.threads import split_among_threads
from gposterior._core.types import Array
from gposterior._core.vectors.simd import in_place, internal, kernel

_FLOATS = types.CPointer(types.float64)
SIGNATURE = types.float64(_FLOATS, _FLOATS, _FLOATS, types.CPointer(types.int64), types.int64)
_BLOCKS_WORTH_THREADS = 32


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


class Code(NamedTuple):
    """What a kernel needs of a `Gradient`."""

    address: int
    table: Array
    rows: int
    """Of the values, and of the adjoints."""
    inputs: Array
    """The first values. A point's coordinates replace some of them."""
    places: Array
    """Which those are."""
    offset: float = 0.0
    """By which the code's log density is too high."""


class Scratch(NamedTuple):
    """What one thread needs to call a `Code`."""

    values: LaneArray
    adjoints: LaneArray
    height: LaneArray


@internal
def scratch_for(code: Code) -> Scratch:
    values = zeros(code.rows)
    for j in range(len(code.inputs)):
        values[j] = repeated(code.inputs[j])
    return Scratch(values, zeros(code.rows), zeros(1))


@in_place
def evaluate(
    code: Code, scratch: Scratch, point: LaneArray, slope: LaneArray, active: int
) -> Lanes:
    """The log density of a block, with its gradient in `slope`.

    A slope that is NaN, such as 0 × ∞, counts as 0. Any force leaves a Hamiltonian move valid,
    whereas to reject such points would cut the target.
    """
    values, adjoints, height = scratch
    for j in range(len(code.places)):
        values[np.uint64(code.places[j])] = point[j]
    call(code.address, values, adjoints, height, code.table, active)
    for j in range(len(code.places)):
        slope[j] = zero_if_nan(adjoints[np.uint64(code.places[j])])
    return height[0] - code.offset


@kernel
def _evaluate_all(blocks: Array, code: Code, points: Array, heights: Array, slopes: Array) -> None:
    scratch = scratch_for(code)
    point, slope = zeros(points.shape[1]), zeros(points.shape[1])
    for block in blocks:
        indices = used(block)
        gather(point, points, indices)
        scatter_one(evaluate(code, scratch, point, slope, len(indices)), heights, indices)
        scatter(slope, slopes, indices)


class Gradient(NamedTuple):
    code: Code
    owners: object
    """The function and the arrays that the addresses point into."""

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """The log densities, which are -inf where anything overflows, and the gradients."""
        heights = np.empty(len(points))
        slopes = np.empty(points.shape)
        blocks = all_in_blocks(points)
        others = (self.code, np.array(points, float, order="C"), heights, slopes)
        if len(blocks) < _BLOCKS_WORTH_THREADS:
            _evaluate_all(blocks, *others)
        else:
            split_among_threads(_evaluate_all, [blocks], others)
        is_valid = np.isfinite(heights) & np.isfinite(slopes).all(axis=1)
        return np.where(is_valid, heights, -math.inf), slopes

    def restricted(self, point: Array, free: Array, offset: float) -> "Gradient":
        """In the `free` coordinates alone. The others are as in the point, which may run on."""
        places = self.code.places
        inputs = self.code.inputs.copy()
        inputs[places] = point[: len(places)]
        code = self.code._replace(inputs=inputs, places=places[free], offset=float(offset))
        return Gradient(code, self.owners)
