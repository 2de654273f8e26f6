"""The sandwich of a linear regression with flat priors, in closed form, and designs to try it on.

Also exact draws of such a regression as a bare trace, and PyMC models that take any data set.
"""

from functools import cache

import arviz as az
import numpy as np
import pymc as pm
import xarray as xr
from scipy import stats

ROWS = {
    "right, 25 rows": (25, 1, "normal", np.ones_like),
    "right, 30 rows, 10 predictors": (30, 10, "normal", np.ones_like),
    "uneven, 25 rows": (25, 1, "normal", lambda x: 0.3 + abs(x)),
    "uneven, 50 rows, 9 predictors": (50, 9, "normal", lambda x: 0.3 + abs(x)),
    "uneven, 100 rows, skewed predictor": (100, 1, "lognormal", lambda x: 0.2 + x),
}
"""Rows, predictors, the first one's distribution, and the noise's sd as a function of it."""
CLUSTERS = {
    "20 clusters, 4 covariates": ([10] * 20, 10, 4),
    "20 unequal clusters, 4 treated": (range(2, 22), 4, 0),
    "12 unequal clusters, 4 treated": ([3, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 40], 4, 0),
}
"""The clusters' sizes, how many are treated, and their further covariates."""
NAMES = [*ROWS, "20 pairs", *CLUSTERS]


def moves(x, y, units=None):
    """Units by coefficients: first-order moves, leave-out moves, and shares of the variance."""
    units = np.arange(len(y)) if units is None else units
    lift = np.linalg.pinv(x)
    residuals = y - x @ lift @ y
    parts = []
    for unit in np.unique(units):
        rows = units == unit
        own = lift[:, rows]
        spare = np.linalg.pinv(np.eye(rows.sum()) - x[rows] @ own, rcond=1e-8, hermitian=True)
        parts.append([own @ residuals[rows], own @ spare @ residuals[rows], (own**2).sum(axis=1)])
    first, left_out, variance = np.moveaxis(parts, 1, 0)
    return first, left_out, variance / variance.sum(axis=0)


def sandwich(x, y, units=None, prob=0.95):
    """The coefficients' robust sds, degrees of freedom, and half the widths of their intervals."""
    first, left_out, shares = moves(x, y, units)
    sd = np.sqrt(np.maximum(first * left_out, first**2).sum(axis=0))
    df = np.maximum(1 / (shares**2).sum(axis=0) - 1, 1)
    return sd, df, stats.t.ppf((1 + prob) / 2, df) * sd


def design(name, rng):
    """x, y and the clusters. The coefficient to cover is the second, and it is 0."""
    if name in CLUSTERS:
        sizes, treated, covariates = CLUSTERS[name]
        units = np.repeat(np.arange(len(sizes)), sizes)
        is_treated = rng.permutation(len(sizes)) < treated
        columns = np.c_[is_treated, rng.normal(size=(len(sizes), covariates))]
        y = 0.7 * rng.normal(size=len(sizes))[units] + rng.normal(size=len(units))
        return np.c_[np.ones(len(y)), columns[units]], y, units
    if name == "20 pairs":
        x = np.c_[np.ones(40), np.arange(40) % 2, np.eye(20)[np.arange(40) // 2, 1:]]
        return x, rng.normal(size=40), None
    n, p, predictor, noise = ROWS[name]
    x = np.c_[np.ones(n), getattr(rng, predictor)(size=n), rng.normal(size=(n, p - 1))]
    return x, rng.normal(size=n) * noise(x[:, 1]), None


def autoregression(rng, size, correlation):
    """A stationary series with unit variance."""
    series = rng.normal(size=size)
    for t in range(1, size):
        series[t] = correlation * series[t - 1] + np.sqrt(1 - correlation**2) * series[t]
    return series


@cache
def _regression(shape, family):
    with pm.Model() as model:
        scale = 100 if family == "normal" else 10
        line = pm.Data("x", np.zeros(shape)) @ pm.Normal("beta", 0, scale, shape=shape[1])
        seen = pm.Data("seen", np.zeros(shape[0], float if family == "normal" else int))
        if family == "normal":
            pm.Normal("y", line, pm.HalfNormal("sigma", 20), observed=seen)
        elif family == "logistic":
            pm.Bernoulli("y", logit_p=line, observed=seen)
        else:
            pm.Poisson("y", pm.math.exp(line), observed=seen)
    return model


def regression(x, y, family="normal"):
    """With priors too wide to matter. One model serves every data set of a shape."""
    model = _regression(x.shape, family)
    pm.set_data({"x": x, "seen": y}, model)
    return model


def container(**groups):
    """The installed ArviZ's, from each group's arrays with 4 chains end to end."""

    def dataset(arrays, is_drawn):
        variables = {}
        for name, x in arrays.items():
            dims = [f"{name}_dim_{k}" for k in range(x.ndim - is_drawn)]
            shaped = x.reshape(4, -1, *x.shape[1:]) if is_drawn else x
            variables[name] = (["chain", "draw", *dims] if is_drawn else dims, shaped)
        return xr.Dataset(variables)

    datasets = {name: dataset(x, not name.endswith("_data")) for name, x in groups.items()}
    if az.__version__.startswith("0."):
        return az.InferenceData(**datasets)
    return xr.DataTree.from_dict(datasets)


def exact_groups(x, y, rng, draws=4000):
    """The groups of a trace of independent draws, under flat priors on beta and log sigma."""
    lift = np.linalg.pinv(x)
    squares = np.sum((y - x @ lift @ y) ** 2)
    sigma = np.sqrt(squares / rng.chisquare(len(y) - x.shape[1], draws))[:, None]
    root = np.linalg.cholesky(lift @ lift.T)
    beta = lift @ y + sigma * rng.normal(size=(draws, x.shape[1])) @ root.T
    return {
        "posterior": {"beta": beta, "sigma": sigma[:, 0]},
        "log_likelihood": {"y": stats.norm.logpdf(y, beta @ x.T, sigma)},
    }


def exact_trace(x, y, rng, draws=4000):
    return container(**exact_groups(x, y, rng, draws))
