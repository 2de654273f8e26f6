"""The summary of each parameter, averaged over the classes that have it.

Its distribution is the mixture of its posteriors in those classes, weighted by their probabilities.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.arguments import probability
from gposterior._core.types import Array, VarNames, named
from gposterior._core.vectors.weights import quantiles
from gposterior._posteriors import draws, tables
from gposterior._posteriors.record import PosteriorData
from gposterior._selection.reliability import log_weight_error


class Component(NamedTuple):
    """The posterior within one class, or within several that have the same parameters."""

    log_share: float
    posterior: PosteriorData


class _Marginal(NamedTuple):
    """One parameter's posterior within one component."""

    values: Array
    weights: Array
    mcse: float
    """Of its mean."""
    log_share: float
    log_weight_error: float


class _Average(NamedTuple):
    """A row of the summary."""

    mean: float
    sd: float
    lower: float
    upper: float
    mcse: float
    probability: float


def summary(components: list[Component], var_names: VarNames, prob: float) -> pd.DataFrame:
    tail = (1 - probability(prob, "prob")) / 2
    items = _items(var_names)
    unknown = [x for x in items if isinstance(x, str)]
    marginals = defaultdict(list)
    for log_share, posterior in components:
        if not posterior.has_values:
            continue
        # Classes may differ in their variables. All else in var_names is the posterior's to read.
        own = [x for x in items if not isinstance(x, str) or _has(posterior, x)]
        unknown = [x for x in unknown if x not in own]
        if own or not items:
            asked = var_names if len(own) == len(items) else own
            for label, marginal in _marginals(posterior, log_share, asked).items():
                marginals[label].append(marginal)

    if unknown:
        raise ValueError(f"var_names has {unknown}, which no class with any weight has.")
    rows = {label: tuple(_average(mixture, tail)) for label, mixture in marginals.items()}
    return pd.DataFrame.from_dict(rows, "index", columns=list(_Average._fields))


def _items(var_names: Any) -> list[Any]:
    if var_names is None:
        return []
    if isinstance(var_names, str | Mapping) or not isinstance(var_names, Iterable):
        return [var_names]
    return list(var_names)


def _has(posterior: PosteriorData, name: str) -> bool:
    """Whether it has a variable of that name, or such an entry, as `b[0]` is of `b`."""
    variables = [*named(posterior.nodes.values), *posterior.layout.derived]
    if name in variables:
        return True
    owners = [x for x in variables if name.startswith(f"{x}[")]
    return bool(owners) and name in draws.scalars(posterior, owners).variables


def _marginals(
    posterior: PosteriorData, log_share: float, var_names: VarNames
) -> dict[str, _Marginal]:
    scalars = draws.scalars(posterior, var_names)
    mcse = tables.summary(posterior, var_names)["mcse"]
    error = log_weight_error(posterior)
    return {
        label: _Marginal(
            values=values,
            weights=scalars.weights,
            mcse=mcse[label],
            log_share=log_share,
            log_weight_error=error,
        )
        for label, values in scalars.variables.items()
    }


def _average(components: list[_Marginal], tail: float) -> _Average:
    log_shares = np.array([x.log_share for x in components])
    log_total = np.logaddexp.reduce(log_shares)
    shares = np.exp(log_shares - log_total)
    means = np.array([x.weights @ x.values for x in components])
    mean = shares @ means

    # A class brings the error of its own mean, and moves the average by the error of its weight.
    mean_errors = np.array([x.mcse for x in components])
    weight_errors = np.array([x.log_weight_error for x in components])
    mcse = np.linalg.norm(shares * np.hypot(mean_errors, (means - mean) * weight_errors))

    values = np.concatenate([x.values for x in components])
    weights = np.concatenate([p * x.weights for p, x in zip(shares, components, strict=True)])
    lower, upper = quantiles(values, weights, [tail, 1 - tail], smooth=False)
    return _Average(
        mean=mean,
        sd=math.sqrt(weights @ (values - mean) ** 2),
        lower=lower,
        upper=upper,
        mcse=float(mcse),
        probability=min(math.exp(log_total), 1.0),
    )
