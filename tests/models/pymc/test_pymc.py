"""The PyMC bridge: its densities against PyMC's own, and its posteriors against closed forms."""

import math
import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from problems import location_evidence, normal_loss, regression_evidence
from scipy import special, stats

import gposterior as gpo
from gposterior._models.problem import as_evaluator

ORDERED = pm.distributions.transforms.ordered


def assert_moments(post, name, mean, sd=None):
    row = post.summary().loc[name]
    assert row["mean"] == pytest.approx(mean, abs=5 * row["mcse"] + 1e-3 * row["sd"])
    assert sd is None or row["sd"] == pytest.approx(sd, rel=0.07)


def assert_evidence(post, log_evidence):
    assert post.log_evidence == pytest.approx(log_evidence, abs=4 * post.log_evidence_error)
    assert post.log_evidence_error < 0.1


def fit(model, **options):
    return gpo.posterior(model, random_seed=0, **options)


def test_an_ordered_transform_is_part_of_the_prior():
    with pm.Model() as model:
        x = pm.Normal("x", 0, 1, shape=2, transform=ORDERED, initval=[-1, 1])
        pm.Normal("y", x, 1, observed=[0, 0])
    post = fit(model)
    assert_moments(post, "x[0]", -0.399, 0.584)
    assert_moments(post, "x[1]", 0.399, 0.584)
    assert_evidence(post, -2 * normal_loss(0, 0, 2**0.5))
    draws = gpo.Nodes.sample(model, 4000, random_seed=0).values["x"]
    assert_allclose(draws.mean(axis=0), [-0.564, 0.564], atol=0.06)


def test_potentials_are_prior_or_loss_as_the_user_says():
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Potential("tight", -50 * x**2)
        pm.Normal("y", x, 1, observed=1)
    with pytest.raises(ValueError, match=r"from_pymc\(model, loss=\['y', 'tight'\]\)"):
        fit(model)
    as_prior = fit(gpo.Problem.from_pymc(model, loss=["y"]))
    assert_moments(as_prior, "x", 1 / 102, 102**-0.5)
    assert_evidence(as_prior, -normal_loss(1, 0, math.sqrt(1 + 1 / 101)))
    assert_moments(fit(gpo.Problem.from_pymc(model, ["y", "tight"]), eta=0.1), "x", 0.1 / 11.1, 0.3)


def test_initval_is_harmless_and_the_model_is_unchanged():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", initval=5), 1, observed=1)
    before = model.str_repr(), model.initial_point(), pm.draw(model["x"], random_seed=1)
    post = fit(model)
    post.to_arviz()
    assert_moments(post, "x", 0.5, 0.707)
    assert before == (model.str_repr(), model.initial_point(), pm.draw(model["x"], random_seed=1))


def minibatch():
    batch = pm.Minibatch(np.arange(50.0), batch_size=5)
    pm.Normal("y", pm.Normal("x"), 1, observed=batch, total_size=50)


def unobserved():
    pm.Normal("x")


def simulator():
    pm.Simulator("y", lambda rng, x, size: rng.normal(x, 1, size), pm.Normal("x"), observed=[1.0])


def undrawable():
    pm.Normal("y", pm.CustomDist("x", logp=lambda x: -(x**2)), 1, observed=1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (minibatch, "'y'.*full data"),
        (unobserved, "'x'.*observed="),
        (simulator, "'y'.*Potential"),
        (undrawable, "'x'.*random method"),
    ],
)
def test_what_is_not_handled_is_refused_by_name(build, message):
    with pm.Model() as model:
        build()
    with pytest.raises(ValueError, match=message):
        fit(model)


def test_priors_whose_draws_underflow():
    y = np.random.default_rng(0).normal(0, 2, 20)
    with pm.Model() as vague:
        pm.Normal("y", 0, tau=pm.Gamma("precision", 0.001, 0.001), observed=y)
    exact = stats.gamma(10.001, scale=1 / (0.001 + y @ y / 2))
    assert_moments(fit(vague), "precision", exact.mean(), exact.std())
    with pm.Model() as sparse:
        pm.Categorical("y", pm.Dirichlet("p", np.full(3, 0.01)), observed=[0, 0, 0, 1, 2])
    assert_moments(post := fit(sparse), "p[0]", 3.01 / 5.03)
    evidence = stats.dirichlet_multinomial.logpmf([3, 1, 1], np.full(3, 0.01), 5) - np.log(20)
    assert post.log_evidence == pytest.approx(evidence, abs=0.1)


