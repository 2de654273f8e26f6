"""Results as short tables, in a terminal and in a notebook. Labels stay text."""

import html
import textwrap
from abc import ABC, abstractmethod
from typing import NamedTuple

import pandas as pd

_MOST_ROWS = 24


class Display(NamedTuple):
    title: str
    table: pd.DataFrame
    notes: list[str]


def number(x: float) -> str:
    return f"{x:.0f}" if 1e3 <= abs(x) < 1e9 else f"{x + 0.0:.4g}"


def as_text(table: pd.DataFrame, most_rows: int | None = _MOST_ROWS) -> str:
    return table.to_string(float_format=number, max_rows=most_rows) if len(table) else ""


class Displayed(ABC):
    @abstractmethod
    def _display(self) -> Display: ...

    def __repr__(self) -> str:
        title, table, notes = self._display()
        return "\n".join(
            filter(None, [title, as_text(table), *(textwrap.fill(x, 96) for x in notes)])
        )

    def _repr_html_(self) -> str:
        title, table, notes = self._display()
        body = table.to_html(float_format=number, max_rows=_MOST_ROWS, escape=True)
        lines = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
        # These classes keep MathJax from reading dollar signs in labels as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>{html.escape(title)}</b></p>{body}{lines}</div>"
        )
