"""Monte Carlo errors: the larger of what independent replicates show and what theory predicts.

Sampled nodes come from a few independent replicates, and `replicates` holds each node's number.
A node with an exact mass has the number -1, and adds no error.
"""

import math

import numpy as np

from gposterior._core.types import Array
from gposterior._nodes.nodeset import NodeSet

FEW_REPLICATES = 1.6
"""Widens an error that rests on four replicates alone, so that ±2 of it cover 95%."""


def by_replicate(replicates: Array, terms: Array) -> Array:
    """Sums over the nodes of each replicate."""
    return np.bincount(replicates + 1, terms, minlength=2)[1:]


def between(deviations: Array) -> float:
    """The error of a sum of replicates' contributions."""
    size = len(deviations)
    return float(deviations.std(ddof=1)) * math.sqrt(size) if size > 1 else math.nan


def known_error(nodes: NodeSet, finite: bool) -> float | None:
    """Zero for a finite set and NaN for a grid. None where the error must be estimated."""
    kind = nodes.provenance.kind
    if kind in ("experts", "points") or (finite and kind == "own"):
        return 0.0
    return math.nan if kind == "grid" else None


def is_whole_space(nodes: NodeSet, finite: bool) -> bool:
    """Whether the nodes are all that there are, so that sums over them have no error."""
    return known_error(nodes, finite) == 0


def is_sampled(nodes: NodeSet, finite: bool) -> bool:
    """Whether sums over the nodes have a Monte Carlo error. Those over a grid have another kind."""
    return known_error(nodes, finite) is None


def mean_error(replicates: Array | None, weights: Array, centred: Array) -> float:
    """The error of a weighted mean, given the values less that mean."""
    terms = weights * centred
    if replicates is None:
        return float(np.linalg.norm(terms))
    predicted = np.linalg.norm(terms[replicates >= 0])
    observed = between(by_replicate(replicates, terms))
    return float(np.fmax(predicted, observed))


def chain_error(replicates: Array | None, weights: Array, centred: Array) -> float:
    """The same for a trace, whose replicates are chains of equally weighted draws."""
    from gposterior._core import arviz

    assert replicates is not None
    return arviz.mean_error(centred.reshape(replicates.max() + 1, -1))


def mass_error(nodes: NodeSet, weights: Array) -> float:
    """The error of the logarithm of the total weight before it was normalised."""
    provenance = nodes.provenance
    shifts = weights - np.exp(nodes.log_mass)
    if provenance.replicates is None or not provenance.adaptation:
        return float(np.linalg.norm(shifts))
    shares = by_replicate(provenance.replicates, weights)
    predicted_variance = weights @ provenance.adaptation.mass_variance / len(shares)
    # Masses are scaled to sum to one, which brings in the noise of the nodes that hold the prior.
    predicted_variance += 0.25 * np.sum(shifts**2)
    observed = np.log(np.maximum(shares, 1e-300)).std(ddof=1) / math.sqrt(len(shares))
    return max(math.sqrt(predicted_variance), float(observed))
