"""Adapted nodes against closed forms and quadrature."""

import math
import warnings
from dataclasses import replace

import exact
import numpy as np
import pytest
from problems import (
    ENGEL,
    location,
    location_evidence,
    normal_loss,
    online_regression,
    regression,
    regression_evidence,
    sphere,
    sphere_loss,
    thin_shell,
)
from scipy import stats

import gposterior as gpo
from gposterior._command import engel as engel_problem
from gposterior._smc.settings import SETTINGS

STANDARD = stats.norm(0, 1)


def assert_moments(post, mean, sd=None):
    summary = post.summary()
    assert np.all(abs(summary["mean"] - mean) < 5 * summary["mcse"] + 1e-4 * summary["sd"])
    assert np.all(summary["mcse"] < 0.05 * summary["sd"])
    if sd is not None:
        np.testing.assert_allclose(summary["sd"], sd, rtol=0.07)


def assert_evidence(post, log_evidence):
    assert post.log_evidence == pytest.approx(log_evidence, abs=4 * post.log_evidence_error + 1e-3)
    assert post.log_evidence_error < 0.1


@pytest.mark.parametrize(
    ("prior", "loss", "mean", "sd", "log_evidence"),
    [
        (stats.expon(), lambda x, _: 50 * x, 1 / 51, 1 / 51, -3.932),
        (STANDARD, lambda x, _: normal_loss(0.5, x, 1e-7), 0.5, 1e-7, -1.044),
        (STANDARD, lambda x, _: np.where(x <= 1, np.inf, 0), 1.5251, 0.4462, -1.841),
        (STANDARD, lambda x, _: np.where(x <= 3.5, np.inf, 0), 3.7514, 0.2386, -8.366),
        (STANDARD, lambda x, _: np.where(x <= 3.5, 30, 0), 3.7514, 0.2386, -8.366),
        (stats.norm([0] * 40), lambda x, _: normal_loss(1, x, 0.5).sum(1), 0.8, 0.4472, -57.22),
        (stats.beta(2, 3), lambda x, _: -7 * np.log(x), 0.75, 0.1201, math.log(12 / 495)),
        (stats.poisson(3), lambda k, _: -k * math.log(2), 6, 6**0.5, 3),
    ],
    ids=["edge", "needle", "constraint", "rare", "plateau", "forty", "bounded", "discrete"],
)
def test_hard_cases(prior, loss, mean, sd, log_evidence):
    post = gpo.posterior(gpo.Problem(prior, loss), random_seed=0)
    assert_moments(post, mean, sd)
    assert_evidence(post, log_evidence)


def test_separate_modes_get_their_shares():
    def loss(x, _):
        left, right = (normal_loss(x, centre, 0.05).sum(1) for centre in (-2, 2))
        return -np.logaddexp(math.log(0.2) - left, math.log(0.8) - right)

    post = gpo.posterior(gpo.Problem(stats.norm(np.zeros(3), 2), loss), random_seed=0)
    assert post.expect(lambda x: x[:, 0] > 0) == pytest.approx(0.8, abs=0.04)
    assert_evidence(post, -3 * normal_loss(2, 0, math.hypot(2, 0.05)))


def test_scales_that_differ_by_a_million_with_strong_correlation():
    design = np.array([[1e6, 0, 0], [0, 300, 300], [0, 0, 1]])
    problem = gpo.Problem(
        stats.norm(np.zeros(3), 1), lambda x, rows: normal_loss(1, rows @ x.T, 1), design
    )
    covariance = np.linalg.inv(np.eye(3) + design.T @ design)
    post = gpo.posterior(problem, random_seed=0)
    assert_moments(post, covariance @ design.sum(0), np.sqrt(np.diag(covariance)))


@pytest.mark.parametrize(("method", "eta", "loss_range"), ENGEL)
@pytest.mark.parametrize("seed", [1, 2])
def test_engel_posteriors(method, eta, loss_range, seed):
    problem = engel_problem.problem()
    post = gpo.posterior(problem, method, eta=eta, loss_range=loss_range, random_seed=seed)
    *moments, kl = ENGEL[method, eta, loss_range]
    for name, (mean, sd) in zip(["b", "sigma"], moments, strict=True):
        assert post.summary().loc[name, "mean"] == pytest.approx(mean, abs=0.1 * sd)
        assert post.summary().loc[name, "sd"] == pytest.approx(sd, rel=0.1)
    assert post.kl == pytest.approx(kl, abs=0.15)
    if (method, eta) == ("bayes", None):
        assert post.log_evidence == pytest.approx(-137.686, abs=0.15)


def test_engel_online_through_pymc(engel_comparison):
    run = engel_comparison["abnormal"]
    assert run.losses.sum() == pytest.approx(64.46, rel=0.02)
    assert run.regret("bayes") == pytest.approx(22.02, rel=0.05)
    assert run.regret("bayes") == pytest.approx(22.02, abs=4 * run.regret_error("bayes"))
    assert run.bound("bayes") == pytest.approx(150.6, rel=0.01)
    assert run.log_score == pytest.approx(-102.4, abs=1.5)
    assert engel_comparison["bayes"].log_score == pytest.approx(-137.686, abs=0.15)
    assert run.history.index[0] == 1001


