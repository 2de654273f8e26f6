"""What the sampler asks of a model. It knows nothing of rounds, methods or PyMC."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gposterior._core.hierarchy import Hierarchy
from gposterior._core.lanes.gradient import Gradient
from gposterior._core.types import Array

EnergyTerm: TypeAlias = Any
"""Names a function of the points, such as a total loss. A family may use any hashable value."""
Energy: TypeAlias = dict[EnergyTerm, float]
"""A weighted sum of terms."""
TermValues: TypeAlias = dict[EnergyTerm, Array]
"""The value of each term at some points."""
LogDensity: TypeAlias = Callable[[Array], Array]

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
        self, points: Array, terms: Collection[EnergyTerm], least: float = -np.inf
    ) -> tuple[Array, TermValues]:
        """log ν and the terms at the points. Where log ν is not above `least`, they are ∓∞."""

    def gradient(self, energy: Energy) -> Gradient | None: ...

    def hierarchy(self, point: Array) -> Hierarchy | None:
        """The location-scale structure of ν, made linear at the point."""


@dataclass(frozen=True)
class Target:
    """A log density, up to a constant, and whatever else can be known of it."""

    log_density: LogDensity
    discrete: Array
    gradient: Gradient | None = None
    """Called on points, it returns their log densities and the gradients of those."""
    hierarchy: Callable[[Array], Hierarchy | None] = lambda point: None
    contains: Callable[[Array], Array] | None = None
    """Where the target is confined to, which its gradient does not know."""


class Particles(NamedTuple):
    points: Array
    log_targets: Array

    def at(self, index: Array | slice) -> "Particles":
        return Particles(self.points[index], self.log_targets[index])


def blend(origin: Energy, goal: Energy, origin_share: float, goal_share: float) -> Energy:
    """A weighted sum of two energies. Either share may be too small to find from the other."""
    return {
        term: origin_share * origin.get(term, 0) + goal_share * goal.get(term, 0)
        for term in origin | goal
    }


def energy_of(energy: Energy, terms: Mapping[EnergyTerm, Array], size: int) -> Array:
    """The energy at `size` points, from the values of its terms there."""
    total = np.zeros(size)
    with np.errstate(over="ignore"):
        for term, weight in energy.items():
            if weight:  # A term may be infinite, and 0 × ∞ is NaN.
                total += weight * terms[term]
    return total
