"""A normal approximation to the posterior of each of many classes, from the compiled gradient.

A quasi-Newton climb comes near the mode. The normal is then matched to the gradient at 2d points
around its centre, which is Gaussian variational inference by a cubature rule. For a normal
posterior that is Laplace's approximation. Unlike Laplace's, it follows the skew of a scale, and
needs no second derivative at the kink of a Laplace prior.

A normal is `centre + root @ z` for a standard z, and `root` is upper triangular. `heights` are log
densities and `slopes` their gradients. Coordinates are those of a `Centring`.
"""

import math
from typing import NamedTuple

import numpy as np

from gposterior._core.lanes import arrays as lanes
from gposterior._core.lanes.gradient import scratch_for
from gposterior._core.lanes.vector import LANES
from gposterior._core.types import Array
from gposterior._core.vectors.simd import internal, kernel
from gposterior._selection.terms.algebra import (
    added,
    column_product,
    cubature_points,
    diagonal,
    dot,
    log_determinant,
    product,
    root_of_inverse,
    row_product,
    update_bfgs,
)
from gposterior._selection.terms.density import (
    Density,
    Workspace,
    height_at,
    heights_at,
    place,
    workspace_for,
)

_MOST_SWEEPS = 20
_MOST_CLIMBING_STEPS = 200
_MOST_BACKTRACKS = 40
_LONGEST_FIRST_STEP = 10.0
_LONGEST_SHIFT = 3.0
"""Both are in sds."""
_FAR_OFF = 1.0
"""The log of the factor by which a sweep corrects an sd, past which its slope means little."""
_LEAST_RELATIVE_SD = 1e-12
_NARROWING = 0.5
"""Of the log sd, on average."""
_UNDAMPED_SWEEPS = 4
"""Full steps may swing about the answer, so later ones are halved."""


class Anchor(NamedTuple):
    """The full model's log posterior to second order, from which every class's fit starts."""

    point: Array
    slope: Array
    curvature: Array
    zero: Array
    """Where the terms are 0, after centring."""


class Tolerance(NamedTuple):
    """A fit is done when a sweep changes it by less."""

    log_sd: float
    squared_shift: float


class Normal(NamedTuple):
    log_evidence: float
    centre: Array
    root: Array


@internal
def _climb(density: Density, own: Workspace, x: Array, root: Array) -> Array:
    """BFGS, as far as a slope that would be usual among the posterior's draws."""
    size = len(x)
    height, slope = height_at(density, own, x)
    white_slope = row_product(slope, root)
    inverse = diagonal(size, 1.0)
    for iteration in range(_MOST_CLIMBING_STEPS + size):
        white_step = column_product(inverse, white_slope)
        rise = dot(white_step, white_slope)
        if not (height > -math.inf and rise > max(1.0, size / 4)):
            break
        step = column_product(root, white_step)
        length = 1.0 if iteration else min(1.0, _LONGEST_FIRST_STEP / math.sqrt(rise))
        for _ in range(_MOST_BACKTRACKS):
            trial = added(x, length, step)
            trial_height, slope = height_at(density, own, trial)
            if trial_height > height + 1e-4 * length * rise:
                break
            length *= 0.3
        else:
            break
        trial_slope = row_product(slope, root)
        update_bfgs(inverse, white_step, length, added(white_slope, -1.0, trial_slope))
        x = trial
        height = trial_height
        white_slope = trial_slope
    return x


@internal
def _sweep(
    density: Density, own: Workspace, centre: Array, root: Array, points: Array
) -> tuple[float, Array, Array]:
    """The mean height, slope and curvature under the normal, in its standard coordinates."""
    size = len(centre)
    weight = 0.5 / size
    pairs = np.empty((2 * size, size))
    for i in range(size):
        step = column_product(root, points[i])
        for j in range(size):
            pairs[2 * i, j] = centre[j] + step[j]
            pairs[2 * i + 1, j] = centre[j] - step[j]
    heights, slopes = heights_at(density, own, pairs)

    mean_height = 0.0
    mean_slope = np.zeros(size)
    falls = np.empty((size, size))
    for i in range(size):
        mean_height += weight * (heights[2 * i] + heights[2 * i + 1])
        for j in range(size):
            mean_slope[j] += weight * (slopes[2 * i, j] + slopes[2 * i + 1, j])
            falls[i, j] = weight * (slopes[2 * i + 1, j] - slopes[2 * i, j])
    return mean_height, row_product(mean_slope, root), product(product(points, falls), root)


@internal
def _start(own: Workspace, anchor: Anchor) -> tuple[Array, Array, Array]:
    """The anchor's point, and the centre and root that would be right if it were exact."""
    size = len(own.free)
    flags = own.is_pinned
    point = np.empty(size)
    slope = np.empty(size)
    curvature = np.empty((size, size))
    for i in range(size):
        row = anchor.curvature[own.free[i]]
        point[i] = anchor.point[own.free[i]]
        slope[i] = anchor.slope[own.free[i]]
        for j in range(len(flags)):
            slope[i] -= flags[j] * row[j] * (anchor.zero[j] - anchor.point[j])
        for j in range(size):
            curvature[i, j] = row[own.free[j]]
    root, _ = root_of_inverse(curvature)
    return point, added(point, 1.0, column_product(root, row_product(slope, root))), root


