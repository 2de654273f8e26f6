"""The tables of results, from their records."""

import math

import numpy as np
import pandas as pd

from gposterior._core.arguments import probability
from gposterior._core.types import VarNames
from gposterior._methods.player import kl_divergence
from gposterior._posteriors import draws, errors
from gposterior._posteriors.record import PosteriorData


def kl(data: PosteriorData) -> float:
    if not data.nodes.has_scale:
        return math.nan
    adaptation = data.nodes.provenance.adaptation
    beyond = adaptation.log_prior_mass if adaptation and not math.isnan(data.log_evidence) else 0
    return kl_divergence(data.log_weights, data.nodes.log_mass) - beyond


def evidence_error(data: PosteriorData) -> float:
    if math.isnan(data.log_evidence):
        return math.nan
    known = errors.known_error(data.nodes, data.finite)
    return errors.mass_error(data.nodes, data.weights) if known is None else known


def experts(data: PosteriorData) -> pd.DataFrame:
    table = {"weight": data.weights, "prior": np.exp(data.nodes.log_mass), "loss": data.totals}
    return pd.DataFrame(table, data.experts)


def summary(data: PosteriorData, var_names: VarNames = None, prob: float = 0.95) -> pd.DataFrame:
    tail = (1 - probability(prob, "prob")) / 2
    if not data.has_values:
        return experts(data)
    found, rows, origin = draws.scalars(data, var_names), {}, data.nodes.provenance
    known = errors.known_error(data.nodes, data.finite)
    weights, groups = found.weights, None if origin.groups is None else origin.groups[found.nodes]
    for label, column in found.variables.items():
        with np.errstate(over="ignore", invalid="ignore"):
            centred = column - (mean := weights @ column)
            sd = math.sqrt(weights @ centred**2)
            ends = draws.quantiles(column, weights, [tail, 1 - tail], origin.kind == "grid")
            error = errors.mean_error(groups, weights, centred) if known is None else known
        rows[label] = mean, sd, *ends, error
    return pd.DataFrame.from_dict(rows, "index", columns=["mean", "sd", "lower", "upper", "mcse"])
