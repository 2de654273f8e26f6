"""`combine` against ML-Poly, the default of opera: accuracy, wild values, invariance and speed.

    python -m benchmarks.combining [FOLDER]

FOLDER holds French electricity loads and forecasts of them, as docs/combining.md describes:
`weekly.csv`, from opera-python by Riad Ladjel, and `daily.csv`, from opera by Pierre Gaillard and
Yannig Goude (copyright EDF R&D; the loads are RTE's). Without it, those cases are left out.
"""

import itertools
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import gposterior as gpo
from benchmarks import measure

DATA = Path(__file__).parents[1] / "examples/data"


def ml_poly(x, y, level=None, delay=1):
    """Gaillard, Stoltz and van Erven (2014). Under a delay, it plays its earlier state."""
    regrets, squares, largest = np.zeros(x.shape[1]), np.zeros(x.shape[1]), 0.0
    awake, x, states = ~np.isnan(x), np.nan_to_num(x), np.zeros((len(x) + delay, x.shape[1]))

    def forecast(state, t):
        weights = state * awake[t] if state @ awake[t] > 0 else awake[t]
        return weights @ x[t] / weights.sum()

    for t in range(len(x)):
        guess = forecast(states[t + delay - 1], t)
        slope = 2 * (guess - y[t]) if level is None else (y[t] < guess) - level
        regret = slope * (guess - x[t]) * awake[t]
        regrets += regret
        squares += regret**2
        largest = max(largest, (regret**2).max())
        states[t + delay] = np.maximum(regrets, 0) / (largest + squares) if largest else 0
    return np.array([forecast(states[t], t) for t in range(len(x))])


def lean_ml_poly(x, y):
    """The same for a full table and the squared loss, with nothing to slow it."""
    regrets, squares, largest = np.zeros(x.shape[1]), np.zeros(x.shape[1]), 1e-300
    combined = np.empty(len(x))
    for t, row in enumerate(x):
        weights = np.maximum(regrets, 0) / (largest + squares)
        total = weights.sum()
        combined[t] = guess = weights @ row / total if total else row.mean()
        regret = 2 * (guess - y[t]) * (guess - row)
        regrets += regret
        square = regret * regret
        squares += square
        largest = max(largest, square.max())
    return combined


def loads(folder):
    weekly, daily = (pd.read_csv(folder / f"{x}.csv", index_col=0) for x in ("weekly", "daily"))
    x, y = daily.drop(columns="load").to_numpy(float), daily["load"].to_numpy(float)
    return weekly.drop(columns="load").to_numpy(float), weekly["load"].to_numpy(float), x, y


def standard_cases(folder):
    if folder:
        weekly, outcomes, x, y = loads(folder)
        t, j = np.ogrid[: len(x), : x.shape[1]]
        missing = ((t + 3 * j) % 5 == 0) | (t < 100) & (j < 5)
        yield "weekly loads", weekly, outcomes, {}
        yield "daily loads", x, y, {}
        yield "daily, a fifth missing", np.where(missing, np.nan, x), y, {}
        yield "daily, delay 7", x, y, {"delay": 7}
        yield "daily, pinball at 0.05", x, y, {"level": 0.05}
        yield "daily, pinball at 0.95", x, y, {"level": 0.95}
    x = np.random.default_rng(0).normal(0, 3000, (2000, 3))
    x[:1000, 0] /= 3
    x[1000:, 1] /= 3
    yield "a switch", x, np.zeros(2000), {}
    wave = np.sin(2 * np.pi * np.arange(2000) / 14)
    yield "a wave, delay 7", np.tile([-1.0, 0, 1], (2000, 1)), wave, {"delay": 7}


def simple_rules(values, season):
    y = pd.Series(values, dtype=float)
    last = y.shift()
    rules = [last, y.shift(season), last.ewm(alpha=0.4).mean(), last.ewm(alpha=0.1).mean()]
    rules += [last.expanding().mean(), 2 * last - y.shift(2), last + y.diff().shift(season)]
    return np.column_stack(rules)[season + 1 :], y.to_numpy()[season + 1 :]


