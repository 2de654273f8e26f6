"""What a Bambi model is made of, as plain records that later changes to it cannot reach.

Variables are known by their names in the PyMC model. The names of arrays are keys of a saved
`Learner`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from gposterior._core.types import Array
from gposterior._models.pymc.bambi.expressions import Expression
from gposterior._models.pymc.bambi.recipe import Recipe
from gposterior._models.pymc.symbolic import Model, Variable
from gposterior._models.regression import Columns

ResponsePart = Literal["response", "trials", "lower", "upper", "censoring", "weights"]


@dataclass(frozen=True, eq=False)
class RowArray:
    """An array with one entry a row, which the restated model has as a `pm.Data`."""

    name: str
    parts: Sequence[Expression]
    """Several are the columns of one matrix."""
    centre: Array | None = None
    """What is subtracted from the columns of such a matrix."""
    dtype: str = "float64"

    def own(self) -> Array:
        return self._joined([x.own for x in self.parts]).astype(self.dtype)

    def on(self, rows: pd.DataFrame) -> Array:
        values = self._joined([x.on(rows) for x in self.parts])
        converted = values.astype(self.dtype)
        if (converted != values).any():
            fraction = values[converted != values][0]
            raise ValueError(
                f"{self.parts[0].title} must hold whole numbers, and the rows have {fraction:g}."
            )
        return converted

    def _joined(self, parts: list[Array]) -> Array:
        return parts[0] if self.centre is None else np.column_stack(parts) - self.centre


@dataclass(frozen=True, eq=False)
class GroupTerm:
    effects: str
    """They have the groups on their first axis."""
    factor: str
    groups: RowArray
    """Each row's group, or -1 for one that the data did not have."""
    predictor: RowArray | None
    """None for an intercept."""
    offset: str | None
    scale: str
    """Non-centred effects are the product of these two."""


@dataclass(frozen=True, eq=False)
class Smooth:
    """A Gaussian process, as weights on a basis."""

    weights: str
    basis: RowArray


@dataclass(frozen=True, eq=False)
class CommonTerm:
    slopes: str
    components: frozenset[str]
    """The variables and calls that it multiplies. An interaction has several."""
    spans_intercept: bool
    """Whether it is a factor with a column for every level."""


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    parameter: str
    """Of the likelihood, such as mu."""
    intercept: str | None
    common_terms: Sequence[CommonTerm]
    common: RowArray | None
    offsets: Sequence[RowArray]
    smooths: Sequence[Smooth]
    group_terms: Sequence[GroupTerm]
    inverse_link: Callable[[Variable, dict[str, Variable]], Variable]
    """It takes the other parameters too, since an ordinal family needs its thresholds."""

    @property
    def slopes(self) -> list[str]:
        return [x.slopes for x in self.common_terms]

    def arrays(self) -> Iterator[RowArray]:
        optional = [self.common, *(x.predictor for x in self.group_terms)]
        yield from filter(None, optional)
        yield from self.offsets
        yield from (x.basis for x in self.smooths)
        yield from (x.groups for x in self.group_terms)


@dataclass(frozen=True, eq=False)
class Response:
    name: str
    parts: Mapping[ResponsePart, RowArray]
    categories: pd.Index | None
    has_levels: bool
    """Whether a linear predictor has one value for each level of the response."""
    family: Any
    """The PyMC distribution."""
    keywords: Callable[[dict[str, Variable]], dict[str, Variable]]
    """From the likelihood's parameters to the arguments of that distribution."""


@dataclass(frozen=True, eq=False)
class Design:
    pymc_model: Model
    labels: pd.Index
    row_dim: str
    group_dims: Sequence[str]
    constants: Mapping[str, Variable | float]
    """The likelihood's parameters that are the same for all rows."""
    predictors: Sequence[LinearPredictor]
    response: Response
    data: pd.DataFrame
    """The columns that the formula reads."""
    columns: Columns
    recipe: Recipe
    default_priors: Sequence[str]
    """The variables whose prior Bambi chose."""

    @property
    def group_terms(self) -> list[GroupTerm]:
        return [term for x in self.predictors for term in x.group_terms]

    def arrays(self, is_scored: bool) -> list[RowArray]:
        """A prediction is of one uncensored outcome, so it needs less than a score does."""
        needed = ("trials", "lower", "upper")
        response = [x for part, x in self.response.parts.items() if is_scored or part in needed]
        return [*(array for x in self.predictors for array in x.arrays()), *response]

    def __deepcopy__(self, memo: Any) -> "Design":
        return self
