"""A PyMC model as graphs of our own variables, which leave the user's model as it was.

`model_copy` makes those variables, with `data_inputs` for the data. `prior_graphs` and
`loss_graphs` then read the two halves of the model. `Graph` keeps what they find, and nothing that
refers to the model or holds its data, so that it can be cached and sent to other processes.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.traversal import ancestors

from gposterior._core.types import Array
from gposterior._models.pymc import loss_graphs, prior_graphs
from gposterior._models.pymc.compiler.by_row import ByRow
from gposterior._models.pymc.compiler.functions import LOCK, compiling
from gposterior._models.pymc.compiler.gradient import Differentiated
from gposterior._models.pymc.data_inputs import DataInputs, as_inputs
from gposterior._models.pymc.model_copy import ModelCopy, shapes_at
from gposterior._models.pymc.new_rows.outcome import Outcome
from gposterior._models.pymc.robust.floor import PeakGraphs
from gposterior._models.pymc.robust.power import power_loss
from gposterior._models.pymc.rounds import Rounds, Term
from gposterior._models.pymc.symbolic import Model, Shape, Shapes, Variable


def shared_data(model: Model) -> list[Variable]:
    """`pm.Data`, the lengths of dimensions, and any other shared array that the model reads."""
    roots = [*model.named_vars.values(), *model.rvs_to_values.values()]
    return [x for x in ancestors(roots) if isinstance(x, SharedVariable) and hasattr(x, "dtype")]


class LossWithGradient(NamedTuple):
    by_row: ByRow
    gradient: Differentiated


class Graph:
    """It holds no data: every function takes the values of `shared_data` as its other arguments.

    `terms` are the observed variables and Potentials that make up the loss.
    """

    def __init__(self, model: Model, terms: list[Variable]) -> None:
        copy = ModelCopy(model, terms, shared_data(model))
        self._read_data(copy.data)
        self._read_variables(copy)
        self._read_prior(copy)
        self._read_loss(copy)
        self.plain_gradient = Differentiated(self.prior, self.by_round.log_loss, None)

        # These are built when they are first needed.
        self._losses: dict[float | None, LossWithGradient] = {}
        self._peaks: dict[tuple[str, float], PeakGraphs] = {}
        self._outcome: Outcome | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_outcome": None}

    def _read_data(self, data: DataInputs) -> None:
        self.holders = data.holders
        self.data_names = data.names
        self.container_names = data.container_names
        self.constant_dtypes = data.constant_dtypes
        self.read_by_prior = data.read_by_prior
        self.counts = data.counts

    def _read_variables(self, copy: ModelCopy) -> None:
        self.forward = copy.forward
        self.example = copy.example
        self.shapes: Shapes = {x.name: draw.shape for x, draw in copy.forward.example.items()}
        self.derived, self.derived_shapes = copy.batched(copy.deterministics())
        self.derived_reads = {
            name: copy.data.names_read_by(output)
            for name, output in zip(self.derived_shapes, self.derived.outputs, strict=True)
        }

    def _read_prior(self, copy: ModelCopy) -> None:
        space = prior_graphs.UnconstrainedSpace(copy)
        self.prior = space.log_prior_and_values()
        self.unconstrained = space.points_of_values()
        hierarchy = space.hierarchy()
        self.effects = hierarchy.is_centred
        self.group_level = hierarchy.group_level
        self.effect_parents = hierarchy.parents
        self.locations_and_scales = hierarchy.locations_and_scales
        self.prior_terms, self.prior_shapes = copy.batched(prior_graphs.prior_terms(copy))

    def _read_loss(self, copy: ModelCopy) -> None:
        densities = loss_graphs.log_densities_by_row(copy)
        self.terms, self.term_shapes = copy.batched(densities)
        observed = loss_graphs.observed_values(copy)
        self.observed, self.observed_shapes = copy.batched(observed, of_parameters=False)
        self.observed_dtypes = {name: x.dtype for name, x in observed.items()}

        terms = [loss_graphs.read_term(copy, x, densities[x.name]) for x in copy.terms]
        axes = loss_graphs.RowAxes(copy.model, terms, self.term_shapes)
        self.rounds = axes.rounds
        self.row_dim = axes.dim
        self.no_rounds = axes.why_no_rounds(self.observed_shapes)
        self.by_round = Rounds(terms, axes.is_aligned, copy.inputs, self.holders)

    def typed(self, data: Sequence[Array]) -> list[Array]:
        """The values of `shared_data`, as the graphs take them."""
        return as_inputs(data, self.holders)

    def facts(self) -> dict[str, object]:
        """All that was read off the data's values, and built into the graphs."""
        integer_supports = {
            name: np.array(np.broadcast_arrays(*ends)).tolist()
            for name, ends in self.forward.integers.items()
        }
        return {
            "integer_supports": integer_supports,
            "shapes": self.shapes,
            "unconstrained_shapes": self.forward.shapes,
            "derived_shapes": self.derived_shapes,
            "prior_shapes": self.prior_shapes,
            "term_shapes": self.term_shapes,
            "observed_shapes": self.observed_shapes,
            "masks": [x.mask.tobytes() for x in self.by_round.terms if x.mask is not None],
        }

    def loss(self, robustness: float | None) -> LossWithGradient:
        """The log loss or the density power loss, and the gradient that goes with it."""
        with LOCK:
            if robustness not in self._losses:
                rounds = self.by_round
                loss = rounds.log_loss
                if robustness:
                    loss = rounds.loss([power_loss(x, robustness) for x in rounds.terms])
                gradient = Differentiated(self.prior, rounds.log_loss, loss)
                self._losses[robustness] = LossWithGradient(loss, gradient)
        return self._losses[robustness]

    def peaks(self, term: Term, beta: float) -> PeakGraphs:
        with LOCK:
            if (term.name, beta) not in self._peaks:
                self._peaks[term.name, beta] = PeakGraphs(term, self.by_round, beta)
        return self._peaks[term.name, beta]

    def outcome(self, data: Sequence[Array]) -> Outcome:
        """`data` are any values of the data that have as many rows as the model's own."""

        @cache
        def shape_of(graph: Variable) -> Shape:
            inputs = [*self.by_round.inputs, *self.holders]
            return shapes_at([graph], inputs, [*self.example, *data])[0]

        with compiling():
            if self._outcome is None:
                self._outcome = Outcome(self.by_round, self.rounds, shape_of)
        return self._outcome
