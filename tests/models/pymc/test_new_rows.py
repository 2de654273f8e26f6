"""New rows of a PyMC model are matched to its data, or refused. Nothing is guessed."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import special, stats

import gposterior as gpo

pytestmark = pytest.mark.filterwarnings("ignore:log_predictive.*a few nodes carry")
"""Most of these posteriors have one node, which makes every figure exact."""
RNG = np.random.default_rng(0)
X = RNG.normal(size=(12, 2))
GROUP = np.arange(12) % 4
Y = RNG.normal(size=12)
EFFECTS = np.array([10.0, 20, 30, 40])


def at(model, **values):
    """The posterior that has all its weight on these values."""
    nodes = gpo.Nodes({name: np.array([x], float) for name, x in values.items()})
    return gpo.posterior(model, nodes=nodes)


def with_mean(mean_of, **values):
    with pm.Model() as model:
        variables = {k: pm.Normal(k, 0, 100, shape=np.shape(x)) for k, x in values.items()}
        pm.Normal("y", mean_of(**variables), 1, observed=pm.Data("seen", Y))
    return at(model, **values)


def scanned(u, g):
    return pytensor.scan(lambda i, table: table[i], [g], None, [u], return_updates=False)


INDEXED = {
    "plain": lambda u, g: u[g],
    "second axis": lambda u, g: pt.stack([u, u])[0, g],
    "constant table": lambda u, g: pt.as_tensor(EFFECTS)[g] + 0 * u[0],
    "shifted": lambda u, g: u[(g + 1) - 1],
    "by a parameter": lambda u, g: u[g + (u[0] > 1e9)],
    "scan": scanned,
}


@pytest.mark.parametrize("form", INDEXED)
def test_an_index_out_of_range_is_refused(form):
    post = with_mean(lambda u: INDEXED[form](u, pm.Data("g", GROUP)), u=EFFECTS)
    assert post.predict({"g": [3, 0]})["mean"].tolist() == [40, 10]
    for index in [4, 1000, 10**9, -5, 2**40, 1.5, *([] if form == "scan" else [-1])]:
        with pytest.raises(ValueError, match="index|indices"):
            post.predict({"g": [index]})
        with pytest.raises(ValueError, match="index|indices"):
            post.log_predictive({"g": [index], "seen": [0.0]})


def test_an_index_counts_from_the_end_if_the_models_own_do():
    post = with_mean(lambda u: u[pm.Data("g", GROUP - 1)], u=EFFECTS)
    assert post.predict({"g": [-1]})["mean"].item() == 40
    with pytest.raises(ValueError, match="index -2"):
        post.predict({"g": [-2]})


@pytest.fixture(scope="module")
def labelled():
    with pm.Model(coords={"k": ["a", "b"]}) as model:
        slopes = pm.Normal("beta", 0, pm.Data("spread", 5.0), dims="k")
        mean = pm.Data("X", X, dims=("obs", "k")) @ slopes + pm.Data("shift", 0.0)
        pm.Normal("y", mean, 1, observed=pm.Data("seen", Y))
    return model


def test_columns_are_matched_to_the_coords(labelled):
    post, new = at(labelled, beta=[3, 0.5]), pd.DataFrame({"a": [1.0], "b": [0.0], "c": [9.0]})
    array = xr.DataArray([[0.0], [1.0]], {"k": ["b", "a"]}, ("k", "row"))
    for given in (new[["a", "b"]], new[["b", "a"]], new, new.iloc[0, ::-1], array, [[1.0, 0]]):
        assert post.predict({"X": given})["mean"].tolist() == [3]
    with pytest.raises(ValueError, match=r"labels \['a', 'c'\].*coords.*\['a', 'b'\]"):
        post.predict({"X": new[["a", "c"]]})


def test_data_that_all_rows_share_can_change_unless_the_posterior_would(labelled):
    post, new = at(labelled, beta=[3, 0.5]), {"X": [[1.0, 0]]}
    assert post.predict(new | {"shift": 100, "spread": 5})["mean"].item() == 103
    score = post.log_predictive(new | {"shift": 100, "seen": [103.0]})
    assert score.item() == pytest.approx(stats.norm.logpdf(0))
    for rows, message in [
        (new | {"shift": [1.0, 2.0]}, "'shift' is shared by all the rows"),
        (new | {"shfit": 1.0}, "'shfit'"),
        (new | {"spread": 1.0}, "'spread', which the prior reads"),
        ({"shift": 1.0}, r"lack \['X'\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            post.predict(rows)
    with pytest.raises(ValueError, match=r"change \['shift'\]"):
        gpo.Learner("bayes", labelled).observe(new | {"shift": 100, "seen": [0.0]})


def test_a_frames_column_sets_a_scalar_only_if_it_is_constant():
    post = with_mean(lambda b: b * pm.Data("x", X[:, 0]) + pm.Data("shift", 0.0), b=2.0)
    new = pd.DataFrame({"x": [1.0, 2.0], "shift": 10.0})
    assert post.predict(new)["mean"].tolist() == [12, 14]
    with pytest.raises(ValueError, match="'shift' is shared"):
        post.predict(new.assign(shift=[1.0, 2.0]))


def test_data_that_were_integers_take_fractions_unless_they_count():
    whole = np.arange(12)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * (pm.Data("x", whole) - 1), observed=pm.Data("seen", whole))
    new = pd.DataFrame({"x": pd.array([2.5], "Float64"), "seen": [30.5]})
    assert at(model, b=2).log_predictive(new).item() == pytest.approx(stats.norm.logpdf(27.5))
    assert at(model, b=2).predict(new.assign(x=pd.array([3], "Int64")))["mean"].item() == 4
    assert at(model, b=2).to_arviz().constant_data["x"].dtype.kind == "i"
    for seen in (whole, whole.astype(float)):
        with pm.Model() as model:
            pm.Binomial(
                "y", pm.Data("n", whole + 1), pm.Beta("p", 1, 1), observed=pm.Data("k", seen)
            )
        for rows, name in [({"n": [3.5], "k": [1]}, "n"), ({"n": [3], "k": [1.5]}, "k")]:
            with pytest.raises(ValueError, match=f"reads '{name}' as whole numbers"):
                at(model, p=0.5).log_predictive(rows)


@pytest.mark.parametrize(
    "feature",
    [
        lambda x: x - x.mean(),
        lambda x: x / abs(x).max(),
        lambda x: x.cumsum(),
        lambda x: x * X[:, 1],
        lambda x: x[np.arange(12)[::-1]],
        lambda x: x + pt.arange(x.shape[0]),
    ],
)
def test_a_row_that_reads_other_rows_is_refused_even_after_rows_that_hide_it(feature):
    post = with_mean(lambda b: b * feature(pm.Data("x", X[:, 0])), b=2.0)
    for rows in ({"x": X[:, 0]}, {"x": [0.5]}):
        with pytest.raises(ValueError, match="depends on more than its own|index"):
            post.predict(rows)


def test_a_container_that_is_left_out_is_named_though_the_model_has_one_row():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * pm.Data("x", [1.0]), observed=pm.Data("seen", [0.0]))
    with pytest.raises(ValueError, match=r"lack \['x'\]"):
        at(model, b=1).log_predictive({"seen": [1.0, 2.0]})


def test_a_category_gets_its_probabilities():
    with pm.Model() as model:
        eta = pm.Normal("b") * pm.Data("x", X[:, 0])
        pm.OrderedLogistic("y", eta, [-1.0, 1.0], observed=GROUP % 3, compute_p=False)
    found = at(model, b=2).predict({"x": [0.5]})
    assert_allclose(found.loc[0], np.diff([0, *special.expit([-2, 0]), 1]))


def test_a_mixture_with_as_many_components_as_rows():
    with pm.Model() as model:
        means = pm.Data("x", [0.0, 1.0])[:, None] + pm.Normal("mu", shape=2)
        pm.NormalMixture("y", [0.2, 0.8], means, 1, observed=[0.0, 1.0])
    found = at(model, mu=[0, 10]).predict({"x": [0.0, 100, 200]}, random_seed=0)
    assert_allclose(found["mean"], [8, 108, 208], atol=0.15)


def test_truncations_that_leave_little_mass():
    with pm.Model() as hurdle:
        rate = pt.exp(pm.Normal("b") * pm.Data("x", [1.0, 2, 3]))
        pm.HurdlePoisson("y", 0.6, rate, observed=[0, 1, 2])
    rates = np.exp([-12.0, 0, 2])
    found = at(hurdle, b=1).predict({"x": np.log(rates)}, random_seed=0)
    assert_allclose(found["mean"], 0.6 * rates / -np.expm1(-rates), rtol=0.03)

    with pm.Model() as tail:
        base = pm.Gamma.dist(2, pm.Exponential("rate"))
        pm.Truncated("y", base, lower=pm.Data("lower", [0.0, 0]), observed=[1.0, 2])
    lower = np.array([0.5, 20.0])
    found = at(tail, rate=1).predict({"lower": lower}, random_seed=0)
    assert_allclose(found["mean"], (lower**2 + 2 * lower + 2) / (lower + 1), atol=0.04)


def test_the_classes_of_a_selection_take_what_each_reads():
    def regression(*names):
        with pm.Model() as model:
            terms = [pm.Normal(f"b_{x}") * pm.Data(x, X[:, j]) for j, x in enumerate(names)]
            pm.Normal("y", pm.Normal("a") + sum(terms), observed=pm.Data("seen", Y))
        return model

    classes = [regression(), regression("u"), regression("u", "v")]
    selection = gpo.select(classes, nodes=600, random_seed=0)
    new = {"u": [1.0, 2.0], "v": [0.0, -3.0]}
    want = selection.expect(
        lambda _, theta: (
            theta["a"][:, None]
            + sum(np.outer(theta[f"b_{x}"], new[x]) for x in new if f"b_{x}" in theta)
            + np.zeros(2)
        )
    )
    assert_allclose(selection.predict(new, random_seed=0)["mean"], want, atol=0.02)
    with pytest.raises(ValueError, match="'w'"):
        selection.predict(new | {"w": [0.0, 0.0]})
