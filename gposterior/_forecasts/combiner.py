"""`Combiner`, which combines forecasts as they arrive."""

import math
import re
import threading
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic, diagnostic, warn
from gposterior._core.process import settings_kept
from gposterior._core.types import Array
from gposterior._files import archive
from gposterior._files.registry import Request, opens
from gposterior._forecasts import saving
from gposterior._forecasts.ensemble import Ensemble
from gposterior._forecasts.ledger import Ledger, Waiting, key_of
from gposterior._forecasts.losses import ForecastLoss
from gposterior._forecasts.record import CombinerData, Newcomers
from gposterior._forecasts.row import read_experts, read_forecasts, read_outcome
from gposterior._methods.strategy import Method

_SUSPICIOUS_HITS = 5
"""A new expert that gives so many outcomes exactly, and misses none, is taken for the outcome."""


class Combiner:
    """`combine` for a daily job: predict today, and learn the outcome when it comes.

    Outcomes may come late, out of order or never. A call happens whole or not at all: an error or
    Ctrl-C leaves the state of before or after, calls from several threads all count, and a copy
    goes its own way.

    Args:
        experts: Their names, or their number. Others may join later.
        method: With `loss`, `level` and `forgetting`, as in `combine`.
        loss: The loss.
        level: The quantile of the pinball loss.
        forgetting: `"auto"`, or a factor in (0, 1].

    Examples:
        >>> combiner = gpo.Combiner(["model", "analyst"])
        >>> combiner.predict({"model": 10.0, "analyst": 14.0}, "2024-03-01")
        12.0
        >>> combiner.update(10.5, "2024-03-01")
        >>> combiner.weights.round(2).to_dict()
        {'model': 0.79, 'analyst': 0.21}
    """

    @settings_kept()
    def __init__(
        self,
        experts: Any,
        method: Method | None = None,
        *,
        loss: str = "squared",
        level: float | None = None,
        forgetting: float | str | None = "auto",
    ) -> None:
        ensemble = Ensemble.of(method, loss, level, forgetting)
        names = read_experts(experts)
        self._lock = threading.RLock()
        # The record is never changed. A call makes a new one, and one assignment brings it in.
        self._data = CombinerData(
            ensemble=ensemble, experts=names, state=ensemble.start(len(names)), ledger=Ledger()
        )

    def __getstate__(self) -> dict[str, CombinerData]:
        return {"_data": self._data}

    def __setstate__(self, state: dict[str, CombinerData]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    @property
    @settings_kept()
    def weights(self) -> pd.Series:
        """The weights that the next prediction will use, if every expert has a forecast."""
        data = self._data
        prediction = data.ensemble.issue(data.state, np.zeros(len(data.experts)))
        return pd.Series(prediction.weights, data.experts.copy(), name="weight")

    @settings_kept()
    def predict(self, forecasts: Any, label: Any) -> float:
        """The combined forecast, or NaN if no expert has one.

        Args:
            forecasts: A dict or a Series by expert, or an array in their order. An expert that is
                left out, or NaN, gets no weight. A new name joins the experts.
            label: What `update` will call this forecast, such as its date. It can be used once.
        """
        key = key_of(label)
        with self._lock:
            data = self._data
            _require_unused(data.ledger, key, label)
            experts, row = read_forecasts(forecasts, data.experts)
            loss = data.ensemble.loss
            largest = _check_row(loss, experts, row, math.nan, label)
            if len(experts) > len(data.experts):
                warn(_similar_names(experts, len(data.experts), row), "Combiner")
                data = _with_experts(data, experts)
            if not data.state.rounds:
                loss.check_scale(largest)
            prediction = data.ensemble.issue(data.state, row)
            waiting = Waiting(forecasts=row, issued=prediction.issued, combined=prediction.combined)
            self._data = CombinerData(
                ensemble=data.ensemble,
                experts=data.experts,
                state=data.state,
                ledger=data.ledger.with_entry(key, waiting),
                newcomers=data.newcomers,
            )
        return prediction.combined

    @settings_kept()
    def update(self, outcome: float, label: Any) -> None:
        """Learn the outcome of what was predicted under `label`, once.

        NaN means that there is none yet: it teaches nothing, and the label goes on waiting.
        """
        key = key_of(label)
        outcome = read_outcome(outcome)
        with self._lock:
            data = self._data
            waiting = _require_waiting(data.ledger, key, label)
            if math.isnan(outcome):
                return
            row = np.full(len(data.experts), math.nan)  # Experts may have joined since.
            row[: len(waiting.forecasts)] = waiting.forecasts
            _check_row(data.ensemble.loss, data.experts, row, outcome, label)
            state = data.state
            if not math.isnan(waiting.combined):
                state = data.ensemble.learned(state, row, waiting.issued, outcome)
            self._data = CombinerData(
                ensemble=data.ensemble,
                experts=data.experts,
                state=state,
                ledger=data.ledger.with_entry(key, None),
                newcomers=_still_exact(data.newcomers, data.experts, row, outcome),
            )

    @settings_kept()
    def save(self, path: archive.FilePath) -> None:
        """Write the whole state to a file that `load` opens. An old one is replaced atomically."""
        archive.write(path, "Combiner", saving.pack_combiner(self._data))

    def __repr__(self) -> str:
        data = self._data
        entries = data.ledger.merged().values()
        waiting = sum(entry is not None for entry in entries)
        return (
            f"Combiner({data.ensemble.name!r}, {data.ensemble.loss}, "
            f"experts={len(data.experts):,}, learned={len(entries) - waiting:,}, "
            f"waiting={waiting:,})"
        )


@opens("Combiner")
def _open(saved: saving.Content, request: Request) -> Combiner:
    combiner = Combiner.__new__(Combiner)
    combiner.__setstate__({"_data": saving.unpack_combiner(saved, request.method)})
    return combiner


def _require_unused(ledger: Ledger, key: str, label: Hashable) -> None:
    if not ledger.has(key):
        return
    waiting = ledger.waiting(key)
    if waiting is None:
        raise ValueError(f"{label!r} has already been predicted, and its outcome is learned.")
    raise ValueError(f"{label!r} has already been predicted, as {waiting.combined:.10g}.")


def _require_waiting(ledger: Ledger, key: str, label: Hashable) -> Waiting:
    if not ledger.has(key):
        raise ValueError(f"Nothing was predicted for {label!r}: call predict first.")
    waiting = ledger.waiting(key)
    if waiting is None:
        raise ValueError(f"The outcome of {label!r} has already been learned.")
    return waiting


def _check_row(
    loss: ForecastLoss, experts: pd.Index, row: Array, outcome: float, label: Hashable
) -> float:
    """Refuse what the loss cannot score. Returns the largest magnitude."""
    return loss.check(
        row[None],
        np.array([outcome]),
        row_name=lambda _: repr(label),
        expert_name=lambda k: repr(experts.tolist()[k]),
    )


def _with_experts(data: CombinerData, experts: pd.Index) -> CombinerData:
    """`experts` are the known ones, followed by those that join."""
    joining = dict.fromkeys(range(len(data.experts), len(experts)), ())
    return data._replace(
        experts=experts,
        state=data.state.widened(len(experts)),
        newcomers={**data.newcomers, **joining},
    )


def _similar_names(experts: pd.Index, known: int, row: Array) -> list[Diagnostic]:
    """A new name may be a misspelling of one of the first `known`, if that one has no forecast."""
    names = experts.tolist()
    folded = [re.sub(r"[\s_-]", "", str(name)).casefold() for name in names]
    absent = {folded[k]: names[k] for k in range(known) if math.isnan(row[k])}
    return [
        diagnostic("similar_expert", name=names[k], known=absent[folded[k]])
        for k in range(known, len(names))
        if folded[k] in absent
    ]


def _still_exact(newcomers: Newcomers, experts: pd.Index, row: Array, outcome: float) -> Newcomers:
    """The newcomers that are still to be watched, with a warning of any that is always exact.

    In a backtest, passing a whole row of a table brings the outcome in as a new expert. Only
    changes count, since a constant forecast is exact on a run of equal outcomes.
    """
    watched = {}
    for k, hits in newcomers.items():
        is_exact = row[k] == outcome
        if is_exact and hits[-1:] != (outcome,):
            hits = (*hits, outcome)
        if len(hits) == _SUSPICIOUS_HITS:
            warn([diagnostic("outcome_as_expert", name=experts.tolist()[k])], "Combiner")
        elif is_exact or math.isnan(row[k]):
            watched[k] = hits
    return watched
