import bambi as bmb
import faults
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from problems import location
from pymc.distributions.moments.means import mean as mean_of
from scipy import stats

import gposterior as gpo
from gposterior._models.pymc.new_rows.outcome import EXACT_MEANS
from gposterior._models.pymc.robust.power import family_name

RNG = np.random.default_rng(0)
X = RNG.normal(size=30)
Y = RNG.normal(0.4 * X)
NEW = pd.DataFrame({"x": [-2.0, 0.0, 6.0]}, ["low", "middle", "far"])


def fit(model, **options):
    return gpo.posterior(model, random_seed=0, **options)


def through_origin(family=pm.Normal, **options):
    with pm.Model() as model:
        mean = pm.Normal("b") * pm.Data("x", X)
        family("y", mu=mean, sigma=1, **options, observed=pm.Data("seen", Y))
    return model


def exact_predictive(x):
    return stats.norm(x * (X @ Y) / (1 + X @ X), np.sqrt(1 + x**2 / (1 + X @ X)))


def test_a_conjugate_regression():
    found, law = (
        fit(through_origin()).predict(NEW, prob=0.8, random_seed=0),
        exact_predictive(NEW["x"]),
    )
    assert found.index.equals(NEW.index)
    assert_allclose(found, np.c_[law.mean(), law.std(), law.ppf(0.1), law.ppf(0.9)], atol=0.1)


def test_every_mean_that_is_taken_from_pymc_is_that_of_the_draws():
    skewed = {"alpha": 2, "beta": 5}
    distributions = [
        *(family.dist(1, 0.5) for family in (pm.Normal, pm.Laplace, pm.Logistic, pm.LogNormal)),
        *(family.dist(**skewed) for family in (pm.Gamma, pm.Weibull, pm.Beta)),
        pm.StudentT.dist(nu=7, mu=1, sigma=2),
        pm.AsymmetricLaplace.dist(mu=1, b=2, kappa=0.6),
        pm.SkewNormal.dist(mu=1, sigma=2, alpha=3),
        pm.Exponential.dist(3),
        pm.Bernoulli.dist(0.3),
        pm.Binomial.dist(9, 0.3),
        pm.BetaBinomial.dist(n=9, **skewed),
        pm.Poisson.dist(3),
        pm.NegativeBinomial.dist(mu=3, alpha=2),
        pm.DiracDelta.dist(2),
        pm.ZeroInflatedPoisson.dist(0.7, 3),
    ]
    assert set(map(family_name, distributions)) == set(EXACT_MEANS)
    for distribution in distributions:
        many = pm.distributions.shape_utils.change_dist_size(distribution, 40_000)
        draws = pm.draw(many, random_seed=0, mode="FAST_COMPILE")
        error = mean_of(many).eval(mode="FAST_COMPILE")[0] - draws.mean()
        assert abs(error) <= 4 * stats.sem(draws), family_name(distribution)


@pytest.mark.parametrize(
    ("family", "options", "law"),
    [
        (pm.VonMises, {"kappa": 3}, stats.vonmises(3, 2.5)),
        (pm.ExGaussian, {"sigma": 2, "nu": 3}, stats.exponnorm(1.5, 2.5, 2)),
    ],
)
def test_a_family_whose_mean_pymc_has_wrong(family, options, law):
    with pm.Model() as model:
        mu = pm.Normal("m", 2.5, 1e-3) * pm.Data("x", np.ones(3))
        family("y", mu=mu, **options, observed=pm.Data("seen", [2.0, 2.5, 3.0]))
    predicted = fit(model).predict({"x": [1.0]}, random_seed=0).iloc[0]
    draws = law.rvs(100_000, random_state=0)
    assert_allclose(predicted[["mean", "sd"]], [draws.mean(), draws.std()], atol=0.04 * draws.std())


def test_moments_that_do_not_exist_are_nan():
    for nu, missing in ((1, [True, True]), (2, [False, True]), (5, [False, False])):
        found = fit(through_origin(pm.StudentT, nu=nu)).predict(NEW)
        assert found.loc["middle"].isna().tolist() == [*missing, False, False]


