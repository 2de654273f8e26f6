"""The sampler's parts, one at a time, against closed forms and quadrature."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats
from test_moves import FUNNEL, SELDOM, SKEWED, LogGamma, is_standard_normal

from gposterior._core.hierarchy import Hierarchy
from gposterior._smc import evidence, schedule
from gposterior._smc.evidence import Estimate
from gposterior._smc.mixing import Mixed
from gposterior._smc.modes import bfgs, without_gradients
from gposterior._smc.moves import MOVES
from gposterior._smc.moves.base import Start, Tuning
from gposterior._smc.persistent import Pool, Rung
from gposterior._smc.proposals.affine import (
    Affine,
    fit_curvature,
    fit_moments,
    fit_stencil,
    fit_upright,
)
from gposterior._smc.proposals.base import Crossed
from gposterior._smc.proposals.centring import Centred, Centring, fit_centred, fit_centring
from gposterior._smc.proposals.conditional import find_pivot, fit_conditional
from gposterior._smc.proposals.funnel import fit_funnel
from gposterior._smc.proposals.guide import Guide
from gposterior._smc.proposals.metric import LowRank, Metric, fit_metric
from gposterior._smc.proposals.mixture import Mixture, fit_mixture
from gposterior._smc.sampler import Sampler
from gposterior._smc.settings import SETTINGS
from gposterior._smc.target import PRIOR

MEAN = np.array([1.0, -20.0, 0.3])
COVARIANCE = np.array([[1.0, 2.4, -0.05], [2.4, 9.0, 0.0], [-0.05, 0.0, 0.01]])
NORMAL = stats.multivariate_normal(MEAN, COVARIANCE)


def log_normal(points):
    return NORMAL.logpdf(points).reshape(points.shape[:-1])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


class StandardPrior:
    """A target family whose terms are functions of the points."""

    has_exact_draws = True
    has_gradients = False

    def __init__(self, dimensions):
        self.dimensions = dimensions
        self.discrete = self.flat = np.zeros(dimensions, bool)

    def draw(self, size, rng):
        return rng.standard_normal((size, self.dimensions))

    def evaluate(self, points, terms, least=-np.inf):
        return stats.norm.logpdf(points).sum(axis=1), {term: term(points) for term in terms}

    def hierarchy(self, point):
        return None


def square(points):
    return ((points - 1) ** 2).sum(axis=1) / 2


def log_z(rate, dimensions):
    """Of the standard normal times exp(-rate × square)."""
    return -dimensions * (math.log1p(rate) + rate / (1 + rate)) / 2


def exact_draws(rate, size, rng):
    return rng.normal(rate / (1 + rate), (1 + rate) ** -0.5, (size, 2))


def exact_pool(sizes, rng):
    pool = Pool(StandardPrior(2), kept_terms=4)
    for rate, size in sizes.items():
        energy = {square: rate} if rate else PRIOR
        rung = Rung(energy, size, Estimate(log_z(rate, 2), 0.0))
        pool.add(rung, pool.batch(exact_draws(rate, size, rng), energy))
    return pool


def assert_mean(values, exact):
    """Of independent values, along the first axis."""
    assert np.all(abs(np.mean(values, axis=0) - exact) <= 4.5 * stats.sem(values))


def assert_estimate(estimate, exact, largest_error):
    assert abs(estimate.value - exact) < 4.5 * math.sqrt(estimate.variance) < 4.5 * largest_error


# The pool


def test_masses_are_one_over_the_mixture_of_the_rungs(rng):
    sizes = {0: 300, 3: 100, 40: 200}
    pool = exact_pool(sizes, rng)
    mixture = sum(
        size * stats.norm.pdf(pool.points, rate / (1 + rate), (1 + rate) ** -0.5).prod(axis=1)
        for rate, size in sizes.items()
    )
    masses = stats.norm.pdf(pool.points).prod(axis=1) / mixture
    assert np.exp(-pool.log_mixture) == pytest.approx(masses)
    assert np.exp(pool.log_mass()) == pytest.approx(masses / masses.sum())


@pytest.mark.parametrize("rate", [0, 1, 15, 300])
def test_masses_give_the_constant_and_the_mean_of_a_target_between_rungs(rate, rng):
    pool = exact_pool({0: 3000, 5: 1000, 60: 2000, 500: 1000}, rng)
    energy = {square: rate}
    error = pool.ess(energy) ** -0.5
    assert error < 0.04
    estimate = special.logsumexp(-pool.log_mixture - pool.energy(energy))
    assert estimate == pytest.approx(log_z(rate, 2), abs=4 * error)
    mean = pool.weights(energy) @ pool.points
    assert mean == pytest.approx([rate / (1 + rate)] * 2, abs=4 * error / math.sqrt(1 + rate))


def test_a_new_rung_is_linked_to_the_old(rng):
    pool = exact_pool({0: 1000, 5: 1000}, rng)
    energy = {square: 30}
    link, inherited = pool.link(pool.batch(exact_draws(30, 1000, rng), energy), energy)
    assert_estimate(link, log_z(30, 2), 0.06)
    assert inherited == 0


def test_draws_of_a_proposal_are_a_rung_that_reaches_the_priors_tail(rng):
    sampler = Sampler(StandardPrior(1), MOVES, SETTINGS, rng)
    sampler.add_draws(2000)
    sampler.add_draws(2000, Affine.upright(np.array([6.0]), np.array([0.3]), 8.0))
    pool = sampler.pool
    in_tail = np.exp(-pool.log_mixture) * (pool.points[:, 0] > 6)
    assert_mean(2000 * in_tail[2000:], stats.norm.sf(6))
    assert in_tail.sum() == pytest.approx(stats.norm.sf(6), rel=0.2)


# Bridges


def bridged(rng, shift, sizes):
    """From N(0, 1) to e⁷ N(shift, 0.8)."""
    samples = rng.normal(0, 1, sizes[0]), rng.normal(shift, 0.8, sizes[1])
    return evidence.bridge(
        *(7 - math.log(0.8 * sizes[0]) + (x**2 - ((x - shift) / 0.8) ** 2) / 2 for x in samples)
    )


@pytest.mark.parametrize(("shift", "sizes"), [(0.5, (500, 500)), (3, (2000, 300))])
def test_a_bridge_finds_the_constant_and_knows_its_error(shift, sizes, rng):
    values, variances = np.array([bridged(rng, shift, sizes) for _ in range(400)]).T
    assert_mean(values, 7)
    assert_mean((values - 7) ** 2 / variances, 1)


def test_a_bridge_with_no_overlap_says_so(rng):
    assert bridged(rng, 15, (500, 500)).variance > 100
    assert evidence.bridge(np.full(9, -np.inf), np.zeros(9)).variance == math.inf


def test_an_annealed_bridge_crosses_where_a_single_one_cannot(rng):
    d = 150
    size = 600
    known = LogGamma(d)
    exact = d * math.lgamma(3)
    linear = LowRank(np.full(d, 0.6), np.full(d, 0.9), np.zeros((0, d)), np.zeros(0))
    metric = Metric(Centring.none(), linear)
    particles = known.particles(known.draw(size, rng))
    ends = metric.draw(size, rng), particles.points
    ratios = [known.log_density(x) - metric.log_density(x) - math.log(size) for x in ends]
    assert evidence.bridge(*ratios).variance > 1
    mixed = Mixed(
        particles=particles,
        tuning=Tuning(metric=metric, step=0.2),
        autocorrelation=0.0,
        log_ratios=None,
    )
    assert_estimate(evidence.annealed(mixed, known.target, Start(rng, SETTINGS)), exact, 0.5)


def test_two_estimates_are_weighed_by_their_precision_unless_they_conflict():
    link = Estimate(1.0, 0.003)
    estimate, conflict = evidence.combined(link, 0.0, Estimate(1.04, 0.001), 0.0, usable=1.0)
    assert (estimate.value, conflict) == pytest.approx((1.03, 0))
    estimate, conflict = evidence.combined(link, 0.0, Estimate(9.0, 0.001), 0.0, usable=1.0)
    assert estimate.value == pytest.approx(9, abs=0.01)
    assert conflict > 1
    assert evidence.combined(link, 0.0, evidence.UNKNOWN, 0.0, usable=1.0)[0].value == 1


# The schedule


@pytest.mark.parametrize("goal", [1e3, 1e200])
def test_the_next_rung_is_where_the_effective_size_meets_the_floor(goal, rng):
    size = 20_000
    share = 0.25
    origin_share, goal_share = schedule.furthest(
        exact_pool({0: size}, rng), PRIOR, {square: goal}, share * size
    )
    exact = optimize.brentq(lambda x: 2 * log_z(x, 2) - log_z(2 * x, 2) - math.log(share), 0, 99)
    assert goal_share * goal == pytest.approx(exact, rel=0.12)
    assert origin_share + goal_share == pytest.approx(1)


def test_a_covered_goal_is_the_next_rung(rng):
    assert schedule.furthest(exact_pool({0: 2000}, rng), PRIOR, {square: 0.1}, 500) == (0, 1)


def test_a_climb_starts_from_the_sharpest_rung_below_its_goal(rng):
    pool = exact_pool({0: 500, 5: 500, 30: 500}, rng)
    assert schedule.origin_of(pool, {square: 1e5}) == {square: 30}
    assert schedule.origin_of(pool, {square: 10}) == {square: 5}
    assert not any(schedule.origin_of(pool, {square: 1}).values())


def climbed(family, goal, rng):
    sampler = Sampler(family, MOVES, SETTINGS, rng)
    schedule.begin(sampler, 500)
    assert schedule.climb(sampler, goal, 500, 1000)
    return sampler.pool


def test_a_climb_covers_the_way_and_finds_each_constant(rng):
    pool = climbed(StandardPrior(5), {square: 1e4}, rng)
    rates = [rung.energy[square] for rung in pool.rungs[1:]]
    assert rates == sorted(rates)
    assert rates[-1] == 1e4
    for rate, rung in zip(rates, pool.rungs[1:], strict=True):
        assert_estimate(rung.log_z, log_z(rate, 5), 0.15)
    assert min(pool.ess({square: rate}) for rate in np.geomspace(0.01, 1e4, 40)) > 100
    assert is_standard_normal((pool.points[-1000:] - 1e4 / 10_001) * math.sqrt(10_001))


def test_a_climb_finds_the_little_room_where_the_energy_is_finite(rng):
    def wall(points):
        return np.where(points[:, 0] > 3.3, 0, np.inf)

    pool = climbed(StandardPrior(1), {wall: 1.0}, rng)
    assert_estimate(pool.rungs[-1].log_z, stats.norm.logsf(3.3), 0.3)


def test_draws_that_only_guide_are_corrected_to_the_prior(rng):
    family = StandardPrior(2)
    family.has_exact_draws = False
    family.draw = lambda size, rng: rng.normal(4, 3, (size, 2))
    pool = climbed(family, PRIOR, rng)
    weights = pool.weights(PRIOR)
    error = pool.ess(PRIOR) ** -0.5
    assert error < 0.04
    assert weights @ pool.points == pytest.approx([0, 0], abs=4.5 * error)
    assert weights @ pool.points**2 == pytest.approx([1, 1], abs=4.5 * error * math.sqrt(2))


# Proposals


def plane_centring(centred):
    """The second coordinate has m = 0.2 + 0.5 x and log s = -0.1 + 0.3 x."""
    hierarchy = Hierarchy(
        children=np.array([1]),
        centred=np.array([centred]),
        intercepts=np.array([[0.2, -0.1]]),
        starts=np.array([0, 1]),
        parents=np.array([0]),
        slopes=np.array([[0.5, 0.3]]),
    )
    return Centring(hierarchy, np.array([[0.7, 0.4]]))


def plane_funnel(rng):
    x, z = rng.standard_normal((2, 1000))
    return np.c_[z * np.exp(x / 2), x]


def plane_funnel_density(points):
    z, x = points.T
    return -(x * x + x + (z - x) ** 2 * np.exp(-x)) / 2


TILTED = Affine.upright(np.array([0.5, -1]), np.array([1.0, 2.0]), 5.0).refined(
    np.array([0.1, 0.2]), np.array([[1, 0.6], [0.6, 0.8]]), 7.0
)
LOW_RANK = LowRank(np.array([0.5, -1]), np.array([1, 0.5]), np.array([[0.6, 0.8]]), np.array([1.5]))
IN_THE_PLANE = {
    "affine": lambda rng: TILTED,
    "centred": lambda rng: Centred(plane_centring(True), TILTED),
    "non-centred": lambda rng: Centred(plane_centring(False), TILTED),
    "conditional": lambda rng: fit_conditional(plane_funnel_density, TILTED, 1),
    "funnel": lambda rng: fit_funnel(plane_funnel(rng), 1000),
    "guide": lambda rng: Guide(rng.normal([1, -2], [0.5, 2], (400, 2))),
    "metric": lambda rng: Metric(plane_centring(True), LOW_RANK),
    "mixture": lambda rng: Mixture(
        [TILTED, Affine.upright(np.array([3, 2]), np.array([0.4, 1]), 9.0)], np.array([0.7, 0.3])
    ),
}


@pytest.mark.parametrize("name", IN_THE_PLANE)
def test_a_proposals_density_is_normalised_and_its_draws_follow_it(name, rng):
    proposal = IN_THE_PLANE[name](rng)
    size = 50_000
    cells = 40
    fine = 30
    edges = np.sinh(np.linspace(-7, 7, cells * fine + 1)) / 5
    middles = (edges[1:] + edges[:-1]) / 2
    widths = np.diff(edges)
    grid = np.stack(np.meshgrid(middles, middles, indexing="ij"), axis=2).reshape(-1, 2)
    with np.errstate(all="ignore"):
        density = np.nan_to_num(np.exp(proposal.log_density(grid)))
        draws = proposal.draw(size, rng)
    masses = (density * np.outer(widths, widths).ravel()).reshape(cells, fine, cells, fine)
    expected = size * masses.sum(axis=(1, 3))
    seen = np.histogram2d(*draws.T, [edges[::fine]] * 2)[0]
    # A funnel's tails reach past any grid, so the draws say how much mass lies outside.
    outside = size - seen.sum()
    assert outside < 0.01 * size
    assert expected.sum() == pytest.approx(seen.sum(), abs=2e-3 * size + 4 * math.sqrt(outside))
    full = expected > 20
    assert stats.chi2.sf(((seen - expected)[full] ** 2 / expected[full]).sum(), full.sum()) > SELDOM


@pytest.mark.parametrize(
    "name", ["affine", "centred", "non-centred", "conditional", "funnel", "metric"]
)
def test_a_transport_map_has_its_inverse_and_its_jacobian(name, rng):
    proposal = IN_THE_PLANE[name](rng)
    white = rng.standard_normal((20, 2))
    again, log_jacobian = proposal.whiten(proposal.restore(white))
    assert again == pytest.approx(white)
    slopes = [proposal.restore(white + h) - proposal.restore(white - h) for h in 1e-6 * np.eye(2)]
    volumes = np.linalg.slogdet(np.stack(slopes, axis=1) / 2e-6)[1]
    assert -volumes == pytest.approx(log_jacobian, abs=1e-6)


def test_crossed_halves_each_follow_their_own_proposal_through_pcn_steps(rng):
    parts = [(-5.0, 1.0, 3.0), (5.0, 2.0, 30.0)]
    laws = [stats.t(df, mean, scale) for mean, scale, df in parts]
    crossed = Crossed(*(Affine.upright(np.r_[m], np.r_[s], df) for m, s, df in parts), split=3000)
    points = first = crossed.draw(8000, rng)
    for _ in range(10):
        points = crossed.pcn_step(points, 0.6, rng)
    for law, rows in zip(laws, [slice(3000), slice(3000, None)], strict=True):
        assert crossed.log_density(points)[rows] == pytest.approx(law.logpdf(points[rows, 0]))
        assert min(stats.kstest(x[rows, 0], law.cdf).pvalue for x in (first, points)) > SELDOM
        assert 0 < stats.spearmanr(first[rows, 0], points[rows, 0])[0] < 0.3


def test_moments_recover_a_normal(rng):
    size = 20_000
    points = NORMAL.rvs(size, rng)
    fit = fit_moments(points, fit_upright(points), size)
    assert fit.whiten(MEAN)[0] == pytest.approx(np.zeros(3), abs=4.5 / math.sqrt(size))
    in_its_units = fit.inverse.T @ COVARIANCE @ fit.inverse
    assert in_its_units == pytest.approx(np.eye(3), abs=4.5 * math.sqrt(2 / size))


CURVATURE_FITS = {
    "curvature": lambda f, points: fit_curvature(points, f(points), fit_upright(points)),
    "stencil": lambda f, points: fit_stencil(f, points[0], fit_upright(points)),
}


@pytest.mark.parametrize("name", CURVATURE_FITS)
def test_a_fit_to_the_log_density_is_exact_for_a_normal_and_none_for_a_bowl(name, rng):
    elsewhere = rng.normal(MEAN + 0.5, [1, 2, 0.2], (60, 3))
    fit = CURVATURE_FITS[name](log_normal, elsewhere)
    assert fit.mean == pytest.approx(MEAN, abs=1e-4)
    assert fit.root.T @ fit.root == pytest.approx(COVARIANCE, abs=1e-4)
    assert CURVATURE_FITS[name](lambda x: -log_normal(x), elsewhere) is None


def divergence(proposal, points, log_density):
    """KL(target ‖ proposal), from the target's draws and its normalised density."""
    return np.mean(log_density - proposal.log_density(points))


