"""A prior is right, or refused by name. benchmarks/priors.py sweeps all the families."""

import math

import numpy as np
import priors
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import gposterior as gpo
from gposterior._models.problem import as_evaluator

ANGLES = np.array([0.2, -0.3, 0.5, 0.1, 0.4])


def fit(model):
    return gpo.posterior(model, random_seed=0)


@pytest.mark.parametrize("name", ["Interpolated", "ZeroSumNormal", "ZeroInflatedPoisson", "Wald"])
def test_pymc_families(name):
    assert priors.check_pymc(name) == "right"


def test_the_sweep_has_every_family_of_pymc():
    assert not priors.unlisted_pymc()


@pytest.mark.parametrize(
    "name",
    [
        "vonmises, shifted",
        "truncate",
        "exp",
        "Mixture",
        "rv_histogram",
        "dweibull",
        "zipf",
        "wishart",
    ],
)
def test_scipy_families(name):
    assert priors.check_scipy(name) == "right"


@pytest.mark.parametrize(
    "prior",
    [
        lambda: pm.Mixture("b", [0.5, 0.5], [pm.DiracDelta.dist(0.0), pm.Normal.dist()]),
        lambda: pm.Censored("b", pm.Normal.dist(), 0, None),
        lambda: pm.HurdleGamma("b", 0.5, 2, 2),
        lambda: pm.CustomDist("b", dist=lambda size: pt.clip(pm.Normal.dist(size=size), 0.3, 9)),
    ],
)
@pytest.mark.filterwarnings("ignore:Mixture:UserWarning")
def test_point_masses_are_refused_with_the_form_to_use(prior):
    with pm.Model() as model:
        try:
            pm.Normal("y", prior(), 1, observed=[0.9, 0.2, 1.1, 0.4])
        except ValueError:
            pytest.skip("PyMC itself refuses it")
    with pytest.raises(ValueError, match="'b'.*indicator"):
        fit(model)


def test_the_indicator_form_gives_the_spikes_probability():
    with pm.Model() as model:
        b = pm.Bernoulli("on", 0.5) * pm.Normal("slab")
        pm.Normal("y", b, 1, observed=[0.9, 0.2, 1.1, 0.4])
    assert fit(model).expect(lambda x: x["on"] == 0) == pytest.approx(0.532, abs=0.025)


def test_a_density_that_is_not_normalised():
    ring = np.roll(np.eye(6, dtype=int), 1, 0) + np.roll(np.eye(6, dtype=int), -1, 0)
    with pm.Model() as model:
        effects = pm.CAR("phi", np.zeros(6), ring, 0.8, 2)
        pm.Normal("y", effects, 0.5, observed=np.linspace(-1, 1, 6))
    assert fit(model).log_evidence == pytest.approx(-6.487, abs=0.08)


def test_the_first_draws_follow_the_seed():
    def first_draws():
        with pm.Model() as model:
            pm.Normal("y", pm.StudentT("x", nu=2, sigma=2), 1, observed=1)
        return as_evaluator(model).prior.draw(5, np.random.default_rng(0))

    np.testing.assert_array_equal(first_draws(), first_draws())


def test_circular_priors():
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("a", 0, 0.5), 4, observed=ANGLES)
    post = fit(model)
    assert post.log_evidence == pytest.approx(-4.052, abs=0.06)
    assert post.summary().loc["a", "sd"] == pytest.approx(0.228, rel=0.05)
    problem = gpo.Problem(
        stats.vonmises(0.5), lambda a, y: -stats.vonmises.logpdf(y[:, None], 4, a), ANGLES + 2.5
    )
    assert fit(problem).log_evidence == pytest.approx(-4.966, abs=0.06)


def test_draws_that_are_not_the_densitys_are_named():
    with pm.Model() as model:
        x = pm.CustomDist(
            "x", logp=lambda x: -(x**2) / 2, random=lambda rng, size: rng.normal(0, 3, size)
        )
        pm.Normal("y", x, 1, observed=1)
    with pytest.warns(gpo.ReliabilityWarning, match=r"draws of \['x'\] do not follow"):
        post = fit(model)
    assert post.log_evidence == pytest.approx(stats.norm.logpdf(1, 0, 2**0.5), abs=0.06)


@pytest.mark.parametrize("factor", [0.5, 2])
@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
def test_a_scipy_density_that_is_not_normalised_is_refused(factor):
    class Scaled(stats.rv_continuous):
        def _pdf(self, x):
            return factor * math.e ** (-x)

    with pytest.raises(ValueError, match="'theta'"):
        gpo.Problem(Scaled(a=0)(), lambda x, _: x)


def test_a_normaliser_that_underflows_under_the_prior():
    with pm.Model() as model:
        counts = pm.Poisson.dist(pt.exp(pm.Normal("u", 1, 1.5)))
        pm.Truncated("y", counts, lower=10, observed=[10, 12, 11, 10, 14, 11, 10, 13])
    post = fit(model)
    np.testing.assert_allclose(post.summary().loc["u", ["mean", "sd"]], [1.949, 0.241], atol=0.02)
    assert post.log_evidence == pytest.approx(-14.801, abs=0.06)


def test_nan_is_noted_far_from_the_posterior_and_an_error_near_it():
    def model(y):
        with pm.Model() as made:
            pm.Normal("y", pt.sqrt(pm.Normal("x", 2, 2)), 0.3, observed=np.full(5, y))
        return made

    assert "gave NaN on 0.1" in repr(fit(model(2.0)))  # Φ(-1) is 0.16.
    with pytest.raises(ValueError, match="NaN where the posterior has mass"):
        fit(model(0.1))


def test_a_support_that_follows_the_data_follows_new_data():
    with pm.Model() as model:
        seen = pm.Data("seen", np.array([3, 5, 4]))
        pm.Normal("y", pm.DiscreteUniform("n", seen.max(), seen.max() + 10), 100, observed=seen)
        assert fit(model).expect(lambda x: x["n"]) == pytest.approx(10, abs=0.2)
        pm.set_data({"seen": np.array([6, 10, 8])})
    assert fit(model).expect(lambda x: x["n"]) == pytest.approx(15, abs=0.2)


def test_a_shape_that_follows_the_data_follows_new_data():
    with pm.Model() as model:
        group = pm.Data("group", np.array([0, 1, 1]))
        pm.Normal("y", pm.Normal("a", shape=group.max() + 1)[group], 1, observed=np.full(3, 2.0))
        assert len(fit(model).summary()) == 2
        pm.set_data({"group": np.array([0, 1, 2])})
    np.testing.assert_allclose(fit(model).summary()["mean"], [1, 1, 1], atol=0.05)
