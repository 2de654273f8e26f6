"""The record behind a `Combination`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.lazy import Lazy
from gposterior._core.types import Array
from gposterior._forecasts.losses import ForecastLoss
from gposterior._forecasts.medians import middle
from gposterior._forecasts.scoring.bound import Guarantee, ScoredRows
from gposterior._forecasts.series import Grouping
from gposterior._forecasts.tables import times
from gposterior._forecasts.tables.table import Dating


@dataclass(frozen=True, eq=False)
class CombinationData:
    """The names of the fields are the keys of a saved file: see docs/combining.md."""

    method: str
    is_custom: bool
    """Whether the method was a user's Regularizer, which is not kept."""
    loss: ForecastLoss
    levels: Array | None
    """Each row's quantile, if a column gave it."""
    delay: int
    forgetting: float | str
    is_pooled: bool
    rows: pd.Index
    experts: pd.Index
    series_labels: pd.Index | None
    dating: Dating | None
    reading: list[str]
    forecasts: Array
    """The experts', rows by experts."""
    wild: Array
    """The positions in `forecasts.flat` of those that were put to sleep."""
    outcomes: Array
    order: Array
    """Sequence s is the rows `order[edges[s]:edges[s + 1]]`."""
    edges: Array
    forecast: Array
    """The combination's."""
    weights: Array
    reference: Array
    """The forecasts of the member that the bound starts from."""
    scored: ScoredRows
    no_bound: str | None
    """Why there is no bound, if there is none."""
    guarantee: Lazy[Guarantee]
    convex: Lazy[Array]
    """The best fixed weights in hindsight, for each series that has a scored row."""
    diagnostics: list[Diagnostic]

    @cached_property
    def series_of_row(self) -> Array:
        return series_codes(self.dating, Grouping(self.order, self.edges))

    @property
    def series(self) -> int:
        return int(self.series_of_row.max()) + 1

    @cached_property
    def scored_series(self) -> ScoredRows:
        return self.scored.joined(self.series_of_row)

    @cached_property
    def sound(self) -> Array:
        """`forecasts`, with NaN for the wild ones."""
        if not len(self.wild):
            return self.forecasts
        sound = self.forecasts.copy()
        sound.flat[self.wild] = np.nan
        return sound

    @cached_property
    def median(self) -> Array:
        return middle(self.forecasts).median

    @property
    def has_learned(self) -> bool:
        """Whether the table is long enough for an outcome to be known before a forecast."""
        if self.dating:
            return bool(self.dating.known.min() <= self.dating.issues.max())
        return bool(self.delay < np.diff(self.edges).max())

    def losses(self, forecasts: Array) -> Array:
        """Of forecasts for the scored rows, which have a column for each forecaster."""
        rows = self.scored.rows
        levels = None if self.levels is None else self.levels[rows, None]
        return self.loss(forecasts, self.outcomes[rows, None], levels)

    @cached_property
    def time_axis(self) -> tuple[pd.Index, Array]:
        """The labels of the times, and each row's place among them.

        Where none was named, the time is the first level of the index that rises within every
        series. Failing that, it is the row's place in its series.
        """
        if self.dating:
            return self.dating.time_labels, self.dating.times
        places = Grouping(self.order, self.edges).places()
        is_within_series = np.diff(places[self.order]) > 0
        for j in range(self.rows.nlevels):
            level = self.rows.get_level_values(j)
            are_dates = times.are_dates(level)
            values = times.comparable(level) if are_dates else level
            if not (are_dates or level.dtype.kind in "iuf") or values.hasnans:
                continue
            codes, labels = values.factorize(sort=True)
            is_row_number = self.series > 1 and not are_dates and level.is_unique
            if (np.diff(codes[self.order])[is_within_series] > 0).all() and not is_row_number:
                return labels.rename(level.name), codes
        return pd.RangeIndex(places.max() + 1), places


def series_codes(dating: Dating | None, sequences: Grouping) -> Array:
    """With no times named, each series is one sequence."""
    return dating.series if dating else sequences.codes()
