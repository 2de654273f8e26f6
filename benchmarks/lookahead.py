"""The stopping rule of an endless family, on monthly series whose lag lies past a series of poor
orders. Each class is a table that holds its exact evidence, so only the rule can be wrong."""

from unittest import mock

import numpy as np
from scipy import linalg, special, stats

import gposterior as gpo
from benchmarks.measure import describe_machine, header, quiet_pymc, ratios, row, spread, timed
from gposterior._selection.lookahead import Lookahead

ORDERS = 60
SERIES = 100
AGREEMENT = 0.05
"""In total variation."""


def lagged(lag, coefficient, months, seed):
    """The series, and then its lags."""
    y = np.random.default_rng(seed).normal(size=months + 200)
    for t in range(lag, len(y)):
        y[t] += coefficient * y[t - lag]
    return np.column_stack([y[200 - k : len(y) - k] for k in range(ORDERS + 1)])


def log_evidences(rows):
    """Of orders 1, 2, …, with unit noise and coefficients that are N(0, 0.5²)."""
    y, x = rows[:, 0], rows[:, 1:] / 2
    factor = np.linalg.cholesky(np.eye(ORDERS) + x.T @ x)
    white = linalg.solve_triangular(factor, x.T @ y, lower=True)
    return stats.norm.logpdf(y).sum() + np.cumsum(white**2 / 2 - np.log(factor.diagonal()))


def without_probes():
    return mock.patch.object(Lookahead, "promising_class", lambda *_: None)


def replay(evidences):
    """Whether the selection agrees with the posterior over all the orders, and its classes."""
    exact = special.softmax(evidences - 2 * np.log(np.arange(1, ORDERS + 1)))
    found = gpo.select(lambda m: [[-evidences[m - 1]]] if m <= ORDERS else None).probabilities
    return 1 - np.minimum(found, exact[: len(found)]).sum() < AGREEMENT, len(found)


def problems(rows):
    def loss(c, r):
        return (r[:, :1] - r[:, 1 : 1 + c.shape[1]] @ c.T) ** 2 / 2

    return lambda m: gpo.Problem(stats.norm(np.zeros(m), 0.5), loss, rows)


def pymc_models(rows):
    pm = quiet_pymc()

    def order(m):
        with pm.Model() as model:
            mean = rows[:, 1 : 1 + m] @ pm.Normal("c", 0, 0.5, shape=m)
            pm.Normal("y", mean, 1, observed=rows[:, 0])
        return model

    return order


def slowdown(family):
    def with_probes():
        return timed(lambda: gpo.select(family, random_seed=0, progressbar=False))[1]

    return ratios(with_probes, without_probes()(with_probes), repeats=3)


if __name__ == "__main__":
    describe_machine()
    header("lag", "coefficient", "months", "agree", "with no probes", "classes", "with no probes")
    for case in [(12, 0.7, 240), (12, 0.4, 240), (24, 0.7, 240), (1, 0.5, 240), (1, 0.5, 40)]:
        all_evidences = [log_evidences(lagged(*case, seed)) for seed in range(SERIES)]
        agree, classes = np.sum([replay(x) for x in all_evidences], axis=0)
        with without_probes():
            agreed, fewer = np.sum([replay(x) for x in all_evidences], axis=0)
        row(*case, agree, agreed, f"{classes / SERIES:.1f}", f"{fewer / SERIES:.1f}")
    header("order 1 is right, in", "time over that with no probes")
    for name, family in (("`Problem`s", problems), ("PyMC models", pymc_models)):
        row(name, spread(slowdown(family(lagged(1, 0.5, 240, 0)))))
