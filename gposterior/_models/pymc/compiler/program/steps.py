"""The formula for an entry of a tensor.

A step is one of the `OPERATIONS` on earlier steps, or one of these:

| op | value |
|---|---|
| constant | `value` |
| data | `source[index]`, from a flat array |
| slot | the row `index` of the values that a program holds for each point |
| linear | the row `index` of the sparse matrix `source`, times all those values |
| lookup | `source[argument]`, where a negative argument counts from the end |

`index` has an entry for each of the tensor's, and is broadcast as NumPy's arrays are.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from gposterior._core.types import Array

_TRUTH_VALUES = np.array([0.0, 1.0])
_MOST_STEPS = 50_000
_MOST_FACTORS = 4
"""A whole power up to this is multiplied out."""


class Unsupported(Exception):
    """The graph has something that no program can compute."""


@dataclass(eq=False)
class Step:
    op: str
    arguments: tuple["Step", ...] = ()
    shape: tuple[int, ...] = ()
    """It has 1 on each axis along which the step does not vary, and is () if it never does."""
    value: float | None = None
    source: Any = None
    index: Array | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def common_shape(shapes: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
    """As `np.broadcast_shapes`, which is slow enough to delay a learner's every row."""
    distinct = set(shapes) - {()}
    return np.broadcast_shapes(*distinct) if len(distinct) > 1 else next(iter(distinct), ())


def in_order(last: Step) -> list[Step]:
    """The steps that `last` needs, each after its arguments, and then itself."""
    ordered: dict[Step, None] = {}
    pending = [last]
    while pending:
        if missing := [x for x in pending[-1].arguments if x not in ordered]:
            pending += reversed(missing)
        else:
            ordered[pending.pop()] = None
    return list(ordered)


def _compact(index: Array) -> Array:
    """With one entry on each axis along which it does not vary."""
    for axis in range(index.ndim):
        first = index[(slice(None),) * axis + (slice(1),)]
        if not index.strides[axis] or (index == first).all():
            index = first
    return index.reshape(()) if index.size == 1 else index


