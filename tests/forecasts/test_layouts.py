"""Backtests and hubs' tables, in the forms in which people hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from published import LEVELS, WEEKS, backtest, hub, outcomes_of, said

import gposterior as gpo

BACKTEST = backtest()
HUB = hub()
FORECASTS = HUB.drop(columns="observation")
OUTCOMES = outcomes_of(HUB)
HUB_KEYS = ["location", "target", "reference_date", "target_end_date", "output_type_id"]
DATE_FORMS = {
    "text": lambda x: x.dt.strftime("%Y-%m-%d"),
    "python": lambda x: x.dt.date,
    "arrow date": lambda x: x.dt.date.astype(pd.ArrowDtype(pa.date32())),
    "arrow timestamp": lambda x: x.astype(pd.ArrowDtype(pa.timestamp("s"))),
    "arrow text": lambda x: x.dt.strftime("%Y-%m-%d").astype(pd.ArrowDtype(pa.string())),
    "category": lambda x: x.astype(pd.CategoricalDtype(WEEKS[::-1])),
    "zoned": lambda x: x.dt.tz_localize("Asia/Tokyo"),
    "period": lambda x: x.dt.to_period("W"),
}


def test_a_hub_is_known_by_its_names_and_says_how_it_was_read():
    known = gpo.combine(HUB, "observation")
    named = gpo.combine(
        HUB,
        "observation",
        by="location",
        time="target_end_date",
        issued="reference_date",
        expert="model_id",
        value="value",
        level="output_type_id",
    )
    assert known.forecast.equals(named.forecast)
    assert "Read as a hubverse table: by=['location', 'target']" in said(known)
    wide = HUB.pivot(index=HUB_KEYS, columns="model_id", values="value")
    assert known.forecast.index.equals(wide.index)
    assert known.forecast.index.names == HUB_KEYS
    pivoted = wide.join(HUB.groupby(HUB_KEYS)["observation"].first())
    assert gpo.combine(pivoted, "observation").forecast.equals(known.forecast)


def test_levels_in_single_precision_still_pair_up():
    result = gpo.combine(HUB.astype({"output_type_id": "float32"}), "observation")
    pd.testing.assert_frame_equal(result.table, gpo.combine(HUB, "observation").table)


def test_two_targets_of_a_hub_are_two_series():
    other = HUB.assign(target="deaths", value=HUB["value"] / 9, observation=HUB["observation"] / 9)
    result = gpo.combine(pd.concat([HUB, other]), "observation", by="location")
    assert "in 6 series" in said(result)


def test_the_other_output_types_of_a_hub_are_left_out_and_counted():
    trend = HUB[:7].assign(output_type="pmf", output_type_id="rise", target_end_date=pd.NaT)
    mixed = pd.concat([trend, HUB.astype({"output_type_id": str})])
    result = gpo.combine(mixed, "observation")
    assert result.forecast.equals(gpo.combine(HUB, "observation").forecast)
    assert "not the 7 rows of 'pmf'" in said(result)


def test_a_hub_of_points_takes_any_loss():
    medians = HUB[HUB["output_type_id"] == 0.5]
    points = medians.assign(output_type="median", output_type_id=np.nan)
    results = [gpo.combine(x, "observation", loss="absolute") for x in (medians, points)]
    assert results[0].forecast.tolist() == results[1].forecast.tolist()


@pytest.mark.parametrize("form", [*DATE_FORMS, "number"])
def test_times_in_any_dtype_give_the_same_forecasts(form, tmp_path):
    convert = DATE_FORMS.get(form, lambda x: (x - WEEKS[0]).dt.days)
    table = BACKTEST.assign(ds=convert(BACKTEST["ds"]), cutoff=convert(BACKTEST["cutoff"]))
    result = gpo.combine(table[::-1], "y")
    assert result.forecast.tolist() == gpo.combine(BACKTEST, "y").forecast.tolist()
    assert result.forecast.index.get_level_values("ds").tolist() == table["ds"].tolist()
    result.save(tmp_path / "saved")
    assert gpo.load(tmp_path / "saved").forecast.equals(result.forecast)


@pytest.mark.parametrize("form", DATE_FORMS)
def test_dates_in_any_dtype_are_checked_for_their_order(form):
    table = backtest(series=1, horizons=(1,))
    days = DATE_FORMS[form](table["ds"])
    with pytest.raises(ValueError, match="run backwards"):
        gpo.combine(table[[*"abcd", "y"]].set_index(days)[::-1], "y")
    with pytest.raises(ValueError, match="not clear what was known when"):
        gpo.combine(table[[*"abcd", "y"]].assign(day=days, made=table["cutoff"]), "y", time="day")


def test_polars_tables():
    forecasts, outcomes = (
        pl.from_pandas(x).with_columns(pl.col("target_end_date").cast(pl.Date))
        for x in (FORECASTS, OUTCOMES)
    )
    expected = gpo.combine(HUB, "observation").forecast.tolist()
    assert gpo.combine(forecasts.lazy(), outcomes).forecast.tolist() == expected


def test_every_form_of_the_outcomes_gives_the_same_forecasts():
    expected = gpo.combine(HUB, "observation").forecast
    elsewhere = OUTCOMES.assign(location="elsewhere", observation=0.0)
    for outcomes in [
        HUB["observation"],
        HUB["observation"].to_numpy(),
        pd.concat([OUTCOMES, elsewhere, OUTCOMES]),
        OUTCOMES.set_index(["location", "target_end_date"])["observation"],
        OUTCOMES.rename(columns={"target_end_date": "date"}).assign(population=5, target="cases"),
        OUTCOMES.astype({"target_end_date": str, "location": "category"}),
        OUTCOMES.to_dict("list"),
    ]:
        assert gpo.combine(FORECASTS, outcomes).forecast.equals(expected)


def test_a_second_table_replaces_the_outcomes_in_the_first():
    revised = BACKTEST.assign(y=BACKTEST["y"] * 1.01)
    result = gpo.combine(BACKTEST, revised[["unique_id", "ds", "y"]])
    assert result.forecast.equals(gpo.combine(revised, "y").forecast)
    assert "Not taken for experts: 'y'" in said(result)


def test_horizons_and_ends_of_intervals_are_experts_only_if_named():
    steps = (BACKTEST["ds"] - BACKTEST["cutoff"]).dt.days // 7
    extra = {"horizon": 7 * steps, "h": steps, "a-lo-90": BACKTEST["a"] - 1}
    result = gpo.combine(BACKTEST.assign(**extra), "y")
    assert result.forecast.equals(gpo.combine(BACKTEST, "y").forecast)
    assert "Not taken for experts: 'horizon', 'h', 'a-lo-90'" in said(result)
    named = gpo.combine(BACKTEST.assign(**extra), "y", expert=["a-lo-90", "b"])
    assert named.weights.columns.tolist() == ["a-lo-90", "b"]
    plain = BACKTEST.assign(**extra)[["y", "a", "b", "a-lo-90"]][:42].assign(horizon=1)
    assert gpo.combine(plain, "y").weights.columns.tolist() == ["a", "b"]


def test_horizons_with_no_issue_warn_unless_the_delay_covers_them():
    table = BACKTEST.assign(horizon=np.tile([1, 2, 3], 42)).drop(columns="cutoff")
    by_horizon = {"by": ["unique_id", "horizon"]}
    for rows, options in [
        (table, {"by": "unique_id", "time": "ds", "delay": 2}),
        (table.set_index("ds"), by_horizon),
        (table.drop(columns="ds"), {"by": "unique_id", "delay": 3}),
    ]:
        with pytest.warns(gpo.ReliabilityWarning, match="'horizon' runs up to 3"):
            gpo.combine(rows, "y", **options)
    gpo.combine(table, "y", by="unique_id", time="ds", delay=3)
    gpo.combine(table.set_index("ds"), "y", delay=3, **by_horizon)


def test_a_hub_that_lacks_its_first_horizon_warns():
    later = HUB[HUB["horizon"] > 0]
    with pytest.warns(gpo.ReliabilityWarning, match="may lack its first horizon"):
        gpo.combine(later, "observation")
    gpo.combine(later, "observation", delay=2)
    # Forecasts that are made midweek for the coming Saturday lack nothing.
    midweek = later["reference_date"] + pd.Timedelta(days=3)
    gpo.combine(later.assign(reference_date=midweek), "observation")


def test_a_series_that_the_outcomes_lack_warns():
    with pytest.warns(gpo.ReliabilityWarning, match=r"none for 1 of the series, such as \(s01"):
        gpo.combine(FORECASTS, OUTCOMES.replace({"location": {"s01": "S1"}}))


NAMES = {"by": "unique_id", "time": "ds", "issued": "cutoff"}


@pytest.mark.parametrize(
    ("table", "outcomes", "options", "message"),
    [
        (BACKTEST, "y", {"time": "dss"}, "Did you mean 'ds'"),
        (BACKTEST, "y", {"time": BACKTEST["ds"]}, "must be the name of a column"),
        (BACKTEST, "y", {"by": "cutoff"}, "two roles"),
        (BACKTEST, "y", NAMES | {"time": "cutoff", "issued": "ds"}, "Swap"),
        (BACKTEST, "y", {"expert": "a"}, "needs both expert"),
        (BACKTEST, "y", {"expert": ["a", "y"]}, "only one role"),
        (BACKTEST.rename(columns={"ds": "day"}), "y", {"issued": "cutoff"}, "time must name"),
        (BACKTEST.rename(columns={"cutoff": "made"}), "y", {"time": "ds"}, "issued="),
        (BACKTEST.rename(columns={"unique_id": "shop"}), "y", {}, "They differ in 'shop'"),
        (pd.concat([BACKTEST, BACKTEST[:1]]), "y", {}, r"2 rows for \(s00, 2024-02-10"),
        (BACKTEST.assign(ds=BACKTEST["ds"].dt.strftime("%d/%m/%y")), "y", {}, "to_datetime"),
        (BACKTEST.assign(ds=BACKTEST["ds"].shift()), "y", {}, "Row 0 has no 'ds'"),
        (BACKTEST.assign(cutoff=BACKTEST.index), "y", {}, "cannot be compared"),
        (BACKTEST.assign(ds=BACKTEST["ds"].dt.tz_localize("UTC")), "y", {}, "time zone"),
        (BACKTEST[:0], "y", {}, "a row and an expert"),
        (pd.concat([HUB, HUB[:1]]), "observation", {}, "Expert 'a' has 2 rows"),
        (HUB.assign(observation=HUB["value"]), "observation", {}, "two outcomes"),
        (HUB.assign(output_type_id=HUB["output_type_id"] * 100), "observation", {}, "has 10.0"),
        (HUB.assign(output_type="sample"), "observation", {}, "has 'sample'"),
        (HUB.assign(value=np.inf), "observation", {}, r"'a' in the row \(s00, cases"),
        (HUB, "observation", {"loss": "squared"}, "Leave out loss='squared'"),
        (HUB, "observation", {"level": LEVELS[0]}, "Leave out level=0.1"),
        (FORECASTS, OUTCOMES.drop(columns="location"), {}, "lacks 'location'"),
        (FORECASTS, OUTCOMES.assign(location=1), {}, "No outcome has the series and time"),
        (FORECASTS, OUTCOMES.assign(y=1.0), {}, "just one column of outcomes"),
        (FORECASTS, pd.concat([OUTCOMES, OUTCOMES.assign(observation=1)]), {}, "several values"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_bad_input_is_refused_with_its_cause(table, outcomes, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gpo.combine(table, outcomes, **options)


def test_a_hubs_combination_comes_back_from_a_file_and_plots(tmp_path):
    result = gpo.combine(HUB, "observation")
    result.save(tmp_path / "saved")
    loaded = gpo.load(tmp_path / "saved")
    assert repr(loaded) == repr(result)
    pd.testing.assert_frame_equal(loaded.table_by_series, result.table_by_series)
    top = loaded.plot().axes[0]
    latest = result.forecast.xs(0.5, level=-1).groupby(["location", "target_end_date"]).last()
    np.testing.assert_allclose(top.lines[1].get_ydata(), latest.groupby("target_end_date").mean())
