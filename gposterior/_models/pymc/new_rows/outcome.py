"""Draws of one of a model's variables, for any rows and many parameter values at once.

Every pair of a row and a node becomes one entry of a long vector. The distribution's parameters
are computed for all the pairs, and the distribution is built again around them.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean as mean_of
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.traversal import toposort

from gposterior._core.types import Array
from gposterior._models.protocols import Simulated
from gposterior._models.pymc.compiler.batched import Batched, loops_over_entries
from gposterior._models.pymc.compiler.functions import LOCK, compiling, drawing_function
from gposterior._models.pymc.draws import Drawing
from gposterior._models.pymc.new_rows.indices import has_varying_index
from gposterior._models.pymc.new_rows.truncated import truncated_draws
from gposterior._models.pymc.rewrite import with_inputs
from gposterior._models.pymc.robust.power import family_name
from gposterior._models.pymc.rounds import Rounds
from gposterior._models.pymc.symbolic import Apply, CompiledFunction, Variable
from gposterior._models.pymc.vetting import is_random

ShapeOf = Callable[[Variable], tuple[int, ...]]
Graphs = Callable[[Variable, Variable], list[Variable]]
"""From a distribution and its value."""
_HEAVY_TAILED = ("StudentT", "HalfStudentT", "Pareto", "InverseGamma", "InvGamma")
"""Their first parameter is the order from which moments do not exist."""
_CATEGORICAL = ("Categorical", "Multinomial", "DirichletMultinomial")
"""Their last parameter is in proportion to each category's probability."""
_LOCATED = ("Normal", "StudentT", "Laplace", "AsymmetricLaplace", "Logistic", "SkewNormal")
_POSITIVE = ("LogNormal", "Exponential", "Gamma", "Weibull", "Beta")
_COUNTS = ("Bernoulli", "Binomial", "BetaBinomial", "Poisson", "NegativeBinomial")
EXACT_MEANS = (*_LOCATED, *_POSITIVE, *_COUNTS, "DiracDelta", "Mixture")
"""The families whose mean in PyMC is tested to be that of their draws. Not all are: its von Mises
mean ignores the wrapping, and PyMC 5 has the exGaussian, Rice and skew t means wrong."""


def _is_drawn(x: Variable) -> bool:
    return bool(x.owner) and is_random(x.owner.op)


