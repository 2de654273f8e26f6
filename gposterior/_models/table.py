"""A table of losses, rounds by experts, which is read a block at a time."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core import labelled
from gposterior._core.arguments import node_count
from gposterior._core.rows import Rows
from gposterior._core.types import Array, Values
from gposterior._models.evaluator import BLOCK_CELLS

_STORED_BLOCK_CELLS = 2**23


def as_numbers(losses: Any) -> Array:
    labelled.unmasked(losses, "The table of losses")
    try:
        array = np.asarray(losses)
        array = array.astype(float) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise ValueError(
            "Expected a pm.Model, a Problem, or a table of losses with the same number of "
            f"experts in every round. As a table, this {type(losses).__name__} fails: {error}"
        ) from None
    if array.dtype.kind not in "fiub":
        raise TypeError(f"Losses must be real numbers, and these have dtype {array.dtype}.")
    return array


def _is_one_round(rows: Any) -> bool:
    return isinstance(rows, Mapping) and not any(np.ndim(x) for x in rows.values())


class Table:
    def __init__(self, table: Any) -> None:
        table, labels, experts = labelled.matrix(table)
        if isinstance(table, np.ndarray) or not hasattr(table, "shape"):
            table = as_numbers(table)
        if len(table.shape) != 2 or not table.shape[1]:
            raise ValueError(
                "A table of losses has shape (rounds, experts), with at least one expert, not "
                f"{tuple(table.shape)}. For a single round, write [losses]."
            )
        self.table = table
        rounds, size = map(int, table.shape)
        node_count(size, 1, "The table")
        self.rows = Rows(pd.RangeIndex(rounds) if labels is None else labels, labels is not None)
        self.experts: pd.Index = pd.RangeIndex(size) if experts is None else experts
        self.has_labels = experts is not None

    def losses(self, values: Values, start: int, stop: int) -> Array:
        return as_numbers(self.table[start:stop])

    def block_rows(self, nodes: int) -> int:
        chunks = getattr(self.table, "chunksize", None) or getattr(self.table, "chunks", None)
        if not chunks or not isinstance(chunks[0], int):
            return max(BLOCK_CELLS // nodes, 1)
        # Reading part of a stored chunk costs as much as reading all of it.
        rows = max(_STORED_BLOCK_CELLS // nodes, 1)
        return rows - rows % chunks[0] if rows > chunks[0] else rows

    def with_rows(self, rows: Any) -> "Table":
        """One round or a block of them, matched to the experts by label where both have labels."""
        rows = labelled.as_series(rows) if _is_one_round(rows) else labelled.native(rows)
        if isinstance(rows, pd.Series):
            rows = rows.to_frame().T.infer_objects()
        if not (isinstance(rows, pd.DataFrame | Mapping) or labelled.is_list_of_rows(rows)):
            rows = np.atleast_2d(as_numbers(rows))
        table = Table(rows)
        columns = labelled.order(table.experts, self.experts, "The experts")
        wanted, given = len(self.experts), len(table.experts)
        if given != wanted:
            raise ValueError(f"There are {wanted} experts, and {given} losses a round.")
        table.table = table.table[:, columns]
        return table.with_experts(self.experts if self.has_labels else None)

    def with_experts(self, experts: pd.Index | None) -> "Table":
        twin = copy.copy(self)
        if experts is not None:
            twin.experts = experts
            twin.has_labels = True
        return twin
