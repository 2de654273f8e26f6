"""A prior, and a model that gives the losses of a block of rows at many parameter values."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.hierarchy import Hierarchy
from gposterior._core.loss import LossRange
from gposterior._core.parallel.workers import Parcel, Workers, spread
from gposterior._core.progress import report
from gposterior._core.types import Array, Spans, Values, count, describe, named, take
from gposterior._core.vectors.block import Block
from gposterior._core.vectors.gradient import Gradient
from gposterior._core.vectors.totals import Totals
from gposterior._files.registry import stored
from gposterior._models.outcomes import Outcomes

_NO_OUTCOMES = (
    "predict needs a PyMC or Bambi model, since a loss alone does not say how outcomes are "
    "distributed. Use expect, or log_predictive for rows that have their outcome."
)


class Prior(ABC):
    """A prior, as a density on unconstrained points."""

    dimensions: int
    columns: dict[str, slice]
    """Each variable's coordinates."""
    flat: Sequence[str] = ()
    """The variables whose prior is improper."""

    @property
    def discrete(self) -> Array:
        """Which coordinates are read only through their floor."""
        return np.zeros(self.dimensions, bool)

    has_hierarchy = False
    group_level: Sequence[str] = ()
    """The variables whose distribution other variables set, however that is written."""

    def hierarchy(self, point: Array) -> Hierarchy | None:
        """Its location-scale structure, made linear at the point."""
        return None

    def has_exact_draws(self) -> bool:
        """Whether `draw` follows the density, and that is normalised. Otherwise it only guides."""
        return True

    def diagnostics(self) -> list[Diagnostic]:
        return []

    def log_densities(self, values: Values) -> dict[str, Array]:
        """Each variable's log prior density, on its own scale, for an export."""
        return {}

    def top_level(self, values: Values) -> dict[str, Array]:
        """The total log density of each proper prior that no other variable sets."""
        return {
            name: x.reshape(len(x), -1).sum(axis=1)
            for name, x in self.log_densities(values).items()
            if name in self.columns and name not in (*self.group_level, *self.flat)
        }

    @abstractmethod
    def draw(self, size: int, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def evaluate(self, points: Array) -> tuple[Array, Values]:
        """The log prior density of each point, and the parameter values that it stands for."""


@stored("layout")
@dataclass(frozen=True, eq=False)
class Layout:
    """The names that results give to variables and axes."""

    dims: dict[str, list[str]]
    coords: dict[str, Any]
    derived: Sequence[str] = ()
    """The variables that the model computes from the free ones."""
    hidden: Sequence[str] = ()
    """Variables that are shown only if they are asked for by name."""
    plotted: Sequence[str] = ()
    """Derived variables that plots show beside the free ones."""
    last_dims: Sequence[str] = ()
    """The dims that an export puts after a variable's others, as the model's own sampler does."""


@contextmanager
def naming_class(label: Any) -> Iterator[None]:
    """Put the class into the message of any error."""
    try:
        yield
    except Exception as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        cause = str(error) if type(error) is kind else f"{type(error).__name__}: {error}"
        raise kind(f"Class {label!r}: {cause}") from error


class NoFloor(ValueError):
    """The density power loss of these rows has no proper posterior."""


class LossModel(ABC):
    identity: object = None
    """Shared by the copies of a model that have its losses."""
    experts: pd.Index | None = None
    """The labels of a table's columns."""
    rounds: int
    labels: pd.Index
    prior: Prior | None = None
    """None where the experts are a finite list."""
    no_rounds: str | None = None
    """Why the terms of the loss have no order, if they have none."""
    may_be_undefined = False
    is_compiled = False
    """Whether its losses are compiled code, which threads can run side by side."""
    workers: Workers | None = None
    """Where its losses are evaluated, if they are costly enough to be sent there."""
    earlier = 0
    """The rounds that a learner had played before these."""
    robustness: float | None = None
    """The β of its density power loss, if it has that in place of the problem's own."""
    block_cells = 2**17
    has_given_labels = False
    """Whether the labels are those of the user's frame, even if they only count the rows."""
    row_weights: Array | None = None
    """The factor on each row's log-likelihood, in a model that has such."""
    class_label: tuple[Any, ...] = ()
    """Its label, if it is one class of several."""

    @abstractmethod
    def losses(self, values: Values, start: int, stop: int) -> Array:
        """Rounds by nodes."""

    def at(self, values: Values) -> Spans:
        """`losses` at these values, with whatever does not depend on the rows done once."""
        return partial(self.losses, values)

    def under(self, robustness: float | None) -> "LossModel":
        """The same model with the density power loss, or for None with the problem's own."""
        if robustness:
            raise TypeError(
                "robustness needs a PyMC or Bambi model, since it integrates over the outcome. "
                "A Problem can have a robust loss of your own."
            )
        return self

    def natural_range(self) -> LossRange:
        """What the loss of a row cannot leave, if that is known."""
        return None

    def opening_rounds(self) -> int:
        """How many rounds to wait for the loss to have a floor. Raises `NoFloor` if none will
        do."""
        return 0

    @abstractmethod
    def with_rows(self, rows: Any) -> "LossModel":
        """The same loss on other data."""

    def with_data(self, data: Any) -> "LossModel":
        """The same loss on rows that `data` gave."""
        return self.with_rows(data)

    def for_scoring(self, rows: Any) -> "LossModel":
        """The loss of new rows that are not learned from, so they may have groups of their own."""
        return self.with_rows(rows)

    def column_names(self) -> list[str] | None:
        """The only keys that a dict of new rows may have, if others are refused."""
        return None

    def outcomes_of(self, rows: Any) -> Outcomes:
        """Of new rows, which need not have theirs."""
        raise TypeError(_NO_OUTCOMES)

    def own_outcomes(self) -> tuple[Outcomes, Array]:
        """Of its own rows, with the values that were observed."""
        raise TypeError(_NO_OUTCOMES)

    def counts(self) -> Array | None:
        """How many observations each row stands for, if its weights are whole numbers."""
        weights = self.row_weights
        return weights if weights is not None and (weights == np.round(weights)).all() else None

    def as_class(self, label: Any) -> "LossModel":
        twin = copy.copy(self)
        twin.class_label = (label,)
        return twin

    def blank(self) -> "LossModel":
        """The same parameters, before any rows."""
        twin = copy.copy(self)
        twin.rounds, twin.labels, twin.identity = 0, pd.RangeIndex(0), None
        return twin

    def listed(self) -> tuple[Values, int]:
        """The values of all the experts and their number, for a source that has finitely many."""
        assert self.prior
        return self.prior.evaluate(np.zeros((1, 0)))[1], 1

    def data(self) -> Any:
        """The rows, in the form that `with_data` takes."""
        return {}

    def observed(self) -> dict[str, Array]:
        return self.data()

    def constants(self) -> dict[str, Array]:
        """The data that are not observations, for an export."""
        return {}

    def layout(self) -> Layout:
        dims = {name: ["round"] for name in ("loss", *self.observed())}
        return Layout(dims, {"round": self.labels})

    def reported(self, values: Values) -> Values:
        """The free variables as the user knows them."""
        return values

    def from_reported(self, values: Values) -> Values:
        return values

    def undefined(self, values: Values) -> Array:
        """Which nodes have an infinite loss in place of NaN, if the model `may_be_undefined`."""
        return np.zeros(count(values), bool)

    def derived(self, values: Values, names: Sequence[str]) -> dict[str, Array]:
        """Some of the variables in `layout().derived`."""
        return {}

    def is_density(self, values: Values) -> bool:
        """Whether exp(-loss) is a density of the rows, at these few parameter values."""
        return False

    def gradient(self, raw: Array, own: Array, loss_range: LossRange) -> Gradient | None:
        """Of log prior - Σ raw × the problem's loss - Σ own × this model's loss on the range.

        The weights are for the first rows. None if the model has no gradient.
        """
        return None

    def why_no_gradient(self) -> str | None:
        """If the model is of a kind that should have one."""
        return None

    def for_call(self) -> "LossModel":
        """The model as it stands when a call begins."""
        return self

    def require_fit(self, values: Values) -> None:
        """Refuse nodes that are not of this problem's parameters."""
        assert self.prior
        wanted = self.prior.evaluate(np.zeros((1, self.prior.dimensions)))[1]
        want, have = ({k: v.shape[1:] for k, v in named(x).items()} for x in (wanted, values))
        if want != have or isinstance(wanted, dict) != isinstance(values, dict):
            raise ValueError(
                f"The nodes do not fit the problem. Its parameters and their shapes are {want}, "
                f"and the nodes have {have}."
            )

    def at_nodes(self, values: Values, nodes: Array) -> Array:
        """The losses of every round at a few of the nodes."""
        blocks = [block.losses for block in self.blocks(take(values, nodes))]
        return np.concatenate([np.empty((0, len(nodes))), *blocks])

    def pointwise(self, values: Values, nodes: Array) -> dict[str, Array]:
        """The terms of the log-likelihood at a few of the nodes, nodes first."""
        return {"loss": -self.at_nodes(values, nodes).T}

    def round_name(self, t: int) -> str:
        label = str(self.labels[t])
        return f"round {self.earlier + t + 1} (row {label if label.isdecimal() else repr(label)})"

    def node_name(self, values: Values, node: int) -> str:
        return describe(values, node)

    def naming(self) -> AbstractContextManager[None]:
        return naming_class(*self.class_label) if self.class_label else nullcontext()

    def require_rounds(self, what: str) -> None:
        if self.no_rounds:
            raise ValueError(f"{what} needs rounds, and this model has none: {self.no_rounds}")

    def block(self, values: Values, start: int, stop: int, spans: Spans | None = None) -> Block:
        """`spans` is `at(values)`, if that is at hand."""
        if self.workers and (parts := self.workers.parts(stop - start, count(values))):
            tasks = [(self.parcel(), take(values, x), start, stop) for x in parts]
            found = spread(self.workers.executor, LossModel.block, tasks)
            return Block.of(np.hstack([x.losses for x in found]))
        with self.naming():
            block = Block.of((spans or self.at(values))(start, stop))
            if invalid := block.first_invalid():
                t, node = invalid
                kind = "NaN" if math.isnan(block.losses[t, node]) else "-inf"
                raise ValueError(
                    f"The loss is {kind} in {self.round_name(start + t)} for "
                    f"{self.node_name(values, node)}. A loss must be a number or +inf."
                )
        return block

    def block_rows(self, nodes: int) -> int:
        return max(self.block_cells // nodes, 1)

    def blocks(
        self,
        values: Values,
        start: int = 0,
        stop: int | None = None,
        executor: Executor | None = None,
    ) -> Iterator[Block]:
        stop = self.rounds if stop is None else stop
        step = self.block_rows(count(values))
        spans = ((at, min(at + step, stop)) for at in range(start, stop, step))
        if executor is None:
            prepared = self.at(values) if start < stop else None
            return (self.block(values, *span, prepared) for span in spans)
        model, nodes = self.parcel(), Parcel(values)
        return spread(executor, LossModel.block, ((model, nodes, *span) for span in spans))

    def add_up(
        self, values: Values, totals: Totals, executor: Executor | None = None,
        doing: str | None = None,
    ) -> None:  # fmt: skip
        """Fill in the totals. With `doing`, the progress bar follows."""
        done = 0
        for block in self.blocks(values, 0, totals.rounds, executor):
            totals.add(done, block.losses)
            done += len(block.losses)
            report(doing, done / totals.rounds if doing else None)

    def on_workers(self, workers: Workers | None) -> "LossModel":
        if workers is self.workers:
            return self
        twin = copy.copy(self)
        twin.workers, twin._parcel = workers, self.parcel()
        return twin

    def parcel(self) -> Parcel:
        """One for each model, so that it travels to a worker once."""
        if "_parcel" not in self.__dict__:
            self._parcel = Parcel(self)
        return self._parcel

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in self.__dict__.items() if name not in ("_parcel", "workers")}
