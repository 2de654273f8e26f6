"""A learner's state as a saved file holds it. docs/format.md describes the keys."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gposterior._files.encoding import Encoding, alike
from gposterior._files.migrations import version2
from gposterior._files.registry import Request
from gposterior._methods.strategy import Strategy
from gposterior._nodes import saving
from gposterior._nodes.nodeset import NodeSet
from gposterior._nodes.probes import loss_probe, require_same_problem
from gposterior._posteriors.learner.experts import Experts
from gposterior._posteriors.learner.stream import Chunk, Stream, joined, seen
from gposterior._posteriors.saving import given_model

_FUNCTION = "function"
_ROBUST = ("robustness", "opening", "matched_rate", "parameters")


def pack(state: Experts | Stream) -> dict[str, Any]:
    strategy, player = getattr(state, "awaited", None) or state.strategy, state.player
    has_labels = isinstance(state, Experts) and state.table.has_labels
    return {
        "method": strategy.method if isinstance(strategy.method, str) else None,
        "eta": _FUNCTION if callable(strategy.eta) else strategy.eta,
        "loss_range": strategy.loss_range and list(strategy.loss_range),
        "robust": {name: getattr(strategy, name) for name in _ROBUST}
        if strategy.robustness
        else {},
        "functions": strategy.function_probe(player.rounds),
        "nodes": saving.pack(state.nodes),
        "gap": player.gap,
        "extras": player.extras,
        "state": player.state(),
        "labels": state.table.experts if isinstance(state, Experts) and has_labels else None,
        "stream": _pack_stream(state) if isinstance(state, Stream) else None,
    }


def _pack_stream(stream: Stream) -> dict[str, Any]:
    data, labels, paid = joined(stream.chunks) if stream.chunks else (None, None, None)
    if labels is not None:
        labels = _storable(labels)
        data = data.set_axis(labels) if isinstance(data, pd.DataFrame | pd.Series) else data
    return {
        "random_state": stream.rng.bit_generator.state,
        "thin": stream.thin,
        "points": stream.points,
        "last_mean": list(stream.last_mean),
        "searched": stream.searched,
        "losses": loss_probe(seen(stream.template, stream.chunks), stream.nodes.values),
        "rows": data,
        "labels": labels,
        "paid": paid,
    }


def _storable(labels: pd.Index) -> pd.Index:
    """The labels of past rows are never matched, so text will do for those of other types."""
    try:
        Encoding({}).encode(labels)
    except TypeError:
        return pd.Index(list(map(str, labels)))
    return labels


def unpack(saved: dict[str, Any], request: Request) -> Experts | Stream:
    strategy = _strategy(saved, request.method, request.eta)
    nodes = saving.unpack(saved["nodes"])
    state: Experts | Stream
    if saved["stream"]:
        state = _stream(saved["stream"], request, strategy, nodes)
    else:
        state = Experts.start(strategy, nodes, saved["labels"])
    state.player.seat(nodes.log_mass, np.zeros(len(nodes)), saved["extras"])
    state.player.resume(saved["state"]).gap = saved["gap"]
    return state


def _strategy(saved: dict[str, Any], method: Any, eta: Any) -> Strategy:
    for name, given, needed in (
        ("method", method, saved["method"] is None),
        ("eta", eta, saved["eta"] == _FUNCTION),
    ):
        if needed and given is None:
            raise ValueError(
                f"Its {name} was a function of yours, which is not stored: pass {name}=... again."
            )
        if not needed and given not in (None, saved[name]):
            raise ValueError(f"Its {name} is {saved[name]!r}, which is stored: leave out {name}=.")
    strategy = Strategy.of(method or saved["method"], eta or saved["eta"], saved["loss_range"])
    if not alike(saved["functions"], strategy.function_probe(saved["state"]["rounds"])):
        raise ValueError(
            "The functions given as method or eta are not those that it was saved with."
        )
    return replace(strategy, **saved["robust"])


def _stream(saved: dict[str, Any], request: Request, strategy: Strategy, nodes: NodeSet) -> Stream:
    model = given_model(request)
    if not (model and model.prior):
        raise ValueError("Its problem is not stored, so give it again: gpo.load(path, problem).")
    stream = Stream(model, strategy, np.random.default_rng(), nodes)
    stream.rng.bit_generator.state, stream.thin = saved["random_state"], saved["thin"]
    stream.points = saved["points"]
    stream.searched = saved["searched"]
    stream.last_mean = tuple(saved["last_mean"])
    if saved["rows"] is not None:
        rows = version2.learner_rows(saved["rows"], model.source, request.version)
        stream.chunks = [Chunk(rows, saved["labels"], saved["paid"])]
    require_same_problem(seen(model, stream.chunks), nodes, saved["losses"])
    return stream
