"""The records behind a `Combination` and a `Combiner`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import pandas as pd

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.lazy import Lazy
from gposterior._core.types import Array
from gposterior._forecasts.bound import Guarantee, ScoredRows
from gposterior._forecasts.ensemble import Ensemble
from gposterior._forecasts.kernels import EnsembleState
from gposterior._forecasts.ledger import Ledger
from gposterior._forecasts.losses import ForecastLoss

Newcomers: TypeAlias = Mapping[int, tuple[float, ...]]
"""Experts that joined and have not yet missed, with the outcomes that they gave exactly."""


@dataclass(frozen=True, eq=False)
class CombinationData:
    """The names of the fields are the keys of a saved file: see docs/combining.md."""

    method: str
    is_custom: bool
    """Whether the method was a user's Regularizer, which is not kept."""
    loss: ForecastLoss
    delay: int
    forgetting: float | str
    rows: pd.Index
    experts: pd.Index
    forecasts: Array
    """The experts', rows by experts."""
    outcomes: Array
    order: Array
    """Series s is the rows `order[edges[s]:edges[s + 1]]`."""
    edges: Array
    forecast: Array
    """The combination's."""
    weights: Array
    reference: Array
    """The forecasts of the member that the bound starts from."""
    scored: ScoredRows
    no_bound: str | None
    """Why there is no bound, if there is none."""
    guarantee: Lazy[Guarantee]
    convex: Lazy[Array]
    """The best fixed weights in hindsight, series by experts."""
    diagnostics: list[Diagnostic]

    @property
    def series(self) -> int:
        return len(self.edges) - 1


class CombinerData(NamedTuple):
    """All that a `Combiner` knows. No part of it is ever changed in place."""

    ensemble: Ensemble
    experts: pd.Index
    state: EnsembleState
    ledger: Ledger
    newcomers: Newcomers = {}
