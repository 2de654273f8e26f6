"""`combine` on backtests and hubs' tables: accuracy against the median, time and memory.

    python -m benchmarks.published [FOLDER]

FOLDER holds `metrocast.parquet`, from github.com/reichlab/flu-metrocast, and `backtest.csv`, made
by statsforecast from series of the M3 competition. docs/combining.md describes both. Without it,
only simulated tables are used. The losses here are computed with pandas, apart from the library.
"""

import sys
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import gposterior as gpo
from benchmarks import measure
from benchmarks.combining import seconds

HUB_KEYS = ["location", "target", "reference_date", "target_end_date", "output_type_id"]
BACKTEST_KEYS = ["unique_id", "cutoff", "ds"]
LEVELS = [0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975]


def simulated_hub(places, weeks=27, teams=8, seed=0):
    """Each place has one wave. Teams differ in bias, noise and width, and skip some weeks."""
    rng = np.random.default_rng(seed)
    shape = (places, weeks, 4, teams, len(LEVELS))
    place, week, horizon, team, level = np.indices(shape).reshape(5, -1)
    peaks = rng.normal(10, 2, (places, 1))
    log_truth = rng.normal(1, 1, (places, 1)) - abs(np.arange(weeks + 4) - peaks) / 5
    log_truth += rng.normal(0, 0.1, log_truth.shape)
    shared = rng.normal(0, 0.1, shape[:2])[place, week]
    own = (rng.normal(size=shape[:4]) * rng.uniform(0.05, 0.3, teams))[place, week, horizon, team]
    width = rng.uniform(0.05, 0.3, teams)[team] * stats.norm.ppf(LEVELS)[level]
    error = (shared + own + width + rng.normal(0, 0.05, teams)[team]) * np.sqrt(1 + horizon)
    dates = pd.date_range("2024-11-02", periods=weeks + 4, freq="7D")
    table = pd.DataFrame(
        {
            "model_id": pd.Index([f"team {k}" for k in range(teams)])[team],
            "location": pd.Index([f"place {s}" for s in range(places)])[place],
            "target": "visits",
            "reference_date": dates[week],
            "target_end_date": dates[week + horizon],
            "output_type_id": np.array(LEVELS)[level],
            "value": np.exp(log_truth[place, week + horizon] + error),
            "observation": np.exp(log_truth[place, week + horizon]),
        }
    )
    return table[(rng.random((weeks, teams)) > 0.1)[week, team]]


def simulated_backtest(draw, series=30, windows=60, seed=0):
    """Six simple rules, at six horizons."""
    rng = np.random.default_rng(seed)
    rows = []
    for s in range(series):
        y = draw(rng, np.arange(66 + windows)) * rng.lognormal(0, 2)
        for cutoff in range(59, 59 + windows):
            past = y[: cutoff + 1]
            means = past.mean(), past[-6:].mean(), past[-12:].mean()
            for h in range(1, 7):
                drift = past[-1] + h * (past[-1] - past[0]) / cutoff
                rules = past[-1], drift, past[h - 13], *means
                rows.append((s, cutoff, cutoff + h, y[cutoff + h], *rules))
    return pd.DataFrame(rows, columns=[*BACKTEST_KEYS, "y", *"abcdef"])


def mixed_series(rng, t):
    season = rng.choice([0, 1, 3]) * np.sin(t * np.pi / 6)
    walk = rng.normal(0, rng.choice([0.1, 0.6]), len(t)).cumsum()
    return 50 + season + walk + rng.normal(size=len(t))


def pivoted_median(table):
    return table.pivot(index=HUB_KEYS, columns="model_id", values="value").median(axis=1)


def losses_by_series(table, forecast):
    """The mean pinball loss of a hub's table, or the root mean squared error of a backtest."""
    if "model_id" in table:
        error = forecast - table.groupby(HUB_KEYS)["observation"].first()
        level = error.index.get_level_values("output_type_id")
        return np.maximum((1 - level) * error, -level * error).groupby("location").mean()
    error = forecast - table.set_index(BACKTEST_KEYS)["y"]
    return np.sqrt((error**2).groupby("unique_id").mean())


