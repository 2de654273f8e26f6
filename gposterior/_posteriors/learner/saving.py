"""A learner's state as a saved file holds it. docs/format.md describes the keys."""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gposterior._files.encoding import Encoding, alike
from gposterior._files.migrations import version2
from gposterior._files.registry import Request
from gposterior._methods.strategy import Strategy
from gposterior._nodes import saving
from gposterior._nodes.nodeset import NodeSet
from gposterior._nodes.probes import loss_probe, require_same_problem
from gposterior._posteriors.learner import robust
from gposterior._posteriors.learner.chunks import Chunk, joined, model_on
from gposterior._posteriors.learner.experts import Experts
from gposterior._posteriors.learner.stream import PastMean, Stream
from gposterior._posteriors.saving import given_model

Content: TypeAlias = dict[str, Any]
"""Of a file, by its keys."""

_FUNCTION = "function"
"""Stands for a rate that is a function of the user's. A regularizer of theirs is stored as None."""
_ROBUST_FIELDS = ("robustness", "opening", "matched_rate", "parameters")


def pack(state: Experts | Stream) -> Content:
    player = state.player
    content = _pack_strategy(robust.asked_strategy(state), player.rounds) | {
        "nodes": saving.pack(state.nodes),
        "gap": player.gap,
        "extras": player.extras,
        "state": player.state(),
        "labels": None,
        "stream": None,
    }
    if isinstance(state, Stream):
        content["stream"] = _pack_stream(state)
    elif state.table.has_labels:
        content["labels"] = state.table.experts
    return content


def _pack_strategy(strategy: Strategy, rounds: int) -> Content:
    robust_fields = {}
    if strategy.robustness:
        robust_fields = {name: getattr(strategy, name) for name in _ROBUST_FIELDS}
    return {
        "method": strategy.method if isinstance(strategy.method, str) else None,
        "eta": _FUNCTION if callable(strategy.eta) else strategy.eta,
        "loss_range": list(strategy.loss_range) if strategy.loss_range else None,
        "robust": robust_fields,
        "functions": strategy.function_probe(rounds),
    }


def _pack_stream(stream: Stream) -> Content:
    return {
        "random_state": stream.rng.bit_generator.state,
        "thin": stream.least_ess,
        "points": stream.points,
        "last_mean": list(stream.last_mean),
        "searched": stream.rounds_at_search,
        "losses": loss_probe(model_on(stream.template, stream.chunks), stream.nodes.values),
        **_pack_rows(stream.chunks),
    }


def _pack_rows(chunks: list[Chunk]) -> Content:
    if not chunks:
        return {"rows": None, "labels": None, "paid": None}
    whole = joined(chunks)
    labels = _storable(whole.labels)
    data = whole.data
    if isinstance(data, pd.DataFrame | pd.Series):
        data = data.set_axis(labels)
    return {"rows": data, "labels": labels, "paid": whole.paid}


def _storable(labels: pd.Index) -> pd.Index:
    """The labels of past rows are never matched, so text will do for those of other types."""
    try:
        Encoding({}).encode(labels)
    except TypeError:
        return pd.Index(list(map(str, labels)))
    return labels


def unpack(saved: Content, request: Request) -> Experts | Stream:
    strategy = _unpack_strategy(saved, request)
    nodes = saving.unpack(saved["nodes"])
    state: Experts | Stream
    if saved["stream"]:
        state = _unpack_stream(saved["stream"], request, strategy, nodes)
    else:
        state = Experts.start(strategy, nodes, saved["labels"])
    # The totals are zeros only until the saved numbers and gaps take their place.
    state.player.seat(nodes.log_mass, np.zeros(len(nodes)), saved["extras"])
    state.player.resume(saved["state"])
    state.player.gap = saved["gap"]
    return state


def _unpack_strategy(saved: Content, request: Request) -> Strategy:
    _check_given("method", request.method, saved["method"], is_stored=saved["method"] is not None)
    _check_given("eta", request.eta, saved["eta"], is_stored=saved["eta"] != _FUNCTION)
    method = request.method or saved["method"]
    eta = request.eta or saved["eta"]
    strategy = Strategy.of(method, eta, saved["loss_range"])
    if not alike(saved["functions"], strategy.function_probe(saved["state"]["rounds"])):
        raise ValueError(
            "The functions given as method or eta are not those that it was saved with."
        )
    return replace(strategy, **saved["robust"])


def _check_given(name: str, given: object, saved: object, *, is_stored: bool) -> None:
    """`load` must be given what the file could not hold, and must not contradict the rest."""
    if not is_stored and given is None:
        raise ValueError(
            f"Its {name} was a function of yours, which is not stored: pass {name}=... again."
        )
    if is_stored and given not in (None, saved):
        raise ValueError(f"Its {name} is {saved!r}, which is stored: leave out {name}=.")


def _unpack_stream(saved: Content, request: Request, strategy: Strategy, nodes: NodeSet) -> Stream:
    model = given_model(request)
    if not (model and model.prior):
        raise ValueError("Its problem is not stored, so give it again: gpo.load(path, problem).")
    stream = robust.stream_class(strategy)(model, strategy, np.random.default_rng(), nodes)
    stream.rng.bit_generator.state = saved["random_state"]
    stream.least_ess = saved["thin"]
    stream.points = saved["points"]
    stream.rounds_at_search = saved["searched"]
    stream.last_mean = PastMean(*saved["last_mean"])
    if saved["rows"] is not None:
        rows = version2.learner_rows(saved["rows"], model.source, request.version)
        stream.chunks = [Chunk(data=rows, labels=saved["labels"], paid=saved["paid"])]
    require_same_problem(model_on(model, stream.chunks), nodes, saved["losses"])
    return stream
