"""Python values as JSON and plain arrays, with no pickle. docs/format.md lists the tags.

A value that JSON lacks becomes {"$tag": parts}. Labelled values are decoded again as they are
written, so what would not come back the same is refused while the old file is still there.
"""

import datetime as dt
import decimal
import uuid
import zoneinfo
from collections.abc import Callable, Mapping
from types import UnionType
from typing import Any, NamedTuple

import dateutil.tz  # type: ignore[import-untyped]
import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from gposterior._core.lazy import Lazy
from gposterior._core.types import Array


class Codec(NamedTuple):
    """How the values of one type are taken apart and put together again."""

    kind: type | UnionType
    parts: Callable[[Any], list[Any]]
    """From a value to simpler ones, which are encoded in their turn."""
    make: Callable[..., Any]
    """From those parts, as its arguments, to the value."""


def _zone_parts(zone: dt.tzinfo) -> list[Any]:
    """A fixed offset in seconds, or else the zone's name."""
    offset = zone.utcoffset(None)
    if offset is not None and not isinstance(zone, zoneinfo.ZoneInfo):
        return [offset.total_seconds(), isinstance(zone, dateutil.tz.tzoffset)]
    if path := getattr(zone, "_filename", None):  # dateutil's zones have no other name.
        return ["dateutil/" + path.rpartition("zoneinfo/")[2]]
    return [getattr(zone, "key", None) or getattr(zone, "zone", None) or "dateutil/"]


def _zone(name: str | float, is_dateutils: bool = False) -> dt.tzinfo:
    if is_dateutils:
        return dateutil.tz.tzoffset(None, float(name))
    if isinstance(name, str):
        return pd.DatetimeTZDtype(tz=name).tz
    return dt.timezone(dt.timedelta(seconds=name)) if name else dt.UTC


def _objects(items: list[Any], shape: list[int]) -> Array:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _index(values: Any, name: Any, frequency: str | None) -> pd.Index:
    index = pd.Index(values, values.dtype, name=name, tupleize_cols=False)
    return type(index)(index, freq=frequency) if frequency else index


def _frequency(index: pd.Index) -> str | None:
    """Only where its name says it all, as that of a calendar with holidays does not."""
    if not isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) or index.freq is None:
        return None
    try:
        is_named = pd.tseries.frequencies.to_offset(index.freqstr) == index.freq
    except ValueError:
        return None
    return index.freqstr if is_named else None


def _values(column: pd.Series | pd.Index) -> Array | ExtensionArray:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _frame(columns: list[Any], index: pd.Index, names: pd.Index) -> pd.DataFrame:
    series = {j: pd.Series(x, dtype=x.dtype) for j, x in enumerate(columns)}
    return pd.DataFrame(series, range(len(index))).set_axis(index).set_axis(names, axis=1)


def _extension_parts(array: ExtensionArray) -> list[Any]:
    if isinstance(array.dtype, pd.StringDtype):
        return [array.tolist(), [array.dtype.storage, array.dtype.na_value]]
    return [array.tolist(), str(array.dtype)]


def _extension(items: list[Any], dtype: str | list[Any]) -> ExtensionArray:
    if isinstance(dtype, list):  # Text, whose storage depends on what is installed
        _storage, missing_value = dtype
        dtype = "string" if missing_value is pd.NA else "str"
    return pd.array(items, dtype)


