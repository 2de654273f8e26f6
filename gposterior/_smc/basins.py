"""The search for modes of a target that has gradients, in any dimension.

An optimiser proposes peaks, and those with no dip between them are taken for one. That is all that
most targets cost. Where several remain, a few particles warm up at each, which shows whether they
are apart and what mass they hold.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array
from gposterior._smc import modes, warmup
from gposterior._smc.ascent import Peaks, ascend
from gposterior._smc.marginal import Marginal
from gposterior._smc.moves.base import Start
from gposterior._smc.proposals.base import Proposal, centre_and_scale
from gposterior._smc.settings import Settings
from gposterior._smc.target import Energy, Target, TargetFamily

_DRAWS = 100
_HALVINGS = 4
_ACROSS = 2.0 ** np.arange(-1, 3.1, 0.125)
_ROUNDS = 6
_TOLERANCE = 0.5
"""In the log density. A peak need only be near enough for a straight line to show a dip."""
_DIP = 2.0
_ALONG_LINES = np.linspace(0, 1, 7)
_FIRST_PEAKS = 3
_FEW, _BRIEF_WINDOWS = 8, (6, 8, 10, 12)
"""So many peaks, particles and trajectories show whether there is more than one mode."""
_WIDER = 8
"""A target with several peaks is searched again, from so many times the starts."""
_APART = 5.0
"""Two samples are of different modes if their means are so many sds apart on the line between."""


class Basin(NamedTuple):
    warmed: warmup.Warmed
    log_mass: float
    """Rough, and exact for a normal mode."""


class Found(NamedTuple):
    """The modes that matter. Both are empty if there is one mode, which tempering will find."""

    basins: Sequence[warmup.Warmed] = ()
    """Particles in each, if the search seems to have found them all."""
    seeds: Sequence[Proposal] = ()
    """Otherwise proposals at some, which tempering takes up where they matter."""


def _target(family: TargetFamily, energy: Energy, rate: float = 1.0) -> Target:
    gradient = family.gradient({term: rate * weight for term, weight in energy.items()})
    assert gradient
    return Target(lambda x: gradient(x)[0], family.discrete, gradient, family.hierarchy)


@np.errstate(all="ignore")
def search(family: TargetFamily, energy: Energy, hints: Array, start: Start) -> Found:
    """`hints` are more points to climb from."""
    settings, target = start.settings, _target(family, energy)
    draws = _within_reach(family.draw(_DRAWS, start.rng), target)
    if len(draws) < 2 * settings.mode_starts:
        return Found()
    median = np.median(draws, axis=0)
    surface = Marginal(target, median)
    sharper = Marginal(_target(family, energy, modes.SHARPER), median)
    best = np.argsort(-target.log_density(draws))[: settings.mode_starts]
    scale = centre_and_scale(surface.centred(draws))[1]

    def peaks_from(points: Array, others: Array) -> Peaks:
        points = surface.centred(points)
        fitted = ascend(sharper, points[::2], scale, _ROUNDS // 3, _TOLERANCE).points
        starts = np.vstack([points[1::2], fitted, others])
        return ascend(surface, starts, scale, _ROUNDS, _TOLERANCE)

    # A draw and its mirror image fall on either side of a symmetry in sign.
    peaks = peaks_from(np.vstack([draws[best], 2 * median - draws[best]]), surface.centred(hints))
    peaks = _without_dips(surface, peaks, _FIRST_PEAKS)
    if len(peaks.points) == 1:
        twins = _across(surface, peaks, surface.centred(median[None]))
        if len(twins):
            peaks = ascend(surface, np.vstack([peaks.points, twins]), scale, _ROUNDS, _TOLERANCE)
            peaks = _without_dips(surface, peaks, _FIRST_PEAKS)
    if len(peaks.points) < 2:
        return Found()
    if peaks.arrived.sum() < 2:  # An optimiser can run off to where there is no mass.
        brief = replace(settings, warmup_particles=_FEW, warmup_windows=_BRIEF_WINDOWS)
        basins = _warmed(surface, peaks, start._replace(settings=brief))
        if sum(x.warmed.is_settled for x in basins) < 2:
            return _as_seeds(_heavy(basins, settings))
    peaks = peaks_from(draws[: _WIDER * settings.mode_starts], peaks.points)
    peaks = _without_dips(surface, peaks, 2 * settings.most_modes)
    basins = _warmed(surface, peaks, start)
    heavy = _heavy(basins, settings)
    if len(basins) > 1 and len(heavy) <= settings.most_modes and all(x.is_settled for x in heavy):
        return Found(basins=heavy)
    return _as_seeds(heavy)


def _within_reach(draws: Array, target: Target) -> Array:
    """Draws at which the gradient overflows are pulled toward the middle, and else left out."""
    median = centre_and_scale(draws)[0]
    for _ in range(_HALVINGS):
        is_lost = target.log_density(draws) == -np.inf
        if not is_lost.any():
            return draws
        draws[is_lost] = (draws[is_lost] + median) / 2
    return draws[target.log_density(draws) > -np.inf]


def _across(surface: Marginal, peak: Peaks, centre: Array) -> Array:
    """Where the density peaks again, on the line from a peak through the prior's centre."""
    line = peak.points + _ACROSS[:, None] * (centre - peak.points)
    heights = surface(line, peak.widths, surface.log_precisions(peak.points, peak.widths))[0]
    return line[1:-1][(heights[1:-1] > heights[:-2]) & (heights[1:-1] > heights[2:])]


