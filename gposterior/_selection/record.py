"""What a selection holds. Field names are keys of saved files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.lazy import Lazy
from gposterior._core.types import Array
from gposterior._files.registry import stored
from gposterior._methods.strategy import Strategy
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.reliability import is_unmixed, of_posterior
from gposterior._posteriors.runs.record import RunData


@stored("path")
@dataclass(frozen=True, eq=False)
class SelectionPath:
    run: RunData
    regrets: Array
    """For each class: the regret against it, the error of that, and its bound."""


@stored("selection")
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


_WORTH_CHECKING = 0.01
"""The probability of a class."""


def of_selection(data: SelectionData) -> list[Diagnostic]:
    found = list(data.diagnostics)
    for label, share, own in zip(
        data.prior.index, np.exp(data.log_shares), data.classes, strict=True
    ):
        if own and (share > _WORTH_CHECKING or (share and is_unmixed(own.nodes))):
            found += [
                replace(x, reason=f"In class {label!r}: {x.reason}")
                for x in of_posterior(own)
                if x not in data.diagnostics
            ]
    return found
