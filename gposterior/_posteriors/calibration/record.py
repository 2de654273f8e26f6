"""What a calibration holds. Field names are keys of saved files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.types import VarNames
from gposterior._files.registry import stored
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.reliability import of_posterior
from gposterior._posteriors.tables import summary


@stored("calibration")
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


def of_calibration(data: CalibrationData) -> list[Diagnostic]:
    return [*data.diagnostics, *of_posterior(data.posteriors[data.eta])]


def intervals_by_rate(data: CalibrationData, var_names: VarNames) -> pd.DataFrame:
    rows = {
        eta: summary(data.posteriors[eta], var_names, data.prob)[["mean", "lower", "upper"]].stack()
        for eta in data.criterion.index
    }
    return pd.DataFrame(rows).T
