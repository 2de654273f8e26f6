"""A loss that the user writes as a NumPy function."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from gposterior._base.types import Array, Values, count, each
from gposterior._problems import rows
from gposterior._problems.source import Source, Space

_CALL_VALUES = 2**19  # A loss's own temporaries grow as rows × nodes × dimensions.


class FunctionLoss(Source):
    space: Space
    block_cells = 2**20

    def __init__(self, space: Space, loss: Callable[[Any, Any], Any], data: Any) -> None:
        self.space, self.loss = space, loss
        self.rows: Any
        self.rows, self.labels = (None, pd.RangeIndex(1)) if data is None else rows.snapshot(data)
        self.rounds = len(self.labels)

    def with_rows(self, new: Any) -> "FunctionLoss":
        if self.rows is not None:
            new = rows.like(new, self.rows)
        return FunctionLoss(self.space, self.loss, np.atleast_1d(new) if np.isscalar(new) else new)

    def data(self) -> Any:
        return self.rows

    def observed(self) -> dict[str, Array]:
        columns = {} if self.rows is None else rows.columns(self.rows)
        return {str(name): column for name, column in columns.items()}

    def losses(self, values: Values, start: int, stop: int) -> Array:
        size = count(values)
        out = np.empty((stop - start, size))
        cells = _CALL_VALUES // max(self.space.dimensions, 8)
        height = min(stop - start, max(cells // size, 256))
        width = max(cells // height, 1)
        for top in range(start, stop, height):
            bottom = min(top + height, stop)
            for left in range(0, size, width):
                part = out[top - start : bottom - start, left : left + width]
                self._fill(part, values, left, top)
        return out

    def _fill(self, out: Array, values: Values, left: int, top: int) -> None:
        height, width = out.shape
        if height == width > 1:  # In a square, a transposed result would pass for a right one.
            self._fill(out[:1], values, left, top)
            return self._fill(out[1:], values, left, top + 1)
        theta = each(values, lambda array: array[left : left + width].copy())
        block = None if self.rows is None else rows.cut(self.rows, top, top + height)
        with np.errstate(all="ignore"):
            result = np.asarray(self.loss(theta, block))
        if result.shape != out.shape and (block is not None or result.shape != (width,)):
            raise ValueError(
                f"loss(theta, rows) must return shape (rows, nodes) = {out.shape}, and it "
                f"returned {result.shape}. Put the rows on the first axis, as in "
                "(rows[:, None] - theta) ** 2."
            )
        if result.dtype.kind not in "fiub":
            raise TypeError(f"loss(theta, rows) must return real numbers, not {result.dtype}.")
        out[:] = result
