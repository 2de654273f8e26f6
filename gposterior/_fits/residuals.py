"""A regression's rows in the data's own terms, with their quantile residuals.

A row's quantile residual is the normal score of its outcome under its fitted distribution (Dunn
and Smyth 1996). If the model is right these are standard normal, whatever the family. An outcome
that is discrete or censored stands for a range of scores, from which one is drawn at random.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from gposterior._core.types import Array, Values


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
    is_censored: Array | None = None
    """For each row, if the outcome can be."""
    by_draw: ScoresByDraw | None = None
    """The quantile residuals under single draws, whose mean `randomised` is."""

    @property
    def errors(self) -> Array:
        """In the outcome's units, unless it is censored and has no error to measure."""
        return self.observed - self.fitted if self.is_censored is None else self.expected

    @property
    def errors_name(self) -> str:
        return f"{self.outcome} less its fit" if self.is_censored is None else "quantile residual"

    @property
    def numbers(self) -> pd.DataFrame:
        """The predictors that are measurements, and vary."""
        columns = self.predictors.drop(columns=list(self.factors))
        columns = columns.select_dtypes(["number", "bool"]).astype(float)
        return columns.loc[:, columns.nunique() > 1]
