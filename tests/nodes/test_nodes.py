import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import location, location_evidence
from scipy import stats

import gposterior as gpo

STANDARD = stats.norm(0, 1)
SCALE = np.array([[2.0, 0.5], [0.5, 1.0]])
PRIORS = {
    "normal": (stats.norm([1, 2], [1, 3]), [1, 2]),
    "gamma": (stats.gamma(3, scale=2), 6),
    "uniform": (stats.uniform(2, 4), 4),
    "above": (stats.weibull_max(1), -1),
    "binomial": (stats.binom(5, 0.3), 1.5),
    "listed": (stats.rv_discrete(values=([0.5, 4], [0.25, 0.75])), 3.125),
    "newer": (stats.Normal(mu=2, sigma=1), 2),
    "mvn": (stats.multivariate_normal([1, -1], SCALE), [1, -1]),
    "mvt": (stats.multivariate_t([1, -1], SCALE, df=8), [1, -1]),
    "dirichlet": (stats.dirichlet([1, 2, 5]), [0.125, 0.25, 0.625]),
    "wishart": (stats.wishart(5, SCALE), 5 * SCALE),
    "invwishart": (stats.invwishart(9, SCALE), SCALE / 6),
}


@pytest.mark.parametrize("name", PRIORS)
def test_every_kind_of_node_has_the_priors_mean(name):
    prior, mean = PRIORS[name]
    node_sets = [
        gpo.Nodes.sample(prior, 4096, random_seed=0),
        gpo.Nodes.sobol(prior, 4096, random_seed=0),
    ]
    node_sets += [gpo.Nodes.grid(prior, 40, rule=rule) for rule in ("gauss", "quantile")]
    tolerance = 4 * node_sets[0].values.std(axis=0) / 64
    for nodes in node_sets:
        assert np.all(abs(np.tensordot(np.exp(nodes.log_mass), nodes.values, 1) - mean) < tolerance)


@pytest.mark.parametrize("name", PRIORS)
def test_the_ladder_agrees_with_reweighted_sobol_points(name):
    prior, mean = PRIORS[name]
    problem = gpo.Problem(prior, lambda x, _: 8 * abs(x - mean - 0.2).reshape(len(x), -1).mean(1))
    adapted = gpo.posterior(problem, random_seed=0)
    dense = gpo.posterior(problem, nodes=gpo.Nodes.sobol(prior, 2**19, random_seed=0))
    error = np.hypot(adapted.log_evidence_error, dense.log_evidence_error)
    assert adapted.log_evidence == pytest.approx(dense.log_evidence, abs=4 * error)


def test_a_gauss_grid_is_exact_for_a_conjugate_model():
    y = np.array([0.5, 1.5, 2.0])
    post = gpo.posterior(location(y), nodes=gpo.Nodes.grid(STANDARD, 1000))
    assert np.isfinite(post.nodes.log_mass).all()
    assert_allclose(post.summary()[["mean", "sd"]], [[1, 0.5]], rtol=1e-9)
    assert_allclose(post.summary()[["lower", "upper"]], [[0.02, 1.98]], atol=0.01)
    assert post.log_evidence == pytest.approx(location_evidence(y), abs=1e-9)


@pytest.mark.parametrize(
    ("loss", "message"),
    [(lambda x, _: 500 * (x - 0.3) ** 2, "coarse"), (lambda x, _: -14 * x, "edge")],
)
def test_a_grid_that_misses_the_posterior_warns(loss, message):
    with pytest.warns(gpo.ReliabilityWarning, match=message):
        gpo.posterior(gpo.Problem(STANDARD, loss), nodes=gpo.Nodes.grid(STANDARD, 64))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gpo.Nodes.grid(stats.norm(np.zeros(12), 1), 30), "531,441,000,000,000,000 nodes"),
        (lambda: gpo.Nodes.grid(STANDARD, 10**6), "limit of 10,000"),
        (lambda: gpo.Nodes.sample(STANDARD, 10**10), "limits"),
        (lambda: gpo.Nodes.sobol(STANDARD, 10**10), "limits"),
        (lambda: gpo.Nodes.union([10**9]), "limits"),
        (lambda: gpo.Learner("bayes", 10**12), "limits"),
        (lambda: gpo.posterior(location([1.0]), nodes=10**9), "limit of 2,000,000"),
        (lambda: gpo.posterior(gpo.Problem(stats.norm(np.zeros(501), 1), np.add)), "limit of 500"),
        (lambda: gpo.select([[[0.0]]] * 1001), "limit of 1,000"),
        (lambda: gpo.Nodes([1, 2], [0]), "shape"),
        (lambda: gpo.Nodes([1, 2], [0, np.nan]), "NaN"),
        (lambda: gpo.Nodes([1, np.inf]), "finite"),
        (lambda: gpo.Nodes({"a": [1], "b": [1, 2]}), "same number"),
        (lambda: gpo.Nodes.sample(stats.gamma, 5), "frozen"),
        (lambda: gpo.Nodes.sample(stats.norm(0, -1), 5), "invalid parameters"),
        (lambda: gpo.posterior(location([1.0]), nodes=gpo.Nodes({"a": [1]})), "do not fit"),
    ],
)
def test_limits_and_bad_nodes_are_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_nodes_are_copies_that_cannot_be_written_to():
    values = np.array([1.0, 2.0])
    nodes = gpo.Nodes(values)
    values[0] = 9
    assert nodes.values[0] == 1
    with pytest.raises(ValueError, match="read-only"):
        nodes.values[0] = 5
