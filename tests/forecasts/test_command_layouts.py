"""`gposterior combine` on backtests, hubs' tables, workbooks and other kinds of file."""

import gzip

import numpy as np
import pandas as pd
import pytest
from published import backtest, hub, outcomes_of
from test_combine_command import CLEAN, EXPECTED, TABLE, NoPicture

import gposterior as gpo
from gposterior.__main__ import main

BACKTEST = backtest(series=2, issues=8).round(dict.fromkeys("yabcd", 2))
HUB = hub(series=2, issues=6).round({"value": 2, "observation": 2})


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    """Runs in a folder of its own. Returns combined.csv, or the error."""
    monkeypatch.setattr(gpo.Combination, "plot", lambda _: NoPicture())
    monkeypatch.chdir(tmp_path)

    def run(words):
        status = main(["combine", *words.split(), "--out", "out"])
        printed = capsys.readouterr()
        run.printed = " ".join(printed.out.split())
        if status:
            return printed.err
        assert printed.err == ""
        return pd.read_csv("out/combined.csv", converters={"combined": float})

    return run


def assert_same(combined, result):
    expected = result.forecast.reset_index()
    np.testing.assert_allclose(combined.pop("combined"), expected.pop("combined"), rtol=1e-12)
    assert combined.astype(str).to_numpy().tolist() == expected.astype(str).to_numpy().tolist()


def test_a_backtest_needs_only_its_outcomes_however_it_was_saved(command):
    table = BACKTEST.assign(horizon=1, **{"a-hi-80": 1e6}).sample(frac=1, random_state=0)
    table.rename(columns=str.upper).to_csv("in.csv", sep=";", decimal=",", date_format="%d.%m.%Y")
    assert_same(command("in.csv --outcome y"), gpo.combine(BACKTEST, "y"))
    assert "Read as a statsforecast backtest" in command.printed
    assert "Not taken for experts: HORIZON, A-HI-80" in command.printed


def test_a_hub_with_other_output_types_and_a_second_file(command):
    expected = gpo.combine(HUB, "observation")
    HUB.to_parquet("hub.parquet")
    assert_same(command("hub.parquet --outcome observation"), expected)
    peaks = HUB[:3].assign(output_type="pmf", output_type_id="2024-03-02", target_end_date=pd.NaT)
    pd.concat([HUB, peaks]).drop(columns="observation").to_csv("hub.csv", index=False, na_rep="NA")
    outcomes_of(HUB).rename(columns={"target_end_date": "date"}).to_csv("seen.csv", index=False)
    assert_same(command("hub.csv --outcome observation --outcomes seen.csv"), expected)
    assert "not the 3 rows of 'pmf'" in command.printed


def test_a_long_table_with_names_of_its_own(command):
    table = HUB.drop(columns=["horizon", "target", "output_type"]).set_axis([*"stiyevq"], axis=1)
    table.to_csv("in.csv", index=False)
    names = {"by": "s", "time": "t", "issued": "i", "expert": "e", "value": "v", "level": "q"}
    words = " ".join(f"--{role} {name}" for role, name in names.items())
    assert_same(command(f"in.csv --outcome y {words}"), gpo.combine(table, "y", **names))
    assert "--issued" in command("in.csv --outcome y --by s")
    assert "name in --by the column" in command(f"in.csv --outcome y {words[7:]}")
    assert "would look ahead" in command(f"in.csv --outcome y {words} --keep-order")
    assert "needs --expert" in command("in.csv --outcome y --value v")


