"""Each move leaves its target invariant, and moves. Targets are known by their exact draws."""

import math
from dataclasses import replace
from functools import cached_property

import numba
import numpy as np
import pytest
from scipy import special, stats

from gposterior._core.hierarchy import Hierarchy
from gposterior._core.lanes.pointwise import compile_gradient
from gposterior._smc import warmup
from gposterior._smc.mixing import mix
from gposterior._smc.moves import MOVES
from gposterior._smc.moves.base import MoveInfo, Start, Tuning, metropolis
from gposterior._smc.moves.hamiltonian import transition
from gposterior._smc.proposals.affine import Affine
from gposterior._smc.proposals.centring import Centring
from gposterior._smc.proposals.metric import LowRank, Metric
from gposterior._smc.settings import SETTINGS
from gposterior._smc.target import Particles, Target
from gposterior._smc.turns import in_turn

SIZE = 4000
SELDOM = 1e-4
"""The level of each test of fit."""


class Known:
    """A target whose `scores` are independent standard normals. `compiled` is for numba."""

    def __init__(self, dimensions):
        self.dimensions = dimensions
        self.discrete = np.zeros(dimensions, bool)

    def hierarchy(self, point):
        return None

    @cached_property
    def target(self):
        gradient = compile_gradient(numba.njit(self.compiled), self.dimensions, [("float64", 1)])
        return Target(self.log_density, self.discrete, gradient([np.ones(1)]), self.hierarchy)

    def particles(self, points):
        return Particles(points, self.log_density(points))


class LogGamma(Known):
    """Skewed, and not normalised: its constant is Γ(3) in each dimension."""

    def draw(self, size, rng):
        return np.log(rng.gamma(3, size=(size, self.dimensions)))

    def log_density(self, points):
        return (3 * points - np.exp(points)).sum(axis=1)

    def scores(self, points):
        return special.ndtri(stats.gamma.cdf(np.exp(points), 3))

    @staticmethod
    def compiled(x, _):
        value = 0.0
        slope = np.empty(len(x))
        for j in range(len(x)):
            value = value + 3 * x[j] - math.exp(x[j])
            slope[j] = 3 - math.exp(x[j])
        return value, slope


class NealsFunnel(Known):
    """m and log s are standard normal, and the other coordinates are N(m, s)."""

    def draw(self, size, rng):
        points = rng.standard_normal((size, self.dimensions))
        points[:, 2:] = points[:, :1] + np.exp(points[:, 1:2]) * points[:, 2:]
        return points

    def scores(self, points):
        return np.c_[points[:, :2], (points[:, 2:] - points[:, :1]) * np.exp(-points[:, 1:2])]

    def log_density(self, points):
        return -(self.scores(points) ** 2).sum(axis=1) / 2 - (self.dimensions - 2) * points[:, 1]

    def hierarchy(self, point):
        n = self.dimensions - 2
        return Hierarchy(
            children=2 + np.arange(n),
            centred=np.ones(n, bool),
            intercepts=np.zeros((n, 2)),
            starts=2 * np.arange(n + 1),
            parents=np.tile([0, 1], n),
            slopes=np.tile(np.eye(2), (n, 1)),
        )

    @staticmethod
    def compiled(x, _):
        value = -(x[0] ** 2 + x[1] ** 2) / 2
        slope = np.empty(len(x))
        s = math.exp(x[1])
        slope[0] = -x[0]
        slope[1] = -x[1]
        for j in range(2, len(x)):
            z = (x[j] - x[0]) / s
            value = value - z * z / 2 - x[1]
            slope[j] = -z / s
            slope[0] = slope[0] + z / s
            slope[1] = slope[1] + z * z - 1
        return value, slope


class Switching(Known):
    """The floor k of the first coordinate is 0, 1 or 2 with odds 1:2:3. The second is N(k, 1)."""

    def __init__(self):
        self.dimensions = 2
        self.discrete = np.array([True, False])

    def draw(self, size, rng):
        k = rng.choice(3, size, p=[1 / 6, 2 / 6, 3 / 6])
        return np.c_[k + rng.random(size), rng.normal(k)]

    def log_density(self, points):
        k = np.floor(points[:, 0])
        inside = np.log(abs(k) + 1) - (points[:, 1] - k) ** 2 / 2
        return np.where((k >= 0) & (k <= 2), inside, -np.inf)

    def scores(self, points):
        first = np.interp(points[:, 0], [0, 1, 2, 3], [0, 1 / 6, 3 / 6, 1])
        return np.c_[special.ndtri(first), points[:, 1] - np.floor(points[:, 0])]

    @staticmethod
    def compiled(x, _):
        k = math.floor(x[0])
        slope = np.zeros(2)
        slope[1] = k - x[1]
        return math.log(k + 1) - slope[1] ** 2 / 2 if 0 <= k <= 2 else -math.inf, slope


SKEWED = LogGamma(3)
FUNNEL = NealsFunnel(4)
SWITCHING = Switching()
each_target = pytest.mark.parametrize(
    "known", [SKEWED, FUNNEL, SWITCHING], ids=lambda x: type(x).__name__
)


def is_standard_normal(scores):
    """In each coordinate, and in the length and the sum, which would show a dependence."""
    d = scores.shape[1]
    radius = special.ndtri(stats.chi2.cdf((scores**2).sum(axis=1), d))
    columns = [*scores.T, radius, scores.sum(axis=1) / math.sqrt(d)]
    return min(stats.kstest(x, "norm").pvalue for x in columns) > SELDOM / len(columns)


