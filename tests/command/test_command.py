import os
import select
import shutil
import signal
import subprocess
import sys

import arviz as az
import pandas as pd
import pytest
from problems import ROOT

import gposterior as gpo
from gposterior.__main__ import main


def test_with_no_file_it_compares_on_engel(tmp_path, capsys):
    assert main(["--out", str(tmp_path), "--seed", "1", "--methods", "bayes,abnormal"]) == 0
    printed = capsys.readouterr()
    assert "Koenker" in printed.out
    assert printed.err == ""
    files = {"table.csv", "comparison.png", "bayes.nc", "abnormal.nc", "report.html"}
    assert set(os.listdir(tmp_path)) == files
    for text in (printed.out, (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "too narrow for b" in text
    table = pd.read_csv(tmp_path / "table.csv", index_col=0)
    assert table.loc["bayes", "log_score"] == pytest.approx(-137.686, abs=0.15)
    slopes = az.from_netcdf(tmp_path / "bayes.nc").posterior["b"]
    assert slopes.mean() == pytest.approx(0.911, abs=0.003)


def test_a_file_with_a_model(tmp_path, capsys):
    file = tmp_path / "mine.py"
    file.write_text(
        "import pymc as pm\nwith pm.Model() as m:\n pm.Normal('y', pm.Normal('x'), observed=[1, 2])"
    )
    assert main(["--methods", "bayes", "chi2", str(file)]) == 0
    assert "2 methods over 2 rounds" in capsys.readouterr().out


def test_a_file_with_classes_whose_labels_stay_text(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("classes = {'=1+1': [[0.0]], '../$x$': [[0.0, 1.0]]}")
    out = tmp_path / "out"
    assert main([str(file), "--out", str(out)]) == 0
    assert set(os.listdir(out)) == {
        "table.csv",
        "selection.png",
        "bayes-1-_1_1.nc",
        "bayes-2-_x_.nc",
    }
    assert pd.read_csv(out / "table.csv")["class"].tolist() == ["'=1+1", "../$x$"]


@pytest.mark.parametrize(
    ("code", "options", "message"),
    [
        (None, [], "no file"),
        ("x = 1", [], "defines no pm.Model"),
        ("x = (", [], "line 1"),
        ("\n1 / 0", [], "line 2: ZeroDivisionError"),
        ("x = 1", ["--methods", "bays"], "Did you mean 'bayes'"),
    ],
)
def test_a_mistake_gives_one_line(code, options, message, tmp_path, capsys):
    if code:
        (tmp_path / "mine.py").write_text(code)
    assert main([str(tmp_path / "mine.py"), *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_version():
    command = [sys.executable, "-m", "gposterior", "--version"]
    assert subprocess.check_output(command, text=True) == f"gposterior {gpo.__version__}\n"


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_a_terminal_shows_progress_and_ctrl_c_stops_the_work(tmp_path):
    file = tmp_path / "long.py"
    file.write_text(
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from problems import sphere; problem = sphere(50, rounds=20_000)[0]"
    )
    ours, theirs = os.openpty()
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "TERM": "xterm"}
    command, shown = [sys.executable, "-m", "gposterior", file], b""
    with subprocess.Popen(command, stderr=theirs, env=environment) as process:
        while b"Adapting" not in shown and select.select([ours], [], [], 120)[0]:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert b"Adapting" in shown


def test_it_runs_where_numba_has_no_place_for_its_cache(tmp_path):
    """Files stand where the folders would go, since permissions do not bind root."""
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "gposterior", tmp_path / "gposterior", ignore=ignore)
    for folder in [x for x in tmp_path.rglob("*") if x.is_dir()]:
        (folder / "__pycache__").touch()
    home = tmp_path / "home"
    home.touch()
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    environment |= {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    code = "import gposterior as g; print(g.__file__, g.run([[0, 1]]).losses)"
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True
    )
    assert printed == f"{tmp_path}/gposterior/__init__.py [0.5]\n"


def test_a_list_of_class_names_is_not_taken_for_classes(tmp_path, capsys):
    script = tmp_path / "model.py"
    script.write_text(
        "import gposterior as gpo\nfrom scipy import stats\nclasses = ['cat', 'dog']\n"
        "model = gpo.Problem(stats.norm(), lambda x, y: (y[:, None] - x) ** 2, [1.0, 2.0])\n"
    )
    assert main([str(script), "--seed", "0"]) == 0
    assert "4 methods over 2 rounds" in capsys.readouterr().out


def test_subsets_are_classes_and_their_labels_are_written_whole(tmp_path):
    script = tmp_path / "subsets.py"
    script.write_text(
        "import numpy as np, pymc as pm, gposterior as gpo\n"
        "x = np.random.default_rng(0).normal(size=(40, 2))\n"
        "with pm.Model() as model:\n"
        "    pm.Normal('y', x @ pm.Normal('b', shape=2), 1, observed=2 * x[:, 0])\n"
        "classes = gpo.subsets(model, 'b')\n"
    )
    assert main([str(script), "--out", str(tmp_path), "--seed", "0"]) == 0
    table = pd.read_csv(tmp_path / "table.csv", index_col="class")
    assert table["probability"].idxmax() == "b[0]" and "b[0] + b[1]" in table.index
