"""Whatever `save` accepts, `load` gives back in working order."""

import datetime as dt
import decimal
import os
import subprocess
import sys
from pathlib import Path

import dateutil.tz
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_array_equal
from problems import location, location_loss
from scipy import stats

import gposterior as gpo

FIXTURES = Path(__file__).parents[1] / "fixtures"
Y = np.random.default_rng(0).normal(1, 1, 12)
TABLE = pd.DataFrame(
    np.random.default_rng(0).random((20, 3)), pd.date_range("2020", periods=20), list("abc")
)
CUBIC = gpo.Regularizer(lambda x: x**3, lambda x: 3 * x**2, name="cubic")
SMALL = {"nodes": 600, "random_seed": 0}


def results():
    entries = ["bayes", "abnormal", CUBIC, {"method": "chi2", "eta": lambda t: 1 / t}]
    return {
        "posterior": gpo.posterior(location(Y), **SMALL),
        "report": gpo.report(location(Y), **SMALL),
        "run": gpo.run(TABLE, "squint"),
        "comparison": gpo.compare(location(Y[:4]), entries, **SMALL),
        "calibration": gpo.calibrate(location(2 * Y), by="coverage", resamples=40, **SMALL),
        "selection": gpo.select({"narrow": location(Y[:3]), ("table", 2): TABLE[:3]}, **SMALL),
    }


def shown(result):
    """All its tables, as text."""
    getattr(result, "comparison", result).plot()
    names = ("table", "history", "probabilities", "findings")
    tables = [getattr(result, name, None) for name in names]
    tables.append(result.summary() if hasattr(result, "summary") else None)
    return "\n".join(
        [*(x.to_csv(float_format="%.6g") for x in tables if x is not None), repr(result)]
    )


def show_again(folder):
    for path in Path(folder).glob("*.npz"):
        path.with_suffix(".txt").write_text(shown(gpo.load(path)), encoding="utf-8")
    assert "pymc" not in sys.modules or __name__ != "__main__"


def test_every_result_comes_back_in_a_new_process(tmp_path):
    made = results()
    for name, result in made.items():
        result.save(tmp_path / f"{name}.npz")
    code = "import sys, files.test_saved_results as x; x.show_again(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, tmp_path], cwd=FIXTURES.parent, check=True)
    for name, result in made.items():
        assert (tmp_path / f"{name}.txt").read_text(encoding="utf-8") == shown(result)
        with np.load(tmp_path / f"{name}.npz", allow_pickle=False) as arrays:
            assert all(arrays[key].dtype != object for key in arrays)

    loaded, prior = gpo.load(tmp_path / "comparison.npz"), made["comparison"]["cubic"].posterior
    with pytest.raises(ValueError, match=r"gpo.load\(path, method="):
        loaded["cubic"].bound(prior)
    again = gpo.load(tmp_path / "comparison.npz", location(Y[:4]), method=CUBIC)
    assert again["cubic"].bound(prior) == made["comparison"]["cubic"].bound(prior)
    again.save(tmp_path / "twice")
    assert shown(gpo.load(tmp_path / "twice")) == shown(again)
    classes = {"narrow": location(Y[:3]), ("table", 2): TABLE[:3]}
    within = gpo.load(tmp_path / "selection.npz", classes).posterior("narrow")
    assert within.log_predictive([1.0]).equals(
        made["selection"].posterior("narrow").log_predictive([1.0])
    )


def test_results_of_version_2_open():
    post = gpo.load(FIXTURES / "version2-posterior.npz", location(Y))
    assert post.summary().loc["theta", "mean"] == pytest.approx(Y.sum() / 13, abs=0.03)
    want = stats.norm.logpdf(0, Y.sum() / 13, (1 + 1 / 13) ** 0.5)
    assert post.log_predictive([0.0]).item() == pytest.approx(want, abs=0.03)
    run = gpo.load(FIXTURES / "version2-run.npz")
    pd.testing.assert_frame_equal(
        run.history, gpo.run(TABLE, "squint").history, check_index_type=False
    )
    for name in ("comparison", "calibration", "selection"):
        loaded = gpo.load(FIXTURES / f"version2-{name}.npz")
        stored = pd.read_csv(FIXTURES / f"version2-{name}.csv", index_col=0)
        np.testing.assert_allclose(
            loaded.table[stored.columns].drop(columns="pareto_k", errors="ignore"),
            stored.drop(columns="pareto_k", errors="ignore"),
            1e-7,
        )
        assert loaded.plot().axes
    report = gpo.load(FIXTURES / "version2-report.npz")
    assert report.table.loc[("theta", "bayes"), "mean"] == pytest.approx(Y.sum() / 13, abs=0.03)
    assert report.findings.empty and report.comparison.plot().axes
    learner = gpo.load(FIXTURES / "version2-learner.npz", location([0.0]))
    learner.observe(Y[6:])
    assert learner.posterior.expect(lambda x: x) == pytest.approx(Y.sum() / 13, abs=0.03)


