"""No losses may push regret past a stated bound, and no bound is stated without its assumptions."""

import math

import numpy as np
import pytest

import gposterior as gpo

HELLINGER = gpo.Regularizer(lambda x: (np.sqrt(x) - 1) ** 2, lambda x: 1 - x**-0.5)
UNIT = [
    *((name, None) for name in ("bayes", "hedge", "adahedge", "chi2", "abnormal", "carl")),
    ("bayes", 0.1),
    ("coinbetting", None),
    ("chernovvovk", None),
]
UNBOUNDED = [
    *((name, "adaptive") for name in ("bayes", "chi2", "abnormal", HELLINGER)),
    ("adahedge", None),
    ("chi2", 0.3),
    ("chi2", lambda t: 1 / t),
]


def assert_within_bounds(run, rng):
    size = len(run.posterior.weights)
    for against in ("best", "bayes", *np.eye(size), *rng.dirichlet(np.full(size, 0.3), 3)):
        assert run.regret(against) <= run.bound(against) + 1e-9


def random_nodes(method, size, rng):
    return gpo.Nodes(np.arange(size), None if method == "carl" else rng.normal(0, 2, size))


@pytest.mark.parametrize(("method", "eta"), UNIT + UNBOUNDED)
def test_random_losses_stay_within_the_bound(method, eta):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        size, rounds = rng.integers(2, 12), rng.integers(1, 60)
        losses = (rng.random((rounds, size)) < rng.random(size)).astype(float)
        if (method, eta) in UNBOUNDED:
            losses *= rng.standard_t(2, losses.shape) * 10
        run = gpo.run(losses, method, eta=eta, nodes=random_nodes(method, size, rng))
        assert_within_bounds(run, rng)


@pytest.mark.parametrize(("method", "eta"), UNIT + UNBOUNDED)
@pytest.mark.parametrize("size", [2, 16])
def test_an_adversary_that_sees_the_weights_stays_within_the_bound(method, eta, size):
    rng = np.random.default_rng(0)
    nodes = random_nodes(method, size, rng)
    learner, losses = gpo.Learner(method, nodes, eta=eta), []
    for _ in range(60 if method is HELLINGER else 400):
        weights = learner.weights
        order = np.argsort(-weights)
        row = np.zeros(size)
        row[order[np.cumsum(weights[order]) - weights[order] < 0.5]] = 1
        learner.update(row)
        losses.append(row)
    run = gpo.run(losses, method, eta=eta, nodes=nodes)
    assert run.regret() > 1
    assert_within_bounds(run, rng)


def test_bounds_are_the_stated_formulas():
    losses = np.random.default_rng(0).random((100, 8))
    kl, c, j = math.log(8), math.sqrt(8 * math.log(8)), np.arange(24)
    rates, masses = np.exp(-1 - j / 2), 1 / (1 + j / 2) - 1 / (1.5 + j / 2)
    expected = {
        "bayes": kl + 100 / 8,
        "hedge": kl * math.sqrt(101) / c + c * 10 / 4,
        "chi2": (7 / 2**0.5 + 2**0.5 / 2) * math.sqrt(0.25 + losses.var(axis=1).sum()),
        "abnormal": 2 * math.sqrt(101 * (1 + kl)) + math.sqrt(800),
        "carl": math.sqrt(200 * kl),
        "coinbetting": math.sqrt(200 * (kl + math.log(100) / 2 + 2)),
        "chernovvovk": ((kl - np.log(masses)) / rates + rates * 50).min(),
    }
    assert {name: gpo.run(losses, name).bound() for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("method", "eta", "scale", "reason"),
    [
        ("abnormal", None, 3, r"[0, 1]"),
        ("bayes", None, -1, r"[0, 1]"),
        ("abnormal", 0.5, 1, "default rate"),
        ("hedge", lambda t: 1 / t, 1, "constant"),
        ("chi2", lambda t: t, 1, "rose"),
        ("squint", None, 1, "none is given"),
        (HELLINGER, 1, 1, "adaptive"),
    ],
)
def test_a_failed_assumption_gives_nan_and_is_named(method, eta, scale, reason):
    run = gpo.run(scale * np.random.default_rng(0).random((20, 4)), method, eta=eta)
    assert math.isnan(run.bound())
    assert reason in run.bound_note
