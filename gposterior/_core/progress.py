"""A progress bar that deep code can feed without being handed it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gposterior._core.process import settings_kept

_QUIET_SECONDS = 0.7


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


class _Watch:
    def __init__(self) -> None:
        self.since = time.monotonic()
        self.text, self.share = "Adapting nodes", 0.0
        self.bar: _Bar | None = None
        self.lock = threading.Lock()


_watch: ContextVar[_Watch | None] = ContextVar("gposterior_progress", default=None)


_stop: ContextVar[threading.Event | None] = ContextVar("gposterior_stop", default=None)


class Stopped(Exception):
    """Raised on a helping thread once its caller has given up."""


def stop_when(event: threading.Event) -> None:
    """Make the next `report` in this context raise, since Ctrl-C reaches only the main thread."""
    _stop.set(event)


@contextmanager
def long_call(progressbar: bool) -> Iterator[None]:
    """What surrounds the work of every public call."""
    with settings_kept(), _showing_progress(progressbar):
        yield


@contextmanager
def _showing_progress(wanted: bool) -> Iterator[None]:
    if not wanted or _watch.get():
        yield
        return
    watch = _Watch()
    token = _watch.set(watch)
    try:
        yield
    finally:
        _watch.reset(token)
        if watch.bar and watch.bar.display.live.is_started:
            watch.bar.display.stop()


def report(text: str | None = None, share: float | None = None) -> None:
    """Change what the bar says, how full it is, or both. Quick work shows no bar."""
    if (stop := _stop.get()) and stop.is_set():
        raise Stopped
    if not (watch := _watch.get()):
        return
    watch.text = text or watch.text
    # A full bar would stop rich's clock and spinner.
    watch.share = watch.share if share is None else min(share, 0.999)
    if time.monotonic() - watch.since > _QUIET_SECONDS:
        with watch.lock:
            watch.bar = watch.bar or _Bar()
        watch.bar.display.update(watch.bar.task, description=watch.text, completed=watch.share)
