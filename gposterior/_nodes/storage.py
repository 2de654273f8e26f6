"""`Nodes` as the plain data that an archive holds."""

from typing import Any

from gposterior._nodes.nodes import Nodes
from gposterior._nodes.pedigree import Adaptation, Pedigree


def pack(nodes: Nodes) -> dict[str, Any]:
    pedigree = nodes._pedigree
    adaptation = pedigree.adaptation and pedigree.adaptation._asdict()
    return {
        "values": nodes.values,
        "log_mass": nodes.log_mass,
        **pedigree._asdict(),
        "adaptation": adaptation,
    }


def unpack(saved: dict[str, Any]) -> Nodes:
    fields = {name: saved[name] for name in Pedigree._fields}
    fields["adaptation"] = saved["adaptation"] and Adaptation(**saved["adaptation"])
    return Nodes._of(saved["values"], saved["log_mass"], Pedigree(**fields))
