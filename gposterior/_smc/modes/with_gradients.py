"""The search for modes of a target that has gradients, in any dimension.

An optimiser proposes peaks, and those with no dip between them are taken for one. That is all that
most targets cost. Where several remain, a few particles warm up at each, which shows whether they
are apart and what mass they hold.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array
from gposterior._smc.modes.ascent import Peaks, ascend
from gposterior._smc.modes.base import SHARPER, Modes
from gposterior._smc.modes.marginal import Marginal
from gposterior._smc.moves.base import Start
from gposterior._smc.proposals.base import centre_and_scale
from gposterior._smc.settings import Settings
from gposterior._smc.target import Energy, Target, TargetFamily
from gposterior._smc.warmup import Warmed, warm_up

_DRAWS = 100
_HALVINGS = 4
_ACROSS = 2.0 ** np.arange(-1, 3.1, 0.125)
"""Multiples of the way from a peak to the prior's centre."""
_ROUNDS = 6
_TOLERANCE = 0.5
"""In the log density. A peak need only be near enough for a straight line to show a dip."""
_DIP = 2.0
"""Two peaks are distinct if the log density between them falls so far below both."""
_ALONG_LINES = np.linspace(0, 1, 7)
_FIRST_PEAKS = 3
_BRIEF_PARTICLES = 8
_BRIEF_WINDOWS = (6, 8, 10, 12)
"""So many peaks, particles and trajectories show whether there is more than one mode."""
_WIDER = 8
"""A target with several peaks is searched again, from so many times the starts."""
_APART = 5.0
"""Two samples are of different modes if their means are so many sds apart on the line between."""


class Basin(NamedTuple):
    warmed: Warmed
    log_mass: float
    """Rough, and exact for a normal mode."""


def _target(family: TargetFamily, energy: Energy, rate: float = 1.0) -> Target:
    gradient = family.gradient({term: rate * weight for term, weight in energy.items()})
    assert gradient
    return Target(
        log_density=lambda points: gradient(points)[0],
        discrete=family.discrete,
        gradient=gradient,
        hierarchy=family.hierarchy,
    )


