"""The one place where a source's losses are cut into blocks, checked, and sent to workers."""

import math
from collections.abc import Hashable, Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from gposterior._core.loss import RAW, Loss, LossRange
from gposterior._core.parallel.workers import Parcel, Workers, spread
from gposterior._core.progress import report
from gposterior._core.rows import Rows
from gposterior._core.types import Array, Spans, Values, count, describe, take
from gposterior._core.units import RowLosses
from gposterior._core.vectors.block import Block
from gposterior._core.vectors.totals import Totals
from gposterior._models.prior import Prior
from gposterior._models.protocols import (
    Compiles,
    HasExperts,
    HasPowerLoss,
    HasPrior,
    Losses,
    MayBeDensity,
    SizesBlocks,
)

BLOCK_CELLS = 2**17
"""Rows times nodes in a block that stays in the processor's cache."""


@contextmanager
def naming_class(label: Hashable) -> Iterator[None]:
    """Put the class into the message of any error."""
    try:
        yield
    except Exception as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        cause = str(error) if type(error) is kind else f"{type(error).__name__}: {error}"
        raise kind(f"Class {label!r}: {cause}") from error


@dataclass(frozen=True, eq=False)
class Evaluator:
    """A source of losses, as the rest of the library holds it. Variables of this type are named
    `model`."""

    source: Losses
    rows: Rows
    """The source's, though a learner may label them anew."""
    identity: object = field(default_factory=object)
    """Shared by the evaluators of one problem, so that nodes can keep its total losses."""
    class_label: tuple[Hashable, ...] = ()
    """Its label, if it is one class of several."""
    earlier: int = 0
    """The rounds that a learner had played before these."""
    workers: Workers | None = None
    """Where its losses are evaluated, if they are costly enough to be sent there."""
    loss: Loss = RAW
    own: "Evaluator | None" = None
    """If `loss` is not the problem's own, the evaluator of that."""

    @classmethod
    def of(cls, source: Losses) -> Self:
        return cls(source, source.rows)

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers stay behind, and so does whatever was cached."""
        fields = (self.source, self.rows, self.identity, self.class_label, self.earlier)
        return type(self), (*fields, None, self.loss, self.own)

    @cached_property
    def rounds(self) -> int:
        return len(self.rows)

    @cached_property
    def prior(self) -> Prior | None:
        return self.source.prior if isinstance(self.source, HasPrior) else None

    @cached_property
    def experts(self) -> pd.Index | None:
        return self.source.experts if isinstance(self.source, HasExperts) else None

    @property
    def dimensions(self) -> int:
        """The number of parameters to be sampled. A list of experts has none."""
        return self.prior.dimensions if self.prior else 0

    @cached_property
    def _compiler(self) -> Compiles | None:
        return self.source if isinstance(self.source, Compiles) else None

    @property
    def is_compiled(self) -> bool:
        return bool(self._compiler and self._compiler.is_compiled)

    @cached_property
    def parcel(self) -> Parcel:
        """One for each evaluator, so that it travels to a worker once."""
        return Parcel(replace(self, workers=None) if self.workers else self)

    @cached_property
    def known(self) -> dict[object, Any]:
        """What others have worked out about it, by keys of their own."""
        return {}

    @cached_property
    def _other_losses(self) -> dict[float, "Evaluator"]:
        return {}

    def under(self, loss: Loss) -> "Evaluator":
        """The evaluator of that loss of the same problem, before any clipping."""
        beta = loss.robustness
        if beta == self.loss.robustness:
            return self
        if self.own:
            return self.own.under(loss)
        assert beta
        if beta not in self._other_losses:
            with self.naming():
                source = self._power_loss(beta)
            other = replace(self, source=source, workers=None, loss=loss.unclipped, own=self)
            self._other_losses[beta] = other
        return self._other_losses[beta]

    def _power_loss(self, beta: float) -> Losses:
        if not isinstance(self.source, HasPowerLoss):
            raise TypeError(
                "robustness needs a PyMC or Bambi model, since it integrates over the outcome. "
                "A Problem can have a robust loss of your own."
            )
        return self.source.power_loss(beta)

    def as_class(self, label: Hashable) -> "Evaluator":
        source = self._compiler.for_brief_use() if self._compiler else self.source
        return replace(self, source=source, class_label=(label,))

    def is_density(self, values: Values) -> bool:
        return isinstance(self.source, MayBeDensity) and self.source.is_density(values)

    def naming(self) -> AbstractContextManager[None]:
        return naming_class(*self.class_label) if self.class_label else nullcontext()

    def round_name(self, t: int) -> str:
        return self.rows.name(t, self.earlier)

    def _node_name(self, values: Values, node: int) -> str:
        if self.experts is None:
            return describe(values, node)
        return f"expert {self.experts[node : node + 1].tolist()[0]!r}"

    def at(self, values: Values) -> Spans:
        """The source's losses at these values, for any span of rows, unchecked."""
        return self._compiler.at(values) if self._compiler else partial(self.source.losses, values)

    def block(self, values: Values, start: int, stop: int, spans: Spans | None = None) -> Block:
        """`spans` is `at(values)`, if that is at hand."""
        if self.workers and (parts := self.workers.parts(stop - start, count(values))):
            tasks = [(self.parcel, take(values, part), start, stop) for part in parts]
            blocks = spread(self.workers.executor, Evaluator.block, tasks)
            return Block.of(np.hstack([block.losses for block in blocks]))
        with self.naming():
            block = Block.of((spans or self.at(values))(start, stop))
            if invalid := block.first_invalid():
                t, node = invalid
                kind = "NaN" if math.isnan(block.losses[t, node]) else "-inf"
                raise ValueError(
                    f"The loss is {kind} in {self.round_name(start + t)} for "
                    f"{self._node_name(values, node)}. A loss must be a number or +inf."
                )
        return block

    @cached_property
    def _sizer(self) -> SizesBlocks | None:
        return self.source if isinstance(self.source, SizesBlocks) else None

    def block_rows(self, nodes: int) -> int:
        return self._sizer.block_rows(nodes) if self._sizer else max(BLOCK_CELLS // nodes, 1)

    @property
    def is_worth_sending(self) -> bool:
        """Sending a table to workers and back costs more than reading it here."""
        return self.experts is None

    def blocks(
        self,
        values: Values,
        start: int = 0,
        stop: int | None = None,
        executor: Executor | None = None,
    ) -> Iterator[Block]:
        if stop is None:
            stop = self.rounds
        step = self.block_rows(count(values))
        spans = ((first, min(first + step, stop)) for first in range(start, stop, step))
        if executor and self.is_worth_sending:
            nodes = Parcel(values)
            return spread(executor, Evaluator.block, ((self.parcel, nodes, *x) for x in spans))
        prepared = self.at(values) if start < stop else None
        return (self.block(values, *span, prepared) for span in spans)

    def add_up(
        self,
        values: Values,
        totals: Totals,
        executor: Executor | None = None,
        doing: str | None = None,
    ) -> None:
        """Fill in the totals. With `doing`, the progress bar follows."""
        if self._compiler and not (executor or self.workers):
            with self.naming():
                if self._compiler.add_up(values, totals, doing):
                    return
        done = 0
        for block in self.blocks(values, 0, totals.rounds, executor):
            totals.add(done, block.losses)
            done += len(block.losses)
            report(doing, done / totals.rounds if doing else None)

    def at_nodes(self, values: Values, nodes: Array) -> Array:
        """The losses of every round at a few of the nodes."""
        if self.experts is None:
            blocks = [block.losses for block in self.blocks(take(values, nodes))]
        else:
            blocks = [block.losses[:, nodes] for block in self.blocks(values)]
        return np.concatenate([np.empty((0, len(nodes))), *blocks])

    def row_losses(self, values: Values, loss: Loss) -> RowLosses:
        """The table of that loss, on its range, at these nodes."""
        table = _ClippedLosses(self.under(loss), values, loss.loss_range)
        return RowLosses(rows=self.rounds, at=table.at, by_span=table.by_span)


@dataclass(frozen=True, eq=False)
class _ClippedLosses:
    model: Evaluator
    values: Values
    loss_range: LossRange

    def _clipped(self, losses: Array) -> Array:
        if not self.loss_range:
            return losses
        low, high = self.loss_range
        return (np.clip(losses, low, high) - low) / (high - low)

    def at(self, nodes: Array) -> Array:
        return self._clipped(self.model.at_nodes(self.values, nodes))

    def by_span(self, nodes: Array) -> Spans:
        spans = self.model.at(take(self.values, nodes))
        columns = slice(None) if self.model.experts is None else nodes
        return lambda start, stop: self._clipped(spans(start, stop)[:, columns])
