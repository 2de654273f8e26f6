"""Learners on continuous spaces, and the memory of long runs."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import ANY_PRIOR, ENGEL, engel_data, location, location_evidence, location_loss
from scipy import stats

import gposterior as gpo
from gposterior._posteriors.learner.stream import Stream


@pytest.mark.parametrize("method", ["bayes", "abnormal"])
def test_engel_one_row_at_a_time(engel, method):
    learner = gpo.Learner(method, engel, random_seed=0)
    with warnings.catch_warnings():  # A line fits two rows exactly, so their loss has no floor.
        warnings.filterwarnings("ignore", r"abnormal after [123] rounds")
        for _, row in engel_data().iterrows():
            learner.observe(row)
    summary = learner.posterior.summary()
    for name, (mean, sd) in zip(["b", "sigma"], ENGEL[method, None, None], strict=False):
        assert summary.loc[name, "mean"] == pytest.approx(mean, abs=0.15 * sd)
        assert summary.loc[name, "sd"] == pytest.approx(sd, rel=0.1)
    assert learner.posterior.to_arviz().log_likelihood["food"].shape[-1] == learner.rounds == 235


def test_it_pays_before_it_sees_and_follows_a_jump():
    y = np.random.default_rng(0).normal(np.repeat([0, 10], 40), 1)
    learner = gpo.Learner("bayes", location([123.0]), random_seed=0)
    paid = np.concatenate([learner.observe(y[0]), learner.observe(y[1:])])
    precision = np.arange(1, 81)
    mean = (np.cumsum(y) - y) / precision
    assert_allclose(paid, location_loss(0, y - mean)[:, 0] + 1 / (2 * precision), rtol=0.05)
    assert learner.posterior.expect(lambda x: x) == pytest.approx(y.sum() / 81, abs=0.15 / 9)


@pytest.mark.parametrize("method", ANY_PRIOR)
def test_state_moves_onto_new_nodes(method):
    y = np.random.default_rng(0).normal(2.5, 0.5, 150)
    options = {"loss_range": (0.9, 3)}
    learner = gpo.Learner(method, location([0.0]), random_seed=0, **options)
    first = learner.posterior.nodes
    paid = learner.observe(y)
    assert learner.posterior.nodes is not first
    fine = gpo.Nodes(x := np.linspace(-6, 6, 20_000), -(x**2) / 2)
    exact = gpo.run(location(y), method, nodes=fine, **options)
    want, got = (x.posterior.summary().loc["theta"] for x in (exact, learner))
    assert got["mean"] == pytest.approx(want["mean"], abs=0.15 * want["sd"])
    assert got["sd"] == pytest.approx(want["sd"], rel=0.1)
    assert paid.sum() == pytest.approx(exact.losses.sum(), rel=0.1)


def test_rebuilding_costs_no_more_than_a_few_passes_on_stable_data(monkeypatch):
    rebuilt, rebuild = [], Stream._rebuild
    monkeypatch.setattr(Stream, "_rebuild", lambda x: rebuilt.append(x.player.rounds) or rebuild(x))
    learner = gpo.Learner("bayes", location([0.0]), random_seed=0)
    learner.observe(np.random.default_rng(0).standard_normal(20_000))
    assert 2 < len(rebuilt) < 12
    assert sum(rebuilt) < 2 * 20_000


def test_a_drifting_stream_starts_from_the_nodes_that_it_has():
    cells = []

    def loss(theta, rows):
        cells.append(len(theta) * len(rows))
        return location_loss(theta, rows)

    def cost(rounds):
        y = np.random.default_rng(0).normal(np.linspace(0, 10, rounds))
        learner = gpo.Learner("bayes", gpo.Problem(stats.norm(), loss, [0.0]), random_seed=0)
        learner.observe(y)
        found, sd = learner.posterior.summary().iloc[0], (rounds + 1) ** -0.5
        assert found["mean"] == pytest.approx(y.sum() * sd**2, abs=0.15 * sd)
        assert found["sd"] == pytest.approx(sd, rel=0.1)
        assert learner.posterior.log_evidence == pytest.approx(location_evidence(y), abs=0.5)
        return sum(cells.pop() for _ in range(len(cells)))

    # From the prior, the cost would grow as the rows to the power 3/2, or faster.
    assert cost(1000) < 30 * cost(100)


def test_a_failed_observe_changes_nothing():
    learner = gpo.Learner("bayes", location([0.0]), random_seed=0)
    learner.observe([1.0])
    before = learner.weights
    with pytest.raises(ValueError, match="NaN in round 4"):
        learner.observe([9.0, 9.0, np.nan])
    assert learner.rounds == 1
    assert_array_equal(learner.weights, before)


def test_the_wrong_kind_of_call_names_the_right_one():
    with pytest.raises(TypeError, match="observe"):
        gpo.Learner("bayes", location([0.0])).update([1.0])
    with pytest.raises(TypeError, match="update"):
        gpo.Learner("bayes", 2).observe([1.0])
    with pytest.raises(ValueError, match="hindsight"):
        gpo.Learner("bayes", 2, loss_range="auto")
    with pytest.raises(ValueError, match="2 experts, and 3 losses"):
        gpo.Learner("bayes", 2).update([1, 2, 3])


def test_named_experts_are_matched_by_label():
    learner = gpo.Learner("bayes", ["ann", "bob"])
    learner.update(pd.Series({"bob": 0.0, "ann": 1.0}))
    assert learner.posterior.summary()["weight"].idxmax() == "bob"
    with pytest.raises(ValueError, match=r"Unknown: \['bbo'\]. Missing: \['bob'\]"):
        learner.update(pd.Series({"bbo": 0.0, "ann": 1.0}))


def test_incomplete_rows_for_a_model_are_named(engel):
    learner = gpo.Learner("bayes", engel, random_seed=0)
    with pytest.raises(ValueError, match="'foodexp' is NaN in new row 1"):
        learner.observe({"income": [0.0, 1.0], "foodexp": [0.0, np.nan]})
    with pytest.raises(ValueError, match=r"lack \['foodexp'\]"):
        learner.observe({"income": [0.0, 1.0]})


def traced(work):
    tracemalloc.start()
    work()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return kept, peak


def test_updates_do_not_grow_memory():
    learner, rows = gpo.Learner("abnormal", 10), np.random.default_rng(0).random((20_000, 10))
    learner.update(rows[0])
    assert traced(lambda: all(learner.update(row) for row in rows))[0] < 10_000


def test_a_long_run_never_holds_rounds_by_nodes():
    problem = location(np.random.default_rng(0).standard_normal(10_000), prior_sd=0.05)
    nodes = gpo.Nodes.sobol(stats.norm(0, 0.05), 4096, random_seed=0)
    gpo.run(location([1.0], prior_sd=0.05), nodes=nodes)
    assert traced(lambda: gpo.run(problem, nodes=nodes))[1] < 10_000 * 4096 * 8 / 4
