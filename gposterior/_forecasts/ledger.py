"""The labels that a `Combiner` has met, and the forecasts that still wait for an outcome."""

import datetime as dt
import decimal
import json
import re
import uuid
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.types import Array
from gposterior._forecasts.series import ISO_DATE


class Waiting(NamedTuple):
    """A prediction whose outcome has not come."""

    forecasts: Array
    """Of the experts that were known at the time."""
    issued: Array
    """The members' forecasts."""
    combined: float


class Ledger(NamedTuple):
    """A mapping that is never changed. A label's entry is None once its outcome is learned.

    Adding to a copy of one dict would take time in proportion to the past. These are merged only
    when they are of like size, as the digits of a counter carry, which takes logarithmic time.
    """

    parts: tuple[dict[str, Waiting | None], ...] = ()

    def has(self, key: str) -> bool:
        return any(key in part for part in self.parts)

    def waiting(self, key: str) -> Waiting | None:
        return next((part[key] for part in reversed(self.parts) if key in part), None)

    def with_entry(self, key: str, entry: Waiting | None) -> "Ledger":
        parts = list(self.parts)
        last = {key: entry}
        while parts and len(parts[-1]) <= 2 * len(last):
            last = parts.pop() | last
        return Ledger((*parts, last))

    def merged(self) -> dict[str, Waiting | None]:
        return {key: entry for part in self.parts for key, entry in part.items()}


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