@pytest.mark.parametrize(
    "fit",
    [fit_funnel, lambda points, size: fit_centred(points, size, FUNNEL.hierarchy(None))],
    ids=["funnel", "centred"],
)
def test_a_funnel_is_fitted_where_moments_fail(fit, rng):
    points = FUNNEL.draw(2000, rng)
    fresh = FUNNEL.draw(5000, rng)
    exact = FUNNEL.log_density(fresh) - 2 * math.log(math.tau)
    assert divergence(fit_moments(points, fit_upright(points), 2000), fresh, exact) > 0.7
    assert 0 < divergence(fit(points, 2000), fresh, exact) < 0.2


def test_a_regression_with_few_rows_is_normal_given_its_noise(rng):
    x, y = rng.normal(size=(12, 20)), rng.normal(size=12)

    def log_density(points):
        beta, log_sigma = np.delete(points, 7, axis=1), points[:, 7]
        log_likelihood = stats.norm.logpdf(y, beta @ x.T, np.exp(log_sigma)[:, None]).sum(axis=1)
        return log_likelihood + stats.norm.logpdf(points, 0, 0.5).sum(axis=1)

    log_sigma = np.linspace(-4, 4, 400)
    marginal = [
        stats.multivariate_normal.pdf(y, cov=x @ x.T / 4 + np.exp(2 * v) * np.eye(12))
        for v in log_sigma
    ]
    evidence = np.mean(marginal * stats.norm.pdf(log_sigma, 0, 0.5)) * 8 * 400 / 399

    rough = Affine.upright(np.zeros(21), np.full(21, 0.4), 8.0)
    assert find_pivot(log_density, rough, rng) == 7
    assert find_pivot(lambda points: -(points**2).sum(axis=1), rough, rng) is None
    proposal = fit_conditional(log_density, rough, 7)
    draws = proposal.draw(4000, rng)
    ratios = np.exp(log_density(draws) - proposal.log_density(draws)) / evidence
    assert ratios.std() < 0.2
    assert ratios.mean() == pytest.approx(1, abs=4 * ratios.std() / math.sqrt(4000))


