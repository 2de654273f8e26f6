"""`Combiner`, which combines forecasts as they arrive."""

import math
import threading
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic, warn
from gposterior._core.process import settings_kept
from gposterior._core.types import Array
from gposterior._files import archive
from gposterior._files.registry import Request, opens
from gposterior._forecasts.ensemble import Ensemble
from gposterior._forecasts.live import checks, history, saving
from gposterior._forecasts.live.history import NO_STEP, CombinerData, Entries, Entry
from gposterior._forecasts.live.ledger import key_of
from gposterior._forecasts.live.row import read_experts, read_forecasts, read_outcome
from gposterior._forecasts.losses import ForecastLoss
from gposterior._methods.strategy import Method


class Combiner:
    """`combine` for a daily job: predict today, and learn the outcome when it comes.

    Outcomes may come late, out of order or never, and may be revised. To repeat a call changes
    nothing. A call happens whole or not at all: an error or Ctrl-C leaves the state of before or
    after, calls from several threads all count, and a copy goes its own way.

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
        ensemble = Ensemble.of(method, ForecastLoss.of(loss, level), forgetting)
        names = read_experts(experts)
        self._lock = threading.RLock()
        # The record is never changed. A call makes a new one, and one assignment brings it in.
        self._data = CombinerData.blank(ensemble, names)

    def __getstate__(self) -> dict[str, CombinerData]:
        return {"_data": self._data}

    def __setstate__(self, state: dict[str, CombinerData]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    @property
    @settings_kept()
    def weights(self) -> pd.Series:
        """The weights that the next prediction will use, if every expert has a sound forecast."""
        data = self._data
        return pd.Series(history.next_weights(data), data.experts.copy(), name="weight")

    @settings_kept()
    def predict(self, forecasts: Any, label: Any, *, overwrite: bool = False) -> float:
        """The combined forecast, or NaN if no expert has one.

        Args:
            forecasts: A dict or a Series by expert, or an array in their order. An expert that is
                left out, or NaN, gets no weight. A new name joins the experts.
            label: What `update` will call this forecast, such as its date.
            overwrite: Whether these may replace other forecasts under the same label, as if they
                had been given in the first place. Otherwise that is refused.
        """
        key = key_of(label)
        with self._lock:
            data = self._data
            old = _entry_on_record(data, key, label)
            experts, row = read_forecasts(forecasts, data.experts)
            if old is not None and _is_same_row(old.forecasts, row):
                return old.combined
            outcome = math.nan if old is None else old.outcome
            largest = _check_row(data.ensemble.loss, experts, row, outcome, label)
            if not data.state.ensemble.rounds:
                data.ensemble.loss.check_scale(largest)
            diagnostics = []
            if len(experts) > len(data.experts):
                diagnostics = checks.similar_names(experts, len(data.experts), row)
                data = history.with_experts(data, experts)

            if old is None or old.is_empty:
                data, played = history.predicted(data, key, row)
                if not math.isnan(outcome):  # It came while the label had no forecasts.
                    data, played = history.learned(data, key, played.each()[0], outcome)
            else:
                _require_replaceable(old, label, overwrite)
                corrected = old._replace(forecasts=row, was_warned=False)
                data, played = history.revised(data, key, corrected)
            self._data = _after_warning(data, key, played, label, diagnostics)
        return float(played.combined[0])

    @settings_kept()
    def update(self, outcome: float, label: Any) -> None:
        """Learn the outcome of what was predicted under `label`.

        A new value replaces the old one, as if it had been so from the start. NaN means that there
        is none yet, and changes nothing.
        """
        key = key_of(label)
        outcome = read_outcome(outcome)
        with self._lock:
            data = self._data
            entry = _entry_on_record(data, key, label)
            if entry is None:
                raise ValueError(f"Nothing was predicted for {label!r}: call predict first.")
            if math.isnan(outcome) or outcome == entry.outcome:
                return
            _check_row(data.ensemble.loss, data.experts, entry.forecasts, outcome, label)

            diagnostics: list[Diagnostic] = []
            if entry.learned_at == NO_STEP:
                rounds = data.state.ensemble.rounds
                data, played = history.learned(data, key, entry, outcome)
                newcomers, diagnostics = checks.still_exact(
                    data.newcomers, data.experts, played.forecasts[0], outcome
                )
                data = data._replace(newcomers=newcomers)
                if data.state.ensemble.rounds > rounds:
                    diagnostics += checks.doubtful_columns(data)
            else:
                data, played = history.revised(data, key, entry._replace(outcome=outcome))
            self._data = _after_warning(data, key, played, label, diagnostics)

    @settings_kept()
    def save(self, path: archive.FilePath, *, overwrite: bool = False) -> None:
        """Write the whole state to a file that `load` opens. An old one is replaced atomically.

        Args:
            path: The file.
            overwrite: Whether to replace a file whose state this combiner did not come from.

        Raises:
            FileExistsError: If that is so and `overwrite` is false, as when another job has saved
                since this one loaded. Load the file again, and repeat the steps.
        """
        with self._lock:  # Or a thread with an older state would be refused.
            saving.write(path, self._data, overwrite)

    def __repr__(self) -> str:
        data = self._data
        entries = data.ledger.merged().values()
        learned = sum(x is None or x.learned_at != NO_STEP for x in entries)
        waiting = sum(x is not None and x.learned_at == NO_STEP and not x.is_empty for x in entries)
        return (
            f"Combiner({data.ensemble.name!r}, {data.ensemble.loss}, "
            f"experts={len(data.experts):,}, learned={learned:,}, waiting={waiting:,})"
        )


@opens(saving.KIND)
def _open(saved: saving.Content, request: Request) -> Combiner:
    combiner = Combiner.__new__(Combiner)
    combiner.__setstate__({"_data": saving.unpack(saved, request.method)})
    return combiner


def _entry_on_record(data: CombinerData, key: str, label: Hashable) -> Entry | None:
    """None for a new label."""
    entry = data.ledger.get(key)
    if entry is None and data.ledger.has(key):
        raise ValueError(
            f"The outcome of {label!r} has already been learned, in a file of format 2. That kept "
            "no past rows, so the label cannot be used again or revised."
        )
    return entry


def _is_same_row(old: Array, new: Array) -> bool:
    """Experts may have joined since the old one."""
    is_same = np.array_equal(old, new[: len(old)], equal_nan=True)
    return is_same and bool(np.isnan(new[len(old) :]).all())


def _require_replaceable(old: Entry, label: Hashable, overwrite: bool) -> None:
    fact = f"{label!r} has already been predicted, as {old.combined:.10g}, from other forecasts."
    if old.predicted_at == NO_STEP:
        raise ValueError(f"{fact} That was in a file of format 2, so they cannot be replaced.")
    if not overwrite:
        raise ValueError(f"{fact} To correct them, pass overwrite=True.")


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


def _after_warning(
    data: CombinerData, key: str, played: Entries, label: Hashable, diagnostics: list[Diagnostic]
) -> CombinerData:
    """Warn, and note it in the ledger, so that a wild row is warned of only once."""
    wild = checks.wild_forecasts(data, key, played, label)
    warn(wild + diagnostics, "Combiner")
    if not wild:
        return data
    entry = played.each()[0]._replace(was_warned=True)
    return data._replace(ledger=data.ledger.with_entry(key, entry))
