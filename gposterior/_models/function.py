"""A loss that the user writes as a NumPy function."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.types import Array, Values, count, each
from gposterior._models import density, rows
from gposterior._models.base import LossModel, Prior

_CALL_VALUES = 2**19  # A loss's own temporaries grow as rows × nodes × dimensions.


class FunctionLoss(LossModel):
    prior: Prior
    block_cells = 2**20

    def __init__(self, prior: Prior, loss: Callable[[Any, Any], Any], data: Any) -> None:
        self.prior, self.loss = prior, loss
        self.rows: Any
        self.rows, self.labels = (None, pd.RangeIndex(1)) if data is None else rows.snapshot(data)
        self.rounds = len(self.labels)
        self.has_given_labels = isinstance(data, pd.DataFrame | pd.Series)
        self.identity, self._vetted = object(), False

    def for_call(self) -> "FunctionLoss":
        """A copy travels to workers anew, as it must if the loss's closure has changed."""
        return copy.copy(self)

    def is_density(self, values: Values) -> bool:
        if self.rows is None:
            return False

        def losses_at(change: Callable[[Array], Any], points: Array) -> Array:
            trial = FunctionLoss(self.prior, self.loss, change(points))
            trial._vetted = True
            return trial.losses(values, 0, len(points))

        return any(
            density.integrates_to_one(partial(losses_at, change), column)
            for column, change in rows.variations(self.rows)
        )

    def with_rows(self, new: Any) -> "FunctionLoss":
        if self.rows is not None:
            new = rows.like(new, self.rows)
        twin = FunctionLoss(self.prior, self.loss, np.atleast_1d(new) if np.isscalar(new) else new)
        twin._vetted = self._vetted
        return twin

    def data(self) -> Any:
        return self.rows

    def observed(self) -> dict[str, Array]:
        columns = {} if self.rows is None else rows.columns(self.rows)
        return {str(name): column for name, column in columns.items()}

    def losses(self, values: Values, start: int, stop: int) -> Array:
        size = count(values)
        out = np.empty((stop - start, size))
        cells = _CALL_VALUES // max(self.prior.dimensions, 8)
        height = min(stop - start, max(cells // size, 256))
        width = max(cells // height, 1)
        for top in range(start, stop, height):
            bottom = min(top + height, stop)
            for left in range(0, size, width):
                part = out[top - start : bottom - start, left : left + width]
                self._fill(part, values, left, top)
        if not self._vetted and size:
            self._require_separate_cells(values)
            self._vetted = self.rounds > 1 and size > 1
        return out

    def _require_separate_cells(self, values: Values) -> None:
        """Rows and nodes come in blocks of any size, so a loss must not depend on the block."""
        whole = np.empty((min(self.rounds, 12), min(count(values), 20)))
        top, left = len(whole) // 2, whole.shape[1] // 2
        corner = np.empty_like(whole[top:, left:])
        self._fill(whole, values, 0, 0)
        self._fill(corner, values, left, top)
        with np.errstate(all="ignore"):  # Loose enough for single precision and ODE solvers.
            usual = np.where(np.isfinite(corner), abs(corner), 0).mean(axis=0)
            differs = abs(whole[top:, left:] - corner) > 0.01 * (abs(corner) + usual) + 1e-6
        if differs.any():
            t, node = np.argwhere(differs)[0]
            raise ValueError(
                f"The loss of {self.round_name(top + t)} for {self.node_name(values, left + node)} "
                f"was {whole[top + t, left + node]:.4g} in one call and {corner[t, node]:.4g} in "
                "another. It must depend on that row and that value alone: no len(rows), no mean "
                "or lag over rows or nodes, and no random draws. Prepare such things in the data."
            )

    def _fill(self, out: Array, values: Values, left: int, top: int) -> None:
        height, width = out.shape
        if height == width > 1:  # In a square, a transposed result would pass for a right one.
            self._fill(out[:1], values, left, top)
            return self._fill(out[1:], values, left, top + 1)
        theta = each(values, lambda array: array[left : left + width].copy())
        block = None if self.rows is None else rows.cut(self.rows, top, top + height)
        try:
            with np.errstate(all="ignore"):
                result = np.asarray(self.loss(theta, block))
        except ValueError as error:
            error.add_note(
                f"loss(theta, rows) was given {width:,} values of theta and {height:,} rows, and "
                'must return (rows, nodes). A column of rows is np.asarray(rows["x"])[:, None].'
            )
            raise
        if result.shape != out.shape and (block is not None or result.shape != (width,)):
            raise ValueError(
                f"loss(theta, rows) must return shape (rows, nodes) = {out.shape}, and it "
                f"returned {result.shape}. Put the rows on the first axis, as in "
                "(rows[:, None] - theta) ** 2."
            )
        if result.dtype.kind not in "fiub":
            raise TypeError(f"loss(theta, rows) must return real numbers, not {result.dtype}.")
        out[:] = result