def further_cases():
    rng = np.random.default_rng(2024)
    nile, sunspots = (pd.read_csv(DATA / f"{x}.csv").iloc[:, 1] for x in ("nile", "sunspots"))
    yield "the Nile", *simple_rules(nile, 3), {}
    yield "sunspots", *simple_rules(sunspots, 11), {}
    yield "sunspots, pinball at 0.8", *simple_rules(sunspots, 11), {"level": 0.8}
    yield "sunspots, delay 3", *simple_rules(sunspots, 11), {"delay": 3}
    noise = rng.normal(0, 0.5, 1500)
    walk = rng.normal(size=1500).cumsum() + 4 * np.sin(np.arange(1500) * np.pi / 6)
    yield "a seasonal random walk", *simple_rules(walk, 12), {}
    x = rng.normal(rng.normal(size=30), rng.uniform(0.5, 3, 30), (1500, 30))
    yield "30 noisy experts", x, noise, {}
    yield "the same, 30% missing", np.where(rng.random(x.shape) < 0.3, np.nan, x), noise, {}
    yield "the same, and a good one", np.column_stack([x, rng.normal(0, 0.1, 1500)]), noise, {}
    yield "the same, and a wild one", np.column_stack([x, rng.normal(0, 100, 1500)]), noise, {}
    yield "heavy tails", rng.standard_t(2.5, (1500, 8)), rng.standard_t(3, 1500), {}
    drift = rng.normal(0, 0.1, (1500, 10)).cumsum(axis=0)
    yield "drifting biases", drift + rng.normal(size=drift.shape), noise, {}
    t = np.arange(600)
    model = 10 * np.sin(2 * np.pi * t / 7)
    for shift in (3, 13):
        y = pd.Series(model + 3 * shift * (t > 300) + rng.normal(0, 3, 600))
        x = np.column_stack([model, y.shift(), y.shift(7)])
        yield f"a shift of {shift} sd that the best expert misses", x, y.to_numpy(), {}
    x = rng.normal(0, [0.3, 3, 3, 3, 3], (1500, 5))
    x[:750, 0] = np.nan
    yield "a good expert joins", x, noise, {}


def score(forecast, y, level):
    error = forecast - y
    if level is None:
        return np.sqrt(np.mean(error**2))
    return np.mean(np.maximum((1 - level) * error, -level * error))


def combined(x, y, options):
    return gpo.combine(x, y, loss="pinball" if "level" in options else "squared", **options)


def unscreened(x, y, options):
    """The ensemble alone, with no forecast put to sleep."""
    with mock.patch("gposterior._forecasts.playing.screen"):
        return combined(x, y, options)


def accuracy(cases):
    names = "case", "mean of the experts", "ML-Poly", "`combine`", "ratio"
    measure.header(*names, "over no screening")
    ratios = []
    for name, x, y, options in cases:
        ours, alone = (f(x, y, options).forecast.to_numpy() for f in (combined, unscreened))
        forecasts = np.nanmean(x, axis=1), ml_poly(x, y, **options), ours, alone
        scores = [score(forecast, y, options.get("level")) for forecast in forecasts]
        ratios.append([scores[2] / scores[1], scores[2] / scores[3]])
        losses = (f"{x:#.4g}".rstrip(".") for x in scores[:3])
        measure.row(name, *losses, *(f"{x:.3f}" for x in ratios[-1]))
    means = np.exp(np.log(ratios).mean(axis=0))
    measure.row("geometric mean", "", "", "", *(f"{x:.3f}" for x in means))


def with_other_units(x, y, options, factor):
    """For a copy of each of three experts: the ratio of losses, and whether it warned."""
    clean = score(combined(x, y, options).forecast, y, options.get("level"))
    for k in range(3):
        spoiled = np.column_stack([x, factor * x[:, k]])
        result, has_warned = measure.warned(partial(combined, spoiled, y, options))
        yield score(result.forecast, y, options.get("level")) / clean, has_warned


def with_wild_cell(x, y, options, factor):
    """For each of ten rows with three forecasts: the same on the other rows, and its range."""
    rng = np.random.default_rng(0)
    clean = combined(x, y, options).forecast
    rows = np.flatnonzero((~np.isnan(x)).sum(axis=1) >= 3)
    for t in [*rows[:4], *rng.choice(rows, 6)]:
        k = rng.choice(np.flatnonzero(~np.isnan(x[t])))
        spoiled = x.copy()
        spoiled[t, k] *= factor
        result, has_warned = measure.warned(partial(combined, spoiled, y, options))
        others = [
            score(f.drop(t), np.delete(y, t), options.get("level"))
            for f in (result.forecast, clean)
        ]
        sound = np.delete(x[t], k)
        is_in_range = np.nanmin(sound) <= result.forecast[t] <= np.nanmax(sound)
        yield others[0] / others[1], has_warned, is_in_range


