"""From format 1, which stored labels and rows in a form of its own."""

import ast
import re
from typing import Any

import numpy as np
import pandas as pd

from gposterior._files.encoding import Encoding


def migrated(kind: str, content: Any, encoding: Encoding) -> Any:
    if kind != "Learner":
        return content
    learner = _learner(encoding.decode(content))
    return encoding.encode(learner)


def _learner(saved: dict[str, Any]) -> dict[str, Any]:
    stream = saved["stream"]
    if stream and stream["rows"]:
        labels = pd.Index(_column(stream["labels"]))
        stream = stream | {"labels": labels, "rows": _rows(stream["rows"], labels)}
    experts = saved["labels"]
    if experts:
        experts = pd.Index([_expert_name(name) for name in _column(experts)])
    return saved | {"stream": stream, "labels": experts}


def _expert_name(name: object) -> object:
    """A tuple was stored as a list, or as its text."""
    if isinstance(name, str) and re.fullmatch(r"\(.*,.*\)", name):
        try:
            return ast.literal_eval(name)
        except (ValueError, SyntaxError):
            return name
    return tuple(name) if isinstance(name, list) else name


def _column(saved: dict[str, Any]) -> Any:
    """A column's values. Which keys it has tells how it was stored."""
    if "codes" in saved:
        categories = _column(saved["categories"])
        return pd.Categorical.from_codes(saved["codes"], categories, saved["ordered"])
    if "zone" in saved:
        zone = re.sub(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", r"dateutil/\1", saved["zone"])
        if zone.startswith("tz"):  # Such as tzutc() or tzlocal(), which have no name
            zone = "UTC"
        return pd.DatetimeIndex(saved["array"], tz="UTC").tz_convert(zone).array
    if "array" in saved:
        return saved["array"]
    if saved["dtype"].startswith(("object", "interval")):  # Intervals were stored as text.
        return np.array(saved["items"], object)
    return pd.array(saved["items"], saved["dtype"])


def _rows(saved: dict[str, Any], labels: pd.Index) -> Any:
    columns = {
        tuple(name) if isinstance(name, list) else name: _column(column)
        for name, column in saved["columns"]
    }
    if saved["form"] == "dict":
        return columns
    if saved["form"] == "frame":
        return pd.DataFrame(columns, labels)
    ((name, column),) = columns.items()
    if saved["form"] == "series":
        return pd.Series(column, labels, name=name)
    return column
