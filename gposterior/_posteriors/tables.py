"""The tables and figures that are computed from a posterior's record."""

import math

import numpy as np
import pandas as pd

from gposterior._core.arguments import probability
from gposterior._core.types import VarNames
from gposterior._core.vectors.weights import quantiles
from gposterior._methods.player import kl_divergence
from gposterior._posteriors import draws, errors
from gposterior._posteriors.quantities import Wanted
from gposterior._posteriors.record import PosteriorData


def kl(data: PosteriorData) -> float:
    if not data.nodes.has_scale:
        return math.nan
    divergence = kl_divergence(data.log_weights, data.nodes.log_mass)
    adaptation = data.nodes.provenance.adaptation
    if adaptation and not math.isnan(data.log_evidence):
        # The masses sum to one over only the part of the prior that floats can hold.
        divergence -= adaptation.log_prior_mass
    return divergence


def evidence_error(data: PosteriorData) -> float:
    if math.isnan(data.log_evidence):
        return math.nan
    known = errors.known_error(data.nodes, data.finite)
    return errors.mass_error(data.nodes, data.weights) if known is None else known


def experts(data: PosteriorData) -> pd.DataFrame:
    table = {"weight": data.weights, "prior": np.exp(data.nodes.log_mass), "loss": data.totals}
    return pd.DataFrame(table, data.experts)


def summary(
    data: PosteriorData, var_names: VarNames | Wanted = None, prob: float = 0.95
) -> pd.DataFrame:
    tail = (1 - probability(prob, "prob")) / 2
    if not data.has_values:
        return experts(data)
    scalars = draws.scalars(data, var_names)
    weights = scalars.weights
    provenance = data.nodes.provenance
    replicates = None if provenance.replicates is None else provenance.replicates[scalars.nodes]
    is_grid = provenance.kind == "grid"
    known = errors.known_error(data.nodes, data.finite)
    mean_error = errors.chain_error if provenance.kind == "trace" else errors.mean_error
    rows = {}
    for label, column in scalars.variables.items():
        with np.errstate(over="ignore", invalid="ignore"):
            mean = weights @ column
            centred = column - mean
            sd = math.sqrt(weights @ centred**2)
            lower, upper = quantiles(column, weights, [tail, 1 - tail], smooth=is_grid)
            mcse = mean_error(replicates, weights, centred) if known is None else known
        rows[label] = (mean, sd, lower, upper, mcse)
    return pd.DataFrame.from_dict(rows, "index", columns=["mean", "sd", "lower", "upper", "mcse"])
