"""The labels that a `Combiner` has met, in a mapping that is cheap to copy with one more."""

import datetime as dt
import decimal
import json
import re
import uuid
from dataclasses import dataclass
from numbers import Real
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from gposterior._forecasts.tables.times import ISO_DATE

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Ledger(Generic[Key, Value]):
    """A mapping that is never changed.

    Adding to a copy of one dict would take time in proportion to the past. These are merged only
    when they are of like size, as the digits of a counter carry, which takes logarithmic time.
    """

    parts: tuple[dict[Key, Value], ...] = ()

    def has(self, key: Key) -> bool:
        return any(key in part for part in self.parts)

    def get(self, key: Key) -> Value | None:
        return next((part[key] for part in reversed(self.parts) if key in part), None)

    def with_entry(self, key: Key, entry: Value) -> "Ledger[Key, Value]":
        parts = list(self.parts)
        last = {key: entry}
        while parts and len(parts[-1]) <= 2 * len(last):
            last = parts.pop() | last
        return Ledger((*parts, last))

    def merged(self) -> dict[Key, Value]:
        return {key: entry for part in self.parts for key, entry in part.items()}

    def latest(self, count: int) -> dict[Key, Value]:
        """Up to so many of the entries that came last."""
        entries: dict[Key, Value] = {}
        for part in reversed(self.parts):
            for key in reversed(part):
                if len(entries) == count:
                    return entries
                entries.setdefault(key, part[key])
        return entries


def key_of(label: Any) -> str:
    """One text for each label, so that a day is the same as a date, a timestamp or ISO text."""
    if isinstance(label, tuple):
        return "tuple " + json.dumps([key_of(part) for part in label])
    if pd.api.types.is_scalar(label) and pd.isna(label):
        raise ValueError(f"label is missing: it is {label!r}. Give the date, say, of the forecast.")
    if isinstance(label, str):
        if not re.fullmatch(ISO_DATE, label) or pd.isna(pd.to_datetime(label, errors="coerce")):
            return f"text {label}"
        label = pd.Timestamp(str(label))
    if isinstance(label, pd.Period):
        label = label.start_time
    if isinstance(label, dt.date | np.datetime64):
        time = pd.Timestamp(label)
        if time.tz:
            time = time.tz_convert("UTC")
        return f"time {time.isoformat()}"
    if isinstance(label, dt.timedelta | np.timedelta64):
        return f"duration {pd.Timedelta(label).isoformat()}"
    if isinstance(label, Real | decimal.Decimal):
        number: Any = label  # mypy does not know that a Real has int().
        if float(number).is_integer():
            return f"number {int(number)}"
        return f"number {float(number)}"
    if isinstance(label, uuid.UUID):
        return f"text {label}"
    raise TypeError(
        f"label must be a date, a number, text or a tuple of those, not {type(label).__name__}. "
        "It comes second, after the forecasts or the outcome."
    )
