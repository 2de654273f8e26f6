"""The prior over classes, and the nodes of several classes side by side."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core import arguments
from gposterior._core.types import Array, Values, join, named
from gposterior._core.vectors.weights import normalised
from gposterior._nodes.nodeset import NodeSet, Provenance


def class_weight(class_prior: Any, labels: Sequence[Hashable] | None) -> Callable[[int], float]:
    """The weight of class m. `labels` is None for a family that a function gives."""
    if class_prior is None:
        return lambda m: 1 / m**2
    if isinstance(class_prior, str):
        if class_prior != "equal":
            raise ValueError(
                f"class_prior must be 'equal', weights or a function, not {class_prior!r}."
            )
        return lambda m: 1.0
    if callable(class_prior):
        return lambda m: arguments.positive_number(class_prior(m), f"class_prior({m})")
    if labels is None:
        raise TypeError(
            "With classes given by a function, class_prior must be a function of m too."
        )
    weights = _listed_weights(class_prior, labels)
    return lambda m: weights[m - 1]


def _listed_weights(class_prior: Any, labels: Sequence[Hashable]) -> list[float]:
    if isinstance(class_prior, Mapping | pd.Series):
        if set(class_prior.keys()) != set(labels):
            raise ValueError(
                f"class_prior must have the keys {list(labels)}, not {list(class_prior.keys())}."
            )
        class_prior = [class_prior[label] for label in labels]
    weights = list(class_prior) if isinstance(class_prior, Iterable) else None
    if weights is None or len(weights) != len(labels):
        raise ValueError(f"class_prior must have one weight for each of the {len(labels)} classes.")
    return [arguments.positive_number(x, "Each weight of class_prior") for x in weights]


def class_log_prior(weight: Callable[[int], float], classes: int) -> Array:
    return normalised(np.log([weight(m) for m in range(1, classes + 1)]))


def experts(size: int) -> NodeSet:
    arguments.node_count(size, 1, "The set of experts")
    return NodeSet(np.arange(size), np.full(size, -math.log(size)), Provenance("experts"))


def listed_union(classes: Sequence[Any], class_prior: Any) -> NodeSet:
    """Each class is a `NodeSet`, or a user's count of experts."""
    checked = [
        x if isinstance(x, NodeSet) else arguments.whole_number(x, "A class's size")
        for x in classes
    ]
    arguments.whole_number(len(checked), "The number of classes", most=arguments.MAX_CLASSES)
    size = sum(len(x) if isinstance(x, NodeSet) else x for x in checked)
    arguments.node_count(size, 1, "The union")
    parts = [x if isinstance(x, NodeSet) else experts(x) for x in checked]
    weight = class_weight(class_prior, range(1, len(parts) + 1))
    log_mass = joint_log_mass(parts, class_log_prior(weight, len(parts)))
    if _have_same_parameters(parts):
        return NodeSet(join([x.values for x in parts]), log_mass, Provenance("own"))
    return NodeSet(np.arange(len(log_mass)), log_mass, Provenance("experts"))


def _have_same_parameters(parts: Sequence[NodeSet]) -> bool:
    def form(values: Values) -> tuple[bool, dict[str, tuple[int, ...]]]:
        return isinstance(values, dict), {name: x.shape[1:] for name, x in named(values).items()}

    first = parts[0].values
    if not named(first) or any(x.provenance.kind == "experts" for x in parts):
        return False
    return all(form(x.values) == form(first) for x in parts)


def joint_log_mass(parts: Sequence[NodeSet], log_prior: Array) -> Array:
    return np.concatenate([x.log_mass + w for x, w in zip(parts, log_prior, strict=True)])


def numbered_union(parts: Sequence[NodeSet], log_prior: Array) -> NodeSet:
    """Nodes that are known by their position, and keep the replicates that they came from."""
    arguments.node_count(sum(map(len, parts)), 1, "The union")
    log_mass = joint_log_mass(parts, log_prior)
    replicates = np.concatenate([_replicates(x) for x in parts])
    provenance = (
        Provenance("adapted", replicates) if replicates.max() >= 0 else Provenance("experts")
    )
    return NodeSet(np.arange(len(log_mass)), log_mass, provenance)


def _replicates(nodes: NodeSet) -> Array:
    if nodes.provenance.replicates is None:  # The masses are exact, so they belong to no replicate.
        return np.full(len(nodes), -1, np.int8)
    return nodes.provenance.replicates
