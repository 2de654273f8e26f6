"""By default the methods estimate what Bayes estimates, and show no figure that means nothing."""

import math
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import location, normal_loss, regression
from scipy import special, stats

import gposterior as gpo
from gposterior._command import engel


def coin(rate, rounds):
    def loss(p, y):
        return -np.log(np.where(y[:, None], p, 1 - p))

    return gpo.Problem(stats.beta(1, 1), loss, np.random.default_rng(0).random(rounds) < rate)


def linear(size):
    rng = np.random.default_rng(size)
    x = rng.standard_normal((300, size - 1))
    return regression(x, x @ rng.normal(0, 0.5, size - 1) + rng.normal(0, 0.7, 300))


def counts():
    rng = np.random.default_rng(1)
    x = np.c_[np.ones(200), rng.standard_normal(200)]

    def loss(beta, rows):
        mean = rows[:, 1:] @ beta.T
        return np.exp(mean) - rows[:, :1] * mean + special.gammaln(rows[:, :1] + 1)

    return gpo.Problem(
        stats.norm(np.zeros(2), 1), loss, np.c_[rng.poisson(np.exp(x @ [1, 0.4])), x]
    )


def waits():
    y = np.random.default_rng(2).exponential(0.5, 300)
    return gpo.Problem(stats.gamma(2), lambda rate, y: y[:, None] * rate - np.log(rate), y)


def logistic():
    rng = np.random.default_rng(3)
    x = rng.standard_normal((400, 4))
    signs = np.where(rng.random(400) < special.expit(x @ [1, -0.5, 0, 0.3]), 1, -1)
    prior = stats.norm(np.zeros(4), 1.5)
    return gpo.Problem(prior, lambda b, x: np.logaddexp(0, -x @ b.T), x * signs[:, None])


RIGHT_MODELS = {
    "coin": lambda: coin(0.58, 1000),
    "rare event": lambda: coin(0.03, 4000),
    "exponential": waits,
    "poisson": counts,
    "logistic": logistic,
    "linear 2": lambda: linear(2),
    "linear 10": lambda: linear(10),
}


@pytest.mark.parametrize("name", RIGHT_MODELS)
def test_on_a_right_model_the_methods_agree_with_bayes(name):
    result = gpo.compare(RIGHT_MODELS[name](), random_seed=0)
    summary = result.summary()
    table = result.table
    bayes = summary.loc["bayes"]
    shifts = {method: abs(summary.loc[method, "mean"] - bayes["mean"]) for method in result}
    assert (shifts["abnormal"] < bayes["sd"] / 2).all()
    for method in ["hedge"] + ["chi2"] * (len(bayes) <= 2):
        assert (shifts[method] < summary.loc[method, "sd"]).all()
    assert (summary.loc["abnormal", "sd"] < 2.5 * bayes["sd"]).all()
    gain, regret, bound = table.loc["abnormal", ["gain", "regret", "bound"]]
    assert gain > -5 - len(bayes)
    assert regret <= bound <= 3 * regret + 1
    assert ("as wide as the prior" in repr(result)) == (len(bayes) > 2)
    assert "log_score" in repr(result) or name == "logistic"  # Its rows hold no outcome.


@pytest.mark.parametrize("points", [None, 2000])
def test_the_coin_has_the_figures_of_quadrature(points):
    """Adapted nodes give a range whose width varies by 5%, and each figure by 0.2."""
    nodes = points and gpo.Nodes.grid(stats.beta(1, 1), points)
    result = gpo.compare(coin(0.58, 1000), nodes=nodes, random_seed=0)
    assert_allclose(result.summary()["sd"], [0.016, 0.032, 0.065, 0.022], rtol=0.06)
    figures = result.table.loc["abnormal", ["gain", "regret", "bound"]].astype(float)
    assert_allclose(figures, [-1.1, 3.2, 4.1], atol=0.2 if points else 1)


