"""The order of an autoregression on the sunspots, against exact evidences."""

import numpy as np
from scipy.special import softmax

import gposterior as gpo
from benchmarks.measure import describe_machine, header, quiet_pymc, row, timed
from tests.problems import regression_evidence, sunspot_class, sunspot_lags


def sunspot_model(order):
    pm, (lags, targets) = quiet_pymc(), sunspot_lags(order)
    with pm.Model() as model:
        mean = lags @ pm.Normal("beta", 0, 0.5, shape=order)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=targets)
    return model


if __name__ == "__main__":
    describe_machine()
    orders = np.arange(1, 21)
    exact = np.array([regression_evidence(*sunspot_lags(m)) for m in orders])
    shares = softmax(exact - 2 * np.log(orders))
    header(
        "classes", "visited", "worst probability", "worst log evidence", "seconds", "for `table`"
    )
    for name, family in (("`Problem`s", sunspot_class), ("PyMC models", sunspot_model)):
        selection, seconds = timed(lambda x=family: gpo.select(x, random_seed=0))
        table, more = timed(lambda x=selection: x.table)
        misses = table[["probability", "log_evidence"]] - np.c_[shares, exact][: len(table)]
        row(
            name,
            len(table),
            *misses.abs().max().map("{:.3f}".format),
            f"{seconds:.0f}",
            f"{more:.0f}",
        )
