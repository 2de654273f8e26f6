"""Regressions for `nested` and `subsets`, and some on which their search must be in doubt."""

import numpy as np
import pymc as pm

import gposterior as gpo


def simulated(rows, terms, effects, seed=0, correlation=0.4):
    rng = np.random.default_rng(seed)
    own, shared = rng.normal(size=(rows, terms)), rng.normal(size=(rows, 1))
    x = np.sqrt(1 - correlation) * own + np.sqrt(correlation) * shared
    return x, x[:, : len(effects)] @ effects + rng.normal(size=rows)


def linear(x, y, scale=1.0):
    """The model of `subsets.py`."""
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, scale, shape=x.shape[1])
        mean = pm.Normal("a", 0, scale) + pm.Data("x", x) @ beta
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=pm.Data("outcome", y))
    return model


def two_modes(terms):
    """The intercept is a square, whose root has two modes, of unequal weight."""
    x, y = simulated(40, terms, [0.5])
    with pm.Model() as model:
        mean = pm.Normal("root", 0.2, 2) ** 2 + x @ pm.Normal("beta", shape=terms)
        pm.Normal("y", mean, 1, observed=y + 4)
    return gpo.subsets(model, "beta"), x, y + 4


def rival_explanations():
    """Either of two sets of six terms adds up to the signal, and no class between them does.

    The other terms do nothing, and make the classes too many to be all fitted.
    """
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(200, 1))
    sets = [rng.normal(size=(200, 6)) for _ in range(2)]
    x = np.hstack([x - x.mean(axis=1, keepdims=True) + signal / 6 for x in sets])
    y = signal[:, 0] + rng.normal(0, 0.1, 200)
    with pm.Model() as model:
        pm.Normal("y", np.hstack([x, 0 * x]) @ pm.Normal("beta", shape=24), 0.1, observed=y)
    return gpo.subsets(model, "beta")


def exact_fits():
    """Many classes can all but fit every row, so their posteriors are funnels."""
    x, y = simulated(10, 13, [1.0])
    return gpo.subsets(linear(x, y), "beta")