def wild_values(groups):
    names = "cases", "fault", "largest rise of the loss", "warned of"
    measure.header(*names, "its row stays in range")
    for group, cases in groups.items():
        for fault, trial in (("an expert", with_other_units), ("a cell", with_wild_cell)):
            for factor in (1000, 10, 0.001):
                trials = [found for _, *case in cases for found in trial(*case, factor)]
                if not trials:
                    continue
                ratios, *flags = np.array(trials).T
                counts = [f"{x.sum():.0f} of {len(x)}" for x in flags] + [""]
                measure.row(group, f"{fault} × {factor}", f"{ratios.max() - 1:.1%}", *counts[:2])


def lone_shift():
    """The rows until the combination has gone four fifths of the way."""
    measure.header("experts", "shift, in sds", "most rows to follow it, in 20 runs")
    for experts, shift in itertools.product((3, 10), (20, 1000)):
        waits = []
        for seed in range(20):
            rng = np.random.default_rng(seed)
            x = rng.normal(100, 1, (300, experts))
            y = rng.normal(100, 1, 300)
            x[200:, 0] += shift
            y[200:] += shift
            is_behind = gpo.combine(x, y).forecast[200:].to_numpy() < 100 + 0.8 * shift
            waits.append(np.append(is_behind, False).argmin())
        measure.row(experts, shift, max(waits))


def invariance(cases):
    by_units = by_outcomes = 0.0
    over = comparators = 0
    for _, x, y, options in cases:
        result, half = combined(x, y, options), len(y) // 2
        for scale in (1e-6, 1e-3, 0.37, 1e3, 1e6):
            change = combined(x * scale, y * scale, options).weights - result.weights
            by_units = max(by_units, change.abs().max(axis=None))
        other = combined(x, np.append(y[:half], -1 - y[half:]), options).forecast
        earlier = (other - result.forecast).iloc[: half + options.get("delay", 1)]
        by_outcomes = max(by_outcomes, earlier.abs().max())
        table = result.table.iloc[1:]
        over += len(table) - (table["regret"] <= table["bound"]).sum()
        comparators += len(table)
    measure.header("over all the cases", "measured")
    measure.row("largest change of a weight, in units from 10⁻⁶ to 10⁶", f"{by_units:.0e}")
    measure.row("largest change of a forecast, when later outcomes change", f"{by_outcomes:g}")
    measure.row("comparators whose regret is over its bound", f"{over} of {comparators}")


def seconds(function, *arguments, **options):
    def timed():
        start = time.process_time()
        function(*arguments, **options)
        return time.process_time() - start

    return timed


def speed():
    rng = np.random.default_rng(0)

    def table(rows, experts):
        x = rng.normal(rng.normal(size=experts), rng.uniform(0.5, 3, experts), (rows, experts))
        return x, rng.normal(size=rows)

    measure.header("job", "seconds", "against", "ratio of CPU times")
    x, y = table(10**5, 100)
    baseline = seconds(lean_ml_poly, x, y)
    for name, given in (("an array", x), ("a DataFrame", pd.DataFrame(x))):
        ours = seconds(gpo.combine, given, y)
        ratios = measure.spread(measure.ratios(ours, baseline))
        job = f"10⁵ rows of 100 experts, {name}"
        measure.row(job, f"{ours():.2f}", "ML-Poly in a NumPy loop", ratios)
    x, y = table(10**6, 10)
    for name, by in (("in turn", np.repeat), ("interleaved", np.tile)):
        ours = seconds(gpo.combine, x, y, by=by(np.arange(1000), 1000))
        ratios = measure.spread(measure.ratios(ours, seconds(gpo.combine, x, y)))
        job = f"1000 series of 1000 rows and 10 experts, {name}"
        measure.row(job, f"{ours():.2f}", "one series of 10⁶", ratios)


if __name__ == "__main__":
    warnings.simplefilter("ignore", gpo.ReliabilityWarning)
    measure.describe_machine()
    standard = list(standard_cases(Path(sys.argv[1]) if sys.argv[1:] else None))
    accuracy(standard)
    accuracy(further_cases())
    wild_values({"loads": standard[:-2], "the others": [*standard[-2:], *further_cases()]})
    lone_shift()
    invariance([*standard, *further_cases()])
    speed()
