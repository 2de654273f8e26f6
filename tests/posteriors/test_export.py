"""Diagnostics, and the export to whichever generation of ArviZ is installed."""

import math

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from problems import engel_data, engel_model, location, normal_loss
from scipy import stats

import gposterior as gpo

IS_OLD = az.__version__.startswith("0.")


def test_arviz_sees_the_posterior_and_no_more_draws_than_the_weights_are_worth():
    problem = location([2.0])
    post = gpo.posterior(problem, nodes=gpo.Nodes.sample(problem, 5000, random_seed=0))
    export = post.to_arviz()
    assert isinstance(export, az.InferenceData if IS_OLD else xr.DataTree)
    summary = az.summary(export, round_to=4).loc["theta"]
    assert summary["mean"] == pytest.approx(1, abs=0.08)
    assert summary["sd"] == pytest.approx(0.707, abs=0.06)
    assert export.posterior.sizes["draw"] <= post.ess
    assert summary["ess_bulk"] < 2 * post.ess
    assert_allclose(export.weighted_nodes["log_weight"], post.log_weights)


def test_a_models_export_has_its_names_and_serves_arviz(engel_comparison, tmp_path):
    export, data = engel_comparison["bayes"].posterior.to_arviz(), engel_data()
    assert export.log_likelihood["food"].dims == ("chain", "draw", "household")
    assert export.observed_data["household"][0] == 1001
    assert_allclose(export.observed_data["food"], data["foodexp"])
    a, b, sigma = (export.posterior[name].item(7) for name in ("a", "b", "sigma"))
    losses = normal_loss(data["foodexp"], a + b * data["income"], sigma)
    assert_allclose(export.log_likelihood["food"][0, 7], -losses)
    with pytest.warns(UserWarning, match="Pareto"):  # Engel's richest household is an outlier.
        loo = az.loo(export)
    assert -150 < (loo.elpd_loo if IS_OLD else loo.elpd) < -130
    (az.plot_posterior if IS_OLD else az.plot_dist)(export)
    az.plot_forest(export)
    export.to_netcdf(str(tmp_path / "bayes.nc"))
    again = az.from_netcdf(tmp_path / "bayes.nc")
    for group in ("posterior", "log_likelihood", "observed_data", "weighted_nodes"):
        assert again[group].equals(export[group])


def test_posterior_predictive_sampling_with_new_data(engel_comparison):
    with engel_model():
        new = {"income": [0.0, 3.0], "foodexp": [0.0, 0.0]}
        pm.set_data(new, coords={"household": ["poor", "rich"]})
        export = engel_comparison["bayes"].posterior.to_arviz()
        drawn = pm.sample_posterior_predictive(export, random_seed=0, progressbar=False)
    assert_allclose(
        drawn.posterior_predictive["food"].mean(["chain", "draw"]), [0, 2.73], atol=0.04
    )


def test_log_predictive_matches_the_conjugate_formula():
    new = pd.Series([0.0, 2.5], ["near", "far"])
    with pm.Model() as model:
        seen = pm.Data("seen", [1.0, 2.0])
        pm.Normal("y", pm.Normal("x"), 1, observed=seen, shape=seen.shape)
    for problem, rows in [(location([1.0, 2.0]), new), (model, new.to_frame("seen"))]:
        scores = gpo.posterior(problem, random_seed=0).log_predictive(rows)
        assert list(scores.index) == ["near", "far"]
        assert_allclose(scores, stats.norm.logpdf(new, 1, math.sqrt(4 / 3)), atol=0.04)


def test_log_predictive_refuses_rows_that_leave_out_part_of_the_data(engel_comparison):
    post = engel_comparison["bayes"].posterior
    rows = engel_data().iloc[:3]
    assert len(post.log_predictive(rows)) == 3
    for partial in (rows[["foodexp"]], rows[["income"]], engel_data()[["income"]]):
        with pytest.raises(ValueError, match="pm.Data"):
            post.log_predictive(partial)


