"""How a `Combination` prints: a title, the best rows of its table, and notes on reading them."""

import numpy as np
import pandas as pd

from gposterior._core.display import Display, column, number
from gposterior._forecasts import scores
from gposterior._forecasts.record import CombinationData

_PRINTED_EXPERTS = 8
_QUICK_CELLS = 200_000
_QUICK_SERIES = 20
"""Past either of these, the best convex combination is too slow to find for a print."""
_SCIENTIFIC_FROM = 1e7


def display(data: CombinationData) -> Display:
    with_convex = data.forecasts.size <= _QUICK_CELLS and data.series <= _QUICK_SERIES
    table = _best_rows(scores.table(data, with_convex), len(data.experts))
    measure = "rmse" if data.loss.name == "squared" else "loss"
    printed = pd.DataFrame({"rows": table["rows"], measure: column(table[measure])})
    for name in ["regret"] if data.no_bound else ["regret", "bound", "realised"]:
        printed[name] = _totals(table[name])
    printed.iloc[0, 2:] = ""  # The combination has no regret against itself.
    return Display(_title(data), printed, [" ".join(_notes(data, with_convex))])


def _best_rows(table: pd.DataFrame, experts: int) -> pd.DataFrame:
    """The combinations, which stand first, and the experts that give most regret for each row."""
    first_expert = len(table) - experts
    regret_per_row = (table["regret"] / table["rows"]).reset_index(drop=True).iloc[first_expert:]
    ranked = regret_per_row.sort_values(ascending=False, kind="stable").index
    return table.iloc[[*range(first_expert), *ranked[:_PRINTED_EXPERTS]]]


def _totals(values: pd.Series) -> pd.Series:
    if abs(values).max() >= _SCIENTIFIC_FROM:
        return values.map("{:.2e}".format)
    return values.map(number)


def _title(data: CombinationData) -> str:
    title = f"{data.method} on {len(data.experts):,} experts and {len(data.rows):,} rows"
    if data.series > 1:
        title += f" in {data.series:,} series"
    title += f", {data.loss}"
    if data.delay > 1:
        title += f", delay {data.delay:,}"
    if data.forgetting != "auto":
        title += f", forgetting {data.forgetting}"
    return title


def _notes(data: CombinationData, has_convex: bool) -> list[str]:
    notes = ["regret is the combination's total loss less the row's own: below 0, it did better."]
    if data.no_bound:
        notes.append(f"No bound: {data.no_bound}")
    else:
        notes.append(
            "bound is a guarantee for the weights that forget nothing, plus the realised "
            "difference between what was played and those weights."
        )
    if len(data.experts) > _PRINTED_EXPERTS:
        notes.append(f"These are the best {_PRINTED_EXPERTS} experts; the table has them all.")
    if not has_convex:
        notes.append("The table also has the best convex combination, which takes longer to find.")
    for values, lack in ((data.outcomes, "no outcome"), (data.forecast, "no expert's forecast")):
        if count := int(np.isnan(values).sum()):
            noun = "rows" if count > 1 else "row"
            notes.append(f"Not scored: {count:,} {noun} with {lack}.")
    if data.delay >= np.diff(data.edges).max():
        notes.append("No outcome came in time to be used, so the weights are equal.")
    return notes
