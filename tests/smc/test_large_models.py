"""Gradient moves, hierarchies, hidden modes, flat priors and traces."""

import bambi as bmb
import exact
import mixed
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from problems import online_regression_model, sphere_model
from scipy import special, stats

import gposterior as gpo

GROUP = np.repeat(np.arange(40), np.arange(40) % 8 * 2 + 1)
RNG = np.random.default_rng(0)
Y = RNG.normal(RNG.normal(3, 0.5, 40)[GROUP])
DESIGN = np.c_[np.ones(len(Y)), np.eye(40)[GROUP]]
X = RNG.normal(size=25)
LINE = RNG.normal(50 + 2 * X, 3)
NUTS = {"draws": 400, "tune": 400, "chains": 2, "cores": 1, "progressbar": False, "random_seed": 0}


def fit(model, *method, **options):
    return gpo.posterior(model, *method, random_seed=0, **options)


def assert_moments(post, names, mean, sd):
    summary = post.summary(names)
    assert np.all(abs(summary["mean"] - mean) < 0.15 * np.asarray(sd))
    assert_allclose(summary["sd"], sd, rtol=0.15)


def intercepts(is_centred=True, y=Y):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10)
        tau = pm.HalfNormal("tau")
        z = pm.Normal("z", *((mu, tau) if is_centred else (0, 1)), shape=40)
        pm.Normal(
            "y", (z if is_centred else mu + tau * z)[GROUP], pm.HalfNormal("sigma"), observed=y
        )
    return model


def exact_intercepts(rows=None):
    return mixed.posterior(DESIGN[:rows], Y[:rows], lambda tau: np.r_[10, [tau] * 40], [1, 1])


def assert_intercepts(post):
    want = exact_intercepts()
    assert_moments(post, ["sigma", "tau"], want.scale_mean, want.scale_sd)
    assert_moments(post, "mu", want.mean[0], want.sd[0])
    assert post.log_evidence == pytest.approx(want.log_evidence, abs=0.15)


@pytest.mark.parametrize("is_centred", [True, False])
def test_a_hierarchy_however_it_is_written(is_centred):
    post = fit(intercepts(is_centred))
    assert_intercepts(post)
    assert post.nodes.values.keys() == {"mu", "tau", "z", "sigma"}


def test_the_path_of_a_hierarchy():
    scores = (
        gpo.compare(intercepts(), "bayes", random_seed=0)["bayes"].history["log_score"].cumsum()
    )
    for rows in (30, 120, len(Y)):
        assert scores.iloc[rows - 1] == pytest.approx(exact_intercepts(rows).log_evidence, abs=0.4)


def test_a_path_through_funnels():
    model, regret = online_regression_model(20, rounds=60)
    assert gpo.run(model, "bayes", random_seed=0).regret("bayes") == pytest.approx(regret, rel=0.04)


@pytest.mark.parametrize("method", ["bayes", "chi2", "abnormal"])
def test_a_hundred_dimensions(method):
    model, y = sphere_model(100, rounds=20)
    post = fit(model, method, eta=1)
    want = exact.posterior(method, y, 1)
    squares = post.expect(lambda x: ((x["theta"] - y.mean(axis=0)) ** 2).sum(axis=1))
    assert 10 * (squares + y.var(axis=0).sum()) == pytest.approx(want.loss, abs=0.15 * want.loss_sd)
    assert post.kl == pytest.approx(want.kl, rel=0.01, abs=0.06)


def test_a_discrete_parameter_beside_many_continuous_ones():
    y = np.random.default_rng(0).normal(0.3, 2**0.5, 40)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", shape=40) + 0.5 * pm.Bernoulli("k", 0.5), 1, observed=y)
    evidences = [stats.norm.logpdf(y, mean, 2**0.5).sum() - np.log(2) for mean in (0, 0.5)]
    post = fit(model)
    assert post.expect(lambda x: x["k"]) == pytest.approx(special.softmax(evidences)[1], abs=0.05)
    assert post.log_evidence == pytest.approx(special.logsumexp(evidences), abs=0.15)


def test_a_starved_hierarchy_warns():
    with pytest.warns(gpo.ReliabilityWarning, match="budget"):
        fit(intercepts(), nodes=30)


@pytest.mark.parametrize(
    ("prior", "y", "mean", "log_evidence"),
    [
        (lambda: pm.Normal("mu", 0, 10), (170, 7, 60), 169.3, -344.96),
        (lambda: pm.Cauchy("mu", 0, 2.5), (30000, 10000, 30), 28_621, -334.03),
    ],
)
def test_a_narrow_mode_that_tempering_skips(prior, y, mean, log_evidence):
    with pm.Model() as model:
        pm.Normal(
            "y", prior(), pm.HalfCauchy("sigma", 5), observed=np.random.default_rng(0).normal(*y)
        )
    post = fit(model)
    row = post.summary().loc["mu"]
    assert row["mean"] == pytest.approx(mean, abs=0.15 * row["sd"])
    assert post.log_evidence == pytest.approx(log_evidence, abs=0.1)


