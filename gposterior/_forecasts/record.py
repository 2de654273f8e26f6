"""The record of a combination of forecasts. docs/combining.md describes it as it is saved."""

from dataclasses import dataclass

import pandas as pd

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.lazy import Lazy
from gposterior._core.types import Array
from gposterior._forecasts.bound import Scored
from gposterior._forecasts.losses import Loss


@dataclass(frozen=True, eq=False)
class CombinationData:
    method: str
    is_custom: bool
    loss: Loss
    delay: int
    forgetting: float | str
    rows: pd.Index
    experts: pd.Index
    forecasts: Array
    outcomes: Array
    order: Array
    """Series s is the rows `order[edges[s]:edges[s + 1]]`."""
    edges: Array
    forecast: Array
    weights: Array
    reference: Array
    """The forecasts of the member that the bound starts from."""
    scored: Scored
    no_bound: str | None
    guarantee: Lazy[dict[str, Array]]
    convex: Lazy[Array]
    diagnostics: list[Diagnostic]

    @property
    def series(self) -> int:
        return len(self.edges) - 1
