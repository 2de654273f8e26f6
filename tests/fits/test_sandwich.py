"""Influence, sandwich intervals and the bound on the risk, against their classical formulas."""

import exact
import faults
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from problems import location, regression
from scipy import special, stats

import gposterior as gpo

Y = np.random.default_rng(0).normal(1, 3, 80)


def fit(model, *method, **options):
    return gpo.posterior(model, *method, random_seed=0, **options)


def test_engel(engel):
    post = fit(engel)
    assert_allclose(post.sandwich()["robust_sd"], [0.0269, 0.0972, 0.0458], rtol=0.1)
    moves = post.influence("b")["b"]
    assert moves.abs().nlargest(3).index.tolist() == [1138, 1059, 1105]
    assert_allclose(moves[[1138, 1059, 1105]], [-0.087, 0.028, -0.024], rtol=0.1)
    table = post.sandwich("b", prob=0.5).loc["b"]
    assert table["upper"] - table["mean"] == pytest.approx(0.6755 * table["robust_sd"], rel=1e-3)


def test_a_normal_mean_has_a_closed_form():
    post = fit(location(pd.Series(Y, pd.date_range("2020", periods=80))), eta=0.5)
    want = 0.5 * (Y - 0.5 * Y.sum() / 41) / 41
    assert post.influence().index[-1] == pd.Timestamp("2020-03-20")
    assert_allclose(post.influence()["theta"], want, atol=0.05 * abs(want).max())


def test_editing_an_influence_table_changes_no_later_one():
    post = fit(location(Y))
    edited = post.influence()
    edited.iloc[:, 0] = 0.0
    assert_allclose(post.influence(), post.influence("theta"))


@pytest.mark.parametrize("method", ["chi2", "abnormal"])
def test_other_regularizers_against_a_finite_difference(method):
    theta, y = np.linspace(-5, 5, 2001), Y[:20]
    log_mass, losses = special.log_softmax(-(theta**2) / 2), (y[:, None] - theta) ** 2 / 2

    def mean(totals):
        return np.exp(exact.log_weights(method, log_mass, totals, 0.3)) @ theta

    totals = losses.sum(axis=0)
    want = np.array([(mean(totals + 1e-4 * x) - mean(totals - 1e-4 * x)) / 2e-4 for x in losses])
    found = fit(location(y), method, eta=0.3, nodes=16_000).influence()["theta"]
    assert_allclose(found, want, atol=0.05 * abs(want).max())


def test_rows_and_clusters_against_least_squares():
    rng, group = np.random.default_rng(1), np.arange(400) // 10
    x = np.c_[np.ones(400), rng.normal(rng.normal(size=40)[group]), rng.normal(size=400)]
    y = rng.normal(x @ [1, 0.5, 0] + rng.normal(size=40)[group], 0.3 + abs(x[:, 2]))
    moves = x @ np.linalg.inv(x.T @ x) * (y - x @ np.linalg.lstsq(x, y)[0])[:, None]
    post, labels = fit(regression(x, y, scale=10)), [f"county {k}" for k in group]
    by_cluster = pd.DataFrame(moves).groupby(labels, sort=False).sum()
    assert_allclose(post.sandwich("beta")["robust_sd"], np.linalg.norm(moves, axis=0), 0.1)
    found = post.sandwich("beta", cluster=labels)["robust_sd"]
    assert_allclose(found, np.linalg.norm(by_cluster, axis=0), 0.1)
    assert_allclose(
        post.influence("beta", cluster=labels).loc[by_cluster.index], by_cluster, atol=0.006
    )
    assert post.sandwich(cluster=group % 3)["note"].str.contains("6 clusters or more").all()
    for wrong in (labels[1:], [None, *labels[1:]]):
        with pytest.raises(ValueError, match="cluster"):
            post.sandwich(cluster=wrong)


