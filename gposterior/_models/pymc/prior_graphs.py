"""The graphs of a model's prior: its density, its transforms and its hierarchy.

The sampler works on *points* of unconstrained space, and losses on the *values* that PyMC's
transforms map them to.
"""

from typing import NamedTuple

import pytensor.tensor as pt
from pymc.logprob.utils import replace_rvs_by_values

from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.draws import to_unconstrained
from gposterior._models.pymc.effects import find_effects, group_level, parents_of
from gposterior._models.pymc.model_copy import ModelCopy, log_densities
from gposterior._models.pymc.rewrite import localise_checks
from gposterior._models.pymc.symbolic import Shape, Variable


class HierarchyGraphs(NamedTuple):
    is_centred: dict[str, bool]
    """For each location-scale effect, by name."""
    group_level: list[str]
    parents: list[str]
    """The variables that the effects' locations and scales depend on."""
    locations_and_scales: Batched
    """From a point to the locations of all the effects, and then their scales."""


def prior_terms(copy: ModelCopy) -> dict[str, Variable]:
    """The log density of each factor of the prior, as a function of the values."""
    densities = []
    if copy.free:
        densities = log_densities(copy.model, copy.free, copy.parameters, transforms={})
    densities += [copy.log_density_of[x] for x in copy.in_prior]
    names = [x.name for x in (*copy.free, *copy.in_prior)]
    return dict(zip(names, localise_checks(densities), strict=True))


class UnconstrainedSpace:
    def __init__(self, copy: ModelCopy) -> None:
        self.copy = copy
        variables = [*copy.free, *copy.integrated_out]
        self.points = {x: copy.model.rvs_to_values[x].type() for x in variables}
        self.transforms = {x: copy.model.rvs_to_transforms[x] for x in variables}
        self.inputs = {
            self.points[x]: shape for x, shape in zip(copy.free, copy.forward.shapes, strict=True)
        }

    def log_prior_and_values(self) -> Batched:
        """From a point to its log prior, with the Jacobian, and then each free variable's value."""
        copy = self.copy
        outputs = [pt.zeros(())]
        if copy.free:
            factors = [*copy.free, *copy.in_prior]
            densities = log_densities(copy.model, factors, self.points, self.transforms)
            values = replace_rvs_by_values(
                copy.free, rvs_to_values=self.points, rvs_to_transforms=self.transforms
            )
            log_prior = pt.add(*(x.sum() for x in densities))
            outputs = copy.with_holders([log_prior, *values])
        return Batched(self.inputs, copy.data.holders, localise_checks(outputs))

    def points_of_values(self) -> Batched:
        copy = self.copy
        points = copy.with_values([to_unconstrained(x, self.transforms[x]) for x in copy.free])
        return Batched(copy.inputs, copy.data.holders, copy.with_holders(points))

    def hierarchy(self) -> HierarchyGraphs:
        copy = self.copy
        with_usual_transform = [x for x in copy.free if copy.forward.usual[x.name]]
        effects = find_effects(copy.model, with_usual_transform, self._shape_of)
        is_centred = {x.variable.name: x.is_centred for x in effects}
        group_level_names = [x.name for x in group_level(copy.model, copy.free)]

        shapes = {x.variable: self.inputs[self.points[x.variable]] for x in effects}
        locations = [pt.broadcast_to(x.location, shapes[x.variable]) for x in effects]
        scales = [pt.broadcast_to(x.scale, shapes[x.variable]) for x in effects]
        outputs = [*locations, *scales]
        parents = parents_of(outputs, copy.free)
        if outputs:
            outputs = replace_rvs_by_values(
                outputs, rvs_to_values=copy.values | self.points, rvs_to_transforms=self.transforms
            )
        outputs = copy.with_holders(outputs)
        return HierarchyGraphs(
            is_centred=is_centred,
            group_level=list(dict.fromkeys([*group_level_names, *is_centred])),
            parents=[x.name for x in parents],
            locations_and_scales=Batched(self.inputs, copy.data.holders, outputs),
        )

    def _shape_of(self, graph: Variable) -> Shape:
        """Of one of the model's own graphs."""
        copy = self.copy
        return copy.shapes(copy.with_holders(copy.with_values([graph])))[0]
