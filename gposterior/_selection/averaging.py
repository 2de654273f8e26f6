"""The summary of each parameter, averaged over the classes that have it.

Its distribution is the mixture of its posteriors in those classes, weighted by their probabilities.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.arguments import probability
from gposterior._core.types import Array, VarNames, named
from gposterior._posteriors import draws, tables
from gposterior._posteriors.draws import as_list
from gposterior._posteriors.record import PosteriorData
from gposterior._selection.record import SelectionData
from gposterior._selection.reliability import log_weight_error


class _Component(NamedTuple):
    """One parameter's posterior within one class."""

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


def summary(data: SelectionData, var_names: VarNames, prob: float) -> pd.DataFrame:
    tail = (1 - probability(prob, "prob")) / 2
    wanted = as_list(var_names)
    components = defaultdict(list)
    for log_share, posterior in zip(data.log_shares, data.classes, strict=True):
        if posterior and posterior.has_values:
            for label, component in _components(posterior, log_share, wanted).items():
                components[label].append(component)

    unknown = [name for name in wanted if not _any_within(components, name)]
    if unknown:
        raise ValueError(f"var_names has {unknown}, which no class with any weight has.")
    rows = {label: tuple(_average(mixture, tail)) for label, mixture in components.items()}
    return pd.DataFrame.from_dict(rows, "index", columns=list(_Average._fields))


def _is_within(label: str, name: str) -> bool:
    """Whether the label is that name, or that of one of its entries, as `b[0]` is of `b`."""
    return label == name or label.startswith(f"{name}[")


def _any_within(labels: Iterable[str], name: str) -> bool:
    return any(_is_within(label, name) for label in labels)


def _components(
    posterior: PosteriorData, log_share: float, wanted: list[str]
) -> dict[str, _Component]:
    """Of the wanted scalars that this class has, or of its usual ones if none are named."""
    variables = [*named(posterior.nodes.values), *posterior.layout.derived]
    names = [name for name in variables if _any_within(wanted, name)]
    if wanted and not names:
        return {}
    scalars = draws.scalars(posterior, names)
    mcse = tables.summary(posterior, names)["mcse"]
    error = log_weight_error(posterior)
    return {
        label: _Component(
            values=values,
            weights=scalars.weights,
            mcse=mcse[label],
            log_share=log_share,
            log_weight_error=error,
        )
        for label, values in scalars.variables.items()
        if not wanted or any(_is_within(label, name) for name in wanted)
    }


def _average(components: list[_Component], tail: float) -> _Average:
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
    lower, upper = draws.quantiles(values, weights, [tail, 1 - tail], smooth=False)
    return _Average(
        mean=mean,
        sd=math.sqrt(weights @ (values - mean) ** 2),
        lower=lower,
        upper=upper,
        mcse=float(mcse),
        probability=min(math.exp(log_total), 1.0),
    )
