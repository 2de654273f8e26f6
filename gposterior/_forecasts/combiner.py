"""`Combiner`, which combines forecasts as they arrive."""

import math
import re
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core import labelled
from gposterior._core.arguments import MAX_NODES, whole_number
from gposterior._core.diagnostics import Diagnostic, diagnostic, warn
from gposterior._core.process import settings_kept
from gposterior._core.types import Array
from gposterior._files import archive
from gposterior._files.encoding import alike
from gposterior._files.registry import Request, opens
from gposterior._forecasts.ensemble import Ensemble, widened
from gposterior._forecasts.kernels import State
from gposterior._forecasts.ledger import Ledger, Waiting, key_of
from gposterior._forecasts.table import numbers
from gposterior._methods.regularizer import Regularizer, slope_probe
from gposterior._methods.strategy import Method

_SUSPICIOUS_HITS = 5


class _Live(NamedTuple):
    ensemble: Ensemble
    experts: pd.Index
    state: State
    ledger: Ledger
    newcomers: Mapping[int, tuple[float, ...]] = {}
    """Experts that joined and have not yet missed, with the outcomes that they gave exactly."""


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
        ensemble, names = Ensemble.of(method, loss, level, forgetting), _names(experts)
        self._lock = threading.RLock()
        # A state is never changed. A call makes a new one, and one assignment brings it in.
        self._live = _Live(ensemble, names, ensemble.start(len(names)), Ledger())

    def __getstate__(self) -> dict[str, Any]:
        return {"_live": self._live}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    @property
    @settings_kept()
    def weights(self) -> pd.Series:
        """The weights that the next prediction will use, if every expert has a forecast."""
        ensemble, experts, state, *_ = self._live
        weights = ensemble.issue(state, np.zeros(len(experts)))[1]
        return pd.Series(weights, experts.copy(), name="weight")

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
            ensemble, known, state, ledger, newcomers = self._live
            if ledger.has(key):
                waiting = ledger.waiting(key)
                fate = f"as {waiting.combined:.10g}" if waiting else "and its outcome is learned"
                raise ValueError(f"{label!r} has already been predicted, {fate}.")
            experts, values = _row(forecasts, known)
            largest = _check(ensemble, experts, values, math.nan, label)
            if len(experts) > len(known):
                state = widened(state, len(experts))
                newcomers = {**newcomers, **dict.fromkeys(range(len(known), len(experts)), ())}
                warn(_similar_names(experts, len(known), values), "Combiner")
            if not state.top[-1]:
                ensemble.loss.check_scale(largest)
            combined, _, issued = ensemble.issue(state, values)
            ledger = ledger.with_entry(key, Waiting(values, issued, combined))
            self._live = _Live(ensemble, experts, state, ledger, newcomers)
        return combined

    @settings_kept()
    def update(self, outcome: float, label: Any) -> None:
        """Learn the outcome of what was predicted under `label`, once.

        NaN means that there is none yet: it teaches nothing, and the label goes on waiting.
        """
        key = key_of(label)
        if np.ndim(outcome):
            raise ValueError(f"outcome must be one number, and has the shape {np.shape(outcome)}.")
        value = float(
            _floats([np.asarray(labelled.unmasked(outcome, "outcome"))[()]], "outcome")[0]
        )
        with self._lock:
            ensemble, experts, state, ledger, newcomers = self._live
            if not ledger.has(key):
                raise ValueError(f"Nothing was predicted for {label!r}: call predict first.")
            if (waiting := ledger.waiting(key)) is None:
                raise ValueError(f"The outcome of {label!r} has already been learned.")
            if math.isnan(value):
                return
            values = np.full(len(experts), math.nan)
            values[: len(waiting.forecasts)] = waiting.forecasts
            _check(ensemble, experts, values, value, label)
            if not math.isnan(waiting.combined):
                state = ensemble.learned(state, values, waiting.issued, value)
            newcomers = _still_exact(newcomers, experts, values, value)
            self._live = _Live(ensemble, experts, state, ledger.with_entry(key, None), newcomers)

    @settings_kept()
    def save(self, path: archive.FilePath) -> None:
        """Write the whole state to a file that `load` opens. An old one is replaced atomically."""
        archive.write(path, "Combiner", _packed(self._live))

    def __repr__(self) -> str:
        ensemble, experts, _, ledger, _ = self._live
        entries = ledger.merged().values()
        waiting = sum(entry is not None for entry in entries)
        return (
            f"Combiner({ensemble.name!r}, {ensemble.loss}, experts={len(experts):,}, "
            f"learned={len(entries) - waiting:,}, waiting={waiting:,})"
        )


def _names(experts: Any) -> pd.Index:
    if isinstance(experts, int | np.integer):
        return pd.RangeIndex(whole_number(experts, "The number of experts", most=MAX_NODES))
    is_table = isinstance(experts, pd.DataFrame | Mapping | set | frozenset)
    if is_table or not pd.api.types.is_list_like(experts) or getattr(experts, "ndim", 1) != 1:
        raise TypeError(
            "experts must be their number, or a list of names such as forecasts.columns, not "
            f"{type(experts).__name__}."
        )
    names = experts.copy() if isinstance(experts, pd.Index) else pd.Index(list(experts))
    if names.empty or names.has_duplicates:
        raise ValueError("The experts need names, one or more, that differ from each other.")
    return names


def _floats(values: Any, what: str) -> Array:
    if isinstance(values, list) and all(isinstance(x, float) for x in values):
        return np.array(values, float)
    return numbers(pd.Series(values), what)


