"""Names for the parts of PyTensor's graphs, and a way to ask which operation made a variable.

Operations are recognised by the names of their classes and not by `isinstance`, because classes
move between modules, and come and go, from one version of PyTensor or PyMC to the next. A name that
is out of date matches nothing, in silence, so tests/models/pymc/test_operator_names.py looks each
one up.
"""

from typing import Any, TypeAlias

import pymc
from pytensor import graph

Variable: TypeAlias = graph.Variable
"""A symbolic array. It also stands for the whole graph that computes it."""
Apply: TypeAlias = graph.Apply
"""A node of a graph: one operation, with its input and output variables."""
Op: TypeAlias = graph.Op
Model: TypeAlias = pymc.Model
CompiledFunction: TypeAlias = Any
"""What `pytensor.function` returns. Its class is in different modules in PyTensor 2 and 3."""

Shape: TypeAlias = tuple[int, ...]
Shapes: TypeAlias = dict[str, Shape]
"""The shapes of some variables, by name."""


def _operation(source: Variable | Apply | Op) -> Op | None:
    if isinstance(source, graph.Variable):
        return source.owner.op if source.owner else None
    if isinstance(source, graph.Apply):
        return source.op
    return source


def operation_name(source: Variable | Apply | Op, *, inner: bool = False) -> str:
    """The name of the operation's class, or "" for a variable that no operation made.

    With `inner`, an operation that repeats another goes by the name of that one: "Exp" and not
    "Elemwise", "Dot" and not "Blockwise", and also "Add" and not "Sum".
    """
    op = _operation(source)
    if op is None:
        return ""
    if inner:
        op = getattr(op, "scalar_op", getattr(op, "core_op", op))
    return type(op).__name__


def operation_classes(source: Variable | Apply | Op) -> list[str]:
    """The names of the operation's class and of those that it derives from."""
    op = _operation(source)
    if op is None:
        return []
    return [cls.__name__ for cls in type(op).__mro__]


def is_constant(variable: Variable) -> bool:
    """Whether its value is part of the graph, as `variable.data`."""
    return hasattr(variable, "data")
