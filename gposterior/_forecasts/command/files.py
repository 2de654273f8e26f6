"""The table in a file of any kind, as text. The kind is told by the ending of the name."""

import csv
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from gposterior._forecasts.command import cells

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""Those that Excel saves."""
_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
_PARQUET = (".parquet", ".pq")


def read(
    path: Path, wanted: cells.Wanted, encoding: str | None, sheet: str | None
) -> tuple[pd.DataFrame, str]:
    """The cells under the header, by the number of their line, and the separator."""
    if not path.exists() or path.is_dir():
        raise ValueError(f"There is no file {str(path)!r}.")
    ending = path.suffix.lower()
    if ending in _OTHER_WORKBOOKS:
        raise ValueError(f"{path} is a kind of workbook that cannot be read. Save it as .xlsx.")
    if ending in _PARQUET:
        return _parquet(path), ","
    text = _sheet(path, wanted, sheet) if ending in _WORKBOOKS else _text(path, encoding)
    return cells.read(text, wanted, path)


def _text(path: Path, encoding: str | None) -> str:
    import charset_normalizer

    content = path.read_bytes()
    if path.suffix.lower() == ".gz":
        try:
            content = gzip.decompress(content)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{path} is not a whole gzip file: {error}.") from None
    advice = "Save it as CSV in UTF-8, or name its encoding, as in --encoding cp1250."
    if encoding is None:
        match = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1).best()
        if match is None or "\0" in str(match):
            raise ValueError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. {advice}")
        return str(match)
    try:
        return content.decode(encoding)
    except UnicodeError:
        raise ValueError(f"{path} is not text in {encoding}. {advice}") from None
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is not an encoding.") from None


def _sheet(path: Path, wanted: cells.Wanted, name: str | None) -> str:
    """As CSV: the sheet that is named, or else the only one that has the wanted header."""
    import openpyxl

    try:
        book = openpyxl.load_workbook(path, data_only=True)
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError(f"{path} is not a whole Excel workbook: {error}.") from None
    sheets = {sheet.title: _as_csv(sheet.iter_rows(values_only=True)) for sheet in book.worksheets}
    titles = list(sheets)
    if name is not None:
        titles = [title for title in titles if cells.folded(title) == cells.folded(name)]
        if not titles:
            raise ValueError(f"{path} has no sheet {name!r}. It has {cells.listed(list(sheets))}.")
    with_header = [title for title in titles if cells.has_header(sheets[title], wanted)]
    if len(with_header) > 1:
        raise ValueError(
            f"Several sheets of {path} have such a table: {cells.listed(with_header)}. Name one in "
            "--sheet."
        )
    return sheets[(with_header or titles)[0]]


def _as_csv(rows: Iterable[tuple[object, ...]]) -> str:
    """With one line for each row, so that messages give the sheet's own numbers."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [" ".join(cell.split()) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def _parquet(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_parquet(path)
    except ValueError as error:
        raise ValueError(f"{path} is not a whole Parquet file: {error}") from None
    if any(table.index.names) or table.index.dtype.kind == "M":
        table = table.reset_index()
    if table.empty:
        raise ValueError(f"{path} has no rows.")
    texts = {str(name): _as_text(column) for name, column in table.items()}
    return pd.DataFrame(texts, pd.RangeIndex(1, len(table) + 1), dtype=object)


def _as_text(column: pd.Series) -> list[str]:
    codes, values = column.factorize()
    texts = [*(str(value).strip() for value in values.tolist()), ""]  # A missing value has code -1.
    return [texts[code] for code in codes.tolist()]
