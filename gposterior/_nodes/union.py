"""The prior over classes, and the nodes of several classes side by side."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core import arguments
from gposterior._core.types import Array, Values, join, named
from gposterior._core.vectors.weights import normalised
from gposterior._nodes.nodeset import Kind, NodeSet, Provenance


def class_weight(class_prior: Any, labels: Sequence[Any] | None) -> Callable[[int], float]:
    """The weight of class m. `labels` is None for a family that a function gives."""
    if class_prior is None:
        return lambda m: 1 / m**2
    if isinstance(class_prior, str):
        if class_prior != "equal":
            raise ValueError(
                f"class_prior must be 'equal', weights or a function, not {class_prior!r}."
            )
        return _equal
    if callable(class_prior):
        return lambda m: arguments.positive_number(class_prior(m), f"class_prior({m})")
    if labels is None:
        raise TypeError(
            "With classes given by a function, class_prior must be a function of m too."
        )
    if isinstance(class_prior, Mapping | pd.Series):
        if set(class_prior.keys()) != set(labels):
            raise ValueError(
                f"class_prior must have the keys {list(labels)}, not {list(class_prior.keys())}."
            )
        class_prior = [class_prior[label] for label in labels]
    if not isinstance(class_prior, Iterable) or len(weights := list(class_prior)) != len(labels):
        raise ValueError(f"class_prior must have one weight for each of the {len(labels)} classes.")
    checked = [
        arguments.positive_number(weight, "Each weight of class_prior") for weight in weights
    ]
    return lambda m: checked[m - 1]


def _equal(m: int) -> float:
    return 1.0


def class_log_prior(weight: Callable[[int], float], classes: int) -> Array:
    return normalised(np.log([weight(m) for m in range(1, classes + 1)]))


def experts(size: int) -> NodeSet:
    arguments.node_count(size, 1, "The set of experts")
    return NodeSet(np.arange(size), np.full(size, -math.log(size)), Provenance("experts"))


def _form(values: Values) -> Any:
    return isinstance(values, dict), {name: x.shape[1:] for name, x in named(values).items()}


def listed_union(classes: Sequence[Any], class_prior: Any) -> NodeSet:
    given = [
        x if isinstance(x, NodeSet) else arguments.whole_number(x, "A class's size")
        for x in classes
    ]
    arguments.whole_number(len(given), "The number of classes", most=arguments.MAX_CLASSES)
    arguments.node_count(
        sum(len(x) if isinstance(x, NodeSet) else x for x in given), 1, "The union"
    )
    parts = [x if isinstance(x, NodeSet) else experts(x) for x in given]
    log_prior = class_log_prior(class_weight(class_prior, range(1, len(parts) + 1)), len(parts))
    log_mass = joint_log_mass(parts, log_prior)
    numbered = any(x.provenance.kind == "experts" for x in parts) or not named(parts[0].values)
    if numbered or any(_form(x.values) != _form(parts[0].values) for x in parts):
        return NodeSet(np.arange(len(log_mass)), log_mass, Provenance("experts"))
    return NodeSet(join([x.values for x in parts]), log_mass, Provenance("own"))


def joint_log_mass(parts: Sequence[NodeSet], log_prior: Array) -> Array:
    return np.concatenate([x.log_mass + w for x, w in zip(parts, log_prior, strict=True)])


def numbered_union(parts: Sequence[NodeSet], log_prior: Array) -> NodeSet:
    """Nodes that are known by their position, and keep the replicates that they came from."""
    arguments.node_count(sum(map(len, parts)), 1, "The union")
    log_mass = joint_log_mass(parts, log_prior)
    groups = np.concatenate(
        [
            np.full(len(x), -1, np.int8) if x.provenance.groups is None else x.provenance.groups
            for x in parts
        ]
    )
    kind: Kind = "adapted" if groups.max() >= 0 else "experts"
    provenance = Provenance(kind, groups if kind == "adapted" else None)
    return NodeSet(np.arange(len(log_mass)), log_mass, provenance)
