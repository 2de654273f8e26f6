"""The table in a CSV file, as text, with each row under its line number."""

import csv
import io
import itertools
import unicodedata
from pathlib import Path
from typing import NamedTuple

import pandas as pd

_SEPARATORS = (",", ";", "\t", "|")
_TITLE_LINES = 100
"""The header is looked for in so many lines, since titles may stand above it."""
_MOST_HEADER_LINES = 8
_MOST_LISTED = 10
_LONGEST_LISTED = 40


def folded(name: str) -> str:
    """Without the differences of case, spaces, underscores and the forms of Unicode."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").split()).casefold()


def column_named(name: str, columns: list[str], option: str) -> str:
    """In any letter case, unless that leaves a choice."""
    matches = [x for x in columns if x == name]
    if not matches:
        matches = [x for x in columns if folded(x) == folded(name)]
    if not matches:
        raise ValueError(f"{option} {name!r} is not a column. The file has {listed(columns)}.")
    if len(matches) > 1:
        raise ValueError(f"{option} {name!r} could be any of {listed(matches)}.")
    return matches[0]


def columns_named(names: list[str] | None, columns: list[str], option: str) -> list[str]:
    """For an option that takes several names, and is None if it was not given."""
    return [column_named(name, columns, option) for name in names or []]


def listed(columns: list[str]) -> str:
    text = ", ".join(x[:_LONGEST_LISTED] or "the first column" for x in columns[:_MOST_LISTED])
    if len(columns) > _MOST_LISTED:
        text += f" and {len(columns) - _MOST_LISTED:,} more"
    return text


class Wanted(NamedTuple):
    """The header is known by having one of these names, which this option gave."""

    option: str
    names: list[str]


def read(text: str, wanted: Wanted, path: Path) -> tuple[pd.DataFrame, str]:
    """The cells under the header, and the separator."""
    lines = _lines(text)
    header = _header(lines, wanted)
    if header is None:
        raise ValueError(f"{path} holds no table with commas, semicolons, tabs or bars.")
    if not header.has(wanted):
        raise ValueError(
            f"{wanted.option} {wanted.names[0]!r} is not a column of {path}. It has "
            f"{listed(header.names)}."
        )
    try:
        grid = _grid(lines[header.top :], header.separator)
    except csv.Error as error:
        raise ValueError(f"{path} has a quotation mark out of place: {error}.") from None
    return _under_header(grid.set_axis(grid.index + header.top), wanted), header.separator


def has_header(text: str, wanted: Wanted) -> bool:
    header = _header(_lines(text), wanted)
    return header is not None and header.has(wanted)


def _lines(text: str) -> list[str]:
    return io.StringIO(text.removeprefix("\ufeff"), newline=None).readlines()


def _grid(lines: list[str], separator: str) -> pd.DataFrame:
    """By the line on which each row starts. A cell that its row lacks is missing."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows = []
    starts = [1]
    for row in reader:
        rows.append([cell.strip() for cell in row])
        starts.append(reader.line_num + 1)  # A quoted cell may span lines.
    columns = itertools.zip_longest(*rows)
    return pd.DataFrame(dict(enumerate(columns)), starts[:-1], dtype=object)


class _Header(NamedTuple):
    top: int
    """The number of lines above it."""
    separator: str
    names: list[str]

    def has(self, wanted: Wanted) -> bool:
        return not set(map(folded, wanted.names)).isdisjoint(map(folded, self.names))


def _header(lines: list[str], wanted: Wanted) -> _Header | None:
    """The first of the widest lines that have a wanted name, since a title may have it too."""
    lines = lines[:_TITLE_LINES]
    candidates = [header for top in range(len(lines)) for header in _headers_at(lines, top)]
    return max(
        candidates, key=lambda x: (x.has(wanted), len(x.names), -x.top, x.separator), default=None
    )


def _headers_at(lines: list[str], top: int) -> list[_Header]:
    """The header that would start at this line, for each separator that the line has."""
    headers = []
    for separator in _SEPARATORS:
        if separator not in lines[top]:
            continue
        try:
            cells = _grid(_lines_of_row(lines, top), separator).iloc[0].dropna()
        except csv.Error:
            continue
        headers.append(_Header(top, separator, names=[x for x in cells if x]))
    return headers


def _lines_of_row(lines: list[str], top: int) -> list[str]:
    """A quoted name may be wrapped, so the row goes on until its quotation marks pair up."""
    for count in range(1, _MOST_HEADER_LINES + 1):
        row = lines[top : top + count]
        if "".join(row).count('"') % 2 == 0:
            return row
    return [lines[top]]


def _under_header(grid: pd.DataFrame, wanted: Wanted) -> pd.DataFrame:
    """The rows of data, with the first row of the grid as their column names."""
    lengths = grid.notna().sum(axis=1)
    grid = grid.where(grid.notna(), "")
    names = [" ".join(x.split()) for x in grid.iloc[0]]
    width = max(j for j, name in enumerate(names) if name) + 1
    is_blank = (grid == "").all(axis=1)
    is_header = (grid == grid.iloc[0]).all(axis=1)  # It may come again.
    grid = grid[~is_blank & ~is_header]
    if grid.empty:
        raise ValueError("The file has no rows under its header.")
    is_filled = grid != ""
    _require_lengths(is_filled, lengths.loc[grid.index], names[:width], wanted)

    in_use = [j for j in range(width) if names[j] or is_filled.iloc[:, j].any()]
    # Only the first may have no name, as when pandas or R writes an index.
    if unnamed := [j for j in in_use[1:] if not names[j]]:
        raise ValueError(f"Column {unnamed[0] + 1} has values and no name in the header.")
    table = grid.iloc[:, in_use].set_axis([names[j] for j in in_use], axis=1)
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"Two columns are called {twice!r}.")
    return table


def _require_lengths(
    is_filled: pd.DataFrame, lengths: pd.Series, names: list[str], wanted: Wanted
) -> None:
    """Refuse a row whose cells may have slipped into other columns."""
    width = len(names)
    is_long = is_filled.iloc[:, width:].any(axis=1)
    if is_long.any():
        raise ValueError(
            f"Line {is_long.idxmax()} has more cells than the header's {width}. A number with a "
            "comma in it needs quotation marks, or semicolons between the cells."
        )
    # A row may stop before a last outcome that is not yet known, and a lone cell may be a footer.
    ends_in_outcome = wanted.option == "--outcome" and folded(names[-1]) == folded(wanted.names[0])
    needed = width - 1 if ends_in_outcome else width
    is_short = (lengths < needed) & (is_filled.sum(axis=1) > 1)
    if is_short.any():
        raise ValueError(
            f"Line {is_short.idxmax()} has {lengths[is_short].iloc[0]} cells and the header has "
            f"{width}, so it is not clear which are missing. Write the empty ones too."
        )
