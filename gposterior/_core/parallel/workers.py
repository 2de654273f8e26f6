"""Running tasks on a user's executor: `spread` is to it what `run_jobs` is to threads.

An argument that is large or compiled is wrapped in a `Parcel`, and travels to each worker once. An
executor cannot address its workers, so a task first goes out with only the token of each parcel
that it needs. A worker that lacks one says so, and the task is sent again with its content.
"""

import math
import pickle
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

Result = TypeVar("Result")
Arguments: TypeAlias = tuple[object, ...]

_CACHE_BYTES = 2**29
"""Past this size, a worker forgets its oldest parcels."""
_FIRST_IN_FLIGHT = 4
"""Few tasks go out at first, or all of them would be sent again with the same parcel."""
_MOST_IN_FLIGHT = 64
_TASK_SECONDS = 0.1
"""The work that makes a task worth sending. Dask spends 5 to 13 ms of processor time on each."""
_FEWEST_NODES = 4


class Workers(NamedTuple):
    """An executor, with the cost of the loss that it is to evaluate."""

    executor: Executor
    seconds: float
    """What the loss of one row at one node costs."""

    def parts(self, rows: int, nodes: int) -> list[slice]:
        """The nodes, cut into tasks that are worth sending. None at all for very little work."""
        tasks = min(round(rows * nodes * self.seconds / _TASK_SECONDS), _MOST_IN_FLIGHT)
        if not tasks:
            return []
        step = max(math.ceil(nodes / tasks), _FEWEST_NODES)
        return [slice(start, start + step) for start in range(0, nodes, step)]


class Parcel:
    """An argument that workers keep between tasks."""

    def __init__(self, content: object) -> None:
        self.content = content
        self.token = uuid.uuid4().hex
        self.uses = 0
        """How many finished tasks have needed it."""
        self._packed: bytes | None = None
        _local_parcels[self.token] = self

    def packed(self) -> bytes:
        import cloudpickle

        if self._packed is None:
            self._packed = cloudpickle.dumps(self.content)
        return self._packed


class _ParcelReference(NamedTuple):
    """What is sent in place of a parcel."""

    token: str
    packed: bytes | None
    """The content, if a worker has asked for it."""


class _MissingParcels(NamedTuple):
    """A worker's answer when it cannot run a task yet."""

    tokens: list[str]


class _ReceivedParcel(NamedTuple):
    content: object
    size: int


_local_parcels: "weakref.WeakValueDictionary[str, Parcel]" = weakref.WeakValueDictionary()
"""Those made in this process, which an executor's threads can use as they are."""
_received_parcels: dict[str, _ReceivedParcel] = {}
"""A worker's cache, with the oldest first."""


def _resolve(reference: _ParcelReference) -> object:
    """The parcel's content, or the reference itself if this worker does not have it."""
    if parcel := _local_parcels.get(reference.token):
        return parcel.content
    if reference.token not in _received_parcels and reference.packed:
        # The worker's other threads may change the cache meanwhile, hence the copy.
        while sum(x.size for x in list(_received_parcels.values())) > _CACHE_BYTES:
            _received_parcels.pop(next(iter(_received_parcels)), None)
        content = pickle.loads(reference.packed)
        _received_parcels[reference.token] = _ReceivedParcel(content, len(reference.packed))
    if received := _received_parcels.get(reference.token):
        return received.content
    return reference


def _run_on_worker(function: Callable[..., Result], *arguments: object) -> Result | _MissingParcels:
    resolved = [_resolve(x) if isinstance(x, _ParcelReference) else x for x in arguments]
    if missing := [x.token for x in resolved if isinstance(x, _ParcelReference)]:
        return _MissingParcels(missing)
    return function(*resolved)


class _Task(Generic[Result]):
    """One call that is under way on the executor. It is sent as it is made."""

    def __init__(
        self, executor: Executor, function: Callable[..., Result], arguments: Arguments
    ) -> None:
        self._executor = executor
        self._function = function
        self._arguments = arguments
        self._requested_tokens: list[str] = []
        self.future = self._send()

    def _send(self) -> Future[Result | _MissingParcels]:
        arguments = [self._reference(x) if isinstance(x, Parcel) else x for x in self._arguments]
        return self._executor.submit(_run_on_worker, self._function, *arguments)

    def _reference(self, parcel: Parcel) -> _ParcelReference:
        packed = parcel.packed() if parcel.token in self._requested_tokens else None
        return _ParcelReference(parcel.token, packed)

    def poll(self) -> bool:
        """Whether it has finished. This raises its error, or resends it with missing parcels."""
        if not self.future.done():
            return False
        answer = self.future.result()
        if isinstance(answer, _MissingParcels):
            self._requested_tokens += answer.tokens
            self.future = self._send()
            return False
        return True

    def result(self) -> Result:
        """Once `poll` has said that it has finished."""
        answer = self.future.result()
        assert not isinstance(answer, _MissingParcels)
        return answer

    def count_uses(self) -> int:
        """Count one more use of each of its parcels, and return the fewest that any has had."""
        parcels = [x for x in self._arguments if isinstance(x, Parcel)]
        for parcel in parcels:
            parcel.uses += 1
        return min((parcel.uses for parcel in parcels), default=0)


def as_executor(executor: Any) -> Executor | None:
    """The user's argument, checked. A Dask Client gives an executor of its own."""
    if executor is None or isinstance(executor, Executor):
        return executor
    if hasattr(executor, "get_executor"):
        return executor.get_executor(pure=False)
    raise TypeError(
        f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}."
    )


def spread(
    executor: Executor | None, function: Callable[..., Result], tasks: Iterable[Arguments]
) -> Iterator[Result]:
    """`function(*task)` for each task, in order, with a bounded number under way.

    After an error or Ctrl-C the tasks that have not begun are cancelled, and the error is that of
    the earliest task that has failed. Without an executor, the calling thread runs them one by one.
    """
    if executor is None:
        for arguments in tasks:
            yield function(*(x.content if isinstance(x, Parcel) else x for x in arguments))
        return

    unsent = iter(tasks)
    in_flight: deque[_Task[Result]] = deque()
    limit = _FIRST_IN_FLIGHT
    try:
        while True:
            while len(in_flight) < limit and (next_arguments := next(unsent, None)) is not None:
                in_flight.append(_Task(executor, function, next_arguments))
            if not in_flight:
                return
            unfinished = [task.future for task in in_flight if not task.poll()]
            if in_flight[0].future in unfinished:
                wait(unfinished, return_when=FIRST_COMPLETED)
                continue
            finished = in_flight.popleft()
            # The more often the parcels have been used, the more workers have them.
            limit = min(_FIRST_IN_FLIGHT + finished.count_uses(), _MOST_IN_FLIGHT)
            yield finished.result()
    finally:
        for task in in_flight:
            task.future.cancel()