def begun(known):
    rng = np.random.default_rng(0)
    return known.particles(known.draw(SIZE, rng)), Start(rng, SETTINGS)


def misfit(points):
    """A proposal that is off centre, so that a wrong acceptance ratio has something to show."""
    return Affine.upright(points.mean(axis=0) + points.std(axis=0) / 2, points.std(axis=0), 5.0)


@each_target
@pytest.mark.parametrize("make", dict.fromkeys(MOVES), ids=lambda x: x.__name__)
def test_a_move_leaves_its_target_invariant_and_moves(make, known):
    first, start = begun(known)
    target = known.target
    # With this tuning no move has a reason to sit out.
    tuning = Tuning(local=misfit(first.points), funnel=misfit(first.points))
    move = make(start)
    particles = first
    for _ in range(25):
        with np.errstate(all="ignore"):  # As the sampler calls it
            before = particles
            particles, info = move(particles, target, tuning)
        changed = ~np.isclose(particles.points, before.points, 1e-12, 1e-12).all(axis=1)
        assert not changed[~info.accepted].any()
        tuning = replace(tuning, metric=info.tuning.metric, step=info.tuning.step)
    assert particles.log_targets == pytest.approx(known.log_density(particles.points))
    then = known.scores(first.points)
    now = known.scores(particles.points)
    assert is_standard_normal(now)
    assert np.mean(abs(now - then).max(axis=1) > 0.1) > 0.5


def test_a_move_that_forgets_its_proposal_density_would_be_caught():
    particles, start = begun(SKEWED)
    target = SKEWED.target
    proposal = misfit(particles.points)
    for _ in range(25):
        particles = metropolis(particles, proposal.draw(SIZE, start.rng), target, start.rng)[0]
    assert not is_standard_normal(SKEWED.scores(particles.points))


def test_a_trajectory_between_the_target_and_the_metric_keeps_their_blend():
    # Here the blend is a product, so each coordinate has the same law, known by quadrature.
    share = 0.3
    grid = np.linspace(-8, 4, 20_001)
    rng = np.random.default_rng(0)
    cdf = np.cumsum(np.exp(share * (3 * grid - np.exp(grid)) - (1 - share) * grid**2 / 2))
    first = np.interp(rng.random((SIZE, 3)), cdf / cdf[-1], grid)
    metric = Metric(
        Centring.none(), LowRank(np.zeros(3), np.ones(3), np.zeros((0, 3)), np.zeros(0))
    )
    particles = SKEWED.particles(first)
    step = 0.5
    start = Start(rng, SETTINGS)
    for _ in range(10):
        particles, _, step = transition(particles, SKEWED.target, metric, step, start, share)
    assert is_standard_normal(special.ndtri(np.interp(particles.points, grid, cdf / cdf[-1])))
    assert abs(np.corrcoef(first[:, 0], particles.points[:, 0])[0, 1]) < 0.2


@each_target
@pytest.mark.parametrize("has_gradient", [False, True])
def test_mixing_turns_copies_of_a_few_draws_into_a_sample(known, has_gradient):
    particles, start = begun(known)
    copies = particles.at(np.repeat(np.arange(100), 20))
    target = known.target if has_gradient else Target(known.log_density, known.discrete)
    with np.errstate(all="ignore"):
        mixed = mix(copies, target, Tuning(), MOVES, start, patient=True)
    assert not is_standard_normal(known.scores(copies.points))
    assert is_standard_normal(known.scores(mixed.particles.points))
    assert mixed.autocorrelation == 0


def test_mixing_reports_particles_that_never_left():
    def idle(particles, target, tuning):
        return particles, MoveInfo(np.zeros(SIZE, bool), tuning)

    particles, start = begun(SKEWED)
    mixed = mix(particles, SKEWED.target, Tuning(), [lambda start: idle], start)
    assert mixed.autocorrelation > 0.9


def test_a_warm_up_brings_particles_from_afar():
    rng = np.random.default_rng(0)
    size = 64
    with np.errstate(all="ignore"):
        warmed = warmup.warm_up(
            rng.normal(-8, 1, (size, 3)), SKEWED.target, None, Start(rng, SETTINGS)
        )
    scores = SKEWED.scores(warmed.points)
    assert warmed.is_settled
    # At worst, each particle's path is worth one draw.
    assert abs(scores.mean(axis=0)).max() < 4 / math.sqrt(size)
    assert abs(scores.std(axis=0) - 1).max() < 4 / math.sqrt(2 * size)


@pytest.mark.parametrize(("coordinates", "is_passed_over"), [([0, 1], False), ([0, 1, 2], True)])
def test_a_move_is_passed_over_only_if_it_is_outdone_in_every_coordinate(
    coordinates, is_passed_over
):
    turns = []

    def shifting(name, which, size):
        def move(particles, target, tuning):
            turns.append(name)
            points = particles.points.copy()
            points[:, which] += size
            return particles._replace(points=points), MoveInfo(np.ones(5, bool), tuning)

        return lambda start: move

    known = LogGamma(3)
    moves = [shifting("long", coordinates, 1.0), shifting("short", [1, 2], 0.1)]
    start = Start(np.random.default_rng(0), SETTINGS)
    steps = in_turn(known.particles(np.zeros((5, 3))), None, Tuning(), moves, start, np.ones(3))
    cost = 0
    while turns.count("long") < 40:
        cost += next(steps)[1].cost
    assert turns.count("short") == (12 if is_passed_over else 39)
    assert cost == 79
