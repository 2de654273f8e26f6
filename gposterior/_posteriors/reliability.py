"""Whether a posterior can be trusted. Each check is a function from its record to a diagnostic.

To add one, write it, list it in `WEIGHT_DIAGNOSTICS`, and give its words an entry in
`_core/diagnostics.py`.
"""

import math
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.process import settings_kept
from gposterior._core.types import Array, named
from gposterior._core.vectors.weights import effective_size
from gposterior._fits.reweighting import HEAVY_TAIL
from gposterior._nodes.nodeset import NodeSet
from gposterior._posteriors import errors
from gposterior._posteriors.plateau import plateau
from gposterior._posteriors.record import PosteriorData

Checked = TypeVar("Checked")

_FEWEST_FOR_A_TAIL = 30
_FEWEST_DISTINCT_IN_A_TAIL = 6
_LOG_UNDERFLOW = 700
"""A weight that is so many nats below the largest is about to underflow."""

_LEAST_ESS = 100
_LEAST_ADAPTED_ESS = 400
_LEAST_ROW_ESS = 5

_FEWEST_GRID_POINTS = 2.2
"""The effective number along an axis, unless the prior itself has hardly more."""
_MOST_EDGE_WEIGHT = 0.005
_MOST_EDGE_GROWTH = 5
"""The weight on the edge of a grid, over the prior's mass there."""

_MOST_EXTRAPOLATION = 4
"""The posterior's inverse temperature, over the highest that the nodes cover."""
_MOST_UNMIXED = 2.5
_MOST_AUTOCORRELATION = 0.3
_MOST_MASS_ERROR = 0.25
_MOST_SCATTER = 0.15
"""The error of a mean that the replicates show, in posterior sds."""


def tail_size(weights: int) -> int:
    """How many of the largest of so many weights the Pareto distribution is fitted to."""
    return math.ceil(min(weights / 5, 3 * math.sqrt(weights)))


