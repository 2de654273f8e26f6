"""Which terms a model has, and which are refused."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import subsets
from numpy.testing import assert_allclose

import gposterior as gpo

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(60, 2)), columns=["x", "z"])
DATA["f"] = np.resize(list("pqr"), 60)
DATA["g"] = np.resize(list("abcd"), 60)
DATA["y"] = 0.4 * DATA["x"] + 0.7 * (DATA["f"] == "q") + RNG.normal(size=60)


def with_prior(prior):
    with pm.Model() as model:
        pm.Normal("y", prior().sum(), 1, observed=[0.5, 1.0])
    return model


def with_potential():
    beta = pm.Normal("beta", shape=2)
    pm.Potential("alike", -((beta[0] - beta[1]) ** 2))
    return beta


def unnormalised():
    def random(rng=None, size=None):
        return rng.normal(size=size)

    return pm.CustomDist("beta", logp=lambda x: -(x**2) / 2, random=random, shape=2)


def random_bounds():
    bound = pm.HalfNormal("bound")
    return pm.Uniform("beta", -bound, bound, shape=2)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (lambda: pm.Flat("beta", shape=2), "flat"),
        (lambda: pm.Flat("a") + pm.Normal("beta", shape=2), "that of 'a' is flat"),
        (lambda: pm.HalfNormal("beta", shape=2), "does not hold 0"),
        (lambda: pm.Uniform("beta", [-1, 1], 2), "does not hold 0"),
        (lambda: pm.Poisson("beta", 1, shape=2), "discrete"),
        (lambda: pm.MvNormal("beta", cov=np.eye(2) + 1), "independent"),
        (lambda: pm.ZeroSumNormal("beta", shape=3), "independent"),
        (
            lambda: pm.Normal("beta", [0, 1], transform=pm.distributions.transforms.ordered),
            "independent",
        ),
        (with_potential, "'alike' is part of the prior"),
        (unnormalised, "integrates to 2.51"),
        (random_bounds, "bounds of its prior are random"),
        (lambda: pm.Deterministic("beta", 2 * pm.Normal("z")), r"Deterministic. Choose from \['z"),
        (lambda: pm.Normal("other"), "not a free variable"),
        (lambda: pm.Normal("beta", shape=201), "201, past the limit of 200"),
    ],
)
def test_a_prior_that_breaks_the_rules_is_refused(prior, message):
    with pytest.raises(ValueError, match=message):
        gpo.subsets(gpo.Problem.from_pymc(with_prior(prior), loss="y"), "beta")


def test_terms_are_named_as_in_a_summary():
    with pm.Model(coords={"k": ["age", "dose"]}) as model:
        beta = pm.Normal("beta", dims="k")
        pm.Normal("y", beta.sum() + pm.Normal("c") + pm.Normal("d", beta[0]), 1, observed=[0.0])
    assert gpo.nested(model, ["c", "beta"]).names == ["c", "beta[age]", "beta[dose]"]
    assert repr(gpo.subsets(model, ["c", "beta"])) == "subsets(terms=3, classes=8)"
    for terms, message in [
        (None, "must name the variable"),
        ([], "at least 1"),
        (["beta", "beta[age]"], "twice"),
        ("beta[0]", r"named as in \['beta\[age\]'"),
        (["beta", "d"], "depends on 'beta'"),
    ]:
        with pytest.raises(ValueError, match=message):
            gpo.subsets(model, terms)
    with pytest.raises(TypeError, match="a name or a list"):
        gpo.subsets(model, beta)
    with pytest.raises(TypeError, match="PyMC or Bambi"):
        gpo.subsets([[0.0]], "beta")


@pytest.mark.parametrize(
    ("formula", "names", "classes"),
    [
        ("y ~ x*f + bs(z, df=4) + offset(z) + (1|g)", ["x", "f", "x:f", "bs(z, df=4)"], 10),
        ("y ~ 0 + x + f + g + f:x", ["x", "g", "f:x"], 6),
        (bmb.Formula("y ~ x", "sigma ~ x*z"), ["x", "sigma_x", "sigma_z", "sigma_x:z"], 10),
    ],
)
def test_the_terms_of_a_formula(formula, names, classes):
    family = gpo.subsets(bmb.Model(formula, DATA))
    assert (family.names, family.space.size) == (names, classes)


def test_terms_that_break_a_formula_are_refused():
    model = bmb.Model("y ~ 0 + f + x*z", DATA)
    for terms, message in [
        ("f", "stands in for the intercept"),
        ("x", "keeps the interaction 'x:z'"),
        ("w", "common terms are"),
        (["x:z", "x"], "comes before its part"),
    ]:
        with pytest.raises(ValueError, match=message):
            gpo.nested(model, terms)


def test_a_factor_goes_together_and_counts_once():
    normal = bmb.Prior("Normal", mu=0, sigma=1)
    priors = {"Intercept": normal, "common": normal, "sigma": bmb.Prior("HalfNormal", sigma=1)}
    model = bmb.Model("y ~ x*f", DATA, priors=priors, auto_scale=False)
    selection = gpo.select(gpo.subsets(model), random_seed=0)

    levels = pd.get_dummies(DATA["f"]).to_numpy(float)[:, 1:]
    x = DATA[["x"]].to_numpy()
    columns = {"x": x, "f": levels, "x:f": x * levels}
    masses = {(): 1, ("x",): 1 / 8, ("f",): 1 / 8, ("x", "f"): 1 / 9, ("x", "f", "x:f"): 1 / 16}
    table = selection.table
    assert set(table.index) == set(masses)
    for label, row in table.iterrows():
        design = np.hstack([x[:, :0], *(columns[name] for name in label)])
        exact, _ = subsets.fit(design - design.mean(axis=0), DATA["y"].to_numpy())
        assert row["log_evidence"] == pytest.approx(exact, abs=4 * row["log_evidence_error"])
        assert row["prior"] == pytest.approx(masses[label] / sum(masses.values()))
    summary = selection.summary()
    assert_allclose(summary.loc[["f[q]", "f[r]"], "probability"], selection.inclusion["f"])
    at_zero = selection.predict(pd.DataFrame({"x": [0.0], "f": ["p"]}), random_seed=0)
    assert at_zero["mean"].iloc[0] == pytest.approx(summary.loc["Intercept", "mean"], abs=0.01)
