"""The table's comparison with the median, its test, and the scores of quantiles."""

import numpy as np
import pandas as pd
import pytest
from published import backtest, hub, quietly, said
from scipy import stats

import gposterior as gpo
from gposterior._forecasts.scoring.gain import p_value


def test_scores_by_series_and_relative_to_the_median_against_pandas():
    table = backtest()
    table.loc[::3, "c"] = np.nan
    table.loc[table["unique_id"] == "s01", "d"] = np.nan
    result = gpo.combine(table, "y")
    forecasts = table[list("abcd")].assign(
        median=lambda x: x.median(axis=1), combined=result.forecast.to_numpy()
    )
    squares = forecasts.sub(table["y"], axis=0) ** 2
    for name, own in squares.items():
        means = pd.concat([own, squares["median"]], axis=1).dropna().groupby(table["unique_id"])
        rmse, median_rmse = np.sqrt(means.mean().to_numpy().T)
        by_series = result.table_by_series.xs(name, level="forecaster").query("rows > 0")
        np.testing.assert_allclose(by_series["rmse"], rmse)
        np.testing.assert_allclose(by_series["relative"], rmse / median_rmse)
        assert result.table.loc[name, "relative"] == pytest.approx(stats.gmean(rmse / median_rmse))
    assert result.regret("median") == pytest.approx((squares["combined"] - squares["median"]).sum())


def test_the_weighted_interval_score_and_coverage_by_their_definitions():
    table = hub()
    result = gpo.combine(table, "observation")
    keys = result.forecast.index.names
    outcomes = table.groupby(keys[:-1])["observation"].first()
    team = table[table["model_id"] == "b"].set_index(keys)["value"]
    for name, forecast in (("combined", result.forecast), ("b", team)):
        quantiles = forecast.unstack()
        y = outcomes[quantiles.index]
        total = abs(y - quantiles[0.5]) / 2
        for low, high, column in ((0.25, 0.75, "coverage_50"), (0.1, 0.9, "coverage_80")):
            lower, upper = quantiles[low], quantiles[high]
            outside = (lower - y).clip(0) + (y - upper).clip(0)
            total += low * (upper - lower + outside / low)
            assert result.table.loc[name, column] == pytest.approx(y.between(lower, upper).mean())
        assert result.table.loc[name, "wis"] == pytest.approx(total.mean() / 2.5)
    lopsided = gpo.combine(table[table["output_type_id"] > 0.1], "observation").table
    assert [x for x in lopsided if x == "wis" or x.startswith("cov")] == ["coverage_50"]


def test_an_expert_with_one_lucky_row_comes_last():
    table = backtest(series=1, issues=40, horizons=(1,), sds=(2, 1, 3))
    table["lucky"] = table["y"].where(table.index == 7)
    result = gpo.combine(table, "y")
    assert result.table.index[4:].tolist() == ["b", "a", "c", "lucky"]
    assert repr(result).index("lucky") > repr(result).index("\nc ")


@pytest.mark.parametrize(("times", "overlap"), [(30, 1), (30, 4), (100, 12), (400, 6)])
def test_the_test_keeps_its_level_when_horizons_overlap(times, overlap):
    noise = np.random.default_rng(0).normal(size=(1500, times + overlap)).cumsum(axis=1)
    differences = noise[:, overlap:] - noise[:, :-overlap]
    assert 0.03 < np.mean([p_value(x, overlap) < 0.05 for x in differences]) < 0.075


def test_copies_of_a_series_add_no_evidence_and_a_real_gain_is_found():
    table = backtest(series=1, issues=60, sds=(0.2, 2, 2))
    copies = pd.concat([table.assign(unique_id=k) for k in range(5)])
    one, five = quietly(table, "y"), quietly(copies, "y")
    np.testing.assert_allclose(one.table["p_value"][[*"abc"]], five.table["p_value"][[*"abc"]])
    assert "gain on the median is beyond chance" in said(one)
    assert "cannot be tested" in said(quietly(table[:12], "y"))
