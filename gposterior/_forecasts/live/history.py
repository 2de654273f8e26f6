"""All that a `Combiner` knows, and the steps that change it. No part is ever changed in place."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from gposterior._core.types import Array
from gposterior._forecasts.ensemble import Ensemble
from gposterior._forecasts.kernels import Played
from gposterior._forecasts.live.ledger import Ledger
from gposterior._forecasts.playing import Learned, play_steps, screen_steps
from gposterior._forecasts.schedule import Schedule
from gposterior._forecasts.screening import Screened

NO_STEP = -1
_FORECAST_ONE = Schedule.single(np.zeros(1, int), learns=np.array([False]))
_LEARN_ONE = Schedule.single(np.zeros(1, int), learns=np.array([True]))

Newcomers: TypeAlias = Mapping[int, tuple[float, ...]]
"""Experts that joined and have not yet missed, with the outcomes that they gave exactly."""


class Entry(NamedTuple):
    """One label's row. Its arrays have the experts that were known when it was last played."""

    forecasts: Array
    outcome: float
    predicted_at: int
    """The number of the step. A row of format 2 has none, and keeps what was issued for it."""
    learned_at: int
    combined: float
    issued: Array
    """The members' forecasts."""
    wild: Array
    centre: float
    scale: float
    was_warned: bool

    @property
    def is_empty(self) -> bool:
        return bool(np.isnan(self.forecasts).all())


class Entries(NamedTuple):
    """The fields of `Entry`, each with a row for each label. They are keys of a saved file."""

    forecasts: Array
    outcome: Array
    predicted_at: Array
    learned_at: Array
    combined: Array
    issued: Array
    wild: Array
    centre: Array
    scale: Array
    was_warned: Array

    @classmethod
    def of(cls, entries: Sequence[Entry], experts: int, members: int) -> "Entries":
        forecasts = np.full((len(entries), experts), math.nan)
        wild = np.zeros(forecasts.shape, bool)
        for t, entry in enumerate(entries):  # Experts may have joined since.
            forecasts[t, : len(entry.forecasts)] = entry.forecasts
            wild[t, : len(entry.wild)] = entry.wild
        return cls(
            forecasts=forecasts,
            outcome=np.array([x.outcome for x in entries], float),
            predicted_at=np.array([x.predicted_at for x in entries], int),
            learned_at=np.array([x.learned_at for x in entries], int),
            combined=np.array([x.combined for x in entries], float),
            issued=np.array([x.issued for x in entries], float).reshape(-1, members),
            wild=wild,
            centre=np.array([x.centre for x in entries], float),
            scale=np.array([x.scale for x in entries], float),
            was_warned=np.array([x.was_warned for x in entries], bool),
        )

    @classmethod
    def single(cls, entry: Entry, experts: int) -> "Entries":
        """As `of` gives it, but sooner."""
        if len(entry.forecasts) != experts or len(entry.wild) != experts:
            return cls.of([entry], experts, len(entry.issued))
        return cls._make([np.array([field]) for field in entry])

    def each(self) -> list[Entry]:
        columns = [x.tolist() if x.ndim == 1 else x for x in self]
        return list(map(Entry._make, zip(*columns, strict=True)))

    def screened(self) -> Screened:
        count = (~np.isnan(self.forecasts)).sum(axis=1)
        return Screened(
            wild=self.wild,
            counts=count,
            centre=self.centre,
            scale=self.scale,
            is_spoiled=np.zeros(len(count), bool),
        )

    def schedule(self) -> Schedule:
        """Every step that was taken on these rows, in order."""
        numbers = np.concatenate([self.predicted_at, self.learned_at])
        steps = np.argsort(numbers, kind="stable")[(numbers == NO_STEP).sum() :]
        learns, rows = np.divmod(steps, len(self.outcome))
        return Schedule.single(rows, learns=learns > 0)


