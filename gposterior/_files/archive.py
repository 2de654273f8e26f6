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

from gposterior._core.version import VERSION
from gposterior._files.encoding import Encoding
from gposterior._files.migrations import FORMAT, up_to_date
from gposterior._files.registry import RECORDS

_MARK = "gposterior"
FilePath = str | os.PathLike[str]


def write(path: FilePath, kind: str, content: Any) -> None:
    """Replace the file atomically. It keeps its permissions."""
    encoding = Encoding(RECORDS)
    header = {
        "format": _MARK,
        "version": FORMAT,
        "written_by": VERSION,
        "kind": kind,
        "content": encoding.encode(content),
    }
    text = json.dumps(header)
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(prefix=".gposterior-", dir=target.parent) as folder:
        with open(draft := Path(folder, "draft"), "wb") as file:
            np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **encoding.arrays)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        os.replace(draft, target)


def read(path: FilePath) -> tuple[str, Any, int]:
    """The kind of thing that the file holds, its content, and its format version."""
    name = repr(os.fspath(path))
    foreign = ValueError(f"{name} is not a file that gposterior saved.")
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise foreign
        try:
            arrays = _arrays(file)
        except MemoryError:
            raise
        except Exception as error:  # A damaged zip or array can fail in almost any way.
            raise ValueError(f"{name} is truncated or damaged: {error}") from None

    try:
        header = json.loads(arrays["header"].tobytes())
        ours, newer = header["format"] == _MARK, header["version"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise foreign from None
    if not ours:
        raise foreign
    if newer:
        raise ValueError(
            f"{name} has format version {header['version']}, from a newer gposterior. This one "
            f"({VERSION}) reads up to version {FORMAT}: upgrade it."
        )
    try:
        kind, version = header["kind"], header["version"]
        encoding = Encoding(RECORDS, arrays)
        content = up_to_date(kind, header["content"], version, encoding)
        return kind, encoding.decode(content), version
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{name} is truncated or damaged: {error!r}") from None


def _arrays(file: BinaryIO) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive:
        if damaged := archive.testzip():  # NumPy may stop short of a member's checksum.
            raise ValueError(f"the checksum of {damaged} is wrong.")
        if "header.npy" not in archive.namelist():
            return {}
        return {
            member.removesuffix(".npy"): np.lib.format.read_array(archive.open(member))
            for member in archive.namelist()
        }