def test_a_table_of_log_losses_is_not_cut():
    grid = np.linspace(0.005, 0.995, 199)
    y = np.random.default_rng(0).random(1000) < 0.58
    result = gpo.compare(-np.log(np.where(y[:, None], grid, 1 - grid)))
    for run in result.values():
        assert run.posterior.weights @ grid == pytest.approx(y.mean(), abs=0.01)


def test_a_table_in_the_unit_range_plays_as_run_does():
    losses = 0.2 + np.random.default_rng(0).random((100, 6)) / 2
    result = gpo.compare(losses)
    assert result.loss_range == (0, 1)
    for name, run in result.items():
        alone = gpo.run(losses, name)
        assert_allclose([*run.losses, run.bound()], [*alone.losses, alone.bound()])


def test_compare_gives_its_rate_to_the_entries_that_have_none():
    losses = 5 * np.random.default_rng(0).random((99, 6))
    entries = ["bayes", "hedge", "abnormal", "normalhedge", {"method": "chi2", "eta": 2}]
    rates = gpo.compare(losses, entries, eta=0.3).table["eta"]
    assert list(rates.index) == ["bayes", "hedge", "abnormal", "normalhedge", "chi2 η=2"]
    assert_array_equal(rates, [1, 0.3, 0.3, math.nan, 2])
    theory = gpo.compare(losses, eta="theory")
    assert theory["abnormal"].posterior.eta == pytest.approx((100 * 2**0.5) ** -0.5)
    assert "root-KL" in theory["abnormal"].bound_note
    assert "adaptive rate" in gpo.compare(losses)["abnormal"].bound_note


def test_a_users_range_says_how_far_it_moves_bayes():
    problem = coin(0.58, 1000)
    grid = np.linspace(0.0005, 0.9995, 1000)
    heads = (np.random.default_rng(0).random(1000) < 0.58).sum()
    clipped = heads * np.clip(-np.log(grid), 0.55, 0.8)
    clipped += (1000 - heads) * np.clip(-np.log(1 - grid), 0.55, 0.8)
    printed = " ".join(
        repr(gpo.posterior(problem, "hedge", loss_range=(0.55, 0.8), random_seed=0)).split()
    )
    after = float(re.search(r"from 0\.5\d+ to about (0\.\d+)", printed)[1])
    assert after == pytest.approx(special.softmax(-clipped) @ grid, abs=0.03)
    assert "moves" not in repr(gpo.posterior(problem, "hedge", loss_range=(0, 9), random_seed=0))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("prior", "power"), [(stats.t(2), 2), (stats.cauchy(), 1)])
def test_an_infinite_regret_is_reported_as_infinite(prior, power, seed):
    y = np.random.default_rng(seed).normal(1, 1, 20)
    problem = gpo.Problem(prior, lambda x, y: abs(y[:, None] - x) ** power, y)
    with pytest.warns(gpo.ReliabilityWarning, match="regret is infinite.*loss_range"):
        run = gpo.run(problem, "bayes", random_seed=seed)
    assert run.regret("bayes") == math.inf
    assert run.log_score == pytest.approx(run.posterior.log_evidence)


@pytest.mark.parametrize(("prior", "mean"), [(stats.t(5), 5 / 3), (stats.laplace(), 2)])
def test_a_finite_one_is_not(prior, mean):
    run = gpo.run(gpo.Problem(prior, lambda x, y: (y[:, None] - x) ** 2, [0.0, 1.0]), random_seed=0)
    assert run.losses[0] == pytest.approx(mean, rel=0.15)


def test_a_selections_table_says_when_its_regrets_are_infinite():
    x, y = np.random.default_rng(0).standard_normal((2, 12))
    selection = gpo.select([regression(x[:, None], y), location(y)], random_seed=0)
    with pytest.warns(gpo.ReliabilityWarning, match="regret is infinite.*'sigma'"):
        assert (selection.table["regret"] == math.inf).all()


