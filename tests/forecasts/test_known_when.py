"""No forecast depends on an outcome that was not yet known, or on the order of the rows."""

import numpy as np
import pandas as pd
import pytest
from published import WEEKS, backtest, hub, outcomes_of, quietly

import gposterior as gpo
from gposterior._forecasts import pooling

HUB_NAMES = {"location": "unique_id", "reference_date": "cutoff", "target_end_date": "ds"}


def ragged(seed, horizons):
    """Series start, pause and stop at issues of their own, and some horizons are missing."""
    rng = np.random.default_rng(seed)
    table = backtest(series=4, issues=16, horizons=horizons, seed=seed)
    issue = table.groupby(["unique_id", "cutoff"]).ngroup()
    is_kept = (rng.random(issue.max() + 1) < 0.8)[issue] & (rng.random(len(table)) < 0.85)
    table = table[is_kept & ((table["unique_id"] != "s03") | (table["cutoff"] < WEEKS[12]))].copy()
    table[list("bcd")] = table[list("bcd")].mask(rng.random((len(table), 3)) < 0.15)
    return table


def may_use(table, issue, delay, is_strict):
    """The manual's rule, for each row's outcome. A series with no such issue sets no limit."""
    issues = sorted(table["cutoff"].unique())
    if issues.index(issue) < delay - 1:
        return np.zeros(len(table), bool)
    issue = issues[issues.index(issue) - (delay - 1)]
    first = table[table["cutoff"] == issue].groupby("unique_id")["ds"].min()
    is_due = table["ds"] < issue if is_strict else table["ds"] <= issue
    return (is_due & ~(table["ds"] >= first.reindex(table["unique_id"]).to_numpy())).to_numpy()


def as_hub(table):
    long = table.melt(["unique_id", "ds", "cutoff", "y"], var_name="model_id").dropna()
    long = long.merge(pd.DataFrame({"output_type_id": [0.2, 0.5, 0.8]}), how="cross")
    long["value"] *= 1 + (long["output_type_id"] - 0.5) / 20
    return long.rename(columns={v: k for k, v in HUB_NAMES.items()} | {"y": "observation"})


def second_table(table, delay):
    long = as_hub(table)
    return quietly(long.drop(columns="observation"), outcomes_of(long), delay=delay)


def with_horizon_in_by(table, delay):
    table = table.assign(lead=(table["ds"] - table["cutoff"]).dt.days)
    return quietly(table, "y", by=["unique_id", "lead"], delay=delay)


def renamed_and_long(table, delay):
    long = table.melt(["unique_id", "ds", "cutoff", "y"]).set_axis([*"stiyev"], axis=1)
    names = {"by": "s", "time": "t", "issued": "i", "expert": "e", "value": "v"}
    return quietly(long, "y", delay=delay, **names)


