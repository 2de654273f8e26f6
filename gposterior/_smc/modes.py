"""A search for modes that tempering would skip.

A mode that is narrow and far takes over from a wide one all at once, as in a first-order phase
transition. No rung holds both, and every ladder agrees on the wrong answer. An optimiser is not
held back by volume, so it finds such modes, and Laplace's approximation says whether they matter.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from gposterior._core.types import Array
from gposterior._smc.proposals.affine import Affine, fit_stencil
from gposterior._smc.proposals.base import centre_and_scale, squared_lengths
from gposterior._smc.settings import Settings
from gposterior._smc.target import Energy, TargetFamily, energy_of

LogDensity = Callable[[Array], Array]
_STRIDES = 4.0 ** np.arange(-4, 4)
_ALONG_LINES = np.linspace(0, 1, 9)
_ACROSS = 2.0 ** np.arange(0.5, 5, 0.5)
SHARPER = 1000.0
"""Under a loss that counts so much more, the optimiser goes where the data alone would have it."""
_PRIOR_DEPTH = 2000.0
_ITERATIONS = 60
TAILS = 6.0
"""The degrees of freedom of a mode's proposal."""


@np.errstate(all="ignore")
def seeds(
    family: TargetFamily,
    energy: Energy,
    settings: Settings,
    rng: np.random.Generator,
    hints: Array | None = None,
) -> list[Affine]:
    """Proposals at the modes that matter. None if there is one mode, which tempering will find.

    `hints` are more points to climb from.
    """
    draws = family.draw(settings.mode_lines, rng)
    draws = draws[np.isfinite(draws).all(axis=1)]
    log_prior = family.evaluate(draws, ())[0]
    if (log_prior > -np.inf).sum() < 2 * settings.mode_starts or family.discrete.all():
        return []
    draws, least = (
        draws[log_prior > -np.inf],
        np.median(log_prior[log_prior > -np.inf]) - _PRIOR_DEPTH,
    )

    def log_density(points: Array, rate: float = 1.0) -> Array:
        try:
            found, terms = family.evaluate(points, energy, least)
        except (ValueError, ArithmeticError):  # A loss need not work where no rung would go.
            return np.full(len(points), -np.inf)
        return np.nan_to_num(
            found - rate * energy_of(energy, terms, len(points)), nan=-np.inf, neginf=-np.inf
        )

    draws[:, family.discrete] = np.floor(draws[:, family.discrete]) + 0.5
    centre, scale = centre_and_scale(draws)
    scale = np.where(family.discrete, 0, scale)
    starts = _best_of_each_kind(draws, log_density(draws), family.discrete, settings.mode_starts)
    fitted = maximise(partial(log_density, rate=SHARPER), starts[::2], scale, _ITERATIONS // 2)[0]
    starts = np.vstack([starts, fitted] if hints is None else [starts, fitted, hints])
    peaks, heights, roots = maximise(log_density, starts, scale, _ITERATIONS)
    best = peaks[heights.argmax()]
    # In many dimensions no draw falls across the prior from the peak, where it may have a twin.
    mirrored = np.where(family.discrete, best, best + _ACROSS[:, None] * (centre - best))
    others = _other_basins(log_density, np.vstack([draws, mirrored]), best, family, settings)
    if len(others):
        more = maximise(log_density, others, scale, _ITERATIONS)
        peaks, heights, roots = map(np.concatenate, zip((peaks, heights, roots), more, strict=True))
    modes = _distinct(log_density, peaks, heights, roots, family.discrete)
    log_masses = np.array([height - mode.log_jacobian for mode, height in modes])
    if len(modes) < 2:
        return []
    return [
        x
        for (x, _), m in zip(modes, log_masses, strict=True)
        if m > log_masses.max() - settings.negligible_mode
    ]


def _best_of_each_kind(points: Array, heights: Array, discrete: Array, size: int) -> Array:
    """The highest points. Discrete values cannot be climbed, so each gets its turn first."""
    order = np.argsort(-heights)
    first = np.sort(np.unique(points[order][:, discrete], axis=0, return_index=True)[1])
    return points[order[list(dict.fromkeys([*first[:size], *range(min(size, len(order)))]))[:size]]]


def maximise(
    log_density: LogDensity, points: Array, scale: Array, iterations: int
) -> tuple[Array, Array, Array]:
    """BFGS from all the points at once, by central differences. A scale of 0 holds a coordinate.

    Returns the ends, the log densities there, and their scales, which are NaN short of a peak.
    """
    (size, d), points = points.shape, points.copy()
    heights, slopes, steps = log_density(points), np.zeros((size, d)), np.zeros((size, d))
    covariances = np.tile(np.diag(scale**2), (size, 1, 1))
    widths, active, arrived = np.tile(scale, (size, 1)), heights > -np.inf, np.zeros(size, bool)
    for iteration in range(iterations):
        if not len(at := np.flatnonzero(active)):
            break
        new, bends = _differences(log_density, points[at], heights[at], 1e-3 * widths[at])
        widths[at] = np.where(bends > 0, np.minimum(bends**-0.5, 100 * widths[at]), widths[at])
        updated, is_convex = _bfgs(covariances[at], steps[at], slopes[at] - new)
        diagonal = widths[at, :, None] ** 2 * np.eye(d)
        covariances[at] = np.where((is_convex & (iteration > 0))[:, None, None], updated, diagonal)
        directions = np.einsum("ijk,ik->ij", covariances[at], new)
        trials = points[at, None] + _STRIDES[:, None] * directions[:, None]
        found = log_density(trials.reshape(-1, d)).reshape(len(at), -1)
        best, gains = (
            trials[np.arange(len(at)), found.argmax(axis=1)],
            found.max(axis=1) - heights[at],
        )
        slopes[at], steps[at] = new, np.where(gains[:, None] > 0, best - points[at], 0)
        points[at], heights[at] = points[at] + steps[at], heights[at] + np.maximum(gains, 0)
        arrived[at] = (gains < 1e-3) & (np.sum((new * widths[at]) ** 2, axis=1) < 0.1)
        active[at] = ~arrived[at] & ((gains > 0) | is_convex)
    return points, heights, np.where(arrived[:, None], widths, np.nan)


def _differences(
    log_density: LogDensity, points: Array, heights: Array, h: Array
) -> tuple[Array, Array]:
    """The gradient, and minus the diagonal of the Hessian."""
    size, d = points.shape
    shifts = h[:, :, None] * np.eye(d)
    around = np.stack([points[:, None] + shifts, points[:, None] - shifts])
    up, down = log_density(around.reshape(-1, d)).reshape(2, size, d)
    valid = np.isfinite(up + down) & (h > 0)
    return np.where(valid, (up - down) / (2 * h), 0), np.where(
        valid, (2 * heights[:, None] - up - down) / h**2, 0
    )


def _bfgs(covariances: Array, steps: Array, changes: Array) -> tuple[Array, Array]:
    product = np.sum(steps * changes, axis=1)[:, None, None]
    across = np.eye(steps.shape[1]) - steps[:, :, None] * changes[:, None] / product
    updated = across @ covariances @ across.mT + steps[:, :, None] * steps[:, None] / product
    return updated, product[:, 0, 0] > 0


def _other_basins(
    log_density: LogDensity, draws: Array, peak: Array, family: TargetFamily, settings: Settings
) -> Array:
    """Points on the lines from draws to the peak, beyond which the density dips before it rises."""
    lines = draws[:, None] + _ALONG_LINES[:, None] * ((peak - draws) * ~family.discrete)[:, None]
    heights = log_density(lines.reshape(-1, len(peak))).reshape(len(draws), -1)
    dips = heights[:, :-1] > heights[:, 1:] + 1
    return _best_of_each_kind(
        lines[:, :-1][dips], heights[:, :-1][dips], family.discrete, settings.mode_starts
    )


def _distinct(
    log_density: LogDensity, peaks: Array, heights: Array, widths: Array, discrete: Array
) -> list[tuple[Affine, float]]:
    """Laplace's approximation at each peak that is not within an earlier one's, and its height."""
    modes: list[tuple[Affine, float]] = []
    for k in np.argsort(-heights):
        peak = peaks[k]
        known = any(squared_lengths(x.whiten(peak[None])[0])[0] < 2 for x, _ in modes)
        if known or not np.isfinite(widths[k]).all():
            continue

        def smoothed(points: Array, peak: Array = peak) -> Array:
            # A discrete coordinate is uniform on its unit interval, whose variance is 1/12.
            within = (points - peak)[:, discrete]
            return log_density(np.where(discrete, peak, points)) - 6 * squared_lengths(within)

        stencil = Affine.upright(peak, np.where(discrete, 1, widths[k]) / 4, TAILS)
        if mode := fit_stencil(smoothed, peak, stencil):
            modes.append((Affine(peak, mode.root, mode.inverse, TAILS), heights[k]))
    return modes
