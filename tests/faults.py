"""Models with data that are right for them, or that have one fault planted in them.

Each function takes a random generator, and gives a model. One model serves every data set, so that
nothing is compiled twice.
"""

from functools import cache

import numpy as np
import pymc as pm

GROUPS = 30
GROUP = np.repeat(np.arange(GROUPS), 5)


@cache
def _regression(family, rows):
    with pm.Model() as model:
        x = pm.Data("x", np.zeros(rows))
        line = pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * x
        if family == "normal":
            pm.Normal(
                "y", line, pm.HalfNormal("sigma", 2), observed=pm.Data("seen", np.zeros(rows))
            )
        else:
            pm.Poisson("y", pm.math.exp(line), observed=pm.Data("seen", np.zeros(rows, int)))
    return model


def regression(x, y, family="normal"):
    model = _regression(family, len(x))
    pm.set_data({"x": x, "seen": y}, model)
    return model


@cache
def _intercepts(groups):
    with pm.Model() as model:
        effects = pm.Normal("effect", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 2), shape=groups)
        seen = pm.Data("seen", np.zeros(5 * groups))
        pm.Normal("y", effects[GROUP[: 5 * groups]], pm.HalfNormal("sigma", 2), observed=seen)
    return model


def hierarchy(rng, groups=20):
    """The mean of the groups is 1."""
    pm.set_data(
        {"seen": rng.normal(rng.normal(1, 0.8, groups).repeat(5), 1)}, model := _intercepts(groups)
    )
    return model


def heteroscedastic(rng):
    """The slope is ½."""
    x = rng.normal(size=300)
    return regression(x, rng.normal(1 + x / 2, 0.2 + abs(x)))


def clustered(rng):
    """The slope is ½, and rows with the same `GROUP` share a shock and most of their x."""
    x = rng.normal(rng.normal(size=GROUPS)[GROUP], 0.5)
    return regression(x, rng.normal(1 + x / 2 + rng.normal(size=GROUPS)[GROUP]))


def geometric_counts(rng, rows=400):
    x = rng.normal(size=rows)
    return x, rng.geometric(1 / (1 + np.exp(3 + x / 2))) - 1