def test_a_mixture_finds_two_modes_and_their_masses(rng):
    def draw(size):
        return rng.normal(np.where(rng.random((size, 1)) < 0.25, -10, 10), 1, (size, 2))

    fit = fit_mixture(draw(2000), 2000, rng)
    fresh = draw(5000)
    low, high = (stats.norm.pdf(fresh, mean).prod(axis=1) for mean in (-10, 10))
    assert 0 < divergence(fit, fresh, np.log(0.25 * low + 0.75 * high)) < 0.2
    share = sum(w for w, part in zip(fit.shares, fit.parts, strict=True) if part.mean[0] < 0)
    assert share == pytest.approx(0.25, abs=4.5 * math.sqrt(0.25 * 0.75 / 2000))


def test_a_metric_finds_scales_and_a_long_direction_from_gradients(rng):
    d = 30
    size = 300
    scales = np.geomspace(0.01, 100, d)
    covariance = (np.eye(d) + 2) * np.outer(scales, scales)
    points = rng.multivariate_normal(np.zeros(d), covariance, size)
    gradients = -np.linalg.solve(covariance, points.T).T

    def sds(rank):
        """The target's principal ones, in the metric's standard coordinates."""
        metric = fit_metric(points, gradients, Centring.none(), np.zeros(d, bool), rank)
        assert abs(metric.whiten(np.zeros((1, d)))[0]).max() < 0.5
        root = metric.whiten(np.linalg.cholesky(covariance).T + metric.linear.centre)[0]
        return np.linalg.svd(root, compute_uv=False)

    assert sds(rank=0).max() > 4
    assert abs(np.log(sds(rank=d))).max() < math.log(1.5)


