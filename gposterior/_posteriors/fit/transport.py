"""A quick refit: the posterior's own draws, moved to where another posterior is.

Newton's method finds the mode and curvature of both, and the affine map between those two normal
approximations moves the draws. Importance weights then make the result exact, so the approximation
only has to be fair. Two refits move the same draws, and their difference has little noise.

The map works on the entries of the variables, or on their logarithms where the prior keeps them
positive. Derivatives are differences, which take one batch of the model's losses for each step.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array, Spans, Values, named, take
from gposterior._fits.fit import Fit, Sample
from gposterior._fits.losses import total_loss
from gposterior._fits.reweighting import efficiency, tilted
from gposterior._models.prior import Prior

MOST_DIMENSIONS = 150
"""The curvature takes half of their square in evaluations."""
_LEAST_EFFICIENCY = 0.1
_LEAST_VARIANCE = 1e-10
"""Of the draws' correlation matrix along any direction. A simplex, for one, has none across it."""
_MOST_STEPS = 25
_DIFFERENCE = 0.01
"""In sds, as are the distances below."""
_CONVERGED = 1e-3
_LEAST_CURVATURE = 1e-3
"""It bounds how far one step can widen the approximation."""
_STEP_SHARES = 2.0 ** -np.arange(12)

LogDensity = Callable[[Array], Array]


class Normal(NamedTuple):
    mode: Array
    root: Array
    """Its covariance is root rootᵀ."""


def _log_prior(prior: Prior, values: Values, size: int) -> Array:
    with np.errstate(all="ignore"):
        terms = prior.log_densities(values).values()
    return sum((x.reshape(size, -1).sum(axis=1) for x in terms), np.zeros(size))


def positive_entries(prior: Prior, typical: Values) -> dict[str, Array]:
    """For each variable, which of its entries have no prior density below 0."""
    variables = named(typical)
    positive = {}
    for name, array in variables.items():
        positive[name] = (array > 0).all(axis=0).ravel()
        entries = np.flatnonzero(positive[name])
        if len(entries):
            trials = named(take(variables, np.zeros(len(entries), int)))
            trials[name].reshape(len(entries), -1)[np.arange(len(entries)), entries] *= -1
            positive[name][entries] = ~(_log_prior(prior, trials, len(entries)) > -np.inf)
    return positive


def laplace(log_density: LogDensity, start: Normal) -> Normal | None:
    """The normal approximation at the mode that is nearest the start, if there is one."""
    mode, root = start
    for _ in range(_MOST_STEPS):
        derivatives = _derivatives(log_density, mode, root)
        if derivatives is None:
            return None
        gradient, curvature = derivatives
        eigenvalues, axes = np.linalg.eigh(curvature)
        rescaling = axes / np.sqrt(np.maximum(abs(eigenvalues), _LEAST_CURVATURE))
        root = root @ rescaling
        step = gradient @ rescaling
        length = np.linalg.norm(step)
        if length > 1:  # Far from the mode a whole step may overshoot.
            heights = log_density(mode + np.outer(_STEP_SHARES, root @ step))
            step *= _STEP_SHARES[heights.argmax()]
        mode = mode + root @ step
        if length < _CONVERGED and eigenvalues.min() > _LEAST_CURVATURE:
            return Normal(mode=mode, root=root)
    return None


def _derivatives(log_density: LogDensity, point: Array, root: Array) -> tuple[Array, Array] | None:
    """The gradient and minus the Hessian, along the columns of `root`."""
    size = len(point)
    steps = _DIFFERENCE * root.T
    first, second = np.triu_indices(size, 1)
    offsets = np.vstack([np.zeros(size), steps, -steps, steps[first] + steps[second]])
    heights = log_density(point + offsets)
    if not np.isfinite(heights).all():
        return None
    forward, backward, crossed = np.split(heights[1:] - heights[0], [size, 2 * size])
    hessian = np.diag(forward + backward)
    hessian[first, second] = hessian[second, first] = crossed - forward[first] - forward[second]
    return (forward - backward) / (2 * _DIFFERENCE), -hessian / _DIFFERENCE**2


