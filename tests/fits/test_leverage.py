"""Leave-out moves, intervals and fragility, against least squares with the units removed."""

import jackknife
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gposterior as gpo
from gposterior._files.result import data_of
from gposterior._posteriors.fit.build import fit_of


def fit(x, y):
    """On exact draws, so that only the sandwich is at work."""
    draws = jackknife.exact_groups(x, y, np.random.default_rng(0))["posterior"]

    def loss(theta, rows):
        return -stats.norm.logpdf(rows[:, :1], rows[:, 1:] @ theta["beta"].T, theta["sigma"])

    wide = {"beta": stats.multivariate_normal(np.zeros(x.shape[1]), 1e10)}
    wide["sigma"] = stats.loguniform(1e-4, 1e6)
    data = np.c_[y, x]
    nodes = gpo.Nodes(draws, loss(draws, data).sum(axis=0))
    return gpo.posterior(gpo.Problem(wide, loss, data), nodes=nodes)


@pytest.mark.parametrize("name", jackknife.NAMES)
def test_each_design_has_its_closed_form(name):
    x, y, units = jackknife.design(name, np.random.default_rng(1))
    found = fit(x, y).sandwich("beta[1]", cluster=units).iloc[0]
    sd, df, half_width = (figure[1] for figure in jackknife.sandwich(x, y, units))
    assert abs(found["robust_sd"] - sd) < max(4 * found["mcse"], 0.05 * sd)
    assert found["df"] == pytest.approx(df, rel=0.01)
    assert found["upper"] - found["mean"] == pytest.approx(half_width, rel=0.1)


def test_a_row_far_out_of_reach_of_reweighting_gets_its_true_move():
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(40), np.r_[12, rng.normal(size=39)]]
    y = np.r_[25, rng.normal(size=39)]
    first_order, left_out, _ = jackknife.moves(x, y)
    assert left_out[0, 1] > 4 * first_order[0, 1]
    assert_allclose(fit(x, y).influence("beta").iloc[0], left_out[0], rtol=0.05)


def test_one_gross_row_leaves_little_noise():
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(2000), np.arange(2000) % 2]
    y = np.r_[60, rng.normal(size=1999)]
    found = fit(x, y).sandwich("beta[1]").iloc[0]
    assert found["robust_sd"] == pytest.approx(jackknife.sandwich(x, y)[0][1], rel=0.05)
    assert found["mcse"] < 0.03 * found["robust_sd"]


def test_fixed_effects_within_the_clusters():
    rng, state = np.random.default_rng(0), np.arange(96) // 8
    x = np.c_[rng.normal(size=96) * (1 + state), np.eye(12)[state]]
    y = rng.normal(x[:, 0] * rng.normal(0, 0.1, 12)[state])
    table = fit(x, y).sandwich("beta", cluster=state)
    sd, df, _ = jackknife.sandwich(x, y, state)
    assert_allclose(table.iloc[0][["robust_sd", "df"]].astype(float), [sd[0], df[0]], rtol=0.07)
    assert table["robust_sd"].iloc[1:].isna().all()
    assert "rests on cluster 3 alone" in table.loc["beta[4]", "note"]


def test_a_parameter_that_rests_on_two_rows_has_a_wide_interval():
    x = np.c_[np.ones(80), np.arange(80) < 2]
    y = np.random.default_rng(0).normal(size=80) + np.r_[1, -1, np.zeros(78)]
    found = fit(x, y).sandwich("beta[1]").iloc[0]
    assert found["upper"] - found["mean"] == pytest.approx(jackknife.sandwich(x, y)[2][1], rel=0.1)
    assert found["df"] < 1.2


def test_the_stated_error_is_that_between_seeds():
    x, y, _ = jackknife.design("uneven, 25 rows", np.random.default_rng(3))
    traces = (jackknife.exact_trace(x, y, np.random.default_rng(seed), 1000) for seed in range(30))
    rows = pd.concat(gpo.posterior(trace).sandwich("beta[0]") for trace in traces)
    assert 0.6 < rows["robust_sd"].std() / rows["mcse"].mean() < 1.6


