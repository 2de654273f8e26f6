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


def _pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}})"
    return re.compile(rf"[+-]?({whole}([{point}]\d*)?|[{point}]\d+)(e[+-]?\d+)?%?", re.ASCII)


_STYLES = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def _bare(cell: str) -> str | None:
    """Without currency signs and spaces; "" if it is missing, and None if it is no number."""
    if is_missing(cell):
        return ""
    cell = _SPACED.sub("", _CURRENCY.sub("", cell.lower().replace("−", "-").removeprefix("'")))
    cell = re.sub(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", re.sub(r"\s+%$", "%", cell))
    return cell if any(style.fullmatch(cell) for style in _STYLES.values()) else None


class Column(NamedTuple):
    cells: pd.Series
    bare: pd.Series
    plain: Array | None
    """Its values, if Python reads every cell as it stands."""

    @classmethod
    def of(cls, cells: pd.Series) -> "Column":
        try:
            plain = np.array([float(x) if x else np.nan for x in cells])
            if "_" not in "".join(cells):
                return cls(cells, cells, plain)
        except ValueError:
            pass
        return cls(cells, cells.map({x: _bare(x) for x in cells.unique()}), None)

    @property
    def text(self) -> pd.Series:
        """The cells that are not numbers."""
        return self.cells[self.bare.isna()]

    @property
    def has_numbers(self) -> bool:
        return bool((self.bare.dropna() != "").any())

    def marked(self, mark: str | None) -> Iterator[str]:
        """Where a cell can only have this decimal mark; for None, where it could have either."""
        for line, cell in self.bare.items():
            if "," in cell or "." in cell:
                fits = [x for x, style in _STYLES.items() if style.fullmatch(cell.lower())]
                if fits == ([mark] if mark else list(_STYLES)):
                    yield f"{self.cells[line]!r} in line {line}, column {self.cells.name!r}"

    def values(self, mark: str) -> Array:
        if self.plain is not None and mark == ".":
            return self.plain
        values = {cell: _value(cell.lower(), mark) for cell in self.bare.unique()}
        return self.bare.map(values).to_numpy(float)


def _value(cell: str, mark: str) -> float:
    other = "," if mark == "." else "."
    if not _STYLES[mark].fullmatch(cell):
        mark, other = other, mark
    digits = cell.replace(other, "").replace(mark, ".")
    if not digits.endswith("%"):
        return float(digits or "nan")
    return float(digits[:-1]) / 100 if "e" in digits else float(digits[:-1] + "e-2")


def decimal_mark(columns: list[Column], separator: str, given: str | None) -> str:
    """The mark by which to read cells such as 1.234 and 1,234."""

    def first(mark: str | None, among: list[Column]) -> str | None:
        return next((place for column in among for place in column.marked(mark)), None)

    others = [x for x in columns if x.plain is None]
    comma = first(",", others)
    if given:
        if against := comma if given == "." else first(".", columns):
            raise ValueError(f"{against} does not have the decimal mark {given!r}.")
        return given
    if separator == "," and not any("," in cell for x in others for cell in x.bare):
        return "."
    point = first(".", columns)
    if bool(point) != bool(comma):
        return "." if point else ","
    if doubtful := first(None, columns):
        if point:
            raise ValueError(
                f"The file has both decimal marks, as in {point} and {comma}, so {doubtful} can "
                "be read in two ways. Write the numbers in one way."
            )
        raise ValueError(
            f"{doubtful} may have a decimal mark or a thousands mark. Say which with --decimal . "
            "or --decimal ,"
        )
    return "."
