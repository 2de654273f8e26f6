"""A proposal that is normal given one coordinate, fitted to the log density alone.

That coordinate is a *pivot*, such as the log of a regression's noise, which sets how tightly the
data hold the others. The funnel that it makes need not lie along the coordinates, and its neck
has too few particles to be fitted to. So, as in INLA (Rue, Martino and Chopin 2009), Laplace's
approximation is taken at a range of the pivot's values, which also gives the pivot's marginal.

Where the precision is A + f(pivot) B, one set of axes makes it diagonal at every value. Two whole
Hessians then find those axes, and each further value costs only a few points for each dimension.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from gposterior._core.types import Array
from gposterior._smc.proposals.affine import CURVATURE_DF, Affine, fit_stencil
from gposterior._smc.proposals.base import Transport
from gposterior._smc.target import LogDensity

_PROBES = 3
"""The directions whose curvature shows which coordinate is a pivot."""
_LEAST_LOG_CHANGE = 0.7
"""Of that curvature across two of the pivot's sds, times the root of the number of coordinates.
With less, one normal fits all the levels."""
_LEVELS = np.linspace(-6, 6, 17)
"""The values of the pivot, in its sds."""
_FEWEST_LEVELS = 4
_NEWTON_STEPS = 2
_FINE_LEVELS = 400
_SCORES = np.array([-8, *np.linspace(-3.5, 3.5, 15), 8])
"""The standard coordinates that the pivot's quantiles are mapped to."""
_TAIL_WIDENING = 2.0


class _Slices(NamedTuple):
    """The normal of the other coordinates along some axes, at each level of the pivot."""

    levels: Array
    means: Array
    log_sds: Array
    log_masses: Array


def _interpolated(x: Array, knots: Array, values: Array) -> tuple[Array, Array]:
    """A broken line that goes on past its ends, and its slope. `values` has a row for each knot."""
    piece = np.clip(np.searchsorted(knots, x) - 1, 0, len(knots) - 2)
    slopes = (np.diff(values.T) / np.diff(knots))[..., piece]
    return (values.T[..., piece] + slopes * (x - knots[piece])).T, slopes.T


class Conditional(Transport):
    def __init__(self, pivot: int, axes: Affine, slices: _Slices) -> None:
        self.pivot = pivot
        self.axes = axes
        self.slices = slices
        self.quantiles = _quantiles(slices)
        self.dimensions = axes.dimensions + 1
        self.df = CURVATURE_DF * self.dimensions

    def _means_and_log_sds(self, level: Array) -> tuple[Array, Array]:
        levels, means, log_sds, _ = self.slices
        level = np.clip(level, levels[0], levels[-1])
        return _interpolated(level, levels, means)[0], _interpolated(level, levels, log_sds)[0]

    def whiten(self, points: Array) -> tuple[Array, Array]:
        level = points[:, self.pivot]
        score, slope = _interpolated(level, self.quantiles, _SCORES)
        along_axes, log_jacobian = self.axes.whiten(np.delete(points, self.pivot, axis=1))
        means, log_sds = self._means_and_log_sds(level)
        white = np.column_stack([score, (along_axes - means) * np.exp(-log_sds)])
        return white, log_jacobian + np.log(slope) - log_sds.sum(axis=1)

    def restore(self, white: Array) -> Array:
        level, _ = _interpolated(white[:, 0], _SCORES, self.quantiles)
        means, log_sds = self._means_and_log_sds(level)
        others = self.axes.restore(means + np.exp(log_sds) * white[:, 1:])
        return np.insert(others, self.pivot, level, axis=1)


def _quantiles(slices: _Slices) -> Array:
    """Of the pivot's marginal, at `_SCORES`. The outermost are put further out, to be safe."""
    fine = np.linspace(slices.levels[0], slices.levels[-1], _FINE_LEVELS)
    log_masses = scipy.interpolate.pchip_interpolate(slices.levels, slices.log_masses, fine)
    masses = np.exp(log_masses - log_masses.max())
    below = (np.cumsum(masses) - masses / 2) / masses.sum()
    inner = np.interp(special.ndtr(_SCORES[1:-1]), below, fine)
    slopes = np.diff(inner) / np.diff(_SCORES[1:-1])
    reach = _TAIL_WIDENING * (_SCORES[-1] - _SCORES[-2])
    return np.array([inner[0] - reach * slopes[0], *inner, inner[-1] + reach * slopes[-1]])


