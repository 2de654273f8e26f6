"""A loss that the user writes as a NumPy function."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.rows import NO_ROWS, Rows
from gposterior._core.types import Array, Values, count, describe, each
from gposterior._models import density, rows
from gposterior._models.prior import Prior

_BLOCK_CELLS = 2**20
_CALL_VALUES = 2**19
"""A loss's own temporaries grow as rows × nodes × dimensions, so a block is cut into such calls."""
_FEWEST_ROWS_PER_CALL = 256
_CHECKED_ROWS, _CHECKED_NODES = 12, 20


class FunctionLoss:
    def __init__(self, prior: Prior, loss: Callable[[Any, Any], Any], data: Any) -> None:
        self.prior = prior
        self.loss = loss
        self._data: Any
        self._data, labels = (None, pd.RangeIndex(1)) if data is None else rows.snapshot(data)
        self.rows = Rows(labels, are_labels_given=isinstance(data, pd.DataFrame | pd.Series))
        self._is_checked = False

    def block_rows(self, nodes: int) -> int:
        return max(_BLOCK_CELLS // nodes, 1)

    def is_density(self, values: Values) -> bool:
        if self._data is None:
            return False

        def losses_at(change: Callable[[Array], Any], points: Array) -> Array:
            trial = FunctionLoss(self.prior, self.loss, change(points))
            trial._is_checked = True
            return trial.losses(values, 0, len(points))

        return any(
            density.integrates_to_one(partial(losses_at, change), column)
            for column, change in rows.variations(self._data)
        )

    def with_rows(self, new: Any) -> "FunctionLoss":
        if self._data is not None:
            new = rows.like(new, self._data)
        if np.isscalar(new):
            new = np.atleast_1d(new)
        twin = FunctionLoss(self.prior, self.loss, new)
        twin._is_checked = self._is_checked
        return twin

    with_data = with_rows

    def data(self) -> Any:
        return self._data

    def blank(self) -> "FunctionLoss":
        twin = copy.copy(self)
        twin.rows = NO_ROWS
        return twin

    def observed(self) -> dict[str, Array]:
        columns = {} if self._data is None else rows.columns(self._data)
        return {str(name): column for name, column in columns.items()}

    def losses(self, values: Values, start: int, stop: int) -> Array:
        nodes = count(values)
        out = np.empty((stop - start, nodes))
        cells = _CALL_VALUES // max(self.prior.dimensions, 8)
        height = min(stop - start, max(cells // nodes, _FEWEST_ROWS_PER_CALL))
        width = max(cells // height, 1)
        for top in range(start, stop, height):
            bottom = min(top + height, stop)
            for left in range(0, nodes, width):
                part = out[top - start : bottom - start, left : left + width]
                self._fill(part, values, left, top)
        if not self._is_checked and nodes:
            self._require_separate_cells(values)
            self._is_checked = len(self.rows) > 1 and nodes > 1
        return out

    def _require_separate_cells(self, values: Values) -> None:
        """Rows and nodes come in blocks of any size, so a loss must not depend on the block."""
        whole = np.empty((min(len(self.rows), _CHECKED_ROWS), min(count(values), _CHECKED_NODES)))
        top = whole.shape[0] // 2
        left = whole.shape[1] // 2
        corner = np.empty_like(whole[top:, left:])
        self._fill(whole, values, 0, 0)
        self._fill(corner, values, left, top)
        with np.errstate(all="ignore"):  # Loose enough for single precision and ODE solvers.
            usual = np.where(np.isfinite(corner), abs(corner), 0).mean(axis=0)
            differs = abs(whole[top:, left:] - corner) > 0.01 * (abs(corner) + usual) + 1e-6
        if differs.any():
            t, node = np.argwhere(differs)[0]
            raise ValueError(
                f"The loss of {self.rows.name(top + t)} for {describe(values, left + node)} "
                f"was {whole[top + t, left + node]:.4g} in one call and {corner[t, node]:.4g} in "
                "another. It must depend on that row and that value alone: no len(rows), no mean "
                "or lag over rows or nodes, and no random draws. Prepare such things in the data."
            )

    def _fill(self, out: Array, values: Values, left: int, top: int) -> None:
        height, width = out.shape
        if height == width > 1:  # In a square, a transposed result would pass for a right one.
            self._fill(out[:1], values, left, top)
            self._fill(out[1:], values, left, top + 1)
            return
        theta = each(values, lambda array: array[left : left + width].copy())
        block = None if self._data is None else rows.cut(self._data, top, top + height)
        try:
            with np.errstate(all="ignore"):
                result = np.asarray(self.loss(theta, block))
        except ValueError as error:
            error.add_note(
                f"loss(theta, rows) was given {width:,} values of theta and {height:,} rows, and "
                'must return (rows, nodes). A column of rows is np.asarray(rows["x"])[:, None].'
            )
            raise
        is_one_round = block is None and result.shape == (width,)
        if result.shape != out.shape and not is_one_round:
            raise ValueError(
                f"loss(theta, rows) must return shape (rows, nodes) = {out.shape}, and it "
                f"returned {result.shape}. Put the rows on the first axis, as in "
                "(rows[:, None] - theta) ** 2."
            )
        if result.dtype.kind not in "fiub":
            raise TypeError(f"loss(theta, rows) must return real numbers, not {result.dtype}.")
        out[:] = result
