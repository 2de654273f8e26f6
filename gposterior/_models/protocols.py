"""What a source of losses must have, and what more it may have.

A source inherits from none of these. It needs `Losses`, and either `HasPrior` or `HasExperts`. Each
further protocol that it meets turns on one more ability, or makes something faster.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from gposterior._core.lanes.gradient import Gradient
from gposterior._core.loss import LossRange
from gposterior._core.rows import Rows
from gposterior._core.types import Array, Spans, Values
from gposterior._core.vectors.totals import Totals
from gposterior._files.registry import stored
from gposterior._models.prior import Prior


@runtime_checkable
class Losses(Protocol):
    @property
    def rows(self) -> Rows: ...

    def losses(self, values: Values, start: int, stop: int) -> Array:
        """A span of the rows by the nodes. +inf rules a node out."""


@runtime_checkable
class HasPrior(Protocol):
    """Its nodes are values of parameters."""

    @property
    def prior(self) -> Prior: ...


@runtime_checkable
class HasExperts(Protocol):
    """Its nodes are a finite list, and `losses` gives all of them whatever the values are."""

    @property
    def experts(self) -> pd.Index: ...


@runtime_checkable
class SizesBlocks(Protocol):
    def block_rows(self, nodes: int) -> int:
        """How many rows to evaluate in one call."""


@runtime_checkable
class Compiles(Protocol):
    """It has faster ways than one call of `losses` after another."""

    @property
    def is_compiled(self) -> bool:
        """Whether threads can run it side by side."""

    def at(self, values: Values) -> Spans:
        """`losses` at these values, with whatever does not depend on the rows done once."""

    def add_up(self, values: Values, totals: Totals, doing: str | None) -> bool:
        """Fill in the totals without storing any block. False if it cannot."""

    def for_brief_use(self) -> Losses:
        """The same losses, for a job so short that less is worth compiling."""


@runtime_checkable
class HasGradient(Protocol):
    def gradient(self, raw: Array, own: Array, loss_range: LossRange) -> Gradient | None:
        """Of log prior - Σ raw × the problem's loss - Σ own × this source's loss on the range.

        The weights are for the first rows. None if it could not be compiled.
        """

    def why_no_gradient(self) -> str | None:
        """If one was asked for, and could not be compiled."""


@runtime_checkable
class MayBeUndefined(Protocol):
    def undefined(self, values: Values) -> Array:
        """Which nodes have an infinite loss in place of NaN."""


@runtime_checkable
class MayBeDensity(Protocol):
    def is_density(self, values: Values) -> bool:
        """Whether exp(-loss) is a density of the rows, at these few parameter values."""


class NoFloor(ValueError):
    """The density power loss of these rows has no proper posterior."""


@runtime_checkable
class PowerLosses(Losses, Protocol):
    """A density power loss."""

    def natural_range(self) -> LossRange:
        """What the loss of a row cannot leave, if that is known."""

    def opening_rounds(self) -> int:
        """How many rounds to wait until the loss has a floor. Raises `NoFloor` if none will do."""


@runtime_checkable
class HasPowerLoss(Protocol):
    def power_loss(self, beta: float) -> PowerLosses: ...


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


@runtime_checkable
class NamesVariables(Protocol):
    def layout(self) -> Layout: ...

    def reported(self, values: Values) -> Values:
        """The free variables as the user knows them."""

    def derived(self, values: Values, names: Sequence[str]) -> dict[str, Array]:
        """Some of the variables in `layout().derived`."""


@runtime_checkable
class HasObservations(Protocol):
    def observed(self) -> dict[str, Array]: ...


@runtime_checkable
class HasLikelihood(Protocol):
    """It tells its observations from its other data, and has a term for each observed variable."""

    def constants(self) -> dict[str, Array]:
        """The data that are not observations."""

    def log_likelihood(self, values: Values) -> dict[str, Array]:
        """Each term, with the nodes first."""


@runtime_checkable
class TakesRows(Protocol):
    def with_rows(self, rows: Any) -> Losses:
        """The same loss on a user's new rows."""


@runtime_checkable
class KeepsData(Protocol):
    """What a learner needs: it gathers the data of new rows, and later asks for their losses."""

    def data(self) -> Any:
        """An array, a frame or a dict of arrays, with the rows first."""

    def with_data(self, data: Any) -> Losses: ...

    def blank(self) -> Losses:
        """The same parameters, before any rows."""


class Simulated(NamedTuple):
    draws: Array
    """Rows by nodes."""
    means: Array
    """Of each draw's distribution, or the draws again where there is no formula for it."""
    tail_index: float
    """The order from which moments do not exist."""


class Outcomes(Protocol):
    """The distribution of the outcomes of some rows."""

    @property
    def labels(self) -> pd.Index:
        """Of the rows."""

    @property
    def categories(self) -> pd.Index | None:
        """None where the outcome is a number."""

    @property
    def is_integer(self) -> bool: ...

    def simulate(
        self, values: Values, rows: range, size: int, rng: np.random.Generator
    ) -> Simulated:
        """One outcome of each row at each of the `size` nodes."""

    def probabilities(
        self, values: Values, rows: range, size: int, rng: np.random.Generator
    ) -> Array:
        """Rows by categories, averaged over the `size` nodes."""

    def allows(self, values: Values, outcomes: Array) -> Array:
        """For each row, whether any of the nodes could give that outcome."""


@runtime_checkable
class Predicts(Protocol):
    def column_names(self) -> list[str] | None:
        """The only keys that a dict of new rows may have, if others are refused."""

    def for_scoring(self, rows: Any) -> Losses:
        """The loss of new rows that are not learned from, so they may have groups of their own."""

    def outcomes_of(self, rows: Any) -> Outcomes:
        """Of new rows, which need not have theirs."""

    def own_outcomes(self) -> tuple[Outcomes, Array]:
        """Of its own rows, with the values that were observed."""
