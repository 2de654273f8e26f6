"""Another program's trace, with no model."""

import arviz as az
import jackknife
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gposterior as gpo
from gposterior.__main__ import main

X, Y, _ = jackknife.design("uneven, 50 rows, 9 predictors", np.random.default_rng(0))
X = X[:, :3]


def groups(x=X, y=Y):
    return jackknife.exact_groups(x, y, np.random.default_rng(0))


def test_summary_sandwich_and_quantities():
    trace = jackknife.container(**groups())
    post = gpo.posterior(trace)
    draws = groups()["posterior"]
    table = post.summary(["beta", {"ratio": lambda theta: theta["beta"][:, 1] / theta["sigma"]}])
    assert_allclose(table["mean"][:3], draws["beta"].mean(axis=0))
    assert table.loc["ratio", "mean"] == pytest.approx(
        np.mean(draws["beta"][:, 1] / draws["sigma"])
    )
    assert_allclose(table["mcse"][:3], az.mcse(trace)["beta"], rtol=1e-6)
    assert_allclose(post.sandwich("beta")["robust_sd"], jackknife.sandwich(X, Y)[0], rtol=0.1)
    assert np.isnan([post.log_evidence, post.kl]).all()
    assert "trace" in repr(post) and post.plot().axes and post.to_arviz()


def test_it_is_saved_and_gets_its_trace_back(tmp_path):
    trace = jackknife.container(**groups())
    post = gpo.posterior(trace)
    post.save(tmp_path / "post")
    pd.testing.assert_frame_equal(gpo.load(tmp_path / "post").summary(), post.summary())
    pd.testing.assert_frame_equal(gpo.load(tmp_path / "post", trace).sandwich(), post.sandwich())
    with pytest.raises(ValueError, match="does not reproduce"):
        gpo.load(tmp_path / "post", jackknife.container(**groups(y=Y + X[:, 1] ** 2)))


def test_terms_of_the_same_rows_are_added():
    whole = groups()
    half = whole["log_likelihood"]["y"] / 2
    want = gpo.posterior(jackknife.container(**whole)).sandwich()
    for terms in ({"a": half, "b": half}, {"y": np.stack([half, half], axis=2)}):
        found = gpo.posterior(jackknife.container(**whole | {"log_likelihood": terms})).sandwich()
        pd.testing.assert_frame_equal(found, want)


def test_what_it_lacks_is_named():
    whole = groups()
    terms = whole["log_likelihood"]["y"]
    with_gap = terms.copy()
    with_gap[7, 3] = np.nan
    faulty = {
        "compute_log_likelihood": {"posterior": whole["posterior"]},
        "cannot be matched.*end to end": whole
        | {"log_likelihood": {"a": terms, "b": terms[:, 1:]}},
        "NaN.*first in row 3": whole | {"log_likelihood": {"y": with_gap}},
        "without summing": whole | {"log_likelihood": {"y": terms.sum(axis=1)}},
        "cut all groups alike": whole | {"log_likelihood": {"y": terms[:400]}},
        "'gap' are not all finite": whole | {"posterior": {"gap": with_gap[:, 3]}},
    }
    for message, trace in faulty.items():
        with pytest.raises(ValueError, match=message):
            gpo.posterior(jackknife.container(**trace))
    trace = jackknife.container(**whole)
    with pytest.raises(ValueError, match="nodes=trace"):
        gpo.posterior(trace, "hedge")
    with pytest.raises(TypeError, match="nodes=trace"):
        gpo.compare(trace)
    with pytest.raises(TypeError, match="PyMC or Bambi"):
        gpo.posterior(trace).summary(gpo.effect("x"))


def test_a_row_out_of_reach_is_named():
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(40), np.r_[12, rng.normal(size=39)]]
    post = gpo.posterior(jackknife.container(**groups(x, np.r_[25, rng.normal(size=39)])))
    found = post.sandwich("beta[1]").iloc[0]
    assert np.isnan(found["robust_sd"]) and "without row 0" in found["note"]
    with pytest.warns(gpo.ReliabilityWarning, match="without row 0.*Pass the model"):
        assert np.isnan(post.influence("beta[1]").iloc[0, 0])
    with pytest.warns(gpo.ReliabilityWarning, match="without row 0"):
        assert post.fragility("beta[1]")["count"].isna().all()


@pytest.mark.parametrize("scale", [0.5, 1.5])
def test_the_mean_of_a_hierarchy_is_not_given_too_narrow(scale):
    rng, group = np.random.default_rng(0), np.arange(200) // 10
    y = rng.normal(rng.normal(0, scale, 20)[group])
    means = y.reshape(20, 10).mean(axis=1)
    mu = rng.normal(means.mean(), np.sqrt((scale**2 + 0.1) / 20), (4000, 1))
    variance = 1 / (10 + scale**-2)
    effects = rng.normal(variance * (10 * means + mu / scale**2), np.sqrt(variance))
    trace = jackknife.container(
        posterior={"mu": mu[:, 0], "effect": effects},
        log_likelihood={"y": stats.norm.logpdf(y, effects[:, group])},
    )
    for cluster in (None, group):
        found = gpo.posterior(trace).sandwich("mu", cluster=cluster).iloc[0]
        assert np.isnan(found["robust_sd"]) and "hierarchy" in found["note"]
        assert gpo.posterior(trace).sandwich("effect", cluster=cluster)["robust_sd"].isna().all()


def test_a_report_uses_the_other_groups(tmp_path, capsys):
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(150), rng.normal(size=150)]
    y = rng.normal(x[:, 1] ** 2)
    whole = groups(x, y)
    beta, sigma = whole["posterior"].values()
    trace = jackknife.container(
        **whole,
        log_prior={"beta": stats.norm.logpdf(beta, 0, 100)},
        observed_data={"y": y},
        constant_data={"dose": x[:, 1]},
        posterior_predictive={"y": rng.normal(beta @ x.T, sigma[:, None])},
    )
    result = gpo.report(trace)
    assert "bends along dose" in result.findings["text"][0]
    assert result.comparison is None and "Not checked: prior" not in repr(result)
    assert "Not checked: curvature" in repr(gpo.report(jackknife.container(**whole)))

    trace.to_netcdf(str(tmp_path / "fit.nc"))
    assert main([str(tmp_path / "fit.nc"), "--out", str(tmp_path)]) == 0
    assert "bends along dose" in capsys.readouterr().out
    assert "bends along dose" in (tmp_path / "report.html").read_text(encoding="utf-8")
    (tmp_path / "text.nc").write_text("x,y")
    assert main([str(tmp_path / "text.nc")]) == 1
    assert "not a NetCDF file" in capsys.readouterr().err
