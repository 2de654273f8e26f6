"""What a report prints: what is wrong, the estimates, and how far the checks went."""

import re
from typing import NamedTuple

import pandas as pd

from gposterior._core.display import Display, with_error
from gposterior._report.checks.verdict import listed
from gposterior._report.record import FINDINGS, ReportData

_ENDINGS = {
    "found": "",
    "symptom": "",
    "clear": ", nothing found",
    "notable": ", no finding",
    "weak": ", little power",
    "left out": ", not checked",
    "inapplicable": ", does not apply",
}
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")
SYMPTOMS = "These may be its symptoms. Mend it first, and report again."


class Point(NamedTuple):
    """What one check said."""

    kind: str
    outcome: str
    text: str

    @property
    def heading(self) -> str:
        return self.kind.capitalize() + _ENDINGS[self.outcome]

    def __str__(self) -> str:
        return f"{self.heading}. {self.text}"


def points_of(data: ReportData, *outcomes: str) -> list[Point]:
    return [Point(*row) for row in data.checks.to_numpy() if row[1] in outcomes]


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def title_of(data: ReportData) -> str:
    findings = len(points_of(data, *FINDINGS))
    verdict = _counted(findings, "finding")
    if not findings:
        verdict = "estimates differ, with no fault named" if data.shifts else "nothing found"
    made = len(points_of(data, *FINDINGS, "clear", "notable", "weak"))
    rows = data.posteriors["bayes"].rounds
    parts = [f"Report on {rows:,} rows: {verdict} in {_counted(made, 'check')}"]
    if not made:
        parts = [f"Report on {rows:,} rows: no check could be made"]
    if weak := len(points_of(data, "weak")):
        parts.append(f"{weak} of them with little power")
    if left_out := len(points_of(data, "left out")):
        parts.append(f"with {left_out} left out")
    return ", ".join(parts)


def _means_and_sds(estimates: pd.DataFrame) -> pd.DataFrame:
    if estimates.empty:
        return pd.DataFrame()
    cells = pd.Series(map(with_error, estimates["mean"], estimates["sd"]), estimates.index, object)
    return cells.unstack(sort=False).rename_axis(index=None, columns="mean ± sd")


def _lead(data: ReportData) -> list[str]:
    """Symptoms are folded under the first finding, each in its first sentence."""
    paragraphs = [str(x) for x in points_of(data, "found")]
    if symptoms := points_of(data, "symptom"):
        paragraphs[0] += f" What follows may be {'its symptoms' if symptoms[1:] else 'a symptom'}:"
        paragraphs[1:1] = [f"\t{x.heading}. {_SENTENCE_END.split(x.text)[0]}" for x in symptoms]
    return [*paragraphs, *data.shifts]


def _kinds(points: list[Point]) -> str:
    return listed([x.kind for x in points], len(points))


def _other_checks(data: ReportData) -> list[str]:
    notes = [str(x) for x in points_of(data, "notable")]
    if clear := points_of(data, "clear"):
        notes.append(f"Nothing found: {_kinds(clear)}.")
    if weak := points_of(data, "weak"):
        notes.append(f"Nothing found, but the data are too few to show much: {_kinds(weak)}.")
    by_reason: dict[str, list[Point]] = {}
    for point in points_of(data, "left out"):
        by_reason.setdefault(point.text, []).append(point)
    return notes + [f"Not checked: {_kinds(x)}. {reason}" for reason, x in by_reason.items()]


def report_display(data: ReportData) -> Display:
    notes = [*data.notes, *_other_checks(data), *data.posteriors["bayes"].notes]
    return Display(title_of(data), _means_and_sds(data.table), notes, _lead(data))
