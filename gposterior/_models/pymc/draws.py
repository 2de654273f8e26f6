"""Forward draws of a model's parameters, and whether they can be taken for the prior's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.pytensorf import compile as compile_function
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomGeneratorType

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.batched import LOCK, PYTHON, drawing_function
from gposterior._models.pymc.vetting import FLAT, is_random, operations_of

Variable = Any
_PLAIN_TRANSFORMS = (
    "NoneType",
    "LogTransform",
    "LogOddsTransform",
    "Interval",
    "IntervalTransform",
    "CircularTransform",
    "ZeroSumTransform",
)
_UNIVARIATE_MODULES = (
    "pytensor.tensor.random.basic",
    "pymc.distributions.continuous",
    "pymc.distributions.discrete",
)
_ALSO_NORMALISED = (
    "MvNormalRV",
    "MvStudentTRV",
    "ZeroSumNormalRV",
    "RandomWalkRV",
    "AutoRegressiveRV",
    "MixtureRV",
    "MarginalMixtureRV",
)
"""benchmarks/priors.py checks the evidence of these, and of every family in those modules."""
_WORTH_COMPILING = 20_000


def _is_normalised(variable: Variable, model: Any) -> bool:
    others = [x for x in model.basic_RVs if x is not variable]
    return all(
        type(op).__name__ in _ALSO_NORMALISED
        or (type(op).__module__ in _UNIVARIATE_MODULES and op.ndim_supp == 0)
        for op in filter(is_random, operations_of([variable], others))
    )


def _stand_in(flat: Variable) -> Variable:
    """A flat prior has no draws, and any start will do for it."""
    draw = pm.Normal.dist(size=flat.owner.op.size_param(flat.owner) if flat.ndim else None)
    return pt.exp(draw) if type(flat.owner.op).__name__ == "HalfFlatRV" else draw


def _integer_support(variable: Variable, model: Any) -> tuple[Any, Any]:
    """Known ends for the families that serve as indices, which must never run out of range."""
    op, kind = variable.owner.op, type(variable.owner.op).__name__
    if kind == "BernoulliRV":
        return 0, 1
    if kind in ("CategoricalRV", "DiscreteUniformRV", "BinomialRV", "BetaBinomialRV"):
        first, *rest = op.dist_params(variable.owner)
        if kind == "CategoricalRV":
            return 0, first.shape[-1].eval(mode=PYTHON) - 1
        ends = [first, rest[0]] if kind == "DiscreteUniformRV" else [first * 0, first]
        if not set(ancestors(ends)).intersection(model.free_RVs):
            return ends[0].eval(mode=PYTHON), ends[1].eval(mode=PYTHON)
    return -(2**53), 2**53


def _vectorised(outputs: list[Variable], shapes: list[tuple[int, ...]]) -> tuple[Any, Any] | None:
    """A number of draws, and the first half of `outputs` for so many at once.

    The second half are the variables themselves. None unless they are all plain and univariate.
    """
    points, shape_of = (
        outputs[: len(shapes)],
        dict(zip(outputs[len(shapes) :], shapes, strict=True)),
    )
    nodes, size, many = (
        [x for x in toposort(outputs) if is_random(x.op)],
        pt.lscalar(),
        dict[Any, Any](),
    )
    for node in nodes:
        is_plain = isinstance(node.op, RandomVariable) and not node.op.ndim_supp
        if not is_plain or (variable := node.outputs[1]) not in shape_of:
            return None
        parameters = node.op.dist_params(node)
        parameters = vectorize_graph(list(parameters), many) if many else parameters
        length = pt.stack([size, *shape_of[variable]])
        many[variable] = node.op.make_node(node.inputs[0], length, *parameters).outputs[1]
    return (size, vectorize_graph([x.copy() for x in points], many)) if many else None


class Drawing:
    """A function that draws random numbers, from the generator that each call is given."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        streams = {
            x: pytensor.shared(np.random.default_rng(0))
            for x in ancestors(outputs)
            if isinstance(x.type, RandomGeneratorType) and not x.owner
        }
        self.streams = list(streams.values())
        self.function = drawing_function(inputs, graph_replace(list(outputs), streams))

    def __call__(self, rng: np.random.Generator, *arguments: Any) -> list[Array]:
        with LOCK, np.errstate(all="ignore"):
            for stream in self.streams:
                stream.set_value(np.random.default_rng(rng.integers(2**63, size=2)), borrow=True)
            return self.function(*arguments)


