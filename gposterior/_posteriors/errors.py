"""Monte Carlo errors: the larger of what independent replicates show and what theory predicts."""

import math

import numpy as np

from gposterior._core.types import Array
from gposterior._nodes.nodeset import NodeSet

FEW_REPLICATES = 1.6
"""Widens an error that rests on four replicates alone, so that ±2 of it cover 95%."""


def by_group(groups: Array, terms: Array) -> Array:
    """Sums over the nodes of each replicate."""
    return np.bincount(groups + 1, terms, minlength=2)[1:]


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


def mean_error(groups: Array | None, weights: Array, centred: Array) -> float:
    terms = weights * centred
    if groups is None:
        return float(np.linalg.norm(terms))
    return float(np.fmax(np.linalg.norm(terms[groups >= 0]), between(by_group(groups, terms))))


def mass_error(nodes: NodeSet, weights: Array) -> float:
    """The error of the logarithm of the total weight before it was normalised."""
    provenance = nodes.provenance
    if provenance.groups is None or not provenance.adaptation:
        return float(np.linalg.norm(weights - np.exp(nodes.log_mass)))
    shares = by_group(provenance.groups, weights)
    # Masses are scaled to sum to one, which brings in the noise of the nodes that hold the prior.
    own = weights @ provenance.adaptation.mass_variance / len(shares)
    own += 0.25 * np.sum((weights - np.exp(nodes.log_mass)) ** 2)
    scatter = np.log(np.maximum(shares, 1e-300)).std(ddof=1) / math.sqrt(len(shares))
    return max(math.sqrt(own), float(scatter))
