"""The distributions that regret is measured against."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._base.types import Array, named
from gposterior._kernels.block import LossRange
from gposterior._nodes.arena import Arena
from gposterior._nodes.pedigree import is_other_prior
from gposterior._results.posterior import Posterior


class Comparator(NamedTuple):
    arena: Arena
    log_q: Array


def _point(arena: Arena, node: int) -> Comparator:
    log_q = np.full(len(arena.nodes), -math.inf)
    log_q[node] = 0.0
    return Comparator(arena, log_q)


def best(arena: Arena, loss_range: LossRange) -> Comparator:
    """Among tied experts, the one that the prior favours, whose bound is tightest."""
    totals, log_mass = arena.totals(loss_range), arena.nodes.log_mass
    tied = np.flatnonzero(totals == totals.min())
    return _point(arena, int(tied[log_mass[tied].argmax()]))


def quantile(arena: Arena, loss_range: LossRange, eps: float) -> Comparator:
    order = np.argsort(arena.totals(loss_range), kind="stable")
    within = np.cumsum(np.exp(arena.nodes.log_mass[order])) <= eps * (1 + 1e-9)
    return _point(arena, int(order[max(int(within.sum()) - 1, 0)]))


def comparator(arena: Arena, loss_range: LossRange, against: Any) -> Comparator:
    if isinstance(against, str):
        if against not in ("best", "bayes"):
            raise ValueError(
                f"against must be 'best', 'bayes', a Posterior or weights, not {against!r}."
            )
        return best(arena, loss_range) if against == "best" else Comparator(arena, arena.bayes)
    if isinstance(against, Posterior):
        return _posterior(arena, against)
    labels = getattr(arena.source, "experts", None)
    if isinstance(against, pd.Series) and labels is not None and set(against.index) == set(labels):
        against = against[labels] if labels.is_unique else against
    weights = np.asarray(against, float)
    if weights.shape != (len(arena.nodes),):
        raise ValueError(
            f"against must have {len(arena.nodes):,} weights, one a node, not {weights.shape}."
        )
    if not (weights.min() >= 0 and abs(weights.sum() - 1) < 1e-6):
        raise ValueError(
            "The weights in against must be non-negative and sum to 1. They run from "
            f"{weights.min():.4g} and sum to {weights.sum():.6g}."
        )
    with np.errstate(divide="ignore"):
        return Comparator(arena, np.log(weights / weights.sum()))


def _posterior(arena: Arena, posterior: Posterior) -> Comparator:
    ours, theirs = arena.nodes, posterior.nodes
    if len(ours) == len(theirs) and (arena.finite or _same_values(ours.values, theirs.values)):
        return Comparator(arena, posterior.log_weights)
    if not arena.source.space:
        raise ValueError(
            f"against is a posterior on {len(theirs):,} other nodes; this run has {len(ours):,}."
        )
    arena.source.require_fit(theirs.values)
    if is_other_prior(theirs._pedigree.prior, arena.source.space):
        raise ValueError("against is a posterior under another prior than this run's.")
    return Comparator(Arena(arena.source, theirs), posterior.log_weights)


def _same_values(first: Any, second: Any) -> bool:
    first, second = named(first), named(second)
    return first.keys() == second.keys() and all(
        np.array_equal(x, second[k]) for k, x in first.items()
    )
