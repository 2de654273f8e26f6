"""What a calibration holds. Field names are keys of saved files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.types import VarNames
from gposterior._files.registry import stored
from gposterior._posteriors.record import PosteriorData


@stored("calibration")
@dataclass(frozen=True, eq=False, kw_only=True)
class CalibrationData:
    by: str
    """The name of the criterion."""
    criterion: pd.Series
    """Its value at each rate that was tried, in rising order of the rates."""
    posteriors: dict[float, PosteriorData]
    """At each of those rates."""
    eta: float
    var_names: VarNames
    prob: float
    diagnostics: Sequence[Diagnostic]
    """Of the search. The posteriors have their own."""
    eta_error: float = math.nan

    @property
    def chosen(self) -> PosteriorData:
        return self.posteriors[self.eta]
