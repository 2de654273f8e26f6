"""Threads for passes over many nodes.

Nodes are cut into parts whose size does not depend on the number of threads, so neither do sums.
The threads are Python's own, around kernels that release the GIL: numba's threading layers are
either unsafe after `fork` or unsafe to enter from two threads.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np

from gposterior._core.process import settings_kept
from gposterior._core.progress import Stopped, stop_when

PART = 2**17
Result = TypeVar("Result")


@cache
def _helpers(for_kernels: bool = True) -> ThreadPoolExecutor:
    """Jobs that may themselves wait for kernels have a pool apart, so that none waits for ever."""
    return ThreadPoolExecutor(thread_name_prefix="gposterior")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)


@settings_kept()
def thread_count() -> int:
    """What `numba.set_num_threads` or NUMBA_NUM_THREADS allows."""
    return numba.get_num_threads()


def in_parts(kernel: Callable[..., Result], *arguments: Any) -> list[Result]:
    """Call the kernel on each part of the nodes. Every array argument has one entry a node."""
    size = len(arguments[0])
    if size <= PART:
        return [kernel(*arguments)]
    starts = range(0, size, PART)

    def work(share: range) -> list[Result]:
        return [
            kernel(*(x[at : at + PART] if isinstance(x, np.ndarray) else x for x in arguments))
            for at in share
        ]

    each = -(-len(starts) // thread_count())
    others = [
        _helpers().submit(work, starts[at : at + each]) for at in range(each, len(starts), each)
    ]
    return work(starts[:each]) + [result for other in others for result in other.result()]


_allowance: ContextVar[int | None] = ContextVar("gposterior_threads", default=None)


def side_by_side(
    jobs: Sequence[Callable[[], Result]], mostly_waiting: bool = False
) -> list[Result]:
    """Run jobs on threads, which share out the cores. An error or Ctrl-C stops them all."""
    cores, stop = thread_count(), threading.Event()

    def work(job: Callable[[], Result]) -> Result:
        _allowance.set(max(cores // len(jobs), 1))
        stop_when(stop)
        try:
            return job()
        except BaseException:
            stop.set()
            raise

    with ThreadPoolExecutor(
        len(jobs) if mostly_waiting else min(cores, len(jobs)), "gposterior"
    ) as pool:
        try:
            futures = [pool.submit(copy_context().run, work, job) for job in jobs]
            errors = [x.exception() for x in futures]
        finally:
            stop.set()
    for error in errors:
        if error and not isinstance(error, Stopped):
            raise error
    return [x.result() for x in futures]


def in_shares(kernel: Callable[..., None], rows: Sequence[Any], others: Sequence[Any]) -> None:
    """Call kernel(*rows, *others) on shares of the rows, with the cores that this job was left."""
    shares = _allowance.get() or thread_count()
    size = -(-len(rows[0]) // shares)
    parts = [[x[at : at + size] for x in rows] for at in range(0, len(rows[0]), size)]
    futures = [_helpers().submit(kernel, *part, *others) for part in parts[1:]]
    kernel(*parts[0], *others)
    for future in futures:
        future.result()


def together(jobs: Sequence[Callable[[], None]]) -> None:
    """Run short jobs on the cores that this one was left, and the first of them on this thread.

    The earliest in the list to fail gives the error.
    """
    waiting, errors = deque(enumerate(jobs)), dict[int, Exception]()

    def attempt(k: int, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:
            errors[k] = error

    def work() -> None:
        with suppress(IndexError):
            while True:
                attempt(*waiting.popleft())

    first, others = waiting.popleft(), min(_allowance.get() or thread_count(), len(jobs)) - 1
    futures = [_helpers(False).submit(copy_context().run, work) for _ in range(others)]
    attempt(*first)
    work()
    wait(futures)
    if errors:
        raise errors[min(errors)]
