"""Saved files: a NumPy zip of plain arrays, with a JSON header that refers to them."""

import contextlib
import json
import os
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gposterior._core.types import Array
from gposterior._core.version import VERSION
from gposterior._files.encoding import Encoding
from gposterior._files.migrations import FORMAT, up_to_date
from gposterior._files.registry import RECORDS

_FORMAT_NAME = "gposterior"
_ZIP_SIGNATURE = b"PK\x03\x04"
FilePath = str | os.PathLike[str]


def write(path: FilePath, kind: str, content: Any) -> None:
    """Replace the file atomically. It keeps its permissions."""
    encoding = Encoding(RECORDS)
    header = {
        "format": _FORMAT_NAME,
        "version": FORMAT,
        "written_by": VERSION,
        "kind": kind,
        "content": encoding.encode(content),
    }
    text = json.dumps(header)
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(prefix=".gposterior-", dir=target.parent) as folder:
        draft = Path(folder, "draft")
        with open(draft, "wb") as file:
            np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **encoding.arrays)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        os.replace(draft, target)


def read(path: FilePath) -> tuple[str, Any, int]:
    """The kind of thing that the file holds, its content, and its format version."""
    name = repr(os.fspath(path))
    arrays = _read_arrays(path, name)
    header = _read_header(arrays, name)
    try:
        kind = header["kind"]
        version = header["version"]
        encoding = Encoding(RECORDS, arrays)
        content = up_to_date(kind, header["content"], version, encoding)
        return kind, encoding.decode(content), version
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{name} is truncated or damaged: {error!r}") from None


def _foreign_file_error(name: str) -> ValueError:
    return ValueError(f"{name} is not a file that gposterior saved.")


def _read_arrays(path: FilePath, name: str) -> dict[str, Array]:
    with open(path, "rb") as file:
        # A file that ends within the signature counts as truncated, not as foreign.
        if not _ZIP_SIGNATURE.startswith(file.read(len(_ZIP_SIGNATURE))):
            raise _foreign_file_error(name)
        try:
            return _unzip(file)
        except MemoryError:
            raise
        except Exception as error:  # A damaged zip or array can fail in almost any way.
            raise ValueError(f"{name} is truncated or damaged: {error}") from None


def _read_header(arrays: dict[str, Array], name: str) -> dict[str, Any]:
    try:
        header = json.loads(arrays["header"].tobytes())
        is_ours = header["format"] == _FORMAT_NAME
        is_newer = header["version"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise _foreign_file_error(name) from None
    if not is_ours:
        raise _foreign_file_error(name)
    if is_newer:
        raise ValueError(
            f"{name} has format version {header['version']}, from a newer gposterior. This one "
            f"({VERSION}) reads up to version {FORMAT}: upgrade it."
        )
    return header


def _unzip(file: BinaryIO) -> dict[str, Array]:
    with zipfile.ZipFile(file) as archive:
        if damaged := archive.testzip():  # NumPy may stop short of a member's checksum.
            raise ValueError(f"the checksum of {damaged} is wrong.")
        if "header.npy" not in archive.namelist():
            return {}
        return {
            member.removesuffix(".npy"): np.lib.format.read_array(archive.open(member))
            for member in archive.namelist()
        }