def test_a_discrete_index_agrees_with_enumeration():
    centres, prior = np.array([-1.0, 0.5, 2.0]), np.array([0.5, 0.3, 0.2])
    with pm.Model() as model:
        centre = pt.as_tensor(centres)[pm.Categorical("k", prior)]
        pm.Normal("y", centre + pm.Normal("x"), 1, observed=[1.0])
    joint = prior * np.exp(-normal_loss(1, centres, 2**0.5))
    post = fit(model)
    shares = post.expect(lambda theta: theta["k"][:, None] == np.arange(3))
    assert_allclose(shares, joint / joint.sum(), atol=0.03)
    assert_evidence(post, math.log(joint.sum()))


def test_a_change_point_agrees_with_enumeration():
    y = np.random.default_rng(0).poisson(np.repeat([4, 1], 20))
    with pm.Model() as model:
        rates, change = pm.Exponential("rates", 1, shape=2), pm.DiscreteUniform("change", 0, 40)
        pm.Poisson("y", pt.where(np.arange(40) < change, rates[0], rates[1]), observed=y)
    parts = [np.split(y, at) for at in np.arange(41)[:, None]]
    logs = [
        sum(math.lgamma(x.sum() + 1) - (x.sum() + 1) * math.log(len(x) + 1) for x in p)
        for p in parts
    ]
    assert_moments(fit(model), "change", special.softmax(logs) @ np.arange(41))


def test_bounds_that_depend_on_another_parameter():
    with pm.Model() as model:
        top = pm.Uniform("top", 0, 1)
        pm.Bernoulli("y", pm.Uniform("x", 0, top), observed=[1, 1])
    post = fit(model)
    assert_moments(post, "top", 3 / 4)
    assert_moments(post, "x", 9 / 16)
    assert_evidence(post, math.log(1 / 9))


def test_a_centred_hierarchy_agrees_with_quadrature():
    y, sd = np.array([28, 8, -3, 7, -1, 1, 18, 12.0]), np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        theta = pm.Normal("theta", 0, pm.HalfNormal("tau", 10), dims="school")
        pm.Normal("y", theta, sd, observed=y, dims="school")
    tau = np.linspace(0.005, 79.995, 8000)
    joint = stats.halfnorm.pdf(tau, 0, 10) * stats.norm.pdf(y, 0, np.hypot(sd, tau[:, None])).prod(
        1
    )
    post = fit(model)
    assert_moments(post, "tau", joint @ tau / joint.sum())
    assert_moments(post, "theta[A]", joint @ (28 * tau**2 / (tau**2 + 225)) / joint.sum())
    assert_evidence(post, math.log(joint.sum() * 0.01))


def test_lkj_and_multivariate_observations_agree_with_forward_draws():
    y = np.array([[0.5, 0.8], [-1.0, -0.7], [1.2, 0.9]])
    with pm.Model() as model:
        root = pm.LKJCholeskyCov("c", n=2, eta=2, sd_dist=pm.LogNormal.dist(0, 0.3, size=2))[0]
        pm.MvNormal("y", np.zeros(2), chol=root, observed=y)
    rng = np.random.default_rng(0)
    r, (s, t) = 2 * rng.beta(2, 2, 400_000) - 1, rng.lognormal(0, 0.3, (2, 400_000))
    losses = normal_loss(y[:, :1], 0, s)
    losses += normal_loss(y[:, 1:], r * t / s * y[:, :1], t * np.sqrt(1 - r**2))
    weights = np.exp(-losses.sum(axis=0))
    post = fit(model)
    assert_moments(post, "c_corr[0, 1]", weights @ r / weights.sum())
    assert_evidence(post, math.log(weights.mean()))


