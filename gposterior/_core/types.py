"""Type aliases, and the few operations on parameter values that every layer needs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gposterior._core.effect import Effect

Array: TypeAlias = NDArray[Any]
Values: TypeAlias = Array | dict[str, Array]
"""Parameter values at N nodes: an array with N first, or a dict of such arrays."""

Spans: TypeAlias = Callable[[int, int], Array]
"""From the first row and the one after the last to those rows' losses at some nodes."""

Seed: TypeAlias = int | np.random.Generator | None
Eta: TypeAlias = float | Callable[[int], float] | Literal["adaptive", "theory"] | None
RangeArgument: TypeAlias = tuple[float, float] | Literal["auto"] | None
Quantity: TypeAlias = Callable[[Any], Any] | Effect
"""A function of the parameters, which returns an array with the nodes first."""
VarNames: TypeAlias = str | Quantity | Sequence[str | Quantity] | Mapping[str, Quantity] | None


def named(values: Values) -> dict[str, Array]:
    """As a dict, in which a lone array is called theta."""
    return values if isinstance(values, dict) else {"theta": values}


def count(values: Values) -> int:
    """A space with no parameters has one node."""
    return next((len(array) for array in named(values).values()), 1)


def each(values: Values, function: Callable[[Array], Array]) -> Values:
    if isinstance(values, dict):
        return {name: function(array) for name, array in values.items()}
    return function(values)


def take(values: Values, index: Array | slice | list[int]) -> Values:
    return each(values, lambda array: array[index])


def join(parts: Sequence[Any]) -> Values:
    if isinstance(parts[0], dict):
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return np.concatenate(parts)


def describe(values: Values, node: int) -> str:
    """One node's values, for an error message."""
    return ", ".join(
        f"{name}={np.array2string(np.asarray(array[node]), threshold=8, precision=6)}"
        for name, array in named(values).items()
    )


def frozen(array: Array) -> Array:
    """A read-only view."""
    view = array.view()
    view.setflags(write=False)
    return view


def extended(array: Array, new: Array) -> Array:
    """The rows of both, in a buffer that grows by half, so that many additions cost few copies."""
    size = len(array)
    total = size + len(new)
    buffer = array.base
    fits = isinstance(buffer, np.ndarray) and buffer.shape[1:] == new.shape[1:]
    if buffer is None or not (fits and len(buffer) >= total):
        buffer = np.empty((total + total // 2, *new.shape[1:]), new.dtype)
        buffer[:size] = array
    buffer[size:total] = new
    return buffer[:total]
