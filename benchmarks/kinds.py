"""Simulated models of the kinds that are hardest on the sampler."""

import numpy as np
from scipy import special

import gposterior as gpo
from benchmarks.measure import quiet_pymc

COMPONENTS = {
    "mu": np.array([-4.0, 0, 3, 8]),
    "sigma": np.array([1, 0.6, 1, 1.5]),
    "w": np.array([0.4, 0.3, 0.2, 0.1]),
}
"""Of `mixture`. A reference run must start here, or its chains stick."""


def poll(rows=10_000):
    """78 parameters: a logistic regression with three crossed factors."""
    pm, rng = quiet_pymc(), np.random.default_rng(0)
    levels = {"age": 6, "cell": 16, "state": 50}
    labels = {factor: rng.integers(count, size=rows) for factor, count in levels.items()}
    x = np.c_[np.ones(rows), rng.random(rows) < 0.5, rng.normal(size=rows)]
    shifts = [rng.normal(0, 0.3, count)[labels[factor]] for factor, count in levels.items()]
    votes = rng.random(rows) < special.expit(x @ [0.2, -0.4, 0.6] + sum(shifts))
    with pm.Model() as model:
        log_odds = x @ pm.Normal("beta", 0, 2.5, shape=3)
        for factor, count in levels.items():
            scale = pm.HalfNormal(f"sigma_{factor}")
            log_odds += pm.Normal(factor, 0, scale, shape=count)[labels[factor]]
        pm.Bernoulli("y", logit_p=log_odds, observed=votes)
    return model


def curve(rows=200, is_basis_given=False):
    """51 parameters: one Gaussian process for a mean, and another for the log of its noise.

    Their sines are part of the graph, unless they are given to it as arrays.
    """
    pm, rng = quiet_pymc(), np.random.default_rng(0)
    x = np.sort(rng.uniform(-1, 1, rows))
    y = rng.normal(np.sin(6 * x) * np.exp(-2 * x**2), 0.05 + 0.3 * np.exp(-8 * x**2))

    def process(name, terms):
        length = pm.InverseGamma(f"length_{name}", 3, 1)
        covariance = pm.HalfNormal(f"scale_{name}") ** 2 * pm.gp.cov.ExpQuad(1, length)
        approximation = pm.gp.HSGP(m=[terms], c=1.5, cov_func=covariance)
        if not is_basis_given:
            return approximation.prior(name, X=x[:, None])
        basis, scales = approximation.prior_linearized(x[:, None])
        return basis.eval(mode="FAST_COMPILE") @ (pm.Normal(name, shape=terms) * scales)

    with pm.Model() as model:
        log_noise = pm.Normal("log_noise", -1, 1) + process("spread", 16)
        pm.Normal("y", process("mean", 30), pm.math.exp(log_noise), observed=y)
    return model


def areas(side=25):
    """1253 parameters: counts on a square map, with a smooth and a rough effect for each area."""
    pm, rng = quiet_pymc(), np.random.default_rng(0)
    grid = np.arange(side**2).reshape(side, side)
    pairs = np.c_[
        np.stack([grid[:-1], grid[1:]]).reshape(2, -1),
        np.stack([grid[:, :-1], grid[:, 1:]]).reshape(2, -1),
    ]
    north, east = np.indices(grid.shape).reshape(2, -1)
    log_rates = 2 + np.sin(north / 4) * np.cos(east / 5) / 2 + rng.normal(0, 0.2, grid.size)
    with pm.Model() as model:
        rough = pm.Normal("rough", shape=grid.size)
        smooth = pm.Normal("smooth", 0, 3, shape=grid.size)
        pm.Potential("neighbours", -((smooth[pairs[0]] - smooth[pairs[1]]) ** 2).sum() / 2)
        share = pm.Beta("share", 2, 2)
        both = pm.math.sqrt(1 - share) * rough + pm.math.sqrt(share) * smooth
        log_rate = pm.Normal("level", 0, 3) + pm.HalfNormal("sigma") * both
        pm.Poisson("y", pm.math.exp(log_rate), observed=rng.poisson(np.exp(log_rates)))
    return model


def mixture(rows=1500):
    """11 parameters: four normals, in the order of their means."""
    pm, rng = quiet_pymc(), np.random.default_rng(0)
    source = rng.choice(4, rows, p=COMPONENTS["w"])
    y = rng.normal(COMPONENTS["mu"][source], COMPONENTS["sigma"][source])
    with pm.Model() as model:
        in_order = pm.distributions.transforms.ordered
        mu = pm.Normal("mu", 0, 10, shape=4, transform=in_order, initval=[-3, -1, 1, 3])
        sigma = pm.LogNormal("sigma", 0, 1, shape=4)
        pm.NormalMixture("y", pm.Dirichlet("w", np.ones(4)), mu, sigma=sigma, observed=y)
    return model


MODELS = {x.__name__: x for x in (poll, curve, areas, mixture)}


def problem(model):
    """A Potential of these models belongs to the prior."""
    return gpo.Problem.from_pymc(model, loss=["y"])
