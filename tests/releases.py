"""One file of every kind, as a release saves it, with the numbers that it must show when it opens.

`python tests/releases.py FOLDER` writes them. A release's folder in `fixtures` is named for its
commit, and is never rewritten.
"""

import sys
import warnings
from pathlib import Path

import bambi as bmb
import numpy as np
import pandas as pd
from problems import location

import gposterior as gpo

RNG = np.random.default_rng(0)
Y = RNG.normal(1, 1, 12)
TABLE = pd.DataFrame(RNG.random((20, 3)), pd.date_range("2020", periods=20), list("abc"))
DATA = pd.DataFrame({"x": RNG.normal(size=48), "g": np.resize(list("pqr"), 48), "n": 9})
DATA["y"] = 1 + DATA["x"] + RNG.normal(size=48)
DATA["k"] = RNG.binomial(9, 1 / (1 + np.exp(-DATA["x"])))
SMALL = {"nodes": 100, "random_seed": 0}
LEARNED = 3
"""The rows that a learner has seen."""
FORMULAS = {
    "slopes": ("y ~ x + (1 + x | g)", "gaussian"),
    "trials": ("p(k, n) ~ x", "binomial"),
    "truncated": ("truncated(y, -9, 9) ~ x", "gaussian"),
    "weighted": ("weighted(k, n) ~ x", "poisson"),
}


def bambi_model(name):
    formula, family = FORMULAS[name]
    return bmb.Model(formula, DATA, family=family)


def classes():
    return {"wide": location(Y[:3]), "table": TABLE[:3]}


def results():
    yield "nodes", gpo.Nodes.adapt(location(Y), random_seed=0, budget=100)
    yield "posterior", gpo.posterior(location(Y), "abnormal", **SMALL)
    yield "bambi", gpo.posterior(bambi_model("slopes"), **SMALL)
    yield "run", gpo.run(TABLE, "squint")
    yield "comparison", gpo.compare(TABLE)
    yield "calibration", gpo.calibrate(TABLE)
    yield "selection", gpo.select(classes(), **SMALL)
    yield "terms", gpo.select(gpo.subsets(bambi_model("trials")), **SMALL)
    yield "report", gpo.report(location(Y), **SMALL)
    yield "combination", gpo.combine(TABLE[["a", "b"]], TABLE["c"])
    combiner = gpo.Combiner(["a", "b"])
    for day, row in TABLE.iterrows():
        combiner.predict(row[["a", "b"]], day)
        combiner.update(row["c"], day)
    yield "combiner", combiner
    learner = gpo.Learner("abnormal", list("abc"))
    learner.update(TABLE)
    yield "learner", learner
    for name in FORMULAS:
        learner = gpo.Learner("bayes", bambi_model(name), random_seed=0)
        learner.observe(DATA[:LEARNED])
        yield f"learner-{name}", learner


def figures(result):
    """The numbers of all its tables, by name."""
    result = result.posterior if isinstance(result, gpo.Learner) else result
    found = {x: getattr(result, x, None) for x in ("table", "history", "weights", "log_mass")}
    if isinstance(result, gpo.Combination):  # The rows and columns that every release has
        rows = ["combined", "mean", "best convex", *result.weights.columns]
        found["table"] = result.table.loc[rows, :"realised"]
    if hasattr(result, "summary"):
        found["summary"] = result.summary()
    return {
        name: pd.DataFrame(x).select_dtypes("number").to_numpy(float)[:200]
        for name, x in found.items()
        if x is not None
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    folder.mkdir()
    expected = {}
    for name, result in results():
        result.save(folder / f"{name}.npz")
        expected |= {f"{name} {table}": x for table, x in figures(result).items()}
    np.savez_compressed(folder / "expected.npz", **expected)
