"""What the file of a `Combination` or a `Combiner` holds. docs/combining.md describes the keys."""

import math
from functools import partial
from typing import Any

import numpy as np

from gposterior._core.lazy import Lazy
from gposterior._files.encoding import alike
from gposterior._forecasts.bound import ScoredRows
from gposterior._forecasts.ensemble import Ensemble
from gposterior._forecasts.hindsight import best_convex
from gposterior._forecasts.kernels import EnsembleState
from gposterior._forecasts.ledger import Ledger, Waiting
from gposterior._forecasts.losses import ForecastLoss
from gposterior._forecasts.record import CombinationData, CombinerData
from gposterior._methods.regularizer import Regularizer, slope_probe
from gposterior._methods.strategy import Method

Content = dict[str, Any]


def pack_combination(data: CombinationData) -> Content:
    """The best convex weights are slow to find, so they are stored only if they were asked for."""
    convex = data.convex.get() if data.convex.ready else None
    return vars(data) | {"convex": convex}


def unpack_combination(saved: Content) -> CombinationData:
    loss = ForecastLoss(*saved["loss"])
    scored = ScoredRows(*saved["scored"])
    if saved["convex"] is None:
        convex = Lazy(partial(best_convex, loss, saved["forecasts"], saved["outcomes"], scored))
    else:
        convex = Lazy.of(saved["convex"])
    fields: Content = saved | {"loss": loss, "scored": scored, "convex": convex}
    return CombinationData(**fields)


def pack_combiner(data: CombinerData) -> Content:
    ensemble = data.ensemble
    entries = data.ledger.merged()
    waiting = {key: entry for key, entry in entries.items() if entry is not None}
    forecasts = np.full((len(waiting), len(data.experts)), math.nan)
    for row, entry in zip(forecasts, waiting.values(), strict=True):
        row[: len(entry.forecasts)] = entry.forecasts

    if isinstance(ensemble.method, str):
        method: Content = {"method": ensemble.method, "functions": None}
    else:
        # A file holds no code. A few of a Regularizer's values serve to recognise it later.
        method = {"method": None, "functions": slope_probe(ensemble.method)}
    return {
        **method,
        "loss": list(ensemble.loss),
        "forgetting": ensemble.forgetting,
        "experts": data.experts,
        **data.state._asdict(),
        "learned": [key for key, entry in entries.items() if entry is None],
        "waiting": list(waiting),
        "forecasts": forecasts,
        "issued": np.array([x.issued for x in waiting.values()]).reshape(-1, ensemble.size),
        "combined": np.array([x.combined for x in waiting.values()], float),
    }


def unpack_combiner(saved: Content, method: Method | None) -> CombinerData:
    """`method` is what was passed to `load`."""
    method = _saved_method(saved, method)
    loss, level = saved["loss"]
    ensemble = Ensemble.of(method, loss, level, saved["forgetting"])
    state = EnsembleState(sums=saved["sums"], scalars=saved["scalars"], top=saved["top"])
    _require_shapes(saved, ensemble, state)

    entries: dict[str, Waiting | None] = dict.fromkeys(saved["learned"])
    rows = map(Waiting, saved["forecasts"], saved["issued"], saved["combined"].tolist())
    entries.update(zip(saved["waiting"], rows, strict=True))
    return CombinerData(
        ensemble=ensemble, experts=saved["experts"], state=state, ledger=Ledger((entries,))
    )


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


def _require_shapes(saved: Content, ensemble: Ensemble, state: EnsembleState) -> None:
    """The kernels do not check their indices."""
    experts = len(saved["experts"])
    waiting = len(saved["waiting"])
    shapes = [x.shape for x in (*state, saved["forecasts"], saved["issued"])]
    state_shapes = [x.shape for x in ensemble.start(experts)]
    if shapes != [*state_shapes, (waiting, experts), (waiting, ensemble.size)]:
        raise ValueError("It is damaged: its arrays do not fit its experts.")
