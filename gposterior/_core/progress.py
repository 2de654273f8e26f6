"""A progress bar that deep code can feed without being handed it.

A public call opens `long_call`, and any code below it may then `report`. That is also the point at
which a job on a thread learns that it should stop, since Ctrl-C reaches only the main thread.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gposterior._core.process import settings_kept

_QUIET_SECONDS = 0.7
"""Work that is over sooner shows no bar."""
_FULLEST = 0.999
"""A full bar would stop rich's clock and spinner."""


class _Bar:
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        self.console = Console(stderr=True)
        self.display = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            console=self.console,
            transient=True,
            redirect_stdout=False,
        )
        self.task = self.display.add_task("", total=1.0)
        if self.console.is_terminal or self.console.is_jupyter:
            self.display.start()


class _Progress:
    """How far one public call has come. Its bar is made only once it has taken a while."""

    def __init__(self) -> None:
        self.started_at = time.monotonic()
        self.text = "Adapting nodes"
        self.share = 0.0
        self.bar: _Bar | None = None
        self._lock = threading.Lock()

    def update(self, text: str | None, share: float | None) -> None:
        if text:
            self.text = text
        if share is not None:
            self.share = min(share, _FULLEST)
        if time.monotonic() - self.started_at <= _QUIET_SECONDS:
            return
        with self._lock:
            if self.bar is None:
                self.bar = _Bar()
        self.bar.display.update(self.bar.task, description=self.text, completed=self.share)

    def close(self) -> None:
        if self.bar and self.bar.display.live.is_started:
            self.bar.display.stop()


_progress: ContextVar[_Progress | None] = ContextVar("gposterior_progress", default=None)
_stops: ContextVar[tuple[threading.Event, ...]] = ContextVar("gposterior_stops", default=())


class Stopped(Exception):
    """Raised in a job once its caller has given up."""


@contextmanager
def stopping_when(event: threading.Event) -> Iterator[None]:
    """Within this, `report` raises `Stopped` once the event, or an enclosing one, is set."""
    token = _stops.set((*_stops.get(), event))
    try:
        yield
    finally:
        _stops.reset(token)


@contextmanager
def long_call(progressbar: bool) -> Iterator[None]:
    """What surrounds the work of every public call."""
    with settings_kept(), _showing_progress(progressbar):
        yield


@contextmanager
def _showing_progress(wanted: bool) -> Iterator[None]:
    if not wanted or _progress.get():
        yield
        return
    progress = _Progress()
    token = _progress.set(progress)
    try:
        yield
    finally:
        _progress.reset(token)
        progress.close()


def report(text: str | None = None, share: float | None = None) -> None:
    """Change what the bar says, how full it is, or both. Quick work shows no bar."""
    for stop in _stops.get():
        if stop.is_set():
            raise Stopped
    if progress := _progress.get():
        progress.update(text, share)
