"""A model's shared arrays as inputs of its graphs, so that new data need no compiling.

Each shared array gets a *holder*: a symbolic input that takes its place. A *container* is a shared
array that the user has named with `pm.Data`.
"""

from collections.abc import Sequence

import numpy as np
from pytensor.graph.traversal import ancestors

from gposterior._core.types import Array
from gposterior._models.pymc.new_rows.widening import real_containers
from gposterior._models.pymc.symbolic import Model, Variable


def as_inputs(data: Sequence[Array], holders: Sequence[Variable]) -> list[Array]:
    """Copies with the dtypes and the layout that compiled graphs expect."""
    return [np.array(x, holder.dtype, order="C") for x, holder in zip(data, holders, strict=True)]


def _without_cast(variable: Variable) -> Variable:
    if variable.owner and "Cast" in str(variable.owner.op):
        return variable.owner.inputs[0]
    return variable


class DataInputs:
    """`in_prior` are the observed variables and Potentials that are not part of the loss."""

    def __init__(
        self,
        model: Model,
        shared: Sequence[Variable],
        densities: Sequence[Variable],
        in_prior: Sequence[Variable],
    ) -> None:
        observed_in_prior = [model.rvs_to_values[x] for x in in_prior if x in model.observed_RVs]
        of_prior = set(ancestors([*model.free_RVs, *in_prior, *observed_in_prior]))
        containers = [x for x in shared if x.name and x not in model.dim_lengths.values()]
        widened = real_containers([x for x in containers if x not in of_prior], model, densities)

        self.holders = [
            x.type.clone(dtype="float64")() if x in widened else x.type() for x in shared
        ]
        self.holder_of = dict(zip(shared, self.holders, strict=True))
        self.values = as_inputs([x.get_value() for x in shared], self.holders)
        self.names = [x.name for x in shared]
        self.container_names = [x.name for x in containers]
        self.read_by_prior = [x.name for x in shared if x in of_prior]

        generative = set(ancestors([*model.basic_RVs, *model.deterministics, *model.potentials]))
        self.constant_dtypes = {x.name: x.dtype for x in model.data_vars if x in generative}
        """Of the containers that are more than observations: ArviZ's `constant_data`."""

        discrete = [x for x in model.observed_RVs if "int" in x.dtype]
        observed_counts = {_without_cast(model.rvs_to_values[x]) for x in discrete}
        self.counts = [x.name for x in shared if x in observed_counts]
        """The containers that are the observations of a discrete variable."""

    def names_read_by(self, graph: Variable) -> set[str]:
        """For a graph of the holders."""
        read = set(ancestors([graph]))
        return {x.name for x, holder in self.holder_of.items() if holder in read}