@kernel
def _is_below_rounding(centre: Array, root: Array) -> bool:
    """So narrow a normal is a single point to floats, and its heights say nothing of its mass."""
    for i in range(len(centre)):  # noqa: SIM110
        if not root[i, i] > _LEAST_RELATIVE_SD * abs(centre[i]):
            return True
    return False


@internal
def _settle(
    density: Density,
    own: Workspace,
    centre: Array,
    root: Array,
    tolerance: Tolerance,
    is_bold: bool,
) -> tuple[Normal, bool]:
    """The normal, and whether it has settled. If not, it is the one with the best lower bound on
    the log evidence, and that is -inf if no finite density was found."""
    size = len(centre)
    points = cubature_points(size)
    log_volume = size * math.log(2 * math.pi) / 2
    longest_shift = _LONGEST_SHIFT if is_bold else 1.0
    best = Normal(-math.inf, centre, root)
    mismatch = math.inf
    shifts = 0
    for _ in range(_MOST_SWEEPS):
        if is_bold and mismatch > _FAR_OFF:
            centre = _climb(density, own, centre, root)
        height, slope, curvature = _sweep(density, own, centre, root, points)
        if height == -math.inf:
            root = product(root, diagonal(size, 0.25))
            continue
        if _is_below_rounding(centre, root):
            break
        lower_bound = height + size / 2 + log_volume + log_determinant(root)
        if lower_bound > best.log_evidence:
            best = Normal(lower_bound, centre, root)

        damping = 1.0 if is_bold and shifts < _UNDAMPED_SWEEPS else 0.5
        for i in range(size):
            height += curvature[i, i] / 2  # From the mean height to that at the centre
            for j in range(size):
                curvature[i, j] = damping * curvature[i, j] + (1 - damping) * (i == j)
        correction, is_definite = root_of_inverse(curvature)
        root = product(root, correction)
        mismatch = 0.0
        for i in range(size):
            mismatch = max(mismatch, abs(math.log(correction[i, i])) / damping)
        if is_bold and mismatch > _FAR_OFF:
            continue
        white_shift = row_product(slope, correction)
        squared_shift = dot(white_shift, white_shift)
        shift = column_product(root, white_shift)
        centre = added(centre, min(damping, longest_shift / math.sqrt(squared_shift)), shift)
        shifts += 1
        is_centred = squared_shift < tolerance.squared_shift * damping**2
        if is_definite and mismatch < tolerance.log_sd and is_centred:
            # After a full step, this is the integral of the quadratic that was found.
            peak = height + squared_shift / 2 + log_volume + log_determinant(root)
            return Normal(peak if damping == 1 else lower_bound, centre, root), True
    return best, False


@internal
def _fit(density: Density, own: Workspace, anchor: Anchor, tolerance: Tolerance) -> Normal:
    """A climb may end in the neck of a funnel, as when the terms can fit every row exactly. So if
    that does not settle, or ends far narrower than it began, short steps are tried as well."""
    point, centre, root = _start(own, anchor)
    size = len(centre)
    height, _ = height_at(density, own, point)
    if not size:
        return Normal(height, centre, root)
    if not height_at(density, own, centre)[0] > height:
        centre = point
    best = Normal(-math.inf, centre, root)
    for is_bold in (True, False):
        normal, has_settled = _settle(density, own, centre, root, tolerance, is_bold)
        if normal.log_evidence > best.log_evidence:
            best = normal
        if has_settled and log_determinant(normal.root) > log_determinant(root) - _NARROWING * size:
            break
        centre = point
    return best


@internal
def _transport(own: Workspace, normal: Normal, points: Array, log_jacobians: Array) -> None:
    draws = np.empty((len(points), len(own.free)))
    white = np.empty(len(own.free))
    for i in range(len(points)):
        for j in range(len(white)):
            white[j] = points[i, own.free[j]]
        step = column_product(normal.root, white)
        for j in range(len(white)):
            draws[i, j] = normal.centre[j] + step[j]
    log_scale = log_determinant(normal.root)
    for first in range(0, len(points), LANES):
        rows = np.arange(first, min(first + LANES, len(points)))
        lanes.scatter_one(log_scale + place(own, draws, rows), log_jacobians, rows)
        lanes.scatter(own.point, points, rows)


@kernel
def fit_and_transport(
    density: Density,
    anchor: Anchor,
    tolerance: Tolerance,
    pinned: Array,
    counts: Array,
    points: Array,
) -> tuple[Array, Array, Normal]:
    """Fit each class, and take so many of the points, in place, from standard draws to its own.

    Returns the log evidences, the points' log Jacobians, and the last class's normal, in its free
    coordinates. It is one kernel, since each caller of `_fit` would compile that again.
    """
    log_evidences = np.empty(len(pinned))
    log_jacobians = np.empty(len(points))
    normal = Normal(-math.inf, np.empty(0), np.zeros((0, 0)))
    first = 0
    scratch = scratch_for(density.code)
    for k in range(len(pinned)):
        own = workspace_for(density, pinned[k], scratch)
        normal = _fit(density, own, anchor, tolerance)
        log_evidences[k] = normal.log_evidence
        last = first + counts[k]
        _transport(own, normal, points[first:last], log_jacobians[first:last])
        first = last
    return log_evidences, log_jacobians, normal
