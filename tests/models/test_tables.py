import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import FTRL, METHODS
from scipy import special

import gposterior as gpo

inf, nan = np.inf, np.nan


@pytest.mark.parametrize(
    ("losses", "method", "weights"),
    [
        ([[1000, 1001]], "bayes", [0.731059, 0.268941]),
        ([[0, 1]] * 800 + [[1, 0]] * 801, "bayes", [0.268941, 0.731059]),
        ([[0, inf, 1]], "bayes", [0.731059, 0, 0.268941]),
        ([[0, 1, 4]], "ABNormal", [0.926634, 0.073366, 0]),
        ([[0, 1, 4]], "chi2", [0.583333, 0.416667, 0]),
    ],
)
def test_known_weights(losses, method, weights):
    assert_allclose(gpo.posterior(losses, method, eta=1).weights, weights, atol=1e-6)


@pytest.mark.parametrize("method", FTRL)
def test_no_weight_times_an_infinite_loss_is_zero(method):
    run = gpo.run([[0, inf, 1], [0.5, inf, 0.5]], method, eta=1)
    assert_allclose(run.losses, [inf, 0.5])
    assert run.posterior.weights[1] == 0
    assert np.isfinite(run.log_score)


@pytest.mark.parametrize("bad", [nan, -inf])
@pytest.mark.parametrize("call", [gpo.posterior, gpo.run, gpo.compare])
def test_an_invalid_cell_is_named_by_its_labels(call, bad):
    frame = pd.DataFrame([[0, 1], [0, bad]], ["mon", "tue"], ["ann", "bob"])
    with pytest.raises(ValueError, match=r"round 2 \(row 'tue'\) for expert 'bob'"):
        call(frame)


@pytest.mark.parametrize("losses", [[[0, 1], [inf, inf]], [[0, inf], [inf, 0]]])
def test_a_round_that_leaves_no_expert_is_named(losses):
    with pytest.raises(ValueError, match=r"\+inf at every node.*round 2"):
        gpo.run(losses, "bayes")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("bad", [[0, nan], [-inf, 0], [inf, inf]])
def test_a_learner_is_unchanged_by_a_failed_call(method, bad):
    learner, twin = gpo.Learner(method, 2), gpo.Learner(method, 2)
    for each in (learner, twin):
        each.update([0.2, 0.7])
    for losses in ([[0.9, 0.1], bad], np.array(bad, float)):
        with pytest.raises(ValueError, match="round [23]"):
            learner.update(losses)
    assert learner.rounds == 1
    assert learner.update([0.3, 0.4]) == twin.update([0.3, 0.4])
    assert_array_equal(learner.weights, twin.weights)


@pytest.mark.parametrize("column", [["a", "b"], pd.date_range("2020", periods=2)])
def test_a_column_that_is_not_losses_is_named(column):
    with pytest.raises(TypeError, match="'when'"):
        gpo.run(pd.DataFrame({"x": [0.0, 1.0], "when": column}))


