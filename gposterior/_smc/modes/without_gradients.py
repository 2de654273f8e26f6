"""The search for modes of a target that has no gradients, in few dimensions.

An optimiser climbs from the best prior draws. Then it climbs from wherever a straight line to the
highest peak crosses another basin, and again from those of these points that no peak so far
accounts for. Each distinct peak gets Laplace's approximation as a proposal.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array
from gposterior._smc.modes.base import MODE_DF, SHARPER
from gposterior._smc.modes.bfgs import Maxima, maximise
from gposterior._smc.proposals.affine import Affine, fit_stencil
from gposterior._smc.proposals.base import centre_and_scale, squared_lengths
from gposterior._smc.settings import Settings
from gposterior._smc.target import Energy, LogDensity, TargetFamily, energy_of

_ALONG_LINES = np.linspace(0, 1, 9)
_ACROSS = 2.0 ** np.arange(0.5, 5, 0.5)
"""Multiples of the way from a peak to the prior's centre."""
_DIP = 1
"""A fall of so much in the log density, on the way to a peak, shows another basin."""
_SAME_MODE = 2
"""A peak within this squared Mahalanobis distance of a higher one is the same."""
_PRIOR_DEPTH = 2000.0
"""So far below the median log prior, the loss is not evaluated."""
_ITERATIONS = 60
_MOST_SEARCHES = 3
"""For other basins. A search that finds no new mode is the last."""


class _LaplaceMode(NamedTuple):
    proposal: Affine
    log_mass: float


