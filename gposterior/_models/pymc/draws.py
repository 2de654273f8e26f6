"""Forward draws of a model's parameters, and whether they can be taken for the prior's.

A forward draw runs each variable's random method, parents first. It follows the prior's density
unless something else shapes that: a Potential, an observation outside the loss, a flat prior, or a
transform that restricts the support, such as `ordered`. The draws are then only a start.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import Transform
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomGeneratorType

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.functions import (
    LOCK,
    PYTHON,
    drawing_function,
    numba_function,
)
from gposterior._models.pymc.symbolic import (
    CompiledFunction,
    Model,
    Op,
    Shape,
    Variable,
    operation_name,
)
from gposterior._models.pymc.vetting import FLAT, is_random, operations_of

_PLAIN_TRANSFORMS = (
    "LogTransform",
    "LogOddsTransform",
    "Interval",
    "IntervalTransform",
    "CircularTransform",
    "ZeroSumTransform",
)
"""Those under which a normalised density stays normalised."""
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
)
"""benchmarks/priors.py checks the evidence of these, and of every family in those modules."""
_DRAWS_WORTH_COMPILING = 20_000
_ALL_INTEGERS = (-(2**53), 2**53)
"""As far as a float can tell them apart."""


def to_unconstrained(variable: Variable, transform: Transform | None) -> Variable:
    if transform is None:
        return variable
    return transform.forward(variable, *variable.owner.inputs)


def _is_usual(variable: Variable, transform: Transform | None) -> bool:
    if transform is None:
        return True
    return type(transform) is type(_default_transform(variable.owner.op, variable))


def _is_normalised_family(op: Op) -> bool:
    if operation_name(op) in _ALSO_NORMALISED:
        return True
    return type(op).__module__ in _UNIVARIATE_MODULES and op.ndim_supp == 0


def _is_normalised(variable: Variable, model: Model) -> bool:
    """Some densities, such as CAR's, LKJ's and users' own, are not."""
    transform = model.rvs_to_transforms[variable]
    if transform is not None and type(transform).__name__ not in _PLAIN_TRANSFORMS:
        return False
    others = [x for x in model.basic_RVs if x is not variable]
    families = filter(is_random, operations_of([variable], others))
    return all(map(_is_normalised_family, families))


def _stand_in(flat: Variable) -> Variable:
    """A flat prior has no draws, and any start will do for it."""
    size = flat.owner.op.size_param(flat.owner) if flat.ndim else None
    draw = pm.Normal.dist(size=size)
    if operation_name(flat) == "HalfFlatRV":
        return pt.exp(draw)
    return draw


def _integer_support(variable: Variable, model: Model) -> tuple[Array | int, Array | int]:
    """Known ends for the families that serve as indices, which must never run out of range."""
    family = operation_name(variable)
    node = variable.owner
    if family == "BernoulliRV":
        return 0, 1
    if family == "CategoricalRV":
        probabilities = node.op.dist_params(node)[0]
        return 0, probabilities.shape[-1].eval(mode=PYTHON) - 1
    if family == "DiscreteUniformRV":
        low, high = node.op.dist_params(node)
    elif family in ("BinomialRV", "BetaBinomialRV"):
        high = node.op.dist_params(node)[0]
        low = high * 0
    else:
        return _ALL_INTEGERS
    if set(ancestors([low, high])).intersection(model.free_RVs):
        return _ALL_INTEGERS
    return low.eval(mode=PYTHON), high.eval(mode=PYTHON)


def _new_streams(outputs: Sequence[Variable]) -> dict[Variable, Variable]:
    """A generator of our own for each that the graphs read, so that the model's are left alone."""
    return {
        x: pytensor.shared(np.random.default_rng(0))
        for x in ancestors(outputs)
        if isinstance(x.type, RandomGeneratorType) and not x.owner
    }


def _reseed(streams: Sequence[Variable], rng: np.random.Generator) -> None:
    for stream in streams:
        stream.set_value(np.random.default_rng(rng.integers(2**63, size=2)), borrow=True)


class _ManyDraws(NamedTuple):
    size: Variable
    points: list[Variable]
    """Each has a first axis of that size."""


def _vectorised(points: list[Variable], shapes: dict[Variable, Shape]) -> _ManyDraws | None:
    """None unless the random variables, whose shapes are given, are all plain and univariate."""
    size = pt.lscalar()
    many: dict[Variable, Variable] = {}
    for node in toposort([*points, *shapes]):
        if not is_random(node.op):
            continue
        if not isinstance(node.op, RandomVariable) or node.op.ndim_supp:
            return None
        stream = node.inputs[0]
        variable = node.outputs[1]
        if variable not in shapes:
            return None
        parameters = node.op.dist_params(node)
        if many:
            parameters = vectorize_graph(list(parameters), many)
        shape = pt.stack([size, *shapes[variable]])
        many[variable] = node.op.make_node(stream, shape, *parameters).outputs[1]
    if not many:
        return None
    return _ManyDraws(size, vectorize_graph([x.copy() for x in points], many))


