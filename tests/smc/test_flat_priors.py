"""Flat priors in any units, and operations that have no compiled gradient."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.graph.op import Op
from scipy import special
from test_traces import EFFECTS, ERRORS

import gposterior as gpo

RNG = np.random.default_rng(0)
X = RNG.normal(120, 30, 40)
Y = RNG.normal(2500 * X, 60_000)


class InPython(Op):
    """The identity, with a gradient. Like an ODE's solver, it cannot be compiled."""

    __props__ = ()
    itypes = otypes = [pt.dscalar]

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.array(inputs[0])

    def grad(self, inputs, gradients):
        return gradients


def assert_moments(post, names, mean, sd):
    summary = post.summary(names)
    assert np.all(abs(summary["mean"] - mean) < 0.1 * np.asarray(sd))
    assert_allclose(summary["sd"], sd, rtol=0.1)


def assert_least_squares(post, x, y):
    """The coefficients follow a t with n - 3 degrees of freedom, and polyfit divides by n - 2."""
    mean, covariance = np.polyfit(x, y, 1, cov=True)
    variance = covariance.diagonal() * (len(y) - 2) / (len(y) - 5)
    assert_moments(post, ["b", "a"], mean, variance**0.5)


@cache
def line():
    with pm.Model() as model:
        mean = pm.Flat("b") * pm.Data("x", X) + pm.Flat("a")
        pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=pm.Data("rows", Y))
    return model


@pytest.mark.parametrize(
    ("x", "y"),
    [(X, Y), (X, 1e7 * Y), (1e8 * X, 1e-12 * Y), (1e-9 * X, Y), (X + 1e6, Y / 1e5 + 1e6)],
    ids=["large", "huge", "tiny slope", "huge slope", "far from zero"],
)
def test_a_line_in_any_units(x, y):
    pm.set_data({"x": x, "rows": y}, model=line())
    assert_least_squares(gpo.posterior(line(), random_seed=0), x, y)


@cache
def schools(size, is_centred):
    with pm.Model() as model:
        mu = pm.Flat("mu")
        tau = pm.HalfFlat("tau")
        z = pm.Normal("z", *((mu, tau) if is_centred else (0, 1)), shape=size)
        errors = pm.Data("errors", 1.0 * ERRORS[:size])
        effects = pm.Data("rows", EFFECTS[:size])
        pm.Normal("y", z if is_centred else mu + tau * z, errors, observed=effects)
    return model


@pytest.mark.parametrize("is_centred", [True, False])
@pytest.mark.parametrize("unit", [1, 1e6, 1e-7])
def test_eight_schools_in_any_units(unit, is_centred):
    tau = np.linspace(0, 300, 30_001)[:, None]
    precisions = 1 / (ERRORS**2 + tau**2)
    mu = np.average(np.broadcast_to(EFFECTS, precisions.shape), axis=1, weights=precisions)
    terms = np.log(precisions) - precisions * (EFFECTS - mu[:, None]) ** 2
    weights = special.softmax((terms.sum(axis=1) - np.log(precisions.sum(axis=1))) / 2)
    model = schools(8, is_centred)
    pm.set_data({"errors": 1.0 * unit * ERRORS, "rows": unit * EFFECTS}, model=model)
    means = gpo.posterior(model, random_seed=0).summary(["mu", "tau"])["mean"] / unit
    assert_allclose(means, [weights @ mu, weights @ tau[:, 0]], atol=0.4)


@pytest.mark.parametrize(("size", "is_centred"), [(1, True), (2, True), (2, False)])
def test_a_flat_scale_of_too_few_groups_is_refused(size, is_centred):
    for seed in range(3):
        with pytest.raises(ValueError, match="improper"):
            gpo.posterior(schools(size, is_centred), random_seed=seed)


def test_an_operation_in_python_under_flat_priors():
    with pm.Model() as model:
        mean = InPython()(pm.Flat("b")) * X + pm.Flat("a")
        pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=Y)
    post = gpo.posterior(model, random_seed=0)
    assert_least_squares(post, X, Y)
    assert "gradient could not be compiled" in repr(post)


@pytest.mark.parametrize("case", ["sum", "unused", "separated"])
def test_an_improper_posterior_is_refused_without_gradients(case):
    with pm.Model() as model:
        a = InPython()(pm.Flat("a"))
        if case == "separated":
            pm.Bernoulli("y", logit_p=a * (X - 120), observed=X > 120)
        else:
            pm.Normal("y", a + pm.Flat("b") * float(case == "sum"), 30, observed=X)
    with pytest.raises(ValueError, match="improper"):
        gpo.posterior(model, random_seed=0)


def test_an_operation_in_python_among_many_parameters():
    y = np.random.default_rng(0).normal(1, 2**0.5, 32)
    with pm.Model() as model:
        pm.Normal("y", InPython()(pm.Normal("mu")) + pm.Normal("u", shape=32), 1, observed=y)
    post = gpo.posterior(model, nodes=2000, random_seed=0)
    assert_moments(post, "mu", y.sum() / 34, 17**-0.5)
    assert "gradient could not be compiled" in repr(post)
