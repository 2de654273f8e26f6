"""The density power loss: its formulas, its posteriors, its rate, and where it has none."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import engel_data, location
from scipy import integrate, special, stats

import gposterior as gpo
from gposterior._models.problem import as_evaluator

TEN = np.array([-1.2, -0.7, -0.3, 0, 0.1, 0.4, 0.6, 0.9, 1.3, 12])
COUNTS = np.array([2, 3, 1, 4, 2, 3, 2, 1, 3, 40])
CLEAN = np.random.default_rng(0).normal(size=60)
SPOILED = np.where(np.arange(60) % 20 == 19, 12, CLEAN)


def fit(model, *method, **options):
    return gpo.posterior(model, *method, random_seed=0, **options)


def assert_posterior(post, **expected):
    for name, (mean, sd) in expected.items():
        row = post.summary().loc[name]
        assert row["mean"] == pytest.approx(mean, abs=0.15 * sd)
        assert row["sd"] == pytest.approx(sd, rel=0.15)


def sample(y, prior_sd=5):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, prior_sd)
        sigma = pm.LogNormal("sigma", 0, 0.5)
        pm.Normal("y", mu, sigma, observed=pm.Data("seen", y))
    return model


def line(x, y, unit=1):
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 2 * unit) + pm.Normal("b", 0, 2 * unit) * np.asarray(x)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2 * unit), observed=unit * np.asarray(y))
    return model


def planted():
    rng = np.random.default_rng(3)
    x = rng.normal(size=400)
    y = 0.5 * x + rng.normal(size=400)
    y[np.argsort(x)[-40::5]] -= 10
    return x, y


FAMILIES = {
    "Normal": (lambda x: {"mu": 1, "sigma": x}, lambda x: stats.norm(1, x)),
    "StudentT": (lambda x: {"nu": 4 * x, "sigma": x}, lambda x: stats.t(4 * x, 0, x)),
    "Laplace": (lambda x: {"mu": 1, "b": x}, lambda x: stats.laplace(1, x)),
    "Exponential": (lambda x: {"lam": x}, lambda x: stats.expon(0, 1 / x)),
    "Gamma": (lambda x: {"alpha": 1 + x, "beta": x}, lambda x: stats.gamma(1 + x, 0, 1 / x)),
    "LogNormal": (lambda x: {"mu": x, "sigma": x}, lambda x: stats.lognorm(x, 0, np.exp(x))),
    "Bernoulli": (lambda x: {"p": x}, stats.bernoulli),
    "Categorical": (lambda x: {"p": pm.math.stack([1 - x, x])}, stats.bernoulli),
    "Binomial": (lambda x: {"n": 40, "p": x}, lambda x: stats.binom(40, x)),
    "Poisson": (lambda x: {"mu": 300 * x**3}, lambda x: stats.poisson(300 * x**3)),
    "NegativeBinomial": (lambda x: {"n": 3 * x, "p": x}, lambda x: stats.nbinom(3 * x, x)),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("beta", [0.1, 0.75])
def test_the_loss_against_quadrature(family, beta):
    (parameters, frozen), points = FAMILIES[family], np.array([0.1, 0.4, 0.9])
    is_discrete = hasattr(frozen(0.5), "pmf")
    y = np.array([0, 1, 1]) if is_discrete else np.array([0.2, 1.0, 3.0])
    with pm.Model() as model:
        getattr(pm, family)("y", **parameters(pm.Uniform("x")), observed=y)
    table = as_evaluator(model).source.power_loss(beta).losses({"x": points}, 0, 3)
    for losses, law in zip(table.T, map(frozen, points), strict=True):
        if is_discrete:
            density = law.pmf(y)
            area = np.sum(law.pmf(np.arange(3000)) ** (1 + beta))
        else:
            density = law.pdf(y)
            area = integrate.quad(lambda u, p=law: p.pdf(p.ppf(u)) ** beta, 0, 1)[0]
        assert_allclose(losses, area / (1 + beta) - density**beta / beta, 1e-5, 5e-5)


@pytest.mark.parametrize(
    ("beta", "mu", "sigma"),
    [
        (0, (1.255, 1.024), (3.259, 0.618)),
        (0.25, (0.136, 0.461), (1.013, 0.357)),
        (0.5, (0.142, 0.721), (1.132, 0.480)),
    ],
)
def test_ten_rows_with_an_outlier(beta, mu, sigma):
    assert_posterior(fit(sample(TEN), robustness=beta, eta=1), mu=mu, sigma=sigma)


@pytest.mark.parametrize(("beta", "rate"), [(0, (6.0, 0.756)), (0.5, (2.712, 0.913))])
def test_counts_with_an_outlier(beta, rate):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 0.5), observed=COUNTS)
    assert_posterior(fit(model, robustness=beta, eta=1), rate=rate)


def test_the_default_rate_does_not_depend_on_units():
    assert_posterior(fit(line(*planted())), b=(0.090, 0.082))
    for unit in (1, 1000):
        post = fit(line(*planted(), unit), robustness=0.25)
        assert_posterior(post, b=(0.413 * unit, 0.053 * unit))
        assert post.eta == pytest.approx(1.66 * unit**0.25, rel=0.05)


def test_engel():
    post = fit(line(*engel_data()[["income", "foodexp"]].to_numpy().T), robustness=0.25)
    assert_posterior(post, b=(1.049, 0.042))
    assert post.eta == pytest.approx(0.79, rel=0.06)


@pytest.mark.parametrize("method", ["hedge", "abnormal", "chi2", "adahedge", "squint"])
def test_other_methods_discount_outliers_too(method):
    options = {"loss_range": "auto"} if method == "squint" else {}
    post = fit(sample(SPOILED, prior_sd=1), method, robustness=0.5, nodes=1500, **options)
    assert SPOILED.mean() > 0.6
    assert abs(post.summary().loc["mu", "mean"] - CLEAN.mean()) < 0.2


def test_a_discrete_outcome_has_the_papers_bound_with_no_clipping():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 0.5), observed=np.tile(COUNTS, 5))
    options = {"robustness": 0.5, "loss_range": "auto", "eta": "theory", "random_seed": 0}
    run = gpo.run(model, "abnormal", **options)
    assert run.posterior.loss_range == pytest.approx((-4 / 3, 2 / 3))
    assert run.history["clipped"].max() == 0
    assert run.regret("bayes") < run.bound("bayes") < np.inf
    assert "root-KL" in repr(run)


def test_a_run_opens_with_bayes_and_says_so():
    model = sample(SPOILED)
    entries = ["bayes", {"method": "bayes", "robustness": 0.25}]
    plain, robust = gpo.compare(model, entries, nodes=1500, random_seed=0).values()
    same = plain.history["log_score"] == robust.history["log_score"]
    assert same[:10].all() and not same[30:].any()
    assert "Bayes played the first" in repr(robust)
    assert "hindsight" in repr(robust)


def test_a_learner_needs_a_rate_and_goes_on_from_a_file(tmp_path):
    model = sample(SPOILED)
    with pytest.raises(ValueError, match="eta"):
        gpo.Learner("bayes", model, robustness=0.25)
    learner = gpo.Learner("bayes", model, robustness=0.25, eta=1, random_seed=0)
    learner.observe({"seen": SPOILED[:30]})
    learner.save(tmp_path / "state")
    loaded = gpo.load(tmp_path / "state", model)
    rest = {"seen": SPOILED[30:]}
    assert_array_equal(loaded.observe(rest), learner.observe(rest))
    batch = fit(model, robustness=0.25, eta=1).summary()
    assert_posterior(loaded.posterior, **batch[["mean", "sd"]].T.to_dict("list"))


def test_a_selection_is_not_swayed_by_outliers():
    x, y = planted()
    with pm.Model() as level:
        pm.Normal("y", pm.Normal("a", 0, 2), pm.HalfNormal("sigma", 2), observed=y)
    classes = {"level": level, "line": line(x, y)}
    options = {"nodes": 1500, "random_seed": 0}
    assert gpo.select(classes, **options).probabilities["line"] < 0.1
    assert gpo.select(classes, robustness=0.25, **options).probabilities["line"] > 0.99


def test_ties_are_refused_with_a_robustness_that_would_do():
    model = sample(np.where(np.arange(60) < 14, 0, CLEAN))
    with pytest.raises(ValueError, match="improper: 23%.*past 18%.*robustness=0.5 would do"):
        fit(model, robustness=0.25)
    assert fit(model, robustness=0.5).summary().loc["sigma", "lower"] > 0.2
    with pytest.raises(ValueError, match="No robustness would do"):
        fit(sample(np.where(np.arange(60) < 30, 0, CLEAN)), robustness=0.5)


def test_a_hierarchy_with_few_rows_to_a_group_is_refused():
    group, x = np.divmod(np.arange(60), 5)
    with pm.Model() as model:
        a, b = (pm.Normal(k, 0, pm.HalfNormal(f"tau_{k}"), shape=12) for k in "ab")
        pm.Normal("y", a[group] + b[group] * x, pm.HalfNormal("sigma"), observed=CLEAN)
    with pytest.raises(ValueError, match="improper: 40%.*No robustness"):
        fit(model, robustness=0.5)


def test_a_scale_that_depends_on_covariates_needs_a_floor():
    def model(least):
        with pm.Model() as made:
            log_scale = pm.Normal("c") + pm.Normal("d") * np.linspace(-1, 1, 60)
            pm.Normal("y", pm.Normal("mu"), least + pm.math.exp(log_scale), observed=SPOILED)
        return made

    with pytest.raises(ValueError, match="Give it a floor"):
        fit(model(0), robustness=0.25)
    assert abs(fit(model(0.3), robustness=0.5).summary().loc["mu", "mean"]) < 0.3


def test_the_plateau_of_a_wide_prior_warns():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 100)
        sigma = pm.HalfNormal("sigma", 100)
        pm.Normal("y", mu, sigma, observed=CLEAN[:10] + 5)
    with pytest.warns(gpo.ReliabilityWarning, match="prior's tails survive"):
        fit(model, robustness=0.5, eta=1)


def test_no_events_give_the_stated_fallback():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=np.zeros(30, int))
    with pytest.warns(gpo.ReliabilityWarning, match="No rate matches the sandwich"):
        post = fit(model, robustness=0.5)
    p = np.linspace(0, 1, 4001)
    weights = special.softmax(
        -post.eta * 30 * ((p**1.5 + (1 - p) ** 1.5) / 1.5 - 2 * (1 - p) ** 0.5)
    )
    assert_posterior(post, p=(weights @ p, np.cov(p, aweights=weights, bias=True) ** 0.5))


def test_what_has_no_such_loss_is_refused_by_name():
    with pm.Model() as weibull:
        pm.Weibull("life", pm.HalfNormal("k"), 1, observed=[1.0, 2.0])
    with pm.Model() as flat:
        pm.Normal("y", pm.Flat("mu"), 1, observed=TEN)
    for problem, message in [
        (weibull, "'life', which is a Weibull"),
        (flat, "proper prior.*'mu'"),
        (location(TEN), "PyMC"),
        (pd.DataFrame([[0.0, 1.0]]), "PyMC"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            fit(problem, robustness=0.25)
    for wrong in (-0.1, np.nan, 50, "high"):
        with pytest.raises((ValueError, TypeError), match="robustness"):
            fit(sample(TEN), robustness=wrong)
