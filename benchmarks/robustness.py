"""The coverage of calibrated predictions.

python -m benchmarks.robustness
"""

import numpy as np

import gposterior as gpo
from tests import faults

OPTIONS = {"nodes": 1000, "progressbar": False}
"""A quarter of the usual budget, which halves the time and only adds noise."""


def coverage(data_sets=400):
    covered = np.zeros(2)
    for seed in range(data_sets):
        rng = np.random.default_rng(seed)
        model = faults.regression(*faults.geometric_counts(rng), "poisson")
        post, (x, y) = (
            gpo.posterior(model, random_seed=seed, **OPTIONS),
            faults.geometric_counts(rng, 25),
        )
        tables = [post.predict({"x": x}, calibrated=own, random_seed=seed) for own in (False, True)]
        covered += [np.mean((x["lower"] <= y) & (y <= x["upper"])) for x in tables]
    print("geometric counts, plain and calibrated:", covered / data_sets, flush=True)


if __name__ == "__main__":
    coverage()