def _row(forecasts: Any, known: pd.Index) -> tuple[pd.Index, Array]:
    """The experts, with any that join, and a forecast or NaN for each."""
    given = labelled.native(labelled.unmasked(forecasts, "forecasts"))
    if isinstance(given, pd.DataFrame) and len(given) == 1:
        given = given.iloc[0]
    if isinstance(given, Mapping):
        names, values = list(given), _floats(list(given.values()), "forecasts")
    elif isinstance(given, pd.Series) and labelled.has_labels(given.index):
        names, values = given.index.tolist(), numbers(given, "forecasts")
    else:
        if np.shape(given) != (len(known),):
            raise ValueError(
                f"forecasts must be one row, with an entry for each of the {len(known):,} experts, "
                f"not of shape {np.shape(given)}. Give a dict to add or leave out an expert."
            )
        values = _floats(given, "forecasts")
        if not (isinstance(given, pd.Series) and set(known) == set(given.index)):
            return known, values
        names = given.index.tolist()
    if len(set(names)) < len(names):
        raise ValueError("An expert appears twice in forecasts.")
    places = {name: k for k, name in enumerate(known.tolist())}
    if new := [name for name in names if name not in places]:
        if not labelled.has_labels(known) and any(isinstance(name, str) for name in new):
            raise ValueError(
                f"The experts have no names, so {new[0]!r} cannot be matched. Make the Combiner "
                "with a list of names, or give an array."
            )
        places |= {name: k for k, name in enumerate(new, len(known))}
        known = pd.Index(list(places))
    row = np.full(len(known), math.nan)
    row[[places[name] for name in names]] = values
    return known, row


def _check(ensemble: Ensemble, experts: pd.Index, row: Array, outcome: float, label: Any) -> float:
    return ensemble.loss.check(
        row[None], np.array([outcome]), lambda _: repr(label), lambda k: repr(experts.tolist()[k])
    )


def _similar_names(experts: pd.Index, known: int, values: Array) -> list[Diagnostic]:
    names = experts.tolist()
    folded = [re.sub(r"[\s_-]", "", str(name)).casefold() for name in names]
    absent = {folded[k]: names[k] for k in range(known) if math.isnan(values[k])}
    return [
        diagnostic("similar_expert", name=name, known=absent[plain])
        for name, plain in zip(names[known:], folded[known:], strict=True)
        if plain in absent
    ]


def _still_exact(
    newcomers: Mapping[int, tuple[float, ...]], experts: pd.Index, row: Array, outcome: float
) -> dict[int, tuple[float, ...]]:
    """In a backtest, a whole row of a table brings the outcome in as a new expert.

    Only changes count, since a constant forecast is exact on a run of equal outcomes.
    """
    kept = {}
    for k, hits in newcomers.items():
        if row[k] == outcome and hits[-1:] != (outcome,):
            hits = (*hits, outcome)
        if len(hits) == _SUSPICIOUS_HITS:
            warn([diagnostic("outcome_as_expert", name=experts.tolist()[k])], "Combiner")
        elif row[k] == outcome or math.isnan(row[k]):
            kept[k] = hits
    return kept


def _packed(live: _Live) -> dict[str, Any]:
    """docs/combining.md describes the keys."""
    ensemble, experts, state, ledger, _ = live
    entries = ledger.merged()
    waiting = {key: entry for key, entry in entries.items() if entry is not None}
    forecasts = np.full((len(waiting), len(experts)), math.nan)
    for row, entry in zip(forecasts, waiting.values(), strict=True):
        row[: len(entry.forecasts)] = entry.forecasts
    method = ensemble.method
    return {
        "method": method if isinstance(method, str) else None,
        "functions": None if isinstance(method, str) else slope_probe(method),
        "loss": list(ensemble.loss),
        "forgetting": ensemble.forgetting,
        "experts": experts,
        **state._asdict(),
        "learned": [key for key, entry in entries.items() if entry is None],
        "waiting": list(waiting),
        "forecasts": forecasts,
        "issued": np.array([x.issued for x in waiting.values()]).reshape(-1, ensemble.size),
        "combined": np.array([x.combined for x in waiting.values()], float),
    }


@opens("Combiner")
def _opened(saved: dict[str, Any], request: Request) -> Combiner:
    method = request.method
    if saved["method"] is not None and method not in (None, saved["method"]):
        raise ValueError(f"Its method is {saved['method']!r}, which is stored: leave out method=.")
    if saved["method"] is None:
        if not isinstance(method, Regularizer):
            raise ValueError("Its Regularizer is not stored: pass method=... again.")
        if not alike(saved["functions"], slope_probe(method)):
            raise ValueError("The Regularizer given as method is not the one it was saved with.")
    loss, level = saved["loss"]
    ensemble = Ensemble.of(saved["method"] or method, loss, level, saved["forgetting"])
    experts, count = saved["experts"], len(saved["waiting"])
    state = State(*(saved[name] for name in State._fields))
    # The kernels do not check their indices.
    shapes = [x.shape for x in (*state, saved["forecasts"], saved["issued"])]
    expected = [x.shape for x in ensemble.start(len(experts))]
    if shapes != [*expected, (count, len(experts)), (count, ensemble.size)]:
        raise ValueError("It is damaged: its arrays do not fit its experts.")
    rows = map(Waiting, saved["forecasts"], saved["issued"], saved["combined"].tolist())
    entries = dict.fromkeys(saved["learned"]) | dict(zip(saved["waiting"], rows, strict=True))
    combiner = Combiner.__new__(Combiner)
    combiner.__setstate__({"_live": _Live(ensemble, experts, state, Ledger((entries,)))})
    return combiner
