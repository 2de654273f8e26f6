"""`Combiner`: the forecasts of `combine`, a row at a time."""

import copy
import datetime as dt
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from problems import ROOT
from test_combine import HELLINGER, labelled, options, sample

import gposterior as gpo


def daily_job(combiner, x, y, delay, days=slice(None), between=lambda x: x):
    forecasts = []
    for t in range(len(x))[days]:
        if t >= delay:
            combiner.update(y.iloc[t - delay], x.index[t - delay])
        combiner = between(combiner)
        forecasts.append(combiner.predict(x.iloc[t].dropna(), x.index[t]))
    return forecasts


@pytest.mark.parametrize(
    ("method", "loss", "delay"),
    [(None, "squared", 1), (None, "pinball", 3), (None, "log", 2), ("coinbetting", "absolute", 3)],
)
def test_it_gives_the_forecasts_of_combine_while_experts_join(method, loss, delay):
    x, y = labelled(loss=loss, missing=0.2)
    x.iloc[:9, 2], x.iloc[:20, 3], x.iloc[12], y.iloc[15] = np.nan, np.nan, np.nan, np.nan
    combiner = gpo.Combiner(["b", "a"], method, **options(loss))
    expected = gpo.combine(x, y, method, delay=delay, **options(loss)).forecast
    np.testing.assert_allclose(daily_job(combiner, x, y, delay), expected, atol=1e-10)
    weights = combiner.weights
    assert weights.index.tolist() == list("bacd")
    row = pd.Series([0.1, 0.2, 0.4, 0.8], list("abcd"))
    assert combiner.predict(row, "next") == pytest.approx(weights @ row)


@pytest.mark.parametrize("method", [None, "metacare", HELLINGER])
def test_it_goes_on_from_a_file_bit_for_bit(method, tmp_path):
    def reloaded(combiner):
        combiner.save(tmp_path / "state")
        return gpo.load(tmp_path / "state", method=HELLINGER if method is HELLINGER else None)

    x, y = labelled(12, missing=0.2)
    steady = daily_job(gpo.Combiner(["a"], method), x, y, 3)
    assert daily_job(gpo.Combiner(["a"], method), x, y, 3, between=reloaded) == steady
    other = gpo.Regularizer(lambda x: x * x, lambda x: 2 * x)
    with pytest.raises(ValueError, match="not the one" if method is HELLINGER else "leave out"):
        gpo.load(tmp_path / "state", method=other)


def test_a_combiner_of_version_2_goes_on():
    x, y = labelled(missing=0.1)
    combiner = gpo.load(ROOT / "tests/fixtures/version2-combiner.npz")
    with pytest.raises(ValueError, match="already"):
        combiner.update(0.0, "2024-01-02")
    expected = gpo.combine(x, y, delay=3).forecast.iloc[20:]
    np.testing.assert_allclose(daily_job(combiner, x, y, 3, slice(20, None)), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2024-03-01", dt.date(2024, 3, 1)),
        (pd.Timestamp("2024-03-01"), np.datetime64("2024-03-01")),
        (pd.Period("2024-03-01"), "2024-03-01T00:00"),
        (pd.Timestamp("2024-03-01 01:00", tz="Europe/Paris"), "2024-03-01 00:00Z"),
        (np.int64(7), 7.0),
        (("north", 7), (np.str_("north"), 7)),
    ],
)
def test_a_label_counts_once_however_it_is_spelled(first, second, tmp_path):
    combiner = gpo.Combiner(2)
    combiner.predict([1, 2], first)
    with pytest.raises(ValueError, match="already been predicted, as 1.5"):
        combiner.predict([5, 6], second)
    combiner.update(1, second)
    combiner.save(tmp_path / "state")
    combiner = gpo.load(tmp_path / "state")
    weights = combiner.weights
    combiner.update(1, first)
    assert combiner.predict([1, 2], first) == 1.5
    assert combiner.weights.equals(weights)
    assert "learned=1, waiting=0" in repr(combiner)


