"""What is known of a problem's rows, apart from their losses."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gposterior._core.types import Array


@dataclass(frozen=True, eq=False)
class Rows:
    labels: pd.Index
    are_labels_given: bool = False
    """Whether the labels are those of the user's frame, even if they only count the rows."""
    weights: Array | None = None
    """The factor on each row's log-likelihood, in a model that has such factors."""
    why_unordered: str | None = None
    """Why the rows cannot be played one after another as rounds, if they cannot."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def counts(self) -> Array | None:
        """How many observations each row stands for, if the weights are whole numbers."""
        if self.weights is None or (self.weights != np.round(self.weights)).any():
            return None
        return self.weights

    def name(self, t: int, earlier: int = 0) -> str:
        """For a message. A learner had played `earlier` rounds before these rows."""
        label = str(self.labels[t])
        return f"round {earlier + t + 1} (row {label if label.isdecimal() else repr(label)})"

    def require_order(self, what: str) -> None:
        if self.why_unordered:
            raise ValueError(f"{what} needs rounds, and this model has none: {self.why_unordered}")


NO_ROWS = Rows(pd.RangeIndex(0))
