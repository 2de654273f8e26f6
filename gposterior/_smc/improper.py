"""Signs that a target with a flat prior has no finite mass, from points that have explored it."""

import numpy as np

from gposterior._core.types import Array
from gposterior._smc.marginal import Marginal, slopes_of
from gposterior._smc.target import Target

_BATCHES = 16
_BEYOND = (2.0, 4.0)
_LEAST_FALL = 0.5
"""In the log mass between those two log scales. The slowest proper tail, 1/s², falls by 2."""
_SPARE_EFFECTS = 10
"""Each flat location can absorb one effect. With so many more, a scale's tail falls steeply."""


@np.errstate(all="ignore")
def is_improper(points: Array, target: Target, flat: Array) -> bool:
    """Neighbouring rows may be related."""
    widths = points.std(axis=0) * ~target.discrete
    heights, slopes = slopes_of(target, points, widths)
    is_inside = heights > -np.inf
    if _has_flat_direction(points[is_inside][:, flat], slopes[is_inside][:, flat]):
        return True
    surface = Marginal(target, np.median(points, axis=0))
    centred = surface.centred(points)
    effects = (surface.links[len(surface.children) :] != 0).sum(axis=0)
    scales = np.flatnonzero(flat & (effects > 0) & (effects < flat.sum() + _SPARE_EFFECTS))
    return any(_has_flat_tail(surface, centred, x) for x in scales.tolist())


def _has_flat_direction(points: Array, slopes: Array) -> bool:
    """Whether the density fails to fall along some combination of the coordinates.

    A proper density has no direction in which the gradient is always zero, and has
    Cov(x, gradient) = -1 along every axis. A funnel's neck makes that covariance very noisy, so it
    counts only where it is clearly higher.
    """
    terms = (points - points.mean(axis=0)) * slopes
    lengths = np.linalg.norm(slopes, axis=0)
    if len(terms) < _BATCHES or not (np.isfinite(terms).all() and (lengths > 0).all()):
        return True
    if np.linalg.svd(slopes / lengths, compute_uv=False).min() < 1e-7:
        return True
    batches = np.array([x.mean(axis=0) for x in np.array_split(terms, _BATCHES)])
    virial, error = batches.mean(axis=0), batches.std(axis=0, ddof=1) / _BATCHES**0.5
    is_level = (virial > -0.1) & (virial - 5 * error > -1)
    return bool(is_level.any() and np.median(virial) > -0.3)


def _has_flat_tail(surface: Marginal, points: Array, scale: int) -> bool:
    """Whether the marginal density of a hierarchy's log scale fails to fall beyond the points.

    Particles cannot show that: they drift up such a tail so slowly that they seem to have settled.
    """
    is_free = ~surface.target.discrete
    is_free[scale] = False
    log_masses = []
    for shift in _BEYOND:
        point = np.median(points, axis=0, keepdims=True)
        point[0, scale] += shift
        widths = surface.widths(point, points.std(axis=0, keepdims=True) * is_free + ~is_free)
        log_masses.append(_laplace(surface, point, widths * is_free))
    return bool(log_masses[0] - log_masses[1] < _LEAST_FALL)


def _laplace(surface: Marginal, point: Array, widths: Array) -> float:
    """The log mass about a point, up to a constant, in the coordinates that have a width."""
    is_free = widths[0] > 0
    steps = 1e-2 * np.diag(widths[0])[is_free]
    heights, slopes = surface.joint(np.vstack([point, point + steps]), widths)
    bends = ((slopes[0] - slopes[1:]) * widths)[:, is_free]
    return float(heights[0] + np.log(widths[0, is_free]).sum() - np.linalg.slogdet(bends)[1] / 2)
