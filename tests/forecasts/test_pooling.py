"""Learning across series, against a plain reading of docs/combining.md."""

import numpy as np
import pandas as pd
import pytest
from published import backtest, hub, quietly

import gposterior as gpo
from gposterior._forecasts.medians import median_weights, middle

EXPERTS = list("abcd")


def weighted_median(values, masses):
    """The mean of the quantile function over the central 1/n, by brute force."""
    is_awake = ~np.isnan(values)
    values, masses = values[is_awake], masses[is_awake]
    order = np.argsort(values)
    points = 0.5 + (np.arange(20_000) + 0.5 - 10_000) / 20_000 / len(values)
    return values[order][np.searchsorted(np.cumsum(masses[order]) / masses.sum(), points)].mean()


def test_medians_against_numpy_and_brute_force():
    rng = np.random.default_rng(0)
    x = np.where(rng.random((60, 6)) < 0.3, np.nan, rng.normal(size=(60, 6)).round(1))
    x[:, 0] = rng.normal(size=60)
    median = np.nanmedian(x, axis=1)
    np.testing.assert_allclose(middle(x).median, median)
    np.testing.assert_allclose(middle(x).sd, 1.4826 * np.nanmedian(abs(x.T - median), axis=0))
    masses = np.vstack([np.ones(6), rng.lognormal(0, 1, 6)])
    even, uneven = (np.nansum(median_weights(x, masses, np.full(60, j)) * x, 1) for j in (0, 1))
    np.testing.assert_allclose(even, median, atol=1e-12)
    np.testing.assert_allclose(uneven, [weighted_median(row, masses[1]) for row in x], atol=2e-4)


def test_the_blend_is_that_of_a_plain_reading():
    series, issues = 3, 30
    table = backtest(series, issues, horizons=(1,), sds=(1, 1, 1, 2))
    table[["a", "b"]] *= [1.02, 0.97]
    x = table[EXPERTS].to_numpy().reshape(series, issues, 4)
    y = table["y"].to_numpy().reshape(series, issues)
    own = np.array([gpo.combine(*part).forecast for part in zip(x, y, strict=True)])
    shares = np.linspace(0, 1, 5)
    pooled, expected, chosen = np.empty((3, series, issues))
    for t in range(issues):
        discounts = 0.98 ** np.arange(t)[::-1]

        def total(forecasts, t=t, discounts=discounts):
            return (forecasts[:, :t] - y[:, :t]) ** 2 @ discounts

        masses = np.ones(4)
        criteria = np.tile(shares, (series, 1))
        if t:
            count = discounts.sum()
            ratios = [total(x[..., k]) / total(np.median(x, axis=2)) for k in range(4)]
            ratios = np.minimum(ratios, 100)
            prior = 10 + series / 2
            masses = ((prior + series * count) / (prior + count * np.sum(ratios, axis=1))) ** 3
            logs = np.log([total(pooled + s * (own - pooled)) / total(pooled) for s in shares]).T
            logs = logs.clip(-np.log(100), np.log(100))
            handicap = 0.5 * shares / np.sqrt(series * count)
            criteria = 0.75 * logs.mean(axis=0) + 0.25 * logs + handicap
        pooled[:, t] = [weighted_median(row, masses) for row in x[:, t]]
        chosen[:, t] = shares[criteria.argmin(axis=1)]
        expected[:, t] = pooled[:, t] + chosen[:, t] * (own - pooled)[:, t]
    assert len(np.unique(chosen)) > 2
    np.testing.assert_allclose(gpo.combine(table, "y").forecast, expected.ravel(), rtol=1e-5)


def test_many_short_series_teach_more_than_each_alone():
    table = backtest(series=60, issues=5, horizons=(1,), sds=(0.3, 2, 2, 2, 2))
    pooled = quietly(table, "y").table["relative"]
    apart = quietly(table.drop(columns=["ds", "cutoff"]), "y", by="unique_id").table["relative"]
    assert pooled["combined"] < min(0.85, 0.85 * apart["combined"])