class Drawing:
    """A function that draws random numbers, from the generator that each call is given."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        streams = _new_streams(outputs)
        self.streams = list(streams.values())
        self.function = drawing_function(inputs, graph_replace(list(outputs), streams))

    def __call__(self, rng: np.random.Generator, *arguments: ArrayLike) -> list[Array]:
        with LOCK, np.errstate(all="ignore"):
            _reseed(self.streams, rng)
            return self.function(*arguments)


class Forward:
    """The forward draws of the `free` variables, and what the first of them shows.

    `holder_of` has the input for each shared array, and `data` their values. `exact` says that the
    free variables' own densities are all of the prior.
    """

    def __init__(
        self,
        model: Model,
        free: list[Variable],
        holder_of: Mapping[Variable, Variable],
        data: Sequence[Array],
        *,
        exact: bool,
    ) -> None:
        self._classify(model, free, exact)
        self._holders = list(holder_of.values())
        self._functions: dict[str, CompiledFunction] = {}
        self._streams: list[Variable] = []
        self._outputs: list[Variable] = []
        """Each variable's draw in unconstrained space, and then each one's value."""
        first_draw = []
        if free:
            self._copy_graphs(model, free, holder_of)
            first_draw = self._first_draw(free, data)

        count = len(free)
        values = first_draw[count:]
        self.shapes = [x.shape for x in first_draw[:count]]
        """In unconstrained space."""
        value_shapes = {x: y.shape for x, y in zip(self._outputs[count:], values, strict=True)}
        self._many = _vectorised(self._outputs[:count], value_shapes)
        self.example = dict(zip(free, values, strict=True))
        self.integers = {
            x.name: _integer_support(x, model) for x in free if np.dtype(x.dtype).kind in "iub"
        }

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_functions": {}, "example": None}

    def _classify(self, model: Model, free: list[Variable], exact: bool) -> None:
        transforms = model.rvs_to_transforms
        self.usual = {x.name: _is_usual(x, transforms[x]) for x in free}
        """Whether each variable has its family's own transform, or none."""
        self.has_usual_transforms = all(self.usual.values())
        self.flat = [x.name for x in free if operation_name(x) in FLAT]
        self.circular = [
            x.name for x in free if type(transforms[x]).__name__ == "CircularTransform"
        ]
        self.is_generative = exact and self.has_usual_transforms and not self.flat
        """Whether forward draws are meant to follow the prior's density."""
        self.is_normalised = self.is_generative and all(_is_normalised(x, model) for x in free)
        """The sampler finds the constant of any density that is not known to be normalised."""

    def _copy_graphs(
        self, model: Model, free: list[Variable], holder_of: Mapping[Variable, Variable]
    ) -> None:
        points = [to_unconstrained(x, model.rvs_to_transforms[x]) for x in free]
        outputs = [*points, *free]
        if self.flat:
            stand_ins = {x: _stand_in(x) for x in free if x.name in self.flat}
            outputs = graph_replace([x.copy() for x in outputs], stand_ins)
        observed = {x: model.rvs_to_values[x] for x in model.observed_RVs}
        outputs = graph_replace(outputs, observed, strict=False)
        streams = _new_streams(outputs)
        self._streams = list(streams.values())
        self._outputs = graph_replace(outputs, {**streams, **holder_of}, strict=False)

    def _first_draw(self, free: list[Variable], data: Sequence[Array]) -> list[Array]:
        try:
            with np.errstate(all="ignore"):
                return [np.asarray(x) for x in self._function("python")(*data)]
        except Exception as error:
            suspects = [
                x.name
                for x in free
                if "Custom" in operation_name(x) or "ICAR" in str(x.owner.op).upper()
            ]
            names = suspects or [x.name for x in free]
            raise ValueError(
                f"gposterior cannot draw from the prior of {names}. Use a proper "
                f"prior with a random method. PyMC said: {str(error).splitlines()[0]}"
            ) from error

    def _function(self, route: str) -> CompiledFunction:
        """The "python" and "numba" routes make one draw a call, and "many" makes them all."""
        if route not in self._functions:
            if route == "many":
                assert self._many
                function = drawing_function([self._many.size, *self._holders], self._many.points)
            elif route == "numba":
                function = numba_function(self._holders, self._outputs)
            else:
                function = drawing_function(self._holders, self._outputs)
            self._functions[route] = function
        return self._functions[route]

    def draw(self, size: int, rng: np.random.Generator, data: Sequence[Array]) -> list[Array]:
        """Each variable's unconstrained draws, flattened. They may be infinite or NaN."""
        if self._many:
            route = "many"
        elif size > _DRAWS_WORTH_COMPILING:
            route = "numba"
        else:
            route = "python"
        with LOCK, np.errstate(all="ignore"):
            function = self._function(route)  # Compiling reseeds the streams, so it comes first.
            _reseed(self._streams, rng)
            if self._many:
                return [x.reshape(size, -1).astype(float) for x in function(size, *data)]
            draws = [np.empty((size, math.prod(shape))) for shape in self.shapes]
            for i in range(size):
                for matrix, point in zip(draws, function(*data), strict=False):
                    matrix[i] = point.ravel()
        return draws
