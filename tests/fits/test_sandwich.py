"""Influence, sandwich intervals and the bound on the risk, against their classical formulas."""

import exact
import faults
import jackknife
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from problems import ROOT, location, regression
from scipy import special, stats

import gposterior as gpo

Y = np.random.default_rng(0).normal(1, 3, 80)


def fit(model, *method, **options):
    return gpo.posterior(model, *method, random_seed=0, **options)


def test_engel(engel):
    data = pd.read_csv(ROOT / "examples/data/engel.csv").apply(
        lambda x: (x - x.mean()) / x.std(ddof=0)
    )
    x, y = np.c_[np.ones(235), data["income"]], data["foodexp"].to_numpy()
    post = fit(engel)
    table = post.sandwich(["a", "b"], time=False, prob=0.5)
    sd, _, half_width = jackknife.sandwich(x, y, prob=0.5)
    assert_allclose(table["robust_sd"], sd, rtol=0.05)
    assert_allclose(table["upper"] - table["mean"], half_width, rtol=0.05)
    assert_allclose(post.influence(["a", "b"]), jackknife.moves(x, y)[1], atol=0.005)
    assert post.influence("b")["b"].abs().idxmax() == 1138


def test_a_normal_mean_has_a_closed_form():
    post = fit(location(pd.Series(Y, pd.date_range("2020", periods=80))), eta=0.5)
    want = 0.5 * Y.sum() / 41 - 0.5 * (Y.sum() - Y) / 40.5
    assert post.influence().index[-1] == pd.Timestamp("2020-03-20")
    assert_allclose(post.influence()["theta"], want, atol=0.05 * abs(want).max())


def test_editing_an_influence_table_changes_no_later_one():
    post = fit(location(Y))
    edited = post.influence()
    edited.iloc[:, 0] = 0.0
    assert_allclose(post.influence(), post.influence("theta"))


@pytest.mark.parametrize("method", ["chi2", "abnormal"])
def test_other_regularizers_against_a_fit_without_the_row(method):
    theta, y = np.linspace(-5, 5, 2001), Y[:20]
    log_mass, losses = special.log_softmax(-(theta**2) / 2), (y[:, None] - theta) ** 2 / 2

    def mean(totals):
        return np.exp(exact.log_weights(method, log_mass, totals, 0.3)) @ theta

    totals = losses.sum(axis=0)
    want = np.array([mean(totals) - mean(totals - x) for x in losses])
    found = fit(location(y), method, eta=0.3, nodes=16_000).influence()["theta"]
    assert_allclose(found, want, atol=0.05 * abs(want).max())


def test_rows_and_clusters_against_least_squares():
    rng, group = np.random.default_rng(1), np.arange(400) // 10
    x = np.c_[np.ones(400), rng.normal(rng.normal(size=40)[group]), rng.normal(size=400)]
    y = rng.normal(x @ [1, 0.5, 0] + rng.normal(size=40)[group], 0.3 + abs(x[:, 2]))
    post, labels = fit(regression(x, y, scale=10)), [f"county {k}" for k in group]
    by_row = post.sandwich("beta", time=False)["robust_sd"]
    assert_allclose(by_row, jackknife.sandwich(x, y)[0], 0.1)
    found = post.sandwich("beta", cluster=labels)["robust_sd"]
    assert_allclose(found, jackknife.sandwich(x, y, group)[0], 0.1)
    moves = post.influence("beta", cluster=labels)
    assert moves.index[3] == "county 3"
    assert_allclose(moves, jackknife.moves(x, y, group)[1], atol=0.006)
    assert post.sandwich(cluster=group % 3)["df"].between(1, 2).all()
    assert post.sandwich(cluster=0 * group)["robust_sd"].isna().all()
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
    table = (post := fit(model)).sandwich()
    want = stats.sem(y.reshape(40, 10).mean(axis=1))
    assert table.loc["mu", "df"] == pytest.approx(39, rel=0.1)
    scale, bayes = table.loc["tau"], post.summary("tau").loc["tau"]
    assert scale["lower"] <= bayes["lower"] and scale["upper"] >= bayes["upper"]
    assert table.loc["mu", "robust_sd"] == pytest.approx(want, rel=0.1)
    assert np.isnan(table.loc["z[3]", "robust_sd"])
    assert "one group" in table.loc["z[3]", "note"]


def test_crossed_effects_are_two_ways():
    rng = np.random.default_rng(0)
    y = rng.normal(rng.normal(0, 1.5, (12, 1)) + rng.normal(0, 1.5, 10))
    first, second = np.divmod(np.arange(120), 10)
    with pm.Model() as model:
        a, b = (
            pm.Normal(k, 0, pm.HalfNormal(f"tau_{k}", 3), shape=n)
            for k, n in (("a", 12), ("b", 10))
        )
        pm.Normal("y", pm.Normal("mu", 0, 50) + a[first] + b[second], 1, observed=y.ravel())
    row = fit(model).sandwich("mu").loc["mu"]
    variance = stats.sem(y.mean(axis=0)) ** 2 + stats.sem(y.mean(axis=1)) ** 2 - 1 / 120
    assert row["robust_sd"] == pytest.approx(variance**0.5, rel=0.12)
    assert (
        6 < row["df"] < 9.5
    )  # The smaller way has 9, and noise in its shares can only lower that.


def test_groups_with_slopes_are_integrated_out():
    rng, group = np.random.default_rng(0), np.arange(150) // 10
    x = np.arange(150) % 10 - 4.5
    y = rng.normal(rng.normal(size=15)[group] + rng.normal(1, 0.5, 15)[group] * x)
    with pm.Model() as model:
        level = pm.Normal("level", 0, pm.HalfNormal("tau", 2), shape=15)
        slope = pm.Normal("slope", pm.Normal("mean", 0, 10), pm.HalfNormal("omega", 2), shape=15)
        pm.Normal("y", level[group] + slope[group] * x, 1, observed=y)
    slopes = y.reshape(15, 10) @ x[:10] / (x[:10] @ x[:10])
    post = fit(model)
    assert post.sandwich("mean")["robust_sd"].item() == pytest.approx(stats.sem(slopes), rel=0.08)
    moves = post.influence(["mean", "slope[0]"], cluster=group)
    assert_allclose(moves["mean"], (slopes - slopes.mean()) / 14, atol=0.1 * stats.sem(slopes))
    assert moves["slope[0]"].isna().all()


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
    assert found == pytest.approx(stats.sem(means), rel=0.2)