def test_calibrated_intervals_cover_overdispersed_counts():
    rng = np.random.default_rng(1)
    post = fit(faults.regression(*faults.geometric_counts(rng), "poisson"))
    x, y = faults.geometric_counts(rng, 1000)
    plain, calibrated = (
        post.predict({"x": x}, calibrated=own, random_seed=0) for own in (False, True)
    )
    assert np.mean((plain["lower"] <= y) & (y <= plain["upper"])) == pytest.approx(0.28, abs=0.06)
    covered = np.mean((calibrated["lower"] <= y) & (y <= calibrated["upper"]))
    assert covered == pytest.approx(0.9, abs=3 * (0.09 / 400 + 0.09 / 1000) ** 0.5)
    assert calibrated["lower"].min() == 0
    assert (calibrated["upper"] % 1 == 0).all()


def test_too_few_rows_to_calibrate_give_the_whole_support():
    with pm.Model() as model:
        pm.Exponential("y", pm.Gamma("rate", 2, 2), observed=[0.5, 1.0, 2.0])
    found = fit(model).predict(pd.DataFrame(index=[7]), calibrated=True, random_seed=0)
    assert found.loc[7, ["lower", "upper"]].tolist() == [0, np.inf]


def test_a_bambi_model_with_levels_and_a_transform():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.uniform(1, 9, 200), "kind": rng.choice(list("abc"), 200)})
    data["y"] = rng.normal(100 + 2 * np.log(data["x"]) + 3 * (data["kind"] == "c"), 0.5)
    post = fit(bmb.Model("y ~ scale(np.log(x)) + kind", data))
    found = post.predict(pd.DataFrame({"kind": ["c", "a"], "x": [np.e, 1.0]}), random_seed=0)
    assert_allclose(found["mean"], [105, 100], atol=0.35)
    assert_allclose(found["sd"], 0.5, atol=0.08)
    with pytest.raises(ValueError, match="kind"):
        post.predict(pd.DataFrame({"kind": ["z"], "x": [1.0]}))


@pytest.mark.parametrize("rows", [2, 60])
def test_a_bambi_model_with_one_predictor(rows):
    x = np.linspace(0, 3, 60)
    data = pd.DataFrame({"x": x, "y": np.random.default_rng(0).normal(2 * x, 0.1)})
    found = fit(bmb.Model("y ~ x", data)).predict(data[["x"]][::-1][:rows], random_seed=0)
    assert_allclose(found["mean"], 2 * x[::-1][:rows], atol=0.1)


def test_a_selection_averages_over_its_classes():
    with pm.Model() as nothing:
        pm.Normal("y", 0 * pm.Data("x", X), 1, observed=pm.Data("seen", Y))
    classes = {"nothing": nothing, "slope": through_origin()}
    selection = gpo.select(classes, class_prior="equal", random_seed=0)
    odds = (
        stats.multivariate_normal(cov=np.eye(30) + np.outer(X, X)).pdf(Y) / stats.norm.pdf(Y).prod()
    )
    share, law = odds / (1 + odds), exact_predictive(NEW["x"])
    assert 0.1 < share < 0.95
    row = selection.summary().loc["b"]
    assert row["probability"] == pytest.approx(share, abs=0.02)
    assert row["mean"] == pytest.approx(exact_predictive(1.0).mean(), abs=0.015)
    assert_allclose(selection.predict(NEW, random_seed=0)["mean"], share * law.mean(), atol=0.08)
    want = np.log(share * law.pdf(1) + (1 - share) * stats.norm.pdf(1))
    assert_allclose(selection.log_predictive(NEW.assign(seen=1.0)), want, atol=0.04)


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_model_with_no_parameters(calibrated):
    with pm.Model() as model:
        pm.Normal(
            "y",
            pm.Data("x", np.zeros(4000)),
            1,
            observed=np.random.default_rng(0).normal(size=4000),
        )
    found = fit(model).predict(NEW, calibrated=calibrated, random_seed=0)
    assert_allclose(found, NEW.to_numpy() * [1, 0, 1, 1] + [0, 1, -1.645, 1.645], atol=0.15)


def test_what_cannot_be_predicted_is_refused():
    with pytest.raises((ValueError, TypeError), match="PyMC"):
        fit(location(Y)).predict([1.0])
    post = fit(through_origin())
    for rows, message in [({"z": [1.0]}, "'x'"), ({"x": [1.0, np.nan]}, "NaN in new row 1")]:
        with pytest.raises(ValueError, match=message):
            post.predict(rows)