LAYOUTS = {
    "statsforecast": (lambda table, delay: quietly(table, "y", delay=delay), "cutoff"),
    "horizon in by": (with_horizon_in_by, "cutoff"),
    "named": (renamed_and_long, "i"),
    "hub": (lambda x, delay: quietly(as_hub(x), "observation", delay=delay), "reference_date"),
    "second table": (second_table, "reference_date"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("horizons", [(1, 2, 3, 4), (-2, -1, 0, 1), (3, 6)])
def test_an_outcome_that_was_not_known_moves_no_forecast(layout, horizons):
    combined, issued = LAYOUTS[layout]
    for seed in range(3):
        rng = np.random.default_rng(seed)
        table = ragged(seed, horizons)
        delay = 1 + seed % 3
        issue = rng.choice(np.sort(table["cutoff"].unique())[9:-2])
        is_known = may_use(table, issue, delay, is_strict=issued == "reference_date")
        changes = rng.normal(1, 0.5, 1000)[table.groupby(["unique_id", "ds"]).ngroup()]
        before = combined(table, delay)
        after = combined(table.assign(y=table["y"] * np.where(is_known, 1, changes)), delay)
        is_early = before.forecast.index.get_level_values(issued) <= issue
        assert before.forecast[is_early].equals(after.forecast[is_early])
        assert before.weights[is_early].equals(after.weights[is_early])
        assert not before.forecast[~is_early].equals(after.forecast[~is_early])


@pytest.mark.parametrize(
    ("layout", "horizons", "delay", "weeks_later"),
    [
        ("statsforecast", (1, 2, 3), 1, 0),
        ("statsforecast", (1, 2, 3), 3, 2),
        ("statsforecast", (0, 1), 1, 1),
        ("hub", (0, 1, 2), 1, 1),
        ("hub", (1, 2), 1, 1),
        ("hub", (-1, 0, 1), 1, 2),
        ("horizon in by", (-1, 0, 1), 1, 2),
    ],
)
def test_an_outcome_is_used_as_soon_as_it_is_known_in_other_series_too(
    layout, horizons, delay, weeks_later, monkeypatch
):
    monkeypatch.setattr(pooling, "_HANDICAP", 1000)  # The weighted median alone is played.
    combined, issued = LAYOUTS[layout]
    table = backtest(horizons=horizons, sds=(1, 1, 1, 1))
    is_changed = (table["unique_id"] == "s00") & (table["ds"] == WEEKS[10])
    changed = table.assign(y=table["y"] + 3 * is_changed)
    gap = combined(table, delay).forecast - combined(changed, delay).forecast
    moved = gap[gap != 0].drop("s00")
    assert moved.index.get_level_values(issued).min() == WEEKS[10 + weeks_later]


def with_shared_times(seed):
    table = ragged(seed, (1, 2, 3)).drop(columns="cutoff").reset_index(drop=True)
    table["y"] *= np.random.default_rng(seed).normal(1, 0.01, len(table))
    return table


@pytest.mark.parametrize("delay", [1, 3])
@pytest.mark.parametrize("by", ["unique_id", None])
def test_rows_that_share_a_time_do_not_learn_from_each_other(delay, by):
    table = with_shared_times(delay)
    table = table if by else table[table["unique_id"] == "s01"].drop(columns="unique_id")
    times = np.sort(table["ds"].unique())
    is_unknown = table["ds"] > times[10 - delay]
    changed = table.assign(y=table["y"] * np.where(is_unknown, 1.1, 1))
    before, after = (quietly(x, "y", by=by, time="ds", delay=delay) for x in (table, changed))
    moved = before.forecast[before.forecast != after.forecast]
    assert moved.index.get_level_values("ds").min() == times[11]
    # The table's own labels tell such rows apart.
    by_row = before.weights.droplevel(list(range(moved.index.nlevels - 1)))
    assert moved.index.names[-1] == "row"
    made = (by_row * table[list("abcd")]).sum(axis=1)[by_row.index]
    np.testing.assert_allclose(made, before.forecast)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_the_rows_changes_nothing(seed):
    long = hub(seed=seed)
    for table, outcomes, options in [
        (ragged(seed, (1, 2, 3)), "y", {}),
        (long, "observation", {}),
        (long.drop(columns="observation"), outcomes_of(long), {}),
        (with_shared_times(seed), "y", {"by": "unique_id", "time": "ds"}),
    ]:
        first = quietly(table, outcomes, **options)
        if not isinstance(outcomes, str):
            outcomes = outcomes.sample(frac=1, random_state=seed)
        second = quietly(table.sample(frac=1, random_state=seed), outcomes, **options)
        assert first.forecast.sort_index().equals(second.forecast.sort_index())
        assert first.weights.sort_index().equals(second.weights.sort_index())
        assert repr(first) == repr(second)


def test_later_issues_change_no_earlier_forecast():
    table = hub(issues=14)
    whole = gpo.combine(table, "observation").forecast
    early = gpo.combine(table[table["reference_date"] < WEEKS[13]], "observation").forecast
    assert whole[early.index].equals(early)


def test_one_series_with_its_times_named_is_played_as_a_plain_table():
    table = backtest(series=1, issues=40, horizons=(3,)).drop(columns="unique_id")
    plain = gpo.combine(table[[*"abcd", "y"]], "y", delay=3).forecast.tolist()
    assert gpo.combine(table[::-1], "y").forecast.tolist() == plain
    by_time = gpo.combine(table.drop(columns="cutoff")[::-1], "y", time="ds", delay=3)
    assert by_time.forecast.tolist() == plain


def test_overlapping_windows_do_not_beat_the_last_value_of_a_random_walk():
    walk = np.random.default_rng(0).normal(size=162).cumsum()
    issue, lead = np.mgrid[:150, 1:13].reshape(2, -1)
    index = pd.MultiIndex.from_arrays([WEEKS[issue], WEEKS[issue + lead]], names=["cutoff", "ds"])
    experts = {"up": walk[issue] + lead / 2, "naive": walk[issue], "down": walk[issue] - lead / 2}
    table = pd.DataFrame(experts, index).assign(y=walk[issue + lead])
    rmse = gpo.combine(table, "y").table["rmse"]
    assert rmse["combined"] > 0.99 * rmse["naive"]
    with pytest.raises(ValueError, match="dates in 'made', 'for'"):
        gpo.combine(table.rename_axis(["made", "for"]), "y")
