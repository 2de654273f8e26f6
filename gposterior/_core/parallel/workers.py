"""Sending work to an executor, with what is large or compiled travelling to each worker once.

An executor cannot address its workers. So a task first goes out with only the token of each
`Parcel` that it needs; a worker that lacks one says so, and the task is sent again with it.
"""

import pickle
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")
_KEPT_BYTES = 2**29
_FIRST_IN_FLIGHT, _MOST_IN_FLIGHT = 4, 64
"""Few tasks go out at first, or all of them would be sent again with the same parcel."""
_TASK_SECONDS, _FEWEST_NODES = 0.1, 4
"""Dask spends 5 to 13 ms of processor time on a task."""


class Workers(NamedTuple):
    executor: Executor
    seconds: float
    """What the loss of one row at one node costs."""

    def parts(self, rows: int, nodes: int) -> list[slice]:
        """The nodes, cut into tasks that are worth sending. None at all for very little work."""
        tasks = min(round(rows * nodes * self.seconds / _TASK_SECONDS), _MOST_IN_FLIGHT)
        step = max(-(-nodes // max(tasks, 1)), _FEWEST_NODES)
        return [slice(at, at + step) for at in range(0, nodes, step)] if tasks else []


class Parcel:
    """An argument that workers keep between tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content
        self.token = uuid.uuid4().hex
        self._packed: bytes | None = None
        self.uses = 0
        _at_home[self.token] = self

    def packed(self) -> bytes:
        import cloudpickle

        self._packed = self._packed or cloudpickle.dumps(self.content)
        return self._packed


class _Ticket(NamedTuple):
    token: str
    packed: bytes | None


class _Lacking(NamedTuple):
    tokens: list[str]


_at_home: "weakref.WeakValueDictionary[str, Parcel]" = weakref.WeakValueDictionary()
_received: dict[str, tuple[Any, int]] = {}


def _redeem(ticket: _Ticket) -> Any:
    if parcel := _at_home.get(ticket.token):
        return parcel.content
    if ticket.token not in _received and ticket.packed:
        while sum(size for _, size in list(_received.values())) > _KEPT_BYTES:
            _received.pop(next(iter(_received)), None)
        _received[ticket.token] = pickle.loads(ticket.packed), len(ticket.packed)
    return _received.get(ticket.token, (ticket,))[0]


def _work(function: Callable[..., Result], *arguments: Any) -> Result | _Lacking:
    opened = [_redeem(item) if isinstance(item, _Ticket) else item for item in arguments]
    lacking = [item.token for item in opened if isinstance(item, _Ticket)]
    return _Lacking(lacking) if lacking else function(*opened)


def as_executor(executor: Any) -> Executor | None:
    if executor is None or isinstance(executor, Executor):
        return executor
    if hasattr(executor, "get_executor"):
        return executor.get_executor(pure=False)
    raise TypeError(
        f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}."
    )


def spread(
    executor: Executor | None, function: Callable[..., Result], tasks: Iterable[tuple[Any, ...]]
) -> Iterator[Result]:
    """`function(*task)` for each task, in order, with a bounded number under way."""
    if executor is None:
        for task in tasks:
            yield function(*(item.content if isinstance(item, Parcel) else item for item in task))
        return

    def submit(task: tuple[Any, ...], enclose: list[str]) -> Future[Any]:
        arguments = [
            _Ticket(item.token, item.packed() if item.token in enclose else None)
            if isinstance(item, Parcel)
            else item
            for item in task
        ]
        return executor.submit(_work, function, *arguments)

    def window(task: tuple[Any, ...]) -> int:
        parcels = [item for item in task if isinstance(item, Parcel)]
        for parcel in parcels:
            parcel.uses += 1
        return min(_FIRST_IN_FLIGHT + min((x.uses for x in parcels), default=0), _MOST_IN_FLIGHT)

    yield from _in_order(submit, iter(tasks), window)


def _in_order(
    submit: Callable[[Any, list[str]], Future[Any]],
    tasks: Iterator[tuple[Any, ...]],
    window: Callable[[tuple[Any, ...]], int],
) -> Iterator[Any]:
    """`window` is told of each task that is done, and says how many may then be under way."""
    from concurrent.futures import FIRST_COMPLETED, wait

    queue, most = deque[list[Any]](), _FIRST_IN_FLIGHT
    try:
        while True:
            while len(queue) < most and (task := next(tasks, None)) is not None:
                queue.append([submit(task, []), task, []])
            if not queue:
                return
            busy = [slot[0] for slot in queue if not slot[0].done()]
            for slot in queue:
                future, task, enclosed = slot
                if future not in busy and isinstance(answer := future.result(), _Lacking):
                    enclosed += answer.tokens
                    slot[0] = submit(task, enclosed)
                    busy.append(slot[0])
            if queue[0][0] in busy:
                wait(busy, return_when=FIRST_COMPLETED)
            else:
                future, task, _ = queue.popleft()
                most = window(task)
                yield future.result()
    finally:
        for future, *_ in queue:
            future.cancel()