class CombinerData(NamedTuple):
    ensemble: Ensemble
    experts: pd.Index
    start: Learned
    """Before the first step that is on record. It is blank, except from a file of format 2."""
    state: Learned
    ledger: Ledger[str, Entry | None]
    """By the key of the label. A label that was learned in a file of format 2 has None."""
    versions: Ledger[int, None]
    """A digest of the whole past after each step. They tell which states this one came from."""
    version: int
    steps: int
    newcomers: Newcomers = {}

    @classmethod
    def blank(cls, ensemble: Ensemble, experts: pd.Index) -> "CombinerData":
        state = Learned.start(ensemble, len(experts))
        version = digest(ensemble.name, ensemble.loss, ensemble.forgetting, experts.tolist())
        return cls(
            ensemble=ensemble,
            experts=experts,
            start=state,
            state=state,
            ledger=Ledger(),
            versions=Ledger(({version: None},)),
            version=version,
            steps=0,
        )

    def stacked(self, entries: Sequence[Entry]) -> Entries:
        return Entries.of(entries, len(self.experts), self.ensemble.size)

    def on_record(self) -> dict[str, Entry]:
        return {key: entry for key, entry in self.ledger.merged().items() if entry is not None}


def digest(*parts: object) -> int:
    hashed = hashlib.blake2b(repr(parts).encode(), digest_size=8)
    return int.from_bytes(hashed.digest(), signed=True)


def with_experts(data: CombinerData, experts: pd.Index) -> CombinerData:
    """`experts` are the known ones, followed by those that join."""
    joining = dict.fromkeys(range(len(data.experts), len(experts)), ())
    return data._replace(
        experts=experts,
        start=data.start.widened(len(experts)),
        state=data.state.widened(len(experts)),
        version=digest(data.version, experts.tolist()),
        newcomers={**data.newcomers, **joining},
    )


def _played(data: CombinerData, entries: Entries, schedule: Schedule, state: Learned) -> Played:
    """Take the steps, which change `entries` and `state`."""
    played = Played(
        forecast=entries.combined,
        weights=np.empty(entries.forecasts.shape),
        issued=entries.issued,
        reference=np.empty(len(entries.outcome)),
        slopes=np.empty(len(entries.outcome)),
    )
    screened = entries.screened()
    screen_steps(data.ensemble, entries.forecasts, entries.outcome, schedule, state, screened)
    play_steps(data.ensemble, entries.forecasts, entries.outcome, schedule, state, screened, played)
    return played


def _unplayed(data: CombinerData, forecasts: Array) -> Entry:
    return Entry(
        forecasts=forecasts,
        outcome=math.nan,
        predicted_at=data.steps,
        learned_at=NO_STEP,
        combined=math.nan,
        issued=np.full(data.ensemble.size, math.nan),
        wild=np.zeros(len(forecasts), bool),
        centre=math.nan,
        scale=math.nan,
        was_warned=False,
    )


def _stepped(data: CombinerData, key: str, entry: Entry, state: Learned) -> CombinerData:
    version = digest(data.version, key, entry.forecasts.tobytes(), entry.outcome)
    return data._replace(
        state=state,
        ledger=data.ledger.with_entry(key, entry),
        versions=data.versions.with_entry(version, None),
        version=version,
        steps=data.steps + 1,
    )


def next_weights(data: CombinerData) -> Array:
    """If every expert had the same forecast, so that none was wild."""
    entries = data.stacked([_unplayed(data, np.zeros(len(data.experts)))])
    unscreened = data.state._replace(screen=Learned.start(data.ensemble, len(data.experts)).screen)
    return _played(data, entries, _FORECAST_ONE, unscreened).weights[0]


def predicted(data: CombinerData, key: str, forecasts: Array) -> tuple[CombinerData, Entries]:
    """With the row as it was played."""
    entries = Entries.single(_unplayed(data, forecasts), len(data.experts))
    state = data.state._replace(screen=data.state.screen.copy())
    _played(data, entries, _FORECAST_ONE, state)
    return _stepped(data, key, entries.each()[0], state), entries


def learned(
    data: CombinerData, key: str, entry: Entry, outcome: float
) -> tuple[CombinerData, Entries]:
    entries = Entries.single(
        entry._replace(outcome=outcome, learned_at=data.steps), len(data.experts)
    )
    state = data.state.copy()
    _played(data, entries, _LEARN_ONE, state)
    return _stepped(data, key, entries.each()[0], state), entries


def revised(data: CombinerData, key: str, entry: Entry) -> tuple[CombinerData, Entries]:
    """Every step is taken again from the start, with this entry in place of the old one."""
    on_record = data.on_record() | {key: entry}
    entries = data.stacked(list(on_record.values()))
    state = data.start.copy()
    _played(data, entries, entries.schedule(), state)
    on_record = dict(zip(on_record, entries.each(), strict=True))
    data = data._replace(ledger=Ledger((data.ledger.merged() | on_record,)))
    return _stepped(data, key, on_record[key], state), data.stacked([on_record[key]])
