"""A fitted posterior, as the sandwich and the report's checks see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from gposterior._core.rows import Rows
from gposterior._core.types import Array, Values, VarNames
from gposterior._core.units import RowLosses
from gposterior._fits.clusters import Clusters


class Missing(NamedTuple):
    """Why a fit lacks a part, or why a check does not apply to it. It is a whole sentence."""

    reason: str


class Quantities(Protocol):
    """The scalars that can be reported: the parameters, and what is derived from them."""

    def usual(self) -> list[str]:
        """The variables to report if none are asked for."""

    def at(self, values: Values, var_names: VarNames) -> dict[str, Array]:
        """Each entry of those variables at some parameter values, under its label."""

    def moments(self, var_names: VarNames) -> tuple[Array, Array]:
        """Each entry's posterior mean and sd."""


class LogPrior(Protocol):
    def log_densities(self, values: Values) -> dict[str, Array]:
        """Of each variable, with the draws first."""

    def top_level(self, values: Values) -> dict[str, Array]:
        """The total of each proper prior that no other variable sets."""


class Groups(NamedTuple):
    """The number of the group that each thing belongs to, or -1 if that group has no rows."""

    rows: Array
    """For each row of the data."""
    effects: dict[str, Array]
    """For each entry of each variable of effects."""
    prior_terms: dict[str, Array]
    """For each entry of each term of the log prior that can belong to a group."""


class Refit(NamedTuple):
    """Another method's posterior on the same draws."""

    title: str
    call: str
    """What a user types to get it."""
    fit: "Fit"


class Rival(NamedTuple):
    """Another method, and how it predicted each row from those before it."""

    title: str
    call: str
    gain: float
    """Its log score less this fit's."""
    gain_error: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    values: Values
    """The free variables, with the draws first."""
    log_weights: Array
    """Their exponentials sum to 1."""
    quantities: Quantities
    rows: Rows
    losses: RowLosses
    rate: float = 1.0
    """The learning rate η on those losses."""
    slopes: Array | None = None
    """How fast each weight grows as its -η × loss does. None where that is the weight itself."""
    replicates: Array | None = None
    """Which independent replicate each draw is from. None if all draws are independent."""
    is_exact: bool = False
    """Whether the draws are a finite set or a grid, which has no Monte Carlo error."""

    var_names: VarNames = None
    """What the user wants reported."""
    clusters: Clusters | None = None
    """Which rows depend on each other, if the user said."""

    log_prior: LogPrior | Missing = Missing("The prior has no density to scale.")
    find_groups: Callable[[Array | None], Groups | None] = lambda clusters: None
    """A hierarchy's groups, merged with any clusters that they share a row with."""
    robust: Refit | Missing = Missing("There is no robust posterior.")
    rivals: Sequence[Rival] | Missing = Missing("No other method was played.")

    @cached_property
    def weights(self) -> Array:
        return np.exp(self.log_weights)

    @cached_property
    def reported(self) -> VarNames:
        return self.var_names or self.quantities.usual()
