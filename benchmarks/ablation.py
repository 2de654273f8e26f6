"""What each of the sampler's special rules buys, on a case that it is meant for.

python -m benchmarks.ablation [RULE ...]

A cell is the root mean square error over the seeds, a ! for each warning, and the mean CPU seconds.
"""

import sys
import time
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
from scipy import special, stats

import gposterior as gpo
from benchmarks import kinds
from benchmarks.measure import describe_machine, header, quiet_pymc, row, warned
from gposterior._smc.settings import SETTINGS
from tests import mixed, problems

SEEDS = {"schools": 24, "funnel": 8}
"""Three for the other cases, whose differences are far above the noise."""


def without(*names):
    return {"proposals": tuple(x for x in SETTINGS.proposals if x not in names)}


RULES = {
    "the search for modes": ({"mode_dimensions": 0}, "far mode"),
    "waiting for stragglers": ({"stragglers": 1.0}, "schools"),
    "restarting on drift": ({"restart_on_drift": False}, "funnel"),
    "local moves": ({"fair_acceptance": 0.0}, "funnel"),
    "centring": ({"centring": False, **without("centring")}, "hierarchy"),
    "the direct bridge": ({"direct_bridge": False}, "normal path"),
    "the Newton proposal": (without("stencil"), "normal path"),
    "the fit to the pool": ({"pool_fit_dimensions": 5000}, "many dimensions"),
    "the curvature proposal": (without("curvature"), "far mode"),
    "the conditional proposal": (without("conditional"), "hard path"),
    "passing over moves": ({"outdone": 0.0}, "mixture"),
    "the funnel proposal": (without("funnel"), "funnel"),
    "the mixture proposal": (without("mixture"), "four modes"),
}


def evidence(problem, truth):
    return "log evidence", lambda **k: gpo.posterior(problem, **k).log_evidence - truth


def path(size, known_noise):
    problem, regret = problems.online_regression(size, known_noise)
    return "regret", lambda **k: gpo.run(problem, "bayes", **k).regret("bayes") / regret - 1


def spread_of(problem, name, sd):
    def error(**more):
        return gpo.posterior(problem, **more).summary().loc[name, "sd"] / sd - 1

    return f"sd of {name}", error


def far_mode():
    problem = gpo.Problem(
        {"mu": stats.norm(0, 10), "sigma": stats.halfcauchy(0, 5)},
        lambda x, y: problems.normal_loss(y[:, None], x["mu"], x["sigma"]),
        np.random.default_rng(0).normal(170, 7, 60),
    )
    return evidence(problem, -344.96)


def schools():
    with (pm := quiet_pymc()).Model() as model:
        effects = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=8)
        errors = np.array([15, 10, 16, 11, 9, 11, 10, 18]) / 50
        pm.Normal("y", effects, errors, observed=[28, 8, -3, 7, -1, 1, 18, 12])
    return spread_of(model, "tau", 3.35)


def hierarchy(groups=60):
    """Centred, with weak data."""
    y = np.random.default_rng(0).normal(0, 1.05, 2 * groups)
    group = np.arange(len(y)) % groups
    with (pm := quiet_pymc()).Model() as model:
        effects = pm.Normal("u", 0, pm.HalfNormal("tau", 1), shape=groups)
        pm.Normal("y", effects[group], pm.HalfNormal("sigma", 1), observed=y)
    truth = mixed.posterior(np.eye(groups)[group], y, lambda tau: np.full(groups, tau), [1, 1])
    return evidence(model, truth.log_evidence)


def funnel():
    """Two of Neal's, as a plain function. One alone would be normal given its scale."""

    def loss(theta, _):
        sd = np.exp(theta["v"][..., None] / 2)
        return problems.normal_loss(theta["x"], 0, sd).sum(axis=(1, 2))

    v = np.linspace(-15, 15, 3001)
    weights = stats.norm.pdf(v, 0, 2) * (100 + np.exp(v)) ** -2.0
    sd = np.cov(v, aweights=weights, ddof=0) ** 0.5
    prior = {"v": stats.norm(np.zeros(2), 2), "x": stats.norm(np.zeros((2, 4)), 10)}
    return spread_of(gpo.Problem(prior, loss), "v[0]", sd)


def four_modes():
    centres = 2 * np.eye(4, 6)

    def loss(theta, _):
        return -special.logsumexp(-problems.normal_loss(theta[:, None], centres, 0.2).sum(2), 1)

    truth = special.logsumexp(stats.norm.logpdf(centres, 0, 4.04**0.5).sum(1))
    return evidence(gpo.Problem(stats.norm(np.zeros(6), 2), loss), truth)


def mixture():
    """The sd is from a long run of nutpie."""
    return spread_of(kinds.mixture(), "mu[0]", 0.0421)


def many_dimensions():
    problem, y = problems.sphere(120)
    mean = y.sum(axis=0) / 201
    kl = (120 * (1 / 201 - 1 + np.log(201)) + mean @ mean) / 2
    return "KL", lambda **k: gpo.posterior(problem, **k).kl - kl


CASES = {
    "many dimensions": many_dimensions,
    "far mode": far_mode,
    "schools": schools,
    "hierarchy": hierarchy,
    "funnel": funnel,
    "four modes": four_modes,
    "mixture": mixture,
    "normal path": lambda: path(25, True),
    "hard path": lambda: path(16, False),
}


def cell(error, case):
    start, seeds = time.process_time(), range(SEEDS.get(case, 3))
    misses, doubts = zip(*(warned(lambda x=x: error(random_seed=x)) for x in seeds), strict=True)
    seconds = (time.process_time() - start) / len(seeds)
    return f"{np.mean(np.square(misses)) ** 0.5:.3f}{'!' * sum(doubts)}, {seconds:.1f} s"


@cache
def usual(case):
    figure, error = CASES[case]()
    warned(lambda: error(random_seed=0, nodes=50))
    return figure, error, cell(error, case)


if __name__ == "__main__":
    describe_machine()
    header("rule", "case", "error in", "with it", "without")
    for rule in sys.argv[1:] or RULES:
        changes, case = RULES[rule]
        figure, error, with_it = usual(case)
        with patch("gposterior._nodes.ladder.SETTINGS", replace(SETTINGS, **changes)):
            row(rule, case, figure, with_it, cell(error, case))
