"""`combine`, which plays an ensemble over a table of forecasts."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gposterior._core.arguments import whole_number
from gposterior._core.diagnostics import warn
from gposterior._core.lazy import Lazy
from gposterior._core.process import settings_kept
from gposterior._forecasts import reliability
from gposterior._forecasts.combination import Combination
from gposterior._forecasts.ensemble import Ensemble
from gposterior._forecasts.losses import ForecastLoss
from gposterior._forecasts.playing import play_table
from gposterior._forecasts.record import CombinationData, series_codes
from gposterior._forecasts.scoring.bound import ScoredRows, guarantee, why_unbounded
from gposterior._forecasts.scoring.hindsight import best_convex
from gposterior._forecasts.tables.layout import Roles
from gposterior._forecasts.tables.reading import read
from gposterior._forecasts.tables.table import ForecastTable
from gposterior._methods.strategy import Method


@settings_kept()
def combine(
    forecasts: Any,
    outcomes: Any,
    method: Method | None = None,
    *,
    loss: str | None = None,
    level: float | str | None = None,
    delay: int = 1,
    forgetting: float | str | None = "auto",
    by: Any = None,
    time: str | None = None,
    issued: str | None = None,
    expert: str | Sequence[Hashable] | None = None,
    value: str | None = None,
) -> Combination:
    """Combine forecasts, with weights that learn only from the outcomes that were known.

    A backtest of statsforecast's and a hubverse table are known by the names of their columns, and
    need nothing but the outcomes.

    Args:
        forecasts: A table with a column for each expert, or a long one: see `expert`. Unless
            `time` is named, it has a row for each time, in order. NaN is a missing forecast, which
            gets no weight, and nor does a wild one.
        outcomes: One for each row, or the name of their column in `forecasts`. A Series is
            matched by label. With `time`, they may be a second table, which is matched by series
            and time. A row with none gets a forecast and teaches nothing.
        method: Any method's name, or a `Regularizer`. The default, `"chi2"`, is by far the fastest.
        loss: `"squared"`, `"absolute"`, `"percentage"`, `"pinball"`, or `"log"` for probabilities
            of an event. The default is `"squared"`, or `"pinball"` with a column of levels.
        level: The quantile of the pinball loss, or the column that holds each row's.
        delay: Row t may use the outcomes up to row t - `delay` of its series. With `time` it
            counts times. With `issued`, each step past 1 holds outcomes back for one more issue.
        forgetting: `"auto"` combines several speeds. A number in (0, 1] plays the method alone,
            and discounts the past by that factor each row; 1 forgets nothing.
        by: Each row's series, or the names of the columns or index levels that hold it. With
            `time`, the series also learn from each other.
        time: The column or index level of the times that are forecast. The rows may then stand in
            any order, and the result is sorted by series, issue, time and level.
        issued: The column or index level of the times at which the forecasts were made.
        expert: In a long table, the column that names each row's expert. Otherwise, a list of the
            columns to take for experts.
        value: In a long table, the column of the forecasts.

    Examples:
        One expert is too high and one too low, so a combination beats both.

        >>> truth = np.sin(np.arange(200) / 5)
        >>> result = gpo.combine({"high": truth + 1, "low": truth - 3}, truth)
        >>> result.weights.iloc[-50:].mean().round(2).to_dict()
        {'high': 0.75, 'low': 0.25}
    """
    delay = whole_number(delay, "delay")
    level_column = level if isinstance(level, str) else None
    roles = Roles(by=by, time=time, issued=issued, expert=expert, value=value, level=level_column)
    table = read(forecasts, outcomes, roles, delay)
    return combine_table(table, method, loss, level, delay, forgetting)


def combine_table(
    table: ForecastTable,
    method: Method | None,
    loss: str | None,
    level: float | str | None,
    delay: int,
    forgetting: float | str | None,
) -> Combination:
    table, forecast_loss = _with_loss(table, loss, level)
    ensemble = Ensemble.of(method, forecast_loss, forgetting)
    largest = ensemble.loss.check(table.values, table.outcomes, table.row_name, table.expert_name)
    ensemble.loss.check_scale(largest)

    result = play_table(ensemble, table)
    played = result.played
    scored = ScoredRows.of(played.forecast, table.outcomes, result.sequences)
    scored_series = scored.joined(series_codes(table.dating, result.sequences))
    diagnostics = [*table.diagnostics, *reliability.of_table(table, result, ensemble)]
    inputs = (table.values, table.outcomes, table.levels)
    data = CombinationData(
        method=ensemble.name,
        is_custom=not isinstance(ensemble.method, str),
        loss=ensemble.loss,
        levels=table.levels,
        delay=delay,
        forgetting=ensemble.forgetting,
        is_pooled=result.is_pooled,
        rows=table.rows,
        experts=table.experts,
        series_labels=table.series_labels,
        dating=table.dating,
        reading=list(table.reading),
        forecasts=table.values,
        wild=np.flatnonzero(result.screened.wild),
        outcomes=table.outcomes,
        order=result.sequences.order,
        edges=result.sequences.edges,
        forecast=played.forecast,
        weights=played.weights,
        reference=played.reference,
        scored=scored,
        no_bound=why_unbounded(ensemble),
        guarantee=Lazy(
            partial(guarantee, ensemble, table.values, result.screened.wild, played, scored)
        ),
        convex=Lazy(partial(best_convex, ensemble.loss, *inputs, scored_series)),
        diagnostics=diagnostics,
    )
    warn(diagnostics, "combine")
    return Combination(data)


def _with_loss(
    table: ForecastTable, name: str | None, level: float | str | None
) -> tuple[ForecastTable, ForecastLoss]:
    """The loss, and the table without its levels if that loss has no use for them."""
    if table.levels is None:
        return table, ForecastLoss.of("squared" if name is None else name, level)
    is_pinball = name is None or str(name).lower() == "pinball"
    if is_pinball and (level is None or isinstance(level, str)):
        return table, ForecastLoss("pinball", level=None)

    # A hub's table that is cut down to one level is a table of points.
    distinct = np.unique(table.levels).tolist()
    if len(distinct) > 1 or level not in (None, distinct[0]):
        asked = f"level={level!r}" if is_pinball else f"loss={name!r}"
        raise ValueError(
            f"The table's column of levels has {distinct}, and each is combined under its own "
            f"pinball loss. Leave out {asked}."
        )
    return table._replace(levels=None), ForecastLoss.of(name or "pinball", level)
