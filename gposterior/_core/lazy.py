"""A figure that is computed when it is first asked for."""

from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Lazy(Generic[Value]):
    def __init__(self, compute: Callable[[], Value] | None) -> None:
        self._compute = compute
        self._value: Value

    @classmethod
    def of(cls, value: Value) -> "Lazy[Value]":
        lazy = cls(None)
        lazy._value = value
        return lazy

    @property
    def ready(self) -> bool:
        return self._compute is None

    def get(self) -> Value:
        if compute := self._compute:
            self._value = compute()
            self._compute = None
        return self._value
