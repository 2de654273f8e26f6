"""What a trace saves, and that it changes no answer.

python -m benchmarks.traces [MODEL ...]

Times are CPU seconds once the model is compiled. The two sides take turns, so that drift cancels.
"""

import sys
import time

import numpy as np
import pandas as pd

import gposterior as gpo
from benchmarks.measure import describe_machine, header, quiet_pymc, row, spread

pm = quiet_pymc()
SEEDS = range(9)


def regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    mean = pm.Normal("a", 0, 5) + x @ pm.Normal("b", 0, 5, shape=3)
    pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=rng.normal(x @ [1, 0, -2]))


def schools():
    effects = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=8)
    errors = [15, 10, 16, 11, 9, 11, 10, 18]
    pm.Normal("y", effects, errors, observed=[28.0, 8, -3, 7, -1, 1, 18, 12])


def radon():
    homes = pd.read_csv("examples/data/radon.csv")
    intercept = pm.Normal("level", 0, 10) + pm.HalfNormal("spread") * pm.Normal("z", shape=85)
    mean = intercept[homes["county"].to_numpy() - 1]
    mean += pm.Normal("uranium", 0, 10) * homes["log_uranium"].to_numpy()
    mean += pm.Normal("floor", 0, 10) * homes["floor"].to_numpy()
    pm.Normal("log_radon", mean, pm.HalfNormal("sigma"), observed=homes["log_radon"])


def mixture():
    y = np.random.default_rng(0).normal(np.where(np.arange(100) < 45, -3, 3))
    means = pm.Normal("mu", 0, 5, shape=2, initval=[3, -3])
    pm.NormalMixture("y", [0.5, 0.5], means, 1, observed=y)


MODELS = {x.__name__: x for x in (regression, schools, radon, mixture)}


def fitted(model, nodes, seed):
    """The CPU seconds, and the log evidence."""
    start = time.process_time()
    post = gpo.posterior(model, nodes=nodes, random_seed=seed)
    return time.process_time() - start, post.log_evidence


def compare(name):
    with pm.Model() as model:
        MODELS[name]()
        trace = pm.sample(500, chains=2, cores=1, random_seed=1, progressbar=False)
    fitted(model, trace, 0)
    results = [[fitted(model, nodes, seed) for nodes in (None, trace)] for seed in SEEDS]
    seconds, evidences = np.transpose(results)
    found = [f"{x.mean():.2f} ± {x.std(ddof=1):.2f}" for x in evidences]
    row(name, *map(spread, seconds), spread(seconds[1] / seconds[0]), *found)


if __name__ == "__main__":
    describe_machine()
    header("model", "without", "with a trace", "ratio", "log evidence without", "with a trace")
    for name in sys.argv[1:] or MODELS:
        compare(name)
