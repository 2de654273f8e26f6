"""A run's regret against a distribution, with its Monte Carlo error and its guarantee."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gposterior._core import labelled
from gposterior._core.types import Array, Values, named
from gposterior._core.vectors.weights import expectation
from gposterior._files.encoding import alike
from gposterior._methods.player import Bound, no_bound
from gposterior._methods.regularizer import AbsentRegularizer
from gposterior._models.variables import require_matching_nodes
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.nodeset import NodeSet
from gposterior._posteriors import errors
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.runs.record import RunData


class Comparator(NamedTuple):
    nodes: NodeSet
    totals: Array
    log_q: Array
    name: str = ""


def on_own_nodes(run: RunData, log_q: Array, name: str = "") -> Comparator:
    return Comparator(run.posterior.nodes, run.totals, log_q, name)


def best_of(totals: Array, log_mass: Array) -> Array:
    """Among tied experts, the one that the prior favours, whose bound is tightest."""
    tied = np.flatnonzero(totals == totals.min())
    return _point(len(totals), int(tied[log_mass[tied].argmax()]))


def _point(size: int, node: int) -> Array:
    log_q = np.full(size, -math.inf)
    log_q[node] = 0.0
    return log_q


def quantile(run: RunData, eps: float) -> Comparator:
    order = np.argsort(run.totals, kind="stable")
    within = np.cumsum(np.exp(run.posterior.nodes.log_mass[order])) <= eps * (1 + 1e-9)
    return on_own_nodes(run, _point(len(order), int(order[max(int(within.sum()) - 1, 0)])))


def prior(run: RunData) -> Comparator:
    return on_own_nodes(run, run.posterior.nodes.log_mass, "prior")


def comparator(run: RunData, against: Any) -> Comparator:
    if isinstance(against, PosteriorData):
        return _posterior(run, against)
    if not isinstance(against, str):
        return _weights(run, against)
    if against == "best":
        return on_own_nodes(run, best_of(run.totals, run.posterior.nodes.log_mass), against)
    if against != "bayes":
        raise ValueError(
            f"against must be 'best', 'bayes', a Posterior or weights, not {against!r}."
        )
    if run.bayes is None:
        raise ValueError("The raw loss is +inf at every node, so there is no Bayesian posterior.")
    return on_own_nodes(run, run.bayes, against)


def _weights(run: RunData, against: Any) -> Comparator:
    weights = labelled.vector(against, run.posterior.experts, "against").astype(float)
    if weights.shape != run.totals.shape:
        raise ValueError(
            f"against must have {len(run.totals):,} weights, one a node, not {weights.shape}."
        )
    if not (weights.min() >= 0 and abs(weights.sum() - 1) < 1e-6):
        raise ValueError(
            "The weights in against must be non-negative and sum to 1. They run from "
            f"{weights.min():.4g} and sum to {weights.sum():.6g}."
        )
    with np.errstate(divide="ignore"):
        return on_own_nodes(run, np.log(weights / weights.sum()))


def _posterior(run: RunData, other: PosteriorData) -> Comparator:
    ours, theirs = run.posterior.nodes, other.nodes
    if len(ours) == len(theirs) and run.posterior.finite:
        order = labelled.order(other.experts, run.posterior.experts, "The experts of against")
        return on_own_nodes(run, other.log_weights[order])
    if len(ours) == len(theirs) and _same_values(ours.values, theirs.values):
        return on_own_nodes(run, other.log_weights)
    if run.posterior.experts is not None:
        raise ValueError(
            f"against is a posterior on {len(theirs):,} other nodes; this run has {len(ours):,}."
        )
    model = run.posterior.require_model("Regret against a posterior on other nodes")
    require_matching_nodes(model, theirs.values)
    first, second = ours.provenance.prior, theirs.provenance.prior
    if not (first is None or second is None or first[0] != second[0] or alike(first, second)):
        raise ValueError("against is a posterior under another prior than this run's.")
    totals = NodeLosses(model, theirs).totals_of(run.scoring.loss)
    return Comparator(theirs, totals, other.log_weights)


def _same_values(first: Values, second: Values) -> bool:
    first, second = named(first), named(second)
    return first.keys() == second.keys() and all(
        np.array_equal(x, second[k]) for k, x in first.items()
    )


def regret(run: RunData, against: Comparator) -> float:
    return math.fsum(run.losses) - expectation(np.exp(against.log_q), against.totals)


def error(run: RunData, against: Comparator) -> float:
    nodes = run.posterior.nodes
    if (known := errors.known_error(nodes, run.posterior.finite)) is not None:
        return known
    if nodes.provenance.groups is None or not np.isfinite(run.losses).all():
        return math.nan
    deviations, theirs = run.history.get().deviations, np.zeros(2)
    if (groups := against.nodes.provenance.groups) is not None:
        weights = np.exp(against.log_q)
        centred = np.where(weights > 0, against.totals, 0) - expectation(weights, against.totals)
        theirs = errors.by_group(groups, weights * centred)
    if against.nodes is nodes:
        return errors.FEW_REPLICATES * errors.between(deviations - theirs)
    return errors.FEW_REPLICATES * math.hypot(errors.between(deviations), errors.between(theirs))


def bound(run: RunData, against: Comparator) -> Bound:
    final, scored = run.posterior, run.scoring.loss_range
    strategy = final.strategy
    if isinstance(strategy.method, AbsentRegularizer) and against.name in (run.bounds or {}):
        return Bound(*(run.bounds or {})[against.name])
    if not final.nodes.has_scale:
        return no_bound("a divergence from a flat prior is not defined.")
    if strategy.opening:
        return no_bound(f"Bayes played the first rounds in the place of {strategy.title}.")
    unclipped = scored == (0, 1) and run.state["least"] >= 0 and run.state["most"] <= 1
    is_other = strategy.loss_range != scored and not (unclipped and not strategy.loss_range)
    if is_other or strategy.robustness != run.scoring.robustness:
        return no_bound(f"{strategy.name} played on other losses than it is scored on here.")
    if callable(strategy.eta) or strategy.eta == "function":  # A bound reads only the last rate.
        strategy = replace(strategy, eta=lambda t: final.eta)
    found = (
        strategy.player(against.nodes.log_mass, final.finite).resume(run.state).bound(against.log_q)
    )
    if math.isfinite(found.value) and not np.isfinite(run.losses).all():
        return no_bound("the expected loss of some rounds is not finite. Set loss_range.")
    return found


def usual_bounds(run: RunData) -> dict[str, tuple[float, str]]:
    names = ["best", "bayes"] if run.bayes is not None else ["best"]
    comparators = [prior(run), *(comparator(run, name) for name in names)]
    return {x.name: tuple(bound(run, x)) for x in comparators}  # type: ignore[misc]
