"""What every method must do. A new one is covered as soon as it is in the registry."""

import numpy as np
import plain
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import ANY_PRIOR, EQUAL_PRIOR_ONLY, METHODS, location

import gposterior as gpo
from gposterior._methods import METHODS as REGISTRY
from gposterior._methods.loop import play

every_method = pytest.mark.parametrize("method", REGISTRY)
any_prior = pytest.mark.parametrize("method", ANY_PRIOR)


def table(seed=0, rounds=60, experts=37):
    rng = np.random.default_rng(seed)
    return rng.random((rounds, experts)) * rng.uniform(0.5, 1, experts)


def test_the_lists_of_methods_are_complete():
    assert set(METHODS) == set(REGISTRY)


@every_method
@pytest.mark.parametrize("seed", range(3))
def test_kernels_match_the_plain_formulas(method, seed):
    losses = table(seed)
    path, run = plain.play(method, losses), gpo.run(losses, method)
    assert_allclose(run.losses, (path[:-1] * losses).sum(axis=1), atol=1e-9)
    assert_allclose(run.posterior.weights, path[-1], atol=1e-9)
    assert_allclose(gpo.posterior(losses, method).weights, path[-1], atol=1e-9)
    assert run.log_score == pytest.approx(np.log((path[:-1] * np.exp(-losses)).sum(1)).sum())


@any_prior
def test_kernels_match_the_plain_formulas_under_uneven_masses(method):
    losses, mass = table(), np.random.default_rng(1).dirichlet(np.full(37, 0.3))
    run = gpo.run(losses, method, nodes=gpo.Nodes(np.arange(37), np.log(mass)))
    path = plain.play(method, losses, mass)
    assert_allclose(run.losses, (path[:-1] * losses).sum(axis=1), atol=1e-9)
    assert_allclose(run.posterior.weights, path[-1], atol=1e-9)


@every_method
def test_stream_equals_batch_and_weights_are_a_distribution(method):
    losses, learner, paid = table(), gpo.Learner(method, 37), []
    for row in losses[:30]:
        weights = learner.weights
        assert weights.min() >= 0
        assert weights.sum() == pytest.approx(1, abs=1e-12)
        paid.append(learner.update(row))
        assert paid[-1] == pytest.approx(weights @ row, abs=1e-9)
    paid += list(learner.update(losses[30:]))
    run = gpo.run(losses, method)
    assert_array_equal(paid, run.losses)
    assert_array_equal(learner.weights, run.posterior.weights)
    assert learner.rounds == 60


@every_method
def test_permuting_experts_permutes_weights(method):
    losses, order = table(), np.random.default_rng(0).permutation(37)
    weights = gpo.posterior(losses, method).weights
    assert_allclose(gpo.posterior(losses[:, order], method).weights, weights[order], atol=1e-9)


@any_prior
def test_splitting_a_node_changes_nothing(method):
    from gposterior._core.vectors.block import Block

    losses, mass = table(), np.full(37, 1 / 37)
    split = np.append(mass, 0.7 * mass[0])
    split[0] *= 0.3
    whole, parts = REGISTRY[method](np.log(mass), 2.0), REGISTRY[method](np.log(split), 2.0)
    paid = play(whole, Block.of(losses))
    assert_allclose(play(parts, Block.of(losses[:, [*range(37), 0]])), paid, atol=1e-9)


@every_method
@pytest.mark.parametrize("shape", [(1, 4), (50, 4), (50, 1), (0, 4)])
def test_ties_one_expert_and_no_rounds_leave_the_prior(method, shape):
    losses = np.broadcast_to(np.random.default_rng(0).random((shape[0], 1)), shape)
    run = gpo.run(losses, method)
    assert_allclose(run.posterior.weights, 1 / shape[1], atol=1e-12)
    assert run.regret() == pytest.approx(0, abs=1e-12)
    assert "rounds" in repr(run)


@every_method
def test_a_large_common_offset_changes_nothing(method):
    losses = (table() * 2**20).round() / 2**20
    shifted = gpo.posterior(losses + 1e6, method).weights
    assert_allclose(shifted, gpo.posterior(losses, method).weights, atol=1e-8)


@every_method
def test_dtypes_and_layouts_agree_and_inputs_are_untouched(method):
    losses = table().round()
    expected = gpo.run(losses, method).losses
    strided = np.repeat(losses, 2, axis=1)[:, ::2]
    forms = [losses.astype(kind) for kind in (np.float32, np.int8, bool, ">f8")]
    for form in (*forms, np.asfortranarray(losses), strided, losses.tolist()):
        assert_array_equal(gpo.run(form, method).losses, expected)
        assert_array_equal(form, losses)


@every_method
def test_many_nodes_give_the_same_digits_on_any_number_of_threads(method):
    import numba

    losses, results = table(rounds=4, experts=2**18 + 77), []
    for threads in (1, numba.config.NUMBA_NUM_THREADS):
        numba.set_num_threads(threads)
        results.append(gpo.run(losses, method).losses)
    assert_array_equal(*results)
    if method not in ("squint", "chernovvovk"):
        assert_allclose(results[0], (plain.play(method, losses)[:-1] * losses).sum(1), atol=1e-9)


@any_prior
def test_adapted_nodes_agree_with_a_fine_grid(method):
    problem = location(np.random.default_rng(0).normal(1, 1, 30))
    options = {"loss_range": (0.9, 5)}
    exact = gpo.run(
        problem, method, nodes=gpo.Nodes.grid(problem, 4000, rule="quantile"), **options
    )
    run = gpo.run(problem, method, random_seed=0, **options)
    want, got = (x.posterior.summary().loc["theta"] for x in (exact, run))
    assert got["mean"] == pytest.approx(want["mean"], abs=5 * got["mcse"])
    assert got["sd"] == pytest.approx(want["sd"], rel=0.06)
    assert run.regret("bayes") == pytest.approx(exact.regret("bayes"), rel=0.06)
    alone = gpo.posterior(problem, method, random_seed=0, **options).summary().loc["theta"]
    assert alone["mean"] == pytest.approx(want["mean"], abs=5 * alone["mcse"])


@pytest.mark.parametrize("method", EQUAL_PRIOR_ONLY)
def test_methods_for_equal_priors_refuse_others_and_name_abnormal(method):
    with pytest.raises(ValueError, match="abnormal"):
        gpo.run([[0, 1]], method, nodes=gpo.Nodes([0, 1], np.log([1, 2])))
    with pytest.raises(ValueError, match="abnormal"):
        gpo.posterior(location([1.0]), method)
    with pytest.raises(ValueError, match="abnormal"):
        gpo.Learner(method, location([1.0]))


@pytest.mark.parametrize("method", ["squint", "chernovvovk"])
def test_methods_built_for_unit_losses_warn_outside_them(method):
    with pytest.warns(gpo.ReliabilityWarning, match="loss_range"):
        gpo.run(5 * table(), method)


def test_coin_betting_refuses_losses_that_could_bankrupt_it():
    with pytest.raises(ValueError, match=r"loss_range.*round 1"):
        gpo.run(5 * table(), "coinbetting")
