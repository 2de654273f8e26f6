"""Results as short tables, in a terminal and in a notebook. Labels stay text."""

import html
import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

_MOST_ROWS = 24
_LINE_WIDTH = 96
NATS = 0.01
"""The difference between log scores or evidences that a print always shows."""


def number(x: float, resolution: float = math.inf) -> str:
    """Four significant digits, or as many more as show a difference of `resolution`."""
    digits = 4
    if x and math.isfinite(x) and 0 < resolution < math.inf:
        digits = min(max(_decade(abs(x)) - _decade(resolution) + 1, digits), 16)
    if 1e3 <= abs(x) < 1e9:
        digits = max(digits, _decade(abs(x)) + 1)
    # Adding 0.0 turns -0.0 into 0.0.
    return f"{x + 0.0:.{digits}g}".replace("nan", "NaN")


def roughly(x: float, digits: int = 2) -> str:
    """So many significant digits, for a sentence, in which 150 reads better than 1.5e+02."""
    short = f"{x:.{digits}g}"
    return f"{float(short):,.0f}" if 10**digits <= abs(float(short)) < 1e9 else short


def rounded(x: float, error: float) -> str:
    """To the error's second digit."""
    if not (0 < error < math.inf and math.isfinite(x)):
        return number(x)
    places = 1 - _decade(error)
    if abs(places) > 6:
        return f"{x:.2g}" if x == error else number(x, error / 10)
    return f"{round(x, places) + 0.0:.{max(places, 0)}f}"


def with_error(x: float, error: float) -> str:
    return "NaN" if math.isnan(error) else f"{rounded(x, error)} ± {rounded(error, error)}"


def _decade(x: float) -> int:
    return math.floor(math.log10(x))


def column(values: pd.Series, resolution: float = math.inf) -> pd.Series:
    """With the same decimals all the way down, and enough to tell the values apart."""
    distinct = np.unique(values[np.isfinite(values)])
    sizes = abs(distinct[distinct != 0])
    if not sizes.size:
        return values.map(number)
    typical = float(np.median(sizes))
    # Three digits of a typical value, and two of the smallest unless it is negligible
    resolution = min(resolution, typical / 100, max(sizes.min() / 10, typical / 1e4))
    spread = np.ptp(distinct)
    if spread > 1e-11 * typical:  # The values differ by more than rounding.
        resolution = min(resolution, max(np.diff(distinct).min(), spread / 100))
    decimals = max(-_decade(resolution), 0)

    def formatted(value: float) -> str:
        if abs(value) < 1e7 and typical > 1e-3:
            return f"{round(value, decimals) + 0.0:.{decimals}f}"
        if abs(value) < 1e3 * typical:
            return number(value, resolution)
        return number(value)

    return values.map(formatted)


def intervals(summary: pd.DataFrame) -> pd.DataFrame:
    """A summary whose means and ends show a tenth of the interval's width, however narrow."""
    table = summary.map(number)
    resolutions = (summary["upper"] - summary["lower"]) / 40
    for name in ("mean", "lower", "upper"):
        table[name] = list(map(number, summary[name], resolutions))
    if "mcse" in summary:
        table["mcse"] = summary["mcse"].map(lambda x: f"{x:.2g}".replace("nan", "NaN"))
    return table


def as_text(table: pd.DataFrame, most_rows: int | None = _MOST_ROWS) -> str:
    return table.to_string(float_format=number, max_rows=most_rows) if len(table) else ""


def _html_paragraphs(paragraphs: Sequence[str]) -> str:
    def element(text: str) -> str:
        if text.startswith("\n"):
            return f"<pre>{html.escape(text)}</pre>"
        style = ' style="margin-left: 2em"' if text.startswith("\t") else ""
        return f"<p{style}>{html.escape(text.strip())}</p>"

    return "".join(map(element, paragraphs))


def _wrapped(text: str, indent: str = "") -> str:
    if text.startswith("\n"):
        return text
    if text.startswith("\t"):
        indent = f"  {indent}"
    return textwrap.fill(
        text.strip(),
        _LINE_WIDTH,
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_on_hyphens=False,
    )


class Display(NamedTuple):
    """What a result shows of itself, as text or as HTML."""

    title: str
    table: pd.DataFrame
    notes: Sequence[str]
    """Paragraphs below the table. One that starts with a line break keeps its own lines."""
    lead: Sequence[str] = ()
    """Paragraphs above the table. One that starts with a tab is set under the one before it."""

    def text(self) -> str:
        notes = map(_wrapped, self.notes)
        lead = [_wrapped(x, "- ") for x in self.lead]
        table = as_text(self.table)
        if lead:
            table = f"\n{table}\n"
        return "\n".join(filter(None, [self.title, *lead, table, *notes]))

    def html(self) -> str:
        table = ""
        if len(self.table):
            table = self.table.to_html(float_format=number, max_rows=_MOST_ROWS, escape=True)
        lead = _html_paragraphs(self.lead)
        notes = _html_paragraphs(self.notes)
        # These classes keep MathJax from reading dollar signs in labels as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>{html.escape(self.title)}</b></p>{lead}{table}{notes}</div>"
        )
