"""What the sampler asks of a model. It knows nothing of rounds, methods or PyMC."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from gposterior._core.hierarchy import Hierarchy
from gposterior._core.types import Array
from gposterior._core.vectors.gradient import Gradient

Energy = dict[Any, float]
"""A weighted sum of terms. Terms are the model's own business, and only need to be hashable."""
PRIOR: Energy = {}


class TargetFamily(Protocol):
    """The targets ν exp(-E) on unconstrained points, for every energy E."""

    dimensions: int
    discrete: Array
    """Which coordinates are read only through their floor."""
    has_exact_draws: bool
    """Whether `draw` follows ν, which is normalised. Otherwise it is only a guide."""
    flat: Array
    """Which coordinates have an improper prior."""
    has_gradients: bool

    def draw(self, size: int, rng: np.random.Generator) -> Array: ...

    def evaluate(
        self, points: Array, terms: Collection[Hashable], least: float = -np.inf
    ) -> tuple[Array, dict[Any, Array]]:
        """log ν and the terms at the points. Where log ν is not above `least`, they are ∓∞."""

    def gradient(self, energy: Energy) -> Gradient | None: ...

    def hierarchy(self, point: Array) -> Hierarchy | None:
        """The location-scale structure of ν, made linear at the point."""


@dataclass(frozen=True)
class Target:
    """A log density, up to a constant, and whatever else can be known of it."""

    log_density: Callable[[Array], Array]
    discrete: Array
    gradient: Gradient | None = None
    hierarchy: Callable[[Array], Hierarchy | None] = lambda point: None
    contains: Callable[[Array], Array] | None = None
    """Where the target is confined to, which its gradient does not know."""


class Particles(NamedTuple):
    points: Array
    log_targets: Array

    def at(self, index: Array | slice) -> "Particles":
        return Particles(self.points[index], self.log_targets[index])


def blend(start: Energy, goal: Energy, keep: float, take: float) -> Energy:
    return {x: keep * start.get(x, 0) + take * goal.get(x, 0) for x in {**start, **goal}}


def energy_of(energy: Energy, totals: Mapping[Any, Array], size: int) -> Array:
    out = np.zeros(size)
    with np.errstate(over="ignore"):
        for term, weight in energy.items():
            if weight:
                out += weight * totals[term]
    return out
