"""A table of forecasts, once it has been read."""

from collections.abc import Hashable
from typing import NamedTuple

import pandas as pd

from gposterior._core import labelled
from gposterior._core.diagnostics import Diagnostic
from gposterior._core.types import Array
from gposterior._forecasts.schedule import Clock
from gposterior._forecasts.series import Grouping


class Dating(NamedTuple):
    """Where the rows of a table that names its times belong. The arrays are codes, by row."""

    series: Array
    issues: Array
    known: Array
    """The first issue that may use the outcome."""
    times: Array
    time_labels: pd.Index
    overlap: int
    """The most of the table's times that pass between an issue and the use of its outcomes."""
    distributions: Array
    """The rows of one distribution are its quantiles, which stand in order."""


class ForecastTable(NamedTuple):
    values: Array
    """Rows by experts, with NaN for a missing forecast."""
    outcomes: Array
    rows: pd.Index
    experts: pd.Index
    outcome_name: Hashable
    sequences: Grouping
    """The rows that are played together: those of one series, horizon and level."""
    clock: Clock
    series_labels: pd.Index | None = None
    dating: Dating | None = None
    levels: Array | None = None
    """Each row's quantile, if a column gives it."""
    reading: tuple[str, ...] = ()
    """Sentences on what was decided for the user."""
    diagnostics: tuple[Diagnostic, ...] = ()

    def row_name(self, t: int) -> str:
        if self.dating:
            return f"the row ({label_text(self.rows[t])})"
        if labelled.has_labels(self.rows):
            return f"row {t} ({self.rows[t]})"
        return f"row {t}"

    def expert_name(self, k: int) -> str:
        return f"expert {self.experts.tolist()[k]!r}"


def label_text(label: object) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    return ", ".join(str(part).removesuffix(" 00:00:00") for part in parts)
