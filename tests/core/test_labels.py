"""Labelled input is matched by label, and keeps its dtypes and categories."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from problems import location_loss
from scipy import special, stats

import gposterior as gpo

TABLE = pd.DataFrame(np.random.default_rng(0).random((30, 3)) * [1, 0.8, 0.3], columns=list("abc"))
GRID = gpo.Nodes.grid(stats.norm(), 60)


def test_comparators_are_matched_by_label():
    run, reverse = gpo.run(TABLE), gpo.posterior(TABLE[list("cba")])
    assert run.regret(reverse) == pytest.approx(run.regret("bayes"))
    for weights in ({"c": 1.0, "a": 0, "b": 0}, pd.Series([0, 1.0, 0], list("bca"))):
        assert run.regret(weights) == pytest.approx(run.regret("best"))
    for stranger in (pd.Series([0, 0, 1.0], list("xyz")), gpo.posterior(TABLE.add_prefix("x"))):
        with pytest.raises(ValueError, match="Unknown: .'x"):
            run.regret(stranger)


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.iloc[0].to_dict(),
        lambda x: x.to_dict("list"),
        lambda x: x.to_dict("records"),
        lambda x: pl.DataFrame(x.to_dict("list")),
        lambda x: xr.DataArray(x.iloc[0]),
        xr.DataArray,
    ],
)
def test_a_learner_matches_its_losses_by_label(form):
    learner = gpo.Learner("bayes", list("abc"))
    learner.update(form(TABLE[list("cab")][:1]))
    assert_allclose(learner.weights, special.softmax(-TABLE.iloc[0]))


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame(TABLE.to_dict("list")),
        pl.LazyFrame(TABLE.to_dict("list")),
        xr.DataArray(TABLE),
        {"a": TABLE["a"], "b": TABLE["b"].sort_values(), "c": TABLE["c"]},
        [row.sort_values() if t else row for t, row in TABLE.iterrows()],
    ],
)
def test_other_forms_of_a_table_keep_their_labels(table):
    run = gpo.run(table)
    assert_array_equal(run.losses, gpo.run(TABLE).losses)
    assert list(run.posterior.summary().index) == list("abc")


@pytest.mark.parametrize(
    "nodes",
    [
        gpo.Nodes(np.arange(3), np.log([0.7, 0.2, 0.1])),
        gpo.Nodes(np.arange(3), np.log(pd.Series({"c": 0.1, "a": 0.7, "b": 0.2}))),
        gpo.Nodes(["b", "c", "a"], np.log([0.2, 0.1, 0.7])),
    ],
)
def test_a_prior_on_a_labelled_table(nodes):
    summary = gpo.posterior(TABLE, nodes=nodes).summary()
    assert list(summary.index) == list("abc")
    assert_allclose(summary["weight"], special.softmax(np.log([0.7, 0.2, 0.1]) - TABLE.sum()))


def test_a_prior_with_other_labels_is_refused():
    with pytest.raises(ValueError, match=r"Unknown: \['d'\]. Missing: \['c'\]"):
        gpo.posterior(TABLE, nodes=gpo.Nodes(list("abd")))


def slope(theta, rows):
    return (np.asarray(rows["y"])[:, None] - np.outer(rows["x"], theta)) ** 2 / 2


def test_series_in_a_dict_are_aligned_or_refused():
    x, y = TABLE["a"], TABLE["b"]
    want = gpo.posterior(gpo.Problem(stats.norm(), slope, {"x": x, "y": y}), nodes=GRID)
    problem = gpo.Problem(stats.norm(), slope, {"x": x, "y": y.sort_values()})
    assert_allclose(gpo.posterior(problem, nodes=GRID).weights, want.weights)
    scores = want.log_predictive({"x": x, "y": y.sort_values()})
    pd.testing.assert_series_equal(scores, want.log_predictive({"x": x, "y": y}))
    with pytest.raises(ValueError, match="other labels"):
        gpo.Problem(stats.norm(), slope, {"x": x[1:], "y": y[:-1]})


def test_masks_are_refused_wherever_they_are():
    hidden = np.ma.array([1.0, 99.0], mask=[False, True])
    post = gpo.posterior(gpo.Problem(stats.norm(), slope, {"x": [1.0], "y": [1.0]}), nodes=GRID)
    for call in (
        lambda: gpo.Problem(stats.norm(), slope, {"x": [1, 2], "y": hidden}),
        lambda: post.log_predictive({"x": [1, 2], "y": hidden}),
        lambda: gpo.Learner("bayes", gpo.Problem(stats.norm(), location_loss, [0.0])).observe(
            hidden
        ),
        lambda: gpo.posterior([hidden, hidden]),
        lambda: gpo.Learner("bayes", 2).update(hidden),
        lambda: gpo.run([[0, 1]]).regret(hidden / 100),
        lambda: gpo.Nodes(hidden),
        lambda: gpo.Nodes([0, 1], hidden),
    ):
        with pytest.raises(ValueError, match="masked"):
            call()


def test_new_rows_are_recoded_to_the_datas_categories():
    def loss(theta, rows):
        return (rows["y"].to_numpy()[:, None] - theta[:, rows["g"].cat.codes].T) ** 2 / 2

    data = pd.DataFrame({"g": pd.Categorical(list("uvw")), "y": [-3.0, 0, 3]})
    post = gpo.posterior(gpo.Problem(stats.norm(np.zeros(3)), loss, data), random_seed=0)
    want = post.log_predictive(data)[2]
    for g in (pd.Categorical(["w"]), pd.Categorical(["w"], list("wvu")), ["w"]):
        assert post.log_predictive(pd.DataFrame({"g": g, "y": [3]})).item() == pytest.approx(want)
    assert post.log_predictive(data.iloc[2]).item() == pytest.approx(want)
    with pytest.raises(ValueError, match="'g' has the category 'z'"):
        post.log_predictive({"g": ["z"], "y": [3.0]})


@pytest.mark.parametrize("form", [lambda x: x, lambda x: dict(x.items())])
def test_a_lone_row_keeps_the_datas_dtypes(form):
    def loss(theta, rows):
        return (np.asarray(rows["y"])[:, None] - theta[:, np.asarray(rows["g"])].T) ** 2 / 2

    data = pd.DataFrame({"g": [0, 1, 0, 1], "y": [0.5, 1.5, 0.0, 4.0]})
    learner = gpo.Learner(
        "bayes", gpo.Problem(stats.norm(np.zeros(2)), loss, form(data)), random_seed=0
    )
    learner.observe(data.iloc[3])
    assert_allclose(learner.posterior.summary()["mean"], [0, 2], atol=0.1)
