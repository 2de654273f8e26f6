"""Regressions on 200 rows with one fault each, and right ones of six families and any size.

A fault is just large enough for the true model to gain 15 to 25 nats of evidence. That gain is the
log-likelihood at the true parameters, less the greatest that the fitted model has, less 2 nats for
each further parameter. One PyMC model serves every data set of a family and size.
"""

from functools import cache

import numpy as np
import pymc as pm
from scipy import optimize, special, stats

ROWS = 200
FAMILIES = ["normal", "logistic", "Poisson", "negative binomial", "censored", "hierarchy"]
CEILING = 1.8


@cache
def _model(family, rows):
    is_whole = family in FAMILIES[1:4]
    with pm.Model() as model:
        x, z = (pm.Data(name, np.zeros(rows)) for name in "xz")
        label = pm.Data("label", np.arange(rows) % (rows // 10))
        seen = pm.Data("seen", np.zeros(rows, int if is_whole else float))
        line = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 3) * x + pm.Normal("c", 0, 3) * z
        if family == "hierarchy":
            line += pm.Normal("effect", 0, pm.HalfNormal("tau", 2), shape=rows // 10)[label]
        if family == "logistic":
            pm.Bernoulli("y", logit_p=line, observed=seen)
        elif family == "Poisson":
            pm.Poisson("y", pm.math.exp(line), observed=seen)
        elif family == "negative binomial":
            size = pm.HalfNormal("alpha", 10)
            pm.NegativeBinomial("y", mu=pm.math.exp(line), alpha=size, observed=seen)
        elif family == "censored":
            base = pm.Normal.dist(line, pm.HalfNormal("sigma", 3))
            pm.Censored("y", base, None, CEILING, observed=seen)
        else:
            pm.Normal("y", line, pm.HalfNormal("sigma", 3), observed=seen)
    return model


def model_of(family, x, z, label, y):
    model = _model(family, len(y))
    pm.set_data({"x": x, "z": z, "label": label, "seen": y}, model)
    return model


def _predictors(rng, rows):
    x, z = rng.normal(size=(2, rows))
    return x, z, rng.permutation(np.arange(rows) % (rows // 10))


def right(family, rows, rng):
    x, z, label = _predictors(rng, rows)
    line = 1 + x / 2
    draw = {
        "normal": lambda: rng.normal(line),
        "logistic": lambda: rng.binomial(1, special.expit(line - 1)),
        "Poisson": lambda: rng.poisson(np.exp(line)),
        "negative binomial": lambda: rng.negative_binomial(2, 2 / (2 + np.exp(line))),
        "censored": lambda: np.minimum(rng.normal(line), CEILING),
        "hierarchy": lambda: rng.normal(line + rng.normal(0, 0.8, rows // 10)[label]),
    }
    return model_of(family, x, z, label, draw[family]())


# Each fault takes the line, x, the labels and a size between 0 and 1. It gives the outcomes, their
# true log-likelihood and the number of further parameters.


def _drawn(distribution, rng, further=1):
    y = distribution.rvs(ROWS, random_state=rng)
    log_density = getattr(distribution, "logpmf", None) or distribution.logpdf
    return y, log_density(y).sum(), further


def _curve(line, x, label, size, rng):
    return _drawn(stats.norm(line + size * x**2), rng)


def _wave(line, x, label, size, rng):
    return _drawn(stats.norm(line + 2 * size * np.sin(2 * x)), rng, 3)


def _logistic_curve(line, x, label, size, rng):
    return _drawn(stats.bernoulli(special.expit(line - 2 + 2 * size * x**2)), rng)


def _spread(line, x, label, size, rng):
    return _drawn(stats.norm(line, np.exp(0.6 * size * x)), rng)


def _dispersion(line, x, label, size, rng):
    return _drawn(stats.nbinom(2 / size, 1 / (1 + np.exp(line) * size / 2)), rng)


def _zeros(line, x, label, size, rng):
    share, counts = 0.3 * size, stats.poisson(np.exp(line))
    y = counts.rvs(random_state=rng) * (rng.random(ROWS) > share)
    return y, np.log((1 - share) * counts.pmf(y) + share * (y == 0)).sum(), 1


def _tails(line, x, label, size, rng):
    return _drawn(stats.t(2 + 4 * size, line), rng)


def _skew(line, x, label, size, rng):
    return _drawn(stats.skewnorm(3 + 10 * size, line), rng)


def _outliers(line, x, label, size, rng):
    shift = 4 + 4 * size
    y = rng.normal(line + shift * (rng.permutation(ROWS) < 4))
    return (
        y,
        np.log(0.98 * stats.norm.pdf(y, line) + 0.02 * stats.norm.pdf(y, line + shift)).sum(),
        2,
    )


def _series(line, x, label, size, rng):
    correlation = 0.7 * size
    covariance = correlation ** abs(np.subtract.outer(np.arange(ROWS), np.arange(ROWS)))
    y = line + np.linalg.cholesky(covariance) @ rng.normal(size=ROWS)
    return y, stats.multivariate_normal(line, covariance).logpdf(y), 1


def _shared(line, x, label, size, rng):
    covariance = np.eye(ROWS) + size * np.equal.outer(label, label)
    y = rng.normal(line + rng.normal(0, size**0.5, ROWS // 10)[label])
    return y, stats.multivariate_normal(line, covariance).logpdf(y), 1


FAULTS = {
    "a square": ("curvature", "normal", _curve),
    "a wave": ("curvature", "normal", _wave),
    "a square, logistic": ("curvature", "logistic", _logistic_curve),
    "growing scatter": ("spread", "normal", _spread),
    "negative binomial counts": ("dispersion", "Poisson", _dispersion),
    "extra zeros": ("zeros", "Poisson", _zeros),
    "heavy tails": ("shape", "normal", _tails),
    "skew": ("shape", "normal", _skew),
    "four gross rows": ("outliers", "normal", _outliers),
    "AR(1) errors": ("autocorrelation", "normal", _series),
    "20 groups": ("groups", "normal", _shared),
}
"""The kind that should be found, the family that is fitted, and the fault."""


def _greatest_log_likelihood(family, design, y):
    if family == "normal":
        errors = y - design @ np.linalg.lstsq(design, y)[0]
        return stats.norm.logpdf(errors, 0, errors.std()).sum()

    def loss(coefficients):
        line = design @ coefficients
        if family == "Poisson":
            return -stats.poisson.logpmf(y, np.exp(line)).sum()
        return np.sum(np.logaddexp(0, line) - y * line)

    return -optimize.minimize(loss, np.zeros(3)).fun


def faulty(name, rng):
    _, family, fault = FAULTS[name]
    while True:
        x, z, label = _predictors(rng, ROWS)
        y, log_likelihood, further = fault(1 + x / 2, x, label, rng.uniform(0.05, 1), rng)
        fitted = _greatest_log_likelihood(family, np.c_[np.ones(ROWS), x, z], y)
        if 15 < log_likelihood - fitted - 2 * further < 25:
            return model_of(family, x, z, label, y)