def test_a_loss_with_no_floor_gives_nan_and_names_the_cause():
    with warnings.catch_warnings(record=True, action="always") as caught:
        run = gpo.run(engel.problem(), random_seed=1)
    (message,) = (str(x.message) for x in caught if x.category is gpo.ReliabilityWarning)
    assert re.search("no floor.*loss_range", message)
    assert "mix" not in message
    assert math.isnan(run.log_score)
    assert run.posterior.summary().loc["b", "sd"] == pytest.approx(0.062, rel=0.07)


@pytest.mark.parametrize(
    ("loss", "is_density"),
    [
        (lambda x, y: normal_loss(y[:, None], x, 2), True),
        (lambda x, y: abs(y[:, None] - x) + math.log(2), True),
        (lambda x, y: abs(y[:, None] - x), False),
        (lambda x, y: (y[:, None] - x) ** 2, False),
    ],
)
def test_log_scores_are_printed_only_for_densities(loss, is_density):
    result = gpo.compare(gpo.Problem(stats.norm(), loss, [0.3, -1.2, 0.8]), random_seed=0)
    assert ("gain_se" in repr(result)) == ("log score" in repr(result["hedge"])) == is_density
    assert {"gain", "log_score", "pareto_k"} <= set(result.table)


def test_a_table_prints_no_scores_and_no_tail():
    printed = repr(gpo.compare(np.random.default_rng(0).random((50, 40))))
    assert not re.search("gain_se|log_score|pareto_k", printed)


@pytest.mark.parametrize("method", ["hedge", "abnormal", "carl", "care"])
def test_losses_of_the_wrong_scale_for_the_rate_are_named(method):
    losses = np.random.default_rng(0).random((50, 4))
    for call in (gpo.run, gpo.posterior):
        printed = [" ".join(repr(call(losses * x, method)).split()) for x in (1e-3, 1, 1e3)]
        assert [re.findall(r"far too (\w+)", x) for x in printed] == [["small"], [], ["large"]]


def test_prints_keep_the_digits_that_differ():
    narrow = gpo.Problem(stats.norm(123456.7, 0.002), lambda x, _: 0 * x)
    ends = repr(gpo.posterior(narrow, random_seed=0)).splitlines()[2].split()[3:5]
    assert_allclose(np.array(ends, float) - 123456.7, [-0.0039, 0.0039], atol=4e-4)
    printed = repr(gpo.select({"a": [[51234.21]], "b": [[51234.68]]}, class_prior="equal"))
    assert re.findall(r"-51234\.\d\d", printed) == ["-51234.21", "-51234.68"]


def test_a_wide_marginal_is_not_flattened_beside_a_narrow_one():
    entries = {"bayes": "bayes", "wide": {"method": "bayes", "eta": 1e-4}}
    ax = gpo.compare(location(np.zeros(400)), entries, random_seed=0).plot().axes[-1]
    for line in ax.lines:
        x, y = ax.transAxes.inverted().transform(ax.transData.transform(line.get_xydata())).T
        assert y.max() > 0.8
        assert 0.03 < np.ptp(x[y > 0.4]) < 0.95


def test_the_rate_by_coverage_has_an_honest_error():
    problem = location(np.random.default_rng(0).normal(0, 2, 60), prior_sd=10)
    fits = [gpo.calibrate(problem, by="coverage", resamples=200, random_seed=x) for x in range(8)]
    assert 0.5 < np.std([x.eta for x in fits], ddof=1) / np.mean([x.eta_error for x in fits]) < 2
    assert "±" in repr(fits[0])


def test_an_order_that_decides_the_winner_is_noted():
    classes = {"first": pd.DataFrame([[1.0]]), "second": pd.DataFrame([[0.5]])}
    assert "order of the classes decides" in repr(gpo.select(classes))
    assert "order" not in repr(gpo.select(dict(reversed(classes.items()))))
    equal = gpo.select(classes, class_prior="equal")
    assert_allclose(equal.probabilities, special.softmax([-1, -0.5]))
    assert "order" not in repr(equal)
    with pytest.raises(ValueError, match="'equal'"):
        gpo.select(classes, class_prior="uniform")
