"""Functions of the parameters, and average effects, wherever `var_names` goes."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from problems import location
from scipy import special

import gposterior as gpo

RNG = np.random.default_rng(0)
Y = RNG.normal(1, 2, 80)
DATA = pd.DataFrame({"arm": RNG.choice(["drug", "control"], 150), "age": RNG.uniform(20, 70, 150)})
DATA["site"] = RNG.choice(list("abcdefghij"), 150)
DATA["cured"] = RNG.binomial(1, special.expit((DATA["arm"] == "drug") * DATA["age"] / 40 - 0.5))
SMALL = {"nodes": 1000, "random_seed": 0}


def doubled(theta):
    return 2 * theta


@pytest.fixture(scope="module")
def post():
    return gpo.posterior(location(Y, prior_sd=30), **SMALL)


def test_a_function_is_treated_as_a_parameter(post):
    for table in (
        post.summary(["theta", doubled]),
        post.sandwich(["theta", doubled]).drop(columns=["df", "note"]),
    ):
        assert_allclose(table.loc["doubled"], 2 * table.loc["theta"])
    assert_allclose(post.influence(doubled)["doubled"], 2 * post.influence()["theta"])
    assert post.fragility(doubled).index.unique(0).tolist() == ["doubled"]
    assert post.plot(doubled).axes[0].get_title(loc="left") == "doubled"


def test_a_curved_function_has_the_delta_methods_sandwich(post):
    table = post.sandwich(["theta", np.exp])
    want = table.loc["exp", "mean"] * table.loc["theta", "robust_sd"]
    assert table.loc["exp", "robust_sd"] == pytest.approx(want, rel=0.05)


def test_labels(post):
    both = {"both": lambda theta: np.c_[theta, -theta]}
    names = post.summary([lambda x: x, "theta", both, lambda x: -x]).index.tolist()
    assert names == ["quantity", "theta", "both[0]", "both[1]", "quantity 2"]


@pytest.mark.parametrize(
    ("var_names", "message"),
    [
        (lambda theta: theta.mean(), "nodes first"),
        (lambda theta: np.log(theta - 1.2), "NaN or infinite where the posterior has 0."),
        ({"theta": 3}, "var_names takes"),
        (["theta", {"theta": doubled}], "two entries"),
        (gpo.effect("x"), "PyMC or Bambi"),
    ],
)
def test_a_faulty_quantity_is_refused(post, var_names, message):
    with pytest.raises((TypeError, ValueError), match=message):
        post.summary(var_names)


def test_other_results_take_them_and_can_be_saved(tmp_path):
    problem = location(Y, prior_sd=30)
    table = gpo.compare(problem, ["bayes", "hedge"], **SMALL).summary(["theta", doubled])
    assert table.loc[("hedge", "doubled"), "sd"] == pytest.approx(
        2 * table.loc[("hedge", "theta"), "sd"]
    )
    selection = gpo.select([problem, location(Y, prior_sd=3)], **SMALL)
    table = selection.summary(["theta", doubled])
    assert table.loc["doubled", "mean"] == pytest.approx(2 * table.loc["theta", "mean"])
    calibration = gpo.calibrate(problem, by="sandwich", var_names=doubled, **SMALL)
    for result in (calibration, gpo.report(problem, var_names=doubled, **SMALL)):
        result.save(tmp_path / "result")
        assert "doubled" in repr(result)
        pd.testing.assert_frame_equal(gpo.load(tmp_path / "result").table, result.table)
    mean = calibration.table.loc[calibration.eta, "doubled mean"]
    assert mean == pytest.approx(2 * Y.mean(), abs=0.06)


@pytest.fixture(scope="module")
def trial():
    return gpo.posterior(bmb.Model("cured ~ arm * log(age)", DATA, family="bernoulli"), **SMALL)


def risks(theta, is_drug, age):
    terms = ("Intercept", "arm", "log(age)", "arm:log(age)")
    a, b, c, d = (theta[name].reshape(-1, 1) for name in terms)
    return special.expit(a + b * is_drug + (c + d * is_drug) * np.log(age))


def test_effects_go_through_interactions_transforms_and_links(trial):
    age, is_drug = DATA["age"].to_numpy(), (DATA["arm"] == "drug").to_numpy()

    def risk(theta, *columns):
        return risks(theta, *columns).mean(axis=1)

    by_hand = {
        gpo.effect("arm"): lambda t: risk(t, 1, age) - risk(t, 0, age),
        gpo.effect("arm", "drug", "control"): lambda t: risk(t, 0, age) - risk(t, 1, age),
        gpo.effect("arm", ratio=True): lambda t: risk(t, 1, age) / risk(t, 0, age),
        gpo.effect("age", 30, 60): lambda t: risk(t, is_drug, 60) - risk(t, is_drug, 30),
        gpo.effect("age"): lambda t: (
            500 * (risk(t, is_drug, age + 1e-3) - risk(t, is_drug, age - 1e-3))
        ),
    }
    for effect, function in by_hand.items():
        table = trial.summary([effect, function])
        assert_allclose(table.iloc[0], table.iloc[1], rtol=1e-4)
    assert trial.expect(gpo.effect("arm")) == pytest.approx(
        trial.expect(by_hand[gpo.effect("arm")])
    )


def test_an_effects_sandwich_is_near_that_of_a_difference_in_means(trial):
    by_arm = DATA.groupby("arm")["cured"]
    found = trial.sandwich(gpo.effect("arm")).loc["effect(arm)", "robust_sd"]
    assert found == pytest.approx(np.linalg.norm(by_arm.sem()), rel=0.1)


def test_columns_are_known_by_name(trial):
    want = trial.sandwich("arm", cluster=DATA["site"])
    pd.testing.assert_frame_equal(trial.sandwich("arm", cluster="site"), want)
    with pytest.raises(ValueError, match=r"no column 'town'.*site"):
        trial.sandwich(cluster=["site", "town"])
    for effect, message in [
        (gpo.effect("site"), "not a predictor"),
        (gpo.effect("age", ratio=True), "low and high"),
        (gpo.effect("arm", "control", "placebo"), "placebo"),
    ]:
        with pytest.raises(ValueError, match=message):
            trial.summary(effect)
    with pytest.raises(ValueError, match="both low and high"):
        gpo.effect("age", 30)


def test_the_effect_of_a_column_of_a_pm_data():
    x = RNG.normal(size=(60, 2))
    with pm.Model(coords={"term": ["age", "dose"]}) as model:
        slopes = pm.Normal("b", 0, 1, dims="term")
        rate = pm.math.exp(pm.Data("X", x, dims=("row", "term")) @ slopes)
        pm.Poisson("y", rate, observed=RNG.poisson(np.exp(x[:, 1] / 2)))
    table = gpo.posterior(model, **SMALL).summary(
        [gpo.effect("X[dose]", 0, 1, ratio=True), lambda theta: np.exp(theta["b"][:, 1])]
    )
    assert_allclose(table.iloc[0], table.iloc[1])
