"""What a posterior holds. Field names are keys of saved files: see docs/format.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.lazy import Lazy
from gposterior._core.types import Array, Values, frozen
from gposterior._files.registry import stored
from gposterior._methods.strategy import Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.protocols import Layout
from gposterior._nodes.nodeset import NodeSet


@stored("draws")
@dataclass(frozen=True, eq=False)
class WeightedDraws:
    """The nodes that carry a posterior's weight, and some variables at them."""

    nodes: Array
    """Their positions among all the nodes."""
    weights: Array
    variables: dict[str, Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class PosteriorData:
    """One method's weights on a set of nodes, with all that is needed to report them."""

    nodes: NodeSet
    strategy: Strategy
    rounds: int
    log_weights: Array
    totals: Array
    """Each node's total loss, on the strategy's range."""
    eta: float
    log_evidence: float
    inverse_temperature: float
    """The rate on the raw loss at which exponential weights are most like these."""
    finite: bool
    """Whether the nodes are the experts themselves, not a rule for integrating."""
    experts: pd.Index | None
    """The nodes' labels, for a table."""
    has_values: bool
    """False where experts are known only by their labels."""
    layout: Layout
    diagnostics: Sequence[Diagnostic]
    """Those that the weights alone would not show."""
    notes: Sequence[str] = ()
    is_live: bool = False
    """It is a learner's, so its rows are not the problem's."""
    model: Evaluator | None = None
    model_with_rows: Lazy[Evaluator] | None = None
    """A learner's rows, which are joined only if an export needs them."""
    reported: Values | None = None
    """In a saved file, which has no model: the values as the model reports them."""
    derived: WeightedDraws | None = None
    """In a saved file: draws of what the model derives from its parameters."""
    class_log_prior: float = 0.0
    """If it is one class of a selection. NaN where the sum of the classes' masses is unknown."""

    @cached_property
    def weights(self) -> Array:
        return frozen(np.exp(self.log_weights))

    def require_model(self, what: str) -> Evaluator:
        """`what` is the call that needs it, for the message if there is none."""
        if self.model is None:
            raise ValueError(
                f"{what} needs the model, which a saved result does not hold. Give it again: "
                "gpo.load(path, problem=...)."
            )
        return self.model

    def require_rows(self, what: str) -> Evaluator:
        """The model on the rows that the posterior came from."""
        model = self.model_with_rows.get() if self.model_with_rows else self.require_model(what)
        if not model.rounds:
            raise ValueError(
                f"{what} needs the rows that the posterior came from, and there are none."
            )
        return model
