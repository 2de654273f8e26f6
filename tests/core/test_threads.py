"""The one way to run jobs on threads."""

import importlib.util
import signal
import sys
import threading
import time
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gposterior._core.parallel import threads
from gposterior._core.parallel.threads import PART, map_parts, run_jobs, split_among_threads
from gposterior._core.progress import report

PATIENCE = 20
"""Seconds after which a job gives up waiting, so that a fault fails a test and does not hang it."""


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(threads.numba, "get_num_threads", lambda: 4)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        report()
        time.sleep(0.001)


def test_results_keep_their_order_and_the_caller_runs_the_first_job():
    assert run_jobs([]) == []
    assert run_jobs([partial(abs, -k) for k in range(50)]) == list(range(50))
    assert run_jobs([threading.get_ident] * 3)[0] == threading.get_ident()


def test_unfinished_jobs_share_the_threads():
    barrier = threading.Barrier(2, timeout=PATIENCE)

    def share():
        count = threads._available_threads()
        barrier.wait()
        return count

    assert run_jobs([share, share]) == [2, 2]
    run_jobs([list, partial(wait_until, lambda: threads._available_threads() == 4)])


def test_jobs_that_mostly_wait_get_a_thread_each():
    barrier = threading.Barrier(9, timeout=PATIENCE)
    assert sorted(run_jobs([barrier.wait] * 9, mostly_waiting=True)) == list(range(9))


def test_nested_jobs_finish_though_they_outnumber_the_pool():
    def leaves(depth):
        if depth == 0:
            time.sleep(0.001)
            return 1
        return sum(run_jobs([partial(leaves, depth - 1)] * 8, mostly_waiting=True))

    assert leaves(3) == 8**3


def test_the_earliest_job_to_fail_gives_the_error():
    later_has_failed = threading.Event()

    def earlier():
        later_has_failed.wait(PATIENCE)
        raise KeyError

    def later():
        later_has_failed.set()
        raise ValueError

    with pytest.raises(KeyError):
        run_jobs([earlier, later])


def press_ctrl_c():
    # A shell starts a job in the background with the signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, inherited)


@pytest.mark.parametrize(
    ("fault", "error"), [(lambda: 1 / 0, ZeroDivisionError), (press_ctrl_c, KeyboardInterrupt)]
)
def test_an_error_or_ctrl_c_stops_even_nested_jobs(fault, error):
    has_begun = threading.Event()
    endings = []

    def endless():
        has_begun.set()
        try:
            wait_until(lambda: False)
        except Exception as ending:
            endings.append(type(ending).__name__)
            raise

    def fail():
        has_begun.wait(PATIENCE)
        fault()

    with pytest.raises(error):
        run_jobs([fail, partial(run_jobs, [endless])])
    assert endings == ["Stopped"]
    report()  # The caller itself may go on.


def test_the_wrappers_cover_every_row_once():
    assert map_parts(len, np.zeros(2 * PART + 5)) == [PART, PART, 5]
    values = np.arange(10.0)
    split_among_threads(lambda rows, step: np.add(rows, step, out=rows), [values], [1])
    assert_array_equal(values, np.arange(10) + 1)


def test_a_lazy_import_of_jax_is_finished_before_the_threads_look_into_it(tmp_path, monkeypatch):
    (tmp_path / "jax.py").write_text("import time\ntime.sleep(0.1)\nArray = list\n")
    spec = importlib.util.spec_from_file_location("jax", tmp_path / "jax.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "jax", module)
    importlib.util.LazyLoader(spec.loader).exec_module(module)
    assert run_jobs([lambda: module.Array] * 2, mostly_waiting=True) == [list, list]