def test_what_needs_the_model_asks_for_it(tmp_path):
    with pm.Model(coords={"side": ["left", "right"]}) as model:
        x = pm.Normal("x")
        pm.Deterministic("both", x * np.array([-1, 1]), dims="side")
        pm.Normal("y", x, 1, observed=pm.Data("seen", Y))
    (post := gpo.posterior(model, **SMALL)).save(path := tmp_path / "post")
    loaded = gpo.load(path)
    pd.testing.assert_frame_equal(loaded.summary(), post.summary())
    assert_array_equal(
        loaded.to_arviz(log_likelihood=False).posterior["both"], post.to_arviz().posterior["both"]
    )
    for call in (lambda: loaded.log_predictive({"seen": [0.0]}), loaded.to_arviz):
        with pytest.raises(ValueError, match="problem="):
            call()
    assert (
        gpo.load(path, model)
        .log_predictive({"seen": [0.0]})
        .equals(post.log_predictive({"seen": [0.0]}))
    )
    pm.set_data({"seen": Y + 1}, model)
    with pytest.raises(ValueError, match="stored losses"):
        gpo.load(path, model)


def test_a_doubtful_result_warns_again_when_it_is_loaded(tmp_path):
    with pytest.warns(gpo.ReliabilityWarning, match="worth only"):
        gpo.posterior(location(Y), nodes=20, random_seed=0).save(tmp_path / "post")
    with pytest.warns(gpo.ReliabilityWarning, match="post.*worth only"):
        gpo.load(tmp_path / "post")


DAYS = pd.date_range("2021-03-27", periods=4)
KINDS = [
    pd.RangeIndex(3, 11, 2),
    pd.Index([1.5, 2.5, -1, 9], name=("a", 1)),
    pd.Index([1, 2, 3, 4], "uint8"),
    pd.Index(["=a", "b", "é\n", ""]),
    pd.Index(["a", 2, (3, "b"), 4.5], tupleize_cols=False),
    pd.Index([1, 2, 3, 4], "Int64"),
    pd.Index(list("abcd"), "string"),
    DAYS,
    DAYS.as_unit("s"),
    DAYS.tz_localize("Europe/Brussels"),
    DAYS.tz_localize(dateutil.tz.gettz("Europe/Paris")),
    DAYS.tz_localize(dateutil.tz.tzoffset(None, 19800)),
    DAYS.tz_localize(dateutil.tz.tzutc()),
    pd.Index(DAYS.date),
    pd.Index([dt.time(hour) for hour in range(4)]),
    DAYS - DAYS[0],
    DAYS.to_period("D"),
    pd.bdate_range("2021-01-01", periods=4, freq="C", holidays=["2021-01-04"]),
    pd.interval_range(0, 4),
    pd.IntervalIndex.from_breaks(pd.date_range("2021", periods=5, tz="UTC")),
    pd.CategoricalIndex(list("dcba"), list("abcde"), ordered=True),
    pd.CategoricalIndex(pd.cut([0.5, 1.5, 2.5, 3.5], range(5))),
    pd.Index([decimal.Decimal(x) / 10 for x in range(4)]),
    pd.Index([b"a", b"b", b"c", b"d"]),
    pd.MultiIndex.from_product([["a", "b"], DAYS[:2]], names=["who", None]),
]


@pytest.mark.parametrize("seed", range(len(KINDS)))
def test_a_learner_goes_on_with_any_labels_and_columns(seed, tmp_path):
    rng, path, kind = np.random.default_rng(seed), tmp_path / "state", KINDS[seed]
    experts, losses = gpo.Learner("abnormal", kind), pd.DataFrame(rng.random((2, 4)), columns=kind)
    experts.update(losses)
    experts.save(path)
    loaded = gpo.load(path)
    assert_array_equal(loaded.update(losses.iloc[:, ::-1]), experts.update(losses))
    assert loaded.posterior.summary().index.equals(kind)

    index, names, other = (
        KINDS[k] for k in rng.permutation([seed, *rng.integers(len(KINDS), size=2)])
    )
    columns = [
        Y[:4],
        kind.to_flat_index().array,
        other.to_flat_index().array,
        [True, False, True, True],
    ]
    frame = pd.DataFrame(dict(enumerate(columns))).set_axis(index).set_axis(names, axis=1)
    seen = []

    def loss(x, rows):
        seen.append(rows)
        return location_loss(x, rows.iloc[:, 0])

    learner = gpo.Learner("bayes", problem := gpo.Problem(stats.norm(), loss, frame), random_seed=0)
    learner.observe(frame)
    learner.save(path)
    loaded = gpo.load(path, problem)
    whole = next(rows for rows in reversed(seen) if len(rows) == 4)
    assert whole.to_numpy().tolist() == frame.to_numpy().tolist()
    assert [x.kind for x in whole.dtypes] == [x.kind for x in frame.dtypes]
    assert_array_equal(loaded.observe(frame), learner.observe(frame))


def test_what_cannot_be_loaded_is_refused_at_save(tmp_path):
    gpo.Learner("bayes", 2).save(path := tmp_path / "state")
    with pytest.raises(TypeError, match="hold frozenset"):
        gpo.Learner("bayes", pd.Index([frozenset("a"), frozenset("b"), "c"])).save(path)
    assert len(gpo.load(path).weights) == 2


def test_a_file_keeps_its_permissions(tmp_path):
    (path := tmp_path / "state").touch(0o600)
    gpo.Learner("bayes", 2).save(path)
    assert os.stat(path).st_mode & 0o777 == 0o600
