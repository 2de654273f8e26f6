"""A run's regret against a distribution, with its Monte Carlo error and its guarantee.

Regret is the total loss that the method paid, less the expected total loss under a distribution q
on the nodes. Whatever a user gives as `against` first becomes such a `Comparator`.
"""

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
    """Each node's total loss, on the run's scoring range."""
    log_q: Array
    name: str = ""
    """Its key in `RunData.bounds`, if it has one."""


def on_own_nodes(run: RunData, log_q: Array, name: str = "") -> Comparator:
    return Comparator(nodes=run.posterior.nodes, totals=run.totals, log_q=log_q, name=name)


def best_of(totals: Array, log_mass: Array) -> Array:
    """Among tied experts, the one that the prior favours, whose bound is tightest."""
    tied = np.flatnonzero(totals == totals.min())
    return _point_mass(len(totals), int(tied[log_mass[tied].argmax()]))


def _point_mass(size: int, node: int) -> Array:
    log_q = np.full(size, -math.inf)
    log_q[node] = 0.0
    return log_q


def quantile(run: RunData, eps: float) -> Comparator:
    """The last expert of the best share `eps` of the prior, or the best if it alone has more."""
    order = np.argsort(run.totals, kind="stable")
    cumulative_mass = np.cumsum(np.exp(run.posterior.nodes.log_mass[order]))
    within = int((cumulative_mass <= eps * (1 + 1e-9)).sum())
    last = int(order[max(within - 1, 0)])
    return on_own_nodes(run, _point_mass(len(order), last))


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
    ours = run.posterior.nodes
    theirs = other.nodes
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
    if _priors_differ(ours.provenance.prior, theirs.provenance.prior):
        raise ValueError("against is a posterior under another prior than this run's.")
    totals = NodeLosses(model, theirs).totals_of(run.scoring.loss)
    return Comparator(nodes=theirs, totals=totals, log_q=other.log_weights)


def _priors_differ(probe: Array | None, other_probe: Array | None) -> bool:
    """A probe's first entry says which library's prior it is. Only like can be compared."""
    if probe is None or other_probe is None or probe[0] != other_probe[0]:
        return False
    return not alike(probe, other_probe)


def _same_values(values: Values, other_values: Values) -> bool:
    arrays = named(values)
    others = named(other_values)
    if arrays.keys() != others.keys():
        return False
    return all(np.array_equal(array, others[name]) for name, array in arrays.items())


def regret(run: RunData, against: Comparator) -> float:
    return math.fsum(run.losses) - expectation(np.exp(against.log_q), against.totals)


def error(run: RunData, against: Comparator) -> float:
    nodes = run.posterior.nodes
    known = errors.known_error(nodes, run.posterior.finite)
    if known is not None:
        return known
    if nodes.provenance.replicates is None or not np.isfinite(run.losses).all():
        return math.nan
    ours = run.history.get().deviations
    theirs = _deviations(against)
    if against.nodes is nodes:  # The same replicates are in both terms, so their errors cancel.
        return errors.FEW_REPLICATES * errors.between(ours - theirs)
    return errors.FEW_REPLICATES * math.hypot(errors.between(ours), errors.between(theirs))


def _deviations(against: Comparator) -> Array:
    """Each replicate's part in the error of the comparator's expected total loss."""
    replicates = against.nodes.provenance.replicates
    if replicates is None:
        return np.zeros(2)  # The fewest that have a scatter, which is then zero.
    weights = np.exp(against.log_q)
    centred = np.where(weights > 0, against.totals, 0) - expectation(weights, against.totals)
    return errors.by_replicate(replicates, weights * centred)


def bound(run: RunData, against: Comparator) -> Bound:
    final = run.posterior
    strategy = final.strategy
    saved_bounds = run.bounds or {}
    if isinstance(strategy.method, AbsentRegularizer) and against.name in saved_bounds:
        return Bound(*saved_bounds[against.name])
    if not final.nodes.has_scale:
        return no_bound("a divergence from a flat prior is not defined.")
    if strategy.opening:
        return no_bound(f"Bayes played the first rounds in the place of {strategy.title}.")
    if not _is_scored_as_played(run):
        return no_bound(f"{strategy.name} played on other losses than it is scored on here.")
    if callable(strategy.eta) or strategy.eta == "function":  # A bound reads only the last rate.
        strategy = replace(strategy, eta=lambda t: final.eta)
    player = strategy.player(against.nodes.log_mass, final.finite).resume(run.state)
    guarantee = player.bound(against.log_q)
    if math.isfinite(guarantee.value) and not np.isfinite(run.losses).all():
        return no_bound("the expected loss of some rounds is not finite. Set loss_range.")
    return guarantee


def _is_scored_as_played(run: RunData) -> bool:
    played = run.posterior.strategy
    scoring = run.scoring
    if played.robustness != scoring.robustness:
        return False
    if played.loss_range == scoring.loss_range:
        return True
    if played.loss_range or scoring.loss_range != (0, 1):
        return False
    return run.state["least"] >= 0 and run.state["most"] <= 1  # Clipping then changes nothing.


def usual_bounds(run: RunData) -> dict[str, tuple[float, str]]:
    """Those that a saved file holds."""
    comparators = [prior(run), comparator(run, "best")]
    if run.bayes is not None:
        comparators.append(comparator(run, "bayes"))
    bounds = {x.name: bound(run, x) for x in comparators}
    return {name: (x.value, x.note) for name, x in bounds.items()}