def test_once_the_time_is_named_rows_may_share_it_in_any_order(command):
    table = TABLE.reset_index(drop=True).assign(year=np.repeat([2020, 2021], 8))
    table["quarter"] = [f"Q{1 + j // 2 % 4}" for j in range(16)]
    table[::-1].to_csv("in.csv", index=False)
    combined = command("in.csv --outcome load --time year quarter")
    expected = gpo.combine(
        TABLE.assign(t=np.arange(16) // 2).reset_index(drop=True), "load", time="t"
    )
    assert combined.columns.tolist() == ["year", "quarter", "line", "combined"]
    by_line = combined.sort_values("line", ascending=False)
    assert by_line["quarter"].tolist() == table["quarter"].tolist()
    np.testing.assert_allclose(by_line["combined"], expected.forecast)


def test_a_backtest_whose_times_are_numbers(command):
    weeks = {name: BACKTEST[name].dt.isocalendar().week.astype(int) for name in ("ds", "cutoff")}
    BACKTEST.assign(**weeks).to_csv("in.csv", index=False)
    assert_same(command("in.csv --outcome y"), gpo.combine(BACKTEST.assign(**weeks), "y"))


@pytest.mark.parametrize("spelling", ["CASES", "cases.", "ｃａｓｅｓ"])
def test_a_series_that_may_be_misspelt_is_refused(spelling, command):
    HUB.assign(target=HUB["target"].mask(HUB.index == 5, spelling)).to_csv("in.csv", index=False)
    assert "line 7 may or may not be the series" in command("in.csv --outcome observation")


def test_a_horizon_with_no_issue_warns(tmp_path, capsys):
    TABLE.assign(Horizon=2).to_csv(tmp_path / "in.csv")
    assert main(["combine", str(tmp_path / "in.csv"), "--outcome", "load"]) == 0
    assert "'Horizon' runs up to 2" in capsys.readouterr().err


def test_a_month_beside_its_dates_is_no_second_time(command):
    days = pd.date_range("2024-01-25", periods=16, name="date")
    TABLE.set_axis(days).assign(month=days.strftime("%Y-%m")).to_csv("in.csv")
    assert command("in.csv --outcome load")["combined"].tolist() == EXPECTED.tolist()


def test_workbooks(command):
    with pd.ExcelWriter("in.xlsx") as book:
        pd.DataFrame({"About": ["Loads, in MW"]}).to_excel(book, sheet_name="Notes")
        TABLE.to_excel(book, sheet_name="Data", startrow=3, startcol=1)
    combined = command("in.xlsx --outcome load")
    assert combined["combined"].tolist() == EXPECTED.tolist()
    assert combined["date"].tolist() == EXPECTED.index.astype(str).tolist()
    with pd.ExcelWriter("in.xlsx", mode="a") as book:
        TABLE.astype(object).replace(TABLE["a"].iloc[2], "#DIV/0!").to_excel(book, sheet_name="Old")
    assert "Data, Old. Name one in --sheet" in command("in.xlsx --outcome load")
    assert "'#DIV/0!' in line 4" in command("in.xlsx --outcome load --sheet old")
    assert "no sheet 'New'" in command("in.xlsx --outcome load --sheet New")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["é", "Müller’s €"])
def test_the_text_that_excel_saves_and_gzip(encoding, name, command, tmp_path):
    content = CLEAN.replace("a,b", f"{name},b").replace("\n", "\r\n").encode(encoding)
    (tmp_path / "in.txt").write_bytes(content)
    (tmp_path / "in.csv.gz").write_bytes(gzip.compress(content))
    for file in ("in.txt", "in.csv.gz"):
        assert command(f"{file} --outcome load")["combined"].tolist() == EXPECTED.tolist()
        assert f"Experts: {name}, b." in command.printed


def test_parquet_keeps_its_index(command):
    TABLE.to_parquet("in.parquet")
    assert_same(command("in.parquet --outcome load"), gpo.combine(TABLE, "load"))


@pytest.mark.parametrize("ending", ["xlsx", "xls", "parquet", "csv.gz"])
def test_a_file_that_is_not_what_its_name_says_is_refused(ending, command, tmp_path):
    (tmp_path / f"in.{ending}").write_text(CLEAN)
    assert command(f"in.{ending} --outcome load").startswith(f"gposterior: in.{ending} is ")
