"""Whether a result can be trusted. Each check is a function of a record, and gives a diagnostic.

To add one, write it, list it below, and give its words an entry in `_base/diagnostics.py`.
"""

import math
from collections.abc import Callable

import numpy as np

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.process import settings_kept
from gposterior._core.types import Array, named
from gposterior._core.vectors.weights import effective_size, expectation, normalised
from gposterior._nodes.nodeset import NodeSet
from gposterior._posteriors import draws, errors
from gposterior._posteriors.record import PosteriorData

_ENOUGH, _ENOUGH_ADAPTED = 100, 400
_HEAVY_TAIL = 0.7
_FEWEST_FOR_A_TAIL = 30


@settings_kept()
def pareto_k(log_weights: Array) -> float:
    """NaN where the weights have no tail to fit: too few of them, or the largest are tied."""
    live = log_weights[log_weights > log_weights.max() - 700]
    if len(live) < _FEWEST_FOR_A_TAIL:
        return math.nan
    tail = np.sort(live)[-math.ceil(min(len(live) / 5, 3 * math.sqrt(len(live)))) - 1 :]
    if len(np.unique(tail.round(9))) < max(len(tail) // 2, 6):
        return math.nan
    from gposterior._posteriors.arviz import fit_pareto_k

    return fit_pareto_k(live)


def few_nodes(data: PosteriorData) -> Diagnostic | None:
    nodes, kind, groups = data.nodes, data.nodes.provenance.kind, data.nodes.provenance.groups
    ess = effective_size(data.log_weights)
    if groups is not None and groups.min() < 0:  # Exact masses add no sampling error.
        ess = 1 / (np.sum(data.weights[groups >= 0] ** 2) + 1e-300)
    least = {"adapted": _ENOUGH_ADAPTED, "sample": _ENOUGH, "grid": 0}.get(
        kind, min(_ENOUGH, effective_size(nodes.log_mass) / 10)
    )
    code = "small_budget" if kind == "adapted" else "few_nodes"
    return diagnostic(code, ess=ess, nodes=len(nodes)) if ess < least else None


def heavy_tail(data: PosteriorData) -> Diagnostic | None:
    nodes = data.nodes
    equal = nodes.provenance.kind in ("sample", "own") and np.ptp(nodes.log_mass) == 0
    if equal and effective_size(data.log_weights) < len(nodes) / 2:
        k = pareto_k(data.log_weights)
        return diagnostic("heavy_tail", k=k) if k > _HEAVY_TAIL else None
    return None


def grid_fit(data: PosteriorData) -> Diagnostic | None:
    if not len(axes := data.nodes.provenance.axes):
        return None
    masses, weights = (x.reshape(np.abs(axes)) for x in (np.exp(data.nodes.log_mass), data.weights))
    for axis in (j for j, points in enumerate(axes) if points > 0):
        if (points := _points_along(weights, axis)) < min(2.2, 0.9 * _points_along(masses, axis)):
            return diagnostic("coarse_grid", axis=axis, points=points)
        on_edge, expected = (x.take([0, -1], axis).sum() for x in (weights, masses))
        if on_edge > max(0.005, 5 * expected):
            return diagnostic("grid_edge", share=on_edge, axis=axis)
    return None


def _points_along(weights: Array, axis: int) -> float:
    """How many points of a line of the grid carry its weight, on average."""
    total, square = weights.sum(axis), (weights**2).sum(axis)
    return float(np.sum(total[square > 0] ** 3 / square[square > 0]))


def beyond_nodes(data: PosteriorData) -> Diagnostic | None:
    adaptation, needed = data.nodes.provenance.adaptation, data.inverse_temperature
    if not adaptation or needed <= 4 * (covered := adaptation.max_inverse_temperature):
        return None
    moved = abs(data.weights - np.exp(data.nodes.log_mass)).sum() > 1e-6
    return diagnostic("beyond_nodes", covered=covered, needed=needed) if moved else None


def is_unmixed(nodes: NodeSet) -> bool:
    return bool(nodes.provenance.adaptation and nodes.provenance.adaptation.unmixed > 2.5)


def unmixed(data: PosteriorData) -> Diagnostic | None:
    adaptation = data.nodes.provenance.adaptation
    if adaptation and (is_unmixed(data.nodes) or data.weights @ adaptation.autocorrelation > 0.3):
        return diagnostic("unmixed")
    return None


def uncertain_masses(data: PosteriorData) -> Diagnostic | None:
    if not data.nodes.provenance.adaptation or not data.nodes.has_scale:
        return None
    error = errors.mass_error(data.nodes, data.weights)
    return diagnostic("uncertain_masses", error=error) if error > 0.25 else None


def ladders_disagree(data: PosteriorData) -> Diagnostic | None:
    if not data.nodes.provenance.adaptation or (groups := data.nodes.provenance.groups) is None:
        return None
    live = data.weights > 1e-12
    weights, groups = data.weights[live], groups[live]
    for name, array in named(data.nodes.values).items():
        for column in array[live].reshape(len(weights), -1).T:
            centred = column - weights @ column
            with np.errstate(over="ignore", invalid="ignore"):
                sd = math.sqrt(weights @ centred**2)
            scatter = errors.between(errors.by_group(groups, weights * centred))
            if scatter > 0.15 * sd > 1e-12 * abs(column[0]):
                return diagnostic("ladders_disagree", name=name, sds=2 * scatter / sd)
    return None


WEIGHT_CHECKS: list[Callable[[PosteriorData], Diagnostic | None]] = [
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


def of_weights(data: PosteriorData) -> list[Diagnostic]:
    if errors.known_error(data.nodes, data.finite) == 0:
        return []
    return next(([found] for check in WEIGHT_CHECKS if (found := check(data))), [])


def plateau(data: PosteriorData) -> Diagnostic | None:
    """The density power loss is negative where rows are fitted, and rises to about 0 elsewhere."""
    strategy = data.strategy
    if not (strategy.robustness and data.rounds) or strategy.method == "chi2":
        return None
    totals = strategy.width * data.totals + data.rounds * (strategy.loss_range or (0.0,))[0]
    is_core = totals <= totals.min() / 2
    if data.weights[~is_core].sum() < 1e-12 or not np.isfinite(data.log_weights[is_core]).any():
        return None
    core = np.exp(normalised(np.where(is_core, data.log_weights, -np.inf)))
    for name, array in named(draws.reported(data)).items():
        columns = array.reshape(len(array), -1)
        for column in columns.T:
            (mean, sd), (core_mean, core_sd) = (
                _mean_and_sd(column, x) for x in (data.weights, core)
            )
            if core_sd and (sd > 2 * core_sd or abs(mean - core_mean) > core_sd):
                figures = {"mean": mean, "sd": sd, "core_mean": core_mean, "core_sd": core_sd}
                return diagnostic("plateau", name=name, **figures)
    return None


def _mean_and_sd(x: Array, weights: Array) -> tuple[float, float]:
    mean = expectation(weights, x)
    with np.errstate(over="ignore"):
        return mean, math.sqrt(expectation(weights, (x - mean) ** 2))


def of_posterior(data: PosteriorData) -> list[Diagnostic]:
    if any(x.code == "no_floor" for x in data.diagnostics):
        return list(data.diagnostics)
    return [*data.diagnostics, *(of_weights(data) or filter(None, [plateau(data)]))]


def surprising_rows(ess: Array, name: Callable[[int], str]) -> list[Diagnostic]:
    """`ess` is the effective size of each row's predictive density."""
    few = np.flatnonzero((np.array(ess) > 0) & (np.array(ess) < 5))
    return [diagnostic("surprising_rows", rows=len(few), first=name(few[0]))] if len(few) else []
