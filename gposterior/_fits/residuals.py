"""A regression's rows in the data's own terms, with their quantile residuals.

A row's quantile residual is the normal score of its outcome under its fitted distribution (Dunn
and Smyth 1996). If the model is right these are standard normal, whatever the family. An outcome
that is discrete or censored stands for a range of scores, from which one is drawn at random.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from gposterior._core.types import Array, Values

_LEAST_TAIL = 1e-300


class Tails(NamedTuple):
    """The probabilities of an outcome below, at and above the observed one."""

    below: Array
    at: Array
    above: Array

    def scores(self, shares: Array | float) -> Array:
        """The normal scores, with those shares of the outcome's own probability counted below."""
        lower = np.maximum(self.below + shares * self.at, _LEAST_TAIL)
        upper = np.maximum(self.above + (1 - shares) * self.at, _LEAST_TAIL)
        # The smaller tail keeps its digits.
        return np.sign(upper - lower) * special.ndtri(np.minimum(lower, upper))

    def mean_scores(self) -> Array:
        """Their mean over the shares, which is that of a truncated normal."""
        middle = self.scores(0.5)
        has_range = self.at > 1e-9
        heights = stats.norm.pdf(self.scores(0.0)) - stats.norm.pdf(self.scores(1.0))
        return np.where(has_range, heights / np.where(has_range, self.at, 1), middle)


class ScoresByDraw(NamedTuple):
    values: Values
    """Equally weighted draws of the parameters."""
    scores: Array
    """Rows by those draws."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Residuals:
    outcome: str
    family: str
    """PyMC's name for the outcome's distribution, or no text if that is unknown."""
    observed: Array
    fitted: Array
    """Each row's mean."""
    is_discrete: bool
    randomised: Array
    """The quantile residuals."""
    expected: Array
    """The same without the randomisation, so that they vary less where an outcome is discrete."""
    predictors: pd.DataFrame
    """The columns that the model reads."""
    other_columns: pd.DataFrame
    """Those of its data that it ignores."""
    factors: Sequence[str] = ()
    """The predictors that label groups."""
    trials: Array | None = None
    """Of a binomial outcome."""
    by_draw: ScoresByDraw | None = None
    """The quantile residuals under single draws, whose mean `randomised` is."""

    @property
    def numbers(self) -> pd.DataFrame:
        """The predictors that are measurements, and vary."""
        columns = self.predictors.drop(columns=list(self.factors))
        columns = columns.select_dtypes(["number", "bool"]).astype(float)
        return columns.loc[:, columns.nunique() > 1]