def test_missing_observations_carry_no_loss_and_keep_the_labels():
    with pm.Model(coords={"day": ["mon", "tue", "wed"]}) as model, pytest.warns(match="imputed"):
        pm.Normal("y", pm.Normal("x"), 1, observed=np.array([1.0, np.nan, 2.0]), dims="day")
    run = gpo.run(model, "bayes", random_seed=0)
    assert list(run.history.index) == ["mon", "tue", "wed"]
    assert run.history.loc["tue", "loss"] == 0
    assert_moments(run.posterior, "x", 1, 3**-0.5)
    assert_evidence(run.posterior, location_evidence([1.0, 2.0]))


def test_observations_with_no_order_have_a_posterior_and_no_run():
    with pm.Model() as uneven:
        x = pm.Normal("x")
        pm.Normal("short", x, 1, observed=[1.0])
        pm.Normal("long", x, 1, observed=[2.0, 3.0])
    y = np.array([1.0, 0.8, 0.3, 0.5])
    with pm.Model() as series:
        pm.AR("y", pm.Normal("rho", shape=1), sigma=1, init_dist=pm.Normal.dist(), observed=y)
    assert_moments(fit(uneven), "x", 1.5, 0.5)
    assert_moments(fit(series), "rho[0]", y[1:] @ y[:-1] / (1 + y[:-1] @ y[:-1]))
    for model, reason in [(uneven, "first dimension"), (series, "one joint log-likelihood")]:
        with pytest.raises(ValueError, match=reason):
            gpo.run(model)


def test_a_scan_that_explodes_under_the_prior():
    y = np.random.default_rng(0).standard_normal(400)
    y[1:] += 0.5 * y[:-1].copy()
    with pm.Model() as model:
        theta = pm.Normal("theta", 0, 3)
        errors = pytensor.scan(
            lambda now, error, theta: now - theta * error,
            pt.as_tensor(y),
            pt.zeros(()),
            theta,
            return_updates=False,
        )
        pm.Normal("y", y - errors, 1, observed=y)
    grid, error, loss = np.linspace(0, 1, 2001), 0, 0
    for now in y:
        error = now - grid * error
        loss += error**2 / 2
    assert_moments(fit(model), "theta", special.softmax(-loss - grid**2 / 18) @ grid)


def test_new_data_in_the_same_model_are_read_afresh():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x"), 1, observed=pm.Data("seen", [2.0]))
        first = fit(model)
        pm.set_data({"seen": [4.0, 5.0]})
    assert_moments(fit(model), "x", 3)
    assert first.to_arviz().observed_data["y"].values.tolist() == [2.0]


def test_a_bambi_model():
    import bambi as bmb

    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.standard_normal(60), "g": np.repeat(list("abc"), 20)})
    data["y"] = 1 + 2 * data["x"] + rng.normal(0, 0.3, 60)
    slope = fit(bmb.Model("y ~ x + (1 | g)", data)).summary().loc["x"]
    least_squares = stats.linregress(data["x"], data["y"])
    assert slope["mean"] == pytest.approx(least_squares.slope, abs=0.5 * least_squares.stderr)
    assert slope["sd"] == pytest.approx(least_squares.stderr, rel=0.15)