class Forward:
    def __init__(
        self, model: Any, free: list[Variable], swap: Any, data: Sequence[Array], *, exact: bool
    ) -> None:
        transforms = [model.rvs_to_transforms[x] for x in free]
        usual = [
            t is None or type(t) is type(_default_transform(x.owner.op, x))
            for x, t in zip(free, transforms, strict=True)
        ]
        points = [
            t.forward(x, *x.owner.inputs) if t else x for x, t in zip(free, transforms, strict=True)
        ]
        flat = [x for x in free if type(x.owner.op).__name__ in FLAT]
        self.flat, self.has_usual_transforms = [x.name for x in flat], all(usual)
        self.is_generative = exact and all(usual) and not flat
        """Whether forward draws are meant to follow the prior's density."""
        # Some densities, such as CAR's, LKJ's and users' own, are not normalised. The sampler finds
        # the constant of any that is not known to be.
        self.is_normalised = (
            self.is_generative
            and all(type(t).__name__ in _PLAIN_TRANSFORMS for t in transforms)
            and all(_is_normalised(x, model) for x in free)
        )
        kinds = {x.name: type(t).__name__ for x, t in zip(free, transforms, strict=True)}
        self.circular = [name for name, kind in kinds.items() if kind == "CircularTransform"]
        self.usual = dict(zip((x.name for x in free), usual, strict=True))

        observed = {x: model.rvs_to_values[x] for x in model.observed_RVs}
        outputs = [*points, *free]
        if flat:
            outputs = graph_replace([x.copy() for x in outputs], {x: _stand_in(x) for x in flat})
        outputs = graph_replace(outputs, observed, strict=False) if free else []
        self.streams = {
            x: pytensor.shared(np.random.default_rng(0))
            for x in ancestors(outputs)
            if isinstance(x.type, RandomGeneratorType) and not x.owner
        }
        self.outputs = graph_replace(outputs, self.streams | swap, strict=False) if free else []
        self.holders, self.functions = list(swap.values()), {}  # type: ignore[var-annotated]
        self.streams = list(self.streams.values())  # type: ignore[assignment]
        try:
            with np.errstate(all="ignore"):
                first = [np.asarray(x) for x in self._function(False)(*data)] if free else []
        except Exception as error:
            odd = [
                x.name
                for x in free
                if "Custom" in type(x.owner.op).__name__ or "ICAR" in str(x.owner.op).upper()
            ]
            raise ValueError(
                f"gposterior cannot draw from the prior of {odd or list(self.usual)}. Use a proper "
                f"prior with a random method. PyMC said: {str(error).splitlines()[0]}"
            ) from error
        self.shapes = [x.shape for x in first[: len(free)]]
        self.many = _vectorised(self.outputs, [x.shape for x in first[len(free) :]])
        self.example = dict(zip(free, first[len(free) :], strict=True))
        self.integers = {
            x.name: _integer_support(x, model) for x in free if np.dtype(x.dtype).kind in "iub"
        }

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "functions": {}, "example": None}

    def _function(self, fast: bool) -> Any:
        if fast not in self.functions:
            self.functions[fast] = (
                compile_function(self.holders, self.outputs, mode="NUMBA", on_unused_input="ignore")
                if fast
                else drawing_function(self.holders, self.outputs)
            )
        return self.functions[fast]

    def _function_of_many(self) -> Any:
        assert self.many
        if "many" not in self.functions:
            size, outputs = self.many
            self.functions["many"] = drawing_function([size, *self.holders], outputs)
        return self.functions["many"]

    def draw(self, size: int, rng: np.random.Generator, data: Sequence[Array]) -> list[Array]:
        """Each variable's unconstrained draws, flattened. They may be infinite or NaN."""
        out = [np.empty((size, math.prod(shape))) for shape in self.shapes]
        with LOCK, np.errstate(all="ignore"):
            # Compiling reseeds the streams, so it comes first.
            function = (
                self._function_of_many() if self.many else self._function(size > _WORTH_COMPILING)
            )
            for stream in self.streams:
                stream.set_value(np.random.default_rng(rng.integers(2**63, size=2)), borrow=True)
            if self.many:
                return [x.reshape(size, -1).astype(float) for x in function(size, *data)]
            for i in range(size):
                for column, draw in zip(out, function(*data), strict=False):
                    column[i] = draw.ravel()
        return out
