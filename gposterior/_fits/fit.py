"""A fitted posterior, as the sandwich and the report's checks see it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from gposterior._core.rows import Rows
from gposterior._core.types import Array, Spans, Values, named, take
from gposterior._core.units import RowLosses
from gposterior._core.vectors.weights import thinned
from gposterior._fits.clusters import Clusters
from gposterior._fits.residuals import Residuals

DRAWS = 8000
"""A fit with more is thinned to about so many."""
BATCHES = 16
_MANY_ROWS = 500
"""Past this half the draws will do, since the noise of single rows cancels."""


class Missing(NamedTuple):
    """Why a fit lacks a part, or why a check does not apply to it. It is a whole sentence."""

    reason: str


class Quantities(Protocol):
    """The scalars that are to be reported: parameters, and functions of them."""

    @property
    def are_chosen(self) -> bool:
        """Whether the user named them."""

    def at(self, values: Values) -> dict[str, Array]:
        """Each of them at some parameter values, under its label."""

    def summary(self, prob: float) -> pd.DataFrame:
        """Each one's posterior `mean`, `sd`, `lower` and `upper`."""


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


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample:
    """Weighted draws of a posterior in which each row's loss has a factor: 0 if it is left out."""

    values: Values
    weights: Array
    losses: Spans
    """Rows by these draws, without the factors."""
    factors: Array
    batches: Array
    """The rising number of each draw's batch. Batches are about independent of each other."""
    total_slope: float = 1.0
    """1 for exponential weights. Other methods respond to a loss more or less strongly."""


class Outcome(NamedTuple):
    observed: Array
    find_predictors: Callable[[], pd.DataFrame]


class Rival(NamedTuple):
    """Another method's posterior."""

    title: str
    call: str
    """What a user types to get it."""
    fit: "Fit"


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
    batches: Array | None = None
    """Which batch each draw is in. None if all draws are independent."""
    is_exact: bool = False
    """Whether the draws are a finite set or a grid, which has no Monte Carlo error."""
    is_trace: bool = False
    """Whether the draws are all that there is, so that a hierarchy's groups cannot be found."""
    derived: Collection[str] = ()
    """The values that are no parameters, but what a trace computed from those."""
    is_density: bool = False
    """Whether exp(-loss) is a density of the rows."""

    clusters: Sequence[Clusters] = ()
    """Which rows depend on each other, in up to two ways, if the user said."""
    time: Clusters | bool | None = None
    """Each row's time, or whether the rows are a series. None leaves that to a test."""

    log_prior: LogPrior | Missing = Missing("The prior has no density to scale.")
    default_priors: Collection[str] = ()
    """The variables whose prior a library chose, and not the user."""
    find_positive: Callable[[], Collection[str]] = tuple
    """The variables that the prior keeps above 0."""
    find_groups: Callable[[Sequence[Array]], list[Groups]] = lambda clusters: []
    """A hierarchy's groups, joined with the clusters: in one way, or in two if they cross."""
    find_residuals: Callable[[], Residuals | Missing] = lambda: Missing("There are no outcomes.")
    find_outcome: Callable[[], Outcome | None] = lambda: None
    losses_at: Callable[[Values], Spans] | None = None
    """The rows' losses at any other values."""
    quick_refit: Callable[[Array, int], Sample | None] = lambda factors, size: None
    """So many of these draws, moved to where the posterior with those factors is. Two calls share
    their Monte Carlo error. None if that fails."""
    full_refit: Callable[[Array], Sample | None] = lambda factors: None
    """A new run of the sampler."""
    row_shares: Callable[[Array], Array | None] = lambda columns: None
    """Each row's share of the precision of some columns of `sample`, from the loss's derivatives.
    Without these the shares come from the draws, with noise that grows with the parameters."""
    robust: Rival | Missing = Missing("There is no robust posterior.")

    known: dict[object, Any] = field(default_factory=dict)
    """What calls and checks share. A key must name all that a copy of the fit may change."""

    @cached_property
    def weights(self) -> Array:
        return np.exp(self.log_weights)

    @cached_property
    def residuals(self) -> Residuals | Missing:
        return self.find_residuals()

    @cached_property
    def sample(self) -> Sample:
        """The draws that covariances are taken over."""
        if self.is_exact:
            return self.thinned(len(self.weights))
        return self.thinned(DRAWS if len(self.rows) <= _MANY_ROWS else DRAWS // 2)

    def thinned(self, size: int) -> Sample:
        slopes = self.weights if self.slopes is None else self.slopes
        if size >= len(slopes):
            draws = np.flatnonzero(slopes)
            weights = slopes[draws] / slopes.sum()
        else:
            draws, weights = thinned(slopes, size)
        batches = np.arange(len(draws)) % BATCHES if self.batches is None else self.batches[draws]
        order = np.argsort(batches, kind="stable")
        return Sample(
            values=take(self.values, draws[order]),
            weights=weights[order],
            losses=self.losses.by_span(draws[order]),
            factors=np.ones(len(self.rows)),
            batches=batches[order],
            total_slope=slopes.sum(),
        )

    def parameters(self, sample: Sample, groups: Groups | None = None) -> Array:
        """Draws by the entries of the free variables, without the effects of those groups."""
        draws = len(sample.weights)
        left_out = {*self.derived, *(groups.effects if groups else ())}
        arrays = [x for name, x in named(sample.values).items() if name not in left_out]
        entries = np.hstack([np.empty((draws, 0)), *(x.reshape(draws, -1) for x in arrays)])
        return entries[:, np.ptp(entries, axis=0) > 0]

    def columns(self, values: Values) -> Array:
        """Draws by quantities."""
        if values is not self.sample.values:
            return self._columns(values)
        return self.sample_columns

    @cached_property
    def sample_columns(self) -> Array:
        return self._columns(self.sample.values)

    def _columns(self, values: Values) -> Array:
        return np.array(list(self.quantities.at(values).values()), float).T
