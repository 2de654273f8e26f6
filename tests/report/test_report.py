import re

import faults
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from problems import ROOT, location

import gposterior as gpo
from gposterior._files.result import data_of


def report(problem, **options):
    return gpo.report(problem, nodes=1500, random_seed=0, **options)


def findings(result):
    return dict(result.findings.to_numpy())


def shown(result):
    return " ".join(repr(result).split())


@pytest.mark.parametrize("make", faults.RIGHT)
def test_a_right_model_has_no_findings(make):
    result = report(make(np.random.default_rng(0)))
    assert result.findings.columns.tolist() == ["kind", "text"]
    assert findings(result) == {}
    assert re.search("Nothing found: [a-z, ]*drift", shown(result))


@pytest.mark.parametrize("kind", faults.PLANTED)
def test_a_planted_fault_is_found(kind):
    assert kind in findings(report(faults.PLANTED[kind](np.random.default_rng(0))))


def test_outliers_are_named_and_the_robust_slope_is_right():
    rng = np.random.default_rng(3)
    x = rng.normal(size=400)
    y = 0.5 * x + rng.normal(size=400)
    y[rows := np.argsort(x)[-40::5]] -= 10
    result = report(faults.regression(x, y))
    named = re.findall(r"\d+", findings(result)["outliers"].partition("leaving")[0])
    assert sorted(map(int, named)) == sorted(rows)
    assert result.table.loc[("b", "bayes β=0.25"), "mean"] == pytest.approx(0.413, abs=0.008)


def test_engel_and_its_comparison_comes_when_it_is_asked_for(engel, tmp_path):
    result = report(engel)
    assert result.findings["kind"][0] == "spread"
    assert "too narrow for b" in findings(result)["intervals"]
    assert result.table.index.unique("method").tolist() == ["bayes", "sandwich", "bayes β=0.25"]
    assert result.table.loc[("b", "sandwich"), "sd"] == pytest.approx(0.12, rel=0.1)
    assert not data_of(result).runs.ready
    assert result.comparison.table.loc["bayes β=0.25", "gain"] == pytest.approx(25, abs=11)
    assert "leaves at least that much unexplained" in shown(result.comparison)
    result.save(tmp_path / "report")
    gpo.load(tmp_path / "report").to_html(tmp_path / "page.html")
    assert "abnormal" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_prior_in_conflict_with_three_rows():
    assert "prior of theta" in findings(report(location([4.0, 5.0, 6.0], prior_sd=0.5)))["prior"]


def test_the_nile_drifts_in_1898_and_its_page_keeps_labels_as_text(tmp_path):
    nile, name = pd.read_csv(ROOT / "examples/data/nile.csv"), "<script>$\\x$"
    with pm.Model(coords={"year": [f"<i>{x}" for x in nile["year"]]}) as model:
        mean, sigma = pm.Normal(name, 1000, 500), pm.HalfNormal("sigma", 500)
        pm.Normal("flow", mean, sigma, observed=nile["volume"].to_numpy(), dims="year")
    result = report(model)
    assert re.search(
        r"about 2\S+ higher up to row <i>1898.*merely sorted", findings(result)["drift"]
    )
    result.to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for html in (page, result._repr_html_()):
        assert "&lt;script&gt;" in html and "<script" not in html and "<i>" not in html
    assert {x[:5] for x in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}

    result.save(tmp_path / "report")
    loaded = gpo.load(tmp_path / "report")
    loaded.to_html(tmp_path / "again.html")
    assert (tmp_path / "again.html").read_text(encoding="utf-8") == page
    assert repr(loaded) == repr(result)


def test_checks_that_do_not_apply_are_left_out_with_the_reason(tmp_path):
    y = np.random.default_rng(0).normal(size=40)
    with pm.Model() as flat:
        pm.Normal("y", pm.Flat("mu"), 1, observed=y)
    with pm.Model() as weibull:
        pm.Weibull(
            "y", pm.HalfNormal("k", 3), 1, observed=-np.log(np.random.default_rng(0).random(40))
        )
    table = np.random.default_rng(0).random((30, 4))
    for problem, reason in [
        (flat, "proper prior"),
        (weibull, "a Weibull"),
        (table, "no parameters"),
    ]:
        result = gpo.report(problem, random_seed=0)
        result.to_html(tmp_path / "page.html")
        assert findings(result) == {}
        assert reason in shown(result)
        assert reason in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_no_finding_is_drawn_from_a_doubtful_posterior():
    problem = location(np.random.default_rng(0).normal(4, 3, 100))
    with pytest.warns(gpo.ReliabilityWarning):
        result = gpo.report(problem, nodes=gpo.Nodes.sample(problem, 300, random_seed=0))
    assert findings(result) == {}
    assert "in doubt" in shown(result)


def test_clusters_and_chosen_parameters():
    model = faults.clustered(np.random.default_rng(0))
    result = report(model, cluster=faults.GROUP, var_names=["b"])
    assert result.table.index.unique("parameter").tolist() == ["b"]
    assert "cluster=" in findings(result)["intervals"]
    assert data_of(result).influence.index.tolist() == pd.unique(faults.GROUP).tolist()
    with pytest.raises(ValueError, match="slope"):
        report(model, var_names=["slope"])


def test_a_model_past_the_limit_is_refused_before_anything_grows_with_it(monkeypatch):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", shape=25_000).sum(), observed=np.zeros(3))
    monkeypatch.delattr(np, "eye")
    with pytest.raises(ValueError, match="25,000, past the limit"):
        gpo.report(model)
