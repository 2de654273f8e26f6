"""A calibration's tables, with a row for each rate that was tried."""

import pandas as pd

from gposterior._core.types import VarNames
from gposterior._core.vectors.weights import effective_size
from gposterior._posteriors.calibration.record import CalibrationData
from gposterior._posteriors.tables import summary


def rate_table(data: CalibrationData) -> pd.DataFrame:
    table = data.criterion.to_frame("criterion")
    table["ess"] = [effective_size(data.posteriors[eta].log_weights) for eta in table.index]
    if not data.chosen.has_values:
        return table
    intervals = intervals_by_rate(data, data.var_names)
    intervals.columns = [f"{name} {statistic}" for name, statistic in intervals.columns]
    return table.join(intervals)


def intervals_by_rate(data: CalibrationData, var_names: VarNames) -> pd.DataFrame:
    """The columns have two levels: the parameter, and then `mean`, `lower` and `upper`."""
    rows = {}
    for eta in data.criterion.index:
        table = summary(data.posteriors[eta], var_names, data.prob)
        rows[eta] = table[["mean", "lower", "upper"]].stack()
    return pd.DataFrame(rows).T