def test_a_heavy_tail_is_measured_and_warned_of():
    uniform = gpo.Nodes((np.arange(20_000) + 0.5) / 20_000)
    with pytest.warns(gpo.ReliabilityWarning):
        post = gpo.posterior(
            gpo.Problem(stats.uniform(), lambda u, _: 1.2 * np.log(u)), nodes=uniform
        )
    assert 1.1 < post.diagnostics()["pareto_k"] < 1.25


@pytest.mark.parametrize(
    "losses", [[0] * 100, [0], [0, 9, 9], [0] + [9] * 99, np.arange(100) * 900]
)
@pytest.mark.parametrize("method", ["bayes", "chi2"])
def test_equal_sparse_and_few_weights_raise_no_alarm(losses, method, tmp_path):
    post = gpo.posterior([losses], method, eta=100)
    found = post.diagnostics()
    assert found["ess"] == pytest.approx(1 / (post.weights**2).sum())
    assert found["max_weight"] == post.weights.max()
    assert not found["pareto_k"] > 0.7
    post.to_arviz().to_netcdf(str(tmp_path / "table.nc"))
    post.plot_weights().canvas.draw()


def test_summary_has_arviz_labels_and_deterministics():
    with pm.Model(coords={"side": ["left", "right"]}) as model:
        x = pm.Normal("x", shape=(2, 2))
        pm.Normal("y", pm.Deterministic("total", x.sum(0), dims="side"), 1, observed=[1, 2])
    post = gpo.posterior(model, random_seed=0)
    assert set(post.summary().index) == set(az.summary(post.to_arviz()).index)
    assert_allclose(post.summary("total")["mean"], [2 / 3, 4 / 3], atol=0.05)
    assert list(post.summary().columns) == ["mean", "sd", "lower", "upper", "mcse"]
    with pytest.raises(ValueError, match="var_names"):
        post.summary("totl")


DAYS = pd.date_range("2020-01-01", periods=2)


@pytest.mark.parametrize(
    "labels", [["a", "b"], DAYS, DAYS.as_unit("ns"), DAYS.date, DAYS.tz_localize("Asia/Tokyo")]
)
def test_pymc_predicts_from_the_posterior_whatever_the_coords(labels, tmp_path):
    with pm.Model(coords={"group": labels}) as model:
        means = pm.Normal("means", 0, pm.Data("spread", 10.0), dims="group")
        group = pm.Data("index", np.arange(10) % 2)
        pm.Normal("y", means[group], 1, observed=np.tile([7, -7], 5))
        draws = gpo.posterior(model, nodes=600, random_seed=0).to_arviz()
        options = {
            "random_seed": 0,
            "progressbar": False,
            "compile_kwargs": {"mode": "FAST_COMPILE"},
        }
        new = pm.sample_posterior_predictive(draws, **options).posterior_predictive["y"]
    np.testing.assert_allclose(new.values[0].mean(axis=0)[:2], [7, -7], atol=0.3)
    draws.to_netcdf(str(tmp_path / "draws.nc"))


def test_parameters_named_as_arvizs_axes_are_renamed():
    prior = {"draw": stats.norm(3), "chain": stats.norm(np.zeros(2))}
    post = gpo.posterior(gpo.Problem(prior, lambda x, _: 0 * x["draw"]), random_seed=0)
    assert float(post.to_arviz().posterior["draw_"].mean()) == pytest.approx(3, abs=0.1)


def test_the_export_has_the_log_prior_that_power_scaling_needs():
    from arviz_stats import psense

    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 0.5), pm.HalfNormal("s"), observed=[4, 5, 6.0])
    draws = gpo.posterior(model, random_seed=0).to_arviz()
    np.testing.assert_allclose(draws.log_prior["s"], stats.halfnorm.logpdf(draws.posterior["s"]))
    tree = draws.to_datatree() if hasattr(draws, "to_datatree") else draws
    assert float(psense(tree, group="prior")["mu"]) > 0.05
