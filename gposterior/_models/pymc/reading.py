"""From a user's PyMC model to a source of losses, with what was compiled kept between calls."""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.types import Array
from gposterior._models.protocols import Layout
from gposterior._models.pymc.compiler.functions import LOCK
from gposterior._models.pymc.graph import Graph, shared_data
from gposterior._models.pymc.model import ModelLosses
from gposterior._models.pymc.vetting import loss_terms, refuse_unhandled


class _Kept(NamedTuple):
    structure: Any
    data: list[Array]
    graph: Graph


_graphs: "weakref.WeakKeyDictionary[Any, _Kept]" = weakref.WeakKeyDictionary()


def read_model(model: Any, loss: Sequence[str] | None) -> ModelLosses:
    return ModelLosses(*read_graph(model, loss))


def read_graph(model: Any, loss: Sequence[str] | None) -> tuple[Graph, list[Array], Layout]:
    """The model's graphs, the present values of its data, and the names of its axes."""
    refuse_unhandled(model)
    data = [np.array(x.get_value(), order="C") for x in shared_data(model)]
    graph = _graph(model, loss_terms(model, loss), data)
    dims = {name: list(dims) for name, dims in model.named_vars_to_dims.items()}
    coords = {dim: pd.Index(labels) for dim, labels in model.coords.items() if labels is not None}
    return graph, graph.typed(data), Layout(dims, coords, list(graph.derived_shapes))


def _graph(model: Any, terms: list[Any], data: list[Array]) -> Graph:
    """New data are always read afresh. Only if all that follows from them is the same as before
    does the old graph, with its compiled functions, stand in for the new one."""
    structure = terms, list(model.named_vars.values()), list(model.rvs_to_transforms.values())
    with LOCK:
        kept = _graphs.get(model)
        if kept and kept.structure != structure:
            kept = None
        if kept and all(map(_same, kept.data, data)):
            return kept.graph
        graph = Graph(model, terms)
        if kept and kept.graph.facts() == graph.facts():
            graph = kept.graph
        _graphs[model] = _Kept(structure, data, graph)
    return graph


def _same(first: Array, second: Array) -> bool:
    return first.shape == second.shape and first.tobytes() == second.tobytes()
