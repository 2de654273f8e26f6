"""How a `Combination` prints: a title, the best rows of its table, and notes on reading them."""

import math

import numpy as np
import pandas as pd

from gposterior._core.display import Display, column, number
from gposterior._forecasts.record import CombinationData
from gposterior._forecasts.scoring import summary

_PRINTED_EXPERTS = 8
_QUICK_CELLS = 200_000
_QUICK_SERIES = 20
"""Past either of these, the best convex combination is too slow to find for a print."""
_SCIENTIFIC_FROM = 1e7
_SIGNIFICANCE = 0.05


def display(data: CombinationData) -> Display:
    with_convex = data.forecasts.size <= _QUICK_CELLS and data.series <= _QUICK_SERIES
    table = summary.table(data, summary.summarise(data, with_convex))
    table = table.iloc[: len(table) - len(data.experts) + _PRINTED_EXPERTS]
    measure = next(name for name in ("rmse", "wis", "loss") if name in table)
    printed = pd.DataFrame({"rows": table["rows"], measure: column(table[measure])})
    printed["relative"] = table["relative"].map(_ratio)
    coverages = [name for name in table if name.startswith("coverage")]
    usual = [name for name in ("coverage_50", "coverage_95") if name in coverages]
    for name in usual or coverages[-1:]:
        printed[name] = table[name].map("{:.2f}".format).replace("nan", "NaN")

    notes = [_verdict(data, table["relative"].iloc[0], table["p_value"].iloc[0])]
    # Totals over series, horizons and levels say little at a glance.
    if not data.is_pooled:
        for name in ["regret"] if data.no_bound else ["regret", "bound", "realised"]:
            printed[name] = ["", *_totals(table[name].iloc[1:])]  # It has none against itself.
        notes += _regret_notes(data)
    notes += _notes(data, with_convex)
    return Display(_title(data), printed, [" ".join(notes), *data.reading])


def _ratio(x: float) -> str:
    return f"{x:.3f}" if x < 100 else number(x)


def _totals(values: pd.Series) -> pd.Series:
    if abs(values).max() >= _SCIENTIFIC_FROM:
        return values.map("{:.2e}".format)
    return values.map(number)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _title(data: CombinationData) -> str:
    title = f"{data.method} on {len(data.experts):,} experts and {len(data.rows):,} rows"
    if data.is_pooled:
        title = f"weighted median and {title}"
    if data.series > 1:
        title += f" in {data.series:,} series"
    title += f", {data.loss}"
    if data.levels is not None:
        title += f" at {_counted(len(np.unique(data.levels)), 'level')}"
    if data.delay > 1:
        title += f", delay {data.delay:,}"
    if data.forgetting != "auto":
        title += f", forgetting {data.forgetting}"
    return title


def _verdict(data: CombinationData, relative: float, p_value: float) -> str:
    measure = "rmse" if data.loss.name == "squared" else "loss"
    meaning = f"relative is the {measure} over the median's on the same rows"
    meaning += ", as a geometric mean over the series." if data.series > 1 else "."
    if not math.isfinite(relative) or math.isclose(relative, 1):
        return meaning
    gap = "gain on" if relative < 1 else "loss to"
    if math.isnan(p_value):
        return f"{meaning} The combination's {gap} the median cannot be tested on these rows."
    judgement = "is beyond chance" if p_value < _SIGNIFICANCE else "may be chance"
    shown = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    return f"{meaning} The combination's {gap} the median {judgement} ({shown})."


def _regret_notes(data: CombinationData) -> list[str]:
    regret = "regret is the combination's total loss less the row's own: below 0, it did better."
    if data.no_bound:
        return [regret, f"No bound: {data.no_bound}"]
    bound = (
        "bound is a guarantee for the weights that forget nothing, plus the realised difference "
        "between what was played and those weights."
    )
    return [regret, bound]


def _notes(data: CombinationData, has_convex: bool) -> list[str]:
    notes = []
    if len(data.experts) > _PRINTED_EXPERTS:
        notes.append(f"These are the best {_PRINTED_EXPERTS} experts; the table has them all.")
    if not has_convex:
        notes.append("The table also has the best convex combination, which takes longer to find.")
    if len(data.wild):
        notes.append(f"Given no weight: {_counted(len(data.wild), 'forecast')} far from the rest.")
    for values, lack in ((data.outcomes, "no outcome"), (data.forecast, "no expert's forecast")):
        if count := int(np.isnan(values).sum()):
            notes.append(f"Not scored: {_counted(count, 'row')} with {lack}.")
    if not data.has_learned:
        notes.append("No outcome came in time to be used, so the experts count equally.")
    return notes