class Transport:
    def __init__(self, fit: Fit, prior: Prior, losses_at: Callable[[Values], Spans]) -> None:
        self._fit = fit
        self._prior = prior
        self._losses_at = losses_at
        self._sources: dict[int, tuple[Sample, Array, Array]] = {}
        self._all_rows = np.ones(len(fit.rows))

    @cached_property
    def _is_logged(self) -> Array:
        positive = positive_entries(self._prior, self._fit.sample.values)
        return np.concatenate(list(positive.values()))

    def _points(self, values: Values) -> Array:
        points = np.hstack([x.reshape(len(x), -1) for x in named(values).values()]).astype(float)
        points[:, self._is_logged] = np.log(points[:, self._is_logged])
        return points

    def _values(self, points: Array) -> Values:
        entries = points.copy()
        entries[:, self._is_logged] = np.exp(points[:, self._is_logged])
        values = {}
        for name, example in named(self._fit.values).items():
            own, entries = np.split(entries, [example[0].size], axis=1)
            values[name] = np.ascontiguousarray(own).reshape(len(points), *example.shape[1:])
        return values if isinstance(self._fit.values, dict) else values["theta"]

    @np.errstate(all="ignore")
    def _log_density(self, factors: Array, points: Array) -> Array:
        log_prior = _log_prior(self._prior, self._values(points), len(points))
        log_density = log_prior + points[:, self._is_logged].sum(axis=1)
        inside = np.isfinite(log_density)
        if inside.any():  # A user's loss need not be defined where the prior is 0.
            losses = self._losses_at(self._values(points[inside]))
            log_density[inside] -= self._fit.rate * total_loss(losses, factors, inside.sum())
        return np.where(np.isfinite(log_density), log_density, -np.inf)

    @cached_property
    def _origin(self) -> Normal | None:
        sample = self._fit.sample
        points = self._points(sample.values)
        covariance = np.atleast_2d(np.cov(points.T, aweights=sample.weights, ddof=0))
        sds = np.sqrt(np.diag(covariance))
        if not sds.all():
            return None
        eigenvalues, axes = np.linalg.eigh(covariance / np.outer(sds, sds))
        if eigenvalues.min() < _LEAST_VARIANCE:
            return None
        moments = Normal(sample.weights @ points, sds[:, None] * axes * np.sqrt(eigenvalues))
        return laplace(partial(self._log_density, self._all_rows), moments)

    def _source(self, size: int, origin: Normal) -> tuple[Sample, Array, Array]:
        """So many draws, their standardised points, and their log density."""
        if size not in self._sources:
            sample = self._fit.thinned(size)
            points = self._points(sample.values)
            scores = np.linalg.solve(origin.root, (points - origin.mode).T).T
            self._sources[size] = sample, scores, self._log_density(self._all_rows, points)
        return self._sources[size]

    def refit(self, factors: Array, size: int) -> Sample | None:
        log_density = partial(self._log_density, factors)
        origin = self._origin
        goal = origin and laplace(log_density, origin)
        if origin is None or goal is None:
            return None
        sample, scores, old_heights = self._source(size, origin)
        # Of all the maps between the two normals, the symmetric one moves the draws least.
        axes, stretches, _ = np.linalg.svd(np.linalg.solve(origin.root, goal.root))
        points = goal.mode + scores @ (axes * stretches @ axes.T) @ origin.root.T
        log_ratios = log_density(points) - old_heights
        if not np.isfinite(log_ratios.max()):
            return None
        weights = tilted(sample.weights, log_ratios)
        if efficiency(sample.weights, weights) < _LEAST_EFFICIENCY:
            return None
        kept = np.flatnonzero(weights)
        values = self._values(points[kept])
        return Sample(
            values=values,
            weights=weights[kept],
            losses=self._losses_at(values),
            factors=factors,
            batches=sample.batches[kept],
        )

    def row_shares(self, columns: Array) -> Array | None:
        """Rows by quantities: each row's share of the curvature along the quantity's direction."""
        origin = self._origin
        if origin is None:
            return None
        sample = self._fit.sample
        scores = np.linalg.solve(origin.root, (self._points(sample.values) - origin.mode).T).T
        root = np.sqrt(sample.weights)[:, None]
        design = np.c_[np.ones(len(scores)), scores]
        slopes = np.linalg.lstsq(root * design, root * columns)[0][1:]
        steps = _DIFFERENCE * (origin.root @ slopes / (np.linalg.norm(slopes, axis=0) + 1e-300)).T
        points = origin.mode + np.vstack([np.zeros(len(origin.mode)), steps, -steps])
        losses = self._losses_at(self._values(points))(0, len(self._all_rows))
        centre, forward, backward = np.split(losses, [1, 1 + len(steps)], axis=1)
        return self._fit.rate * (forward + backward - 2 * centre) / _DIFFERENCE**2
