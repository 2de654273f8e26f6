"""What a run holds. Field names are keys of saved files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.lazy import Lazy
from gposterior._core.types import Array
from gposterior._files.registry import stored
from gposterior._methods.strategy import Strategy
from gposterior._posteriors.record import PosteriorData


@stored("history")
@dataclass(frozen=True, eq=False, kw_only=True)
class History:
    """One entry for each round, but for the last three fields."""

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


@dataclass(frozen=True, eq=False, kw_only=True)
class RunData:
    """What one method paid in each round, and where it ended."""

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