def test_labels_reach_the_results():
    days = pd.date_range("2020", periods=3)
    run = gpo.run(pd.DataFrame({"ann": [0, 0, 1], "bob": [1, 1, 0]}, days), "bayes")
    assert run.history.index.equals(days)
    assert run.posterior.summary()["weight"].idxmax() == "ann"
    assert run.regret(pd.Series({"bob": 1.0, "ann": 0.0})) == pytest.approx(run.losses.sum() - 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "abnormla"}, "Unknown method.*Did you mean 'abnormal'"),
        ({"eta": -1}, "eta must be positive"),
        ({"eta": nan}, "eta must be positive"),
        ({"eta": "fast"}, "adaptive"),
        ({"eta": lambda t: 2 - t}, r"eta\(2\) must be positive"),
        ({"method": "squint", "eta": 1}, "no learning rate"),
        ({"method": "carl", "eta": "adaptive"}, "probability prior"),
        ({"loss_range": (2, 0)}, "reversed"),
        ({"loss_range": (0, inf)}, "finite"),
        ({"loss_range": 3}, "pair"),
        ({"nodes": gpo.Nodes([1, 2, 3])}, "2 experts"),
        ({"nodes": 100}, "columns"),
        ({"random_seed": 0.5}, "random_seed"),
        ({"executor": 2}, "executor"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gpo.run([[0, 1], [1, 0]], **options)


@pytest.mark.parametrize("losses", [[0, 1], np.zeros((2, 2, 2)), np.zeros((3, 0)), [[0, 1], [0]]])
def test_a_wrong_shape_is_refused(losses):
    with pytest.raises(ValueError, match="experts"):
        gpo.posterior(losses)


def test_a_range_clips_rescales_and_reports():
    losses = np.random.default_rng(0).normal(3, 2, (40, 5))
    run, by_hand = gpo.run(losses, loss_range=(1, 5)), gpo.run((losses.clip(1, 5) - 1) / 4)
    assert_allclose(run.losses, by_hand.losses)
    assert run.regret() == pytest.approx(by_hand.regret())
    assert run.bound() == by_hand.bound()
    assert run.clipped == pytest.approx(np.mean(abs(losses - 3) > 2), abs=0.03)
    assert "clipped" in repr(run)
    assert "hindsight" in repr(gpo.run(losses, loss_range="auto"))


def test_regret_against_each_kind_of_comparator():
    losses = np.random.default_rng(0).random((50, 10))
    run, totals = gpo.run(losses), losses.sum(axis=0)
    paid, other = run.losses.sum(), gpo.posterior(losses, "chi2")
    assert run.regret() == pytest.approx(paid - totals.min())
    assert run.regret("bayes") == pytest.approx(paid - special.softmax(-totals) @ totals)
    assert run.regret(other) == pytest.approx(paid - other.weights @ totals)
    assert run.regret(np.full(10, 0.1)) == pytest.approx(paid - totals.mean())
    for eps, rank in [(0.01, 0), (0.1, 0), (0.3, 2), (0.39, 2), (1, 9)]:
        assert run.quantile_regret(eps) == pytest.approx(paid - np.sort(totals)[rank])
    for wrong in ("worst", np.ones(10), np.ones(3) / 3):
        with pytest.raises(ValueError, match="against"):
            run.regret(wrong)


def test_bayes_log_score_is_its_evidence():
    losses = np.random.default_rng(0).normal(0, 30, (50, 10))
    run = gpo.run(losses, "bayes")
    evidence = special.logsumexp(-losses.sum(axis=0)) - np.log(10)
    assert run.log_score == pytest.approx(evidence)
    assert run.posterior.log_evidence == pytest.approx(evidence)


def test_a_table_that_changed_after_its_run_is_noticed():
    losses = np.random.default_rng(0).random((20, 3))
    run = gpo.run(losses)
    losses[3, 1] += 0.5
    with pytest.raises(ValueError, match="changed"):
        run.history  # noqa: B018


def test_compare_scores_every_entry_on_one_range_and_plays_bayes_on_the_raw_loss():
    losses = np.random.default_rng(0).exponential(2, (60, 6))
    entries = {"bayes": "bayes", "slow": {"method": "bayes", "eta": 0.1}, "ab": "abnormal"}
    result = gpo.compare(losses, entries, loss_range=(0, 4))
    before = np.cumsum(losses, axis=0) - losses
    scored = losses.clip(0, 4) / 4
    scores = {}
    for label, eta in [("bayes", 1), ("slow", 0.1)]:
        weights = special.softmax(-eta * before, axis=1)
        assert result.table.loc[label, "loss"] == pytest.approx((weights * scored).sum())
        scores[label] = np.log((weights * np.exp(-losses)).sum(axis=1))
    gains = scores["slow"] - scores["bayes"]
    assert_allclose(result["slow"].history["gain"], gains, atol=1e-9)
    assert result.table.loc["slow", "gain_se"] == pytest.approx(gains.std(ddof=1) * 60**0.5)
    assert_allclose(result["ab"].losses, gpo.run(scored).losses)
    assert np.isnan(result.table.loc["bayes", "bound"])
    assert result.table.loc["ab", "regret"] < result.table.loc["ab", "bound"]


def test_stored_tables_are_read_block_by_block(tmp_path):
    import dask.array as da
    import zarr

    losses = np.random.default_rng(0).random((300, 2000))
    np.save(tmp_path / "losses.npy", losses)
    stored = zarr.create_array(tmp_path / "losses.zarr", data=losses, chunks=(64, 500))
    mapped = np.load(tmp_path / "losses.npy", mmap_mode="r")
    for table in (mapped, stored, da.from_array(losses, (70, 900))):
        assert_array_equal(gpo.run(table).losses, gpo.run(losses).losses)
