"""Containers that hold integers by chance, such as ages in years, and may take fractions later."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from pytensor.graph.traversal import toposort

from gposterior._models.pymc.symbolic import Apply, Model, Variable, operation_name
from gposterior._models.pymc.vetting import is_random

_ARITHMETIC = ("Add", "Sub", "Mul", "TrueDiv", "Neg", "Abs", "Sqr", "Pow")
_SELECTING = ("Identity", "Switch", "Second", "Maximum", "Minimum", "Clip")
_LINEAR = ("DimShuffle", "ViewOp", "SpecifyShape", "Alloc", "Reshape", "Sum", "Dot", "Join")


def _is_integer(x: Variable) -> bool:
    return getattr(x, "dtype", "").startswith(("int", "uint"))


def _passes_fractions(node: Apply, x: Variable) -> bool:
    """Whether the operation would do the same to a real number as it does to the integer."""
    op = getattr(node.op, "core_op", node.op)
    kind = operation_name(op)
    if kind == "Elemwise":
        is_exact = operation_name(op, inner=True) in _ARITHMETIC + _SELECTING
        return is_exact or not _is_integer(node.outputs[0])
    if kind in ("Dot", "Join"):
        return x.ndim > 0
    is_rearranged = kind in _LINEAR or kind in ("Subtensor", "AdvancedSubtensor")
    return is_rearranged and x not in node.inputs[1:]


def real_containers(
    containers: Sequence[Variable], model: Model, densities: Sequence[Variable]
) -> list[Variable]:
    """Those of integers that are never read as an index or a count, or by the prior."""
    observed = {model.rvs_to_values[x]: x for x in model.observed_RVs}
    clients = defaultdict(list)
    for node in toposort([*densities, *model.basic_RVs, *model.deterministics, *observed]):
        for x in node.inputs:
            clients[x].append(node)

    def is_real(x: Variable) -> bool:
        if x in observed and _is_integer(observed[x]):
            return False
        return not _is_integer(x) or all(takes_real(node, x) for node in clients[x])

    def takes_real(node: Apply, x: Variable) -> bool:
        if operation_name(node).startswith("Shape"):
            return True
        if is_random(node.op):
            drawn = node.default_output()
            return drawn in model.observed_RVs and not _is_integer(drawn)
        return _passes_fractions(node, x) and all(map(is_real, node.outputs))

    return [x for x in containers if _is_integer(x) and is_real(x)]


def substituted(graphs: Sequence[Variable], swap: Mapping[Variable, Variable]) -> list[Variable]:
    """As `graph_replace`, but an input may change its dtype, and what follows from it then does."""
    new = dict(swap)
    for node in toposort(graphs):
        if any(x in new for x in node.inputs):
            inputs = [new.get(x, x) for x in node.inputs]
            clone = node.clone_with_new_inputs(inputs, strict=False)
            new.update(zip(node.outputs, clone.outputs, strict=True))
    return [new.get(x, x) for x in graphs]