def test_a_metric_leaves_discrete_coordinates_as_they_are(rng):
    points = NORMAL.rvs(200, rng)
    gradients = np.linalg.solve(COVARIANCE, (MEAN - points).T).T
    metric = fit_metric(points, gradients, Centring.none(), np.array([False, True, False]), 3)
    assert metric.whiten(points)[0][:, 1] == pytest.approx(points[:, 1])


@pytest.mark.parametrize("centred", [(True, True), (False, True), (True, False), (False, False)])
def test_centring_has_the_jacobian_and_the_gradient_of_finite_differences(centred, rng):
    # Coordinate 1 is both a child of 0 and a parent of 2.
    hierarchy = Hierarchy(
        children=np.array([1, 2]),
        centred=np.array(centred),
        intercepts=rng.normal(0, 0.4, (2, 2)),
        starts=np.array([0, 1, 3]),
        parents=np.array([0, 0, 1]),
        slopes=rng.normal(0, 0.4, (3, 2)),
    )
    centring = Centring(hierarchy, np.array([[0.8, 0.5], [2.0, -1.0]]))

    def differences(f, at):
        return np.array([f(at + h) - f(at - h) for h in 1e-5 * np.eye(3)]) / 2e-5

    def log_density(standard):
        point = centring.restore(standard[None])
        return (SKEWED.log_density(point) - centring.standardise(point)[1])[0]

    for standard in rng.standard_normal((5, 3)):
        point = centring.restore(standard[None])[0]
        jacobian = differences(lambda x: centring.restore(x[None])[0], standard)
        log_jacobian = np.linalg.slogdet(jacobian)[1]
        back, inverse = centring.standardise(point[None])
        assert np.r_[back[0], inverse] == pytest.approx(np.r_[standard, -log_jacobian], abs=1e-6)
        slope = centring.standard_gradients(standard[None], 3 - np.exp(point[None]))[0]
        assert slope == pytest.approx(differences(log_density, standard), abs=1e-6)


