"""How the cost of a comparison, and of a learner, grows with the rows.

python -m benchmarks.tall [rows | drift]
"""

import sys
from functools import partial

import numpy as np

import gposterior as gpo
from benchmarks.measure import (
    describe_machine,
    header,
    in_new_process,
    quiet_pymc,
    row,
    spread,
    timed,
)
from tests.problems import location


def regression(family, rounds, size=5):
    pm, rng = quiet_pymc(), np.random.default_rng(0)
    x = np.c_[np.ones(rounds), rng.standard_normal((rounds, size - 1))]
    truth = x @ rng.normal(0, 0.4, size)
    with pm.Model() as model:
        linear = x @ pm.Normal("beta", 0, 2.5, shape=size)
        if family == "poisson":
            pm.Poisson("y", pm.math.exp(linear), observed=rng.poisson(np.exp(truth)))
        elif family == "negative binomial":
            counts = rng.negative_binomial(5, 5 / (5 + np.exp(truth)))
            alpha = pm.Gamma("alpha", 2, 0.1)
            pm.NegativeBinomial("y", mu=pm.math.exp(linear), alpha=alpha, observed=counts)
        else:
            pm.Normal("y", linear, pm.HalfNormal("sigma", 2), observed=rng.normal(truth))
    return model


def comparison(make_model, **options):
    return timed(lambda: gpo.compare(make_model(), random_seed=0, **options).table)[1]


def one_size(rounds):
    comparison(partial(regression, "normal", 100))
    return comparison(partial(regression, "normal", rounds))


def rows():
    header("rows of a normal regression", "`compare`, seconds", "peak MB")
    for rounds in (10**3, 10**4, 10**5):
        row(f"{rounds:,}", *map(format, in_new_process(one_size, rounds), [".1f", ".0f"]))


def stream(rounds, seed):
    y = np.random.default_rng(seed).normal(np.linspace(0, 10, rounds))
    learner = gpo.Learner("bayes", location([0.0], 10), random_seed=seed)
    return timed(lambda: [learner.observe(x) for x in y.reshape(-1, 10)])[1]


def drift():
    header("rows of a stream whose mean drifts by 10 sd", "seconds")
    stream(100, 0)
    for rounds in (10**2, 10**3, 10**4):
        row(f"{rounds:,}", spread([stream(rounds, seed) for seed in range(2)]))


if __name__ == "__main__":
    describe_machine()
    for part in (rows, drift):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
