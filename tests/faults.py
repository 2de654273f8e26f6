"""Models with data that are right for them, or that have one fault planted in them.

Each function takes a random generator, and gives a model. One model serves every data set, so that
nothing is compiled twice.
"""

from functools import cache

import numpy as np
import pymc as pm

ROWS, GROUPS = 120, 30
GROUP = np.repeat(np.arange(GROUPS), 5)


@cache
def _regression(family, rows, prior_sd):
    with pm.Model() as model:
        x = pm.Data("x", np.zeros(rows))
        line = pm.Normal("a", 0, 2) + pm.Normal("b", 0, prior_sd) * x
        if family == "normal":
            pm.Normal(
                "y", line, pm.HalfNormal("sigma", 2), observed=pm.Data("seen", np.zeros(rows))
            )
        else:
            pm.Poisson("y", pm.math.exp(line), observed=pm.Data("seen", np.zeros(rows, int)))
    return model


def regression(x, y, family="normal", prior_sd=2):
    model = _regression(family, len(x), prior_sd)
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


def linear(rng, prior_sd=2):
    x = rng.normal(size=ROWS)
    return regression(x, rng.normal(1 + x / 2), prior_sd=prior_sd)


def poisson(rng):
    x = rng.normal(size=ROWS)
    return regression(x, rng.poisson(np.exp(1 + x / 2)), "poisson")


def outliers(rng):
    x = rng.normal(size=ROWS)
    y = rng.normal(1 + x / 2)
    y[rng.choice(ROWS, 4, replace=False)] += 10
    return regression(x, y)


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


def overdispersed(rng):
    x = rng.normal(size=ROWS)
    return regression(x, rng.geometric(1 / (1 + np.exp(1.5 + x / 2))) - 1, "poisson")


def tight_prior(rng):
    return linear(rng, prior_sd=0.1)


def level_shift(rng):
    x = rng.normal(size=ROWS)
    return regression(x, rng.normal(1 + x / 2 + 1.5 * (np.arange(ROWS) >= ROWS / 2)))


RIGHT = [linear, poisson, hierarchy]
PLANTED = {
    "outliers": outliers,
    "intervals": overdispersed,
    "prediction": overdispersed,
    "prior": tight_prior,
    "drift": level_shift,
}