# The first kind that fits is used, so a subclass stands before its parent.
_CODECS: dict[str, Codec] = {
    "missing": Codec(
        type(pd.NA) | type(pd.NaT), lambda x: [x is pd.NA], lambda na: pd.NA if na else pd.NaT
    ),
    "tuple": Codec(tuple, list, lambda *items: items),
    "dict": Codec(
        dict,
        lambda x: [list(x), list(x.values())],
        lambda keys, values: dict(zip(keys, values, strict=True)),
    ),
    "lazy": Codec(Lazy, lambda x: [x.get()], Lazy.of),
    "objects": Codec(np.ndarray, lambda x: [x.ravel().tolist(), list(x.shape)], _objects),
    "scalar": Codec(np.generic | complex, lambda x: [np.asarray(x)], lambda x: x[()]),
    "bytes": Codec(bytes, lambda x: [x.hex()], bytes.fromhex),
    "decimal": Codec(decimal.Decimal, lambda x: [str(x)], decimal.Decimal),
    "uuid": Codec(uuid.UUID, lambda x: [str(x)], uuid.UUID),
    "zone": Codec(dt.tzinfo, _zone_parts, _zone),
    "timestamp": Codec(
        pd.Timestamp,
        lambda x: [x.to_datetime64(), x.tz],
        lambda x, zone: pd.Timestamp(x, tz="UTC").tz_convert(zone),
    ),
    "datetime": Codec(dt.datetime, lambda x: [pd.Timestamp(x)], pd.Timestamp.to_pydatetime),
    "date": Codec(dt.date, lambda x: [x.isoformat()], dt.date.fromisoformat),
    "time": Codec(dt.time, lambda x: [x.isoformat()], dt.time.fromisoformat),
    "duration": Codec(pd.Timedelta, lambda x: [x.to_timedelta64()], pd.Timedelta),
    "timedelta": Codec(dt.timedelta, lambda x: [x.days, x.seconds, x.microseconds], dt.timedelta),
    "period": Codec(
        pd.Period,
        lambda x: [x.ordinal, x.freqstr],
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "interval": Codec(pd.Interval, lambda x: [x.left, x.right, x.closed], pd.Interval),
    "range": Codec(
        pd.RangeIndex,
        lambda x: [x.start, x.stop, x.step, x.name],
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    "multiindex": Codec(
        pd.MultiIndex,
        lambda x: [list(x.levels), list(x.codes), list(x.names)],
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "index": Codec(pd.Index, lambda x: [_values(x), x.name, _frequency(x)], _index),
    "categorical": Codec(
        pd.Categorical,
        lambda x: [x.codes, x.categories, bool(x.ordered)],
        pd.Categorical.from_codes,
    ),
    "times": Codec(
        pd.arrays.DatetimeArray,
        lambda x: [(x.tz_convert(None) if x.tz else x).to_numpy(), x.tz],
        lambda x, zone: pd.DatetimeIndex(x, tz="UTC").tz_convert(zone).array,
    ),
    "intervals": Codec(
        pd.arrays.IntervalArray,
        lambda x: [x.left, x.right, x.closed],
        pd.arrays.IntervalArray.from_arrays,
    ),
    "extension": Codec(ExtensionArray, _extension_parts, _extension),
    "series": Codec(
        pd.Series,
        lambda x: [_values(x), x.index, x.name],
        lambda values, index, name: pd.Series(values, index, values.dtype, name),
    ),
    "frame": Codec(
        pd.DataFrame,
        lambda x: [[_values(column) for _, column in x.items()], x.index, x.columns],
        _frame,
    ),
}


def _is_same(first: Any, second: Any) -> bool:
    if isinstance(first, pd.DataFrame):
        return True  # Its columns and labels are checked one by one.
    if isinstance(first, pd.Series | pd.Index | ExtensionArray):
        # A zone of a fixed offset comes back as Python's own, with the same times.
        first, second = (pd.Index(x, x.dtype, tupleize_cols=False) for x in (first, second))
        same = first.equals(second) or list(map(str, first)) == list(map(str, second))
        return first.dtype.kind == second.dtype.kind and same
    return True


class Encoding:
    """One file's arrays, and the codecs of its own records."""

    def __init__(self, codecs: Mapping[str, Codec], arrays: dict[str, Any] | None = None) -> None:
        self.codecs = {**codecs, **_CODECS}
        self.arrays = arrays or {}
        self._array_names: dict[int, str] = {}
        """By each array's id, so that one which appears twice is stored once."""

    def encode(self, value: Any) -> Any:
        """What JSON can hold. Arrays are put in `arrays`, and stand as their names."""
        if isinstance(value, np.number | np.bool_ | np.str_) and value.dtype.kind in "fiubU":
            value = value.item()
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, list):
            return [self.encode(x) for x in value]
        if isinstance(value, dict) and all(type(x) is str and x[:1] != "$" for x in value):
            return {key: self.encode(x) for key, x in value.items()}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            name = self._array_names.setdefault(id(value), f"array{len(self.arrays)}")
            self.arrays[name] = value
            return {"$array": name}
        for tag, codec in self.codecs.items():
            if isinstance(value, codec.kind):
                parts = codec.parts(value)
                encoded = {f"${tag}": self.encode(parts)}
                if tag in _CODECS:
                    self._require_round_trip(value, encoded)
                return encoded
        if isinstance(value, str | int | float):  # An enum, say, which equals its plain value
            return value
        raise _refusal(value)

    def _require_round_trip(self, value: object, encoded: object) -> None:
        if isinstance(value, dict | tuple | Lazy | np.ndarray):
            return  # What they contain has been checked already.
        try:
            same = _is_same(value, self.decode(encoded))
        except (TypeError, ValueError, KeyError, NotImplementedError) as error:
            raise _refusal(value) from error
        if not same:
            raise _refusal(value)

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(x) for x in value]
        if not isinstance(value, dict):
            return value
        if len(value) == 1:
            ((key, parts),) = value.items()
            if key == "$array" and isinstance(parts, str):
                return self.arrays[parts]
            if key[:1] == "$" and key[1:] in self.codecs and isinstance(parts, list):
                return self.codecs[key[1:]].make(*self.decode(parts))
        return {key: self.decode(x) for key, x in value.items()}


def _refusal(value: object) -> TypeError:
    kind = getattr(value, "dtype", type(value).__name__)
    return TypeError(
        f"Only numbers, text and dates can be saved, and the data or labels hold {kind}. Convert "
        "it, for instance with astype(str)."
    )


def alike(first: Array, second: Array) -> bool:
    """Whether saved numbers and fresh ones agree, but for another machine's rounding."""
    if first.shape != second.shape:
        return False
    return np.allclose(first, second, rtol=1e-7, atol=1e-9, equal_nan=True)