def test_centring_finds_how_much_the_data_say_of_each_effect(rng):
    # The first effect has no data. The second has one observation of 2, with a precision of 9.
    points = FUNNEL.draw(2000, rng)
    m = points[:, 0]
    variance = np.exp(2 * points[:, 1])
    precision = 1 / variance + 9
    points[:, 3] = rng.normal((m / variance + 18) / precision, precision**-0.5)
    (q_none, _), (q, b) = fit_centring(points, FUNNEL.hierarchy(None)).pulls
    assert q_none < 0.05
    assert q == pytest.approx(9, rel=0.5)
    assert b / q == pytest.approx(2, abs=0.25)


# Modes


@np.errstate(all="ignore")
def maximised(log_density, starts, scale):
    return bfgs.maximise(log_density, np.array(starts, float), np.array(scale, float), 200)


def test_the_optimiser_finds_a_normals_peak_and_its_conditional_scales(rng):
    ends, heights, widths = maximised(log_normal, rng.normal(0, 30, (5, 3)), [1, 1, 1])
    assert heights == pytest.approx(log_normal(ends))
    assert heights == pytest.approx(log_normal(MEAN), abs=0.02)
    exact = np.diag(np.linalg.inv(COVARIANCE)) ** -0.5
    assert widths == pytest.approx(np.tile(exact, (5, 1)), rel=0.01)


