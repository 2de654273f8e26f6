"""From format 2, which lacked some keys and had other names for a Bambi model's rows."""

import hashlib
import json
from typing import Any

import numpy as np

from gposterior._core.types import Array
from gposterior._files.encoding import Encoding

_RESPONSE_COLUMNS = {
    "response": ("response level", "response 0"),
    "trials": ("response 1",),
    "weights": ("response 1",),
    "lower": ("response 1",),
    "upper": ("response 2",),
}


def migrated(kind: str, content: Any, encoding: Encoding) -> Any:
    if kind == "Nodes":
        return _nodes(content)
    if kind == "Learner":
        return _learner(content, encoding)
    if kind == "Combination":
        return _combination(content, encoding)
    if kind == "Combiner":
        return _combiner(content, encoding)
    return _records(content)


def _combination(fields: dict[str, Any], encoding: Encoding) -> dict[str, Any]:
    absent = dict.fromkeys(["levels", "series_labels", "dating"])
    wild = encoding.encode(np.empty(0, int))
    return absent | {"is_pooled": False, "reading": [], "wild": wild} | fields


def _combiner(fields: dict[str, Any], encoding: Encoding) -> dict[str, Any]:
    """It kept no past rows, so its state becomes the start from which later ones are played."""
    arrays = ("sums", "scalars", "top", "forecasts", "issued", "combined")
    old = {name: encoding.decode(fields[name]) for name in arrays}
    rows, experts = old["forecasts"].shape
    state = {name: old[name] for name in ("sums", "scalars", "top")}
    state |= {
        "running": np.zeros(4),
        "reach": np.zeros(experts),
        "was_wild": np.zeros(experts, bool),
    }
    entries = {name: old[name] for name in ("forecasts", "issued", "combined")}
    entries |= {name: np.full(rows, np.nan) for name in ("outcome", "centre", "scale")}
    entries |= {name: np.full(rows, -1) for name in ("predicted_at", "learned_at")}
    entries |= {"wild": np.zeros((rows, experts), bool), "was_warned": np.zeros(rows, bool)}

    # Every job that opens this file must get the same version, and no other file's.
    content = json.dumps(fields).encode() + b"".join(x.tobytes() for x in old.values())
    versions = np.frombuffer(hashlib.blake2b(content, digest_size=8).digest(), "<i8")
    new = {"start": state, "state": state, "entries": entries, "versions": versions}
    kept = {name: fields[name] for name in ("method", "functions", "loss", "forgetting", "experts")}
    return kept | encoding.encode(new) | {"labels": fields["waiting"], "fixed": fields["learned"]}


def _nodes(fields: dict[str, Any]) -> dict[str, Any]:
    absent = {"codes": ["saved"] * len(fields["doubts"]), "labels": None, "flat": []}
    adaptation = fields["adaptation"]
    if adaptation:
        adaptation = {"strained": 0.0, "log_prior_mass": 0.0, "no_floor": {}} | adaptation
    return absent | fields | {"adaptation": adaptation}


def _learner(fields: dict[str, Any], encoding: Encoding) -> dict[str, Any]:
    stream = fields["stream"]
    if stream:
        absent = {"points": np.empty((0, 0)), "searched": 0, "last_mean": [0, np.empty(0)]}
        stream = encoding.encode(absent) | stream
    return {"robust": {}} | fields | {"nodes": _nodes(fields["nodes"]), "stream": stream}


def _layout(fields: dict[str, Any]) -> dict[str, Any]:
    """Bambi names the axis of a factor's groups by a suffix."""
    return fields | {"last_dims": [dim for dim in fields["coords"] if dim.endswith("__factor_dim")]}


def _report(fields: dict[str, Any]) -> dict[str, Any]:
    """The plot of drift had fields of its own, and findings had no remedies."""
    plots = {}
    if fields["drift"] is not None:
        curves = {
            "title": "Running influence, and its limits",
            "description": "The running sums of the influences",
            "values": fields["drift"],
            "unit_name": fields["unit_name"],
            "limit": fields["drift_limit"],
        }
        plots["drift"] = {"$curves": [curves]}
    kept = {key: x for key, x in fields.items() if not key.startswith("drift")}
    absent = {"subject": "", "remedies": {}, "shifts": [], "notes": [], "shows_runs": True}
    return kept | absent | {"plots": plots, "runs": {"$lazy": [fields["runs"]]}}


_RECORDS = {"$nodes": _nodes, "$layout": _layout, "$report": _report}


def _records(content: Any) -> Any:
    if isinstance(content, list):
        return [_records(x) for x in content]
    if not isinstance(content, dict):
        return content
    inner = {key: _records(x) for key, x in content.items()}
    return {key: [_RECORDS[key](*x)] if key in _RECORDS else x for key, x in inner.items()}


def learner_rows(rows: Any, source: object, version: int) -> Any:
    """This step needs the model, so it is taken as the learner is opened."""
    own_arrays = getattr(source, "own_arrays", None)
    return _bambi_rows(rows, own_arrays()) if own_arrays and version <= 2 else rows


def _bambi_rows(stored: dict[str, Array], own: dict[str, Array]) -> dict[str, Array]:
    """Arrays that were equal in the model's own data were stored once, and one that was constant
    there was not stored at all."""
    size = len(next(iter(stored.values())))
    found = {}
    for name in own:
        for key in (name, *_RESPONSE_COLUMNS.get(name, ())):
            if key in stored:
                found[name] = stored[key]
    for name, array in own.items():
        if name in found:
            continue
        twins = [x for x in found if np.array_equal(own[x].ravel(), array.ravel())]
        found[name] = found[twins[0]] if twins else np.repeat(array[:1], size, axis=0)
    return {name: found[name].reshape(size, *array.shape[1:]) for name, array in own.items()}
