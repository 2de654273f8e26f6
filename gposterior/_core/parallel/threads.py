"""Running jobs on threads. `run_jobs` does it, and two wrappers cut arrays into jobs for it.

Jobs may start jobs of their own: a run plays several methods at once, and each of them cuts its
passes over the nodes into parts. So that this does not start more threads than there are cores, the
unfinished jobs share their caller's threads equally. The last one to finish has them all.

The threads are Python's own, around kernels that release the GIL: numba's threading layers are
either unsafe after `fork` or unsafe to enter from two threads.
"""

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Generic, TypeVar

import numba
import numpy as np

from gposterior._core.process import settings_kept
from gposterior._core.progress import Stopped, stopping_when
from gposterior._core.types import Array

Result = TypeVar("Result")

PART = 2**17
"""The number of nodes in each part of a pass. It is fixed, and so is the rounding of every sum."""
_MOST_HELPERS = max(32, 2 * (os.cpu_count() or 1))
"""More than the cores, since some jobs only wait. Each is started when it is first needed."""


class _Batch(Generic[Result]):
    """The jobs of one call of `run_jobs`, which threads take in order."""

    def __init__(self, jobs: Sequence[Callable[[], Result]], threads: int) -> None:
        self.jobs = jobs
        self.threads = threads
        self.stop = threading.Event()
        self._unstarted = deque(range(1, len(jobs)))  # The first is reserved for the caller.
        self._results: dict[int, Result] = {}
        self._errors: dict[int, Exception] = {}

    def threads_per_job(self) -> int:
        """It is rounded up, so that no core is left idle."""
        unfinished = len(self.jobs) - len(self._results)
        return math.ceil(self.threads / max(unfinished, 1))

    def run_one(self, index: int) -> None:
        try:
            self._results[index] = self.jobs[index]()
        except BaseException as error:
            self.stop.set()
            if not isinstance(error, Exception):  # Ctrl-C goes before any job's error.
                raise
            self._errors[index] = error

    def run_unstarted(self) -> None:
        while not self.stop.is_set():
            try:
                index = self._unstarted.popleft()
            except IndexError:
                return
            self.run_one(index)

    def results(self) -> list[Result]:
        errors = [self._errors[index] for index in sorted(self._errors)]
        for error in errors:
            if not isinstance(error, Stopped):
                raise error
        if errors:  # None failed of itself, so an enclosing batch has stopped this one.
            raise Stopped
        return [self._results[index] for index in range(len(self.jobs))]


_enclosing_batch: ContextVar[_Batch | None] = ContextVar("gposterior_batch", default=None)


@cache
def _helper_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_HELPERS, thread_name_prefix="gposterior")


if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_helper_pool.cache_clear)


def _available_threads() -> int:
    """This job's share. Outside any job, what `numba.set_num_threads` allows."""
    if batch := _enclosing_batch.get():
        return batch.threads_per_job()
    with settings_kept():
        return numba.get_num_threads()


def run_jobs(jobs: Sequence[Callable[[], Result]], mostly_waiting: bool = False) -> list[Result]:
    """Run the jobs on the threads that the caller has been left, and return their results in order.

    The calling thread runs the first job, and then any that no helper has taken. It never waits for
    a job that has not begun, so nested calls cannot deadlock.

    After an error or Ctrl-C no more jobs begin, and those under way stop at their next
    `progress.report`. Once they have, the error of the earliest job that failed is raised.

    Jobs that are `mostly_waiting`, as for an executor, get a thread each, however few the cores.
    """
    if not jobs:
        return []
    batch = _Batch(jobs, _available_threads())
    threads = len(jobs) if mostly_waiting else min(batch.threads, len(jobs))
    token = _enclosing_batch.set(batch)
    try:
        with stopping_when(batch.stop):
            _run_with_helpers(batch, threads - 1)
    finally:
        _enclosing_batch.reset(token)
    return batch.results()


def _run_with_helpers(batch: _Batch[Result], count: int) -> None:
    helpers: list[Future[None]] = []
    if count:
        _finish_lazy_import("jax")
    try:
        for _ in range(count):
            helpers.append(_helper_pool().submit(copy_context().run, batch.run_unstarted))
        batch.run_one(0)
        batch.run_unstarted()
        for helper in _cancel_unstarted(helpers):
            helper.result()
    except BaseException:
        batch.stop.set()
        wait(_cancel_unstarted(helpers))
        raise


def _finish_lazy_import(name: str) -> None:
    """ArviZ leaves JAX to be imported at first use, and SciPy then looks into it on any thread.

    Before Python 3.12.3, a thread that comes second finds that module empty.
    """
    getattr(sys.modules.get(name), "__name__", None)


def _cancel_unstarted(helpers: list[Future[None]]) -> list[Future[None]]:
    """Returns the others."""
    return [helper for helper in helpers if not helper.cancel()]


def map_parts(kernel: Callable[..., Result], *arguments: Array | float) -> list[Result]:
    """The kernel's result on each `PART` of the nodes. Every array argument has one entry a node.

    The parts do not depend on the number of threads, so neither does a sum of the results.
    """
    size = len(arguments[0])  # type: ignore[arg-type]  # The first is always an array.
    if size <= PART:
        return [kernel(*arguments)]
    jobs = []
    for start in range(0, size, PART):
        part = [x[start : start + PART] if isinstance(x, np.ndarray) else x for x in arguments]
        jobs.append(partial(kernel, *part))
    return run_jobs(jobs)


def split_among_threads(
    kernel: Callable[..., None], rows: Sequence[Array], shared: Sequence[object]
) -> None:
    """Call kernel(*rows, *shared), with an equal slice of the rows for each available thread.

    The slices depend on the number of threads, so the kernel must treat each row on its own.
    """
    size = len(rows[0])
    step = math.ceil(size / _available_threads())
    if step == size:
        kernel(*rows, *shared)
        return
    jobs = []
    for start in range(0, size, step):
        part = [array[start : start + step] for array in rows]
        jobs.append(partial(kernel, *part, *shared))
    run_jobs(jobs)