def test_two_modes_of_unequal_width():
    def loss(x, _):
        return np.log(2) - np.logaddexp(
            stats.norm.logpdf(x, -3, 0.45).sum(1), stats.norm.logpdf(x, 3).sum(1)
        )

    post = fit(gpo.Problem(stats.uniform(np.full(8, -10), 20), loss))
    assert post.expect(lambda x: x[:, 0] < 0) == pytest.approx(0.5, abs=0.06)
    assert post.log_evidence == pytest.approx(-8 * np.log(20), abs=0.15)


def test_an_indicator_between_priors_of_unequal_width():
    with pm.Model() as model:
        mean = pm.math.switch(pm.Bernoulli("k", 0.5), pm.Normal("b", 0, 300), pm.Normal("a", 0, 10))
        pm.Normal("y", mean, 1.5, observed=np.random.default_rng(5).normal(3, 1.5, 100))
    assert fit(model).expect(lambda x: x["k"]) == pytest.approx(0.0334, abs=0.008)


def test_a_non_centred_hierarchy_with_strong_data():
    y = [28, 8, -3, 7, -1, 1, 18, 12]
    errors = np.array([15, 10, 16, 11, 9, 11, 10, 18]) / 50
    with pm.Model() as model:
        effects = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=8)
        pm.Normal("y", effects, errors, observed=y)
    assert fit(model).summary().loc["tau", "sd"] == pytest.approx(3.35, rel=0.1)


def test_a_gaussian_process_that_fails_at_extreme_draws():
    x = np.linspace(0, 5, 12)
    with pm.Model() as model:
        kernel = pm.HalfCauchy("eta", 5) ** 2 * pm.gp.cov.ExpQuad(1, pm.Gamma("length", 2, 1))
        f = pm.gp.Latent(cov_func=kernel).prior("f", x[:, None])
        pm.Normal("y", f, 0.3, observed=np.sin(x))
    assert fit(model).log_evidence == pytest.approx(-7.218, abs=0.2)


def flat_line():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * X, pm.HalfFlat("sigma"), observed=LINE)
    return model


def test_a_regression_with_flat_priors():
    design = np.c_[np.ones(25), X]
    mean, squares = np.linalg.lstsq(design, LINE)[:2]
    post = fit(flat_line())
    freedom = 25 - 2 - 1
    sd = np.sqrt(np.linalg.inv(design.T @ design).diagonal() * squares / (freedom - 2))
    assert_moments(post, ["a", "b"], mean, sd)
    assert np.isnan(post.log_evidence) and np.isnan(post.kl)
    assert "flat" in repr(post)
    assert post.sandwich()["robust_sd"].notna().any()


def test_what_needs_a_proper_prior_is_refused_or_left_out():
    for options in ({"method": "abnormal"}, {"loss_range": (0, 5)}, {"eta": "adaptive"}):
        with pytest.raises(ValueError, match="proper prior.*'a'.*pm.Normal"):
            fit(flat_line(), **options)
    comparison = gpo.compare(flat_line(), random_seed=0)
    assert list(comparison) == ["bayes"]
    assert "Left out" in repr(comparison)


@pytest.mark.parametrize("case", ["sum", "unused", "separated", "one row"])
def test_an_improper_posterior_is_refused(case):
    with pm.Model() as model:
        a = pm.Flat("a")
        if case == "separated":
            pm.Bernoulli("y", logit_p=a * X, observed=X > 0)
        elif case == "one row":
            pm.Normal("y", a, pm.HalfFlat("sigma"), observed=LINE[:2])
        else:
            pm.Normal("y", a + pm.Flat("b") * float(case == "sum"), 3, observed=LINE)
    with pytest.raises(ValueError, match="improper"):
        fit(model)


@pytest.mark.filterwarnings("ignore::UserWarning:pymc", "ignore::UserWarning:pytensor")
def test_a_trace_gives_the_same_posterior_and_one_of_other_data_is_refused():
    model = intercepts()
    trace = pm.sample(model=model, **NUTS)
    assert_intercepts(fit(model, nodes=trace))
    with pm.Model() as other_prior:
        z = pm.Normal("z", pm.Normal("mu", 0, 0.5), pm.HalfNormal("tau"), shape=40)
        pm.Normal("y", z[GROUP], pm.HalfNormal("sigma"), observed=Y)
    for other, message in [
        (intercepts(y=Y[::-1]), "other observations of 'y'"),
        (other_prior, "another model"),
        (flat_line(), "another model: of 'a'"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(other, nodes=trace)


def test_the_trace_of_a_bambi_hierarchy():
    data = pd.DataFrame({"y": Y, "x": np.resize(X, len(Y)) + 20, "group": GROUP % 8})
    model = bmb.Model("y ~ x + (1 | group)", data)
    trace = model.fit(**NUTS, target_accept=0.9)
    names = ["Intercept", "x", "sigma"]
    post = fit(model, nodes=trace)
    plain = fit(model)
    assert_moments(post, names, *plain.summary(names)[["mean", "sd"]].to_numpy().T)
    assert post.log_evidence == pytest.approx(plain.log_evidence, abs=0.15)
