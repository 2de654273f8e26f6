"""Modes that tempering would skip, and traces that sit in the wrong one."""

from functools import cache

import families
import mixed
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats
from test_traces import trace_of

import gposterior as gpo
from gposterior._models.problem import as_evaluator
from gposterior._nodes.targets import LossTargets, Prefix
from gposterior._smc.modes import without_gradients
from gposterior._smc.modes.search import find_modes
from gposterior._smc.moves.base import Start
from gposterior._smc.settings import SETTINGS

GROUPS = 60
GROUP = np.arange(3 * GROUPS) % GROUPS
RNG = np.random.default_rng(0)
Z = RNG.normal(RNG.normal(0, 0.7, GROUPS)[GROUP])
NOISE = RNG.normal(size=50)
GRID = np.linspace(-5, 40, 45_001)


@cache
def beside_a_hierarchy():
    """Student t rows about |mu| or mu, which share nothing with the 62 other parameters."""
    with pm.Model() as model:
        mu = pm.Normal("mu", 0.2, 1)
        mean = pm.math.switch(pm.Data("is_folded", 0.0), abs(mu), mu)
        pm.StudentT("y", nu=3, mu=mean, sigma=1, observed=pm.Data("rows", NOISE))
        effects = pm.Normal("u", 0, pm.HalfNormal("tau"), shape=GROUPS)
        pm.Normal("z", effects[GROUP], pm.HalfNormal("sigma"), observed=Z)
    return model


def with_rows(centre, is_folded):
    """The model, the exact weights of mu on the grid, and the exact log evidence."""
    model = beside_a_hierarchy()
    pm.set_data({"rows": centre + NOISE, "is_folded": float(is_folded)}, model=model)
    residuals = centre + NOISE[:, None] - (abs(GRID) if is_folded else GRID)
    log_joint = stats.norm.logpdf(GRID, 0.2) + stats.t(3).logpdf(residuals).sum(axis=0)
    rest = mixed.posterior(np.eye(GROUPS)[GROUP], Z, lambda tau: np.full(GROUPS, tau), [1, 1])
    log_evidence = special.logsumexp(log_joint) + np.log(GRID[1] - GRID[0]) + rest.log_evidence
    return model, special.softmax(log_joint), log_evidence


def stuck_at(mu, sd):
    rng = np.random.default_rng(1)
    scales = rng.lognormal(0, 0.1, (2, 400))
    effects = rng.normal(0, 0.7, (400, GROUPS))
    draws = {"mu": rng.normal(mu, sd, 400), "tau": scales[0], "sigma": scales[1], "u": effects}
    return trace_of(draws, z=Z)


@pytest.mark.parametrize("trace", [None, stuck_at(10, 1.4)], ids=["alone", "trace"])
def test_a_far_mode_beside_a_hierarchy(trace):
    model, weights, log_evidence = with_rows(30, is_folded=False)
    post = gpo.posterior(model, nodes=trace, random_seed=0)
    assert post.expect(lambda x: x["mu"]) == pytest.approx(weights @ GRID, abs=0.02)
    assert post.log_evidence == pytest.approx(log_evidence, abs=0.15)


@pytest.mark.parametrize("trace", [None, stuck_at(-3, 0.17)], ids=["alone", "trace"])
def test_two_modes_that_no_trajectory_crosses_get_their_shares(trace):
    model, weights, log_evidence = with_rows(3, is_folded=True)
    post = gpo.posterior(model, nodes=trace, random_seed=0)
    assert post.expect(lambda x: x["mu"] < 0) == pytest.approx(weights @ (GRID < 0), abs=0.04)
    assert post.log_evidence == pytest.approx(log_evidence, abs=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_the_neck_of_a_funnel_is_no_mode(seed):
    targets = LossTargets(as_evaluator(with_rows(0, is_folded=False)[0]), has_gradients=True)
    start = Start(np.random.default_rng(seed), SETTINGS)
    hints = np.empty((0, targets.dimensions))
    assert not find_modes(targets, {Prefix(targets.model.rounds): 1.0}, hints, start).basins


@pytest.mark.parametrize(("dimensions", "narrow", "wide"), [(8, -3, 3), (40, -3, 3), (12, -5, 1)])
def test_the_search_finds_a_narrow_twin_that_no_draw_comes_near(dimensions, narrow, wide):
    def loss(x, _):
        first = -(((x - narrow) / 0.45) ** 2).sum(axis=1) / 2 - dimensions * np.log(0.45)
        return -np.logaddexp(first, -((x - wide) ** 2).sum(axis=1) / 2)

    problem = gpo.Problem(stats.uniform(np.full(dimensions, -10), 20), loss)
    targets = LossTargets(as_evaluator(problem), has_gradients=False)
    for seed in range(5):
        seeds = without_gradients.seeds(
            targets, {Prefix(1): 1.0}, SETTINGS, np.random.default_rng(seed)
        )
        assert len(seeds) == 2


@pytest.mark.parametrize("seed", [0, 3])
def test_a_third_mode_is_found_though_the_second_has_the_best_starts(seed):
    """An angle's likelihood repeats at each turn, so the prior alone weighs the modes."""
    model = families.Case("vonmises", "weighted").model()
    post = gpo.posterior(model, random_seed=seed)
    intercepts = post.nodes.values["Intercept"]
    turn_of_node = np.round(intercepts / (2 * np.pi))
    centre = np.average(intercepts, weights=post.weights * (turn_of_node == 0))
    turns = np.array([-1, 0, 1])
    log_prior = pm.logp(model.backend.model["Intercept"], centre + 2 * np.pi * turns)
    want = special.softmax(log_prior.eval(mode="FAST_COMPILE"))
    shares = [post.weights[turn_of_node == turn].sum() for turn in turns]
    assert shares == pytest.approx(want, rel=0.2)
