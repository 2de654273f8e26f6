"""New rows of a Bambi model, against closed forms at fixed parameters."""

import copy
import inspect
import pickle

import bambi as bmb
import cloudpickle
import families
import formulae
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gposterior as gpo
from gposterior._models.pymc.compiler.batched import Batched

pytestmark = pytest.mark.filterwarnings("ignore:log_predictive.*a few nodes carry")
"""Most of these posteriors have one node, which makes every figure exact."""
RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(50, 10, 36), "g": np.resize(list("abc"), 36)})
DATA["h"] = np.repeat([1, 2, 3, 4], 9)
DATA["y"] = 6 + DATA["x"] / 2 + RNG.normal(size=36)
DATA["alive"] = RNG.binomial(30, 0.8, 36)
DATA["dead"] = 30 - DATA["alive"]
MEAN = DATA["x"].mean()
WIDE = bmb.Prior("Normal", mu=0, sigma=100)
PRIORS = {"Intercept": WIDE, "x": WIDE, "sigma": bmb.Prior("HalfNormal", sigma=5)}


def at(model, values, copies=1):
    """The posterior that has all its weight on these values of the PyMC model's variables."""
    nodes = {name: np.repeat([np.array(x, float)], copies, axis=0) for name, x in values.items()}
    return gpo.posterior(model, nodes=gpo.Nodes(nodes))


def line(formula, data=DATA, slope="x", **options):
    return at(bmb.Model(formula, data, **options), {"Intercept": 30, slope: 0.5, "sigma": 1})


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("zero_inflated_poisson", "plain"),
        ("hurdle_poisson", "plain"),
        ("hurdle_gamma", "plain"),
        ("categorical", "plain"),
        ("cumulative", "plain"),
        ("dirichlet_multinomial", "plain"),
        ("exponential", "censored"),
        ("gaussian", "truncated"),
        ("poisson", "constrained"),
        ("gaussian", "weighted"),
    ],
)
def test_families_and_responses_agree_with_scipy(name, form, monkeypatch):
    """benchmarks/families.py tries all of them, with adapted nodes and compiled by numba."""
    # numba would take half a minute over some. test_pymc.py holds the two routes to each other.
    monkeypatch.delattr(Batched, "_compiled_route")
    case, rng = families.Case(name, form, rows=30), np.random.default_rng(0)
    values = {k: x + rng.normal(0, 0.03, (20, *np.shape(x))) for k, x in case.truth.items()}
    post = gpo.posterior(case.model(), nodes=gpo.Nodes(values))
    assert families.score_error(case, post) < 1e-8
    assert families.prediction_error(case, post) < (1e-3 if case.has_categories else 0.07)
    if case.family.kind == "category":
        assert post.predict(case.new).columns.tolist() == families.LEVELS


def test_a_function_of_a_whole_column_is_refused_and_one_of_a_row_is_not():
    namespace = {"rank": lambda x: x.rank(), "lag": lambda x: x.shift(fill_value=0.0), "np": np}
    for term in ("I(x - np.mean(x))", "rank(x)", "lag(x)"):
        post = line(f"y ~ {term}", slope=term, extra_namespace=namespace)
        with pytest.raises(ValueError, match="depends on a whole column"):
            post.predict(pd.DataFrame({"x": [40.0]}))
    found = line("y ~ center(x)", slope="center(x)").predict(pd.DataFrame({"x": [70.0]}))
    assert found["mean"].item() == pytest.approx(30 + (70 - MEAN) / 2)
    with pytest.raises(ValueError, match=r"log\(x\)' is nan in new row 0"):
        line("y ~ log(x)", slope="log(x)").predict(pd.DataFrame({"x": [-1.0]}))


def test_the_trials_are_read_from_the_columns_that_the_formula_names():
    model = bmb.Model("p(alive, alive + dead) ~ 1", DATA, family="binomial")
    post = at(model, {"Intercept": special.logit(0.8)})
    new = pd.DataFrame({"alive": [80], "dead": [20]})
    assert post.predict(new)["mean"].item() == pytest.approx(80)
    with pytest.raises(ValueError, match=r"lack the columns \['alive'\]"):
        post.predict(new[["dead"]])
    with pytest.raises(ValueError, match="whole numbers"):
        post.log_predictive(new.assign(alive=80.5, dead=19.5))