@pytest.mark.parametrize("is_centred", [True, False])
def test_in_a_hierarchy_the_unit_is_the_group(is_centred):
    rng, group = np.random.default_rng(2), np.arange(400) // 10
    y = rng.normal(rng.normal(1, 0.8, 40)[group])
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 2)
        z = pm.Normal("z", *((mu, tau) if is_centred else (0, 1)), shape=40)
        pm.Normal(
            "y", (z if is_centred else mu + tau * z)[group], pm.HalfNormal("sigma"), observed=y
        )
    table = fit(model).sandwich()
    want = y.reshape(40, 10).mean(axis=1).std() / 40**0.5
    assert table.loc["mu", "robust_sd"] == pytest.approx(want, rel=0.1)
    assert np.isnan(table.loc["z[3]", "robust_sd"])
    assert "one group" in table.loc["z[3]", "note"]


def test_crossed_effects_have_no_sandwich():
    first, second = np.divmod(np.arange(80), 8)
    with pm.Model() as model:
        a, b = (
            pm.Normal(k, 0, pm.HalfNormal(f"tau_{k}"), shape=n) for k, n in (("a", 10), ("b", 8))
        )
        pm.Normal("y", pm.Normal("mu", 0, 5) + a[first] + b[second], 3, observed=Y)
    row = fit(model).sandwich("mu").loc["mu"]
    assert np.isnan(row[["robust_sd", "lower", "upper"]].astype(float)).all()
    assert "effects cross" in row["note"]


def test_a_parameter_that_rests_on_few_rows_has_no_sandwich():
    x = np.c_[np.ones(80), np.arange(80) < 2]
    notes = fit(regression(x, Y / 3, scale=10)).sandwich("beta")["note"]
    assert notes.tolist() == ["", "It rests on a few of the rows."]


def test_the_rate_that_matches_the_sandwich():
    chosen = gpo.calibrate(location(Y, prior_sd=30), by="sandwich", random_seed=0)
    assert chosen.eta == pytest.approx(1 / Y.var(), rel=0.08)
    twice, pairs = location(Y.repeat(2), prior_sd=30), np.arange(160) // 2
    chosen = gpo.calibrate(twice, by="sandwich", cluster=pairs, random_seed=0)
    assert chosen.eta == pytest.approx(0.5 / Y.var(), rel=0.08)


def test_a_learner_and_a_loaded_result_have_one_too(tmp_path):
    post = fit(model := faults.heteroscedastic(np.random.default_rng(0)))
    post.save(tmp_path / "post")
    pd.testing.assert_frame_equal(gpo.load(tmp_path / "post", model).sandwich(), post.sandwich())
    with pytest.raises(ValueError, match="problem="):
        gpo.load(tmp_path / "post").sandwich()
    learner = gpo.Learner("bayes", location(Y[:1], prior_sd=30), random_seed=0)
    learner.observe(Y)
    assert learner.posterior.sandwich()["robust_sd"].item() == pytest.approx(stats.sem(Y), rel=0.1)


def test_the_bound_on_the_risk():
    losses = np.c_[np.arange(1000) < 100, np.ones(1000)]
    nodes = gpo.Nodes(np.arange(2), np.log([np.exp(-5), 1 - np.exp(-5)]))
    assert gpo.posterior(losses, nodes=nodes).risk_bound(0.05) == pytest.approx(0.1531, abs=5e-5)
    assert 0 < fit(location(Y), loss_range=(0, 50)).risk_bound() < 1
    for options, message in [({}, "bounded loss"), ({"loss_range": "auto"}, "hindsight")]:
        with pytest.raises(ValueError, match=message):
            fit(location(Y), **options).risk_bound()


def test_two_outliers_leave_the_mean_its_sandwich():
    y = np.r_[np.random.default_rng(0).normal(size=98), 12, 15]
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 5), pm.HalfNormal("sigma", 5), observed=y)
    found = gpo.posterior(model, random_seed=0).sandwich("mu")["robust_sd"].item()
    assert found == pytest.approx(y.std() / 10, rel=0.1)


@pytest.mark.parametrize("seed", [2, 19])
def test_the_mean_of_a_balanced_hierarchy_rests_on_all_its_groups(seed):
    model = faults.hierarchy(np.random.default_rng(seed))
    means = model["seen"].get_value().reshape(20, 5).mean(axis=1)
    found = gpo.posterior(model, nodes=1000, random_seed=seed).sandwich("mu")["robust_sd"].item()
    assert found == pytest.approx(means.std() / 20**0.5, rel=0.2)
