"""The average effect of a predictor on the mean outcome, at many parameter values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.effect import Effect
from gposterior._core.progress import report
from gposterior._core.types import Array, Values, count
from gposterior._models.evaluator import Evaluator
from gposterior._models.regression import HasDistributions, RowDistributions, columns_of

_CELLS = 2**18
_STEP = 1e-4
"""Of a slope's difference, in sds of the column."""
_VALUES_IN_A_MESSAGE = 8


class AverageEffect(NamedTuple):
    at: Callable[[Values], Array]
    categories: pd.Index | None
    """If the outcome is a category, there is an effect on the probability of each."""


def average_effect(effect: Effect, model: Evaluator) -> AverageEffect:
    source = model.source
    if not isinstance(source, HasDistributions):
        raise TypeError(
            "effect needs a PyMC or Bambi model, since it predicts from other values of a column. "
            "Pass the model, or write the quantity as a function of the parameters."
        )
    predictors = columns_of(model).predictors
    if effect.column not in predictors:
        raise ValueError(
            f"{effect.column!r} is not a predictor of this model, which has "
            f"{list(predictors) or 'none'}. In PyMC a predictor must be a pm.Data."
        )
    low, high, widths = _ends(effect, predictors[effect.column])
    at_low, at_high = (source.distributions_with({effect.column: x}) for x in (low, high))
    counts = np.ones(model.rounds) if model.rows.weights is None else model.rows.weights
    multipliers = counts / counts.sum() / widths

    def at(values: Values) -> Array:
        before = _summed_means(at_low, values, multipliers)
        after = _summed_means(at_high, values, multipliers)
        return after / before if effect.ratio else after - before

    return AverageEffect(at=at, categories=at_low.categories)


def _ends(effect: Effect, column: pd.Series) -> tuple[Array, Array, Array | float]:
    """Each row's two values, and what the difference of their outcomes is divided by."""

    def repeated(value: Any) -> Array:
        return pd.Series([value] * len(column)).to_numpy()

    if effect.low is not None:
        return repeated(effect.low), repeated(effect.high), 1.0
    distinct = sorted(column.unique())
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        distinct = list(column.cat.remove_unused_categories().cat.categories)
    if len(distinct) == 2:
        return repeated(distinct[0]), repeated(distinct[1]), 1.0
    if effect.ratio or len(distinct) == 1 or not pd.api.types.is_numeric_dtype(column):
        raise ValueError(
            f"{effect.column!r} has {len(distinct):,} values, such as "
            f"{pd.Series(distinct[:_VALUES_IN_A_MESSAGE]).tolist()}. Give the two to compare as "
            "low and high."
        )
    # The steps stay within the data's range, where a spline or a logarithm is sure to exist.
    x = column.to_numpy(float)
    step = _STEP * x.std()
    low = np.maximum(x - step, x.min())
    high = np.minimum(x + step, x.max())
    return low, high, high - low


def _summed_means(distributions: RowDistributions, values: Values, multipliers: Array) -> Array:
    step = max(_CELLS // count(values), 1)
    total = np.zeros(())
    for start in range(0, len(multipliers), step):
        rows = range(start, min(start + step, len(multipliers)))
        means = distributions.means(values, rows)
        total = total + np.tensordot(multipliers[rows.start : rows.stop], means, 1)
        report()
    return total
