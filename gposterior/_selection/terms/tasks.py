"""Independent tasks, on the user's executor or else on this machine's threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import TypeVar

from gposterior._core.parallel.threads import run_jobs
from gposterior._core.parallel.workers import Arguments, Parcel, spread
from gposterior._core.process import one_blas_thread
from gposterior._core.progress import report

Result = TypeVar("Result")


@one_blas_thread()
def _with_same_digits(function: Callable[..., Result], *arguments: object) -> Result:
    report()
    return function(*arguments)


def run_tasks(
    executor: Executor | None, function: Callable[..., Result], tasks: Sequence[Arguments]
) -> list[Result]:
    """`function(*task)` for each task. A `Parcel` among its arguments stands for its content."""
    if executor is None:
        opened = [[x.content if isinstance(x, Parcel) else x for x in task] for task in tasks]
        return run_jobs([partial(_with_same_digits, function, *task) for task in opened])
    results = []
    for result in spread(executor, _with_same_digits, [(function, *task) for task in tasks]):
        results.append(result)
        report(share=len(results) / len(tasks))
    return results
