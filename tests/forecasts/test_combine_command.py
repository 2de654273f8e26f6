"""`gposterior combine`, on files as people save them."""

import io
import os
import sys

import numpy as np
import pandas as pd
import pytest
from test_combine import sample

import gposterior as gpo
from gposterior.__main__ import main

X, Y = sample(rows=16, experts=2, missing=0.2)
TABLE = pd.DataFrame({"load": Y, "a": X[:, 0], "b": X[:, 1]}).mul(400).add(1500).round(1)
TABLE.index = pd.date_range("2024-01-05", periods=16, name="date")
TABLE.iloc[-1, 0] = np.nan
EXPECTED = gpo.combine(TABLE, "load").forecast
CLEAN = TABLE.to_csv(lineterminator="\n")
LINES = CLEAN.splitlines(keepends=True)


class NoPicture:
    def savefig(self, *_, **__):
        pass


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    """Returns combined.csv, or the error, and leaves what was printed in `command.printed`."""
    monkeypatch.setattr(gpo.Combination, "plot", lambda _: NoPicture())

    def run(text, *options):
        file = tmp_path / "in.csv"
        file.write_bytes(text.encode() if isinstance(text, str) else text)
        status = main(["combine", str(file), "--outcome", "load", "--out", str(tmp_path), *options])
        printed = capsys.readouterr()
        run.printed = " ".join(printed.out.split())
        if status:
            assert (status, printed.err.count("\n")) == (1, 1)
            return printed.err
        assert printed.err == ""
        return pd.read_csv(tmp_path / "combined.csv", index_col=0, converters={"combined": float})

    return run


def labelled_by(labels, name, position=0, **options):
    table = TABLE.reset_index(drop=True)
    table.insert(position, name, list(labels))
    return table.to_csv(index=False, **options)


def test_it_writes_what_combine_gives_and_labels_stay_text(tmp_path, capsys):
    long = pd.concat({"=1+1": TABLE, "b": TABLE * 2}, names=["@shop"]).rename(columns={"a": "-a"})
    file = tmp_path / "in.csv"
    long.to_csv(file)
    words = "--loss pinball --level 0.7 --delay 2 --forgetting 0.9 --method hedge --by @Shop"
    out = tmp_path / "new/folder"
    assert main(["combine", str(file), "--outcome", "LOAD", "--out", str(out), *words.split()]) == 0
    assert "with no outcome yet" in capsys.readouterr().out
    assert set(os.listdir(out)) == {"combined.csv", "weights.csv", "combination.png"}
    settings = {"loss": "pinball", "level": 0.7, "delay": 2, "forgetting": 0.9, "by": "@shop"}
    expected = gpo.combine(long, "load", "hedge", **settings)
    combined, weights = (pd.read_csv(out / f"{x}.csv") for x in ("combined", "weights"))
    assert weights.columns.tolist() == ["'@shop", "date", "'-a", "b"]
    assert combined.iloc[0, :2].tolist() == ["'=1+1", "2024-01-05"]
    np.testing.assert_allclose(combined["combined"], expected.forecast)
    np.testing.assert_allclose(weights.iloc[:, 2:], expected.weights)
    again = ["combine", str(out / "weights.csv"), "--outcome", "b", "--out", str(out)]
    assert main(again) == 1
    assert "would be overwritten" in capsys.readouterr().err


def german(x):
    return f"{x:,.1f}".translate(str.maketrans(",.", ".,"))


