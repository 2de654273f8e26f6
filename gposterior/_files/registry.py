"""What can be saved. Each feature enters its own records and kinds of file here."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from gposterior._core.diagnostics import Diagnostic
from gposterior._files.encoding import Codec

Record = TypeVar("Record")


class Request(NamedTuple):
    """What `load` was given, and the version of the file."""

    name: str
    """Of the file, for messages."""
    version: int
    problem: Any
    method: Any
    eta: Any


Opener = Callable[[Any, Request], Any]
RECORDS: dict[str, Codec] = {}
"""By the tag that each has in a file."""
OPENERS: dict[str, Opener] = {}
"""For each kind of file, what turns its content into the public object."""


def stored(
    tag: str, prepare: Callable[[Any], Any] = lambda record: record
) -> Callable[[type[Record]], type[Record]]:
    """A decorator for a dataclass, whose fields are stored by name once it has been prepared."""

    def register(kind: Any) -> Any:
        names = [field.name for field in dataclasses.fields(kind)]

        def parts(record: Any) -> list[Any]:
            prepared = prepare(record)
            return [{name: getattr(prepared, name) for name in names}]

        RECORDS[tag] = Codec(kind, parts, lambda fields: kind(**fields))
        return kind

    return register


def opens(kind: str) -> Callable[[Opener], Opener]:
    def register(opener: Opener) -> Opener:
        OPENERS[kind] = opener
        return opener

    return register


stored("diagnostic")(Diagnostic)
