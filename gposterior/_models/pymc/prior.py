"""The prior of a PyMC model, on the unconstrained points that the sampler moves.

A point has the entries of all the free variables side by side, after PyMC's transforms.
"""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.hierarchy import Hierarchy
from gposterior._core.lanes.gradient import Gradient
from gposterior._core.types import Array, Values, named
from gposterior._models import agreement
from gposterior._models.prior import Prior
from gposterior._models.pymc.compiler.on_data import OnData
from gposterior._models.pymc.graph import Graph
from gposterior._models.pymc.symbolic import Shapes
from gposterior._models.pymc.vetting import POINT_MASS

# Logarithms whose exponentials a float can and cannot hold.
_WITHIN_FLOATS = 300.0
_PAST_FLOATS = 1000.0
_VANISHED = 7.0
"""A density has all but vanished where its logarithm has fallen by so much."""
_MOST_LINKS = 3_000_000
"""Effects times their parents, in a hierarchy that is worth working out."""
_DIFFERENCE = 2.0**-6
"""The step by which its slopes are found."""


def width(shapes: Shapes) -> int:
    return sum(math.prod(shape) for shape in shapes.values())


def _columns(shapes: Shapes) -> dict[str, slice]:
    columns = {}
    start = 0
    for name, shape in shapes.items():
        stop = start + math.prod(shape)
        columns[name] = slice(start, stop)
        start = stop
    return columns


def split(matrix: Array, shapes: Shapes) -> dict[str, Array]:
    """A matrix with the variables side by side, as one array for each."""
    return {
        name: np.ascontiguousarray(matrix[:, columns]).reshape(len(matrix), *shapes[name])
        for name, columns in _columns(shapes).items()
    }


class _Faults(NamedTuple):
    """The names of variables whose draws cannot be trusted."""

    underflowing: list[str]
    disagreeing: list[str]
    """Their draws do not follow their density."""


