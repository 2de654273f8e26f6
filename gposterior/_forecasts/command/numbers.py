"""Numbers as spreadsheets write them. The decimal mark is settled for the whole file at once."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.types import Array

_MISSING = {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "none", "\\n"}
_MISSING |= {"-", "--", "–", "—", ".", "..", "?"}
_CURRENCY = re.compile(r"\s*[$€£¥]\s*")
_SPACED = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
"""A space or an apostrophe between thousands."""
_ACCOUNTING_NEGATIVE = re.compile(r"^\((.*)\)$|^(.*\d)-$")
"""(12) or 12-."""


def _pattern(point: str, group: str) -> re.Pattern[str]:
    """A number with this decimal mark, and perhaps this mark between its groups of digits."""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}})"
    return re.compile(rf"[+-]?({whole}([{point}]\d*)?|[{point}]\d+)(e[+-]?\d+)?%?", re.ASCII)


_STYLES = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def _bare(cell: str) -> str | None:
    """Without currency signs and spaces; "" if it is missing, and None if it is no number."""
    if cell.lower() in _MISSING:
        return ""
    cell = cell.lower().replace("−", "-").removeprefix("'")
    cell = _CURRENCY.sub("", cell)
    cell = _SPACED.sub("", cell)
    cell = re.sub(r"\s+%$", "%", cell)
    cell = _ACCOUNTING_NEGATIVE.sub(r"-\1\2", cell)
    return cell if any(style.fullmatch(cell) for style in _STYLES.values()) else None


class NumberColumn(NamedTuple):
    """A column that may hold numbers, before the decimal mark is known."""

    cells: pd.Series
    bare: pd.Series
    """As `_bare` gives them."""
    plain: Array | None
    """Its values, if Python reads every cell as it stands."""

    @classmethod
    def of(cls, cells: pd.Series) -> "NumberColumn":
        try:
            plain = np.array([float(x) if x else np.nan for x in cells])
            if "_" not in "".join(cells):  # Python reads 1_000 as a number.
                return cls(cells, bare=cells, plain=plain)
        except ValueError:
            pass
        return cls(cells, bare=cells.map({x: _bare(x) for x in cells.unique()}), plain=None)

    @property
    def text(self) -> pd.Series:
        """The cells that are not numbers."""
        return self.cells[self.bare.isna()]

    @property
    def has_numbers(self) -> bool:
        return bool((self.bare.dropna() != "").any())

    def places_of(self, mark: str | None) -> Iterator[str]:
        """Where a cell can only have this decimal mark; for None, where it could have either."""
        wanted = [mark] if mark else list(_STYLES)
        for line, cell in self.bare.items():
            if "," in cell or "." in cell:
                fits = [x for x, style in _STYLES.items() if style.fullmatch(cell.lower())]
                if fits == wanted:
                    yield f"{self.cells[line]!r} in line {line}, column {self.cells.name!r}"

    def values(self, mark: str) -> Array:
        if self.plain is not None and mark == ".":
            return self.plain
        values = {cell: _value(cell.lower(), mark) for cell in self.bare.unique()}
        return self.bare.map(values).to_numpy(float)


def _value(cell: str, mark: str) -> float:
    other = "," if mark == "." else "."
    if not _STYLES[mark].fullmatch(cell):  # A cell that can be read in only one way is read so.
        mark, other = other, mark
    digits = cell.replace(other, "").replace(mark, ".")
    if not digits.endswith("%"):
        return float(digits or "nan")
    percent = digits.removesuffix("%")
    if "e" in percent:
        return float(percent) / 100
    return float(f"{percent}e-2")  # Unlike a division, this rounds only once.


def _first_place(columns: list[NumberColumn], mark: str | None) -> str | None:
    return next((place for column in columns for place in column.places_of(mark)), None)


def decimal_mark(columns: list[NumberColumn], separator: str, given: str | None) -> str:
    """The mark by which to read cells such as 1.234 and 1,234."""
    # Plain columns have no comma, and are searched only when that is needed, since it is slow.
    formatted = [x for x in columns if x.plain is None]
    comma = _first_place(formatted, ",")
    if given:
        contrary = comma if given == "." else _first_place(columns, ".")
        if contrary:
            raise ValueError(f"{contrary} does not have the decimal mark {given!r}.")
        return given
    if separator == "," and not any("," in cell for x in formatted for cell in x.bare):
        return "."
    point = _first_place(columns, ".")
    if point and not comma:
        return "."
    if comma and not point:
        return ","
    doubtful = _first_place(columns, None)
    if not doubtful:
        return "."
    if point:
        raise ValueError(
            f"The file has both decimal marks, as in {point} and {comma}, so {doubtful} can "
            "be read in two ways. Write the numbers in one way."
        )
    raise ValueError(
        f"{doubtful} may have a decimal mark or a thousands mark. Say which with --decimal . "
        "or --decimal ,"
    )
