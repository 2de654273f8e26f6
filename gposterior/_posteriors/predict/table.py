"""The table that `predict` returns: a summary of each new row's simulated outcomes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.arguments import probability
from gposterior._core.types import Array
from gposterior._models.new_data import predictor
from gposterior._models.protocols import Outcomes, Simulated
from gposterior._posteriors.predict.conformal import LEVELS, conformal_interval
from gposterior._posteriors.predict.mixture import Mixture, models_and_rows
from gposterior._posteriors.predict.simulation import (
    category_probabilities,
    draw_parameters,
    draws_for,
    row_spans,
    simulate,
)


def predict(
    mixture: Mixture, rows: Any, prob: float, calibrated: bool, rng: np.random.Generator
) -> pd.DataFrame:
    tail = (1 - probability(prob, "prob")) / 2
    outcomes = [
        predictor(model).outcomes_of(class_rows)
        for model, class_rows in models_and_rows(mixture, rows, "predict")
    ]
    labels = _common_labels(outcomes)
    all_rows = range(len(labels))
    classes = draw_parameters(mixture, outcomes, draws_for(len(labels)), rng)

    categories = outcomes[0].categories
    if categories is not None:
        if calibrated:
            raise ValueError("calibrated=True sizes intervals, and a category has none.")
        return pd.DataFrame(category_probabilities(classes, all_rows, rng), labels, categories)

    levels = [tail, 1 - tail, *LEVELS]
    blocks = [np.empty((0, 2 + len(levels)))]
    for span in row_spans(classes, all_rows):
        blocks.append(_moments_and_quantiles(simulate(classes, span, rng), levels))
    mean, sd, lower, upper, *quantiles = np.vstack(blocks).T
    if calibrated and len(labels):
        is_integer = outcomes[0].is_integer
        lower, upper = conformal_interval(
            mixture, classes, np.array(quantiles), prob, is_integer, rng
        )
    return pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper}, labels)


def _common_labels(outcomes: Sequence[Outcomes]) -> pd.Index:
    """A class that reads nothing of the rows may not know how many there are."""
    kinds = {None if x.categories is None else len(x.categories) for x in outcomes}
    if len(kinds) > 1:
        raise ValueError("Some classes predict a number and others a category, so they cannot mix.")
    return max((x.labels for x in outcomes), key=len)


def _moments_and_quantiles(simulated: Simulated, levels: Sequence[float]) -> Array:
    """For each row, the mean, the sd and the quantiles. A moment that does not exist is NaN."""
    missing = np.full(len(simulated.draws), math.nan)
    with np.errstate(all="ignore"):
        mean = simulated.means.mean(axis=1) if simulated.tail_index > 1 else missing
        sd = simulated.draws.std(axis=1) if simulated.tail_index > 2 else missing
    quantiles = np.quantile(simulated.draws, levels, axis=1, method="inverted_cdf")
    return np.column_stack([mean, sd, *quantiles])
