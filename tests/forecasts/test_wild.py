"""Wild cells and experts in other units, in a table and in a Combiner."""

import warnings

import numpy as np
import pandas as pd
import pytest
from published import backtest, quietly, said

import gposterior as gpo


def loads(experts=3, rows=120, seed=0):
    rng = np.random.default_rng(seed)
    truth = 3000 + 500 * np.sin(np.arange(rows) / 4)
    sds = np.linspace(60, 120, experts)
    x = truth[:, None] + rng.normal(rng.normal(0, 30, experts), sds, (rows, experts))
    return x, truth + rng.normal(0, 50, rows)


def rmse(forecast, y):
    return np.sqrt(np.mean((np.asarray(forecast) - y) ** 2))


def live(x, y):
    """The forecasts of a Combiner, and its warnings."""
    combiner = gpo.Combiner(x.shape[1])
    with warnings.catch_warnings(record=True, action="always") as caught:
        forecasts = []
        for t, row in enumerate(x):
            forecasts.append(combiner.predict(row, t))
            combiner.update(y[t], t)
    return forecasts, [str(x.message) for x in caught]


@pytest.mark.parametrize("experts", [3, 4, 9])
@pytest.mark.parametrize("factor", [1000, 10, -10, 0.001])
def test_a_wild_cell_at_any_row_does_no_harm_and_warns_once(experts, factor):
    for seed, row in enumerate([0, 1, 2, 30, 59]):
        x, y = loads(experts, 60, seed)
        clean = gpo.combine(x, y).forecast
        sound = np.delete(x[row], seed % 3)
        x[row, seed % 3] *= factor
        with pytest.warns(gpo.ReliabilityWarning, match=f"of {seed % 3} are wild in 1 row"):
            result = gpo.combine(x, y)
        assert result.wild.loc[row].tolist() == [seed % 3, x[row, seed % 3], np.median(x[row])]
        assert sound.min() <= result.forecast[row] <= sound.max()
        others = np.delete(y, row)
        assert rmse(result.forecast.drop(row), others) < 1.05 * rmse(clean.drop(row), others)
        forecasts, messages = live(x, y)
        np.testing.assert_allclose(forecasts, result.forecast, rtol=1e-12)
        assert ["are wild" in message for message in messages] == [True]


@pytest.mark.parametrize("factor", [1000, 10, 0.1, 0.001])
@pytest.mark.parametrize("experts", [2, 5])
def test_an_expert_in_other_units_does_no_harm_and_warns(factor, experts):
    x, y = loads(experts)
    spoiled = np.column_stack([x, factor * x[:, 0]])
    with pytest.warns(gpo.ReliabilityWarning, match=f"of {experts} are about .* times the outc"):
        result = gpo.combine(spoiled, y)
    assert rmse(result.forecast, y) < 1.1 * rmse(gpo.combine(x, y).forecast, y)
    assert f"of {experts} are wild" in live(spoiled, y)[1][0]


def test_an_expert_in_other_units_stays_asleep_on_a_series_that_crosses_zero():
    x, y = (part - 3000 for part in loads(rows=1000))
    spoiled = quietly(np.column_stack([x, 1000 * x[:, 0]]), y).forecast
    assert rmse(spoiled, y) < 1.02 * rmse(gpo.combine(x, y).forecast, y)


def test_a_combiner_notices_units_even_where_no_cell_stands_out():
    rng = np.random.default_rng(0)
    x = rng.normal(100, 20, (25, 4)) * [1, 1, 1, 0.1]
    assert "of 3 are about 0.1" in live(x, rng.normal(100, 20, 25))[1][0]


def test_a_first_row_is_judged_with_no_outcome():
    with pytest.warns(gpo.ReliabilityWarning, match=r"3.1e\+06 against 3200.*no weight"):
        assert gpo.Combiner(3).predict([3000, 3_100_000, 3200], "today") == 3100
    with pytest.warns(gpo.ReliabilityWarning, match="could not be outvoted"):
        gpo.Combiner(2).predict([3000, 3_100_000], "today")


@pytest.mark.parametrize("row", [0, 40])
def test_two_experts_warn_and_the_last_outcome_settles_it(row):
    x, y = loads(2)
    x[row, 1] *= 100
    with pytest.warns(gpo.ReliabilityWarning, match="no weight" if row else "not be outvoted"):
        assert (gpo.combine(x, y).forecast[row] == x[row, 0]) == bool(row)


def test_a_lone_forecast_is_set_aside_only_while_it_is_plainly_in_other_units():
    x, y = loads(rows=40)
    x[20:, 1:] = np.nan
    x[19:23, 0] *= 1000
    x[30:] += 20_000  # A later shift, which it sees, is no reason to doubt it.
    y[30:] += 20_000
    forecast = quietly(x, y).forecast
    assert forecast.index[forecast.isna()].tolist() == [20, 21, 22]
    assert forecast[23:].tolist() == x[23:, 0].tolist()


