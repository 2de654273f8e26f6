import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import location, normal_loss
from scipy import special, stats

import gposterior as gpo

RATES = np.geomspace(1e-3, 100, 2001)


def conjugate_criterion(by, y, eta):
    precision = 1 + eta * np.arange(len(y))
    mean = eta * (np.cumsum(y) - y) / precision
    if by == "safebayes":
        return np.sum(normal_loss(y, mean, 1) + 1 / (2 * precision))
    return -normal_loss(y, mean, np.sqrt(1 + 1 / precision)).sum()


@pytest.mark.parametrize(("by", "sign"), [("safebayes", 1), ("log_score", -1)])
@pytest.mark.parametrize("noise", [2, 4])
def test_prequential_criteria_match_brute_force(by, sign, noise):
    y = noise * np.resize([1.5, -0.5, 1, 0], 60)
    calibration = gpo.calibrate(location(y), by=by, random_seed=0)
    table = calibration.table
    exact = [conjugate_criterion(by, y, eta) for eta in table.index]
    assert_allclose(table["criterion"], exact, atol=0.25 * noise)
    best = min(RATES, key=lambda eta: sign * conjugate_criterion(by, y, eta))
    assert calibration.eta == pytest.approx(best, rel=0.2)
    assert calibration.posterior.eta == calibration.eta
    assert_allclose(table["theta mean"], y.sum() / (60 + 1 / table.index), atol=0.05)
    assert len(calibration.plot().axes) == 2


@pytest.mark.parametrize("noise", [0.1, 1, 5])
def test_coverage_finds_the_inverse_variance(noise):
    y = np.random.default_rng(0).normal(0, noise, 200)
    calibration = gpo.calibrate(location(y, 100), by="coverage", resamples=2000, random_seed=0)
    assert calibration.eta == pytest.approx(1 / y.var(), rel=0.2)
    assert calibration.table.loc[calibration.eta, "criterion"] >= 0.95


def test_coverage_follows_var_names_and_serves_other_methods():
    y = np.random.default_rng(0).normal(0, [1, 3], (100, 2))
    problem = gpo.Problem(
        stats.norm([0, 0], 10), lambda x, rows: ((rows[:, None] - x) ** 2).sum(-1) / 2, y
    )
    for column, var_names in [(0, "theta[0]"), (1, None)]:
        chosen = gpo.calibrate(
            problem, "abnormal", by="coverage", var_names=var_names, random_seed=0
        )
        sd = chosen.posterior.summary()["sd"].iloc[column]
        assert sd == pytest.approx(y[:, column].std() / 10, rel=0.15)


def test_a_table_is_calibrated_exactly_and_the_result_enters_compare():
    losses = np.random.default_rng(3).normal(0, 30, (300, 4)) + [0, 3, 5, 5]
    calibration, before = gpo.calibrate(losses), np.cumsum(losses, axis=0) - losses
    for eta, criterion in calibration.table["criterion"].items():
        assert criterion == pytest.approx((special.softmax(-eta * before, axis=1) * losses).sum())
    table = gpo.compare(losses, {"bayes": "bayes", "safe": calibration}, loss_range=None).table
    assert table.loc["safe", "loss"] == pytest.approx(calibration.table["criterion"].min())


def test_a_criterion_with_no_best_rate_warns():
    with pytest.warns(gpo.ReliabilityWarning, match="edge"):
        gpo.calibrate([[0.0, 1.0]] * 20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "coverage"}, "Use by='safebayes' or by='log_score'"),
        ({"method": "squint"}, "These have one: bayes"),
        ({"by": "aic"}, "'safebayes', 'log_score', 'coverage' or 'sandwich'"),
    ],
)
def test_a_criterion_that_does_not_apply_says_what_does(options, message):
    with pytest.raises(ValueError, match=message):
        gpo.calibrate(np.eye(3), **options)
