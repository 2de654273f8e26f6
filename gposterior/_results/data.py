"""What each result holds. Field names are keys of saved files: see docs/format.md."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gposterior._base.diagnostics import Diagnostic
from gposterior._base.lazy import Lazy
from gposterior._base.types import Array, Values, frozen
from gposterior._models.base import Layout, LossModel
from gposterior._nodes.nodeset import NodeSet
from gposterior._online.strategy import Strategy


@dataclass(frozen=True, eq=False)
class WeightedDraws:
    """The nodes that carry a posterior's weight, and some variables at them."""

    nodes: Array
    weights: Array
    variables: dict[str, Array]


@dataclass(frozen=True, eq=False)
class PosteriorData:
    nodes: NodeSet
    strategy: Strategy
    rounds: int
    log_weights: Array
    totals: Array
    """Each node's total loss, on the strategy's range."""
    eta: float
    log_evidence: float
    inverse_temperature: float
    """The rate on the raw loss at which exponential weights are most like these."""
    finite: bool
    """Whether the nodes are the experts themselves, not a rule for integrating."""
    experts: pd.Index | None
    """The nodes' labels, for a table."""
    has_values: bool
    """False where experts are known only by their labels."""
    layout: Layout
    diagnostics: Sequence[Diagnostic]
    """Those that the weights alone would not show."""
    notes: Sequence[str] = ()
    is_live: bool = False
    """It is a learner's, so its rows are not the problem's."""
    model: LossModel | None = None
    model_with_rows: Lazy[LossModel] | None = None
    """A learner's rows, which are joined only if an export needs them."""
    reported: Values | None = None
    derived: WeightedDraws | None = None
    """These two stand in for the model in a saved file."""
    class_log_prior: float = 0.0
    """If it is one class of a selection. NaN where the sum of the classes' masses is unknown."""

    @cached_property
    def weights(self) -> Array:
        return frozen(np.exp(self.log_weights))

    def require_model(self, what: str) -> LossModel:
        if self.model is None:
            raise ValueError(
                f"{what} needs the model, which a saved result does not hold. Give it again: "
                "gpo.load(path, problem=...)."
            )
        return self.model


@dataclass(frozen=True, eq=False)
class History:
    """One entry for each round."""

    log_scores: Array
    bayes_log_scores: Array
    bayes_losses: Array
    comparator: Array
    """The loss under the terminal Bayesian posterior."""
    eta: Array
    ess: Array
    sampled_ess: Array
    """The effective size, where nodes with exact masses count as free of error."""
    clipped: Array
    variances: Array
    """Of the loss, under the weights."""
    class_weights: Array
    bound_rounds: Array
    bounds: Array
    """Against the terminal Bayesian posterior, after each of `bound_rounds`."""
    deviations: Array
    """Each replicate's part in the error of the total loss."""


@dataclass(frozen=True, eq=False)
class RunData:
    posterior: PosteriorData
    scoring: Strategy
    """Its range is the one that the losses are in."""
    labels: pd.Index
    losses: Array
    totals: Array
    """Each node's total loss, on the scoring range."""
    bayes: Array | None
    """The log weights of the terminal Bayesian posterior, if there is one."""
    state: dict[str, Any]
    """What the player carried after the last round, which is all that a bound needs."""
    history: Lazy[History]
    is_density: Lazy[bool]
    """Whether exp(-loss) is a density, so that log scores mean something."""
    diagnostics: Sequence[Diagnostic] = ()
    notes: Sequence[str] = ()
    bounds: dict[str, tuple[float, str]] | None = None
    """In a saved file, those against "best", "bayes" and the prior: a user's f is not stored."""


@dataclass(frozen=True, eq=False)
class CalibrationData:
    by: str
    criterion: pd.Series
    posteriors: dict[float, PosteriorData]
    eta: float
    var_names: Any
    prob: float
    diagnostics: Sequence[Diagnostic]
    eta_error: float = math.nan


@dataclass(frozen=True, eq=False)
class SelectionPath:
    run: RunData
    regrets: Array
    """For each class: the regret against it, the error of that, and its bound."""


@dataclass(frozen=True, eq=False)
class SelectionData:
    strategy: Strategy
    prior: pd.Series
    log_shares: Array
    classes: Sequence[PosteriorData | None]
    """None for a class with no weight."""
    has_evidence: bool
    unvisited: float
    path: Lazy[SelectionPath] | None
    no_rounds: str | None
    """Why there is no path, if there is none."""
    diagnostics: Sequence[Diagnostic]
    notes: Sequence[str]


@dataclass(frozen=True, eq=False)
class ReportData:
    checks: pd.DataFrame
    """The `kind`, `outcome` and `text` of each."""
    table: pd.DataFrame
    posteriors: dict[str, PosteriorData]
    runs: dict[str, RunData]
    influence: pd.DataFrame | None = None
    """Units by the parameters that are plotted, in posterior sds."""
    unit_name: str = "rows"
    drift: pd.DataFrame | None = None
    drift_limit: float = math.nan
