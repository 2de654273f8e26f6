"""`combine`, which plays an ensemble over a table of forecasts."""

from functools import partial
from typing import Any

from gposterior._core.arguments import whole_number
from gposterior._core.diagnostics import warn
from gposterior._core.lazy import Lazy
from gposterior._core.process import settings_kept
from gposterior._forecasts import reliability
from gposterior._forecasts.bound import ScoredRows, guarantee, why_unbounded
from gposterior._forecasts.combination import Combination
from gposterior._forecasts.ensemble import Ensemble
from gposterior._forecasts.hindsight import best_convex
from gposterior._forecasts.record import CombinationData
from gposterior._forecasts.table import read
from gposterior._methods.strategy import Method


@settings_kept()
def combine(
    forecasts: Any,
    outcomes: Any,
    method: Method | None = None,
    *,
    loss: str = "squared",
    level: float | None = None,
    delay: int = 1,
    forgetting: float | str | None = "auto",
    by: Any = None,
) -> Combination:
    """Combine forecasts, row by row, with weights that learn from earlier outcomes alone.

    Args:
        forecasts: A table with a row for each time, in order, and a column for each expert. NaN
            is a missing forecast, which gets no weight.
        outcomes: One for each row, or the name of their column in `forecasts`. A Series is
            matched by label. A row with none gets a forecast and teaches nothing.
        method: Any method's name, or a `Regularizer`. The default, `"chi2"`, is by far the fastest.
        loss: `"squared"`, `"absolute"`, `"percentage"`, `"pinball"`, or `"log"` for probabilities
            of an event.
        level: The quantile of the pinball loss.
        delay: Row t may use the outcomes up to row t - `delay` of its series.
        forgetting: `"auto"` combines several speeds. A number in (0, 1] plays the method alone,
            and discounts the past by that factor each row; 1 forgets nothing.
        by: Each row's series, or the names of the columns or index levels that hold it. Every
            series gets weights of its own.

    Examples:
        One expert is too high and one too low, so a combination beats both.

        >>> truth = np.sin(np.arange(200) / 5)
        >>> result = gpo.combine({"high": truth + 1, "low": truth - 3}, truth)
        >>> result.weights.iloc[-50:].mean().round(2).to_dict()
        {'high': 0.75, 'low': 0.25}
    """
    ensemble = Ensemble.of(method, loss, level, forgetting)
    delay = whole_number(delay, "delay")
    table = read(forecasts, outcomes, by)
    largest = ensemble.loss.check(table.values, table.outcomes, table.row_name, table.expert_name)
    ensemble.loss.check_scale(largest)

    play = partial(ensemble.play, outcomes=table.outcomes, grouping=table.grouping, delay=delay)
    played = play(table.values)
    scored = ScoredRows.of(played, table.grouping)
    diagnostics = reliability.of_table(
        table, played.forecast, ensemble.loss, replay=lambda values: play(values).forecast
    )
    data = CombinationData(
        method=ensemble.name,
        is_custom=not isinstance(ensemble.method, str),
        loss=ensemble.loss,
        delay=delay,
        forgetting=ensemble.forgetting,
        rows=table.rows,
        experts=table.experts,
        forecasts=table.values,
        outcomes=table.outcomes,
        order=table.grouping.order,
        edges=table.grouping.edges,
        forecast=played.forecast,
        weights=played.weights,
        reference=played.reference,
        scored=scored,
        no_bound=why_unbounded(ensemble),
        guarantee=Lazy(partial(guarantee, ensemble, table.values, played, scored)),
        convex=Lazy(partial(best_convex, ensemble.loss, table.values, table.outcomes, scored)),
        diagnostics=diagnostics,
    )
    warn(diagnostics, "combine")
    return Combination(data)
