"""The prior of a PyMC model."""

import itertools
import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.hierarchy import Hierarchy
from gposterior._core.types import Array, Values, named
from gposterior._models import agreement
from gposterior._models.prior import Prior
from gposterior._models.pymc.graph import Graph
from gposterior._models.pymc.symbolic import Shapes
from gposterior._models.pymc.vetting import POINT_MASS

_WITHIN_FLOATS, _PAST_FLOATS, _VANISHED = 300.0, 1000.0, 7.0
"""In logarithms."""
_MOST_LINKS = 3_000_000
_DIFFERENCE = 2.0**-6


def width(shapes: Shapes) -> int:
    return sum(math.prod(shape) for shape in shapes.values())


def split(matrix: Array, shapes: Shapes) -> dict[str, Array]:
    edges = itertools.pairwise([0, *itertools.accumulate(map(math.prod, shapes.values()))])
    return {
        name: np.ascontiguousarray(matrix[:, start:stop]).reshape(len(matrix), *shape)
        for (name, shape), (start, stop) in zip(shapes.items(), edges, strict=True)
    }


class ModelPrior(Prior):
    """An integer parameter is the floor of a continuous one."""

    def __init__(self, graph: Graph, data: list[Array]) -> None:
        self.graph, self.data = graph, data
        self.shapes = dict(zip(graph.shapes, graph.forward.shapes, strict=True))
        self.dimensions = width(self.shapes)
        edges = np.cumsum([0, *map(math.prod, self.shapes.values())]).tolist()
        self.columns = dict(zip(self.shapes, map(slice, edges[:-1], edges[1:]), strict=True))
        self.group_level = graph.group_level
        self.flat, self.has_hierarchy = graph.forward.flat, bool(graph.effects)

    @property
    def discrete(self) -> Array:
        found = np.zeros(self.dimensions, bool)
        found[self._coordinates(self.graph.forward.integers)] = True
        return found

    def _coordinates(self, names: Iterable[str]) -> Array:
        everything = np.arange(self.dimensions)
        return np.concatenate([everything[:0], *(everything[self.columns[name]] for name in names)])

    def hierarchy(self, point: Array) -> Hierarchy | None:
        effects, parents = self.graph.effects, self._coordinates(self.graph.effect_parents)
        children, parents = self._coordinates(effects), parents[~self.discrete[parents]]
        if not 0 < len(children) * len(parents) <= _MOST_LINKS:
            return None
        points = np.tile(point, (1 + len(parents), 1))
        points[1 + np.arange(len(parents)), parents] += _DIFFERENCE
        arrays = list(split(points, self.shapes).values())
        found = self.graph.locations_and_scales(arrays, self.data, 2 * len(children))
        with np.errstate(all="ignore"):
            pairs = np.stack([found[:, : len(children)], np.log(found[:, len(children) :])], axis=2)
        if not np.isfinite(pairs).all():
            return None
        slopes = ((pairs[1:] - pairs[0]) / _DIFFERENCE).transpose(1, 0, 2)
        child, parent = np.nonzero(slopes.any(axis=2))
        return Hierarchy(
            children,
            np.repeat(list(effects.values()), [math.prod(self.shapes[name]) for name in effects]),
            pairs[0] - point[parents] @ slopes,
            np.searchsorted(child, np.arange(len(children) + 1)),
            parents[parent],
            slopes[child, parent],
        )

    def unconstrained(self, values: dict[str, Array]) -> Array:
        arrays = [values[name] for name in self.shapes]
        points = self.graph.unconstrained(arrays, self.data, self.dimensions)
        return np.ascontiguousarray(
            points + self.discrete * np.random.default_rng(0).random(points.shape)
        )

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        draws = self.graph.forward.draw(size, rng, self.data) if self.dimensions else []
        for name, draw in zip(self.shapes, draws, strict=False):
            if name in self.graph.forward.integers:
                draw += rng.random(draw.shape)
        return np.hstack([np.empty((size, 0)), *draws])

    def evaluate(self, points: Array) -> tuple[Array, Values]:
        parts, inside = split(points, self.shapes), np.ones(len(points), bool)
        for name, (low, high) in self.graph.forward.integers.items():
            whole = np.floor(parts[name])
            parts[name] = np.clip(np.nan_to_num(whole), low, high)
            inside &= (parts[name] == whole).reshape(len(points), -1).all(axis=1)
        for name in self.graph.forward.circular:  # Its density repeats for ever.
            inside &= (abs(parts[name]) <= math.pi).reshape(len(points), -1).all(axis=1)
        out = self.graph.prior(list(parts.values()), self.data, 1 + width(self.graph.shapes))
        values = split(out[:, 1:], self.graph.shapes)
        for name in self.graph.forward.integers:
            values[name] = values[name].astype(np.int64)
        return np.where(inside & np.isfinite(out).all(axis=1), out[:, 0], -np.inf), values

    def log_densities(self, values: Values) -> dict[str, Array]:
        arrays, shapes = (
            [named(values)[name] for name in self.graph.shapes],
            self.graph.prior_shapes,
        )
        return (
            split(self.graph.prior_terms(arrays, self.data, width(shapes)), shapes)
            if shapes
            else {}
        )

    @cached_property
    def _faults(self) -> tuple[list[str], list[str]]:
        """The variables whose draws underflow, and those whose draws are not their density's."""
        if self.flat or not self.dimensions:
            return [], []
        draws, forward = self.draw(agreement.DRAWS, np.random.default_rng(0)), self.graph.forward
        if found := agreement.point_masses(self, draws):
            raise ValueError(f"gposterior cannot use {found[0]!r}: {POINT_MASS}")
        parts = split(draws, self.shapes).items()
        underflowing = [
            name for name, x in parts if forward.usual[name] and not np.isfinite(x).all()
        ]
        comparable = forward.is_generative and not underflowing
        if not forward.is_normalised:  # Draws are then only a start, and the density decides.
            underflowing = [name for name in underflowing if not self._holds_its_mass(name)]
        return underflowing, agreement.disagreeing(
            lambda x: self.evaluate(x)[0], self.columns, draws
        ) if comparable else []

    def _holds_its_mass(self, name: str) -> bool:
        """Its density goes on past where floats end, or has all but vanished before."""
        points = np.zeros((5, self.dimensions))
        points[:, self.columns[name].start] = (
            0,
            -_WITHIN_FLOATS,
            _WITHIN_FLOATS,
            -_PAST_FLOATS,
            _PAST_FLOATS,
        )
        centre, within, past = np.split(self.evaluate(points)[0], [1, 3])
        return bool(np.all(np.isfinite(past) | np.isfinite(within) & (within < centre - _VANISHED)))

    def has_exact_draws(self) -> bool:
        return not self._faults[1] and self.graph.forward.is_normalised

    def diagnostics(self) -> list[Diagnostic]:
        faults = zip(("prior_underflow", "prior_disagrees"), self._faults, strict=True)
        return [diagnostic(code, names=names) for code, names in faults if names]