def test_transformed_and_quoted_responses_and_nullable_columns():
    data = DATA.assign(**{"sale price": np.exp(DATA["y"]), "whole": DATA["y"].round().astype(int)})
    new = pd.DataFrame({"x": pd.array([60], "Int64"), "y": pd.array([31.0], "Float64")})
    new = new.assign(**{"sale price": np.exp(31.0), "whole": 30.5})
    mean = 30 + (60 - MEAN) / 2
    scaled = (31 - DATA["y"].mean()) / DATA["y"].std(ddof=0)
    for response, seen in [("log(`sale price`)", 31), ("scale(y)", scaled), ("whole", 30.5)]:
        post = line(f"{response} ~ x", data)
        assert post.log_predictive(new).item() == pytest.approx(stats.norm.logpdf(seen, mean))
        assert post.predict(new[["x"]])["mean"].item() == pytest.approx(mean)


def test_arrays_that_were_constant_or_equal_in_the_data_are_still_told_apart():
    data = DATA.assign(lower=0.0, zero=0.0, twin=DATA["x"])
    model = bmb.Model("truncated(y, lower) ~ x + offset(zero) + offset(twin)", data, priors=PRIORS)
    post = at(model, {"Intercept": -20, "x": 0, "sigma": 1})
    new = pd.DataFrame({"x": [0.0], "zero": 3.0, "twin": 20.0, "lower": 5.0})
    want = stats.truncnorm(2, np.inf, 3).mean()
    assert post.predict(new, random_seed=0)["mean"].item() == pytest.approx(want, abs=0.01)


def test_tiny_units():
    post = gpo.posterior(bmb.Model("y ~ x", DATA[["x", "y"]] * 1e-13), nodes=600, random_seed=0)
    slope, intercept = np.polyfit(DATA["x"], DATA["y"], 1)
    assert post.summary()["mean"]["x"] == pytest.approx(slope, abs=0.004)
    found = post.predict(pd.DataFrame({"x": [70e-13]}), random_seed=0)["mean"].item()
    assert found * 1e13 == pytest.approx(intercept + 70 * slope, abs=0.1)


@pytest.mark.parametrize("noncentered", [True, False])
def test_a_new_group_draws_its_effects_from_the_groups_distribution(noncentered):
    model = bmb.Model("y ~ 1 + (1 + x | g) + (1 | h)", DATA, noncentered=noncentered)
    scales = {"1|g": 2.0, "x|g": 0.5, "1|h": 3.0}
    effects = {"1|g": [1, 2, 3], "x|g": [0.1, 0.2, 0.3], "1|h": [10, 20, 30, 40]}
    values = {"Intercept": 5, "sigma": 1} | {f"{k}_sigma": x for k, x in scales.items()}
    for name, x in effects.items():
        values |= {f"{name}_offset": np.divide(x, scales[name])} if noncentered else {name: x}
    post = at(model, values, copies=3000)
    new = pd.DataFrame({"x": 2.0, "g": ["new", "b", "other", "c"], "h": [9, 9, 2, 1], "y": 8.0})
    new.loc[2:, "y"] = 22.0
    law = stats.norm([5, 7.4, 25, 18.6], np.sqrt([15, 10, 6, 1]))
    found = post.predict(new, random_seed=0)
    assert_allclose((found["mean"] - law.mean()) / law.std(), 0, atol=0.03)
    assert_allclose(found["sd"], law.std(), rtol=0.02)
    assert_allclose(post.log_predictive(new), law.logpdf(new["y"]), atol=0.06)
    with pytest.raises(TypeError, match="'h' has values such as 1 in the data, and '1'"):
        post.predict(new.assign(h="1"))


def test_a_learner_refuses_a_new_group_and_its_posterior_predicts():
    learner = gpo.Learner("bayes", bmb.Model("alive ~ (1 | g)", DATA, family="poisson"))
    with pytest.raises(ValueError, match="group 'new' of 'g'"):
        learner.observe(DATA[:1].assign(g="new"))
    assert len(copy.deepcopy(learner).posterior.log_predictive(DATA[:2].assign(g="new"))) == 2


