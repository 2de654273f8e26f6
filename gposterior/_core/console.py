"""What every command needs for its output: wrapped paragraphs, and CSV files for spreadsheets."""

import textwrap
from collections.abc import Hashable
from pathlib import Path

import pandas as pd

LINE_WIDTH = 96
FIGURE_DPI = 150
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def paragraph(words: str) -> None:
    print(textwrap.fill(words, LINE_WIDTH), end="\n\n")


def as_plain_text(label: Hashable) -> Hashable:
    """A spreadsheet would run a label that starts like a formula, so it gets an apostrophe."""
    if isinstance(label, str) and label.startswith(_FORMULA_STARTS):
        return f"'{label}"
    return label


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """The labels of the rows are written as plain text, and the header as it is."""
    table.rename(index=as_plain_text).to_csv(path)
