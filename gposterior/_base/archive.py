"""Saved files: a NumPy zip of plain arrays, with a JSON header that refers to them."""

import json
import os
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from gposterior._base.version import VERSION

FORMAT = 1
_MARK = "gposterior"


def write(path: str | os.PathLike[str], kind: str, content: dict[str, Any]) -> None:
    """Replace the file atomically. An array goes into the header as {"$array": its name}."""
    arrays: dict[str, Any] = {}

    def set_aside(item: Any) -> Any:
        if isinstance(item, np.generic):
            return item.item()
        arrays[name := f"array{len(arrays)}"] = item
        return {"$array": name}

    header = {
        "format": _MARK,
        "version": FORMAT,
        "written_by": VERSION,
        "kind": kind,
        "content": content,
    }
    text = json.dumps(header, default=set_aside)
    if any(np.asarray(array).dtype.hasobject for array in arrays.values()):
        raise TypeError(
            "Only numbers, text and dates can be saved, and these data hold other objects."
        )
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(prefix=".gposterior-", dir=target.parent) as folder:
        with open(draft := Path(folder, "draft"), "wb") as file:
            np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)


def read(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any]]:
    """The kind of thing that the file holds, and its content."""
    name = repr(os.fspath(path))
    foreign = ValueError(f"{name} is not a file that gposterior saved.")
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise foreign
        try:
            with zipfile.ZipFile(file) as archive:
                if "header.npy" not in archive.namelist():
                    raise foreign
                arrays = {
                    member.removesuffix(".npy"): np.lib.format.read_array(archive.open(member))
                    for member in archive.namelist()
                }
        except (zipfile.BadZipFile, EOFError, OSError, ValueError, NotImplementedError) as error:
            if error is foreign:
                raise
            raise ValueError(f"{name} is truncated or damaged: {error}") from None

    def put_back(item: dict[str, Any]) -> Any:
        return arrays[item["$array"]] if isinstance(item.get("$array"), str) else item

    try:
        header = json.loads(arrays["header"].tobytes(), object_hook=put_back)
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
    return header["kind"], header["content"]
