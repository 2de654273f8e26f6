"""The prior of a model with pinned coordinates, in the full space and in that of the rest."""

from collections.abc import Sequence

import numpy as np

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.hierarchy import Hierarchy
from gposterior._core.lanes.gradient import Gradient
from gposterior._core.types import Array, Values, named
from gposterior._models.prior import Prior
from gposterior._models.pymc.pinning import rules
from gposterior._models.pymc.pinning.graph import flagged, variables_read
from gposterior._models.pymc.prior import ModelPrior, split


class Pins:
    """All the ways to pin the entries of the variables `names` that are `coordinates`."""

    def __init__(self, full: ModelPrior, names: Sequence[str], coordinates: Array) -> None:
        self.full = full
        self.names = names
        self.graph = flagged(full.graph, names)
        reads = variables_read(full.graph)
        self.have_children = any(parents.intersection(names) for parents in reads.values())

        values = rules.middle_values(rules.typical_draws(full), 1)
        middle = full.unconstrained(values)[0]
        at_zero = full.unconstrained(values | {name: 0 * values[name] for name in names})[0]
        self.zero = np.where(coordinates, at_zero, 0.0)
        """The coordinates at which the terms are 0."""
        self.constants = np.zeros(full.dimensions)
        """What pinning each coordinate takes from the log prior, unless the graph knows that."""
        if not self.graph.reads_flags:
            densities = self._densities(np.where(coordinates, at_zero, middle)[None])[0]
            self.constants[coordinates] = densities[coordinates]

    def _densities(self, points: Array) -> Array:
        arrays = list(split(points, self.full.shapes).values())
        return self.graph.densities(arrays, self.full.data, self.full.dimensions)

    def evaluate(self, points: Array, is_pinned: Array) -> tuple[Array, Values]:
        """As `Prior.evaluate`. `is_pinned` is for all the points, or has a row for each."""
        is_pinned = np.broadcast_to(is_pinned, points.shape)
        points = np.where(is_pinned, self.zero, points)
        log_prior, values = self.full.evaluate(points)
        densities = self._densities(points) if self.graph.reads_flags else self.constants
        with np.errstate(invalid="ignore"):
            log_prior = log_prior - np.where(is_pinned, densities, 0).sum(axis=1)
        # A transform may miss 0 by a rounding error.
        values = self.zeroed(named(values), is_pinned)
        return np.where(np.isfinite(log_prior), log_prior, -np.inf), values

    def zeroed(self, arrays: dict[str, Array], is_pinned: Array) -> dict[str, Array]:
        """With 0 in the pinned entries. Each array has the shape of its variable's values."""
        arrays = dict(arrays)
        for name in self.names:
            entries = is_pinned[:, self.full.columns[name]].reshape(-1, *self.full.shapes[name])
            arrays[name] = np.where(entries, 0.0, arrays[name])
        return arrays


class PinnedPrior(Prior):
    """Its points have only the free coordinates. Its values have every entry of the full model."""

    def __init__(self, pins: Pins, is_pinned: Array) -> None:
        full = pins.full
        self.pins = pins
        self.is_pinned = is_pinned
        self.data = full.data
        self.dimensions = int(np.sum(~is_pinned))
        self._free_before = np.concatenate([[0], np.cumsum(~is_pinned)])
        self.columns = {
            name: slice(int(self._free_before[x.start]), int(self._free_before[x.stop]))
            for name, x in full.columns.items()
        }
        self.group_level = [name for name in full.group_level if self._has_entries(name)]
        self.has_hierarchy = any(map(self._has_entries, full.graph.effects))

    def _has_entries(self, name: str) -> bool:
        return self.columns[name].stop > self.columns[name].start

    @property
    def discrete(self) -> Array:
        return self.pins.full.discrete[~self.is_pinned]

    def _widened(self, points: Array) -> Array:
        full_points = np.tile(self.pins.zero, (len(points), 1))
        full_points[:, ~self.is_pinned] = points
        return full_points

    def evaluate(self, points: Array) -> tuple[Array, Values]:
        return self.pins.evaluate(self._widened(points), self.is_pinned)

    def on_own_points(self, gradient: Gradient) -> Gradient:
        flagged_point = np.concatenate([self.pins.zero, self.is_pinned])
        constant = self.pins.constants[self.is_pinned].sum()
        return gradient.restricted(flagged_point, np.flatnonzero(~self.is_pinned), constant)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return np.ascontiguousarray(self.pins.full.draw(size, rng)[:, ~self.is_pinned])

    def has_exact_draws(self) -> bool:
        """The draws of a term's children come from the term's draws, and not from 0."""
        return self.pins.full.has_exact_draws() and not self.pins.have_children

    def diagnostics(self) -> list[Diagnostic]:
        return self.pins.full.diagnostics()

    def log_densities(self, values: Values) -> dict[str, Array]:
        return self.pins.zeroed(self.pins.full.log_densities(values), self.is_pinned[None])

    def hierarchy(self, point: Array) -> Hierarchy | None:
        """The full model's, without pinned children, and with pinned parents as constants."""
        full = self.pins.full.hierarchy(self._widened(point[None])[0])
        if full is None or not self.has_hierarchy:
            return None
        child_of_link = np.repeat(np.arange(len(full.children)), np.diff(full.starts))
        is_constant = self.is_pinned[full.parents]
        constants = (is_constant * self.pins.zero[full.parents])[:, None] * full.slopes
        intercepts = full.intercepts.copy()
        np.add.at(intercepts, child_of_link, constants)

        is_free = ~self.is_pinned[full.children]
        links = is_free[child_of_link] & ~is_constant
        link_counts = np.bincount(child_of_link[links], minlength=len(is_free))[is_free]
        return Hierarchy(
            children=self._free_before[full.children[is_free]],
            centred=full.centred[is_free],
            intercepts=intercepts[is_free],
            starts=np.concatenate([[0], np.cumsum(link_counts)]),
            parents=self._free_before[full.parents[links]],
            slopes=full.slopes[links],
        )