class ModelPrior(Prior):
    """An integer parameter is the floor of a continuous one."""

    def __init__(self, graph: Graph, data: list[Array]) -> None:
        self.graph = graph
        self.data = data
        self.on_data = OnData(graph.example, data, graph.rounds)
        self.shapes = dict(zip(graph.shapes, graph.forward.shapes, strict=True))
        """Of the unconstrained variables. A transform may change those of `graph.shapes`."""
        self.dimensions = width(self.shapes)
        self.columns = _columns(self.shapes)
        self.group_level = graph.group_level
        self.flat = graph.forward.flat
        self.has_hierarchy = bool(graph.effects)

    @property
    def discrete(self) -> Array:
        is_discrete = np.zeros(self.dimensions, bool)
        is_discrete[self._coordinates(self.graph.forward.integers)] = True
        return is_discrete

    def _coordinates(self, names: Iterable[str]) -> Array:
        everything = np.arange(self.dimensions)
        return np.concatenate([everything[:0], *(everything[self.columns[name]] for name in names)])

    def hierarchy(self, point: Array) -> Hierarchy | None:
        effects = self.graph.effects
        children = self._coordinates(effects)
        parents = self._coordinates(self.graph.effect_parents)
        parents = parents[~self.discrete[parents]]
        if not 0 < len(children) * len(parents) <= _MOST_LINKS:
            return None

        # The point itself, and then one step along each parent.
        points = np.tile(point, (1 + len(parents), 1))
        points[1 + np.arange(len(parents)), parents] += _DIFFERENCE
        pairs = self._locations_and_log_scales(points, len(children))
        if not np.isfinite(pairs).all():
            return None
        slopes = ((pairs[1:] - pairs[0]) / _DIFFERENCE).transpose(1, 0, 2)
        link_child, link_parent = np.nonzero(slopes.any(axis=2))
        sizes = [math.prod(self.shapes[name]) for name in effects]
        return Hierarchy(
            children=children,
            centred=np.repeat(list(effects.values()), sizes),
            intercepts=pairs[0] - point[parents] @ slopes,
            starts=np.searchsorted(link_child, np.arange(len(children) + 1)),
            parents=parents[link_parent],
            slopes=slopes[link_child, link_parent],
        )

    def _locations_and_log_scales(self, points: Array, children: int) -> Array:
        """Points by children by (m, log s)."""
        arrays = list(split(points, self.shapes).values())
        both = self.graph.locations_and_scales(arrays, self.data, 2 * children)
        with np.errstate(all="ignore"):
            return np.stack([both[:, :children], np.log(both[:, children:])], axis=2)

    def unconstrained(self, values: dict[str, Array]) -> Array:
        arrays = [values[name] for name in self.shapes]
        points = self.graph.unconstrained(arrays, self.data, self.dimensions)
        fractions = np.random.default_rng(0).random(points.shape)
        return np.ascontiguousarray(points + self.discrete * fractions)

    def on_own_points(self, gradient: Gradient) -> Gradient:
        """From a gradient of the graph. They differ only where coordinates are pinned."""
        return gradient

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        draws = self.graph.forward.draw(size, rng, self.data) if self.dimensions else []
        for name, draw in zip(self.shapes, draws, strict=False):
            if name in self.graph.forward.integers:
                draw += rng.random(draw.shape)
        return np.hstack([np.empty((size, 0)), *draws])

    def evaluate(self, points: Array) -> tuple[Array, Values]:
        parts = split(points, self.shapes)
        inside = np.ones(len(points), bool)
        for name, (low, high) in self.graph.forward.integers.items():
            whole = np.floor(parts[name])
            parts[name] = np.clip(np.nan_to_num(whole), low, high)
            inside &= (parts[name] == whole).reshape(len(points), -1).all(axis=1)
        for name in self.graph.forward.circular:  # Its density repeats for ever.
            inside &= (abs(parts[name]) <= math.pi).reshape(len(points), -1).all(axis=1)
        # The first column is the log density, and the rest are the constrained values.
        function = self.on_data.function(self.graph.prior, 1 + width(self.graph.shapes))
        outputs = function(list(parts.values()))
        values = split(outputs[:, 1:], self.graph.shapes)
        for name in self.graph.forward.integers:
            values[name] = values[name].astype(np.int64)
        inside &= np.isfinite(outputs).all(axis=1)
        return np.where(inside, outputs[:, 0], -np.inf), values

    def log_densities(self, values: Values) -> dict[str, Array]:
        arrays = [named(values)[name] for name in self.graph.shapes]
        shapes = self.graph.prior_shapes
        if not shapes:
            return {}
        return split(self.graph.prior_terms(arrays, self.data, width(shapes)), shapes)

    @cached_property
    def _faults(self) -> _Faults:
        if self.flat or not self.dimensions:
            return _Faults([], [])
        forward = self.graph.forward
        draws = self.draw(agreement.DRAWS, np.random.default_rng(0))
        if names := agreement.point_masses(self, draws):
            raise ValueError(f"gposterior cannot use {names[0]!r}: {POINT_MASS}")
        underflowing = [
            name
            for name, x in split(draws, self.shapes).items()
            if forward.usual[name] and not np.isfinite(x).all()
        ]
        disagreeing = []
        if forward.is_generative and not underflowing:
            disagreeing = agreement.disagreeing(lambda x: self.evaluate(x)[0], self.columns, draws)
        if not forward.is_normalised:  # Draws are then only a start, and the density decides.
            underflowing = [name for name in underflowing if not self._holds_its_mass(name)]
        return _Faults(underflowing, disagreeing)

    def _holds_its_mass(self, name: str) -> bool:
        """On each side, its density goes on past where floats end, or has vanished before."""
        coordinates = [0, -_WITHIN_FLOATS, _WITHIN_FLOATS, -_PAST_FLOATS, _PAST_FLOATS]
        points = np.zeros((len(coordinates), self.dimensions))
        points[:, self.columns[name].start] = coordinates
        centre, within, past = np.split(self.evaluate(points)[0], [1, 3])
        has_vanished = np.isfinite(within) & (within < centre - _VANISHED)
        return bool(np.all(np.isfinite(past) | has_vanished))

    def has_exact_draws(self) -> bool:
        return not self._faults.disagreeing and self.graph.forward.is_normalised

    def diagnostics(self) -> list[Diagnostic]:
        names_by_code = {
            "prior_underflow": self._faults.underflowing,
            "prior_disagrees": self._faults.disagreeing,
        }
        return [diagnostic(code, names=names) for code, names in names_by_code.items() if names]
