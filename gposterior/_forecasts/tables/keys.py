"""What tells the rows of a table apart: series, issue, time and level."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.types import Array
from gposterior._forecasts.tables import frames, times
from gposterior._forecasts.tables.layout import Roles
from gposterior._forecasts.tables.times import Times

LEVEL_DECIMALS = 6
"""Levels that agree to so many decimals are the same, as 0.1 is in single and double precision."""
_DENSE = 4
"""Up to so many possible codes for each row, a lookup table is much quicker than hashing."""


def ranks(parts: list[Array]) -> Array:
    """Codes 0, 1, … for the distinct rows of these codes, in lexical order."""
    fits_32_bits = math.prod(int(part.max()) + 1 for part in parts) < 2**31
    codes = np.zeros(len(parts[0]), np.int32 if fits_32_bits else int)
    span = 1
    for part in parts:
        size = int(part.max()) + 1
        if span * size > _DENSE * len(codes):
            codes, span = _compacted(codes, span)
        codes *= size
        codes += part
        span *= size
    return _compacted(codes, span)[0]


def _compacted(codes: Array, span: int) -> tuple[Array, int]:
    """Without the gaps among codes that are below `span`, and their new span."""
    if span > _DENSE * len(codes):
        codes, distinct = pd.factorize(codes, sort=True)
        return codes, len(distinct)
    is_used = np.zeros(span, bool)
    is_used[codes] = True
    places = is_used.cumsum() - 1
    return places[codes], int(places[-1]) + 1


def first_rows(codes: Array) -> Array:
    """For each code, the first row that has it."""
    first = np.full(codes.max() + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first


class Levels(NamedTuple):
    codes: Array
    labels: pd.Index

    @classmethod
    def of(cls, column: pd.Index) -> "Levels":
        codes, given = column.factorize(use_na_sentinel=False)
        values = pd.to_numeric(pd.Series(given.tolist()), errors="coerce").to_numpy(float)
        is_level = (values > 0) & (values < 1)
        if not is_level.all():
            raise ValueError(
                f"Column {column.name!r} must hold levels of quantiles, between 0 and 1, and has "
                f"{given.tolist()[is_level.argmin()]!r}."
            )
        places = np.unique(values.round(LEVEL_DECIMALS), return_inverse=True)[1]
        labels = pd.Series(values).groupby(places).min()
        return cls(places.astype(np.int32)[codes], pd.Index(labels.to_numpy(), name=column.name))


class Keys(NamedTuple):
    """Codes by row, which are in the order of their labels."""

    series: Array
    series_labels: pd.Index | None
    issues: Times | None
    times: Times
    levels: Levels | None

    @classmethod
    def of(cls, table: pd.DataFrame, by: list[pd.Index], roles: Roles) -> "Keys":
        series = np.zeros(len(table), int)
        series_labels = issues = levels = None
        if by:
            series = ranks([key.factorize(sort=True)[0] for key in by])
            series_labels = frames.labels_of(by, first_rows(series))
        if roles.issued is not None:
            issues = times.read(frames.column_or_level(table, roles.issued))
        if roles.level is not None:
            levels = Levels.of(frames.column_or_level(table, roles.level))
        return cls(
            series=series,
            series_labels=series_labels,
            issues=issues,
            times=times.read(frames.column_or_level(table, roles.time)),
            levels=levels,
        )

    def _coded(self) -> list[Times | Levels]:
        return [part for part in (self.issues, self.times, self.levels) if part is not None]

    def codes(self) -> Array:
        """One for each distinct row, in order."""
        return ranks([self.series, *(part.codes for part in self._coded())])

    def at(self, rows: Array) -> "Keys":
        """The codes of a long table are narrow to save memory, and these are fit for sums."""
        return Keys(
            series=self.series[rows],
            series_labels=self.series_labels,
            issues=self.issues and self.issues._replace(codes=self.issues.codes[rows].astype(int)),
            times=self.times._replace(codes=self.times.codes[rows].astype(int)),
            levels=self.levels and self.levels._replace(codes=self.levels.codes[rows].astype(int)),
        )

    def series_frame(self) -> pd.DataFrame:
        """A row for each series, and a column for each of its keys."""
        if self.series_labels is None:
            return pd.DataFrame(index=range(1))
        return self.series_labels.to_frame(index=False)

    def labels(self, tie_labels: pd.Index | None = None) -> pd.Index:
        frame = self.series_frame()
        columns = [pd.Index(column)[self.series] for _, column in frame.items()]
        columns += [part.labels[part.codes] for part in self._coded()]
        if tie_labels is not None:
            columns.append(tie_labels)
        return columns[0] if len(columns) == 1 else pd.MultiIndex.from_arrays(columns)

    def horizons(self) -> Array:
        """The place of each row's time among those that its series forecasts at that issue."""
        if self.issues is None:
            return np.zeros_like(self.series)
        issues = ranks([self.series, self.issues.codes])
        forecasts = ranks([issues, self.times.codes])
        first = np.full(issues.max() + 1, len(issues))
        np.minimum.at(first, issues, forecasts)
        return forecasts - first[issues]

    def level_values(self) -> Array | None:
        if self.levels is None:
            return None
        return self.levels.labels.to_numpy().round(LEVEL_DECIMALS)[self.levels.codes]
