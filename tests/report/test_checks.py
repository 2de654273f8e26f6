"""Each check on its fault, and the order of causes and symptoms."""

import re

import bambi as bmb
import numpy as np
import pandas as pd
import planted
import pytest
from scipy import stats

import gposterior as gpo
from gposterior._files.result import data_of
from gposterior._fits.residuals import ScoresByDraw
from gposterior._posteriors.fit.build import fit_of
from gposterior._report.checks import masking

SMALL = {"nodes": 1000, "random_seed": 0}


def kinds(result):
    return result.findings["kind"].tolist()


def shown(result):
    return " ".join(repr(result).split())


@pytest.mark.parametrize("name", planted.FAULTS)
def test_a_fault_comes_first_and_has_a_plot(name, tmp_path):
    kind = planted.FAULTS[name][0]
    result = gpo.report(planted.faulty(name, np.random.default_rng(0)), **SMALL)
    assert kinds(result)[0] in (("shape", "outliers") if kind in ("shape", "outliers") else (kind,))
    assert set(kinds(result)) <= set(data_of(result).plots)
    if name in ("a square", "extra zeros", "20 groups"):  # One for each way to draw
        result.to_html(tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text(encoding="utf-8")
        assert page.count('class="check"') >= len(kinds(result))


def test_the_residuals_of_censored_rows_are_standard_normal():
    post = gpo.posterior(planted.right("censored", 200, np.random.default_rng(0)), **SMALL)
    residuals = fit_of(data_of(post), "test").residuals
    assert np.mean(residuals.observed == planted.CEILING) > 0.15
    assert stats.kstest(residuals.randomised, "norm").pvalue > 0.05


def test_the_long_tail_of_a_skewed_family_makes_no_row_a_suspect():
    alarms = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x = np.c_[np.ones(200), rng.normal(size=(200, 2))]
        y = rng.exponential(size=200)
        lift = np.linalg.pinv(x)
        beta = rng.multivariate_normal(lift @ (y - 1), lift @ lift.T, 200)
        scores = stats.norm.isf(np.exp(-y[:, None] / np.exp(x @ beta.T)))
        alarms += bool(masking.carrying_rows(ScoresByDraw(beta, scores), beta, is_normal=False))
    assert alarms <= 2


def test_a_scale_that_stretches_some_residuals_more_than_others_makes_no_row_a_suspect():
    alarms = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = np.c_[np.ones(60), rng.normal(size=60)]
        lift, y = np.linalg.pinv(x), rng.normal(size=60)
        beta = rng.multivariate_normal(lift @ y, lift @ lift.T, 200)
        log_scale = rng.normal(0, 0.15, 200)
        scores = (y[:, None] - x @ beta.T) * np.exp(np.outer(2 * rng.random(60), log_scale))
        draws = np.c_[beta, log_scale]
        alarms += bool(masking.carrying_rows(ScoresByDraw(draws, scores), draws, is_normal=True))
    assert alarms <= 2


def test_the_search_for_rows_that_carry_a_result_is_least_squares():
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(50), np.r_[np.full(4, 6.0), rng.normal(size=46)]]
    y = np.r_[np.zeros(4), rng.normal(1.5 * x[4:, 1])]
    lift = np.linalg.pinv(x)
    sd = np.std(y - x @ lift @ y, ddof=2)
    beta = rng.multivariate_normal(lift @ y, sd**2 * lift @ lift.T, 200)
    scores = (y[:, None] - x @ beta.T) / sd
    assert masking.gross_rows(scores.mean(axis=1)) is None
    found = masking.carrying_rows(ScoresByDraw(beta, scores), beta, is_normal=True)
    (four,) = [x for x in found if len(x.rows) == 4]
    assert sorted(four.rows) == [0, 1, 2, 3]
    with_all, without = (np.linalg.lstsq(x[k:], y[k:])[1][0] for k in (0, 4))
    assert four.explained == pytest.approx((with_all - without) / sd**2, rel=0.02)


def test_gross_rows_have_their_level():
    rng = np.random.default_rng(0)
    alarms = sum(bool(masking.gross_rows(rng.normal(size=50))) for _ in range(2000))
    assert 2 <= alarms <= 22  # 10 are expected.


def test_a_varying_slope_goes_before_its_autocorrelation():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"person": np.arange(120) // 10, "day": np.arange(120) % 10})
    level, slope = rng.normal(size=(2, 12))[:, data["person"]]
    data["y"] = rng.normal(2 * level + 0.5 * slope * (data["day"] - 4.5))
    result = gpo.report(bmb.Model("y ~ day + (1|person)", data), **SMALL)
    assert kinds(result)[0] == "groups" and "autocorrelation" in kinds(result)
    assert re.search(r"\(0 \+ .*day.*\|person\)", result.findings["text"][0])
    assert "\n  - Autocorrelation" in repr(result)


def test_a_prior_that_supplies_the_precision_is_a_finding_unless_it_is_a_default():
    data = pd.DataFrame({"x": np.linspace(-1, 1, 20), "y": (np.arange(20) >= 10) * 1})
    usual = gpo.report(bmb.Model("y ~ x", data, family="bernoulli"), **SMALL)
    assert "prior" not in kinds(usual) and "That is a default prior" in shown(usual)
    assert "little power" in shown(usual)
    priors = {"x": bmb.Prior("Normal", mu=3, sigma=0.3)}
    own = gpo.report(bmb.Model("y ~ x", data, family="bernoulli", priors=priors), **SMALL)
    assert "supplies most of the precision of x" in dict(own.findings.to_numpy())["prior"]
    assert "Sandwich for x. The prior supplies" in shown(own)


def test_a_column_that_is_made_from_the_outcome_is_no_missing_term():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 200))
    y = x + noise
    assert kinds(gpo.report(planted.model_of("normal", x, z, (y > 0.5) * 1, y), **SMALL)) == []


def test_a_varying_slope_is_taken_about_the_point_where_the_lines_are_closest():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"person": np.arange(150) // 10, "age": 20 + np.arange(150) % 10})
    data["y"] = rng.normal(rng.normal(size=15)[data["person"]] * (data["age"] - 21), 0.5)
    result = gpo.report(bmb.Model("y ~ age + (1|person)", data), **SMALL)
    pivot = re.search(r"0 \+ I\(age - ([\d.]+)\)\|person", result.findings["text"][0])[1]
    assert float(pivot) == pytest.approx(21, abs=0.3)
