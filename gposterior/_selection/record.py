"""What a selection holds. Field names are keys of saved files."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.lazy import Lazy
from gposterior._core.types import Array
from gposterior._files.registry import stored
from gposterior._methods.strategy import Strategy
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.runs.record import RunData


@stored("path")
@dataclass(frozen=True, eq=False, kw_only=True)
class SelectionPath:
    run: RunData
    regrets: Array
    """For each class: the regret against it, the error of that, and its bound."""


@stored("selection")
@dataclass(frozen=True, eq=False, kw_only=True)
class SelectionData:
    strategy: Strategy
    prior: pd.Series
    """The mass of each class among those that were visited, by its label."""
    log_shares: Array
    """The log probability of each class."""
    classes: Sequence[PosteriorData | None]
    """The posterior within each class, or None if the class has no weight."""
    has_evidence: bool
    """Whether the method has a log evidence."""
    unvisited: float
    """The prior mass of the classes that were not visited."""
    path: Lazy[SelectionPath] | None
    no_rounds: str | None
    """Why there is no path, if there is none."""
    diagnostics: Sequence[Diagnostic]
    notes: Sequence[str]

    @property
    def shares(self) -> Array:
        return np.exp(self.log_shares)
