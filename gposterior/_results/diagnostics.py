"""Whether weights can be trusted, and what to do if not. It depends on what the nodes are."""

import math
from collections.abc import Sequence

import numpy as np

from gposterior._base.types import Array, named
from gposterior._base.warn import warn
from gposterior._kernels.weights import effective_size
from gposterior._nodes.arena import Arena
from gposterior._nodes.nodes import Nodes
from gposterior._problems.source import Source
from gposterior._results import errors

_ENOUGH, _ENOUGH_ADAPTED = 100, 400
_HEAVY_TAIL = 0.7
_FEWEST_FOR_A_TAIL = 30
_USE_ADAPTED = "Leave out nodes= to get adapted ones, or use many more."
_RAISE_BUDGET = "Raise the budget, as in nodes=20_000, or leave out nodes= if you gave your own."
_RAISE_MOVES = (
    "Allow more with nodes=gpo.Nodes.adapt(problem, max_moves=2000), or reparameterise the model, "
    "for instance by tightening vague priors."
)


def pareto_k(log_weights: Array) -> float:
    """NaN where the weights have no tail to fit: too few of them, or the largest are tied."""
    from gposterior._results.arviz import fit_pareto_k

    live = log_weights[log_weights > -np.inf]
    if len(live) < _FEWEST_FOR_A_TAIL:
        return math.nan
    tail = np.sort(live)[-math.ceil(min(len(live) / 5, 3 * math.sqrt(len(live)))) - 1 :]
    if len(np.unique(tail.round(9))) < max(len(tail) // 2, 6):
        return math.nan
    return fit_pareto_k(live)


def weight_doubts(nodes: Nodes, finite: bool, log_weights: Array, sharpness: float) -> list[str]:
    """`sharpness` is the posterior's rate on the raw loss."""
    kind = nodes._pedigree.kind
    if errors.known_error(nodes, finite) == 0:
        return []
    if kind == "grid":
        return _grid_doubts(nodes._pedigree.axes, np.exp(nodes.log_mass), np.exp(log_weights))
    ess = effective_size(log_weights)
    thin = f"The weights are worth {ess:.0f} of {len(nodes):,} nodes."
    if kind == "adapted":
        doubts = [f"{thin} {_RAISE_BUDGET}"] if ess < _ENOUGH_ADAPTED else []
        return doubts or _ladder_doubts(nodes, np.exp(log_weights), sharpness)
    if ess < (_ENOUGH if kind == "sample" else min(_ENOUGH, effective_size(nodes.log_mass) / 10)):
        return [f"{thin} {_USE_ADAPTED}"]
    equal = np.ptp(nodes.log_mass) == 0
    if equal and ess < len(nodes) / 2 and (k := pareto_k(log_weights)) > _HEAVY_TAIL:
        return [
            f"The weights have a heavy tail (Pareto k = {k:.2f}), so errors are larger than they look. {_USE_ADAPTED}"
        ]
    return []


def least_round_ess(nodes: Nodes, finite: bool) -> float:
    """Below this, a round's prediction is doubtful."""
    kind = nodes._pedigree.kind
    if errors.known_error(nodes, finite) == 0:
        return 0.0
    return 40.0 if kind in ("adapted", "sample") else min(40.0, effective_size(nodes.log_mass) / 20)


def _ladder_doubts(nodes: Nodes, weights: Array, sharpness: float) -> list[str]:
    groups, adaptation = nodes._pedigree.groups, nodes._pedigree.adaptation
    if groups is None or adaptation is None:
        return []
    if (
        sharpness > 4 * adaptation.reach
        and np.ptp(weights / (np.exp(nodes.log_mass) + 1e-300)) > 1e-6
    ):
        return [
            f"The nodes were adapted as far as a rate of {adaptation.reach:.3g}, and this posterior "
            f"is as sharp as one of {sharpness:.3g}, so it may lie where they never looked. Leave "
            "out nodes=, or give Nodes.adapt this method and eta."
        ]
    if adaptation.stuck > 2.5 or weights @ adaptation.memory > 0.3:
        return [
            f"The ladder's moves did not mix, so the nodes' masses may be biased. {_RAISE_MOVES}"
        ]
    if (error := errors.mass_error(nodes, weights)) > 0.25:
        return [
            f"Independent ladders leave this posterior's prior mass uncertain by a factor of e^{error:.2g}. {_RAISE_BUDGET}"
        ]
    live = weights > 1e-12
    weights, groups = weights[live], groups[live]
    for name, array in named(nodes.values).items():
        for column in array[live].reshape(len(weights), -1).T:
            centred = column - weights @ column
            with np.errstate(over="ignore", invalid="ignore"):
                sd = math.sqrt(weights @ centred**2)
            scatter = errors.between(errors.by_group(groups, weights * centred))
            if scatter > 0.15 * sd > 1e-12 * abs(column[0]):
                return [
                    f"Independent ladders disagree on {name!r}, by {2 * scatter / sd:.2g} of its "
                    f"standard deviation; they may have found different modes. {_RAISE_BUDGET}"
                ]
    return []


def _points_along(weights: Array, axis: int) -> float:
    """How many points of a line of the grid carry its weight, on average."""
    total, square = weights.sum(axis), (weights**2).sum(axis)
    return float(np.sum(total[square > 0] ** 3 / square[square > 0]))


def _grid_doubts(axes: Sequence[int], masses: Array, weights: Array) -> list[str]:
    masses, weights = (x.reshape(np.abs(axes)) for x in (masses, weights))
    for axis in (j for j, points in enumerate(axes) if points > 0):
        if (points := _points_along(weights, axis)) < min(2.2, 0.9 * _points_along(masses, axis)):
            return [
                f"The grid is too coarse: along axis {axis} the weight is on {points:.1f} points. {_USE_ADAPTED}"
            ]
        on_edge, expected = (x.take([0, -1], axis).sum() for x in (weights, masses))
        if on_edge > max(0.005, 5 * expected):
            return [
                f"{on_edge:.1%} of the weight is on the edge of the grid, along axis {axis}. {_USE_ADAPTED}"
            ]
    return []


def warn_of_surprises(arena: Arena, worth: Array, source: Source, about: str) -> None:
    """`worth` is the effective size of each row's predictive density."""
    if errors.known_error(arena.nodes, arena.finite) is None and np.any(
        few := (worth > 0) & (worth < 5)
    ):
        warn(
            [
                f"{few.sum():,} of the rows, from {source.round_name(int(few.argmax()))}, lie so far "
                "in the tail that a few nodes carry their density, which is then likely too low. "
                "Raise the budget, as in nodes=20_000, or look at those rows as outliers."
            ],
            about,
        )
