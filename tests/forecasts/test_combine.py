"""`combine`, against a plain reading of docs/combining.md and general optimisers."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from problems import ROOT
from scipy import optimize

import gposterior as gpo
from gposterior._methods import METHODS

LOSSES = {
    "squared": (lambda f, y: (f - y) ** 2, lambda f, y: 2 * (f - y)),
    "absolute": (lambda f, y: abs(f - y), lambda f, y: np.sign(f - y)),
    "percentage": (lambda f, y: abs(f / y - 1), lambda f, y: np.sign(f - y) / abs(y)),
    "pinball": (lambda f, y: ((y < f) - 0.8) * (f - y), lambda f, y: (y < f) - 0.8),
    "log": (lambda f, y: -np.log(np.where(y, f, 1 - f)), lambda f, y: (f - y) / (f * (1 - f))),
}
HELLINGER = gpo.Regularizer(lambda x: (x**0.5 - 1) ** 2, lambda x: 1 - x**-0.5)


def options(loss):
    return {"loss": loss, "level": 0.8 if loss == "pinball" else None}


def sample(loss="squared", rows=40, experts=4, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=rows)
    x = truth[:, None] + rng.normal(rng.normal(size=experts), 1, (rows, experts))
    y = truth + rng.normal(0, 0.3, rows) - 5 * (loss == "percentage")
    x -= 5 * (loss == "percentage")
    if loss == "log":
        x, y = 1 / (1 + np.exp(-x)), 1.0 * (y > 0)
    gaps = rng.random(x.shape) < missing
    gaps[np.arange(rows), rng.integers(experts, size=rows)] = False
    return np.where(gaps, np.nan, x), y


def labelled(rows=40, **settings):
    x, y = sample(rows=rows, **settings)
    days = pd.date_range("2024-01-01", periods=rows, name="day")
    return pd.DataFrame(x, days, list("abcd")), pd.Series(y, days, name="y")


def chi2(totals, prior, variance, c=2**0.5):
    if variance == 0:
        return prior

    def weights(level):
        return prior * np.maximum(level - c / variance**0.5 * totals, 0) / 2

    return weights(optimize.brentq(lambda x: weights(x).sum() - 1, -1e4, 1e4, xtol=1e-14))


def variance_under(prior, values):
    return prior @ (values - prior @ values) ** 2


def plain_member(x, y, loss, discount, adapts):
    """For each number of rows learned, the function from who is awake to the weights."""
    totals, squares, rounds = np.zeros((3, x.shape[1]))
    variance, learned, states = 0.0, 0, []

    def play(awake, totals, squares, rounds, variance, learned):
        prior = 1.0 * awake
        if adapts and variance:
            prior *= (rounds + 1) / (squares + squares.sum() / rounds.sum())
        prior /= prior.sum()
        even = 1 / (learned + 1) if loss == "log" else 0
        return (1 - even) * chi2(totals, prior, variance) + even * awake / awake.sum(), prior

    for row, outcome in zip(x, y, strict=True):
        states.append((totals, squares, rounds, variance, learned))
        if np.isnan(outcome):
            continue
        awake = ~np.isnan(row)
        weights, prior = play(awake, *states[-1])
        forecast = np.nansum(weights * row)
        losses = np.nan_to_num(LOSSES[loss][1](forecast, outcome) * (row - forecast))
        totals = discount * totals + losses
        squares, rounds = discount**2 * squares + losses**2, discount**2 * rounds + awake
        variance, learned = discount**2 * variance + variance_under(prior, losses), learned + 1
    return lambda rows, awake: play(awake, *states[rows])[0]


def plain_weights(x, y, loss, delay):
    kinds = [(1, False), (1, True), (0.99, True), (0.95, True), (0.8, True)]
    members = [plain_member(x, y, loss, *kind) for kind in kinds]
    members.append(lambda rows, awake: awake / awake.sum())
    even, totals, variance, shares, played = np.full(6, 1 / 6), np.zeros(6), 0.0, [], []
    for t, row in enumerate(x):
        known = max(t - delay + 1, 0)
        weights = np.array([member(known, ~np.isnan(row)) for member in members])
        shares.append(chi2(totals, even, variance, 10**0.5))
        played.append(shares[known] @ weights)
        issued = weights @ np.nan_to_num(row)
        if not np.isnan(y[t]) and np.ptp(issued) > 1e-12:
            losses = LOSSES[loss][1](shares[t] @ issued, y[t]) * (issued - shares[t] @ issued)
            totals, variance = totals + losses, variance + losses.var()
    return np.array(played)


@pytest.mark.parametrize(("loss", "delay"), list(itertools.product(LOSSES, [1, 4])))
def test_the_weights_are_those_of_a_plain_reading(loss, delay):
    x, y = sample(loss, missing=0.2)
    y[[7, 20, 39]] = np.nan
    result, expected = (
        gpo.combine(x, y, delay=delay, **options(loss)),
        plain_weights(x, y, loss, delay),
    )
    np.testing.assert_allclose(result.weights, expected, atol=1e-6)
    np.testing.assert_allclose(result.forecast, np.nansum(expected * x, axis=1), atol=1e-6)


def test_a_fixed_discount_plays_the_method_alone():
    x, y = sample(experts=37, missing=0.2)
    member = plain_member(x, y, "squared", 0.9, False)
    expected = [member(t, ~np.isnan(row)) for t, row in enumerate(x)]
    np.testing.assert_allclose(gpo.combine(x, y, forgetting=0.9).weights, expected, atol=1e-6)


@pytest.mark.parametrize("method", [*(x for x in METHODS if x != "chi2"), HELLINGER], ids=str)
def test_a_named_method_is_a_learner_on_linearised_losses(method):
    x, y = sample(rows=25)
    is_adaptive = method in ("hedge", "adahedge", "abnormal", HELLINGER)
    learner, widest = gpo.Learner(method, 4, eta="adaptive" if is_adaptive else None), 0.0
    result = gpo.combine(x, y, method, forgetting=1)
    for row, outcome, weights in zip(x, y, result.weights.to_numpy(), strict=True):
        np.testing.assert_allclose(weights, learner.weights, atol=1e-7)
        losses = 2 * (weights @ row - outcome) * (row - row.min())
        widest = max(widest, np.ptp(losses))
        learner.update(losses if is_adaptive else (losses - losses.min()) / widest)
    if not is_adaptive:
        assert np.isnan(result.bound("best"))
        assert f"none is proved for {method}" in " ".join(repr(result).split())


@pytest.mark.parametrize("method", METHODS)
def test_every_method_follows_a_switch_in_any_units(method):
    x = np.random.default_rng(0).normal(0, 3, (80, 3))
    x[:40, 0] /= 10
    x[40:, 1] /= 10
    x[::7, 2] = np.nan
    weights = gpo.combine(x, np.zeros(80), method, forgetting=0.9).weights.to_numpy()
    assert weights[30:40].mean(axis=0).argmax() == 0
    assert weights[70:].mean(axis=0).argmax() == 1
    assert not weights[::7, 2].any()
    scaled = gpo.combine(x * 1e-6, np.zeros(80), method, forgetting=0.9).weights
    np.testing.assert_allclose(scaled, weights, atol=1e-7)


@pytest.mark.parametrize("loss", ["squared", "absolute", "percentage", "pinball"])
@pytest.mark.parametrize("has_ties", [False, True])
def test_units_change_no_weight(loss, has_ties):
    for seed in range(8):
        x, y = sample(loss, rows=150, experts=3, missing=0.15, seed=seed)
        x, y = (x.round() - 9, y.round() - 9) if has_ties else (x, y)
        settings = options(loss) | {"delay": 1 + seed % 3}
        weights = gpo.combine(x, y, **settings).weights
        changes = [(1e-6, 0), (1e6, 0), (0.3, 0), (1e40, 0), (1e-40, 0), (1.8, 32)]
        for scale, shift in changes[: 5 if loss == "percentage" else 6]:
            other = gpo.combine(x * scale + shift, y * scale + shift, **settings).weights
            np.testing.assert_allclose(other, weights, atol=1e-8)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_units_change_no_weight_where_a_combination_fits_exactly(loss):
    y = np.sin(np.arange(3000) / 5)
    x = y[:, None] + [1, -3, 2.2, -0.4]
    first, second = (gpo.combine(x * scale, y * scale, loss=loss).weights for scale in (1, 1e6))
    np.testing.assert_allclose(first, second, atol=1e-9)


@pytest.mark.parametrize("delay", [1, 2, 7])
def test_a_forecast_uses_the_outcomes_up_to_the_delay_and_no_later_ones(delay):
    x, y = sample()
    first = gpo.combine(x, y, delay=delay).forecast
    second = gpo.combine(x, np.where(np.arange(40) < 20, y, y + 100), delay=delay).forecast
    assert first[: 20 + delay].equals(second[: 20 + delay])
    assert first[20 + delay] != second[20 + delay]


@pytest.mark.parametrize("method", [None, "hedge", "squint"])
def test_an_expert_that_has_not_been_seen_changes_nothing(method):
    x, y = sample(rows=20)
    first = gpo.combine(x, y, method)
    second = gpo.combine(np.insert(x, 2, np.nan, axis=1), y, method)
    np.testing.assert_allclose(second.weights.drop(columns=2), first.weights, atol=1e-10)
    np.testing.assert_allclose(second.bound(0), first.bound(0))
    assert (second.regret(2), second.table.loc[2, "rows"]) == (0, 0)


def test_a_long_run_of_ties_does_no_harm():
    x, y = sample(rows=9000)
    x[20:8950], y[20:8950] = 0, 0
    result = gpo.combine(x, y)
    np.testing.assert_allclose(result.weights.sum(axis=1), 1)
    assert result.regret("mean") < 0


def test_an_expert_that_is_certain_and_wrong_costs_a_finite_log_loss():
    y = np.append(np.ones(50), [0, 1, 0])
    result = gpo.combine({"sure": np.ones(53), "coin": np.full(53, 0.5)}, y, loss="log")
    assert result.table.loc["sure", "loss"] == np.inf
    assert result.table.loc["combined", "loss"] < 0.3
    assert result.table.loc["best convex", "loss"] == pytest.approx(0.1607, abs=1e-3)
    assert result.regret("best") == result.regret("coin") <= result.bound("coin") < np.inf
    result.plot()


def test_rows_with_no_forecast_or_no_outcome_are_not_scored():
    x, y = labelled()
    x.iloc[3], y.iloc[10] = np.nan, np.nan
    result = gpo.combine(x, y.iloc[:-2])
    kept = x.index.delete([3, 10, 38, 39])
    assert result.forecast[kept].equals(gpo.combine(x.loc[kept], y[kept]).forecast)
    assert result.forecast.isna().tolist() == [t == 3 for t in range(40)]
    assert result.table["rows"].eq(36).all()
    assert "3 rows with no outcome" in " ".join(repr(result).split())


def test_with_no_outcomes_at_all_it_gives_the_mean():
    result = gpo.combine([[1, 3], [2, 6]], [None, None])
    assert result.forecast.tolist() == [2, 4]
    assert result.regret("best") == result.bound("convex") == 0
    assert result.table["loss"].isna().all()
    assert "2 rows with no outcome" in " ".join(repr(result).split())
    result.plot()


@pytest.mark.parametrize(
    ("method", "loss", "delay", "sleeps"),
    [
        *itertools.product([None], ["squared", "pinball", "log"], [1, 5], [False, True]),
        ("hedge", "absolute", 3, True),
        ("abnormal", "squared", 1, False),
        (HELLINGER, "squared", 1, True),
    ],
)
def test_the_bound_holds_against_an_adversary(method, loss, delay, sleeps):
    rng, rows = np.random.default_rng(1), 200 if method is None else 25
    live, x, y = gpo.Combiner(3, method, **options(loss)), np.empty((rows, 3)), np.empty(rows)
    for t in range(rows):
        if t >= delay:
            live.update(y[t - delay], t - delay)
        ranks = live.weights.to_numpy().argsort()
        x[t, ranks] = 0.05, 0.5, 0.95
        if sleeps and rng.random() < 0.5:
            x[t, ranks[rng.integers(3)]] = np.nan
        y[t] = live.predict(x[t], t) < 0.5
    result, values = gpo.combine(x, y, method, delay=delay, **options(loss)), LOSSES[loss][0]
    for q in [*np.eye(3), *rng.dirichlet(np.ones(3), 5)]:
        with np.errstate(invalid="ignore"):
            theirs = np.nansum(q * x, axis=1) / (~np.isnan(x) @ q)
        regret = np.nansum(values(result.forecast.to_numpy(), y) - values(theirs, y))
        assert result.regret(q) == pytest.approx(regret)
        assert regret <= result.bound(q) < np.inf
    table = result.table.iloc[1:]
    assert (table["regret"] <= table["bound"]).all()


def test_the_bound_is_the_ftrl_lemma_and_grows_as_a_root():
    x, y = sample(rows=60)
    result = gpo.combine(x, y, forgetting=1)
    even, totals, variance, gaps = np.full(4, 0.25), np.zeros(4), 0.0, 0.0

    def minimum(totals):
        weights = chi2(totals, even, variance)
        penalty = (4 * weights @ weights - 1) * (variance / 2) ** 0.5
        return weights @ totals + penalty if variance else totals.min()

    for row, outcome, forecast in zip(x, y, result.forecast, strict=True):
        losses = 2 * (forecast - outcome) * (row - forecast)
        gaps += minimum(totals) - minimum(totals + losses)
        totals, variance = totals + losses, variance + losses.var()
    assert result.bound(2) == pytest.approx(gaps + 3 * (variance / 2) ** 0.5)
    assert result.bound("mean") == pytest.approx(gaps)
    x, y = sample(rows=40_000)
    assert gpo.combine(x, y).bound(0) < 20 * gpo.combine(x[:400], y[:400]).bound(0)


def test_a_method_that_always_forgets_has_no_bound():
    result = gpo.combine(*sample(), forgetting=0.9)
    assert np.isnan(result.bound("best"))
    assert result.table["bound"].isna().all()
    assert "always forgets" in " ".join(repr(result).split())


@pytest.mark.parametrize(("loss", "missing"), list(itertools.product(LOSSES, [0, 0.2])))
def test_the_table_against_a_search_of_the_simplex(loss, missing):
    x, y = sample(loss, rows=60, experts=3, missing=missing, seed=3)
    result, values = gpo.combine(x, y, **options(loss)), LOSSES[loss][0]
    a, b = np.meshgrid(*[np.linspace(1e-6, 1 - 1e-6, 150)] * 2)
    grid = np.stack([a, (1 - a) * b, (1 - a) * (1 - b)]).reshape(3, -1)
    best = values(np.nan_to_num(x) @ grid / (~np.isnan(x) @ grid), y[:, None]).mean(axis=0).min()
    table = result.table
    assert best * 0.997 < table.loc["best convex", "loss"] < best * 1.0002
    assert table.loc["mean", "loss"] == pytest.approx(values(np.nanmean(x, axis=1), y).mean())
    np.testing.assert_allclose(
        table["loss"].loc[[0, 1, 2]], np.nanmean(values(x, y[:, None]), axis=0)
    )
    assert result.regret("best") == pytest.approx(table["regret"].iloc[4:].max())
    assert result.regret("convex") == pytest.approx(table.loc["best convex", "regret"])


def test_each_series_has_weights_of_its_own():
    parts = {name: labelled(30 + k, seed=k, missing=0.1) for k, name in enumerate("ab_")}
    alone = {name: gpo.combine(x, y, delay=2) for name, (x, y) in parts.items()}
    long = pd.concat({k: x.assign(y=y) for k, (x, y) in parts.items()}, names=["shop"])
    long = long.sort_index(level="day")
    flat = long.reset_index("shop")
    results = [
        gpo.combine(long, "y", delay=2, by="shop"),
        gpo.combine(flat, "y", delay=2, by=["shop"]),
        gpo.combine(flat[list("abcd")], flat["y"], delay=2, by=flat["shop"].tolist()),
    ]
    expected = pd.concat({name: x.weights for name, x in alone.items()}).loc[long.index]
    for result in results:
        np.testing.assert_array_equal(result.weights, expected)
    for figure, against in itertools.product(["regret", "bound"], ["a", "best", "convex"]):
        total = sum(getattr(x, figure)(against) for x in alone.values())
        assert getattr(results[0], figure)(against) == pytest.approx(total)
    assert "3 series" in results[0].plot().axes[1].get_title("left")


def test_every_form_of_input_gives_the_same_forecast():
    x, y = labelled(missing=0.1)
    expected = gpo.combine(x, y).forecast
    assert expected.index.equals(x.index)
    shuffled = np.random.default_rng(0).permutation(40)
    for forecasts, outcomes in [
        (x, y.iloc[shuffled]),
        (x, y.to_frame()),
        (x.assign(y=y), "y"),
        (x.astype("Float64"), y.astype(object)),
        ({name: column.dropna() for name, column in x.items()}, y.to_dict()),
        ([row.dropna().to_dict() for _, row in x.iterrows()], y.tolist()),
        (pl.DataFrame(x.to_dict("list")), pl.Series(y.to_numpy())),
        (x.to_xarray().to_dataarray().T, y.to_xarray()),
        (x.set_axis(shuffled), y.to_numpy()),
        (x.set_axis(shuffled), y.set_axis(shuffled).sort_index()),
    ]:
        np.testing.assert_allclose(gpo.combine(forecasts, outcomes).forecast, expected, atol=1e-12)


def test_a_result_shares_no_memory_with_its_inputs_or_outputs():
    x, y = sample()
    expected, result = gpo.combine(x, y).table, gpo.combine(x, y)
    x[:], y[:] = 0, 0
    forecast, weights = result.forecast, result.weights
    forecast.iloc[:], weights.iloc[:] = 0.0, 0.0
    assert result.table.equals(expected)
    assert result.weights.sum(axis=1).gt(0.99).all()


X, Y = labelled()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loss": "square"}, "Did you mean 'squared'"),
        ({"loss": "pinball"}, "needs a level"),
        ({"loss": "pinball", "level": 90}, "between 0 and 1"),
        ({"level": 0.5}, "level is for the pinball"),
        ({"loss": "log"}, "takes probabilities"),
        ({"loss": "log", "forecasts": X * 0, "outcomes": Y > 0}, "every expert"),
        ({"loss": "percentage", "outcomes": Y.clip(0)}, "divides by it"),
        ({"delay": 0}, "at least 1"),
        ({"delay": 1.5}, "whole number"),
        ({"forgetting": 0}, "1 forgets nothing"),
        ({"forgetting": True}, "1 forgets nothing"),
        ({"method": "mlpoly"}, "Unknown method"),
        ({"forecasts": X.assign(b=np.inf)}, r"expert 'b' in row 0 \(2024-01-01"),
        ({"forecasts": X * 1e-60, "outcomes": Y * 1e-60}, "Change the units"),
        ({"forecasts": X.assign(b="1")}, "Column 'b'"),
        ({"forecasts": X.reset_index()}, "Column 'day'"),
        ({"forecasts": X.set_axis(list("abca"), axis=1)}, "called 'a'"),
        ({"forecasts": X.iloc[:, :0]}, "a row and an expert"),
        ({"forecasts": np.ones(40)}, "must be a table"),
        ({"forecasts": np.broadcast_to(1.0, (10**6, 10**3))}, "past the limit"),
        ({"forecasts": np.ma.masked_less(X.to_numpy(), 0)}, "masked"),
        ({"forecasts": X[::-1]}, "run backwards"),
        ({"forecasts": X[::-1].set_axis(X.index[::-1].astype(str)), "outcomes": Y.values}, "backw"),
        ({"forecasts": X.set_axis(X.index.to_period("W")), "outcomes": Y.values}, "same date"),
        ({"outcomes": Y.shift(1, "D")}, "cannot be matched"),
        ({"outcomes": Y.shift(3, "D")[1:]}, "cannot be matched"),
        ({"outcomes": Y.to_numpy()[1:]}, "39 outcomes"),
        ({"outcomes": "z"}, "no column 'z'"),
        ({"by": "shop"}, "does not name columns"),
        ({"by": [1, None] * 20}, "missing in row 1"),
        ({"by": np.ones(39)}, "39 entries"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gpo.combine(**{"forecasts": X, "outcomes": Y} | change)


@pytest.mark.parametrize(
    ("forecasts", "message"),
    [
        (X.assign(y=Y), "'y', are also one of the experts"),
        (X.assign(year=range(1980, 2020)), "'year' steps by 1"),
        (X.assign(year=range(2020, 1980, -1)), "'year' steps by 1"),
        (X.set_axis(pd.RangeIndex(2020, 1980, -1, name="year")), "fall from 2020 to 1981"),
        (X.assign(b=X["b"] * 1000), "forecasts of 'b'"),
    ],
)
def test_a_doubtful_table_warns_again_when_loaded(forecasts, message, tmp_path):
    with pytest.warns(gpo.ReliabilityWarning, match=message):
        gpo.combine(forecasts, Y.set_axis(forecasts.index)).save(tmp_path / "saved")
    with pytest.warns(gpo.ReliabilityWarning, match=message):
        gpo.load(tmp_path / "saved")


def test_a_trend_or_a_perfect_expert_is_no_cause_for_alarm():
    trend = np.arange(40.0)
    result = gpo.combine(X.add(trend, axis=0).assign(trend=trend, oracle=Y + trend), Y + trend)
    assert result.weights.iloc[-1].idxmax() == "oracle"


def test_experts_may_have_the_names_of_the_tables_own_rows():
    result, plain = gpo.combine(X.rename(columns={"a": "mean"}), Y), gpo.combine(X, Y)
    assert result.table.index[:4].tolist() == ["combined", "(mean)", "best convex", "median"]
    assert result.table.loc["mean", "loss"] == plain.table.loc["a", "loss"]
    assert result.regret("mean") == plain.regret("a") == plain.regret({"a": 1})
    assert result.regret("(mean)") == plain.regret("mean")
    with pytest.raises(ValueError, match="Did you mean 'mean'"):
        result.regret("maen")
    with pytest.raises(ValueError, match="sum to 1"):
        result.bound([1, 1, 0, 0])


def test_the_plot_names_few_of_many_experts_and_labels_stay_text():
    x, y = sample(rows=2500, experts=65)
    x[:, 0] = y
    result = gpo.combine(pd.DataFrame(x).rename(columns={0: "_$x^$<b>"}), y)
    figure = result.plot()
    figure.canvas.draw()
    labels = [text.get_text() for text in figure.axes[1].get_legend().get_texts()]
    assert (len(labels), labels[0], labels[-1]) == (9, "57 others", r"_\$x^\$<b>")
    assert "_$x^$&lt;b&gt;" in result._repr_html_()


@pytest.mark.parametrize("method", [None, HELLINGER])
def test_a_combination_comes_back_from_a_file(method, tmp_path):
    x, y = labelled(12, missing=0.1)
    result = gpo.combine(x, y, method, loss="pinball", level=0.3, delay=2, by=[0, 1] * 6)
    result.save(tmp_path / "before")
    copy = pickle.loads(pickle.dumps(result)) if method is None else result
    table = result.table
    result.save(tmp_path / "after")
    for loaded in (gpo.load(tmp_path / "before"), gpo.load(tmp_path / "after"), copy):
        pd.testing.assert_frame_equal(loaded.table, table)
        pd.testing.assert_frame_equal(loaded.weights, result.weights)
        assert repr(loaded) == repr(result)
    gpo.load(tmp_path / "before").plot()


def test_a_combination_of_version_2_opens():
    loaded = gpo.load(ROOT / "tests/fixtures/version2-combination.npz")
    fresh = gpo.combine(*labelled(12, missing=0.1), delay=2)
    pd.testing.assert_frame_equal(loaded.weights, fresh.weights)
    pd.testing.assert_frame_equal(loaded.table, fresh.table, rtol=1e-4)


def test_columns_that_are_no_forecasts_are_outvoted_or_else_their_harm_is_measured():
    rng = np.random.default_rng(0)
    y = 5000 + 800 * np.sin(np.arange(120) / 2)
    table = pd.DataFrame(y[:, None] + rng.normal(0, [100, 200, 400], (120, 3)), columns=[*"abc"])
    stray = {"error": y - table["a"], "heat": rng.normal(15, 5, 120)}
    with pytest.warns(gpo.ReliabilityWarning, match="of 'heat', 'error' are wild"):
        gpo.combine(table.assign(**stray), y)
    clean = gpo.combine(table[["a"]], y).forecast
    with pytest.warns(gpo.ReliabilityWarning, match="'error', 'heat' are far") as caught:
        spoiled = gpo.combine(table[["a"]].assign(**stray), y).forecast
    ratio = ((spoiled - y) ** 2).sum() / ((clean - y) ** 2).sum()
    assert f"{ratio:.1f} times" in str(caught[0].message)
    gpo.combine(table.assign(noisy=y + rng.normal(0, 1500, 120), level=5000.0), y)