class Outcome:
    """The observed variable of a model that has one."""

    def __init__(self, rounds: Rounds, own_rows: int, shape_of: ShapeOf) -> None:
        self.name, distribution, value = _lone_term(rounds)
        self.family = family_name(distribution)
        self.is_integer = not distribution.dtype.startswith("float")
        self._shape_of = shape_of
        self._own_rows = own_rows
        self._length = pt.lscalar()
        self._holders: dict[tuple[Variable, int], Variable] = {}
        """For a parameter and the number of its axes that follow the rows', its long input."""
        self._tail_indices: list[Variable] = []
        self._functions: dict[Graphs, CompiledFunction] = {}
        self.has_exact_mean = True

        self.categories = 0
        if family_name(distribution) in _CATEGORICAL:
            weights = distribution.owner.op.dist_params(distribution.owner)[-1]
            self.categories = shape_of(weights)[-1]
            self._parameter(weights, 1)
        else:
            self.density = self._long(distribution, (), for_draws=False)
            self._variable = self._long(distribution, (), for_draws=True)

        self.by_row = [self._is_by_row(x, depth) for x, depth in self._holders]
        self.graphs = [
            rounds.sliced([x])[0] if is_by_row else x
            for (x, _), is_by_row in zip(self._holders, self.by_row, strict=True)
        ]
        is_worth_compiling = any(map(loops_over_entries, toposort(self.graphs)))
        in_numpy = not is_worth_compiling or has_varying_index(self.graphs, list(rounds.inputs))
        self._parameters = Batched(rounds.inputs, rounds.others, self.graphs, in_numpy)
        self.values = Batched({}, rounds.others, rounds.sliced([pt.atleast_1d(value)]))

    def _is_by_row(self, x: Variable, depth: int) -> bool:
        shape = self._shape_of(x)
        if x.ndim <= depth or (x.ndim == depth + 1 and x.broadcastable[0]):
            return False
        if x.ndim > depth + 1 or shape[0] != self._own_rows:
            raise ValueError(
                f"predict cannot tell which row each entry of a parameter of {self.name!r} belongs "
                f"to: it has shape {shape}. Compute one value a row outside the distribution."
            )
        return True

    def _parameter(self, x: Variable, depth: int) -> Variable:
        if (x, depth) not in self._holders:
            shape = (*[1] * depth, *self._shape_of(x))
            tail = shape[len(shape) - depth :]
            self._holders[x, depth] = pt.tensor(dtype=x.dtype, shape=(None, *tail))
        return self._holders[x, depth]

    def _long(self, variable: Variable, batch: tuple[int, ...], for_draws: bool) -> Variable:
        """The distribution along the long vector, with `batch` more axes in each entry."""
        node = variable.owner
        self.has_exact_mean &= family_name(variable) in EXACT_MEANS
        if family_name(variable) == "Truncated":
            return self._truncated(node, batch, for_draws)
        new = {}
        for x, core in zip(node.op.dist_params(node), node.op.ndims_params, strict=True):
            if _is_drawn(x):  # The component of a mixture, say
                shape = self._shape_of(x)
                own = shape[len(shape) - core : len(shape) - x.owner.op.ndim_supp]
                new[x] = self._long(x, (*batch, *own), for_draws)
            else:
                new[x] = self._parameter(x, len(batch) + core)
        rebuilt = with_inputs(variable, [new.get(x, x) for x in node.inputs])
        if family_name(variable) in _HEAVY_TAILED:
            self._tail_indices.append(next(iter(new.values())).min())
        elif family_name(variable) in ("Cauchy", "HalfCauchy"):
            self._tail_indices.append(pt.ones(()))
        return change_dist_size(rebuilt, (self._length, *batch))

    def _truncated(self, node: Apply, batch: tuple[int, ...], for_draws: bool) -> Variable:
        *inputs, lower, upper = node.inputs
        first_tail = len(self._tail_indices)
        base = self._long(node.op.base_rv_op.make_node(*inputs).default_output(), batch, for_draws)
        lower, upper = (self._parameter(x, len(batch)) for x in (lower, upper))
        is_bounded = ~pt.isinf(upper - lower).any()
        tails = self._tail_indices[first_tail:]
        self._tail_indices[first_tail:] = [pt.switch(is_bounded, np.inf, x) for x in tails]
        if for_draws and not batch:
            return truncated_draws(base, lower, upper, self._length)
        return pm.Truncated.dist(base, lower, upper, size=(self._length, *batch))

    @cached_property
    def _drawing(self) -> Drawing:
        # Averaging the exact means is more precise, but averaging the draws will do.
        mean = mean_of(self._variable) if self.has_exact_mean else self._variable
        tail_index = pt.min([np.inf, *self._tail_indices])
        return Drawing([self._length, *self._holders.values()], [self._variable, mean, tail_index])

    def evaluate(self, graphs: Graphs, parameters: Sequence[Array], values: Array) -> list[Array]:
        """Functions of the distribution and each row's value, each as rows by nodes."""
        with compiling():
            if graphs not in self._functions:
                value = pt.dvector()
                inputs = [value, self._length, *self._holders.values()]
                outputs = graphs(self.density, value.astype(self.density.dtype))
                self._functions[graphs] = drawing_function(inputs, outputs)
        shape = parameters[0].shape[:2]
        repeated = np.repeat(values.astype(float), shape[1])
        with LOCK, np.errstate(all="ignore"):
            results = self._functions[graphs](repeated, *_end_to_end(parameters))
        return [np.broadcast_to(x, repeated.shape).reshape(shape) for x in results]

    def parameters(
        self, arrays: Sequence[Array], data: Sequence[Array], rows: range, size: int
    ) -> list[Array]:
        """Each with the shape (rows, size, ...). A lone node is repeated `size` times."""
        holders = list(self._holders.values())
        shapes = [
            (len(rows) if is_by_row else 1, *x.type.shape[1:])
            for x, is_by_row in zip(holders, self.by_row, strict=True)
        ]
        widths = [math.prod(shape) for shape in shapes]
        span = [np.array(rows.start), np.array(rows.stop)]
        flat = self._parameters(arrays, [*data, *span], sum(widths))
        parts = np.split(flat, np.cumsum(widths)[:-1], axis=1)
        return [
            np.broadcast_to(part.reshape(-1, *shape), (size, len(rows), *shape[1:]))
            .swapaxes(0, 1)
            .astype(holder.dtype)
            for part, shape, holder in zip(parts, shapes, holders, strict=True)
        ]

    def draw(self, parameters: Sequence[Array], rng: np.random.Generator) -> Simulated:
        shape = parameters[0].shape[:2]
        try:
            with LOCK:
                draws, means, tail_index = self._drawing(rng, *_end_to_end(parameters))
        except (ValueError, NotImplementedError) as error:
            raise ValueError(
                f"{self.name!r} cannot be drawn for these rows. A predictor may take one of its "
                f"parameters out of range. The cause: {str(error).splitlines()[0]}"
            ) from error
        return Simulated(
            draws=draws.reshape(shape).astype(float),
            means=means.reshape(shape).astype(float),
            tail_index=float(tail_index),
        )

    def allows(self, parameters: Sequence[Array], values: Array) -> Array:
        """For each row, whether any of the nodes gives its value a density."""
        (log_densities,) = self.evaluate(_log_density, parameters, values)
        return (log_densities > -np.inf).any(axis=1)


def _log_density(distribution: Variable, value: Variable) -> list[Variable]:
    return [pm.logp(distribution, value)]


def _end_to_end(parameters: Sequence[Array]) -> list[Array]:
    """The long vector's length, and each parameter along it."""
    vectors = [x.reshape(-1, *x.shape[2:]) for x in parameters]
    return [np.array(len(vectors[0])), *vectors]


def _lone_term(rounds: Rounds) -> tuple[str, Variable, Variable]:
    term, *others = rounds.terms
    if others or term.distribution is None or term.value is None:
        raise ValueError(
            f"predict needs a model with one observed variable, and this has the terms "
            f"{[x.name for x in rounds.terms]}. Name one in Problem.from_pymc(model, loss=...)."
        )
    instead = "Use log_predictive, or pm.sample_posterior_predictive on to_arviz()."
    if term.mask is not None:
        raise ValueError(f"predict cannot draw {term.name!r}, which has missing values. {instead}")
    support = term.distribution.owner.op.ndim_supp
    is_vector = support and family_name(term.distribution) not in _CATEGORICAL
    if is_vector or term.value.ndim > 1 + support:
        raise ValueError(
            f"predict needs one number or category for each row, and {term.name!r} has several. "
            f"{instead}"
        )
    return term.name, term.distribution, term.value
