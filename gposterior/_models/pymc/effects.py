"""Finding a model's location-scale effects, whether they were written centred or not."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors, toposort

Variable = Any
ShapeOf = Callable[[Variable], tuple[int, ...]]
_LOCATION_SCALE = (
    "NormalRV",
    "LogNormalRV",
    "StudentTRV",
    "TRV",
    "LaplaceRV",
    "LogisticRV",
    "CauchyRV",
    "GumbelRV",
)
"""Their last two parameters are a location and a scale in unconstrained space."""
_PRODUCTS = ("Mul", "Dot")
_REARRANGING = ("Identity", "View", "AdvancedSubtensor", "Subtensor", "DimShuffle", "Reshape")


class Effect(NamedTuple):
    variable: Variable
    location: Variable
    scale: Variable
    is_centred: bool


def _kind(variable: Variable) -> str:
    """An elementwise operation goes by the name of its scalar one."""
    op = variable.owner.op if variable.owner else None
    return type(getattr(op, "scalar_op", getattr(op, "core_op", op))).__name__


def parents_of(graphs: Sequence[Variable], free: Sequence[Variable]) -> list[Variable]:
    found = set(ancestors(graphs, free))
    return [x for x in free if x in found]


def _clients(model: Any) -> dict[Variable, list[Variable]]:
    clients = defaultdict(list)
    for node in toposort([*model.basic_RVs, *model.potentials]):
        for variable in node.inputs:
            clients[variable].append(node.outputs[-1])
    return clients


def _reads_data(graph: Variable, free: Sequence[Variable]) -> bool:
    """Whether it varies with an array of data, such as a predictor. Indices do not count."""
    if graph in free or not isinstance(graph, pt.TensorVariable):
        return False
    if not graph.owner:
        return not all(graph.broadcastable)
    is_rearranged = _kind(graph).startswith((*_REARRANGING, "Alloc", "AdvancedIncSubtensor"))
    inputs = graph.owner.inputs[: 1 if is_rearranged else None]
    return not _kind(graph).startswith("Shape") and any(_reads_data(x, free) for x in inputs)


def _is_scale(graph: Variable, model: Any, free: Sequence[Variable]) -> bool:
    """Whether a constrained parameter is a factor of it. In x / (K + x), it only bends a curve."""
    if not any(model.rvs_to_transforms[x] for x in parents_of([graph], free)):
        return False
    kind = _kind(graph)
    if kind == "Cholesky" or not _reads_data(graph, free):
        return True
    if kind in (*_PRODUCTS, "TrueDiv"):
        return any(_is_scale(x, model, free) for x in graph.owner.inputs)
    keeps_factors = kind.startswith((*_REARRANGING, "Sqrt", "Sqr", "Pow", "Cast"))
    return keeps_factors and _is_scale(graph.owner.inputs[0], model, free)


def group_level(model: Any, free: Sequence[Variable]) -> list[Variable]:
    """The variables with a random parent, and standard ones that a random scale multiplies."""
    clients = _clients(model)

    def is_scaled(x: Variable) -> bool:
        for result in clients[x]:
            if _kind(result) in _PRODUCTS:
                if any(_is_scale(y, model, free) for y in result.owner.inputs if y is not x):
                    return True
            elif _kind(result).startswith(_REARRANGING) and is_scaled(result):
                return True
        return False

    def is_standard(x: Variable) -> bool:
        location, scale = _parameters(x)
        return (
            scale is not None
            and x.ndim > 0
            and (_is(location, 0) or _kind(x) == "ZeroSumNormalRV")
            and is_scaled(x)
        )

    return [x for x in free if parents_of(x.owner.inputs, free) or is_standard(x)]


def find_effects(model: Any, free: Sequence[Variable], shape_of: ShapeOf) -> list[Effect]:
    """`free` are the variables with their usual transforms. Parents come before their children."""
    clients, found = _clients(model), []
    for variable in free:
        location, scale = _parameters(variable)
        if scale is not None and parents_of([scale], model.free_RVs):
            found.append(Effect(variable, location, scale, True))
        elif scale is not None and _is(location, 0) and _is(scale, 1) and shape_of(variable):
            found += list(_non_centred(variable, clients, model, shape_of))[:1]
    return _in_order(found, model.free_RVs)


def _parameters(variable: Variable) -> tuple[Variable, Variable]:
    kind, node = _kind(variable), variable.owner
    if kind in _LOCATION_SCALE:
        return tuple(node.op.dist_params(node)[-2:])
    if kind == "ZeroSumNormalRV":
        return pt.zeros(()), node.op.dist_params(node)[0].mean()
    if kind == "MvNormalRV":  # Its marginal scales remove most of the funnel.
        mean, covariance = node.op.dist_params(node)
        return mean, pt.sqrt(pt.diagonal(covariance, axis1=-2, axis2=-1))
    return None, None


def _is(graph: Variable, value: float) -> bool:
    while _kind(graph) in ("DimShuffle", "ExpandDims", "Cast"):
        graph = graph.owner.inputs[0]
    return hasattr(graph, "data") and bool(np.all(graph.data == value))


def _uses(variable: Variable, clients: Any, kind: str) -> Iterator[tuple[Variable, list[Variable]]]:
    """Results of that operation on the variable, or on a selection from it, and the other
    inputs."""
    for result in clients[variable]:
        inputs = result.owner.inputs
        if _kind(result) == kind and inputs.count(variable) == 1:
            yield result, [x for x in inputs if x is not variable]
        elif inputs[0] is variable and _kind(result).startswith(
            ("Identity", "View", "AdvancedSubtensor")
        ):
            yield from _uses(result, clients, kind)


def _non_centred(z: Variable, clients: Any, model: Any, shape_of: ShapeOf) -> Iterator[Effect]:
    """location + scale × z, or scale × z alone."""

    def fits(graph: Variable, result: Variable) -> bool:
        is_indexed = any(
            _kind(x).startswith("Advanced") and z in x.owner.inputs
            for x in ancestors([result], [z, graph])
        )
        aligned = shape_of(result) == shape_of(z) and not is_indexed
        return z not in parents_of([graph], model.free_RVs) and (
            aligned or np.prod(shape_of(graph)) == 1
        )

    for product, factors in _uses(z, clients, "Mul"):
        scale = pt.mul(*factors) if factors[1:] else factors[0]
        parents = parents_of([scale], model.free_RVs)
        is_positive = any(model.rvs_to_transforms[x] for x in parents) or any(
            _kind(x) == "Exp" for x in ancestors([scale], parents)
        )
        if parents and is_positive and fits(scale, product):
            sums = (
                (pt.add(*rest) if rest[1:] else rest[0], x)
                for x, rest in _uses(product, clients, "Add")
            )
            location = next((rest for rest, result in sums if fits(rest, result)), pt.zeros(()))
            location, scale = (
                x.sum() if np.prod(shape_of(x)) == 1 else x for x in (location, scale)
            )
            yield Effect(z, location, scale, False)


def _in_order(effects: list[Effect], free: Sequence[Variable]) -> list[Effect]:
    """Two effects in one sum are each other's location, so one of them must go without."""
    ordered, stripped = [], set()
    while effects:
        waiting = {x.variable for x in effects}
        ready = [x for x in effects if waiting.isdisjoint(parents_of(x[1:3], free))]
        ordered += ready
        effects = [x for x in effects if not any(x is y for y in ready)]
        if effects and not ready:
            first, *rest = effects
            effects = rest + [first._replace(location=pt.zeros(()))] * (
                first.variable not in stripped
            )
            stripped.add(first.variable)
    return ordered