def combined(table):
    return gpo.combine(table, "observation" if "model_id" in table else "y")


def median_of(table):
    if "model_id" in table:
        return pivoted_median(table)
    return table.set_index(BACKTEST_KEYS).drop(columns="y").median(axis=1)


def tables(folder):
    if folder:
        hub = pd.read_parquet(folder / "metrocast.parquet")
        yield "`metrocast.parquet`", hub
        yield "`backtest.csv`", pd.read_csv(folder / "backtest.csv")
        teams = sorted(hub["model_id"].unique())
        yield "metrocast, odd teams", hub[hub["model_id"].isin(teams[::2])]
        yield "metrocast, even teams", hub[hub["model_id"].isin(teams[1::2])]
    yield "a simulated hub", simulated_hub(30)
    yield "trends and seasons", simulated_backtest(mixed_series)
    yield "random walks", simulated_backtest(lambda rng, t: rng.standard_t(3, len(t)).cumsum())
    yield "sparse counts", simulated_backtest(lambda rng, t: rng.poisson(rng.random(), len(t)))


def with_copy_times(table, factor):
    """With one more expert, which is another's copy in other units."""
    if "model_id" not in table:
        return table.assign(copy=factor * table.iloc[:, -1])
    busiest = table[table["model_id"] == table["model_id"].mode()[0]]
    return pd.concat([table, busiest.assign(model_id="copy", value=factor * busiest["value"])])


def finite(ratios):
    """A series of zeros has no ratio."""
    return ratios[(ratios > 0) & np.isfinite(ratios)]


def harm_of_other_units(table, clean):
    """The worst ratio of losses, on the rows where two sound experts can outvote the third."""
    rows = clean.index
    if "model_id" in table:
        rows = rows[table.groupby(HUB_KEYS).size() >= 2]
    spoiled = (combined(with_copy_times(table, x)).forecast for x in (1000, 10, 0.1, 0.001))
    losses = losses_by_series(table, clean[rows])
    return max(stats.gmean(finite(losses_by_series(table, x[rows]) / losses)) for x in spoiled)


def accuracy(cases):
    names = "table", "loss over the median's", "p", "series that gain", "crossings"
    measure.header(*names, "with an expert in other units")
    for name, table in cases:
        result = combined(table)
        losses = losses_by_series(table, result.forecast)
        ratios = finite(losses / losses_by_series(table, median_of(table)))
        crossings = ""
        if "model_id" in table:
            crossings = (result.forecast.groupby(HUB_KEYS[:-1]).diff() < 0).sum()
        measure.row(
            name,
            f"{stats.gmean(ratios):.3f}",
            f"{result.table.loc['combined', 'p_value']:.2g}",
            f"{(ratios < 1).sum()} of {len(ratios)}",
            crossings,
            f"{harm_of_other_units(table, result.forecast) - 1:+.1%}",
        )


def peak_memory(table):
    tracemalloc.start()
    combined(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def speed(hub):
    measure.header("job", "seconds", "against", "ratio")
    ours = seconds(combined, hub)
    ratios = measure.spread(measure.ratios(ours, seconds(pivoted_median, hub)))
    measure.row(f"a hub of {len(hub):,} rows", f"{ours():.2f}", "pandas' pivot and median", ratios)
    small, large = simulated_hub(77), simulated_hub(770)
    ours = seconds(combined, large)
    ratios = measure.spread(measure.ratios(ours, seconds(combined, small), repeats=3))
    job = f"770 simulated places, {len(large):,} rows"
    measure.row(job, f"{ours():.2f}", "77 places", ratios)
    peak = peak_memory(large)
    job = f"their peak memory, {peak / 1e6:,.0f} MB"
    measure.row(job, "", "77 places", f"{peak / peak_memory(small):.1f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", gpo.ReliabilityWarning)
    measure.describe_machine()
    folder = Path(sys.argv[1]) if sys.argv[1:] else None
    accuracy(tables(folder))
    speed(pd.read_parquet(folder / "metrocast.parquet") if folder else simulated_hub(77))
