"""A model's graphs, with a further input that says which coordinates are pinned."""

import math
import uuid
import weakref
from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.compiler.functions import LOCK
from gposterior._models.pymc.compiler.gradient import Differentiated
from gposterior._models.pymc.graph import Graph
from gposterior._models.pymc.symbolic import Variable


def coordinates_and_value(graph: Graph, name: str) -> tuple[Variable, Variable]:
    """A free variable in unconstrained space, and the graph of its value."""
    place = list(graph.shapes).index(name)
    return list(graph.prior.inputs)[place], graph.prior.outputs[1 + place]


def is_transformed(graph: Graph, name: str) -> bool:
    coordinates, value = coordinates_and_value(graph, name)
    return value is not coordinates


def variables_read(graph: Graph) -> dict[str, set[str]]:
    """For each factor of the prior, the other free variables that its density depends on."""
    name_of = dict(zip(graph.prior_terms.inputs, graph.shapes, strict=True))
    return {
        factor: {name_of[x] for x in ancestors([density]) if x in name_of} - {factor}
        for factor, density in zip(graph.prior_shapes, graph.prior_terms.outputs, strict=True)
    }


def _entry_densities(graph: Graph, name: str) -> Variable:
    """The log density of each entry of a variable, as a function of the unconstrained point."""
    _, *values = graph.prior.outputs
    on_own_scale = graph.prior_terms.outputs[list(graph.prior_shapes).index(name)]
    replacements = dict(zip(graph.prior_terms.inputs, values, strict=True))
    density = graph_replace(on_own_scale, replacements, strict=False)
    if is_transformed(graph, name):
        coordinates, value = coordinates_and_value(graph, name)
        density += pt.log(abs(pt.grad(value.sum(), coordinates)))
    return density.ravel()


class FlaggedGraph(Graph):
    """Its gradients take a point followed by a flag for each coordinate, which is 1 if pinned.

    `names` are the variables that can be. The caller puts a pinned coordinate where its value is 0.
    If their priors have no parents, the gradients are the model's own, and do not read the flags.
    The log densities that come with them are then too high by constants, which the caller knows.
    """

    def __init__(self, graph: Graph, names: Sequence[str]) -> None:
        vars(self).update(vars(graph))
        self.token = uuid.uuid4().hex
        inputs = graph.prior.inputs
        by_variable = [
            _entry_densities(graph, name) if name in names else pt.zeros(math.prod(shape))
            for name, shape in zip(graph.shapes, inputs.values(), strict=True)
        ]
        self.densities = Batched(inputs, graph.holders, by_variable)
        """For each coordinate, the log density that the prior loses if it is pinned."""

        reads = variables_read(graph)
        self.reads_flags = any(reads[name] for name in names)
        if not self.reads_flags:
            return
        dimensions = sum(map(math.prod, inputs.values()))
        flags = pt.tensor(dtype="int64", shape=(dimensions,))
        log_prior, *values = graph.prior.outputs
        lost = pt.switch(flags, pt.concatenate(by_variable), 0).sum()
        self.prior = Batched(
            inputs | {flags: (dimensions,)}, graph.holders, [log_prior - lost, *values]
        )
        self.plain_gradient = Differentiated(self.prior, self.by_round.log_loss, None)
        self._losses = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Classes travel to a worker one by one, and must share there what it compiles."""
        return _received, (self.token, self.__getstate__())


_by_token: "weakref.WeakValueDictionary[str, FlaggedGraph]" = weakref.WeakValueDictionary()
_by_graph: "weakref.WeakKeyDictionary[Graph, dict[frozenset[str], FlaggedGraph]]"
_by_graph = weakref.WeakKeyDictionary()


def _received(token: str, state: dict[str, object]) -> FlaggedGraph:
    graph = object.__new__(FlaggedGraph)
    vars(graph).update(state)
    with LOCK:
        return _by_token.setdefault(token, graph)


def flagged(graph: Graph, names: Sequence[str]) -> FlaggedGraph:
    """It is kept for as long as the model's own graph is."""
    with LOCK:
        known = _by_graph.setdefault(graph, {})
        key = frozenset(names)
        if key not in known:
            known[key] = FlaggedGraph(graph, names)
        return known[key]