def _differences(log_target: LogDensity, centres: Array, steps: Array) -> tuple[Array, ...]:
    """The heights at some centres, and the slopes and curvatures along each one's own steps."""
    count, directions, dimensions = steps.shape
    offsets = np.concatenate([np.zeros((count, 1, dimensions)), steps, -steps], axis=1)
    heights = log_target((centres[:, None] + offsets).reshape(-1, dimensions)).reshape(count, -1)
    middle, up, down = np.split(heights, [1, 1 + directions], axis=1)
    return middle[:, 0], (up - down) / 2, 2 * middle - up - down


def find_pivot(log_target: LogDensity, rough: Affine, rng: np.random.Generator) -> int | None:
    """The coordinate that changes the curvature in the others most, if any does."""
    d = rough.dimensions
    shifts = np.diag(np.linalg.norm(rough.inverse, axis=1) ** -1)  # Sds given the others
    probes = rng.standard_normal((_PROBES, d)) @ rough.root / np.sqrt(d)
    steps = np.tile(probes * (1 - np.eye(d))[:, None], (2, 1, 1))
    _, _, curvatures = _differences(log_target, rough.mean + np.vstack([shifts, -shifts]), steps)
    above, below = np.split(np.log(curvatures.sum(axis=1)), 2)
    changes = np.nan_to_num(abs(above - below), posinf=0)
    return int(changes.argmax()) if changes.max() * np.sqrt(d) > _LEAST_LOG_CHANGE else None


def fit_conditional(log_target: LogDensity, rough: Affine, pivot: int) -> Conditional | None:
    """`rough` gives the pivot's range, and the lengths of the steps."""

    def at_level(level: float, others: Array) -> Array:
        return log_target(np.insert(others, pivot, level, axis=1))

    levels = rough.mean[pivot] + np.linalg.norm(rough.root[:, pivot]) * _LEVELS
    # Given the pivot, the others have the same precision without its row and column.
    inverse = np.linalg.qr(np.delete(rough.inverse, pivot, axis=0).T, mode="r").T
    given = Affine(np.delete(rough.mean, pivot), np.linalg.inv(inverse), inverse, rough.df)
    low, high = (
        fit_stencil(partial(at_level, level), given.mean, given)
        for level in np.interp([-1, 1], _LEVELS, levels)
    )
    if not (low and high):
        return None
    _, _, rotation = np.linalg.svd(high.root @ low.inverse)
    axes = Affine(low.mean, rotation @ low.root, low.inverse @ rotation.T, low.df)
    slices = _fit_slices(log_target, pivot, axes, levels)
    if len(slices.levels) < _FEWEST_LEVELS:
        return None
    conditional = Conditional(pivot, axes, slices)
    return conditional if (np.diff(conditional.quantiles) > 0).all() else None


def _fit_slices(log_target: LogDensity, pivot: int, axes: Affine, levels: Array) -> _Slices:
    """By Newton's steps along each axis. A level at which the target is not concave is dropped."""
    means, log_sds = np.zeros((2, len(levels), axes.dimensions))
    log_masses = np.zeros(len(levels))
    directions = np.insert(axes.root, pivot, 0, axis=1)
    for _ in range(_NEWTON_STEPS):
        if not len(levels):
            break
        centres = np.insert(axes.restore(means), pivot, levels, axis=1)
        sds = np.exp(log_sds)
        heights, slopes, curvatures = _differences(log_target, centres, sds[..., None] * directions)
        means = means + sds * slopes / curvatures
        log_sds = log_sds - np.log(curvatures) / 2
        log_masses = heights + (slopes**2 / curvatures / 2 + log_sds).sum(axis=1)
        is_concave = np.isfinite(log_masses)
        levels, means, log_sds, log_masses = (
            x[is_concave] for x in (levels, means, log_sds, log_masses)
        )
    return _Slices(levels=levels, means=means, log_sds=log_sds, log_masses=log_masses)
