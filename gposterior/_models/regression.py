"""What a source may know if it is a regression: its data's columns, and each row's distribution."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from gposterior._core.tails import Tails
from gposterior._core.types import Array, Values
from gposterior._models.evaluator import Evaluator
from gposterior._models.variables import observed

_COLUMNS_IN_A_MESSAGE = 20


class Columns(NamedTuple):
    predictors: pd.DataFrame
    others: pd.DataFrame
    """Those that are no predictors, the outcome aside."""
    factors: Sequence[str] = ()
    """The predictors that label groups."""


@runtime_checkable
class HasColumns(Protocol):
    def columns(self) -> Columns: ...


class RowDistributions(Protocol):
    """Of the outcomes of a model's own rows. Results have the rows first, and then the nodes."""

    @property
    def name(self) -> str: ...

    @property
    def family(self) -> str: ...

    @property
    def is_integer(self) -> bool: ...

    @property
    def categories(self) -> pd.Index | None: ...

    def observed(self) -> Array: ...

    def means(self, values: Values, rows: range) -> Array:
        """For a category, the probabilities on a last axis. Raises if there is no formula."""

    def tails(self, values: Values, rng: np.random.Generator) -> tuple[Tails, Array]:
        """Of the observed outcomes, and each row's fitted value.

        Tails that had to be simulated have one column for all the nodes.
        """

    def trials(self, values: Values) -> Array | None:
        """Of a binomial outcome, for each row."""


@runtime_checkable
class HasDistributions(Protocol):
    """Both methods raise a ValueError where a row has no one outcome."""

    def distributions(self) -> RowDistributions: ...

    def distributions_with(self, changed: Mapping[str, Array]) -> RowDistributions:
        """Of uncensored outcomes, with other values for some of the predictors."""


@runtime_checkable
class HasDefaultPriors(Protocol):
    def default_priors(self) -> Sequence[str]:
        """The variables whose prior a library chose."""


def frame_of(arrays: Mapping[str, Array], labels: pd.Index) -> pd.DataFrame:
    """Of those arrays that have one entry for each row."""
    by_row = {name: x for name, x in arrays.items() if np.shape(x) == (len(labels),)}
    return pd.DataFrame(by_row, labels)


def columns_of(model: Evaluator) -> Columns:
    if isinstance(model.source, HasColumns):
        return model.source.columns()
    labels = model.rows.labels
    return Columns(predictors=frame_of({}, labels), others=frame_of(observed(model), labels))


def column_named(model: Evaluator, name: str) -> pd.Series:
    predictors, others, _ = columns_of(model)
    for frame in (predictors, others):
        if name in frame:
            return frame[name]
    known = [*predictors, *others][:_COLUMNS_IN_A_MESSAGE]
    raise ValueError(
        f"The model's data have no column {name!r}. They have {known or 'none'}. "
        "You can also pass the labels themselves, one for each row."
    )