def test_online_bayes_matches_the_conjugate_formulas():
    problem, y = sphere(5, rounds=60)
    precision = np.arange(1, 61)
    means = (np.cumsum(y, axis=0) - y) / precision[:, None]
    expected = (5 / precision + ((means - y) ** 2).sum(axis=1)) / 2
    np.testing.assert_allclose(gpo.run(problem, "bayes", random_seed=0).losses, expected, rtol=0.08)


@pytest.mark.parametrize(("method", "eta"), [("chi2", 1.0), ("chi2", None), ("abnormal", None)])
def test_generalized_posteriors_in_ten_dimensions(method, eta):
    problem, y = sphere(10)
    post = gpo.posterior(problem, method, eta=eta, random_seed=0)
    want = exact.posterior(method, y, post.eta)
    loss = post.expect(lambda x: 100 * ((x - y.mean(0)) ** 2).sum(1)) + 100 * y.var(0).sum()
    assert loss == pytest.approx(want.loss, abs=0.15 * want.loss_sd)
    assert post.kl == pytest.approx(want.kl, rel=0.03, abs=0.1)


def test_evidence_of_a_regression():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((100, 9))
    y = x @ rng.normal(0, 0.5, 9) + rng.normal(0, 0.5, 100)
    assert_evidence(gpo.posterior(regression(x, y), random_seed=0), regression_evidence(x, y))


def test_errors_cover_the_truth():
    y = np.array([1.0, 2.5, 1.7, 3.0])
    posts = [gpo.posterior(location(y), nodes=1000, random_seed=seed) for seed in range(100)]
    means = np.array([post.summary()[["mean", "mcse"]].iloc[0] for post in posts])
    evidences = np.array([(post.log_evidence, post.log_evidence_error) for post in posts])
    for (estimates, errors), truth in [(means.T, y.sum() / 5), (evidences.T, location_evidence(y))]:
        assert np.mean(abs(estimates - truth) < 2 * errors) >= 0.88
        assert errors.mean() < 2.5 * estimates.std()


def test_a_larger_budget_buys_accuracy():
    small, large = (gpo.posterior(location([2.0]), nodes=n, random_seed=0) for n in (1000, 64_000))
    assert large.ess >= 64_000 * 0.9
    assert large.summary()["mcse"].item() < small.summary()["mcse"].item() / 3


def test_a_starved_budget_warns():
    with pytest.warns(gpo.ReliabilityWarning, match="Raise the budget"):
        gpo.posterior(sphere(10)[0], nodes=20, random_seed=0)


def test_a_path_of_funnels_is_not_biased_by_its_own_proposals():
    problem, regret = online_regression(20, known_noise=False, rounds=30)
    assert gpo.run(problem, "bayes", random_seed=0).regret("bayes") == pytest.approx(regret, 0.1)


def test_a_correlated_normal_path_in_many_dimensions():
    problem, regret = online_regression(30, known_noise=True, rounds=60)
    assert gpo.run(problem, "bayes", random_seed=0).regret("bayes") == pytest.approx(regret, 0.03)


def test_a_path_that_no_proposal_fits_warns(monkeypatch):
    monkeypatch.setattr("gposterior._nodes.ladder.SETTINGS", replace(SETTINGS, poor_acceptance=1.1))
    with pytest.warns(gpo.ReliabilityWarning, match="could hardly fit"):
        gpo.run(sphere(15, rounds=30)[0], "bayes", random_seed=0)


def test_too_few_moves_warn():
    problem = thin_shell()
    nodes = gpo.Nodes.adapt(problem, max_moves=2, random_seed=0)
    with pytest.warns(gpo.ReliabilityWarning, match="max_moves"):
        gpo.posterior(problem, nodes=nodes)


def test_nodes_that_do_not_cover_a_posterior_warn():
    problem = location([0.3, 0.5])
    nodes = gpo.Nodes.adapt(problem, random_seed=0)
    with pytest.warns(gpo.ReliabilityWarning, match="adapted as far as"):
        gpo.posterior(problem, eta=10, nodes=nodes)
    with pytest.warns(gpo.ReliabilityWarning, match="other data"):
        gpo.posterior(location([0.3, 0.6]), nodes=nodes)
    with pytest.warns(gpo.ReliabilityWarning, match="another prior"):
        gpo.posterior(location([0.3, 0.5], prior_sd=3), nodes=nodes)
    assert_moments(gpo.posterior(location([0.3, 0.5]), eta=0.5, nodes=nodes), 0.2, 0.5**0.5)


def test_prior_draws_warn_where_they_fail():
    problem = engel_problem.problem()
    with pytest.warns(gpo.ReliabilityWarning, match="Leave out nodes="):
        gpo.posterior(problem, nodes=gpo.Nodes.sample(problem, 20_000, random_seed=0))


