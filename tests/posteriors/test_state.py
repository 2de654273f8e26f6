"""An update happens whole or not at all, and a call leaves the process as it found it."""

import copy
import itertools
import multiprocessing
import pickle
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal
from problems import location
from scipy import special, stats

import gposterior as gpo

LOSSES = np.random.default_rng(0).random((2000, 5)) / 20


def test_every_round_from_two_threads_counts():
    learner, interval = gpo.Learner("bayes", 5), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(learner.update, [*LOSSES[:1500], *LOSSES[1500:].tolist()]))
    finally:
        sys.setswitchinterval(interval)
    assert learner.rounds == 2000
    assert_allclose(learner.weights, special.softmax(-LOSSES.sum(axis=0)))


@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_goes_its_own_way(twin):
    learner = gpo.Learner("squint", 5)
    learner.update(LOSSES[0])
    before, other = learner.weights, twin(learner)
    other.update(LOSSES[1])
    assert_array_equal(learner.weights, before)
    learner.update(LOSSES[1])
    assert_array_equal(learner.weights, other.weights)


@pytest.mark.parametrize("method", ["abnormal", "squint", "chi2"])
def test_an_interrupt_at_any_line_leaves_the_state_of_before_or_after(method):
    learner = gpo.Learner(method, 5)
    learner.update(LOSSES[:3])
    (after := copy.copy(learner)).update(LOSSES[3])
    for stop in itertools.count():
        lines, trial = itertools.count(), copy.deepcopy(learner)

        def interrupt(frame, event, _, lines=lines, stop=stop):
            if event == "line" and next(lines) == stop:
                raise KeyboardInterrupt
            return interrupt

        sys.settrace(interrupt)
        try:
            trial.update(LOSSES[3])
            break
        except KeyboardInterrupt:
            want = after if trial.rounds == 4 else learner
        finally:
            sys.settrace(None)
        assert trial.rounds == want.rounds
        assert_array_equal(trial.weights, want.weights)
    assert stop > 30


def test_calls_leave_the_process_as_it_was():
    code = """
        import multiprocessing, warnings
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, scipy.linalg, threadpoolctl
        from scipy import stats
        import gposterior as gpo

        def settings():
            threads = [x["num_threads"] for x in threadpoolctl.threadpool_info()]
            return list(warnings.filters), threads[:2], multiprocessing.get_start_method(True)

        threadpoolctl.threadpool_limits(2)
        before = settings()
        problem = gpo.Problem(stats.norm(0, 3), lambda x, y: (y[:, None] - x**2) ** 2, [4.0, 5.0])
        with ThreadPoolExecutor(4) as pool:
            for seed in range(5):
                post = gpo.posterior(problem, executor=pool, random_seed=seed)
            list(pool.map(lambda seed: gpo.posterior(problem, random_seed=seed), range(4)))
        post.diagnostics(), post.to_arviz()
        gpo.Learner("bayes", 200_000).update(np.zeros(200_000))
        assert settings() == before
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(code)], check=True)


def test_a_loss_runs_on_one_blas_thread_in_every_worker():
    seen = set()
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")

    def loss(x, rows):
        if threading.current_thread().name.startswith("worker"):
            seen.update(x["num_threads"] for x in blas.info())
        return (rows[:, None] - x) ** 2

    with ThreadPoolExecutor(2, "worker") as pool:
        gpo.Nodes.adapt(gpo.Problem(stats.norm(), loss, [1.0]), executor=pool, random_seed=0)
    assert seen == {1}


def test_a_closure_that_changes_between_calls_reaches_the_workers():
    centre = [0.0]
    problem = gpo.Problem(stats.norm(), lambda x, _: (x - centre[0]) ** 2 / 2)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for centre[0] in (0.0, 4.0):
            mean = gpo.posterior(problem, executor=pool, random_seed=0).expect(lambda x: x)
            assert mean == pytest.approx(centre[0] / 2, abs=0.05)


def test_a_union_past_the_limit_is_refused_at_once():
    with pytest.raises(ValueError, match="union would have 60,000,000"):
        gpo.select([np.broadcast_to(0.0, (1, 20_000_000))] * 3)
    with pytest.raises(ValueError, match="union would have"):
        gpo.select([location([0.0])] * 100, nodes=1_000_000)
