"""The elementwise operations of a program, each with its partial derivatives.

All values are floats, and a truth value is 0 or 1.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from gposterior._core.lanes import functions as f
from gposterior._core.lanes.vector import Mask, Vector

Partial: TypeAlias = Vector | Mask | float | None
"""A mask stands for 1 where it holds and 0 elsewhere, and None for 0."""
_ERF_SLOPE = 2 / math.sqrt(math.pi)


class Operation(NamedTuple):
    value: Callable[..., Vector]
    partials: Callable[..., Sequence[Partial]] | None = None
    """From the result and then the arguments. An operation without them is piecewise constant."""


def _holds(x: Vector) -> Mask:
    return ~x.equals(0)


def _test(condition: Callable[..., Mask]) -> Operation:
    return Operation(lambda *arguments: condition(*arguments).choose(1, 0))


def _of_one(value: Callable[[Vector], Vector], slope: Callable[..., Partial]) -> Operation:
    return Operation(value, lambda result, x: [slope(result, x)])


def _to_the_chosen(result: Vector, x: Vector, _: Vector) -> list[Partial]:
    """At a tie, the first argument is the one chosen."""
    return [result.equals(x), ~result.equals(x)]


def _power_partials(result: Vector, x: Vector, y: Vector) -> list[Partial]:
    by_base = x.equals(0).choose_lazily(lambda: y * f.from_c("pow", x, y - 1), y * result / x)
    return [y.equals(0).choose(0, by_base), x.equals(0).choose(0, result * f.log(x))]


def _tanh_slope(_: Vector, x: Vector) -> Vector:
    return 4 * f.sigmoid_slope(2 * x)


OPERATIONS = {
    "add": Operation(operator.add, lambda _, x, y: [1.0, 1.0]),
    "sub": Operation(operator.sub, lambda _, x, y: [1.0, -1.0]),
    "mul": Operation(operator.mul, lambda _, x, y: [y, x]),
    "div": Operation(operator.truediv, lambda result, x, y: [1 / y, result * (-1 / y)]),
    "min": Operation(f.minimum, _to_the_chosen),
    "max": Operation(f.maximum, _to_the_chosen),
    "pow": Operation(f.power, _power_partials),
    "switch": Operation(
        lambda condition, x, y: _holds(condition).choose(x, y),
        lambda _, condition, x, y: [None, _holds(condition), ~_holds(condition)],
    ),
    "lt": _test(operator.lt),
    "le": _test(operator.le),
    "eq": _test(Vector.equals),
    "neq": _test(lambda x, y: ~x.equals(y)),
    "and": _test(lambda x, y: _holds(x) & _holds(y)),
    "or": _test(lambda x, y: _holds(x) | _holds(y)),
    "trunc": Operation(lambda x: x.built_in("trunc")),
    "floor": Operation(lambda x: x.built_in("floor")),
    # The maximum that shifts exponentials. Its slope would cancel, and NaN shows in those anyway.
    "larger": Operation(lambda x, y: (x > y).choose(x, y)),
    "neg": _of_one(operator.neg, lambda _, x: -1.0),
    "abs": _of_one(abs, lambda _, x: (x < 0).choose(-1, (x > 0).choose(1, 0))),
    "sqrt": _of_one(f.sqrt, lambda result, x: 0.5 / result),
    "exp": _of_one(f.exp, lambda result, x: result),
    "expm1": _of_one(f.expm1, lambda _, x: f.exp(x)),
    "log": _of_one(f.log, lambda _, x: 1 / x),
    "log1p": _of_one(f.log1p, lambda _, x: 1 / (1 + x)),
    "log1mexp": _of_one(f.log1mexp, lambda _, x: -1 / f.expm1(-x)),
    "softplus": _of_one(f.softplus, lambda _, x: f.sigmoid(x)),
    "sigmoid": _of_one(f.sigmoid, lambda _, x: f.sigmoid_slope(x)),
    "tanh": _of_one(f.tanh, _tanh_slope),
    "gammaln": _of_one(f.gammaln, lambda _, x: f.digamma(x)),
    "sin": _of_one(partial(f.from_c, "sin"), lambda _, x: f.from_c("cos", x)),
    "cos": _of_one(partial(f.from_c, "cos"), lambda _, x: -f.from_c("sin", x)),
    "erf": _of_one(partial(f.from_c, "erf"), lambda _, x: _ERF_SLOPE * f.exp(-x * x)),
    "erfc": _of_one(partial(f.from_c, "erfc"), lambda _, x: -_ERF_SLOPE * f.exp(-x * x)),
    "erfcx": _of_one(f.erfcx, lambda result, x: 2 * x * result - _ERF_SLOPE),
}


class Adjoint(NamedTuple):
    """The derivative of the log density by a term, which is 0 wherever `is_live` does not hold.

    The mask is applied last. So a branch that a switch does not take adds nothing to a slope, even
    if its own slope is infinite.
    """

    vector: Vector
    is_live: Mask | None = None

    @classmethod
    def gathered(cls, vector: Vector) -> "Adjoint":
        """A stored sum of others. It has no mask of its own, so it is live where it is not 0."""
        return cls(vector, _holds(vector))

    def masked(self) -> Vector:
        return self.is_live.choose(self.vector, 0) if self.is_live else self.vector

    def added_to(self, total: Vector) -> Vector:
        if self.is_live:
            return self.is_live.choose(total + self.vector, total)
        return total + self.vector

    def plus(self, other: "Adjoint") -> "Adjoint":
        if self.is_live is other.is_live:
            return Adjoint(self.vector + other.vector, self.is_live)
        is_live = self.is_live | other.is_live if self.is_live and other.is_live else None
        return Adjoint(other.added_to(self.masked()), is_live)

    def times(self, partial: Vector | Mask | float) -> "Adjoint":
        if isinstance(partial, Mask):
            return Adjoint(self.vector, self.is_live & partial if self.is_live else partial)
        return Adjoint(self.vector * partial, self.is_live)
