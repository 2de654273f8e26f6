"""The tables of a combination: one for all its rows, and one for each series."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.types import Array
from gposterior._forecasts.record import CombinationData
from gposterior._forecasts.scoring import comparators, intervals
from gposterior._forecasts.scoring.comparators import COMBINED, CONVEX, MEAN, MEDIAN
from gposterior._forecasts.scoring.gain import Gain, gain
from gposterior._forecasts.scoring.scores import Score, score

_ENOUGH_ISSUES = 10
"""An expert with fewer, and with under half of the table's, may only have been lucky."""


class Summary(NamedTuple):
    """Figures by series and comparator."""

    names: pd.Index
    score: Score
    gain: Gain
    coverage: dict[str, Array]
    order: Array
    """Of the comparators: the combinations, and then the experts from the best down."""


def summarise(data: CombinationData, with_convex: bool = True) -> Summary:
    baselines = [MEAN, CONVEX, MEDIAN] if with_convex else [MEAN, MEDIAN]
    baselines = [comparators.row_name(data, name) for name in baselines]
    blocks = itertools.chain(
        [comparators.combined(data)],
        (comparators.named(data, name) for name in baselines),
        comparators.every_expert(data),
    )
    central = intervals.central_intervals(data)
    scores = []
    gains = []
    counts: dict[str, list[Array]] = {interval.name: [] for interval in central}
    for block in blocks:
        scores.append(score(data, block))
        gains.append(gain(data, block.forecasts))
        for interval in central:
            counts[interval.name].append(intervals.coverage(data, interval, block.forecasts))

    names = [comparators.row_name(data, COMBINED), *baselines, *data.experts.tolist()]
    all_gains = Gain(*map(np.hstack, zip(*gains, strict=True)))
    return Summary(
        names=pd.Index(names, tupleize_cols=False),
        score=Score.side_by_side(scores),
        gain=all_gains,
        coverage={name: np.concatenate(parts, axis=2) for name, parts in counts.items()},
        order=_ranked(all_gains, first_expert=1 + len(baselines)),
    )


def _ranked(gains: Gain, first_expert: int) -> Array:
    has_few = gains.issues < min(_ENOUGH_ISSUES, gains.issues[0] / 2)
    experts = np.lexsort([gains.relative[first_expert:], has_few[first_expert:]])
    return np.append(np.arange(first_expert), first_expert + experts)


def _columns(
    data: CombinationData, totals: Score, gains: dict[str, Array], coverage: dict[str, Array]
) -> dict[str, Array]:
    """The last axis of each array is that of the comparators."""
    with np.errstate(invalid="ignore"):
        loss = totals.loss / totals.rows
        covered = {name: hits / total for name, (hits, total) in coverage.items()}
    columns = {"rows": totals.rows.astype(int), "loss": loss}
    if data.loss.name == "squared":
        columns["rmse"] = np.sqrt(loss)
    if intervals.has_interval_score(data):
        columns["wis"] = 2 * loss

    bounds = {"bound": totals.bound(), "guaranteed": totals.guaranteed, "realised": totals.realised}
    # The combination has no bound against itself.
    is_bounded = (np.arange(loss.shape[-1]) > 0) & (data.no_bound is None)
    bounds = {name: np.where(is_bounded, values, math.nan) for name, values in bounds.items()}
    return columns | {"regret": totals.regret} | bounds | gains | covered


def table(data: CombinationData, summary: Summary) -> pd.DataFrame:
    """What `Combination.table` describes."""
    gains = {"relative": summary.gain.relative, "p_value": summary.gain.p_value}
    coverage = {name: counts.sum(axis=1) for name, counts in summary.coverage.items()}
    columns = _columns(data, summary.score.summed(), gains, coverage)
    return pd.DataFrame(columns, summary.names).iloc[summary.order]


def table_by_series(data: CombinationData, summary: Summary) -> pd.DataFrame:
    columns = _columns(data, summary.score, {"relative": summary.gain.by_series}, summary.coverage)
    scored = data.scored_series
    labels = data.series_labels
    if labels is None:
        labels = pd.RangeIndex(data.series, name="series")
    labels = labels[data.series_of_row[scored.rows[scored.edges[:-1]]]]
    keys = labels.repeat(len(summary.order))
    names = summary.names[np.tile(summary.order, len(labels))].rename("forecaster")
    levels = [keys.get_level_values(j) for j in range(keys.nlevels)]
    return pd.DataFrame(
        {name: values[:, summary.order].ravel() for name, values in columns.items()},
        pd.MultiIndex.from_arrays([*levels, names]),
    )
