"""The FTRL solver, against a general optimiser and at the edges of floating point."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special

import gposterior as gpo
from gposterior._core.vectors import simd
from gposterior._methods.kernels import potentials

DIVERGENCES = {
    "bayes": lambda x: special.xlogy(x, x),
    "chi2": lambda x: x**2 - 1,
    "abnormal": np.vectorize(lambda x: integrate.quad(lambda s: (2 * np.log1p(s)) ** 0.5, 1, x)[0]),
}
HELLINGER = (lambda x: (np.sqrt(x) - 1) ** 2, lambda x: 1 - x**-0.5)
REVERSE_KL = (lambda x: -np.log(x), lambda x: -1 / x)
CUBIC = (lambda x: x**3 - 1, lambda x: 3 * x**2)


def minimise(f, mass, totals, eta):
    return optimize.minimize(
        lambda w: w @ totals + mass @ f(w / mass) / eta,
        mass,
        method="SLSQP",
        bounds=[(1e-12, 1)] * len(mass),
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        options={"ftol": 1e-14, "maxiter": 500},
    ).x


def small_problem(seed):
    rng = np.random.default_rng(seed)
    mass = rng.dirichlet(np.full(6, 3))
    return rng.random((4, 6)), mass, gpo.Nodes(np.arange(6), np.log(mass)), rng.uniform(0.5, 4)


@pytest.mark.parametrize("method", DIVERGENCES)
@pytest.mark.parametrize("seed", range(4))
def test_weights_solve_the_constrained_problem(method, seed):
    losses, mass, nodes, eta = small_problem(seed)
    weights = gpo.posterior(losses, method, eta=eta, nodes=nodes).weights
    assert_allclose(weights, minimise(DIVERGENCES[method], mass, losses.sum(0), eta), atol=2e-5)


@pytest.mark.parametrize("pair", [HELLINGER, REVERSE_KL, CUBIC])
@pytest.mark.parametrize("seed", range(3))
def test_regularizers_solve_the_constrained_problem(pair, seed):
    losses, mass, nodes, eta = small_problem(seed)
    weights = gpo.posterior(losses, gpo.Regularizer(*pair), eta=eta, nodes=nodes).weights
    assert_allclose(weights, minimise(pair[0], mass, losses.sum(0), eta), atol=2e-5)


@pytest.mark.parametrize("eta", [0.01, 1, 30, "adaptive", lambda t: t**-0.5])
@pytest.mark.parametrize(
    ("method", "functions"),
    [
        ("bayes", (lambda x: x * np.log(x), lambda x: np.log(x) + 1)),
        ("bayes", (lambda x: x * np.log(x), lambda x: np.log(x) + 1, lambda u: np.exp(u - 1))),
        ("chi2", (lambda x: x**2 - 1, lambda x: 2 * x)),
    ],
)
def test_regularizers_reproduce_the_built_in_methods(method, functions, eta):
    losses = np.random.default_rng(0).random((25, 9))
    custom, built_in = (gpo.run(losses, x, eta=eta) for x in (gpo.Regularizer(*functions), method))
    assert_allclose(custom.losses, built_in.losses, atol=1e-8)
    assert_allclose(custom.posterior.weights, built_in.posterior.weights, atol=1e-8)


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ((np.log, lambda x: 1 / x), "convex"),
        ((lambda x: x, np.ones_like), "convex"),
        ((lambda x: x**2, lambda x: x), "not the derivative"),
        ((lambda x: x**2, lambda x: 2 * x, lambda u: u), "not the inverse"),
    ],
)
def test_a_faulty_regularizer_is_refused(functions, message):
    with pytest.raises(ValueError, match=message):
        gpo.Regularizer(*functions)


@pytest.mark.parametrize("method", ["bayes", "chi2", "abnormal"])
@pytest.mark.parametrize("seed", range(25))
def test_the_first_order_condition_holds_at_extreme_masses_and_rates(method, seed):
    """f′(dπ/dν) + ηL is the same at every node that has weight."""
    rng = np.random.default_rng(seed)
    depth = 600 if method == "chi2" else 2000
    nodes = gpo.Nodes(np.arange(40), -rng.random(40) * depth ** rng.random())
    totals, eta = rng.random(40) * 10 ** rng.uniform(-3, 6), 10 ** rng.uniform(-4, 4)
    post = gpo.posterior([totals], method, eta=eta, nodes=nodes)
    live = post.log_weights > -np.inf
    log_density = (post.log_weights - nodes.log_mass)[live]
    slopes = {
        "bayes": lambda: log_density,
        "chi2": lambda: 2 * np.exp(log_density),
        "abnormal": lambda: np.sqrt(2 * np.logaddexp(0, log_density)),
    }[method]()
    level = slopes + eta * (totals - totals.min())[live]
    assert_allclose(level, level[0], rtol=1e-7, atol=1e-5)
    assert np.all(eta * (totals - totals.min())[~live] >= level[0] * (1 - 1e-7))


def test_the_polynomial_exponential_is_exact_to_rounding():
    x = np.random.default_rng(0).uniform(-707, 708, 3000)
    assert_allclose([simd.exp(each) for each in x], np.exp(x), rtol=1e-15)
    assert simd.exp(-np.inf) == 0


def test_the_polynomial_erfcx_matches_scipy():
    x = np.geomspace(1e-6, 1e8, 500)
    assert_allclose([potentials._erfcx(each) for each in x], special.erfcx(x), rtol=1e-13)


@pytest.mark.parametrize("eta", [0.7, "adaptive"])
@pytest.mark.parametrize("method", ["bayes", "chi2", "abnormal"])
def test_a_block_of_rounds_is_played_as_they_would_be_one_by_one(method, eta):
    losses = np.random.default_rng(0).exponential(3, (300, 37))
    losses[:3], losses[140, :5] = 1.0, 40.0 if eta == "adaptive" else np.inf
    learner = gpo.Learner(method, 37, eta=eta)
    paid, run = [learner.update(row) for row in losses], gpo.run(losses, method, eta=eta)
    assert_allclose(run.losses, paid, rtol=1e-9)
    assert_allclose(run.posterior.weights, learner.weights, atol=1e-9)


@pytest.mark.parametrize("size", [33, 1000])
@pytest.mark.parametrize("order", [np.asarray, np.sort, lambda x: np.sort(x)[::-1]])
def test_abnormal_finds_a_small_support_wherever_it_lies(size, order):
    rng = np.random.default_rng(size)
    losses = order(rng.uniform(0, 8, size)) + rng.normal(0, 0.5, (12, size))

    def weights(totals):
        def at(level):
            return np.expm1(np.maximum(level - 3 * (totals - totals.min()), 0) ** 2 / 2) / size

        return at(optimize.brentq(lambda x: at(x).sum() - 1, 0, 9, xtol=1e-14))

    played = np.array([weights(losses[:t].sum(axis=0)) for t in range(13)])
    run = gpo.run(losses, "abnormal", eta=3.0)
    assert np.mean(played[-1] > 0) < 0.1
    assert_allclose(run.losses, (played[:-1] * losses).sum(axis=1), atol=1e-9)
    assert_allclose(run.history["ess"], 1 / (played[:-1] ** 2).sum(axis=1), 1e-8)
    assert_allclose(run.posterior.weights, played[-1], atol=1e-9)