def test_an_unknown_level_is_refused_however_formulae_is_set(monkeypatch):
    post = at(bmb.Model("y ~ g", DATA), {"Intercept": 30, "g": [1, 2], "sigma": 1})
    monkeypatch.setattr(formulae.config, "EVAL_UNSEEN_CATEGORIES", "silent")
    with pytest.raises(ValueError, match="level 'z' of 'g'"):
        post.predict(pd.DataFrame({"g": ["z"]}))


@pytest.mark.skipif(
    "drop_first" not in inspect.signature(pm.gp.HSGP).parameters,
    reason="Bambi cannot build an HSGP term on this PyMC.",
)
def test_a_smooth_and_a_modelled_scale_agree_with_bambi():
    formula = bmb.Formula("y ~ hsgp(x, m=4, c=1.5, by=g)", "sigma ~ bs(x, df=4)")
    model = bmb.Model(formula, DATA)
    model.build()
    point = model.backend.model.initial_point()
    values = {k.removesuffix("_log__"): RNG.uniform(0.5, 1, np.shape(x)) for k, x in point.items()}
    post, new = at(model, values), DATA[:5].assign(x=[45.0, 50, 55, 60, 41])
    draws = post.to_arviz()
    theirs = model.compute_log_likelihood(draws, data=new, inplace=False).log_likelihood["y"]
    assert_allclose(post.log_predictive(new), theirs[0, 0])


def test_a_selection_of_bambi_models_predicts():
    classes = [bmb.Model("y ~ x", DATA), bmb.Model("y ~ x + I(x**2)", DATA)]
    found = gpo.select(classes, nodes=600, random_seed=0).predict(pd.DataFrame({"x": [55.0]}))
    want = np.polyval(np.polyfit(DATA["x"], DATA["y"], 1), 55)
    assert found["mean"].item() == pytest.approx(want, abs=0.1)


def test_editing_the_frame_changes_nothing():
    data = DATA.copy()
    model = bmb.Model("y ~ x", data)
    model.build()
    data["x"] *= 10
    data.sort_values("x", inplace=True)
    post = at(model, {"Intercept": 30, "x": 0.5, "sigma": 1})
    assert post.summary()["mean"]["Intercept"] == pytest.approx(30 - MEAN / 2)
    assert post.predict(DATA[:1])["mean"].item() == pytest.approx(30 + (DATA["x"][0] - MEAN) / 2)
    run = gpo.run(model, "bayes", nodes=post.nodes)
    assert run.history.index.equals(DATA.index)


def test_models_that_bambi_builds_wrongly_are_refused():
    data = DATA.assign(end=DATA["y"] + 1, status="interval", w=2)
    for formula, family, message in [
        ("censored(y, end, status) ~ x", "weibull", "interval censoring"),
        ("constrained(y, 0) ~ x", "gaussian", "priors are NaN"),
        ("weighted(y, w) ~ 1", "gamma", "wrong order"),
    ]:
        with pytest.raises(ValueError, match=message), np.errstate(invalid="ignore"):
            gpo.posterior(bmb.Model(formula, data, family=family))


def test_an_untested_version_of_bambi_is_named(monkeypatch):
    model = bmb.Model("y ~ x", DATA)
    model.build()
    monkeypatch.setattr(bmb, "__version__", "0.22.0")
    with pytest.warns(gpo.ReliabilityWarning, match="tested with Bambi 0.17 to 0.21.*0.22.0"):
        gpo.Problem.from_pymc(model)
    model.center_predictors = False  # As if the new version had stopped centring
    with pytest.raises(ValueError, match="cannot read this model of Bambi 0.22.0"):
        gpo.Problem.from_pymc(model)
    monkeypatch.delattr(type(model.backend), "INVLINKS")
    with pytest.raises(ValueError, match="works with Bambi 0.17 to 0.21"):
        gpo.Problem.from_pymc(model)


def test_a_pickled_problem_says_why_it_takes_no_new_rows():
    post = pickle.loads(cloudpickle.dumps(line("y ~ x")))
    with pytest.raises(ValueError, match="lost when a result is pickled"):
        post.predict(DATA)
