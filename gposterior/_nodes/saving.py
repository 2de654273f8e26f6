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
    provenance = nodes.provenance
    adaptation = None
    if provenance.adaptation:
        adaptation = {key: getattr(provenance.adaptation, x) for x, key in _ADAPTATION_KEYS.items()}
    return {
        "values": nodes.values,
        "log_mass": nodes.log_mass,
        "kind": provenance.kind,
        "groups": provenance.replicates,
        "prior": provenance.prior,
        "doubts": [str(x) for x in provenance.diagnostics],
        "codes": [x.code for x in provenance.diagnostics],
        "axes": list(provenance.axes),
        "labels": provenance.labels,
        "flat": list(provenance.flat),
        "adaptation": adaptation,
    }


def unpack(saved: dict[str, Any]) -> NodeSet:
    adaptation = None
    if saved["adaptation"]:
        fields = {name: saved["adaptation"][key] for name, key in _ADAPTATION_KEYS.items()}
        adaptation = Adaptation(**fields)
    doubts = zip(saved["codes"], saved["doubts"], strict=True)
    provenance = Provenance(
        kind=saved["kind"],
        replicates=saved["groups"],
        prior=saved["prior"],
        diagnostics=[Diagnostic(code=code, reason=text, advice="") for code, text in doubts],
        adaptation=adaptation,
        axes=saved["axes"],
        labels=saved["labels"],
        flat=saved["flat"],
    )
    return NodeSet(values=saved["values"], log_mass=saved["log_mass"], provenance=provenance)


RECORDS["nodes"] = Codec(NodeSet, lambda nodes: [pack(nodes)], unpack)
