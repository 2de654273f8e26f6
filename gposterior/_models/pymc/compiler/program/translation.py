"""Reading a PyTensor graph into fields, for one set of data."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.dependence import has_varying_shape, varying_nodes
from gposterior._models.pymc.compiler.functions import LOCK, python_function
from gposterior._models.pymc.compiler.program.fields import Field, Fields
from gposterior._models.pymc.compiler.program.rules import Call, Rule, rule_for
from gposterior._models.pymc.compiler.program.steps import Unsupported
from gposterior._models.pymc.symbolic import (
    Variable,
    is_constant,
    operation_name,
)


class Translation:
    """Of the part of a graph between its `sources`, by default the parameters, and its outputs.

    All else that this part reads depends on the data alone, or on the shapes of the parameters.
    PyTensor computes that once for each set of data.
    """

    def __init__(
        self,
        outputs: Sequence[Variable],
        parameters: Collection[Variable],
        data: Sequence[Variable],
        sources: Collection[Variable] | None = None,
    ) -> None:
        self.outputs = outputs
        self.sources = list(parameters if sources is None else sources)
        nodes = varying_nodes(self.sources, outputs)
        self.rules = {x: _rule_for(x) for node in nodes for x in node.outputs}
        """In the order in which the variables are computed."""
        read = dict.fromkeys([*outputs, *(x for node in nodes for x in node.inputs)])
        if any(str(getattr(x.type, "dtype", "")).startswith("complex") for x in read):
            raise Unsupported("it has complex numbers")
        if has_varying_shape(parameters, outputs) or not all(
            hasattr(x, "shape") for x in self.sources
        ):
            raise Unsupported("a parameter sets a shape")
        varying = {*self.sources, *self.rules}
        self.fixed = [x for x in read if x not in varying and not is_constant(x)]
        shapes = [x.shape for x in self.sources]
        self._compute_fixed = python_function([*parameters, *data], [*shapes, *self.fixed])

    def on_data(self, arguments: Sequence[Array]) -> "BoundTranslation":
        """The values that it is given for the parameters serve only for their shapes."""
        with LOCK, np.errstate(all="ignore"):
            values = self._compute_fixed(*arguments)
        shapes = [tuple(map(int, x)) for x in values[: len(self.sources)]]
        fixed = dict(zip(self.fixed, values[len(self.sources) :], strict=True))
        return BoundTranslation(self, shapes, fixed)


def _rule_for(variable: Variable) -> Rule:
    if rule := rule_for(variable):
        return rule
    raise Unsupported(f"it uses {operation_name(variable, inner=True)}")


class BoundTranslation:
    def __init__(
        self, graph: Translation, shapes: list[tuple[int, ...]], fixed: Mapping[Variable, Any]
    ) -> None:
        self.graph = graph
        self.source_shapes = shapes
        self.fixed = fixed

    def outputs(self, fields: Fields, sources: Sequence[Field]) -> list[Field]:
        known: dict[Variable, Any] = dict(zip(self.graph.sources, sources, strict=True))
        known |= self.fixed

        def value_of(variable: Variable) -> Any:
            return variable.data if is_constant(variable) else known[variable]

        @cache
        def field_of(variable: Variable) -> Field:
            value = value_of(variable)
            if isinstance(value, Field):
                return value
            if is_constant(variable) and np.size(value) == 1:
                return Field(fields.steps.constant(np.asarray(value).item()), np.shape(value))
            return fields.data(np.asarray(value))

        for variable, rule in self.graph.rules.items():
            inputs = [value_of(x) for x in variable.owner.inputs]
            known[variable] = rule(fields, Call(variable, inputs, field_of))
        return [field_of(x) for x in self.graph.outputs]
