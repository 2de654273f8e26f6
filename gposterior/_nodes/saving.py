"""Nodes as a saved file holds them. The keys are those of docs/format.md."""

from typing import Any

from gposterior._core.diagnostics import Diagnostic
from gposterior._files.encoding import Codec
from gposterior._files.registry import RECORDS
from gposterior._nodes.nodeset import Adaptation, NodeSet, Provenance

_ADAPTATION_KEYS = {
    "mass_variance": "mass_variance",
    "autocorrelation": "memory",
    "unmixed": "stuck",
    "max_inverse_temperature": "reach",
    "losses": "losses",
    "poor_fits": "strained",
    "log_prior_mass": "log_prior_mass",
    "no_floor": "no_floor",
}


def pack(nodes: NodeSet) -> dict[str, Any]:
    origin = nodes.provenance
    adaptation = None
    if origin.adaptation:
        adaptation = {key: getattr(origin.adaptation, x) for x, key in _ADAPTATION_KEYS.items()}
    return {
        "values": nodes.values,
        "log_mass": nodes.log_mass,
        "kind": origin.kind,
        "groups": origin.groups,
        "prior": origin.prior,
        "doubts": [str(x) for x in origin.diagnostics],
        "codes": [x.code for x in origin.diagnostics],
        "axes": list(origin.axes),
        "labels": origin.labels,
        "flat": list(origin.flat),
        "adaptation": adaptation,
    }


def unpack(saved: dict[str, Any]) -> NodeSet:
    adaptation = None
    if saved["adaptation"]:
        fields = {name: saved["adaptation"][key] for name, key in _ADAPTATION_KEYS.items()}
        adaptation = Adaptation(**fields)
    doubts = zip(saved["codes"], saved["doubts"], strict=True)
    origin = Provenance(
        kind=saved["kind"],
        groups=saved["groups"],
        prior=saved["prior"],
        diagnostics=[Diagnostic(code=code, reason=text, advice="") for code, text in doubts],
        adaptation=adaptation,
        axes=saved["axes"],
        labels=saved["labels"],
        flat=saved["flat"],
    )
    return NodeSet(values=saved["values"], log_mass=saved["log_mass"], provenance=origin)


RECORDS["nodes"] = Codec(NodeSet, lambda nodes: [pack(nodes)], unpack)
