"""Simulated tables in the layouts in which forecasts are published."""

import itertools
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import gposterior as gpo

LEVELS = (0.1, 0.25, 0.5, 0.75, 0.9)
WEEKS = pd.date_range("2024-01-06", periods=400, freq="7D")


def backtest(series=3, issues=14, horizons=(1, 2, 3), seed=0, sds=(0.5, 1, 1.5, 2)):
    """Of statsforecast's form. The series differ in size, and experts' errors are independent."""
    rng = np.random.default_rng(seed)
    truth = 50 + rng.normal(size=(series, len(WEEKS))).cumsum(axis=1) / 3
    cells = itertools.product(range(series), range(5, 5 + issues), horizons)
    s, issue, horizon = np.array(list(cells)).T
    size = 10.0 ** (s % 3)
    y = truth[s, issue + horizon]
    table = pd.DataFrame(
        {"unique_id": [f"s{x:02}" for x in s], "ds": WEEKS[issue + horizon], "cutoff": WEEKS[issue]}
    )
    table["y"] = size * y
    for name, sd in zip("abcdefgh", sds, strict=False):
        table[name] = size * (y + rng.normal(0, sd, len(y)))
    return table


def hub(series=3, issues=12, horizons=(0, 1, 2), seed=0, levels=LEVELS, missing=0.1):
    """Of hubverse's form. Teams skip some forecasts, and differ in how wide their quantiles are."""
    rng = np.random.default_rng(seed)
    wide = backtest(series, issues, horizons, seed)
    wide.columns = ["location", "target_end_date", "reference_date", "observation", *"abcd"]
    table = wide.melt(list(wide.columns[:4]), var_name="model_id")
    table = table[rng.random(len(table)) >= missing]
    table = table.merge(pd.DataFrame({"output_type_id": levels}), how="cross")
    widths = table["model_id"].map({"a": 0.01, "b": 0.005, "c": 0.04, "d": 0.03})
    table["value"] *= 1 + widths * stats.norm.ppf(table["output_type_id"])
    horizon = (table["target_end_date"] - table["reference_date"]).dt.days // 7
    return table.assign(horizon=horizon, target="cases", output_type="quantile")


def outcomes_of(table):
    keys = ["location", "target_end_date"]
    return table[[*keys, "observation"]].drop_duplicates(keys).reset_index(drop=True)


def quietly(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=gpo.ReliabilityWarning):
        return gpo.combine(*arguments, **options)


def said(result):
    return " ".join(repr(result).split())