class StepBuilder:
    """Makes equal steps one object, so that each is computed once, and simplifies them."""

    def __init__(self) -> None:
        self._steps: dict[Hashable, Step] = {}

    def _unique(self, step: Step) -> Step:
        if len(self._steps) > _MOST_STEPS:
            raise Unsupported("its formulas are too long")
        index = None if step.index is None else step.index.tobytes()
        key = (step.op, step.arguments, step.shape, step.value, id(step.source), index)
        return self._steps.setdefault(key, step)

    def constant(self, value: float) -> Step:
        return self._unique(Step("constant", value=float(value)))

    def leaf(self, op: str, index: Array, source: Any = None) -> Step:
        index = _compact(np.asarray(index, np.int64))
        if source is _TRUTH_VALUES and not index.ndim:
            return self.constant(index.item())
        return self._unique(Step(op, shape=index.shape, source=source, index=index))

    def mask(self, holds: Array) -> Step:
        """It follows from shapes and not from data, so the code may be specialised to it."""
        return self.leaf("data", holds, _TRUTH_VALUES)

    def lookup(self, table: Array, position: Step) -> Step:
        return self._unique(Step("lookup", (position,), position.shape, source=table))

    def apply(self, op: str, *arguments: Step) -> Step:
        if simpler := self._simplified(op, *arguments):
            return simpler
        return self._unique(Step(op, arguments, common_shape(x.shape for x in arguments)))

    def reindexed(self, last: Step, new_index: Callable[[Array], Array]) -> Step:
        """The same formula, with each leaf that varies read at other places."""
        new: dict[Step, Step] = {}
        for step in in_order(last):
            arguments = [new[x] for x in step.arguments]
            if not step.shape:
                new[step] = step
            elif step.index is not None:
                new[step] = self.leaf(step.op, new_index(step.index), step.source)
            elif step.op == "lookup":
                new[step] = self.lookup(step.source, *arguments)
            else:
                new[step] = self.apply(step.op, *arguments)
        return new[last]

    def _simplified(self, op: str, x: Step, *rest: Step) -> Step | None:
        """The simplifications that spare PyMC's densities most of their exponentials."""
        if op == "log" and x.op == "exp":
            return x.arguments[0]
        if op == "pow" and rest[0].value is not None:
            return self._constant_power(x, rest[0].value)
        if op in ("mul", "and") and x.value == 1:
            return rest[0]
        if op in ("mul", "and") and rest[0].value == 1:
            return x
        if op == "mul" and x is rest[0] and x.op == "div":
            return self._squared_quotient(*x.arguments)
        if op == "le" and _is_always_at_most(x, rest[0]):
            return self.constant(1)
        if op == "switch":
            return self._simplified_switch(x, *rest)
        return None

    def _squared_quotient(self, x: Step, y: Step) -> Step | None:
        """Division is slow. Only here is it replaced, since a square needs no exact rounding."""
        if x.shape and not y.shape:
            return self.square(self.apply("mul", x, self.reciprocal(y)))
        return None

    def _constant_power(self, x: Step, exponent: float) -> Step | None:
        if exponent < 0 and (positive_power := self._constant_power(x, -exponent)):
            return self.reciprocal(positive_power)
        if exponent == 0.5:
            return self.apply("sqrt", x)
        if exponent in range(1, _MOST_FACTORS + 1):
            return reduce(lambda y, _: self.apply("mul", x, y), range(1, int(exponent)), x)
        return None

    def _simplified_switch(self, condition: Step, if_true: Step, if_false: Step) -> Step | None:
        if condition.value is not None:
            return if_true if condition.value else if_false
        if if_true.op != if_false.op or if_true.op == "lookup":
            return None
        # switch(c, f(x), f(y)) is f(switch(c, x, y)), which computes f once.
        pairs = list(zip(if_true.arguments, if_false.arguments, strict=True))
        if sum(x is not y for x, y in pairs) != 1:
            return None
        arguments = [x if x is y else self.apply("switch", condition, x, y) for x, y in pairs]
        return self.apply(if_true.op, *arguments)

    # The functions that a program lacks, in terms of those that it has.

    def greater(self, x: Step, y: Step) -> Step:
        return self.apply("lt", y, x)

    def greater_or_equal(self, x: Step, y: Step) -> Step:
        return self.apply("le", y, x)

    def sign(self, x: Step) -> Step:
        is_positive = self.apply("lt", self.constant(0), x)
        is_negative = self.apply("lt", x, self.constant(0))
        return self.apply("switch", self.is_nan(x), x, self.apply("sub", is_positive, is_negative))

    def square(self, x: Step) -> Step:
        return self.apply("mul", x, x)

    def reciprocal(self, x: Step) -> Step:
        return self.apply("div", self.constant(1), x)

    def clip(self, x: Step, low: Step, high: Step) -> Step:
        """Where the ends cross, PyTensor tests the lower first."""
        capped = self.apply("min", x, high)
        return self.apply("switch", self.apply("lt", x, low), low, capped)

    def is_nan(self, x: Step) -> Step:
        return self.apply("neq", x, x)

    def is_infinite(self, x: Step) -> Step:
        return self.apply("eq", self.apply("abs", x), self.constant(math.inf))

    def logical_not(self, x: Step) -> Step:
        return self.apply("eq", x, self.constant(0))

    def log_add_exp(self, *terms: Step) -> Step:
        return reduce(self._log_add_two, terms)

    def _log_add_two(self, x: Step, y: Step) -> Step:
        is_ordered = self.apply("lt", x, y)
        high = self.apply("switch", is_ordered, y, x)
        gap = self.apply("sub", self.apply("switch", is_ordered, x, y), high)
        total = self.apply("add", high, self.apply("softplus", gap))
        is_gap_undefined = self.apply("and", self.is_infinite(high), self.apply("eq", x, y))
        return self.apply("switch", is_gap_undefined, high, total)

    def x_log_y(self, x: Step, y: Step) -> Step:
        return self._times_unless_zero(x, "log", y)

    def x_log1p_y(self, x: Step, y: Step) -> Step:
        return self._times_unless_zero(x, "log1p", y)

    def _times_unless_zero(self, x: Step, op: str, y: Step) -> Step:
        """x op(y), or 0 where x is 0 and op(y) is not finite, unless y is NaN."""
        factor = self.apply(op, y)
        is_finite = self.apply("lt", self.apply("abs", factor), self.constant(math.inf))
        is_plain = self.apply("or", self.apply("or", x, is_finite), self.is_nan(y))
        return self.apply("switch", is_plain, self.apply("mul", x, factor), self.constant(0))


def _is_always_at_most(x: Step, y: Step) -> bool:
    """Whether x ≤ y follows from the range of a link function."""
    if x.value == 0 and y.op in ("exp", "sigmoid"):
        return True
    return x.op == "sigmoid" and y.value == 1