class _PeakFinder:
    """The optimiser for one target, in the units of some draws from its prior."""

    def __init__(self, target: Target, sharper_target: Target, draws: Array) -> None:
        self.median = np.median(draws, axis=0)
        self.surface = Marginal(target, self.median)
        self.sharper = Marginal(sharper_target, self.median)
        _, self.scale = centre_and_scale(self.surface.centred(draws))

    def first_peaks(self, draws: Array, hints: Array) -> Peaks:
        """A few distinct peaks, which are enough to show whether there is more than one."""
        # A draw and its mirror image fall on either side of a symmetry in sign.
        mirrored = 2 * self.median - draws
        peaks = self.peaks(np.vstack([draws, mirrored]), self.surface.centred(hints), _FIRST_PEAKS)
        if len(peaks.points) == 1:
            twins = _across(self.surface, peaks, self.surface.centred(self.median[None]))
            if len(twins):
                return self._climb(np.vstack([peaks.points, twins]), _FIRST_PEAKS)
        return peaks

    def peaks(self, draws: Array, centred_starts: Array, most: int) -> Peaks:
        """Distinct peaks. Every other draw first goes where the data alone would have it."""
        draws = self.surface.centred(draws)
        sharpened = ascend(self.sharper, draws[::2], self.scale, _ROUNDS // 3, _TOLERANCE)
        return self._climb(np.vstack([draws[1::2], sharpened.points, centred_starts]), most)

    def _climb(self, centred_starts: Array, most: int) -> Peaks:
        peaks = ascend(self.surface, centred_starts, self.scale, _ROUNDS, _TOLERANCE)
        return _distinct_peaks(self.surface, peaks, most)


@np.errstate(all="ignore")
def search(family: TargetFamily, energy: Energy, hints: Array, start: Start) -> Modes:
    """`hints` are more points to climb from."""
    settings = start.settings
    target = _target(family, energy)
    draws = _within_reach(family.draw(_DRAWS, start.rng), target)
    if len(draws) < 2 * settings.mode_starts:
        return Modes()
    finder = _PeakFinder(target, _target(family, energy, SHARPER), draws)
    highest = np.argsort(-target.log_density(draws))[: settings.mode_starts]
    peaks = finder.first_peaks(draws[highest], hints)
    if len(peaks.points) < 2:
        return Modes()

    if peaks.arrived.sum() < 2:  # An optimiser can run off to where there is no mass.
        brief = replace(settings, warmup_particles=_BRIEF_PARTICLES, warmup_windows=_BRIEF_WINDOWS)
        basins = _distinct_basins(finder.surface, peaks, start._replace(settings=brief))
        if sum(basin.warmed.is_settled for basin in basins) < 2:
            return _as_seeds(_heavy(basins, settings))

    more_draws = draws[: _WIDER * settings.mode_starts]
    peaks = finder.peaks(more_draws, peaks.points, most=2 * settings.most_modes)
    basins = _distinct_basins(finder.surface, peaks, start)
    heavy = _heavy(basins, settings)
    are_settled = all(warmed.is_settled for warmed in heavy)
    if len(basins) > 1 and len(heavy) <= settings.most_modes and are_settled:
        return Modes(basins=heavy)
    return _as_seeds(heavy)


def _within_reach(draws: Array, target: Target) -> Array:
    """Draws at which the gradient overflows are pulled toward the middle, and else left out."""
    median, _ = centre_and_scale(draws)
    for _ in range(_HALVINGS):
        overflows = target.log_density(draws) == -np.inf
        if not overflows.any():
            return draws
        draws[overflows] = (draws[overflows] + median) / 2
    return draws[target.log_density(draws) > -np.inf]


def _heights_near(surface: Marginal, peak: Peaks, points: Array) -> Array:
    """The marginal log density at the points, with the effects' precisions of one peak."""
    log_precisions = surface.log_precisions(peak.points, peak.widths)
    heights, _ = surface(points, peak.widths, log_precisions)
    return heights


def _across(surface: Marginal, peak: Peaks, centre: Array) -> Array:
    """Where the density peaks again, on the line from a peak through the prior's centre."""
    line = peak.points + _ACROSS[:, None] * (centre - peak.points)
    heights = _heights_near(surface, peak, line)
    is_local_maximum = (heights[1:-1] > heights[:-2]) & (heights[1:-1] > heights[2:])
    return line[1:-1][is_local_maximum]


def _distinct_peaks(surface: Marginal, peaks: Peaks, most: int) -> Peaks:
    """The heaviest true peak, and each next one that a dip parts from all those before it."""
    joint_heights, _ = surface.joint(peaks.points, peaks.widths)
    log_masses = joint_heights + np.log(peaks.widths).sum(axis=1)
    candidates = np.lexsort([-log_masses, ~peaks.arrived])
    candidates = candidates[np.isfinite(log_masses[candidates])]
    distinct: list[int] = []
    while len(candidates) and len(distinct) < most:
        distinct.append(int(candidates[0]))
        peak = peaks.at(distinct[-1:])
        candidates = candidates[1:]
        lines = peak.points + _ALONG_LINES[:, None, None] * (peaks.points[candidates] - peak.points)
        heights = _heights_near(surface, peak, lines.reshape(-1, lines.shape[2]))
        heights = heights.reshape(lines.shape[:2])
        has_dip = heights.min(axis=0) < np.minimum(heights[0], heights[-1]) - _DIP
        candidates = candidates[has_dip]
    return peaks.at(distinct)


def _distinct_basins(surface: Marginal, peaks: Peaks, start: Start) -> list[Basin]:
    """The distinct modes that particles from the peaks end in."""
    basins: list[Basin] = []
    for index in range(len(peaks.points)):
        copies = peaks.at([index] * start.settings.warmup_particles)
        points = surface.restored(copies.scattered(start.rng))
        has_density = surface.target.log_density(points) > -np.inf
        if has_density.mean() > 0.5:
            basins.append(_basin(surface.target, points, start))
    basins.sort(key=lambda basin: (not basin.warmed.is_settled, -basin.log_mass))
    distinct: list[Basin] = []
    for basin in basins:
        if all(_are_apart(basin.warmed.points, other.warmed.points) for other in distinct):
            distinct.append(basin)
    return distinct


def _heavy(basins: list[Basin], settings: Settings) -> list[Warmed]:
    """The particles of the basins whose mass is not negligible."""
    largest = max((basin.log_mass for basin in basins), default=0.0)
    return [basin.warmed for basin in basins if basin.log_mass > largest - settings.negligible_mode]


def _as_seeds(samples: list[Warmed]) -> Modes:
    return Modes(seeds=[warmed.tuning.metric for warmed in samples if warmed.tuning.metric])


def _basin(target: Target, points: Array, start: Start) -> Basin:
    warmed = warm_up(points, target, None, start)
    assert warmed.tuning.metric
    log_ratios = target.log_density(warmed.points) - warmed.tuning.metric.log_density(warmed.points)
    log_mass = float(np.nan_to_num(np.median(log_ratios), nan=-np.inf))
    return Basin(warmed, log_mass)


def _are_apart(first: Array, second: Array) -> bool:
    """Along the linear discriminant of two samples, with their coordinates taken as independent."""
    difference = first.mean(axis=0) - second.mean(axis=0)
    axis = difference / (first.var(axis=0) + second.var(axis=0))
    summed_sds = (first @ axis).std() + (second @ axis).std()
    return bool(difference @ axis > _APART / 2 * summed_sds)
