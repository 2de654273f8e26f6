"""The order of an autoregression on the sunspots. Name `endless` or `nested` to run only that."""

import sys

import numpy as np
from scipy.special import softmax

import gposterior as gpo
from benchmarks.measure import describe_machine, header, quiet_pymc, row, timed
from tests.problems import regression_evidence, sunspot_class, sunspot_lags


def sunspot_model(order):
    pm, (lags, targets) = quiet_pymc(), sunspot_lags(20)
    with pm.Model() as model:
        mean = lags[:, :order] @ pm.Normal("beta", 0, 0.5, shape=order) if order else 0
        pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=targets)
    return model


def nested_beside_listed():
    """Other methods on orders 0 to 20: as one model's terms, and as classes built one by one."""
    header("method", "worst difference", "in errors", "regret over bound", "seconds", "one by one")
    for method in ("abnormal", "hedge"):
        options = {"method": method, "loss_range": (-0.5, 8), "nodes": 1000, "random_seed": 0}
        families = [gpo.nested(sunspot_model(20), "beta"), {k: sunspot_model(k) for k in range(21)}]
        (ours, seconds), (theirs, longer) = (
            timed(lambda x=x, options=options: gpo.select(x, **options).table) for x in families
        )
        differences = abs(ours["probability"] - theirs["probability"])
        errors = np.hypot(ours["mcse"], theirs["mcse"])
        row(
            method,
            f"{differences.max():.3f}",
            f"{(differences / errors)[theirs['probability'] > 1e-3].max():.1f}",
            f"{(ours['regret'] / ours['bound']).max(skipna=False):.2f}",
            f"{seconds:.0f}",
            f"{longer:.0f}",
        )


def endless():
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


if __name__ == "__main__":
    describe_machine()
    for name, part in (("endless", endless), ("nested", nested_beside_listed)):
        if name in sys.argv or len(sys.argv) == 1:
            part()
