"""A Bambi model speaks in Bambi's terms."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gposterior as gpo

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(50, 2, 100), "g": RNG.choice(list("abcd"), 100)})
DATA["kind"] = pd.Categorical(RNG.choice(["low", "mid", "high"], 100), ["low", "mid", "high"], True)
DATA["y"] = 1 + 2 * DATA["x"] + RNG.normal(0, 0.3, 100)
DATA["z"] = DATA["kind"].cat.codes + DATA["g"].map(ord) % 2 + RNG.normal(0, 1, 100)
DATA["said"] = np.where(RNG.random(100) < special.expit(DATA["x"] - 50), "yes", "no")


def test_the_parameters_are_those_that_fit_reports(tmp_path):
    model = bmb.Model("y ~ x", DATA)
    post = gpo.posterior(model, random_seed=0)
    trace = model.fit(chains=2, cores=1, random_seed=0, progressbar=False).posterior
    summary = post.summary()
    assert set(summary.index) == set(trace.data_vars) == set(post.to_arviz().posterior.data_vars)
    for name, row in summary.iterrows():
        assert row["mean"] == pytest.approx(float(trace[name].mean()), abs=0.12 * row["sd"])
        assert row["sd"] == pytest.approx(float(trace[name].std()), rel=0.1)
    post.save(tmp_path / "post")
    for result in (post, gpo.load(tmp_path / "post")):
        assert result.expect(lambda x: x["Intercept"]) == pytest.approx(
            summary["mean"]["Intercept"]
        )
    assert len(post.summary("mu")) == 100


def test_new_rows_have_the_datas_transforms_levels_and_groups():
    post = gpo.posterior(bmb.Model("z ~ scale(x) + kind + (1 | g)", DATA), random_seed=0)
    new = pd.DataFrame({"x": [47.0, 55], "kind": "high", "g": ["d", "b"], "z": [2, 1]}, ["p", "q"])
    scaled = (new["x"] - DATA["x"].mean()) / DATA["x"].std(ddof=0)

    def densities(theta):
        effects = (theta["1|g_offset"] * theta["1|g_sigma"][:, None])[:, [3, 1]]
        mean = (theta["Intercept"] + theta["kind"][:, 1])[:, None] + effects
        mean += np.outer(theta["scale(x)"], scaled)
        return stats.norm.pdf(new["z"], mean, theta["sigma"][:, None])

    found = post.log_predictive(new)
    assert_allclose(found, np.log(post.expect(densities)))
    assert list(found.index) == ["p", "q"]
    assert "1|g[a]" in post.summary().index
    assert not any("offset" in name for name in post.summary().index)
    with pytest.raises(ValueError, match=r"lack the columns \['kind'\]"):
        post.log_predictive(new.drop(columns="kind"))


def test_a_robust_learner_reads_the_new_rows():
    model, options = bmb.Model("y ~ x", DATA), {"robustness": 0.25, "eta": 1, "random_seed": 0}
    learner = gpo.Learner("bayes", model, **options)
    learner.observe(DATA[::-1])
    found = learner.posterior.summary()
    want = gpo.posterior(model, **options).summary()
    assert (abs(found["mean"] - want["mean"]) < 0.15 * want["sd"]).all()


def test_a_learner_takes_frames_whose_response_has_one_level(tmp_path):
    model = bmb.Model("said['yes'] ~ x", DATA, family="bernoulli")
    learner = gpo.Learner("bayes", model, random_seed=0)
    learner.observe(DATA[DATA["said"] == "no"][:5])
    learner.save(tmp_path / "learner")
    learner = gpo.load(tmp_path / "learner", model)
    learner.observe(DATA.drop(DATA[DATA["said"] == "no"].index[:5]))
    found, want = learner.posterior.summary(), gpo.posterior(model, random_seed=0).summary()
    assert (abs(found["mean"] - want["mean"]) < 0.15 * want["sd"]).all()


def test_more_new_rows_than_old_ones():
    model = bmb.Model("z ~ kind + (1 | g)", DATA[:30])
    post = gpo.posterior(model, nodes=500, random_seed=0)
    found = post.predict(DATA.drop(columns="z"), random_seed=0)["mean"]
    theirs = model.predict(post.to_arviz(), data=DATA, inplace=False).posterior["mu"]
    assert_allclose(found, theirs.mean(["chain", "draw"]), atol=0.1)


def test_an_export_has_the_axes_that_bambis_predict_counts_on():
    data = DATA.assign(y=10.0 * DATA["kind"].cat.codes + DATA["z"])
    model = bmb.Model("y ~ 0 + (0 + kind | g)", data[data["g"] != "d"])
    effects = np.array([[1.0, 2, 3], [1, 2, 3], [1, 2, 3]])
    values = {"kind|g_offset": effects[None], "kind|g_sigma": np.ones((1, 3)), "sigma": np.ones(1)}
    draws = gpo.posterior(model, nodes=gpo.Nodes(values)).to_arviz()
    new = pd.DataFrame({"kind": ["low", "mid", "high"], "g": "new"})
    found = model.predict(draws, data=new, inplace=False, sample_new_groups=True).posterior["mu"]
    assert_allclose(found.mean(["chain", "draw"]), [1, 2, 3])


def test_the_trace_of_a_model_with_aliases():
    model = bmb.Model("z ~ (1 | g)", DATA)
    model.set_alias({"sigma": "noise", "1|g": "effect"})
    plain = gpo.posterior(model, nodes=1000, random_seed=0)
    trace = plain.to_arviz()  # Like that of fit, it has no offsets.
    assert "effect_noise" in trace.posterior and "effect_offset" not in trace.posterior
    post = gpo.posterior(model, nodes=trace, random_seed=0)
    assert post.log_evidence == pytest.approx(plain.log_evidence, abs=0.15)