FORMS = {
    "semicolons": TABLE.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y"),
    "grouped": TABLE.to_csv(sep=";", float_format=german),
    "spaces": TABLE.to_csv(sep="\t", float_format=lambda x: german(x).replace(".", "\u202f")),
    "currency": TABLE.to_csv(float_format="${:,.2f}".format, na_rep="#N/A"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "case": CLEAN.upper().replace(",", ", "),
    "empty rows": "\n,,,\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "title": 'Load, 2024\n12" pipes; by "Ops"\n\n' + CLEAN + "\nSource: our own meters\n",
    "header again": "".join([*LINES[:5], LINES[0], *LINES[5:]]),
    "empty columns": "".join(f",{x.strip()},,\n" for x in LINES),
    "remarks": TABLE.assign(remark=["two\nlines, quoted", *[""] * 15]).to_csv(),
    "newest first": TABLE[::-1].to_csv(),
    **{
        spelling: TABLE.to_csv(date_format=spelling)
        for spelling in ["%m/%d/%Y", "%d/%m/%y", "%Y%m%d", "%d-%b-%y", "%A, %B %d, %Y", "%F %T"]
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_as_a_clean_one(form, command):
    combined = command(FORMS[form])
    assert combined.columns.tolist() == ["combined"]
    assert combined["combined"].tolist() == EXPECTED.tolist()
    assert combined.index.tolist() == EXPECTED.index.astype(str).tolist()
    assert ("runs backwards" in command.printed) == (form == "newest first")


MONTHS = pd.period_range("2023-01", periods=16, freq="M")
HOURS = pd.date_range("2024-10-26 20:00", periods=16, freq="h", tz="Europe/Paris")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (labelled_by(range(1990, 2006), "Year", 2), []),
        (labelled_by(range(1, 17), "Nummer"), []),
        (labelled_by(range(1990, 2006), "Jahr", 2), ["--time", "jahr"]),
        (labelled_by(range(1990, 2006), "Jahr", 2), ["--experts", "a", "b"]),
        (labelled_by(range(45296, 45312), "date"), []),
        (labelled_by(np.arange(2000, 2004, 0.25), "time"), []),
        (TABLE.reset_index().to_csv(), []),
        (TABLE.assign(month=MONTHS.month, year=MONTHS.year).to_csv(index=False), []),
        (TABLE.to_csv(index=False), []),
        (labelled_by(MONTHS.strftime("%b-%y"), "month"), []),
        (labelled_by(MONTHS.strftime("%d/%m/%Y"), "month"), []),
        (labelled_by(MONTHS.strftime("01/%m/%Y"), "month"), ["--dates", "dmy"]),
        (labelled_by(HOURS, "hour"), []),
        (labelled_by(HOURS.tz_localize(None), "hour"), ["--keep-order"]),
        (labelled_by([f"Week {n}" for n in range(1, 17)], "week"), []),
        (labelled_by(TABLE.index.strftime("%d %b"), "date"), []),
        (TABLE.assign(store=40017).to_csv(), ["--experts", "a", "b"]),
        (TABLE.assign(Jahr=2024).to_csv(), []),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
    ],
    ids=lambda x: " ".join(x) if isinstance(x, list) else "",
)
def test_labels_are_never_taken_for_experts(text, options, command):
    assert command(text, *options)["combined"].tolist() == EXPECTED.tolist()
    assert "Experts: a, b." in command.printed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("".join([*LINES, LINES[3]]), "line 18, 2024-01-07, repeats that of line 4"),
        ("".join([LINES[0], LINES[2], LINES[1], *LINES[3:]]), "backwards: line 3, 2024-01-05"),
        (labelled_by([*range(45, 53), *range(1, 9)], "week"), "'week' runs backwards"),
        (labelled_by(np.repeat(range(2000, 2008), 2), "year"), "repeats"),
        (labelled_by(range(16, 0, -1), "row"), "runs backwards"),
        (labelled_by(["north", "south"] * 8, "shop"), "name their column in --by"),
        (labelled_by(range(1990, 2006), "Jahr", 2), "like years or row numbers"),
        (labelled_by(range(1500, 1516), "Jahr"), "like years or row numbers"),
        (labelled_by(1500 + np.arange(16) ** 2, "census"), "like years or row numbers"),
        (labelled_by(np.arange(1600, 1604, 0.25), "when"), "like years or row numbers"),
        (labelled_by([f"{n}. Mai 2024" for n in range(16, 0, -1)], "Datum"), "do not rise"),
        (TABLE.assign(store=40017).to_csv(), "'store' runs 40017, 40017"),
        (CLEAN.replace("date", "combined"), "two columns called 'combined'"),
        (labelled_by(MONTHS.strftime("01/%m/%Y"), "month"), "--dates dmy or --dates mdy"),
        (CLEAN.replace("2024-01-09", "2024-02-30"), "Line 6 has no date"),
        ("load;a;b\n1.234;1.250;1.100\n", "a decimal mark or a thousands mark"),
        ("load;a;b\n1.5;1,5;1.100\n", "both decimal marks"),
        (CLEAN.replace(".", ","), "Line 2 has more cells"),
        (CLEAN + "2024-01-21,1.5", "Line 18 has 2 cells"),
        (CLEAN + "Total,1,2,3", "Line 18 is a summary"),
        (CLEAN + "2024-01-21,1,12O4,3", "'12O4' in line 18, column 'a'"),
        (CLEAN + "2024-01-21,1,inf,3", "'a' in line 18 is inf"),
        (TABLE.assign(c="5 MW").to_csv(), "'5 MW' in line 2"),
        (CLEAN.replace("load", "demand"), "It has date, demand, a, b"),
        (CLEAN.replace("a,b", "a,a"), "Two columns are called 'a'"),
        (TABLE[["load"]].to_csv(), "no column of forecasts"),
        (b"\x81\x00" + CLEAN.encode(), "--encoding"),
        ("", "holds no table"),
    ],
    ids=lambda x: x if x and len(x) < 45 else "",
)
def test_what_is_ambiguous_is_refused_with_its_cause(text, message, command):
    assert message in command(text)


def test_constant_experts_and_a_trend_among_the_years_are_forecasts(command):
    assert len(command(TABLE[["load"]].assign(low=0, high=5000).to_csv())) == 16
    assert len(command(TABLE.assign(trend=np.linspace(1500, 1600, 16)).to_csv())) == 16


def test_a_label_that_the_output_cannot_encode_is_escaped(tmp_path, monkeypatch):
    file = tmp_path / "in.csv"
    file.write_text(CLEAN.replace("a,b", "η,b"), "utf-8")
    out = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", out)
    assert main(["combine", str(file), "--outcome", "load"]) == 0
    out.seek(0)
    assert r"Experts: \u03b7, b." in out.read()


def test_the_decimal_mark_can_be_named(command):
    text = "load;a\n1.234;1.250\n"
    assert command(text, "--decimal", ",")["combined"].tolist() == [1250]
    assert command(text, "--decimal", ".")["combined"].tolist() == [1.25]
    assert "does not have the decimal mark" in command(CLEAN, "--decimal", ",")


def test_percentages_and_events(command):
    combined = command("load,a,b\nyes,20%,70%\nFALSE,10 %,0.4\n", "--loss", "log")["combined"]
    expected = gpo.combine([[0.2, 0.7], [0.1, 0.4]], [1, 0], loss="log").forecast
    assert combined.tolist() == expected.tolist()


@pytest.mark.parametrize(("name", "form"), [("Month", "%b"), ("month", "%B"), ("Quarter", "Q%q")])
def test_a_year_beside_the_name_of_a_month_or_quarter(command, name, form):
    periods = pd.period_range("2023-11", periods=16, freq=name[0].upper())
    table = TABLE.assign(Year=periods.year, **{name: periods.strftime(form)})
    for rows in (table, table[::-1]):
        found = command(rows.to_csv(index=False))
        np.testing.assert_allclose(np.sort(found["combined"]), np.sort(EXPECTED))
        assert name in found
