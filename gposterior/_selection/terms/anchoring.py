"""The search for a good class, at which the approximations of all the others are anchored."""

import math
from typing import NamedTuple

import numpy as np

from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._selection.terms.approximation import Approximation, Normal
from gposterior._smc.proposals.base import centre_and_scale

_PRIOR_DRAWS = 200
_STARTS = 12
_MOST_RESTARTS = 3
_NEGLIGIBLE_MODE = 4.0
"""In log mass below the largest."""
_APART = 25.0
"""Two centres are different modes if their squared distance in sds is this, and 1 a parameter."""
_LEAST_GAIN = 0.1
_DROPPED_SHARE = 0.1
"""Of the terms that are left, in one step of a backward elimination."""


class Anchored(NamedTuple):
    approximation: Approximation
    best: Normal
    has_other_modes: bool
    """Whether the best class's posterior has weight where its approximation has none."""


def anchor(blank: Approximation, log_prior: Array, rng: np.random.Generator) -> Anchored | None:
    """`log_prior` is that of a class of each size. None if no density was finite."""
    report("Looking for a good class")
    terms = blank.family.space.terms
    fits = _from_prior_draws(blank, np.zeros(terms, bool), rng)
    if not fits:
        return None
    approximation, best = fits[0]
    for _ in range(_MOST_RESTARTS):
        approximation, best = _ascend(approximation, best, log_prior)
        # Terms that matter only together are missed from below.
        rival = approximation.normal(eliminate(approximation, np.ones(terms, bool), log_prior))
        if _score(rival, log_prior) > _score(best, log_prior) + _LEAST_GAIN:
            approximation, best = _ascend(approximation, rival, log_prior)

        fits = _from_prior_draws(blank, best.mask, rng)
        least = best.log_evidence - _NEGLIGIBLE_MODE
        others = [x for x in fits if x[1].log_evidence > least and _are_apart(best, x[1])]
        if not others or others[0][1].log_evidence < best.log_evidence + _NEGLIGIBLE_MODE:
            break
        approximation, best = others[0]
    return Anchored(approximation.anchored_at(best), best, has_other_modes=bool(others))


def _score(normal: Normal, log_prior: Array) -> float:
    return normal.log_evidence + log_prior[normal.mask.sum()]


def _from_prior_draws(
    blank: Approximation, mask: Array, rng: np.random.Generator
) -> list[tuple[Approximation, Normal]]:
    """Fits of one class from the prior's median and from some of its draws, the best first."""
    draws = blank.family.model.prior.draw(_PRIOR_DRAWS, rng)
    median, widths = centre_and_scale(draws)
    widths[blank.centring.hierarchy.children] = 1.0
    fits = []
    for point in [median, *draws[np.isfinite(draws).all(axis=1)][: _STARTS - 1]]:
        report()
        approximation = blank.starting_at(point, widths)
        normal = approximation.normal(mask)
        if normal.log_evidence > -math.inf:
            fits.append((approximation, normal))
    return sorted(fits, key=lambda fit: -fit[1].log_evidence)


def _are_apart(first: Normal, second: Normal) -> bool:
    free = np.flatnonzero(first.root.diagonal())
    gap = (second.centre - first.centre)[free]
    distances = [np.linalg.solve(x.root[np.ix_(free, free)], gap) for x in (first, second)]
    return bool(max(x @ x for x in distances) > _APART + len(free))


def _ascend(
    approximation: Approximation, best: Normal, log_prior: Array
) -> tuple[Approximation, Normal]:
    """Go to better classes nearby for as long as there are any."""
    space = approximation.family.space

    def scores(masks: Array) -> Array:
        return approximation.log_evidences(masks) + log_prior[masks.sum(axis=1)]

    for _ in range(2 * space.terms):
        report()
        approximation = approximation.anchored_at(best)
        neighbours = space.neighbours(best.mask)
        gains = scores(neighbours) - scores(best.mask[None])
        better = np.argsort(-gains, kind="stable")[: np.sum(gains > _LEAST_GAIN)]
        if not len(better):
            break
        # The best 1, 2, 4, … changes are tried together, so that many terms take few steps.
        changes = np.logical_or.accumulate(neighbours[better] ^ best.mask)
        together = changes[2 ** np.arange(len(better).bit_length()) - 1]
        candidates = space.with_parts(best.mask ^ together)
        normal = approximation.normal(candidates[scores(candidates).argmax()])
        if not _score(normal, log_prior) > _score(best, log_prior):
            break
        best = normal
    return approximation, best


def eliminate(approximation: Approximation, mask: Array, log_prior: Array) -> Array:
    """The best class on the way from this one to none, as the weakest terms are dropped."""
    needs = approximation.family.space.needs
    path = [approximation.normal(mask)]
    while mask.any():
        report()
        droppable = np.flatnonzero(mask & ~needs[mask].any(axis=0))
        strengths = [_wald_statistic(approximation, path[-1], j) for j in droppable.tolist()]
        count = math.ceil(_DROPPED_SHARE * len(droppable))
        mask = mask.copy()
        mask[droppable[np.argsort(strengths, kind="stable")[:count]]] = False
        path.append(approximation.normal(mask))
    return max(path, key=lambda normal: _score(normal, log_prior)).mask


def _wald_statistic(approximation: Approximation, normal: Normal, term: int) -> float:
    """For each of the term's coordinates."""
    own = approximation.family.coordinates[term]
    gap = (normal.centre - approximation.anchor.zero)[own]
    white = np.linalg.lstsq(np.nan_to_num(normal.root[own]), gap, rcond=None)[0]
    return float(white @ white) / len(gap)
