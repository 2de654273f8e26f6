"""The table in a CSV file, as text, with each row under its line number."""

import io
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
    """Without the differences of case, spaces and underscores."""
    return " ".join(name.replace("_", " ").split()).casefold()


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


def read(path: Path, outcome: str, encoding: str) -> tuple[pd.DataFrame, str]:
    """The cells under the header that names `outcome`, and the separator."""
    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise ValueError(
            f"{path} is not text in {encoding}. Save it as CSV in UTF-8, or name its encoding, as "
            "in --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is not an encoding.") from None
    lines = text.split("\n")
    header = _header(lines[:_TITLE_LINES], outcome, path)
    try:
        grid = _grid(lines[header.top :], header.separator)
    except pd.errors.ParserError as error:
        raise ValueError(f"{path} has a quotation mark out of place: {error}.") from None
    lines_per_row = pd.Series(1, grid.index)
    if '"' in text:  # A quoted cell may span lines.
        lines_per_row += sum(x.str.count("\n").fillna(0).astype(int) for _, x in grid.items())
    lines_above = header.top + lines_per_row.cumsum() - lines_per_row
    grid.index = lines_above + 1
    return _under_header(grid, outcome), header.separator


def _grid(lines: list[str], separator: str) -> pd.DataFrame:
    """A cell that its row lacks is missing, and an empty one is ""."""
    width = 1 + max(line.count(separator) for line in lines)
    grid = pd.read_csv(
        io.StringIO("\n".join(lines) + "\n"),
        sep=separator,
        names=range(2 * width),  # With room for a row that spans lines
        dtype=object,
        engine="python",
        index_col=False,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    return grid.dropna(axis=1, how="all")


class _Header(NamedTuple):
    top: int
    """The number of lines above it."""
    separator: str
    names: list[str]

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.names)


def _header(lines: list[str], outcome: str, path: Path) -> _Header:
    """The first of the widest lines that name the outcome, since a title may name it too."""
    candidates = [header for top in range(len(lines)) for header in _headers_at(lines, top)]
    if not candidates:
        raise ValueError(f"{path} holds no table with commas, semicolons, tabs or bars.")
    header = max(candidates, key=lambda x: (x.has(outcome), len(x.names), -x.top, x.separator))
    if not header.has(outcome):
        raise ValueError(
            f"--outcome {outcome!r} is not a column of {path}. It has {listed(header.names)}."
        )
    return header


def _headers_at(lines: list[str], top: int) -> list[_Header]:
    """The header that would start at this line, for each separator that the line has."""
    headers = []
    for separator in _SEPARATORS:
        if separator not in lines[top]:
            continue
        try:
            cells = _grid(_lines_of_row(lines, top), separator).iloc[0].dropna()
        except (pd.errors.ParserError, IndexError):
            continue
        headers.append(_Header(top, separator, names=[x.strip() for x in cells if x.strip()]))
    return headers


def _lines_of_row(lines: list[str], top: int) -> list[str]:
    """A quoted name may be wrapped, so the row goes on until its quotation marks pair up."""
    for count in range(1, _MOST_HEADER_LINES + 1):
        row = lines[top : top + count]
        if "".join(row).count('"') % 2 == 0:
            return row
    return [lines[top]]


def _under_header(grid: pd.DataFrame, outcome: str) -> pd.DataFrame:
    """The rows of data, with the first row of the grid as their column names."""
    lengths = grid.notna().sum(axis=1)
    grid = grid.fillna("").map(str.strip).astype(object)
    names = [" ".join(x.split()) for x in grid.iloc[0]]
    width = max(j for j, name in enumerate(names) if name) + 1
    is_blank = (grid == "").all(axis=1)
    is_header = (grid == grid.iloc[0]).all(axis=1)  # It may come again.
    grid = grid[~is_blank & ~is_header]
    if grid.empty:
        raise ValueError("The file has no rows under its header.")
    is_filled = grid != ""
    _require_lengths(is_filled, lengths.loc[grid.index], names[:width], outcome)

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
    is_filled: pd.DataFrame, lengths: pd.Series, names: list[str], outcome: str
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
    needed = width - 1 if folded(names[-1]) == folded(outcome) else width
    is_short = (lengths < needed) & (is_filled.sum(axis=1) > 1)
    if is_short.any():
        raise ValueError(
            f"Line {is_short.idxmax()} has {lengths[is_short].iloc[0]} cells and the header has "
            f"{width}, so it is not clear which are missing. Write the empty ones too."
        )