def _without_dips(surface: Marginal, peaks: Peaks, most: int) -> Peaks:
    """The heaviest true peak, and each next one that a dip parts from all those before it."""
    log_masses = surface.joint(peaks.points, peaks.widths)[0] + np.log(peaks.widths).sum(axis=1)
    left = np.lexsort([-log_masses, ~peaks.arrived])
    left = left[np.isfinite(log_masses[left])]
    kept: list[int] = []
    while len(left) and len(kept) < most:
        kept.append(int(left[0]))
        peak, left = peaks.at(kept[-1:]), left[1:]
        lines = peak.points + _ALONG_LINES[:, None, None] * (peaks.points[left] - peak.points)
        flattened = lines.reshape(-1, lines.shape[2])
        log_precisions = surface.log_precisions(peak.points, peak.widths)
        heights = surface(flattened, peak.widths, log_precisions)[0]
        heights = heights.reshape(lines.shape[:2])
        left = left[heights.min(axis=0) < np.minimum(heights[0], heights[-1]) - _DIP]
    return peaks.at(kept)


def _warmed(surface: Marginal, peaks: Peaks, start: Start) -> list[Basin]:
    """The distinct modes that particles from the peaks end in."""
    settings, target = start.settings, surface.target
    basins: list[Basin] = []
    for k in range(len(peaks.points)):
        points = surface.restored(peaks.at([k] * settings.warmup_particles).scattered(start.rng))
        if (target.log_density(points) > -np.inf).mean() > 0.5:
            basins.append(_basin(target, points, start))
    distinct: list[Basin] = []
    for basin in sorted(basins, key=lambda x: (not x.warmed.is_settled, -x.log_mass)):
        if all(_are_apart(basin.warmed.points, x.warmed.points) for x in distinct):
            distinct.append(basin)
    return distinct


def _heavy(basins: list[Basin], settings: Settings) -> list[warmup.Warmed]:
    least = max((x.log_mass for x in basins), default=0.0) - settings.negligible_mode
    return [x.warmed for x in basins if x.log_mass > least]


def _as_seeds(basins: list[warmup.Warmed]) -> Found:
    return Found(seeds=[x.tuning.metric for x in basins if x.tuning.metric])


def _basin(target: Target, points: Array, start: Start) -> Basin:
    warmed = warmup.warm_up(points, target, None, start)
    assert warmed.tuning.metric
    log_ratios = target.log_density(warmed.points) - warmed.tuning.metric.log_density(warmed.points)
    return Basin(warmed, float(np.nan_to_num(np.median(log_ratios), nan=-np.inf)))


def _are_apart(first: Array, second: Array) -> bool:
    difference = first.mean(axis=0) - second.mean(axis=0)
    axis = difference / (first.var(axis=0) + second.var(axis=0))
    return bool(difference @ axis > _APART / 2 * ((first @ axis).std() + (second @ axis).std()))
