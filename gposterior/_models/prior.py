"""A prior, as a density on unconstrained points."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.hierarchy import Hierarchy
from gposterior._core.types import Array, Values


class Prior(ABC):
    """A subclass sets `dimensions` and `columns`, and gives `draw` and `evaluate`."""

    dimensions: int
    columns: dict[str, slice]
    """Each variable's coordinates."""
    flat: Sequence[str] = ()
    """The variables whose prior is improper."""
    has_hierarchy = False
    group_level: Sequence[str] = ()
    """The variables whose distribution other variables set, however that is written."""

    @property
    def is_proper(self) -> bool:
        return not self.flat

    @property
    def discrete(self) -> Array:
        """Which coordinates are read only through their floor."""
        return np.zeros(self.dimensions, bool)

    def hierarchy(self, point: Array) -> Hierarchy | None:
        """Its location-scale structure, made linear at the point."""
        return None

    def has_exact_draws(self) -> bool:
        """Whether `draw` follows the density, and that is normalised. Otherwise it only guides."""
        return True

    def diagnostics(self) -> list[Diagnostic]:
        return []

    def log_densities(self, values: Values) -> dict[str, Array]:
        """Each variable's log prior density, on its own scale.

        The export and the report's check of the prior read it. A hierarchy must give it, with
        `group_level`, or the sandwich cannot find its groups and integrate out their effects.
        """
        return {}

    def top_level(self, values: Values) -> dict[str, Array]:
        """The total log density of each proper prior that no other variable sets."""
        return {
            name: x.reshape(len(x), -1).sum(axis=1)
            for name, x in self.log_densities(values).items()
            if name in self.columns and name not in (*self.group_level, *self.flat)
        }

    @abstractmethod
    def draw(self, size: int, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def evaluate(self, points: Array) -> tuple[Array, Values]:
        """The log prior density of each point, and the parameter values that it stands for."""
