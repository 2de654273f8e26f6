"""The log predictive density of new rows: log Σ w exp(-loss), over the nodes of every class."""

import math
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import warn
from gposterior._core.types import Array, take
from gposterior._core.vectors.weights import effective_size, log_sum, resample
from gposterior._models.evaluator import Evaluator
from gposterior._models.new_data import for_scoring
from gposterior._nodes.undefined import require_defined
from gposterior._posteriors import errors, reliability
from gposterior._posteriors.predict.mixture import Mixture, models_and_rows
from gposterior._posteriors.record import PosteriorData

_LEAST_LOG_WEIGHT = -750
"""A smaller weight is zero as a float."""
_TYPICAL_DRAWS = 300


def log_predictive(mixture: Mixture, rows: Any) -> pd.Series:
    classes = models_and_rows(mixture, rows, "log_predictive")
    class_scores = []
    log_squares = []  # log Σ (w × likelihood)², for each class that has a Monte Carlo error.
    for (share, data), (fitted, class_rows) in zip(mixture, classes, strict=True):
        model = for_scoring(fitted, class_rows)
        scores, ess = _scores_and_ess(data, share, model)
        class_scores.append(scores)
        if errors.is_sampled(data.nodes, data.finite):
            log_squares.append(2 * scores - np.log(np.maximum(ess, 1)))
    scores = np.logaddexp.reduce(class_scores, axis=0)
    if log_squares:
        with np.errstate(all="ignore"):
            ess = np.exp(2 * scores - np.logaddexp.reduce(log_squares, axis=0))
        warn(reliability.surprising_rows(ess, model.round_name), "log_predictive")
    return pd.Series(scores, index=model.rows.labels, dtype=float, name="log_predictive")


def _scores_and_ess(data: PosteriorData, share: float, model: Evaluator) -> tuple[Array, Array]:
    """For each row, one class's term of the density, and how many nodes that rests on."""
    typical = take(data.nodes.values, resample(data.weights, _TYPICAL_DRAWS, 0.5))
    require_defined(model, typical)
    nodes = slice(None) if data.finite else np.flatnonzero(data.log_weights > _LEAST_LOG_WEIGHT)
    log_weights = data.log_weights[nodes] + math.log(share)
    scores = []
    ess = []
    for block in model.blocks(take(data.nodes.values, nodes)):
        for log_terms in log_weights - block.losses:
            scores.append(log_sum(log_terms))
            ess.append(effective_size(log_terms))
    return np.array(scores), np.array(ess)