def test_a_wild_cell_that_could_not_be_outvoted_teaches_nothing():
    x, y = loads()
    x[0] = x[0, 0], np.nan, 1000 * x[0, 2]
    result = quietly(x, y)
    clean = gpo.combine(x[1:], y[1:]).forecast
    assert rmse(result.forecast[1:], y[1:]) < 1.02 * rmse(clean, y[1:])
    assert result.table.loc["combined", "rmse"] == pytest.approx(rmse(result.forecast, y))
    assert (result.table["regret"] <= result.table["bound"]).iloc[1:].all()
    np.testing.assert_allclose(live(x, y)[0], result.forecast)


@pytest.mark.parametrize("shift", [300, 2000, 1e6])
@pytest.mark.parametrize("experts", [3, 8])
def test_an_expert_that_alone_sees_a_shift_is_followed_with_no_alarm(shift, experts):
    x, y = loads(experts)
    x[60:, -1] += shift
    y[60:] += shift
    error = (gpo.combine(x, y).forecast - y)[80:]
    assert abs(error.mean()) < 0.1 * shift + 50


def test_it_is_followed_where_one_series_of_many_shifts():
    table = backtest(series=60, issues=45, horizons=(1,))
    is_shifted = (table["unique_id"] == "s00") & (table.index >= 20)
    table.loc[is_shifted, ["y", "d"]] += 100
    error = gpo.combine(table, "y").forecast.to_numpy() - table["y"]
    assert abs(error[40:45]).max() < 10


def test_it_is_followed_at_every_horizon_where_all_the_series_shift():
    table = backtest(series=9, issues=45)
    is_shifted = table["ds"] > table["cutoff"][60]
    table.loc[is_shifted, ["y", "d"]] = table.loc[is_shifted, ["y", "d"]].add(
        3 * table["y"], axis=0
    )
    error = gpo.combine(table, "y").forecast.to_numpy() / table["y"] - 1
    assert abs(error[table["cutoff"] >= table["cutoff"][120]]).max() < 0.1


def test_an_expert_that_alone_knows_the_holidays_is_trusted_from_the_second():
    x, y = loads(rows=200)
    x[20::40, 2] += 20_000
    y[20::40] += 20_000
    assert gpo.combine(x, y).wild.index.tolist() == [20]


def test_poor_experts_and_sparse_counts_are_no_cause_for_alarm():
    rng = np.random.default_rng(0)
    smooth = pd.Series(5000 + 10 * np.arange(300) + rng.normal(size=300))
    past = smooth.shift()
    rules = [past, past + 10, 2 * past - past.shift(), past.expanding().mean()]
    result = gpo.combine(np.column_stack(rules)[200:], smooth[200:].to_numpy())
    assert "Given no weight: 100 forecasts" in said(result)
    for rate in (0.02, 0.1, 0.5):
        past = pd.Series(rng.poisson(rate, 150)).shift()
        rules = [past, past.shift(11), past.rolling(6).mean(), past.expanding().mean()]
        gpo.combine(np.column_stack(rules)[20:-1], past[21:].to_numpy())


def test_sound_tables_seldom_warn():
    alarms = 0
    for seed in range(60):
        x, y = (part - 3000 * (seed % 2) for part in loads(2 + seed % 3, 12, seed))
        alarms += len(live(x, y)[1])
    assert alarms <= 1


def test_no_probability_is_wild():
    x = np.tile([0.001, 0.0011, 0.0012, 0.9], (12, 1))
    assert gpo.combine(x, np.zeros(12), loss="log").wild.empty


@pytest.mark.parametrize("factor", [30, 1e6, 1e20])
def test_the_bound_holds_and_an_expert_is_scored_on_its_wild_cells(factor):
    x, y = loads(5)
    x[::9, 0] *= factor
    x[:, 3] *= factor
    result = quietly(x, y, forgetting=1)
    table = result.table
    assert (table["regret"] <= table["bound"]).iloc[1:].all()
    assert table.loc[0, "rmse"] == pytest.approx(rmse(x[:, 0], y))
    assert table.loc["mean", "rmse"] == pytest.approx(rmse(x.mean(axis=1), y))
    # The guarantee is the one for a table in which those cells are missing.
    missing = gpo.combine(np.where(x > 30_000, np.nan, x), y, forgetting=1).table
    np.testing.assert_allclose(table["guaranteed"][[0, 1, 2, 3]], missing["guaranteed"][range(4)])
