"""The small language between a PyTensor graph and a program.

A step gives one float for each row and node. It is an operation of `formula.ARITHMETIC` or of
`program.OPERATIONS` on earlier steps, or one of these:

| op | value | `graphs` |
|---|---|---|
| constant | `value` | |
| scalar | a function of the data alone | that function |
| node | a function of the parameters alone | that function |
| linear | Σⱼ coefficients[row, j] × vector[indices[row, j]] | vector, coefficients, indices |
| lookup | a constant table's entry at the argument | the table |
"""

import math
from dataclasses import dataclass
from functools import cache

from gposterior._models.pymc.symbolic import Variable


@dataclass(eq=False)
class Step:
    op: str
    arguments: tuple["Step", ...]
    graphs: tuple[Variable, ...]
    value: float | None


class StepBuilder:
    """Makes equal steps one object, so that each is computed once, and simplifies them."""

    def __init__(self) -> None:
        self._unique = cache(Step)

    def constant(self, value: float) -> Step:
        return self._unique(op="constant", arguments=(), graphs=(), value=float(value))

    def leaf(self, op: str, *graphs: Variable) -> Step:
        return self._unique(op=op, arguments=(), graphs=graphs, value=None)

    def lookup(self, table: Variable, index: Step) -> Step:
        return self._unique(op="lookup", arguments=(index,), graphs=(table,), value=None)

    def apply(self, op: str, *arguments: Step) -> Step:
        if simpler := self._simplified(op, *arguments):
            return simpler
        return self._unique(op=op, arguments=arguments, graphs=(), value=None)

    def _simplified(self, op: str, x: Step, *rest: Step) -> Step | None:
        """The simplifications that spare PyMC's densities most of their exponentials."""
        if op == "log" and x.op == "exp":
            return x.arguments[0]
        if op == "pow" and rest[0].value == 2:
            return self.square(x)
        if op == "mul" and x.value == 1:
            return rest[0]
        if op == "mul" and rest[0].value == 1:
            return x
        if op == "le" and _is_always_at_most(x, rest[0]):
            return self.constant(1)
        if op == "switch":
            return self._simplified_switch(x, *rest)
        return None

    def _simplified_switch(self, condition: Step, if_true: Step, if_false: Step) -> Step | None:
        if condition.value is not None:
            return if_true if condition.value else if_false
        if if_true.op != if_false.op or if_true.graphs:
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
        return self.apply("sub", is_positive, is_negative)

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

    def log_add_exp(self, x: Step, y: Step) -> Step:
        high = self.apply("max", x, y)
        gap = self.apply("sub", self.apply("min", x, y), high)
        total = self.apply("add", high, self.apply("softplus", gap))
        # Between two terms of -inf, the gap is NaN.
        both_vanish = self.apply("eq", high, self.constant(-math.inf))
        return self.apply("switch", both_vanish, high, total)


def _is_always_at_most(x: Step, y: Step) -> bool:
    """Whether x ≤ y follows from the range of a link function."""
    if x.value == 0 and y.op in ("exp", "sigmoid"):
        return True
    return x.op == "sigmoid" and y.value == 1
