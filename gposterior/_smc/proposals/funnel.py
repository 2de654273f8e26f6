"""A proposal that finds a funnel in the particles alone, with no word from the model.

A *pivot* is a coordinate that sets the spread of others, as a hierarchy's log scale does.
"""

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
_LEAST_PIVOT_SCORE = 0.02
"""A pivot's squared correlations with the others' log sizes sum to this, beyond chance."""
_STRETCH = 3.0
"""In sds, how much further out a pivot's outer knots are put."""
_CLEARLY_NOT_NORMAL = 12
"""A Jarque–Bera statistic, which is χ² with 2 degrees of freedom for a normal."""


class Funnel(Transport):
    """Each coordinate is a regression on those before it, with a spread that the first few set.

    In a hierarchical model this finds the non-centred form. Residuals that are skewed or
    heavy-tailed are then straightened by a piecewise linear map of their quantiles.
    """

    def __init__(self, base: Affine, order: Array, limits: Array) -> None:
        d = len(order)
        self.dimensions = d
        self.df = 2.0 * d + 8
        self.base = base
        """It standardises each coordinate first."""
        self.order = order
        """Of the coordinates, with the pivots first."""
        self.limits = limits
        """The range of each pivot among the particles."""
        self.pivots = len(limits)
        # The map is the identity until `fit_funnel` fills these in, with a row for each coordinate.
        self.slopes = np.zeros((d, d))
        self.log_spreads = np.zeros((d, 1 + 2 * self.pivots))
        self.knots = np.tile(SCORES, (d, 1))

    def terms(self, standard: Array) -> Array:
        """The regressors: a row of ones, and then a row for each coordinate in order."""
        terms = np.ones((self.dimensions + 1, len(standard)))
        terms[1:] = standard.T[self.order]
        return terms

    def _transport(self, terms: Array, white: Array, to_white: bool) -> Array:
        return transport(
            terms, white, to_white, self.slopes, self.log_spreads, self.limits, self.knots
        )

    def whiten(self, points: Array) -> tuple[Array, Array]:
        standard, base_log_jacobian = self.base.whiten(points)
        white = np.empty(points.shape[::-1])
        log_jacobian = self._transport(self.terms(standard), white, to_white=True)
        return white.T, base_log_jacobian + log_jacobian

    def restore(self, white: Array) -> Array:
        terms = np.ones((self.dimensions + 1, len(white)))
        self._transport(terms, np.ascontiguousarray(white.T), to_white=False)
        return self.base.restore(terms[1 + self.order.argsort()].T)


def _pivots(standard: Array, distinct: int) -> list[int]:
    """The coordinates that predict the size of the others' residuals, by forward selection."""
    predictors = np.clip(standard, -4, 4)
    predictors = predictors - predictors.mean(axis=0)
    centred = standard - standard.mean(axis=0)
    # Up to scale, each row is the residual of one coordinate given all the others.
    residuals = np.linalg.pinv(centred.T @ centred, hermitian=True) @ centred.T
    sizes = np.array([log_sizes(row) for row in residuals]).T
    sizes = (sizes - sizes.mean(axis=0)) / sizes.std(axis=0)
    by_chance = 10 / distinct
    pivots: list[int] = []
    while len(pivots) < min(_MOST_PIVOTS, standard.shape[1] - 1):
        unit_predictors = predictors / (predictors.std(axis=0) + 1e-12)
        squared_correlations = (unit_predictors.T @ sizes / len(sizes)) ** 2
        np.fill_diagonal(squared_correlations, 0)
        squared_correlations[pivots] = 0
        squared_correlations[:, pivots] = 0
        scores = np.maximum(squared_correlations - by_chance, 0).sum(axis=1)
        if not scores.max() > _LEAST_PIVOT_SCORE:
            break
        pivots.append(int(scores.argmax()))
        pivot = unit_predictors[:, pivots[-1:]]
        sizes = _regressed_out(pivot, sizes)
        predictors = _regressed_out(pivot, predictors)
    return pivots


def _regressed_out(unit_column: Array, columns: Array) -> Array:
    return columns - unit_column @ (unit_column.T @ columns) / len(columns)


def fit_funnel(points: Array, distinct: int) -> Funnel | None:
    d = points.shape[1]
    if distinct < 2 * d + 20:
        return None
    base = fit_upright(points)
    standard, _ = base.whiten(points)
    try:
        pivots = _pivots(standard, distinct)
    except np.linalg.LinAlgError:
        return None
    others = [j for j in range(d) if j not in pivots]
    pivot_values = standard.T[pivots]
    limits = np.column_stack([pivot_values.min(axis=1), pivot_values.max(axis=1)])
    funnel = Funnel(base, np.array(pivots + others), limits)

    residuals = _fit_regressions(funnel, standard)
    sd = residuals.std(axis=1)
    if not (sd > 0).all():
        return None
    funnel.log_spreads[:, 0] += np.log(sd)
    _place_knots(funnel, residuals / sd[:, None], distinct)
    return funnel


def _fit_regressions(funnel: Funnel, standard: Array) -> Array:
    """Fill in the slopes and the log spreads. Returns each coordinate's scaled residuals."""
    size, d = standard.shape
    terms = funnel.terms(standard)
    spread_terms = np.ones((1 + 2 * funnel.pivots, size))
    for j, (low, high) in enumerate(funnel.limits):
        add_pivot(spread_terms, j, terms[j + 1], low, high)
    residuals = np.empty((d, size))
    for j in range(d):
        fit_coordinate(
            residuals[j], funnel.slopes[j], funnel.log_spreads[j], terms, spread_terms, j
        )
    return residuals


def _place_knots(funnel: Funnel, residuals: Array, distinct: int) -> None:
    """Put knots at the quantiles of the pivots, and of residuals that are clearly not normal."""
    centred = residuals - residuals.mean(axis=1, keepdims=True)
    squares = centred * centred
    skew = (squares * centred).mean(axis=1)
    excess_kurtosis = (squares * squares).mean(axis=1) - 3
    jarque_bera = distinct * (skew**2 / 6 + excess_kurtosis**2 / 24)
    needs_knots = jarque_bera > _CLEARLY_NOT_NORMAL
    needs_knots[: funnel.pivots] = True
    ranks = (special.ndtr(SCORES) * residuals.shape[1]).astype(int)
    knots = np.sort(residuals)[:, ranks]
    # A funnel's neck can hold mass far from every particle.
    knots[: funnel.pivots, 0] -= _STRETCH
    knots[: funnel.pivots, -1] += _STRETCH
    is_increasing = np.diff(knots).min(axis=1) > 0
    has_knots = needs_knots & is_increasing
    funnel.knots[has_knots] = knots[has_knots]
