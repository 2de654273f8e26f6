"""Executors, threads and forks never change a result."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numba
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_array_equal
from problems import location
from scipy import stats

import gposterior as gpo

Y = np.random.default_rng(1).normal(1, 2, 30)
CALLS = {
    "posterior": lambda **k: gpo.posterior(location(Y), "chi2", **k).weights,
    "run": lambda **k: gpo.run(location(Y), **k).losses,
    "compare": lambda **k: gpo.compare(location(Y), **k).table,
    "select": lambda **k: gpo.select([location(Y), location(Y, 3)], **k).table,
    "calibrate": lambda **k: gpo.calibrate(location(Y), by="coverage", resamples=50, **k).table,
}


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize("name", CALLS)
def test_executors_change_nothing(name, client, processes):
    call = partial(CALLS[name], random_seed=0)
    with ThreadPoolExecutor(2) as threads:
        for executor in (threads, processes, client):
            assert_array_equal(call(executor=executor), call())


def test_a_model_and_functions_of_the_users_travel_to_workers(processes):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x"), pm.HalfNormal("s", 2), observed=Y)
    cubic = gpo.Regularizer(lambda x: x**3, lambda x: 3 * x**2)
    call = partial(gpo.posterior, model, cubic, eta=lambda t: 1.0, random_seed=0)
    assert_array_equal(call(executor=processes).weights, call().weights)


def test_hamiltonian_moves_give_one_answer_on_any_threads_and_on_dask(client, monkeypatch):
    y = np.random.default_rng(2).normal(size=150)
    with pm.Model() as model:
        effects = pm.Normal("effects", 0, pm.HalfNormal("scale"), shape=15)
        pm.Normal("y", effects[np.arange(150) % 15], pm.HalfNormal("noise"), observed=y)
    call = partial(gpo.posterior, model, nodes=1000, random_seed=0)
    on_dask = call(executor=client).weights
    for threads in (1, 2, 8):
        monkeypatch.setattr(numba, "get_num_threads", lambda count=threads: count)
        assert_array_equal(call().weights, on_dask)


def test_data_travel_to_each_worker_once(processes, tmp_path):
    log = tmp_path / "arrivals"

    class Counted:
        def __call__(self, x, rows):
            return (rows[:, None] - x) ** 2

        def __getstate__(self):
            return True

        def __setstate__(self, _):
            with log.open("a") as file:
                print(os.getpid(), file=file)

    gpo.compare(gpo.Problem(stats.norm(), Counted(), Y), random_seed=0, executor=processes)
    arrivals = log.read_text().split()
    assert 0 < len(arrivals) == len(set(arrivals))


def test_a_costly_loss_reaches_every_worker():
    workers = set()

    def loss(x, rows):
        workers.add(threading.current_thread().name)
        time.sleep(pause * len(x) * len(rows))
        return (rows[:, None] - x) ** 2

    call = partial(gpo.posterior, gpo.Problem(stats.norm(), loss, Y), random_seed=0)
    pause = 0
    expected, pause = call().weights, 1e-5
    with ThreadPoolExecutor(8, "worker") as threads:
        assert_array_equal(call(executor=threads).weights, expected)
    assert sum(name.startswith("worker") for name in workers) == 8


def test_a_killed_worker_changes_nothing(client, tmp_path):
    home, flag = os.getpid(), tmp_path / "killed"

    def loss(x, rows):
        if os.getpid() != home and len(x) > 1 and not flag.exists():
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return (rows[:, None] - x) ** 2

    call = partial(gpo.run, gpo.Problem(stats.norm(), loss, Y), random_seed=0)
    assert_array_equal(call(executor=client).losses, call().losses)
    assert flag.exists()


def test_an_error_in_a_loss_comes_back_with_its_message(client, processes):
    def loss(x, rows):
        raise ArithmeticError("the user's own words")

    for executor in (client, processes):
        with pytest.raises(ArithmeticError, match="the user's own words"):
            gpo.posterior(gpo.Problem(stats.norm(), loss, Y), executor=executor)


def wide_run(_=None):
    return gpo.run(np.random.default_rng(0).random((5, 300_000))).losses


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_kernels_survive_a_fork_and_two_threads():
    expected = wide_run()
    for pool in (
        ThreadPoolExecutor(2),
        ProcessPoolExecutor(2, multiprocessing.get_context("fork")),
    ):
        with pool:
            for losses in pool.map(wide_run, range(4), timeout=120):
                assert_array_equal(losses, expected)


def test_one_model_serves_two_threads(engel):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: gpo.posterior(engel, random_seed=0).weights, range(2))
    assert_array_equal(first, second)
