"""All that is particular to a flat prior. No other file of the sampler reads `TargetFamily.flat`.

A flat prior changes three things:

- It cannot be sampled, so there is nothing to temper from. An optimiser finds the posterior's peak,
  and the first rung starts there.
- It has no total mass, so the first rung's constant only sets the scale of the others.
- A posterior may have no finite mass either, so points that have explored it are checked for that.

The functions that take a family do nothing if its prior is proper, so callers need not ask.
"""

import numpy as np

from gposterior._core.types import Array
from gposterior._smc.evidence import Estimate
from gposterior._smc.modes.ascent import Peaks, ascend
from gposterior._smc.modes.base import MODE_DF
from gposterior._smc.modes.marginal import Marginal, slopes_of
from gposterior._smc.proposals.affine import Affine, fit_stencil
from gposterior._smc.proposals.base import centre_and_scale
from gposterior._smc.target import Target, TargetFamily

OPTIMISER_STARTS = 3
CHECKED_POINTS = 200
"""Without gradients, so many points show the width of a peak, or whether its mass is finite."""
_ASCENT_ROUNDS = 40
_ASCENT_TOLERANCE = 1e-3

_BATCHES = 16
"""Of neighbouring points, whose means give a standard error."""
_SINGULAR = 1e-7
"""A singular value of the normalised gradients that is only rounding error."""
_TAIL_SHIFTS = (2.0, 4.0)
_LEAST_FALL = 0.5
"""In the log mass between those two log scales. The slowest proper tail, 1/s², falls by 2."""
_SPARE_EFFECTS = 10
"""Each flat location can absorb one effect. With so many more, a scale's tail falls steeply."""


class ImproperTarget(ValueError):
    """Under a flat prior, the particles found no finite mass to settle on."""


def is_prior_a_target(family: TargetFamily) -> bool:
    """Whether the prior can be sampled, and so tempered from."""
    return not family.flat.any()


def warmup_starts(
    family: TargetFamily, target: Target, draws: Array, rng: np.random.Generator
) -> Array:
    """The forward draws, or under a flat prior a point near the peak that each of them leads to."""
    if not family.flat.any():
        return draws
    surface, peaks = _distant_peaks(target, draws)
    return surface.restored(peaks.scattered(rng))


def first_constant(family: TargetFamily, log_z: Estimate, size: int) -> Estimate:
    """Under a flat prior the first rung's constant only sets the scale, so any value will do."""
    if not family.flat.any():
        return log_z
    return Estimate(log_z.value, min(log_z.variance, 1 / size))


def require_proper(family: TargetFamily, target: Target, points: Array, is_settled: bool) -> None:
    """Under a flat prior, refuse points that have not settled or that show an infinite mass."""
    if not family.flat.any():
        return
    if not is_settled or _is_improper(points, target, family.flat):
        raise ImproperTarget


def laplace_proposal(target: Target, starts: Array, rng: np.random.Generator) -> Affine | None:
    """A Student t at the highest peak that an optimiser finds from the starts."""
    if not len(starts):
        return None
    surface, peaks = _distant_peaks(target, starts)
    if not peaks.arrived.any():
        return None
    ends = surface.restored(peaks.points)
    highest = int(np.where(peaks.arrived, target.log_density(ends), -np.inf).argmax())
    peak = ends[highest]
    nearby = surface.restored(peaks.at([highest] * CHECKED_POINTS).scattered(rng))
    _, widths = centre_and_scale(nearby)
    widths = np.where(target.discrete, 1, widths)
    if not len(surface.children):  # The curvature of a hierarchy's joint density misleads.
        stencil = Affine.upright(peak, widths / 4, MODE_DF)
        if normal := fit_stencil(target.log_density, peak, stencil):
            return Affine(mean=peak, root=normal.root, inverse=normal.inverse, df=MODE_DF)
    return Affine.upright(peak, widths, MODE_DF)


@np.errstate(all="ignore")
def _distant_peaks(target: Target, points: Array) -> tuple[Marginal, Peaks]:
    """A flat prior gives no hint of the units, so the peak may be orders of magnitude away."""
    surface = Marginal(target, np.median(points, axis=0))
    widths = 1.0 - target.discrete
    peaks = ascend(surface, surface.centred(points), widths, _ASCENT_ROUNDS, _ASCENT_TOLERANCE)
    return surface, peaks


@np.errstate(all="ignore")
def _is_improper(points: Array, target: Target, flat: Array) -> bool:
    """Whether the points show a sign of infinite mass. Neighbouring rows may be related."""
    widths = points.std(axis=0) * ~target.discrete
    heights, slopes = slopes_of(target, points, widths)
    is_inside = heights > -np.inf
    if _has_flat_direction(points[is_inside][:, flat], slopes[is_inside][:, flat]):
        return True
    surface = Marginal(target, np.median(points, axis=0))
    centred = surface.centred(points)
    effects = surface.effects_scaled()
    doubtful_scales = np.flatnonzero(flat & (effects > 0) & (effects < flat.sum() + _SPARE_EFFECTS))
    return any(_has_flat_tail(surface, centred, scale) for scale in doubtful_scales.tolist())


def _has_flat_direction(points: Array, slopes: Array) -> bool:
    """Whether the density fails to fall along some combination of the coordinates.

    A proper density has no direction in which the gradient is always zero, and has
    Cov(x, gradient) = -1 along every axis. A funnel's neck makes that covariance very noisy, so it
    counts only where it is clearly higher.
    """
    products = (points - points.mean(axis=0)) * slopes
    lengths = np.linalg.norm(slopes, axis=0)
    if len(products) < _BATCHES or not (np.isfinite(products).all() and (lengths > 0).all()):
        return True
    if np.linalg.svd(slopes / lengths, compute_uv=False).min() < _SINGULAR:
        return True
    batch_means = np.array([batch.mean(axis=0) for batch in np.array_split(products, _BATCHES)])
    covariances = batch_means.mean(axis=0)
    errors = batch_means.std(axis=0, ddof=1) / _BATCHES**0.5
    is_near_zero = covariances > -0.1
    is_clearly_too_high = covariances - 5 * errors > -1
    are_most_too_high = np.median(covariances) > -0.3
    return bool((is_near_zero & is_clearly_too_high).any() and are_most_too_high)


def _has_flat_tail(surface: Marginal, points: Array, scale: int) -> bool:
    """Whether the marginal density of a hierarchy's log scale fails to fall beyond the points.

    Particles cannot show that: they drift up such a tail so slowly that they seem to have settled.
    """
    is_free = ~surface.target.discrete
    is_free[scale] = False
    rough_widths = points.std(axis=0, keepdims=True) * is_free + ~is_free  # 1 where not free
    log_masses = []
    for shift in _TAIL_SHIFTS:
        point = np.median(points, axis=0, keepdims=True)
        point[0, scale] += shift
        widths = surface.widths(point, rough_widths)
        log_masses.append(_laplace_log_mass(surface, point, widths * is_free))
    return bool(log_masses[0] - log_masses[1] < _LEAST_FALL)


def _laplace_log_mass(surface: Marginal, point: Array, widths: Array) -> float:
    """The log mass about a point, up to a constant, in the coordinates that have a width."""
    is_free = widths[0] > 0
    steps = 1e-2 * np.diag(widths[0])[is_free]
    heights, slopes = surface.joint(np.vstack([point, point + steps]), widths)
    precision = ((slopes[0] - slopes[1:]) * widths)[:, is_free]  # In those widths, times the step
    log_determinant = np.linalg.slogdet(precision).logabsdet
    return float(heights[0] + np.log(widths[0, is_free]).sum() - log_determinant / 2)
