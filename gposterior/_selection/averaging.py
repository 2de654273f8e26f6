"""A summary over the classes of a selection."""

import math
from collections import defaultdict

import numpy as np
import pandas as pd

from gposterior._core.arguments import probability
from gposterior._core.types import VarNames, named
from gposterior._posteriors import draws, errors, tables
from gposterior._selection.record import SelectionData

_COLUMNS = ["mean", "sd", "lower", "upper", "mcse", "probability"]


def summary(data: SelectionData, var_names: VarNames, prob: float) -> pd.DataFrame:
    tail, found = (1 - probability(prob, "prob")) / 2, defaultdict(list)
    wanted = [var_names] if isinstance(var_names, str) else list(var_names or ())
    for log_share, own in zip(data.log_shares, data.classes, strict=True):
        if not (own and own.has_values):
            continue
        known = [*named(own.nodes.values), *own.layout.derived]
        names = [x for x in known if any(y == x or y.startswith(f"{x}[") for y in wanted)]
        if wanted and not names:
            continue
        scalars, mcse = draws.scalars(own, names), tables.summary(own, names)["mcse"]
        error = (
            errors.mass_error(own.nodes, own.weights) if own.nodes.provenance.adaptation else 0.0
        )
        for label, column in scalars.variables.items():
            if not wanted or any(label == x or label.startswith(f"{x}[") for x in wanted):
                found[label].append((log_share, column, scalars.weights, mcse[label], error))
    if unknown := [x for x in wanted if not any(y == x or y.startswith(f"{x}[") for y in found)]:
        raise ValueError(f"var_names has {unknown}, which no class with any weight has.")
    rows = {}
    for label, parts in found.items():
        log_shares, columns, weights, mcses, share_errors = zip(*parts, strict=True)
        shares = np.exp(np.array(log_shares) - (log_total := np.logaddexp.reduce(log_shares)))
        means = np.array([w @ x for w, x in zip(weights, columns, strict=True)])
        x, w = (
            np.concatenate(columns),
            np.concatenate([p * w for p, w in zip(shares, weights, strict=True)]),
        )
        mean = shares @ means
        mcse = np.linalg.norm(shares * np.hypot(mcses, (means - mean) * share_errors))
        ends = draws.quantiles(x, w, [tail, 1 - tail], smooth=False)
        rows[label] = (
            mean,
            math.sqrt(w @ (x - mean) ** 2),
            *ends,
            mcse,
            min(math.exp(log_total), 1.0),
        )
    return pd.DataFrame.from_dict(rows, "index", columns=_COLUMNS)
