"""The columns that the options name or that a well-known layout has, as the file spells them."""

from argparse import Namespace
from typing import NamedTuple

import pandas as pd

from gposterior._forecasts.command.cells import Wanted, column_named, columns_named, folded, listed
from gposterior._forecasts.tables import layout


class Named(NamedTuple):
    outcome: str
    by: list[str]
    time: list[str]
    """Coarsest first."""
    experts: list[str]
    issued: str | None
    expert: str | None
    value: str | None
    level: str | None

    @property
    def keys(self) -> list[str]:
        """The columns that stay text."""
        return [*self.by, *filter(None, [self.expert])]

    @property
    def ordered(self) -> list[str]:
        """The columns of dates or numbers that label the rows."""
        return [*self.time, *filter(None, [self.issued, self.level])]

    @property
    def forecasts(self) -> list[str]:
        """Empty if the experts are to be found."""
        return [self.value] if self.value else self.experts

    @property
    def all(self) -> list[str]:
        return [self.outcome, *self.keys, *self.ordered, *self.forecasts]

    def must_be_numbers(self, name: str) -> bool:
        return name == self.outcome or name in self.forecasts

    def as_roles(self) -> layout.Roles:
        return layout.Roles(
            by=self.by or None,
            time=self.time[0] if self.time else None,
            issued=self.issued,
            expert=self.expert,
            value=self.value,
            level=self.level,
        )


def wanted_header(options: Namespace) -> Wanted:
    """The header of the forecasts has the outcomes, unless those are in a file of their own."""
    if options.outcomes is None:
        return Wanted("--outcome", [options.outcome])
    usual = [name for known in layout.LAYOUTS for name in known.time]
    return Wanted("--time", options.time or usual)


def in_usual_spelling(table: pd.DataFrame) -> pd.DataFrame:
    """A well-known layout is known in any letter case."""
    for known in layout.LAYOUTS:
        usual = {folded(name): name for name in (*known.columns, layout.OUTPUT_TYPE)}
        names = [usual.get(folded(name), name) for name in table.columns]
        if len(set(names)) == len(names) and layout.layout_of(names, layout.Roles()) is known:
            return table.set_axis(names, axis=1)
    return table


def named_in(header: list[str], options: Namespace) -> Named:
    def one(name: object, option: str) -> str | None:
        return column_named(name, header, option) if isinstance(name, str) else None

    named = Named(
        outcome=column_named(options.outcome, header, "--outcome"),
        by=columns_named(options.by, header, "--by"),
        time=columns_named(options.time, header, "--time"),
        experts=columns_named(options.experts, header, "--experts"),
        issued=one(options.issued, "--issued"),
        expert=one(options.expert, "--expert"),
        value=one(options.value, "--value"),
        level=one(options.level, "--level"),
    )
    known = layout.layout_of(header, named.as_roles())
    if known:
        roles = layout.completed(named.as_roles(), known, header)
        named = named._replace(
            by=roles.by or [],
            time=named.time or [roles.time],
            issued=roles.issued,
            expert=roles.expert,
            value=roles.value,
            level=roles.level,
        )
    named = named._replace(by=[name for name in named.by if name != named.level])
    _require_consistent(named, options)
    return named


def _require_consistent(named: Named, options: Namespace) -> None:
    if len(set(named.all)) < len(named.all):
        raise ValueError(f"The options name column {max(named.all, key=named.all.count)!r} twice.")
    if (named.expert is None) != (named.value is None) or (named.expert and named.experts):
        raise ValueError(
            "A long table needs --expert, the column that names the experts, and --value, the "
            "column of their forecasts. --experts is for a table with a column for each."
        )
    if named.issued or named.expert or named.level or options.outcomes:
        if len(named.time) != 1:
            raise ValueError("Name in --time the one column of the times that are forecast.")
        if options.keep_order:
            raise ValueError(f"--keep-order would look ahead, in spite of {listed(named.time)}.")


def in_use(table: pd.DataFrame, named: Named) -> tuple[pd.DataFrame, list[str]]:
    """Without the rows and columns that are plainly no forecasts to combine, and notes on them."""
    notes: list[str] = []
    is_hub = layout.layout_of(list(table), named.as_roles()) is layout.HUBVERSE
    if is_hub and layout.OUTPUT_TYPE in table:
        is_kept, notes = layout.rows_to_combine(table[layout.OUTPUT_TYPE].map(str.lower))
        table = table[is_kept]
    others = [name for name in table if name not in named.all]
    if named.value:
        return table.drop(columns=others), notes
    if not named.experts and (unused := [name for name in others if layout.is_no_forecast(name)]):
        notes.append(f"Not taken for experts: {listed(unused)}.")
        table = table.drop(columns=unused)
    return table, notes
