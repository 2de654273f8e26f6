"""The search for modes of a target that has gradients, in any dimension.

An optimiser proposes peaks, and those with no dip between them are taken for one. That is all that
most targets cost. Where several remain, a few particles warm up at each, which shows whether they
are apart and what mass they hold.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gposterior._base.types import Array
from gposterior._smc import modes, warmup
from gposterior._smc.ascent import Peaks, ascend
from gposterior._smc.marginal import Marginal
from gposterior._smc.moves.base import Start
from gposterior._smc.proposals.base import Proposal, centre_and_scale
from gposterior._smc.target import Energy, Target, TargetFamily

_DRAWS = 100
_ROUNDS = 6
_TOLERANCE = 0.5
"""In the log density. A peak need only be near enough for a straight line to show a dip."""
_DIP = 2.0
_ALONG_LINES = np.linspace(0, 1, 7)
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
    draws = family.draw(_DRAWS, start.rng)
    draws = draws[target.log_density(draws) > -np.inf]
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
    distinct = _without_dips(surface, peaks, settings.most_modes)
    if len(distinct) < 2:
        return Found()
    peaks = peaks_from(draws[: _WIDER * settings.mode_starts], peaks.points[distinct])
    distinct = _without_dips(surface, peaks, 2 * settings.most_modes)
    return _weighed(surface, peaks.at(distinct), start)


def _without_dips(surface: Marginal, peaks: Peaks, most: int) -> list[int]:
    """The heaviest peak, and each next one that a dip parts from all those before it."""
    log_masses = surface.joint(peaks.points, peaks.widths)[0] + np.log(peaks.widths).sum(axis=1)
    left = np.argsort(-log_masses)[: np.isfinite(log_masses).sum()]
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
    return kept


def _weighed(surface: Marginal, peaks: Peaks, start: Start) -> Found:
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
    if len(distinct) < 2:
        return Found()
    least = max(x.log_mass for x in distinct) - settings.negligible_mode
    heavy = [x.warmed for x in distinct if x.log_mass > least]
    if len(heavy) <= settings.most_modes and all(x.is_settled for x in heavy):
        return Found(basins=heavy)
    return Found(seeds=[x.tuning.metric for x in heavy if x.tuning.metric])


def _basin(target: Target, points: Array, start: Start) -> Basin:
    warmed = warmup.warm_up(points, target, None, start)
    assert warmed.tuning.metric
    log_ratios = target.log_density(warmed.points) - warmed.tuning.metric.log_density(warmed.points)
    return Basin(warmed, float(np.nan_to_num(np.median(log_ratios), nan=-np.inf)))


def _are_apart(first: Array, second: Array) -> bool:
    difference = first.mean(axis=0) - second.mean(axis=0)
    axis = difference / (first.var(axis=0) + second.var(axis=0))
    return bool(difference @ axis > _APART / 2 * ((first @ axis).std() + (second @ axis).std()))
