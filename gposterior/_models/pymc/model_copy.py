"""The tools for copying a PyMC model's graphs onto inputs of our own.

A model's graphs are written in terms of its random variables and its shared arrays. A copy has a
plain input in place of each free variable, the observations in place of each observed one, and a
holder in place of each shared array.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pytensor
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.transforms import Transform
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.traversal import ancestors

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.compiler.functions import PYTHON
from gposterior._models.pymc.data_inputs import DataInputs
from gposterior._models.pymc.draws import Forward
from gposterior._models.pymc.new_rows.widening import substituted
from gposterior._models.pymc.rewrite import localise_checks
from gposterior._models.pymc.symbolic import Model, Shape, Shapes, Variable


def log_densities(
    model: Model,
    variables: Sequence[Variable],
    values: dict[Variable, Variable],
    transforms: Mapping[Variable, Transform | None],
) -> list[Variable]:
    """Of random variables and Potentials, where the free variables take these values."""
    values = values | {x: model.rvs_to_values[x] for x in model.observed_RVs}
    keywords = {"rvs_to_values": values, "rvs_to_transforms": transforms}
    random = [x for x in variables if x in values]
    density_of = dict(zip(random, transformed_conditional_logp(random, **keywords), strict=True))
    for potential in variables:
        if potential not in density_of:
            (density_of[potential],) = replace_rvs_by_values([potential], **keywords)
    return [density_of[x] for x in variables]


def shapes_at(
    graphs: Sequence[Variable], inputs: Sequence[Variable], values: Sequence[Array]
) -> list[Shape]:
    """The shapes that the graphs have when the inputs take these values."""
    if all(None not in x.type.shape for x in graphs):
        return [x.type.shape for x in graphs]
    shapes = [x.shape for x in localise_checks(graphs)]
    function = pytensor.function(inputs, shapes, mode=PYTHON, on_unused_input="ignore")
    with np.errstate(all="ignore"):
        return [tuple(x.tolist()) for x in function(*values)]


class ModelCopy:
    """It refers to the model and its data, so it lives only while a `Graph` is being built."""

    def __init__(self, model: Model, terms: list[Variable], shared: Sequence[Variable]) -> None:
        self.model = model
        self.terms = terms
        self.in_prior = [x for x in (*model.observed_RVs, *model.potentials) if x not in terms]
        self.parameters = {x: x.type() for x in model.free_RVs}
        """The input that stands for each free variable's value."""
        self.values = self.parameters | {x: model.rvs_to_values[x] for x in model.observed_RVs}

        factors = [*terms, *self.in_prior]
        densities = log_densities(model, factors, self.parameters, transforms={})
        self.log_density_of = dict(zip(factors, densities, strict=True))
        self.data = DataInputs(model, shared, densities, self.in_prior)

        self.integrated_out = self._unread_missing_values(densities)
        self.free = [x for x in model.free_RVs if x not in self.integrated_out]
        self.forward = Forward(
            model, self.free, self.data.holder_of, self.data.values, exact=not self.in_prior
        )
        self.example = list(self.forward.example.values())
        """One value of each free variable."""
        self.inputs = {self.parameters[x]: draw.shape for x, draw in self.forward.example.items()}

    def _unread_missing_values(self, densities: Sequence[Variable]) -> list[Variable]:
        """A missing observation on which nothing depends integrates out."""
        parents = [parent for x in self.parameters for parent in x.owner.inputs]
        read = set(ancestors([*densities, *parents]))
        return [
            variable
            for variable, parameter in self.parameters.items()
            if variable.name.endswith("_unobserved") and read.isdisjoint([variable, parameter])
        ]

    def with_values(self, graphs: Sequence[Variable]) -> list[Variable]:
        """With the parameters and the observations in place of the random variables."""
        if not graphs:
            return []
        return replace_rvs_by_values(graphs, rvs_to_values=self.values)

    def with_holders(self, graphs: Sequence[Variable]) -> list[Variable]:
        """With the holders in place of the shared arrays."""
        return substituted(graphs, self.data.holder_of)

    def shapes(self, graphs: Sequence[Variable]) -> list[Shape]:
        """Of graphs of the parameters and the holders."""
        inputs = [*self.inputs, *self.data.holders]
        return shapes_at(graphs, inputs, [*self.example, *self.data.values])

    def batched(
        self, graphs: dict[str, Variable], *, of_parameters: bool = True
    ) -> tuple[Batched, Shapes]:
        """One function for all the graphs, and the shapes by which to split its result."""
        outputs = self.with_holders(list(graphs.values()))
        shapes = dict(zip(graphs, self.shapes(outputs), strict=True))
        inputs = self.inputs if of_parameters else {}
        return Batched(inputs, self.data.holders, outputs), shapes

    def deterministics(self) -> dict[str, Variable]:
        """By name, without those that read a variable that was integrated out."""
        absent = {self.parameters[x] for x in self.integrated_out}
        graphs = self.with_values(self.model.deterministics)
        return {
            variable.name: graph
            for variable, graph in zip(self.model.deterministics, graphs, strict=True)
            if absent.isdisjoint(ancestors([graph]))
        }
