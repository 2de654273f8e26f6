"""Settings of the whole process, which a call must leave as it found them.

Saving and restoring them call by call goes wrong when calls overlap on threads. So the first call
to begin saves them, and the last to end restores them.
"""

import multiprocessing
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Undo = Callable[[], object]


class _SharedContext:
    """The first to enter calls `begin`, and the last to leave calls what that returned."""

    def __init__(self, begin: Callable[[], Undo]) -> None:
        self.begin = begin
        self.reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.lock = threading.RLock()
        self.users: set[object] = set()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        user = object()
        try:
            with self.lock:
                if not self.users:
                    self.undo = self.begin()
                self.users.add(user)
            yield
        finally:
            with self.lock:
                is_last = self.users == {user}
                self.users.discard(user)
                if is_last:
                    self.undo()


def _save_settings() -> Undo:
    """Importing ArviZ adds filters, and numba's thread count fixes the start method."""
    filters = warnings.filters
    entries = list(filters)
    method = multiprocessing.get_start_method(allow_none=True)

    def restore() -> None:
        if warnings.filters is not filters or filters != entries:
            warnings.filters = filters
            filters[:] = entries  # type: ignore[index]
            with warnings.catch_warnings():  # It tells Python that the filters have changed.
                pass
        if multiprocessing.get_start_method(allow_none=True) != method:
            multiprocessing.set_start_method(method, force=True)

    return restore


def _limit_blas() -> Undo:
    import threadpoolctl

    # From 3.8, only the thread that set OpenBLAS's limit may change it, until it lets go.
    release_control = getattr(
        threadpoolctl.OpenBLASController, "clear_controlling_thread", lambda: None
    )
    limiter = threadpoolctl.ThreadpoolController().select(user_api="blas").limit(limits=1)
    release_control()

    def restore() -> None:
        limiter.restore_original_limits()
        release_control()

    return restore


settings_kept = _SharedContext(_save_settings)
"""A context, or a decorator, that keeps the warning filters and multiprocessing's start method."""
one_blas_thread = _SharedContext(_limit_blas)
"""One thread is faster on small matrices, and gives every worker the same digits."""
