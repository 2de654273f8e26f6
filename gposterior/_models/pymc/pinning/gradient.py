"""The gradient of one pinned model in its free coordinates, from the one that was compiled."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from gposterior._core.types import Array
from gposterior._core.vectors.gradient import Gradient, call
from gposterior._core.vectors.simd import kernel
from gposterior._models.pymc.compiler.batched import LOCK
from gposterior._models.pymc.compiler.gradient import Bind, Differentiated

_HEADER = 4


@kernel
def _through_full_point(point: Any, slope: Any, table: Any) -> float:
    """The table has the full gradient's address, the two sizes, the constant, the free coordinates,
    the flagged point, and then the full gradient's own table. Floats are there as their bits."""
    address, size, length = table[0], table[1], table[2]
    entries = numba.carray(table, _HEADER + size + length + 1)
    free = entries[_HEADER : _HEADER + size]
    full_point = entries[_HEADER + size : _HEADER + size + length].copy().view(np.float64)
    for j in range(size):
        full_point[free[j]] = point[j]
    full_slope = np.zeros(length)
    height = call(address, full_point, full_slope, entries[_HEADER + size + length :])
    for j in range(size):
        slope[j] = full_slope[free[j]]
    return height - entries.view(np.float64)[3]


@cache
def _pointer() -> Any:
    vector = types.CPointer(types.float64)

    @numba.cfunc(types.float64(vector, vector, types.CPointer(types.int64)))
    def pointer(point: Any, slope: Any, table: Any) -> float:
        return _through_full_point(point, slope, table)

    return pointer


class Restricted(NamedTuple):
    """It stands in for a `Differentiated`."""

    full: Differentiated
    zero: Array
    is_pinned: Array
    constant: float
    """By which the full gradient's log density is too high."""

    @property
    def compiled(self) -> Bind | str | None:
        return self.full.compiled

    def bind(self) -> Bind | str:
        bind_full = self.full.bind()
        if isinstance(bind_full, str):
            return bind_full
        with LOCK:
            address = _pointer().address
        free = np.flatnonzero(~self.is_pinned)
        flagged_point = np.concatenate([self.zero, self.is_pinned], dtype=float)

        def bind(arrays: Sequence[Array]) -> Gradient:
            full = bind_full(arrays)
            constant = int(np.float64(self.constant).view(np.int64))
            header = np.array([full.address, len(free), len(flagged_point), constant])
            parts = [header, free, flagged_point.view(np.int64), full.table]
            return Gradient(address=address, table=np.concatenate(parts), owners=full)

        return bind
