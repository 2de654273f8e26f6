"""What a report prints."""

from typing import NamedTuple

import pandas as pd

from gposterior._core.display import Display, with_error
from gposterior._report.record import ReportData

_ENDINGS = {"found": "", "clear": ", nothing found", "left out": ", not checked"}


class Point(NamedTuple):
    """What one check said."""

    kind: str
    heading: str
    text: str


def split_checks(data: ReportData) -> tuple[list[Point], list[Point]]:
    """The findings, and the other checks."""
    findings: list[Point] = []
    others: list[Point] = []
    for kind, outcome, text in data.checks.to_numpy():
        point = Point(kind=kind, heading=kind.capitalize() + _ENDINGS[outcome], text=text)
        (findings if outcome == "found" else others).append(point)
    return findings, others


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def title_of(data: ReportData) -> str:
    outcomes = data.checks["outcome"].tolist()
    findings = outcomes.count("found")
    left_out = outcomes.count("left out")
    verdict = _counted(findings, "finding") if findings else "nothing found"
    checks = _counted(len(outcomes) - left_out, "check")
    title = f"Report on {data.posteriors['bayes'].rounds:,} rows: {verdict} in {checks}"
    return f"{title}, with {left_out} left out" if left_out else title


def _means_and_sds(estimates: pd.DataFrame) -> pd.DataFrame:
    if estimates.empty:
        return pd.DataFrame()
    cells = pd.Series(map(with_error, estimates["mean"], estimates["sd"]), estimates.index, object)
    return cells.unstack(sort=False).rename_axis(index=None, columns="mean ± sd")


def report_display(data: ReportData) -> Display:
    findings, others = split_checks(data)
    notes = [f"{point.heading}. {point.text}" for point in others]
    notes += data.posteriors["bayes"].notes
    points = [f"{point.heading}. {point.text}" for point in findings]
    return Display(title_of(data), _means_and_sds(data.table), notes, points)
