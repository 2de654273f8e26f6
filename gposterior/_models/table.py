"""A table of losses, rounds by experts, which is read a block at a time."""

import copy
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core import labelled
from gposterior._core.arguments import node_count
from gposterior._core.types import Array, Values, count
from gposterior._core.vectors.block import Block
from gposterior._models.base import LossModel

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


class Table(LossModel):
    experts: pd.Index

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
        self.rounds, self.size = map(int, table.shape)
        node_count(self.size, 1, "The table")
        self.labels = pd.RangeIndex(self.rounds) if labels is None else labels
        self.has_given_labels = labels is not None
        self.experts = pd.RangeIndex(self.size) if experts is None else experts
        self.has_labels = experts is not None

    def losses(self, values: Values, start: int, stop: int) -> Array:
        return as_numbers(self.table[start:stop])

    def listed(self) -> tuple[Values, int]:
        return np.arange(self.size), self.size

    def block_rows(self, nodes: int) -> int:
        chunks = getattr(self.table, "chunksize", None) or getattr(self.table, "chunks", None)
        if not chunks or not isinstance(chunks[0], int):
            return super().block_rows(nodes)
        # Reading part of a stored chunk costs as much as reading all of it.
        rows = max(_STORED_BLOCK_CELLS // nodes, 1)
        return rows - rows % chunks[0] if rows > chunks[0] else rows

    def blocks(
        self,
        values: Values,
        start: int = 0,
        stop: int | None = None,
        executor: Executor | None = None,
    ) -> Iterator[Block]:
        # Sending a table to workers and back costs more than reading it here.
        return super().blocks(values, start, stop)

    def with_rows(self, rows: Any) -> "Table":
        """One round or a block of them, matched to the experts by label where both have labels."""
        rows = labelled.as_series(rows) if _is_one_round(rows) else labelled.native(rows)
        if isinstance(rows, pd.Series):
            rows = rows.to_frame().T.infer_objects()
        if not (isinstance(rows, pd.DataFrame | Mapping) or labelled.is_list_of_rows(rows)):
            rows = np.atleast_2d(as_numbers(rows))
        table = Table(rows)
        columns = labelled.order(table.experts, self.experts, "The experts")
        if table.size != self.size:
            raise ValueError(f"There are {self.size} experts, and {table.size} losses a round.")
        table.table = table.table[:, columns]
        return table.with_experts(self.experts if self.has_labels else None)

    def with_experts(self, experts: pd.Index | None) -> "Table":
        twin = copy.copy(self)
        if experts is not None:
            twin.experts, twin.has_labels = experts, True
        return twin

    def require_fit(self, values: Values) -> None:
        if count(values) != self.size:
            raise ValueError(f"The table has {self.size} experts, and nodes has {count(values)}.")

    def at_nodes(self, values: Values, nodes: Array) -> Array:
        blocks = [block.losses[:, nodes] for block in self.blocks(values)]
        return np.concatenate([np.empty((0, len(nodes))), *blocks])

    def node_name(self, values: Values, node: int) -> str:
        return f"expert {self.experts[node : node + 1].tolist()[0]!r}"
