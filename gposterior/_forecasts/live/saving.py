"""The file of a `Combiner`, which is never written over steps that this combiner lacks.

docs/combining.md describes the keys.
"""

from pathlib import Path
from typing import Any

import numpy as np

from gposterior._files import archive
from gposterior._files.encoding import alike
from gposterior._forecasts.ensemble import Ensemble
from gposterior._forecasts.kernels import EnsembleState
from gposterior._forecasts.live.history import CombinerData, Entries, Entry
from gposterior._forecasts.live.ledger import Ledger
from gposterior._forecasts.losses import ForecastLoss
from gposterior._forecasts.playing import Learned
from gposterior._forecasts.screening import ScreenState
from gposterior._methods.regularizer import Regularizer, slope_probe
from gposterior._methods.strategy import Method

KIND = "Combiner"
Content = dict[str, Any]
_LOCK_SECONDS = 120


class ConflictError(FileExistsError, ValueError):
    """It is a ValueError too, as everything is that a Combiner refuses."""


def write(path: archive.FilePath, data: CombinerData, overwrite: bool) -> None:
    import filelock

    target = Path(path).resolve(strict=False)
    target.parent.stat()  # The lock would make a missing folder, which is likelier a misspelling.
    content = _pack(data)
    with filelock.FileLock(target.with_name(f".{target.name}.lock"), timeout=_LOCK_SECONDS):
        if not overwrite and target.exists() and target.stat().st_size:
            _require_ancestor(path, data)
        archive.write(path, KIND, content)


def _require_ancestor(path: archive.FilePath, data: CombinerData) -> None:
    name = repr(str(path))
    try:
        kind, saved, _ = archive.read(path)
    except ValueError as error:
        raise ConflictError(f"{error} To replace it, pass overwrite=True.") from None
    if kind != KIND:
        raise ConflictError(f"{name} holds a {kind}. To replace it, pass overwrite=True.")
    if not data.versions.has(int(saved["versions"][-1])):
        raise ConflictError(
            f"{name} holds a state that this combiner did not come from, as when another job has "
            "saved it meanwhile. Nothing was written. Load it again and repeat your steps, or "
            "pass overwrite=True to discard that state."
        )


def _pack(data: CombinerData) -> Content:
    ensemble = data.ensemble
    if isinstance(ensemble.method, str):
        method: Content = {"method": ensemble.method, "functions": None}
    else:
        # A file holds no code. A few of a Regularizer's values serve to recognise it later.
        method = {"method": None, "functions": slope_probe(ensemble.method)}
    on_record = data.on_record()
    return {
        **method,
        "loss": list(ensemble.loss),
        "forgetting": ensemble.forgetting,
        "experts": data.experts,
        "start": _pack_state(data.start),
        "state": _pack_state(data.state),
        "labels": list(on_record),
        "entries": data.stacked(list(on_record.values()))._asdict(),
        "fixed": [key for key, entry in data.ledger.merged().items() if entry is None],
        "versions": np.array(list(data.versions.merged()), np.int64),
    }


def _pack_state(state: Learned) -> Content:
    return state.ensemble._asdict() | state.screen._asdict()


def _unpack_state(saved: Content) -> Learned:
    return Learned(
        ensemble=EnsembleState(*(saved[name] for name in EnsembleState._fields)),
        screen=ScreenState(*(saved[name] for name in ScreenState._fields)),
    )


def unpack(saved: Content, method: Method | None) -> CombinerData:
    """`method` is what was passed to `load`."""
    method = _saved_method(saved, method)
    ensemble = Ensemble.of(method, ForecastLoss.of(*saved["loss"]), saved["forgetting"])
    _require_shapes(saved, ensemble)
    entries: dict[str, Entry | None] = dict.fromkeys(saved["fixed"])
    entries.update(zip(saved["labels"], Entries(**saved["entries"]).each(), strict=True))
    versions = saved["versions"].tolist()
    return CombinerData(
        ensemble=ensemble,
        experts=saved["experts"],
        start=_unpack_state(saved["start"]),
        state=_unpack_state(saved["state"]),
        ledger=Ledger((entries,)),
        versions=Ledger((dict.fromkeys(versions),)),
        version=versions[-1],
        steps=len(versions) - 1,
    )


def _require_shapes(saved: Content, ensemble: Ensemble) -> None:
    """The kernels do not check their indices."""
    experts = len(saved["experts"])
    blank = _pack_state(Learned.start(ensemble, experts))
    states_fit = all(
        saved[state][name].shape == array.shape
        for state in ("start", "state")
        for name, array in blank.items()
    )
    entries_fit = all(
        saved["entries"][name].shape == (len(saved["labels"]), *array.shape[1:])
        for name, array in Entries.of([], experts, ensemble.size)._asdict().items()
    )
    if not (states_fit and entries_fit):
        raise ValueError("It is damaged: its arrays do not fit its experts.")


def _saved_method(saved: Content, given: Method | None) -> Method:
    name = saved["method"]
    if name is not None:
        if given not in (None, name):
            raise ValueError(f"Its method is {name!r}, which is stored: leave out method=.")
        return name
    if not isinstance(given, Regularizer):
        raise ValueError("Its Regularizer is not stored: pass method=... again.")
    if not alike(saved["functions"], slope_probe(given)):
        raise ValueError("The Regularizer given as method is not the one it was saved with.")
    return given
