"""Dates in their common spellings. The order of day and month is settled for the whole column."""

import re
import warnings
from typing import NamedTuple

import pandas as pd

_CLOCK = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[ap]\.?m\.?)?"
_NUMERIC = re.compile(
    r"(?P<first>\d{1,4})(?P<mark>[./-]) ?(?P<second>\d{1,2})(?P=mark) ?(?P<third>\d{1,4})\.?"
    r"(?:(?:,? +|T)(?P<clock>\d.*))?"
)
"""Such as 31/1/24 or 2024-01-31 12:00."""
_COMPACT = re.compile(r"((?:1[89]|2[01])\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:T(\d+Z?))?")
"""Such as 20240131."""
_ZONE = r"(?::\d\d|T\d+)[\d.]* ?(?:Z|UTC|GMT|[+-]\d\d)"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_PERIODS = (
    (r"(?P<y>\d{4})[-/.m](?P<n>\d\d?)|(?P<n2>\d\d?)[-/.](?P<y2>\d{4})", "month"),
    (r"(?P<y>\d{4})[-/ ]?q(?P<n>[1-4])|q(?P<n2>[1-4])[-/ ]?(?P<y2>\d{4})", "quarter"),
    (r"(?P<y>\d{4})[-/ ]?w(?P<n>\d\d?)|w(?:eek )?(?P<n2>\d\d?)[-/ ](?P<y2>\d{4})", "week"),
)
"""Each with the year first, or last."""
_SAMPLE = 50
ORDERS = ("dmy", "mdy", "ymd")


class Dates(NamedTuple):
    times: pd.Series
    are_days: bool
    """Otherwise they are weeks, months or quarters, whose labels stay as they were written."""


def _year(digits: str) -> str:
    """Two digits are read as strptime reads them."""
    if len(digits) > 2:
        return digits
    century = 1900 if int(digits) > 68 else 2000
    return str(century + int(digits))


def _period(cell: str) -> str | None:
    """The first day of a week, a month or a quarter."""
    for pattern, kind in _PERIODS:
        if match := re.fullmatch(pattern, cell, re.I):
            year = match["y"] or match["y2"]
            number = int(match["n"] or match["n2"])
            if kind == "week":
                monday = pd.to_datetime(f"{year} {number} 1", format="%G %V %u", errors="coerce")
                return str(monday)
            month = 3 * number - 2 if kind == "quarter" else number
            return f"{year}-{month:02}-01"
    if match := re.fullmatch(rf"{_MONTH}(?:[- ,/]+(\d{{4}})|[-/](\d\d))", cell, re.I):
        month_name, long_year, short_year = match.groups()
        return f"1 {month_name} {_year(long_year or short_year)}"
    return None


def _iso(match: re.Match[str], order: str) -> str:
    """A date in figures, or "NaT" if it cannot be in this order."""
    if len(match["first"]) == 4:
        order = "ymd"
    part = dict(zip(order, match.group("first", "second", "third"), strict=True))
    if int(part["m"]) > 12 or len(part["d"]) > 2 or len(part["y"]) not in (2, 4):
        return "NaT"
    clock = match["clock"] or ""
    return f"{_year(part['y'])}-{part['m']:0>2}-{part['d']:0>2} {clock}".strip()


def _spelled(cell: str, order: str) -> str | None:
    """In a form that pandas cannot misread, or None if it is no date."""
    cell = " ".join(cell.removeprefix("'").split())
    if _COMPACT.fullmatch(cell):
        return cell
    if match := _NUMERIC.fullmatch(cell):
        return _iso(match, order)
    if period := _period(cell):
        return period
    if match := re.fullmatch(rf"(\d\d?)[-/. ]*{_MONTH}[-/ ]*(\d\d)( .*)?", cell, re.I):
        day, month_name, short_year, clock = match.groups("")
        return f"{day} {month_name} {_year(short_year)}{clock}"
    if re.search(rf"(?<![a-z]){_MONTH}", cell, re.I) and re.search(r"\b\d{4}\b", cell):
        return cell
    return None


def are_dates(cells: pd.Series) -> bool:
    """Whether most of the column is. Numbers such as 2020.5 are not taken for months."""
    sample = cells[cells != ""].iloc[:_SAMPLE]
    dates = [x for x in sample if _spelled(x, "dmy") and not re.fullmatch(r"\d+\.\d+", x)]
    return len(dates) > len(sample) / 2


def are_clock_times(cells: pd.Series) -> bool:
    return all(re.fullmatch(_CLOCK, x, re.I) for x in cells.unique())


def places_in_year(cells: pd.Series) -> pd.Series | None:
    """The order within a year of names such as Jan or Q1. None if the column has other text."""
    starts = {x: _period(f"{x} 2000") for x in cells.unique() if x[:1].isalpha()}
    times = pd.to_datetime(cells.map(starts), errors="coerce", format="mixed")
    return times.dt.month if times.notna().all() else None


def _parsed(cells: pd.Series, order: str) -> pd.Series:
    spelled = cells.map({x: _spelled(x, order) for x in cells.unique()})
    has_zones = spelled.str.contains(_ZONE, na=False).any()
    with warnings.catch_warnings(action="ignore"):
        times = pd.to_datetime(spelled, errors="coerce", format="mixed", utc=True)
    return times if has_zones else times.dt.tz_localize(None)


def _possible_orders(cells: pd.Series) -> list[str]:
    matches = map(_NUMERIC.fullmatch, cells.unique())
    ambiguous = [x for x in matches if x and len(x["first"]) < 4]
    if not ambiguous:
        return ["ymd"]
    if all(x["mark"] == "-" and len(x["third"]) < 3 for x in ambiguous):  # Such as 24-01-31
        return ["dmy", "mdy", "ymd"]
    return ["dmy", "mdy"]


def read(cells: pd.Series, order: str | None) -> Dates:
    """With no `order`, each possible one is tried, and those that fit every cell must agree."""
    orders = [order] if order else _possible_orders(cells)
    readings = {name: _parsed(cells, name) for name in orders}
    valid = {name: times for name, times in readings.items() if times.notna().all()}
    if not valid:
        nearest = min(readings.values(), key=lambda times: times.isna().sum())
        line = nearest.isna().idxmax()
        fault = f"{cells[line]!r} is not a date like the others" if cells[line] else "it is empty"
        raise ValueError(f"Line {line} has no date in column {cells.name!r}: {fault}.")
    first, *others = valid.values()
    for times in others:
        if not times.equals(first):
            line = (times != first).idxmax()
            raise ValueError(
                f"{cells[line]!r} in line {line} may be {first[line]:%d %B %Y} or "
                f"{times[line]:%d %B %Y}. Say which with --dates {' or --dates '.join(valid)}."
            )
    return Dates(first, are_days=not _period(cells.iloc[0]))


def agree(finest: Dates, other: Dates) -> bool:
    """Whether the other column has the same dates, or the weeks or months in which they lie."""
    times = finest.times.dt.tz_localize(None)
    others = other.times.dt.tz_localize(None)
    if other.are_days:
        return times.equals(others) or times.dt.normalize().equals(others)
    starts = pd.Index(others.unique()).sort_values()
    return bool((starts.searchsorted(times, "right") - 1 == starts.get_indexer(others)).all())