def test_a_loss_that_is_infinite_everywhere_is_an_error():
    problem = gpo.Problem(STANDARD, lambda x, _: np.full(len(x), np.inf))
    for nodes in (None, gpo.Nodes.grid(STANDARD, 5)):
        with pytest.raises(ValueError, match=r"\+inf at every node"):
            gpo.posterior(problem, nodes=nodes)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda x, y: x[:, None] - y, r"shape \(rows, nodes\) = \(\d+, \d+\)"),
        (lambda x, y: x, r"shape \(rows, nodes\)"),
        (lambda x, y: np.where(y[:, None] > 1, np.nan, x), r"NaN in round 2 \(row 1\) for theta="),
    ],
)
def test_a_faulty_loss_is_named(loss, message):
    for nodes in (None, gpo.Nodes([0.0, 1.0])):
        with pytest.raises(ValueError, match=message):
            gpo.posterior(gpo.Problem(STANDARD, loss, [1.0, 2.0]), nodes=nodes)


@pytest.mark.parametrize(
    "loss",
    [
        lambda x, y: (y[:, None] - x) ** 2 / len(y),
        lambda x, y: (y[:, None] - y.mean() - x) ** 2,
        lambda x, y: (y[:, None] - x + x.mean()) ** 2,
    ],
)
def test_a_loss_that_depends_on_its_block_is_refused(loss):
    problem = gpo.Problem(STANDARD, loss, np.random.default_rng(0).normal(size=400))
    with pytest.raises(ValueError, match="that row and that value alone"):
        gpo.posterior(problem, random_seed=0)


def test_a_loss_in_single_precision_is_not_taken_for_one_that_depends_on_its_block():
    def loss(x, y):
        return (np.float32(y)[:, None] - np.float32(x)) ** 2 / 2 * (1 + 1e-6 * len(y))

    assert_moments(gpo.posterior(gpo.Problem(STANDARD, loss, [1, 2, 3]), random_seed=0), 1.5, 0.5)


def test_near_misses_are_told_what_to_pass():
    problem = location([1.0, 2.0])
    post = gpo.posterior(problem, nodes=gpo.Nodes.grid(problem, 100))
    with pytest.raises(TypeError, match="use select"):
        gpo.compare({"a": problem, "b": problem})
    with pytest.raises(TypeError, match="Pass the PyMC or Bambi model"):
        gpo.compare(post.to_arviz())
    with pytest.raises(TypeError, match="Pass columns in a dict"):
        gpo.Problem(STANDARD, np.add, (np.ones(5), np.ones(5)))
    with pytest.raises(ValueError, match=r"must return \(rows, nodes\)"):
        gpo.posterior(gpo.Problem(STANDARD, np.subtract, [1.0, 2.0]))


def test_a_function_that_writes_into_its_arguments_damages_nothing():
    def loss(x, rows):
        result = (rows[:, None] - x) ** 2 / 2
        x[:], rows[:] = 99, 99
        return result

    post = gpo.posterior(gpo.Problem(STANDARD, loss, [2.0]), random_seed=0)
    post.expect(lambda x: np.add(x, 5, out=x))
    assert_moments(post, 1, 0.5**0.5)


def test_a_seed_fixes_the_result_and_leaves_the_global_state_alone():
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    seeds = (3, np.random.default_rng(3), 4)
    first, same, other = (gpo.run(location([1.0, 2.0]), random_seed=x).losses for x in seeds)
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)
    assert np.array_equal(state, np.random.get_state()[1])  # noqa: NPY002


def test_regret_against_a_posterior_on_other_nodes():
    problem = location(np.random.default_rng(0).normal(1, 1, 20))
    run = gpo.run(problem, loss_range=(0.9, 6), random_seed=0)
    on_grid = gpo.posterior(problem, nodes=gpo.Nodes.grid(problem, 1000))
    assert run.regret(on_grid) == pytest.approx(run.regret("bayes"), abs=0.02)
    assert run.bound(on_grid) == pytest.approx(run.bound("bayes"), rel=0.01)


def test_an_infinite_expected_loss_is_not_passed_off_as_a_number():
    """Under a half-normal prior on sigma, the first round's expected loss is infinite."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gpo.run(engel_problem.problem(), "bayes", random_seed=0)
    assert "loss_range" in str(caught[0].message)


def test_a_posterior_that_moves_far_in_every_round_is_followed_in_every_round():
    run = gpo.run(sphere(20, rounds=100)[0], "abnormal", eta=1, random_seed=0)
    assert run.history["ess"].min() > 200


def test_a_shift_late_in_a_long_path_is_followed_in_every_round():
    y = np.random.default_rng(0).standard_normal((1500, 4))
    y[800:] += 1.2
    problem = gpo.Problem(stats.norm(np.zeros(4), 1), sphere_loss, y)
    history = gpo.run(problem, "bayes", random_seed=0).history
    assert history["ess"].min() > 150
    precision = np.arange(1.0, len(y) + 1)[:, None]
    predictive = stats.norm((y.cumsum(axis=0) - y) / precision, np.sqrt(1 + 1 / precision))
    omitted = 2 * math.log(math.tau) * len(y)
    assert history["log_score"].sum() - omitted == pytest.approx(
        predictive.logpdf(y).sum(), abs=0.3
    )