def test_the_optimiser_follows_a_curved_ridge():
    ends = maximised(lambda x: -100 * optimize.rosen(x.T), [[-1.2, 1], [2, -2]], [1, 1])[0]
    assert ends == pytest.approx(np.ones((2, 2)), abs=0.05)


def test_the_optimiser_holds_a_coordinate_whose_scale_is_zero():
    (end,) = maximised(log_normal, [[2, 0, 0]], [0, 1, 1])[0]
    conditional = MEAN + COVARIANCE[0] * (2 - MEAN[0]) / COVARIANCE[0, 0]
    assert end[0] == 2
    assert log_normal(end) == pytest.approx(log_normal(conditional), abs=0.02)


def test_the_optimiser_claims_no_peak_on_a_slope():
    assert np.isnan(maximised(lambda x: x[:, 0], [[0]], [1])[2]).all()


def test_the_search_finds_a_narrow_mode_beside_a_wide_one_and_leaves_a_lone_one(rng):
    def two_modes(points):
        narrow, wide = (stats.norm.logpdf(points, *x).sum(axis=1) for x in [(-1.5, 0.1), (1, 0.5)])
        return -np.logaddexp(narrow, wide)

    seeds = without_gradients.seeds(StandardPrior(3), {two_modes: 1.0}, SETTINGS, rng)
    seeds.sort(key=lambda mode: mode.mean[0])
    for mode, (mean, sd) in zip(seeds, [(-1.5, 0.1), (1, 0.5)], strict=True):
        variance = 1 / (1 + sd**-2)
        assert mode.mean == pytest.approx([variance * mean / sd**2] * 3, abs=0.1 * sd)
        assert mode.root.T @ mode.root / variance == pytest.approx(np.eye(3), abs=0.05)
    assert without_gradients.seeds(StandardPrior(3), {square: 50.0}, SETTINGS, rng) == []