def test_two_ways_at_once():
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(300), 12)
    x = np.c_[np.ones(300), rng.normal(rng.normal(size=25)[firm] + rng.normal(size=12)[year])]
    y = rng.normal(rng.normal(size=25)[firm] + rng.normal(size=12)[year])
    (first, _, _), (second, df, _), (rows, _, _) = (
        jackknife.sandwich(x, y, units) for units in (firm, year, None)
    )
    post = fit(x, y)
    table = post.sandwich("beta", cluster=np.c_[firm, year])
    assert_allclose(table["robust_sd"], np.sqrt(first**2 + second**2 - rows**2), rtol=0.06)
    assert_allclose(table["df"], df, rtol=0.02)
    for cluster in (pd.DataFrame({"a": firm, "b": year}), [firm, year]):
        pd.testing.assert_frame_equal(post.sandwich("beta", cluster=cluster), table)
    with pytest.raises(ValueError, match="one cluster at a time"):
        post.influence(cluster=[firm, year])


def test_a_prior_that_moves_the_mean_is_noted():
    y = np.random.default_rng(0).normal(3, 1, 30)

    def note(prior_sd):
        problem = gpo.Problem(stats.norm(0, prior_sd), lambda x, y: (y[:, None] - x) ** 2 / 2, y)
        return gpo.posterior(problem, nodes=1000, random_seed=0).sandwich()["note"].item()

    assert note(10) == ""
    assert "The prior moves the mean by -2." in note(0.5)
    assert "prior supplies most" in note(0.1)


def test_a_full_refit_is_the_posterior_without_the_rows():
    y = np.r_[40.0, np.random.default_rng(0).normal(size=20)]
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 100), 1, observed=y)
    post = gpo.posterior(model, nodes=500, random_seed=0)
    refit = fit_of(data_of(post), "test").full_refit(np.r_[0.0, np.ones(20)])
    assert refit.weights @ refit.values["mu"] == pytest.approx(y[1:].mean(), abs=0.02)


def least_squares(x, y, rows):
    x, y = np.delete(x, rows, axis=0), np.delete(y, rows)
    coefficients, squares, *_ = np.linalg.lstsq(x, y)
    free = len(y) - x.shape[1]
    error = np.sqrt(squares[0] / free * np.linalg.inv(x.T @ x)[1, 1])
    return coefficients[1] + stats.t.ppf([0.5, 0.025, 0.975], free) * error, error


def test_fragility_finds_rows_that_hide_each_other():
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(60), np.r_[7, 7.1, 7.2, rng.normal(size=57)]]
    y = np.r_[5, 5, 5, rng.normal(-0.5 * x[3:, 1])]
    table = fit(x, y).fragility("beta[1]").loc["beta[1]"]
    assert sorted(table.loc["sign", "rows"]) == [0, 1, 2]
    for _, found in table.iterrows():
        want, error = least_squares(x, y, list(found["rows"]))
        assert found["count"] == len(found["rows"])
        assert_allclose(found[["mean", "lower", "upper"]].astype(float), want, atol=0.15 * error)
    assert table.loc["interval", "lower"] < 0


def test_a_strong_result_is_not_fragile_and_clusters_have_their_labels():
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(100), rng.normal(size=100)]
    table = fit(x, rng.normal(2 * x[:, 1])).fragility("beta[1]")
    assert table["count"].isna().all() and table["rows"].tolist() == [(), ()]
    town = np.array(list("abcdefghijklmnopqrst")).repeat(5)
    y = rng.normal(np.where(town == "c", 12, -0.15) * x[:, 1], 0.3)
    assert fit(x, y).fragility("beta[1]", cluster=town).loc[("beta[1]", "sign"), "rows"] == ("c",)