def test_series_whose_best_experts_differ_move_to_weights_of_their_own():
    table = backtest(series=4, issues=150, horizons=(1,), sds=(0.2, 2, 2, 2))
    for shift, (_, rows) in enumerate(table.groupby("unique_id")):
        table.loc[rows.index, EXPERTS] = np.roll(rows[EXPERTS], shift, axis=1)
    late = quietly(table, "y").weights.groupby("unique_id").tail(50).groupby("unique_id").mean()
    assert np.diag(late).min() > 0.75


def test_an_expert_that_is_wild_in_much_of_an_issue_sleeps_in_all_of_it():
    table = backtest(series=12, horizons=(1,))
    is_slip = table["cutoff"] == table["cutoff"][6]
    stands_out = is_slip & (table["unique_id"] < "s07")
    table.loc[stands_out, "a"] *= 10
    assert quietly(table, "y").wild["value"].tolist() == table.loc[is_slip, "a"].tolist()
    # It does not wake while it is still wild in a few series.
    is_next = table["cutoff"] == table["cutoff"][7]
    table.loc[is_next & (table["unique_id"] < "s02"), "a"] *= 10
    assert quietly(table, "y").wild["value"].tolist() == table.loc[is_slip | is_next, "a"].tolist()


def test_rows_of_two_with_one_in_other_units_do_not_make_the_other_look_good():
    table = backtest(series=10, issues=20, sds=(3, 0.5, 0.5))
    table.loc[table["cutoff"] < table["cutoff"][6], ["b", "c"]] = np.nan
    clean = quietly(table, "y").forecast.to_numpy()
    spoiled = quietly(table.assign(copy=1000 * table["a"]), "y").forecast.to_numpy()
    errors = [(x / table["y"] - 1)[table["b"].notna()].std() for x in (clean, spoiled)]
    assert errors[1] < 1.1 * errors[0]


def test_the_units_of_one_series_change_no_weight():
    table = backtest()
    scaled = table.copy()
    scaled.loc[table["unique_id"] == "s01", ["y", *EXPERTS]] *= 1e-9
    np.testing.assert_allclose(*(gpo.combine(x, "y").weights for x in (table, scaled)), atol=1e-8)


def test_a_series_that_every_expert_gets_right_does_no_harm():
    table = backtest()
    exact = table[table["unique_id"] == "s00"].assign(unique_id="t", **dict.fromkeys("yabcd", 0.0))
    first, second = (gpo.combine(x, "y").table for x in (table, pd.concat([table, exact])))
    assert second["relative"].iloc[0] == pytest.approx(first["relative"].iloc[0], rel=0.05)


@pytest.mark.parametrize("options", [{"loss": "log"}, {"forgetting": 0.9}])
def test_the_log_loss_and_a_fixed_discount_keep_series_apart(options):
    table = backtest(horizons=(1,))
    table[["y", *EXPERTS]] = table[["y", *EXPERTS]].div(table["y"], axis=0) / 2
    apart = gpo.combine(table.drop(columns=["ds", "cutoff"]), "y", by="unique_id", **options)
    assert gpo.combine(table, "y", **options).forecast.tolist() == apart.forecast.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_quantiles_are_those_that_the_weights_give_put_in_order(seed):
    table = hub(seed=seed).sample(frac=0.7, random_state=seed)  # Teams also skip single levels.
    result = quietly(table, "observation")
    keys = result.forecast.index.names
    experts = table.pivot(index=keys, columns="model_id", values="value")
    assert (result.weights >= 0).all(axis=None)
    np.testing.assert_allclose(result.weights.sum(axis=1), 1)
    made = (result.weights * experts).sum(axis=1).groupby(keys[:-1])
    assert (made.diff() < 0).any()
    np.testing.assert_allclose(result.forecast, made.transform(np.sort))
    assert not (result.forecast.groupby(keys[:-1]).diff() < 0).any()
    scores = result.table_by_series.drop("combined", level="forecaster")
    assert (scores["regret"] <= scores["bound"]).all()