@settings_kept()
def pareto_k(log_weights: Array) -> float:
    """NaN where the weights have no tail to fit: too few of them, or the largest are tied."""
    positive = log_weights[log_weights > log_weights.max() - _LOG_UNDERFLOW]
    if len(positive) < _FEWEST_FOR_A_TAIL:
        return math.nan
    tail = np.sort(positive)[-tail_size(len(positive)) - 1 :]
    distinct = len(np.unique(tail.round(9)))
    if distinct < max(len(tail) // 2, _FEWEST_DISTINCT_IN_A_TAIL):
        return math.nan
    from gposterior._core.arviz import pareto_smoothed

    return pareto_smoothed(positive)[1]


def few_nodes(data: PosteriorData) -> Diagnostic | None:
    """Too few nodes carry the weight."""
    nodes = data.nodes
    replicates = nodes.provenance.replicates
    if replicates is not None and replicates.min() < 0:  # Exact masses add no sampling error.
        ess = 1 / (np.sum(data.weights[replicates >= 0] ** 2) + 1e-300)
    else:
        ess = effective_size(data.log_weights)
    if ess < _least_ess(nodes):
        code = "small_budget" if nodes.provenance.kind == "adapted" else "few_nodes"
        return diagnostic(code, ess=ess, nodes=len(nodes))
    return None


def _least_ess(nodes: NodeSet) -> float:
    match nodes.provenance.kind:
        case "adapted":
            return _LEAST_ADAPTED_ESS
        case "sample":
            return _LEAST_ESS
        case "grid":  # `grid_fit` judges those.
            return 0
        case _:
            return min(_LEAST_ESS, effective_size(nodes.log_mass) / 10)


def heavy_tail(data: PosteriorData) -> Diagnostic | None:
    """The importance weights on draws of the prior have too heavy a tail."""
    nodes = data.nodes
    are_draws = nodes.provenance.kind in ("sample", "own") and np.ptp(nodes.log_mass) == 0
    if are_draws and effective_size(data.log_weights) < len(nodes) / 2:
        k = pareto_k(data.log_weights)
        if k > HEAVY_TAIL:
            return diagnostic("heavy_tail", k=k)
    return None


def grid_fit(data: PosteriorData) -> Diagnostic | None:
    """A grid is too coarse for the posterior, or ends before the posterior does."""
    sizes = data.nodes.provenance.axes
    if not len(sizes):
        return None
    shape = np.abs(sizes)
    masses = np.exp(data.nodes.log_mass).reshape(shape)
    weights = data.weights.reshape(shape)
    continuous_axes = [axis for axis, size in enumerate(sizes) if size > 0]
    for axis in continuous_axes:
        points = _points_along(weights, axis)
        if points < min(_FEWEST_GRID_POINTS, 0.9 * _points_along(masses, axis)):
            return diagnostic("coarse_grid", axis=axis, points=points)
        edge_weight = weights.take([0, -1], axis).sum()
        edge_mass = masses.take([0, -1], axis).sum()
        if edge_weight > max(_MOST_EDGE_WEIGHT, _MOST_EDGE_GROWTH * edge_mass):
            return diagnostic("grid_edge", share=edge_weight, axis=axis)
    return None


def _points_along(weights: Array, axis: int) -> float:
    """How many points of a line of the grid carry its weight, on average."""
    totals = weights.sum(axis)
    squares = (weights**2).sum(axis)
    has_weight = squares > 0
    return float(np.sum(totals[has_weight] ** 3 / squares[has_weight]))


def beyond_nodes(data: PosteriorData) -> Diagnostic | None:
    """The posterior is much sharper than any that the nodes were adapted to."""
    adaptation = data.nodes.provenance.adaptation
    if not adaptation:
        return None
    needed = data.inverse_temperature
    covered = adaptation.max_inverse_temperature
    if needed <= _MOST_EXTRAPOLATION * covered:
        return None
    differs_from_prior = abs(data.weights - np.exp(data.nodes.log_mass)).sum() > 1e-6
    if differs_from_prior:
        return diagnostic("beyond_nodes", covered=covered, needed=needed)
    return None


def is_unmixed(nodes: NodeSet) -> bool:
    adaptation = nodes.provenance.adaptation
    return bool(adaptation and adaptation.unmixed > _MOST_UNMIXED)


def unmixed(data: PosteriorData) -> Diagnostic | None:
    """The sampler's moves did not mix, on the way or where this posterior has its weight."""
    adaptation = data.nodes.provenance.adaptation
    if not adaptation:
        return None
    if is_unmixed(data.nodes) or data.weights @ adaptation.autocorrelation > _MOST_AUTOCORRELATION:
        return diagnostic("unmixed")
    return None


def uncertain_masses(data: PosteriorData) -> Diagnostic | None:
    """The prior mass of the region that holds the weight is poorly known."""
    if not data.nodes.provenance.adaptation or not data.nodes.has_scale:
        return None
    error = errors.mass_error(data.nodes, data.weights)
    return diagnostic("uncertain_masses", error=error) if error > _MOST_MASS_ERROR else None


def ladders_disagree(data: PosteriorData) -> Diagnostic | None:
    """The independent replicates give different means for some parameter."""
    provenance = data.nodes.provenance
    if not provenance.adaptation or provenance.replicates is None:
        return None
    has_weight = data.weights > 1e-12
    weights = data.weights[has_weight]
    replicates = provenance.replicates[has_weight]
    for name, array in named(data.nodes.values).items():
        for column in array[has_weight].reshape(len(weights), -1).T:
            centred = column - weights @ column
            with np.errstate(over="ignore", invalid="ignore"):
                sd = math.sqrt(weights @ centred**2)
            scatter = errors.between(errors.by_replicate(replicates, weights * centred))
            rounding = 1e-12 * abs(column[0])
            if scatter > _MOST_SCATTER * sd > rounding:
                return diagnostic("ladders_disagree", name=name, sds=2 * scatter / sd)
    return None


WEIGHT_DIAGNOSTICS: list[Callable[[PosteriorData], Diagnostic | None]] = [
    few_nodes,
    heavy_tail,
    grid_fit,
    beyond_nodes,
    unmixed,
    uncertain_masses,
    ladders_disagree,
]
"""For nodes that stand in for a space. Only the first finding is given: later ones follow from
it."""


def first_finding(
    checks: Iterable[Callable[[Checked], Diagnostic | None]], record: Checked
) -> list[Diagnostic]:
    """A list of at most one. The later checks are not run."""
    for check in checks:
        if finding := check(record):
            return [finding]
    return []


def of_weights(data: PosteriorData) -> list[Diagnostic]:
    if errors.is_whole_space(data.nodes, data.finite):
        return []
    return first_finding(WEIGHT_DIAGNOSTICS, data)


def of_posterior(data: PosteriorData) -> list[Diagnostic]:
    """All the reasons to doubt it."""
    if any(x.code == "no_floor" for x in data.diagnostics):  # Its weights mean nothing at all.
        return list(data.diagnostics)
    findings = of_weights(data)
    if not findings:
        findings = first_finding([plateau], data)
    return [*data.diagnostics, *findings]


def surprising_rows(ess: Array, name: Callable[[int], str]) -> list[Diagnostic]:
    """`ess` is the effective size of each row's predictive density."""
    rows = np.flatnonzero((ess > 0) & (ess < _LEAST_ROW_ESS))
    if not len(rows):
        return []
    return [diagnostic("surprising_rows", rows=len(rows), first=name(rows[0]))]