class _Crossings(NamedTuple):
    """Points that lie in other basins than a peak's, with their log densities."""

    points: Array
    heights: Array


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
    discrete = family.discrete
    draws = family.draw(settings.mode_lines, rng)
    draws = draws[np.isfinite(draws).all(axis=1)]
    log_prior, _ = family.evaluate(draws, ())
    has_density = log_prior > -np.inf
    if has_density.sum() < 2 * settings.mode_starts or discrete.all():
        return []
    draws = draws[has_density]
    draws[:, discrete] = np.floor(draws[:, discrete]) + 0.5
    least_log_prior = np.median(log_prior[has_density]) - _PRIOR_DEPTH
    log_density = partial(_log_density, family, energy, least_log_prior)
    centre, scale = centre_and_scale(draws)
    scale = np.where(discrete, 0, scale)

    best_draws = _highest(draws, log_density(draws), discrete, settings.mode_starts)
    sharper = partial(log_density, rate=SHARPER)
    starts = [best_draws, maximise(sharper, best_draws[::2], scale, _ITERATIONS // 2).points]
    if hints is not None:
        starts.append(hints)
    maxima = maximise(log_density, np.vstack(starts), scale, _ITERATIONS)

    peak = maxima.points[maxima.heights.argmax()]
    # In many dimensions no draw falls across the prior from the peak, where it may have a twin.
    mirrored = np.where(discrete, peak, peak + _ACROSS[:, None] * (centre - peak))
    line_starts = np.vstack([draws, mirrored])
    crossings = _crossings(log_density, line_starts, peak, discrete)

    known = 1
    for search in range(_MOST_SEARCHES):
        if len(crossings.points):
            elsewhere = _highest(
                crossings.points, crossings.heights, discrete, settings.mode_starts
            )
            maxima = maxima.joined(maximise(log_density, elsewhere, scale, _ITERATIONS))
        modes = _distinct_modes(log_density, maxima, discrete)
        if len(modes) <= known or search == _MOST_SEARCHES - 1:
            break
        known = len(modes)
        # The highest crossings may all have been in one basin.
        for mode in modes:
            crossings = _cut_off_from(log_density, crossings, mode.proposal.mean, discrete)
    if len(modes) < 2:
        return []
    least_log_mass = np.max([mode.log_mass for mode in modes]) - settings.negligible_mode
    return [mode.proposal for mode in modes if mode.log_mass > least_log_mass]


def _log_density(
    family: TargetFamily, energy: Energy, least_log_prior: float, points: Array, rate: float = 1.0
) -> Array:
    """It is -∞ wherever the loss fails, since a loss need not work where no rung would go."""
    try:
        log_prior, terms = family.evaluate(points, energy, least_log_prior)
    except (ValueError, ArithmeticError):
        return np.full(len(points), -np.inf)
    log_targets = log_prior - rate * energy_of(energy, terms, len(points))
    return np.nan_to_num(log_targets, nan=-np.inf, neginf=-np.inf)


def _highest(points: Array, heights: Array, discrete: Array, size: int) -> Array:
    """The highest points. Discrete values cannot be climbed, so the best at each comes first."""
    ranked = points[np.argsort(-heights)]
    _, best_of_each = np.unique(ranked[:, discrete], axis=0, return_index=True)
    best_of_all = range(min(size, len(ranked)))
    ranks = list(dict.fromkeys([*np.sort(best_of_each)[:size], *best_of_all]))
    return ranked[ranks[:size]]


def _lines(
    log_density: LogDensity, starts: Array, peak: Array, discrete: Array
) -> tuple[Array, Array, Array]:
    """Points on the line from each start to the peak, their heights, and whether a dip follows."""
    directions = (peak - starts) * ~discrete
    lines = starts[:, None] + _ALONG_LINES[:, None] * directions[:, None]
    heights = log_density(lines.reshape(-1, len(peak))).reshape(len(starts), -1)
    return lines[:, :-1], heights[:, :-1], heights[:, :-1] > heights[:, 1:] + _DIP


def _crossings(log_density: LogDensity, starts: Array, peak: Array, discrete: Array) -> _Crossings:
    """The points on the way to the peak that lie in other basins."""
    points, heights, is_before_dip = _lines(log_density, starts, peak, discrete)
    return _Crossings(points=points[is_before_dip], heights=heights[is_before_dip])


def _cut_off_from(
    log_density: LogDensity, crossings: _Crossings, peak: Array, discrete: Array
) -> _Crossings:
    """Those of the crossings from which the way to the peak has a dip."""
    if not len(crossings.points):
        return crossings
    _, _, is_before_dip = _lines(log_density, crossings.points, peak, discrete)
    has_dip = is_before_dip.any(axis=1)
    return _Crossings(points=crossings.points[has_dip], heights=crossings.heights[has_dip])


def _distinct_modes(log_density: LogDensity, maxima: Maxima, discrete: Array) -> list[_LaplaceMode]:
    """Laplace's approximation at each peak that is not within a higher one's."""
    modes: list[_LaplaceMode] = []
    for index in np.argsort(-maxima.heights):
        peak = maxima.points[index]
        widths = maxima.widths[index]
        if any(_is_within(mode.proposal, peak) for mode in modes) or not np.isfinite(widths).all():
            continue
        if proposal := _laplace(log_density, peak, widths, discrete):
            modes.append(_LaplaceMode(proposal, maxima.heights[index] - proposal.log_jacobian))
    return modes


def _is_within(proposal: Affine, point: Array) -> bool:
    white, _ = proposal.whiten(point[None])
    return squared_lengths(white)[0] < _SAME_MODE


def _laplace(log_density: LogDensity, peak: Array, widths: Array, discrete: Array) -> Affine | None:
    def smoothed(points: Array) -> Array:
        # A discrete coordinate is uniform on its unit interval, whose variance is 1/12.
        offsets = (points - peak)[:, discrete]
        return log_density(np.where(discrete, peak, points)) - 6 * squared_lengths(offsets)

    stencil = Affine.upright(peak, np.where(discrete, 1, widths) / 4, MODE_DF)
    normal = fit_stencil(smoothed, peak, stencil)
    if normal is None:
        return None
    return Affine(mean=peak, root=normal.root, inverse=normal.inverse, df=MODE_DF)
