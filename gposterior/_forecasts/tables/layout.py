"""The role of each column: as the user names it, or as a well-known layout has it."""

import difflib
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from gposterior._core.types import Array


class Roles(NamedTuple):
    """Names of columns or index levels. Each is None if nothing has that role."""

    by: Any = None
    """This may also be the rows' series themselves."""
    time: Any = None
    issued: Any = None
    expert: Any = None
    """The column that names the experts of a long table, or a list of a wide table's experts."""
    value: Any = None
    level: Any = None

    @property
    def is_long(self) -> bool:
        return isinstance(self.expert, str) and self.value is not None

    @property
    def listed_experts(self) -> list[Hashable] | None:
        return None if self.expert is None or self.is_long else list(self.expert)


class Layout(NamedTuple):
    """A way of publishing forecasts, which is known by the names of its two columns of times."""

    name: str
    issued: tuple[str, ...]
    time: tuple[str, ...]
    by: tuple[str, ...]
    expert: str | None = None
    value: str | None = None
    level: str | None = None
    is_strict: bool = False
    """Whether the outcome of the very date of an issue is unknown at that issue."""

    @property
    def columns(self) -> list[str]:
        single = [self.expert, self.value, self.level]
        return [*self.issued, *self.time, *self.by, *filter(None, single)]


HUBVERSE = Layout(
    name="a hubverse table",
    issued=("reference_date", "origin_date", "forecast_date"),
    time=("target_end_date", "target_date"),
    by=("location", "target", "age_group"),
    expert="model_id",
    value="value",
    level="output_type_id",
    is_strict=True,
)
STATSFORECAST = Layout(
    name="a statsforecast backtest", issued=("cutoff",), time=("ds",), by=("unique_id",)
)
LAYOUTS = (HUBVERSE, STATSFORECAST)
OUTPUT_TYPE = "output_type"
_INTERVAL_END = re.compile(r".+-(lo|hi)-\d+(\.\d+)?", re.IGNORECASE)
_ALWAYS_SERIES = "target"
"""Two targets of a hub are two quantities, whatever else the user takes to be the series."""


def _first_present(names: Sequence[str | None], columns: Sequence[Hashable]) -> str | None:
    return next((name for name in names if name is not None and name in columns), None)


def layout_of(columns: Sequence[Hashable], given: Roles) -> Layout | None:
    for layout in LAYOUTS:
        time = given.time or _first_present(layout.time, columns)
        issued = given.issued or _first_present(layout.issued, columns)
        if time in layout.time and issued in layout.issued:
            return layout
    return None


def completed(given: Roles, layout: Layout, columns: Sequence[Hashable]) -> Roles:
    """The layout gives the roles that the user left out."""
    by = [given.by] if isinstance(given.by, str) else given.by
    if by is None:
        by = [name for name in layout.by if name in columns] or None
    elif isinstance(by, list | tuple) and all(name in columns for name in by):
        is_lacking = _ALWAYS_SERIES in layout.by and _ALWAYS_SERIES not in by
        by = [*by, _ALWAYS_SERIES] if is_lacking and _ALWAYS_SERIES in columns else list(by)

    expert = given.expert
    if expert is None:
        expert = _first_present([layout.expert], columns)
    value = given.value
    if value is None and isinstance(expert, str):
        value = _first_present([layout.value], columns)
    return Roles(
        by=by,
        time=given.time or _first_present(layout.time, columns),
        issued=given.issued or _first_present(layout.issued, columns),
        expert=expert,
        value=value,
        level=given.level or _first_present([layout.level], columns),
    )


def require_names(given: Roles, columns: Sequence[Hashable]) -> None:
    named = [(role, getattr(given, role)) for role in ("time", "issued", "value", "level")]
    is_list = not isinstance(given.expert, str) and hasattr(given.expert, "__iter__")
    named += [("expert", name) for name in (given.expert if is_list else [given.expert])]
    for role, name in named:
        if not isinstance(name, Hashable):
            raise TypeError(f"{role} must be the name of a column, not {type(name).__name__}.")
        if name is not None and name not in columns:
            close = difflib.get_close_matches(str(name), list(map(str, columns)), n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise ValueError(f"{role}={name!r} is no column or index level of forecasts.{hint}")


def require_complete(roles: Roles) -> None:
    names_a_column = roles.expert is not None and isinstance(roles.expert, str | int)
    if names_a_column != (roles.value is not None):
        raise ValueError(
            "A long table needs both expert, the column that names the experts, and value, the "
            "column of their forecasts. For a table with a column for each expert, expert is a "
            "list of those columns."
        )
    for role in ("issued", "value", "level"):
        if roles.time is None and getattr(roles, role) is not None:
            raise ValueError(
                f"{role}={getattr(roles, role)!r} names a column, so time must name the column "
                "of the times that are forecast."
            )


def rows_to_combine(output_types: pd.Series) -> tuple[Array, list[str]]:
    """A hub's quantiles, or else its one kind of point forecast, and a note on any other rows."""
    types = sorted(output_types.unique().tolist(), key=str)
    if "quantile" not in types and types not in (["mean"], ["median"]):
        raise ValueError(
            f"{OUTPUT_TYPE!r} has {listed(types)}. Keep the rows of one of 'quantile', 'mean' and "
            "'median'."
        )
    is_kept = output_types.isin(["quantile"] if "quantile" in types else types).to_numpy()
    if is_kept.all():
        return is_kept, []
    others = listed([name for name in types if name != "quantile"])
    count = (~is_kept).sum()
    return is_kept, [f"Only the quantiles are combined, and not the {count:,} rows of {others}."]


def is_horizon(name: Hashable) -> bool:
    return isinstance(name, str) and name.casefold() == "horizon"


def is_no_forecast(name: Hashable) -> bool:
    """The horizon, or an end of an interval, such as AutoETS-lo-90."""
    return is_horizon(name) or (isinstance(name, str) and bool(_INTERVAL_END.fullmatch(name)))


def expert_columns(columns: list[Hashable], roles: Roles) -> list[Hashable]:
    """Of the columns of a wide table that have no other role."""
    listed = roles.listed_experts
    if listed is None:
        # A table of nothing but interval ends was chosen for them.
        chosen = [name for name in columns if not is_no_forecast(name)]
        return chosen or [name for name in columns if not is_horizon(name)]
    for name in listed:
        if name not in columns or listed.count(name) > 1:
            raise ValueError(f"Column {name!r} is named twice, and can have only one role.")
    return listed


def listed(names: Sequence[Hashable], most: int = 5) -> str:
    text = ", ".join(map(repr, names[:most]))
    return f"{text} and {len(names) - most:,} more" if len(names) > most else text


def not_experts(names: Sequence[Hashable]) -> tuple[str, ...]:
    """A sentence of the reading, if any column was passed over."""
    return (f"Not taken for experts: {listed(names)}.",) if names else ()
