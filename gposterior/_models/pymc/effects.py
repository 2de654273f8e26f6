"""Finding a model's location-scale effects, whether they were written centred or not.

A centred effect is `Normal(location, scale)` with a random scale. A non-centred one is
`location + scale * z` for a standard z. Either form can make a funnel of the posterior, and the
sampler can move between the two once it knows the locations and scales.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors, toposort

from gposterior._models.pymc.symbolic import Model, Shape, Variable, is_constant, operation_name

ShapeOf: TypeAlias = Callable[[Variable], Shape]
Clients: TypeAlias = dict[Variable, list[Variable]]
"""For each variable, the results of the operations that read it."""

_LOCATION_SCALE = (
    "NormalRV",
    "LogNormalRV",
    "StudentTRV",
    "LaplaceRV",
    "LogisticRV",
    "CauchyRV",
    "GumbelRV",
)
"""Their last two parameters are a location and a scale in unconstrained space."""
_PRODUCTS = ("Mul", "Dot")
# These are the beginnings of names.
_SELECTING = ("Identity", "View", "AdvancedSubtensor")
_REARRANGING = (*_SELECTING, "Subtensor", "DimShuffle", "Reshape")
_READING_FIRST_INPUT = (*_REARRANGING, "Alloc", "AdvancedIncSubtensor")
_KEEPING_FACTORS = (*_REARRANGING, "Sqrt", "Sqr", "Pow", "Cast")


class LocationScaleEffect(NamedTuple):
    variable: Variable
    location: Variable
    scale: Variable
    is_centred: bool


def parents_of(graphs: Sequence[Variable], free: Sequence[Variable]) -> list[Variable]:
    """The free variables that the graphs read directly, and not through another."""
    read = set(ancestors(graphs, free))
    return [x for x in free if x in read]


def _clients(model: Model) -> Clients:
    clients = defaultdict(list)
    for node in toposort([*model.basic_RVs, *model.potentials]):
        for variable in node.inputs:
            clients[variable].append(node.outputs[-1])
    return clients


def _location_and_scale(variable: Variable) -> tuple[Variable, Variable] | tuple[None, None]:
    family = operation_name(variable, inner=True)
    node = variable.owner
    if family in _LOCATION_SCALE:
        *_, location, scale = node.op.dist_params(node)
        return location, scale
    if family == "ZeroSumNormalRV":
        return pt.zeros(()), node.op.dist_params(node)[0].mean()
    if family == "MvNormalRV":  # Its marginal scales remove most of the funnel.
        mean, covariance = node.op.dist_params(node)
        return mean, pt.sqrt(pt.diagonal(covariance, axis1=-2, axis2=-1))
    return None, None


def _equals(graph: Variable, value: float) -> bool:
    """Whether it is a constant with that value throughout."""
    while operation_name(graph, inner=True) in ("DimShuffle", "Cast"):
        graph = graph.owner.inputs[0]
    return is_constant(graph) and bool(np.all(graph.data == value))


def _reads_data(graph: Variable, free: Sequence[Variable]) -> bool:
    """Whether it varies with an array of data, such as a predictor. Indices do not count."""
    if graph in free or not isinstance(graph, pt.TensorVariable):
        return False
    if not graph.owner:
        return not all(graph.broadcastable)
    name = operation_name(graph, inner=True)
    if name.startswith("Shape"):
        return False
    if name.startswith(_READING_FIRST_INPUT):
        return _reads_data(graph.owner.inputs[0], free)
    return any(_reads_data(x, free) for x in graph.owner.inputs)


def _is_scale(graph: Variable, model: Model, free: Sequence[Variable]) -> bool:
    """Whether a constrained parameter is a factor of it. In x / (K + x), it only bends a curve."""
    if not any(model.rvs_to_transforms[x] for x in parents_of([graph], free)):
        return False
    name = operation_name(graph, inner=True)
    if name == "Cholesky" or not _reads_data(graph, free):
        return True
    if name in (*_PRODUCTS, "TrueDiv"):
        return any(_is_scale(x, model, free) for x in graph.owner.inputs)
    return name.startswith(_KEEPING_FACTORS) and _is_scale(graph.owner.inputs[0], model, free)


def group_level(model: Model, free: Sequence[Variable]) -> list[Variable]:
    """The variables with a random parent, and standard ones that a random scale multiplies."""
    clients = _clients(model)

    def is_scaled(variable: Variable) -> bool:
        for result in clients[variable]:
            name = operation_name(result, inner=True)
            if name in _PRODUCTS:
                factors = [x for x in result.owner.inputs if x is not variable]
                if any(_is_scale(x, model, free) for x in factors):
                    return True
            elif name.startswith(_REARRANGING) and is_scaled(result):
                return True
        return False

    def is_standard(variable: Variable) -> bool:
        location, _ = _location_and_scale(variable)
        if location is None or variable.ndim == 0:
            return False
        return _equals(location, 0) or operation_name(variable) == "ZeroSumNormalRV"

    return [
        x for x in free if parents_of(x.owner.inputs, free) or (is_standard(x) and is_scaled(x))
    ]


def find_effects(
    model: Model, free: Sequence[Variable], shape_of: ShapeOf
) -> list[LocationScaleEffect]:
    """`free` are the variables with their usual transforms. Parents come before their children."""
    search = _NonCentredSearch(model, shape_of)
    effects = []
    for variable in free:
        location, scale = _location_and_scale(variable)
        if scale is None:
            continue
        if parents_of([scale], model.free_RVs):
            effects.append(
                LocationScaleEffect(
                    variable=variable, location=location, scale=scale, is_centred=True
                )
            )
            continue
        is_standard_array = _equals(location, 0) and _equals(scale, 1) and shape_of(variable) != ()
        if is_standard_array:
            effect = search.effect_of(variable)
            if effect is not None:
                effects.append(effect)
    return _parents_first(effects, model.free_RVs)


class _NonCentredSearch:
    """Follows a standard variable z to `location + scale * z`, or to `scale * z` alone."""

    def __init__(self, model: Model, shape_of: ShapeOf) -> None:
        self.model = model
        self.shape_of = shape_of
        self.clients = _clients(model)

    def effect_of(self, z: Variable) -> LocationScaleEffect | None:
        for product, factors in self._uses(z, "Mul"):
            scale = pt.mul(*factors) if len(factors) > 1 else factors[0]
            if self._is_random_and_positive(scale) and self._matches_entries(z, scale, product):
                return LocationScaleEffect(
                    variable=z,
                    location=self._scalar_if_single(self._location(z, product)),
                    scale=self._scalar_if_single(scale),
                    is_centred=False,
                )
        return None

    def _location(self, z: Variable, product: Variable) -> Variable:
        for total, summands in self._uses(product, "Add"):
            location = pt.add(*summands) if len(summands) > 1 else summands[0]
            if self._matches_entries(z, location, total):
                return location
        return pt.zeros(())

    def _uses(
        self, variable: Variable, operation: str
    ) -> Iterator[tuple[Variable, list[Variable]]]:
        """Each result of the operation on it, or on a selection from it, with the other inputs."""
        for result in self.clients[variable]:
            name = operation_name(result, inner=True)
            inputs = result.owner.inputs
            # A sum or a product over an axis has the same inner name, and only one input.
            if name == operation and len(inputs) > 1 and inputs.count(variable) == 1:
                yield result, [x for x in inputs if x is not variable]
            elif inputs[0] is variable and name.startswith(_SELECTING):
                yield from self._uses(result, operation)

    def _is_random_and_positive(self, scale: Variable) -> bool:
        parents = parents_of([scale], self.model.free_RVs)
        if not parents:
            return False
        if any(self.model.rvs_to_transforms[x] for x in parents):
            return True
        return any(operation_name(x, inner=True) == "Exp" for x in ancestors([scale], parents))

    def _matches_entries(self, z: Variable, operand: Variable, result: Variable) -> bool:
        """Whether the operand is free of z, and gives one number to each of z's entries."""
        is_indexed = any(
            operation_name(x, inner=True).startswith("Advanced") and z in x.owner.inputs
            for x in ancestors([result], [z, operand])
        )
        is_aligned = self.shape_of(result) == self.shape_of(z) and not is_indexed
        if z in parents_of([operand], self.model.free_RVs):
            return False
        return is_aligned or self._is_single(operand)

    def _is_single(self, graph: Variable) -> bool:
        return math.prod(self.shape_of(graph)) == 1

    def _scalar_if_single(self, graph: Variable) -> Variable:
        return graph.sum() if self._is_single(graph) else graph


def _parents_first(
    effects: list[LocationScaleEffect], free: Sequence[Variable]
) -> list[LocationScaleEffect]:
    """Two effects in one sum are each other's location, so one of them must go without."""
    ordered = []
    without_location = set()
    while effects:
        waiting = {x.variable for x in effects}
        ready = [x for x in effects if waiting.isdisjoint(parents_of([x.location, x.scale], free))]
        if ready:
            ordered += ready
            placed = {x.variable for x in ready}
            effects = [x for x in effects if x.variable not in placed]
            continue
        # There is a circle. The first effect loses its location, and the next time it is dropped.
        first, *effects = effects
        if first.variable not in without_location:
            without_location.add(first.variable)
            effects.append(first._replace(location=pt.zeros(())))
    return ordered
