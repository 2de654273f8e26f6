"""The nodes of one class in one replicate, and their losses."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from gposterior._base.progress import report
from gposterior._base.types import Array, Values, count, each, named, take
from gposterior._kernels.weights import log_sum, normalised, resample
from gposterior._nodes.ladder import fitting
from gposterior._nodes.ladder.energy import GUIDE, PRIOR, Energy, Tally, energy_of, tallied
from gposterior._nodes.ladder.frames import Affine
from gposterior._nodes.ladder.moves import Moved, Walkers
from gposterior._problems.source import Source

_KEPT_TALLIES = 12


class Pool:
    """Nodes that never change: the experts of a table, or a class with no parameters."""

    source: Source
    """Set by whoever works on the pool, since it travels to workers apart from it."""

    def __init__(self, values: Values, size: int) -> None:
        self.values, self.size = values, size
        self.known: dict[Tally, Array] = {}
        self._window = (0, np.empty((0, 0)))

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "source": None, "_window": (0, np.empty((0, 0)))}

    def log_mass(self) -> Array:
        return np.full(self.size, -math.log(self.size))

    def totals(self, tally: Tally) -> Array:
        if tally not in self.known:
            self.known.update(tallied(self.source, self.values, [tally]))
        self.remember(tally, self.known[tally])
        return self.known[tally]

    def remember(self, tally: Tally, totals: Array) -> None:
        self.known.pop(tally, None)
        self.known[tally] = totals
        while len(self.known) > _KEPT_TALLIES:
            del self.known[next(x for x in self.known if x != GUIDE)]

    def rows(self, start: int, stop: int) -> Array:
        """Losses from a window of rows that moves forward, and widens as nodes are added."""
        first, window = self._window
        if not first <= start < stop <= first + len(window):
            end = max(stop, min(start + self.source.block_rows(self.size * 4), self.source.rounds))
            first, window = start, self.source.block(self.values, start, end).losses
        elif window.shape[1] < self.size:
            new = take(self.values, slice(window.shape[1], None))
            added = self.source.block(new, start, first + len(window)).losses
            first, window = start, np.hstack([window[start - first :], added])
        self._window = first, window
        return window[start - first : stop - first]


class Rung(NamedTuple):
    energy: Energy
    size: int
    log_z: float
    variance: float
    """Of `log_z`."""
    conflict: float
    """How far two estimates of `log_z` differ beyond reason: an earlier rung missed some mass."""
    memory: float
    frame: Affine


def _extended(array: Array, new: Array) -> Array:
    """The rows of both, in a buffer that doubles, so that many small additions cost one copy."""
    size, total = len(array), len(array) + len(new)
    buffer = array.base
    if not (
        isinstance(buffer, np.ndarray)
        and buffer.shape[1:] == new.shape[1:]
        and len(buffer) >= total
    ):
        buffer = np.empty((total + total // 2, *new.shape[1:]), new.dtype)
        buffer[:size] = array
    buffer[size:total] = new
    return buffer[:total]


def bridge(at_reference: Array, at_target: Array) -> tuple[float, float]:
    """log Z and its variance, by Bennett's acceptance ratio.

    The arguments are log(target / reference) at the two samples, where the reference is a density
    times the size of its sample.
    """
    size = len(at_target)
    guess = log_sum(at_reference)
    if not math.isfinite(guess):
        return 0.0, math.inf
    odds = np.concatenate([at_reference, at_target]) + (math.log(size) - guess)
    odds = odds[odds > -40]

    def surplus(shift: float) -> float:
        return float(special.expit(odds - shift).sum()) - size

    if not surplus(-20) > 0 > surplus(60):
        return guess, math.inf
    shift = optimize.brentq(surplus, -20, 60, xtol=1e-5)
    shares = special.expit(odds - shift)
    overlap = float(shares @ (1 - shares)) + 1e-300
    return guess + shift, max(1 / overlap - 1 / size - 1 / len(at_reference), 1e-3 / size)


class RungPool(Pool):
    """Node i has the prior mass 1 / Σ n exp(-E(θᵢ)) / Z, summed over the rungs."""

    def __init__(self, source: Source, size: int, max_moves: int, rng: np.random.Generator) -> None:
        assert source.space
        self.source, self.max_moves, self.rng = source, max_moves, rng
        self.dimensions = source.space.dimensions
        exact = source.space.has_exact_draws()
        self.guide = None if exact else fitting.fit_guide(source.space.draw(400, rng))
        values = source.space.evaluate(np.zeros((1, self.dimensions)))[1]
        super().__init__(each(values, lambda x: x[:0].copy()), 0)
        self.points, self.log_prior = np.empty((0, self.dimensions)), np.empty(0)
        self.log_cover = np.empty(0)
        self.rungs: list[Rung] = []
        self.barren = False
        """A search for a node with a finite loss has failed."""
        self.scouted = False
        self.first: Energy = PRIOR if exact else {GUIDE: 1.0}
        self.known = {tally: np.empty(0) for tally in self.first}
        self.add_draws(size)

    def log_mass(self) -> Array:
        return normalised(-self.log_cover)

    def energy(self, energy: Energy) -> Array:
        return energy_of(energy, {tally: self.totals(tally) for tally in energy}, self.size)

    def by_node(self, field: str) -> Array:
        return np.repeat([getattr(x, field) for x in self.rungs], [x.size for x in self.rungs])

    def _evaluate(self, points: Array) -> tuple[Array, Values]:
        assert self.source.space
        return self.source.space.evaluate(points)

    def _tallies(
        self, points: Array, log_prior: Array, values: Values, tallies: Any
    ) -> dict[Tally, Array]:
        found = tallied(self.source, values, tallies)
        if self.guide and GUIDE in tallies:
            found[GUIDE] = log_prior - self.guide.log_density(points)
        return found

    def add_draws(self, size: int) -> None:
        """A rung of independent draws from the prior, or from the guide to it."""
        assert self.source.space
        points = (self.guide or self.source.space).draw(size, self.rng)
        points = points[np.isfinite(points).all(axis=1)]
        points = points[self._evaluate(points)[0] > -np.inf]
        if len(points) < 10:
            if self.rungs or size > 20_000:
                raise ValueError(
                    f"The prior density is zero at all but {len(points)} of {size:,} forward "
                    "draws. Write the constraint into the distributions, as bounds or a transform."
                )
            return self.add_draws(size * 8)
        share = len(points) / size
        frame = fitting.fit_moments(points, fitting.fit_upright(points), len(points))
        rung = Rung(
            self.first, len(points), math.log(share), (1 - share) / len(points), 0.0, 0.0, frame
        )
        self._keep(rung, points, self.energy(self.first), *self._describe(points, self.first))

    def scout(self, tally: Tally, size: int) -> None:
        """A flat loss shows no way down, so look further, and keep the draws if they find one."""
        if self.scouted or self.totals(tally).min() < self.totals(tally).max():
            return
        self.scouted, trial = True, copy.copy(self)
        trial.source, trial.rungs = self.source, list(self.rungs)
        trial.add_draws(size)
        if trial.totals(tally).min() < self.totals(tally).min():
            vars(self).update(vars(trial))

    def add_rung(self, energy: Energy, size: int) -> None:
        """Resample the pool for the target, move the particles, and find the target's constant."""
        at_old = self.energy(energy)
        weights = np.exp(normalised(-self.log_cover - at_old))
        chosen = resample(weights, size, self.rng.random())
        by_rung = np.add.reduceat(weights, np.cumsum([0, *(x.size for x in self.rungs[:-1])]))
        # Far below any particle's prior density, a loss may overflow or be NaN, and cannot matter.
        hopeless = self.log_prior[chosen].min() - 100 - 2 * self.dimensions

        def log_target(points: Array) -> Array:
            report()
            heights, values = self._evaluate(points)
            live = heights > hopeless
            heights[~live] = -np.inf
            if live.any():
                values = values if live.all() else take(values, live)
                totals = self._tallies(points[live], heights[live], values, energy)
                heights[live] -= energy_of(energy, totals, count(values))
            return heights

        frame = self.rungs[int(by_rung.argmax())].frame
        with np.errstate(all="ignore"):
            heights = self.log_prior[chosen] - at_old[chosen]
            moved = Walkers(self.points[chosen], heights, log_target, frame, self.rng).mix(
                self.max_moves
            )
        log_prior, values, totals, log_cover = self._describe(moved.points, energy)
        link = bridge(-at_old - self.log_cover, -energy_of(energy, totals, size) - log_cover)
        inherited = float(by_rung @ np.sqrt([x.variance for x in self.rungs])) ** 2
        rung = Rung(energy, size, *_constant(link, inherited, moved), moved.memory, moved.frame)
        self._keep(rung, moved.points, at_old, log_prior, values, totals, log_cover)

    def _describe(
        self, points: Array, energy: Energy
    ) -> tuple[Array, Values, dict[Tally, Array], Array]:
        """New points' log prior, values and tallies, and how the present rungs cover them."""
        log_prior, values = self._evaluate(points)
        tallies = {**self.known, **energy, **{x: 0 for rung in self.rungs for x in rung.energy}}
        totals = self._tallies(points, log_prior, values, tallies)
        terms = np.full((len(self.rungs) + 1, len(points)), -np.inf)
        for row, rung in zip(terms, self.rungs, strict=False):
            row[:] = math.log(rung.size) - rung.log_z - energy_of(rung.energy, totals, len(points))
        return log_prior, values, totals, special.logsumexp(terms, axis=0)

    def _keep(
        self, rung: Rung, points: Array, at_old: Array, log_prior: Array, values: Values,
        totals: dict[Tally, Array], log_cover: Array,
    ) -> None:  # fmt: skip
        energies = np.concatenate([at_old, energy_of(rung.energy, totals, rung.size)])
        own = math.log(rung.size) - rung.log_z - energies
        self.log_cover = np.logaddexp(np.concatenate([self.log_cover, log_cover]), own)
        self.points = _extended(self.points, points)
        self.log_prior = _extended(self.log_prior, log_prior)
        grown = {name: _extended(x, named(values)[name]) for name, x in named(self.values).items()}
        self.values = grown if isinstance(values, dict) else grown["theta"]
        self.known = {x: np.concatenate([old, totals[x]]) for x, old in self.known.items()}
        self.size += rung.size
        self.rungs.append(rung)


def _constant(
    link: tuple[float, float], inherited: float, moved: Moved
) -> tuple[float, float, float]:
    """Weigh the link to earlier rungs, whose errors add up, against a bridge to the proposal.

    The proposal's constant is known, so wherever it fits well the errors so far are forgotten.
    Returns log Z, its variance, and the conflict between the two.
    """
    with np.errstate(all="ignore"):
        at_particles = moved.log_target - moved.proposal.log_density(moved.points)
    log_draws = math.log(len(moved.log_ratios))
    anchor = bridge(moved.log_ratios - log_draws, at_particles - log_draws)
    stale = 2 + 30 * moved.memory**2
    link_variance = inherited + stale * min(link[1], 10.0)
    anchor_variance = stale * anchor[1]
    if not anchor_variance < 0.2:
        return link[0], link_variance, 0.0
    difference = anchor[0] - link[0]
    unexplained = max(abs(difference) - 3 * math.sqrt(link_variance + anchor_variance), 0.0)
    link_variance += unexplained**2
    share = link_variance / (link_variance + anchor_variance)
    return link[0] + share * difference, share * anchor_variance, max(unexplained - 1, 0.0)