RNG = np.random.default_rng(0)
X, GROUP, Y = RNG.standard_normal((12, 3)), RNG.integers(3, size=12), RNG.standard_normal(12)
LIKELIHOODS = {
    "regression": lambda b, s: pm.StudentT("y", nu=4, mu=X @ b, sigma=s, observed=Y),
    "grouped": lambda b, s: pm.Normal("y", b[GROUP], s, observed=Y),
    "matrix": lambda b, s: pm.Normal("y", X * b, s, observed=X[::-1]),
    "softmax": lambda b, s: pm.Categorical("y", pm.math.softmax(X * b, axis=-1), observed=GROUP),
    "logistic": lambda b, s: pm.Bernoulli("y", logit_p=X @ b, observed=Y > 0),
    "mixture": lambda b, s: pm.NormalMixture("y", pm.Dirichlet("w", np.ones(3)), b, s, observed=Y),
    "multivariate": lambda b, s: pm.MvNormal("y", b, s * np.eye(3), observed=X),
    "cumulative": lambda b, s: pm.Normal("y", pt.cumsum(X @ b), s, observed=Y),
    "censored": lambda b, s: pm.Censored(
        "y", pm.Normal.dist(X @ b, s), 0, None, observed=Y.clip(0)
    ),
    "two": lambda b, s: (
        pm.Normal("y", b[0], s, observed=Y),
        pm.Poisson("z", pt.exp(X @ b), observed=GROUP),
    ),
}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_both_routes_give_pymcs_own_losses_for_any_rows(name):
    with pm.Model() as model:
        LIKELIHOODS[name](pm.Normal("b", shape=3), pm.LogNormal("s"))
    source = as_evaluator(model).source
    points = source.prior.draw(5, np.random.default_rng(0))
    log_prior, values = source.prior.evaluate(points)
    terms = [*model.logp(model.observed_RVs, sum=False), model.logp(model.free_RVs)]
    own = model.compile_fn(terms, inputs=model.value_vars, mode="FAST_COMPILE")
    for i, point in enumerate(points):
        named = {"b": point[:3], "s_log__": point[3], "w_simplex__": point[4:]}
        *densities, prior = own({x.name: named[x.name] for x in model.value_vars})
        assert log_prior[i] == pytest.approx(prior)
        expected = -sum(x.reshape(12, -1).sum(axis=1) for x in densities)
        for source.is_compiled in (False, True):
            assert_allclose(source.losses(values, 3, 10)[:, i], expected[3:10], rtol=1e-9)
    twin = pickle.loads(as_evaluator(model).parcel.packed()).source
    twin.is_compiled = False
    assert_allclose(twin.losses(values, 0, 12), source.losses(values, 0, 12))


def test_an_invalid_parameter_costs_only_its_own_row_and_node():
    with pm.Model() as model:
        pm.Poisson("y", pm.Normal("x") + np.array([5.0, 0.0]), observed=[1, 1])
    source = as_evaluator(model).source
    for source.is_compiled in (False, True):
        losses = source.losses({"x": np.array([-1.0, 1.0])}, 0, 2)
        assert np.isinf(losses).tolist() == [[False, False], [True, False]]


def test_coefficients_far_tighter_than_their_prior():
    rng = np.random.default_rng(0)
    x = rng.normal(0, 100, (100, 5))
    y = rng.normal(x.sum(axis=1))
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("beta", 0, 10, shape=5), pm.HalfNormal("sigma"), observed=y)
    assert_evidence(fit(model), regression_evidence(x, y, scale=10))


def test_the_curved_tail_of_a_non_centred_hierarchy_is_filled():
    rng = np.random.default_rng(5)
    group = rng.integers(0, 6, 90)
    y = rng.poisson(np.exp(1 + rng.normal(0, 0.5, 6))[group])
    with pm.Model() as model:
        effects = pm.Normal("mu", 0, 2) + pm.HalfNormal("tau", 1) * pm.Normal("z", shape=6)
        pm.Poisson("y", pm.math.exp(effects)[group], observed=y)

    mu, tau, effect = np.linspace(-2, 4, 121), np.linspace(0.05, 4, 160), np.linspace(-2, 4, 301)
    fits = [stats.poisson.pmf(y[group == g, None], np.exp(effect)).prod(0) for g in range(6)]
    groups = stats.norm.pdf(effect, mu[:, None, None], tau[:, None]) @ np.transpose(fits)
    mass = stats.norm.pdf(mu, 0, 2) @ groups.prod(axis=2) * stats.halfnorm.pdf(tau)
    mean = np.average(tau, weights=mass)
    sd = np.sqrt(np.average((tau - mean) ** 2, weights=mass))

    found = gpo.posterior(model, random_seed=0).summary().loc["tau"]
    assert found["mean"] == pytest.approx(mean, abs=0.07 * sd)
    assert found["sd"] == pytest.approx(sd, rel=0.1)
