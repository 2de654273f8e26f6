"""A `Combiner`'s reasons to warn. They are those of a table, looked for in its latest rows."""

import math
import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.types import Array
from gposterior._forecasts import reliability, wild_warning
from gposterior._forecasts.live.history import CombinerData, Entries, Entry, Newcomers
from gposterior._forecasts.schedule import Clock
from gposterior._forecasts.series import Grouping
from gposterior._forecasts.tables.table import ForecastTable

_LATEST_ROWS = 200
_REVIEWS = (10, 20, 50)
"""The numbers of outcomes after which the columns are judged, and then each `_LATEST_ROWS`."""
_SUSPICIOUS_HITS = 5
"""A new expert that gives so many outcomes exactly, and misses none, is taken for the outcome."""


def _latest(data: CombinerData) -> dict[str, Entry]:
    """In the order in which they were predicted."""
    entries = data.ledger.latest(_LATEST_ROWS)
    on_record = [(key, entry) for key, entry in entries.items() if entry is not None]
    return dict(sorted(on_record, key=lambda item: item[1].predicted_at))


def wild_forecasts(data: CombinerData, key: str, row: Entries, label: Hashable) -> list[Diagnostic]:
    """In the row that has just been played, unless it has been warned of."""
    if data.ensemble.loss.name == "log" or row.was_warned[0]:
        return []
    has_majority = np.count_nonzero(~np.isnan(row.forecasts)) > 2
    if has_majority and not row.wild.any():  # The usual case
        return []
    if not len(wild_warning.suspect_rows(row.forecasts, row.screened())):
        return []
    others = [entry for other, entry in _latest(data).items() if other != key]
    entries = data.stacked([*others, *row.each()])
    found = wild_warning.faults(
        entries.forecasts,
        entries.outcome,
        entries.screened(),
        sequences=np.zeros(len(others) + 1, int),
        rows=np.array([len(others)]),
    )
    return wild_warning.described(
        found, entries.forecasts, entries.wild, data.experts, lambda _: f"the row {label!r}"
    )


def doubtful_columns(data: CombinerData) -> list[Diagnostic]:
    """Now and then, since it takes far longer than a step."""
    rounds = data.state.ensemble.rounds
    if rounds not in _REVIEWS and rounds % _LATEST_ROWS:
        return []
    entries = data.stacked([entry for entry in _latest(data).values() if not entry.was_warned])
    if not len(entries.outcome):
        return []
    rows = Grouping.of([], len(entries.outcome))
    table = ForecastTable(
        values=entries.forecasts,
        outcomes=entries.outcome,
        rows=pd.RangeIndex(len(entries.outcome)),
        experts=data.experts,
        outcome_name=None,
        sequences=rows,
        clock=Clock.of_places(rows, delay=1),
    )
    return reliability.of_columns(table, entries.screened(), entries.combined, data.ensemble)


def similar_names(experts: pd.Index, known: int, row: Array) -> list[Diagnostic]:
    """A new name may be a misspelling of one of the first `known`, if that one has no forecast."""
    names = experts.tolist()
    folded = [re.sub(r"[\s_-]", "", str(name)).casefold() for name in names]
    absent = {folded[k]: names[k] for k in range(known) if math.isnan(row[k])}
    return [
        diagnostic("similar_expert", name=names[k], known=absent[folded[k]])
        for k in range(known, len(names))
        if folded[k] in absent
    ]


def still_exact(
    newcomers: Newcomers, experts: pd.Index, row: Array, outcome: float
) -> tuple[Newcomers, list[Diagnostic]]:
    """The newcomers that are still to be watched, and a diagnostic for any that is always exact.

    In a backtest, passing a whole row of a table brings the outcome in as a new expert. Only
    changes count, since a constant forecast is exact on a run of equal outcomes.
    """
    watched = {}
    diagnostics = []
    for k, hits in newcomers.items():
        is_exact = row[k] == outcome
        if is_exact and hits[-1:] != (outcome,):
            hits = (*hits, outcome)
        if len(hits) == _SUSPICIOUS_HITS:
            diagnostics.append(diagnostic("outcome_as_expert", name=experts.tolist()[k]))
        elif is_exact or math.isnan(row[k]):
            watched[k] = hits
    return watched, diagnostics
