"""Which rows count as one unit, and how many observations a row stands for."""

import bambi as bmb
import jackknife
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import gposterior as gpo
from gposterior._models.problem import as_evaluator

RNG = np.random.default_rng(1)
GROUP = RNG.permutation(np.repeat(np.arange(40), 5))
DATA = pd.DataFrame({"g": GROUP, "x": RNG.normal(size=40)[GROUP]})
DATA["y"] = DATA["x"] + RNG.normal(size=40)[GROUP] + RNG.normal(0, 0.5, 200)


def clustered_sd():
    return jackknife.sandwich(np.c_[np.ones(200), DATA["x"]], DATA["y"].to_numpy(), GROUP)[0][1]


def test_clusters_are_matched_to_a_frames_rows_by_label():
    post = gpo.posterior(bmb.Model("y ~ x", DATA), random_seed=1)
    want = post.sandwich("x", cluster=GROUP)["robust_sd"].item()
    assert want == pytest.approx(clustered_sd(), rel=0.12)
    column = GROUP[:, None]
    for cluster in (DATA.sort_values("x")["g"], DATA[::-1][["g"]], column, column.tolist()):
        assert post.sandwich("x", cluster=cluster)["robust_sd"].item() == pytest.approx(want)
    with pytest.raises(ValueError, match="one column or two"):
        post.sandwich(cluster=np.zeros((200, 3)))


def test_shuffled_clusters_are_refused_where_the_rows_have_no_labels():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=DATA["y"])
    with pytest.raises(ValueError, match=r"cluster.to_numpy\(\).*cluster.sort_index\(\)"):
        gpo.report(model, cluster=DATA.sort_values("x")["g"])


@pytest.fixture(scope="module")
def frequencies():
    rng = np.random.default_rng(2)
    rows = pd.DataFrame({"x": rng.integers(0, 8, 2000)})
    rows["y"] = rng.poisson(np.exp(0.5 + 0.1 * rows["x"]))
    table = rows.value_counts().rename("n").reset_index()
    return rows, table, bmb.Model("weighted(y, n) ~ x", table, family="poisson")


def poisson_sandwich(post, rows, weights):
    design = np.c_[np.ones(len(rows)), rows["x"]]
    rates = np.exp(design @ post.summary(["Intercept", "x"])["mean"])
    bread = np.linalg.inv(design.T @ (design * (weights * rates)[:, None]))
    return np.linalg.norm(design @ bread[1] * weights * (rows["y"] - rates))


def test_whole_weights_are_counts_and_the_sandwich_says_so(frequencies):
    rows, table, model = frequencies
    post = gpo.posterior(model, random_seed=1)
    found = post.sandwich("x").iloc[0]
    assert found["robust_sd"] == pytest.approx(poisson_sandwich(post, rows, 1.0), rel=0.06)
    assert "counts" in found["note"]
    survey = post.sandwich("x", cluster=table.index)["robust_sd"].item()
    assert survey == pytest.approx(poisson_sandwich(post, table, table["n"].to_numpy()), rel=0.1)
    calibrated = post.predict(rows, calibrated=True, random_seed=0)
    assert 0.88 < rows["y"].between(calibrated["lower"], calibrated["upper"]).mean() < 0.98


def test_a_right_model_of_counts_has_no_finding_and_keeps_its_rate(frequencies):
    assert gpo.report(frequencies[2], nodes=1000, random_seed=1).findings.empty
    assert gpo.calibrate(frequencies[2], by="sandwich", random_seed=1).eta == pytest.approx(1, 0.2)


def test_the_bootstrap_resamples_the_observations_behind_counts(frequencies):
    found = gpo.calibrate(frequencies[2], by="coverage", resamples=100, random_seed=1)
    assert 0.5 < found.eta < 1.7  # Resampling the table's rows gives about 0.03.


def test_fractional_weights_leave_each_row_one_unit(frequencies):
    table = frequencies[1].assign(n=lambda x: x["n"] / 7.3)
    post = gpo.posterior(bmb.Model("weighted(y, n) ~ x", table, family="poisson"), random_seed=1)
    found = post.sandwich("x").iloc[0]
    want = poisson_sandwich(post, table, table["n"].to_numpy())
    assert found["robust_sd"] == pytest.approx(want, rel=0.1)
    assert "not whole numbers" in found["note"]


X = RNG.uniform(0, 3, (30, 2))
INDEX = np.arange(30) % 2
MEANS = {
    "saturating": (False, lambda b, k: pt.dot(X / (k + X), b)),
    "decaying": (False, lambda b, k: pt.dot(pt.exp(-k * X), b)),
    "by index": (False, lambda b, k: b[INDEX] * X[:, 0] ** k),
    "scaled": (True, lambda b, k: (k * b)[INDEX]),
    "scaled slopes": (True, lambda b, k: b[INDEX] * (k * X[:, 0])),
    "shrunk": (True, lambda b, k: pt.dot(X * k, b)),
    "correlated": (
        True,
        lambda b, k: (pt.linalg.cholesky(pt.exp(-k * (1 - np.eye(2)))) @ b)[INDEX],
    ),
}


@pytest.mark.parametrize("name", MEANS)
def test_coefficients_are_a_groups_effects_only_under_a_random_scale(name):
    is_hierarchy, mean = MEANS[name]
    with pm.Model() as model:
        pm.Normal("y", mean(pm.Normal("b", 0, 0.25, shape=2), pm.HalfNormal("k")), observed=X[:, 0])
    assert ("b" in as_evaluator(model).prior.group_level) == is_hierarchy


def test_a_tight_prior_on_the_coefficients_of_a_curve_is_found():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, (150, 2))
    y = (x / (1 + x)) @ [3.0, 2.0] + rng.normal(0, 0.5, 150)
    with pm.Model() as model:
        mean = pt.dot(x / (pm.HalfNormal("K", 5) + x), pm.Normal("b", 0, 0.25, shape=2))
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=y)
    assert "The prior of b matters" in " ".join(
        str(gpo.report(model, nodes=1000, random_seed=1)).split()
    )


def test_the_risk_bound_of_a_chosen_class_counts_its_prior():
    losses = (np.random.default_rng(0).random((30, 200)) < 0.5) * 1.0
    selection = gpo.select([losses[:, [k]] for k in range(200)], class_prior="equal")
    best = selection.probabilities.idxmax()
    mean, bound = losses[:, best - 1].mean(), selection.posterior(best).risk_bound()
    divergence = mean * np.log(mean / bound) + (1 - mean) * np.log((1 - mean) / (1 - bound))
    assert_allclose(divergence, (np.log(200) + np.log(2 * 30**0.5 / 0.05)) / 30)
