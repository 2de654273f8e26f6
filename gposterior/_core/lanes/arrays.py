"""A numba type for one float in each lane, so that a kernel on a block reads like one on a point.

Its arithmetic mixes with plain numbers. An array of them, from `zeros`, holds a block of points by
coordinate. numba's own vectoriser cannot be relied on for loops so short.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model
from numba.np.arrayobj import populate_array

from gposterior._core.lanes import functions
from gposterior._core.lanes.vector import FLOATS, INTEGER, LANES, Vector
from gposterior._core.types import Array
from gposterior._core.vectors.simd import in_place, internal, kernel

Lanes: TypeAlias = Any
"""One float in each lane. It exists only in compiled code."""
LaneArray: TypeAlias = Any
"""A vector of those."""

_CACHE_LINE = 64


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, FLOATS)


def _define(name: Callable[..., Any], write: Callable[..., Vector], *signatures: Any) -> None:
    """Let compiled code call `name` on these types. `write` does the same on `Vector`s."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def as_vector(value: Any, kind: Any) -> Vector:
            if kind == _LANES:
                return Vector(builder, value)
            return Vector.repeating(builder, context.cast(builder, value, kind, types.float64))

        return write(*map(as_vector, values, signature.args)).value

    class Template(ConcreteTemplate):
        key = name
        cases = tuple(_LANES(*kinds) for kinds in signatures)

    infer_global(name, types.Function(Template))
    for kinds in signatures:
        lower_builtin(name, *kinds)(generate)


def _function(write: Callable[..., Vector], *kinds: Any) -> Callable[..., Lanes]:
    def for_compiled_code(*arguments: Lanes) -> Lanes:
        raise NotImplementedError("for compiled code only")

    _define(for_compiled_code, write, kinds)
    return for_compiled_code


_NUMBER = types.float64
for _name in ("add", "sub", "mul", "truediv"):
    _write = getattr(operator, _name)
    for _operator in (_write, getattr(operator, f"i{_name}")):
        _define(_operator, _write, (_LANES, _LANES), (_LANES, _NUMBER), (_NUMBER, _LANES))
_define(operator.neg, operator.neg, (_LANES,))

repeated = _function(lambda x: x, _NUMBER)
exp = _function(functions.exp, _LANES)
log = _function(functions.log, _LANES)
sqrt = _function(functions.sqrt, _LANES)
clip = _function(functions.clip, _LANES, _NUMBER, _NUMBER)
if_above = _function(lambda x, low, y, z: (x > low).choose(y, z), _LANES, _NUMBER, _LANES, _LANES)
zero_if_nan = _function(lambda x: x.is_nan().choose(0, x), _LANES)
"""Like the others above, it takes lanes, and only compiled code can call it."""


def _reinterpreted(source: Any, target: Any, shape_of: Callable[..., list[Any]]) -> Any:
    """Compiled code that views an array as one of another type, with the same memory."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        old = context.make_array(source)(context, builder, arguments[0])
        new = context.make_array(target)(context, builder)
        shape = shape_of(cgutils.unpack_tuple(builder, old.shape)[0])
        row_size = INTEGER(8 * LANES)
        strides = [row_size, INTEGER(8)][: target.ndim]
        data = builder.bitcast(old.data, new.data.type)
        populate_array(new, data, shape, strides, strides[-1], old.meminfo)
        return impl_ret_borrowed(context, builder, target, new._getvalue())

    return intrinsic(lambda _context, array: (target(source), generate))


_MATRIX = types.float64[:, ::1]
_VECTOR = types.Array(_LANES, 1, "C", aligned=False)
as_lanes = _reinterpreted(_MATRIX, _VECTOR, lambda rows: [rows])
"""A view of a matrix that has a column for each lane."""
as_matrix = _reinterpreted(_VECTOR, _MATRIX, lambda rows: [rows, INTEGER(LANES)])


@intrinsic
def _in_lane(_context: Any, _value: Any, _lane: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return _NUMBER(_LANES, types.int64), generate


@intrinsic
def _store(_context: Any, _value: Any, _out: Any, _first: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value, out, first = arguments
        floats = context.make_array(signature.args[1])(context, builder, out).data
        Vector(builder, value).store(builder.gep(floats, [first]), INTEGER(0))

    return types.none(_LANES, types.float64[::1], types.int64), generate


@kernel
def aligned_zeros(rows: int) -> Array:
    """A matrix with a column for each lane. A row that straddled cache lines would load slowly."""
    floats = np.zeros(rows * LANES + _CACHE_LINE // 8)
    skipped = (_CACHE_LINE - np.int64(floats.ctypes.data) % _CACHE_LINE) % _CACHE_LINE // 8
    return floats[skipped : skipped + rows * LANES].reshape(rows, LANES)


@internal
def zeros(rows: int) -> LaneArray:
    return as_lanes(aligned_zeros(rows))


def in_blocks(order: Array) -> Array:
    """Indices of points as rows of `LANES`. Lanes that are left over have -1."""
    return np.concatenate([order, np.full(-len(order) % LANES, -1)]).reshape(-1, LANES)


def all_in_blocks(points: Array) -> Array:
    return in_blocks(np.arange(len(points)))


@internal
def used(block: Array) -> Array:
    """The indices in a row of `in_blocks` that stand for points."""
    count = LANES
    while block[count - 1] < 0:
        count -= 1
    return block[:count]


@in_place
def gather(block: LaneArray, points: Array, indices: Array) -> None:
    """Put the points with these indices in the first lanes, and copies of the last in the rest."""
    matrix = as_matrix(block)
    for lane in range(LANES):
        point = points[indices[min(lane, len(indices) - 1)]]
        for j in range(len(point)):
            matrix[j, lane] = point[j]


@internal
def gather_one(values: Array, indices: Array) -> Lanes:
    """As `gather`, for one number a point."""
    block = zeros(1)
    gather(block, values.reshape(-1, 1), indices)
    return block[0]


@in_place
def scatter(block: LaneArray, points: Array, indices: Array) -> None:
    """The reverse of `gather`."""
    matrix = as_matrix(block)
    for lane in range(len(indices)):
        point = points[indices[lane]]
        for j in range(len(point)):
            point[j] = matrix[j, lane]


@in_place
def scatter_one(value: Lanes, out: Array, indices: Array) -> None:
    """As `scatter`, for one number a point."""
    for lane in range(len(indices)):
        out[indices[lane]] = _in_lane(value, lane)


@in_place
def write(value: Lanes, out: Array, first: int) -> None:
    """To the entries from `first` on, as far as there are any."""
    if first + LANES <= len(out):
        _store(value, out, first)
    else:
        for lane in range(len(out) - first):
            out[first + lane] = _in_lane(value, lane)
