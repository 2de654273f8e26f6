"""A proposal that finds a funnel in the particles alone, with no word from the model."""

import numpy as np
from scipy import special

from gposterior._core.types import Array
from gposterior._smc.proposals.affine import Affine, fit_upright
from gposterior._smc.proposals.base import Transport
from gposterior._smc.proposals.funnel_map import (
    SCORES,
    add_pivot,
    fit_coordinate,
    log_sizes,
    transport,
)

_MOST_PIVOTS = 4
_STRETCH = 3.0


class Funnel(Transport):
    """Each coordinate is a regression on those before it, with a spread that the first few set.

    In a hierarchical model this finds the non-centred form. Residuals that are skewed or
    heavy-tailed are then straightened by a piecewise linear map of their quantiles.
    """

    def __init__(self, base: Affine, order: Array, limits: Array) -> None:
        self.base, self.order, self.pivots, self.limits = base, order, len(limits), limits
        self.dimensions = d = len(order)
        self.df = 2.0 * d + 8
        self.slopes, self.log_spreads = np.zeros((d, d)), np.zeros((d, 1 + 2 * self.pivots))
        self.knots = np.tile(SCORES, (d, 1))

    def terms(self, standard: Array) -> Array:
        terms = np.ones((self.dimensions + 1, len(standard)))
        terms[1:] = standard.T[self.order]
        return terms

    def _transport(self, terms: Array, white: Array, to_white: bool) -> Array:
        shape = self.slopes, self.log_spreads, self.limits, self.knots
        return transport(terms, white, to_white, *shape)

    def whiten(self, points: Array) -> tuple[Array, Array]:
        (standard, log_jacobian), white = self.base.whiten(points), np.empty(points.shape[::-1])
        return white.T, log_jacobian + self._transport(self.terms(standard), white, True)

    def restore(self, white: Array) -> Array:
        terms = np.ones((self.dimensions + 1, len(white)))
        self._transport(terms, np.ascontiguousarray(white.T), False)
        return self.base.restore(terms[1 + self.order.argsort()].T)


def _pivots(standard: Array, distinct: int) -> list[int]:
    """The coordinates that foretell the size of the others' residuals."""
    tamed = np.clip(standard, -4, 4)
    tamed = tamed - tamed.mean(axis=0)
    centred = standard - standard.mean(axis=0)
    residuals = np.linalg.pinv(centred.T @ centred, hermitian=True) @ centred.T
    sizes = np.array([log_sizes(x) for x in residuals]).T
    sizes = (sizes - sizes.mean(axis=0)) / sizes.std(axis=0)
    pivots: list[int] = []
    while len(pivots) < min(_MOST_PIVOTS, standard.shape[1] - 1):
        unit = tamed / (tamed.std(axis=0) + 1e-12)
        links = (unit.T @ sizes / len(sizes)) ** 2
        np.fill_diagonal(links, 0)
        links[pivots], links[:, pivots] = 0, 0
        scores = np.maximum(links - 10 / distinct, 0).sum(axis=1)
        if not scores.max() > 0.02:
            break
        pivots.append(int(scores.argmax()))
        chosen = unit[:, pivots[-1:]]
        sizes, tamed = (x - chosen @ (chosen.T @ x) / len(x) for x in (sizes, tamed))
    return pivots


def fit_funnel(points: Array, distinct: int) -> Funnel | None:
    size, d = points.shape
    if distinct < 2 * d + 20:
        return None
    base = fit_upright(points)
    standard = base.whiten(points)[0]
    try:
        pivots = _pivots(standard, distinct)
    except np.linalg.LinAlgError:
        return None
    order, lead = np.array([*pivots, *(j for j in range(d) if j not in pivots)]), standard.T[pivots]
    funnel = Funnel(base, order, np.column_stack([lead.min(axis=1), lead.max(axis=1)]))
    terms, spread_terms = funnel.terms(standard), np.ones((1 + 2 * len(pivots), size))
    for j, (low, high) in enumerate(funnel.limits):
        add_pivot(spread_terms, j, terms[j + 1], low, high)
    white = np.empty((d, size))
    for j in range(d):
        fit_coordinate(white[j], funnel.slopes[j], funnel.log_spreads[j], terms, spread_terms, j)
    if not ((sd := white.std(axis=1)) > 0).all():
        return None
    funnel.log_spreads[:, 0] += np.log(sd)
    _place_knots(funnel, white / sd[:, None], distinct)
    return funnel


def _place_knots(funnel: Funnel, white: Array, distinct: int) -> None:
    """For the pivots, and for residuals that are clearly not normal."""
    centred = white - white.mean(axis=1, keepdims=True)
    squares = centred * centred
    skew, kurtosis = (squares * centred).mean(axis=1), (squares * squares).mean(axis=1) - 3
    is_bent = distinct * (skew**2 / 6 + kurtosis**2 / 24) > 12
    is_bent[: funnel.pivots] = True
    knots = np.sort(white)[:, (special.ndtr(SCORES) * white.shape[1]).astype(int)]
    # A funnel's neck can hold mass far from every particle.
    knots[: funnel.pivots, [0, -1]] += -_STRETCH, _STRETCH
    is_bent &= np.diff(knots).min(axis=1) > 0
    funnel.knots[is_bent] = knots[is_bent]
