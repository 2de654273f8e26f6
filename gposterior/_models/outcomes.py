"""What `predict` asks of a model: the distribution of the outcomes of some rows."""

from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from gposterior._core.types import Array, Values


class Simulated(NamedTuple):
    draws: Array
    """Rows by nodes."""
    means: Array
    """Of each draw's distribution, or the draws again where there is no formula for it."""
    tail_index: float
    """The order from which moments do not exist."""


class Outcomes(Protocol):
    @property
    def labels(self) -> pd.Index:
        """Of the rows."""

    @property
    def categories(self) -> pd.Index | None:
        """None where the outcome is a number."""

    @property
    def is_integer(self) -> bool: ...

    def simulate(
        self, values: Values, rows: range, size: int, rng: np.random.Generator
    ) -> Simulated:
        """One outcome of each row at each of the `size` nodes."""

    def probabilities(
        self, values: Values, rows: range, size: int, rng: np.random.Generator
    ) -> Array:
        """Rows by categories, averaged over the `size` nodes."""

    def allows(self, values: Values, outcomes: Array) -> Array:
        """For each row, whether any of the nodes could give that outcome."""