def test_outcomes_may_come_out_of_order_or_never():
    x, y = sample(rows=300)
    combiner, order = gpo.Combiner(4, forgetting=0.95), np.random.default_rng(0).permutation(300)
    for t, row in enumerate(x):
        combiner.predict(row, t)
    for t in order[:200]:
        combiner.update(y[t], t)
    expected = gpo.combine(x[order], y[order], forgetting=0.95).weights.iloc[200]
    np.testing.assert_allclose(combiner.weights, expected, atol=1e-12)
    assert "learned=200, waiting=100" in repr(combiner)


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("predict", ([1, 2, 3], 2), "each of the 2 experts"),
        ("predict", ({"a": 1, "new": np.inf}, 2), "'new' in 2 is inf"),
        ("predict", ({"a": "1"}, 2), "must hold numbers"),
        ("predict", (pd.Series([1, 2], ["a", "a"]), 2), "twice"),
        ("predict", ([1, 2], None), "label is missing"),
        ("predict", (2, [1, 2]), "comes second"),
        ("update", (1.0, 5), "Nothing was predicted"),
        ("update", (0.0, 1), "divides by it"),
        ("update", ([1.0, 2.0], 1), "one number"),
        ("update", ("1", 1), "must hold numbers"),
    ],
)
def test_a_refused_call_changes_nothing(call, arguments, message):
    combiner = gpo.Combiner(["a", "b"], loss="percentage")
    combiner.predict([1, 4], 1)
    before = pickle.dumps(combiner)
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(combiner, call)(*arguments)
    assert pickle.dumps(combiner) == before


def test_a_name_spelled_another_way_warns():
    combiner = gpo.Combiner(["Big model", "b"])
    with pytest.warns(gpo.ReliabilityWarning, match="'big_model' joins.*'Big model'"):
        combiner.predict({"big_model": 1, "b": 2}, 0)


def test_ctrl_c_at_any_call_leaves_the_state_of_before_or_after():
    def step(combiner):
        combiner.update(1.0, 0)
        combiner.predict({"a": 0.0, "c": 1.0}, 1)

    def state(combiner):
        return repr(combiner), combiner.weights.tolist()

    start = gpo.Combiner(["a", "b"])
    start.predict([1.0, 3.0], 0)
    half, whole = copy.copy(start), copy.deepcopy(start)
    half.update(1.0, 0)
    step(whole)
    allowed, seen = [state(x) for x in (start, half, whole)], set()
    for stop in range(1000):
        combiner, events = copy.copy(start), iter(range(10**6))

        def interrupt(frame, event, _, stop=stop, events=events):
            if "combin" in frame.f_code.co_filename.rpartition("gposterior")[2].lower():
                is_ours = frame.f_globals["__name__"].startswith("gposterior")
                if is_ours and next(events) == stop:
                    raise KeyboardInterrupt
                return lambda *x: interrupt(*x) if x[1] == "return" else None

        tracer = sys.gettrace()
        sys.settrace(interrupt)
        try:
            step(combiner)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(tracer)
        seen.add(allowed.index(state(combiner)))
    assert seen >= {0, 1}


def test_calls_from_threads_all_count_and_a_label_only_once():
    combiner = gpo.Combiner(2)

    def day(t):
        combiner.predict([1.0, 3.0], t // 2)
        combiner.update(1.4, t // 2)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(day, range(600)))
    assert "learned=300, waiting=0" in repr(combiner)
    assert combiner.__getstate__()["_data"].state.ensemble.rounds == 300


def test_the_outcome_that_joins_as_an_expert_is_noticed():
    table = pd.DataFrame({"a": 1.0, "zero": 0.0, "y": [0.0] * 6 + [1, 2, 3, 4, 5]})

    def backtest(names):
        combiner = gpo.Combiner(["a"])
        for t, row in table.iterrows():
            combiner.predict(row[names], t)
            combiner.update(row["y"], t)

    backtest(["a", "zero"])
    with pytest.warns(gpo.ReliabilityWarning, match="'y', are also one of the experts"):
        backtest(["a", "y"])
