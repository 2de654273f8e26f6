"""A partition of the space into one cell for each mode.

No move crosses between distant modes in many dimensions, so particles cannot find their shares of
the mass. A rung that is confined to a cell has a constant of its own, and those give the shares.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gposterior._core.types import Array
from gposterior._smc.target import Energy


@dataclass(frozen=True, eq=False)
class Cell:
    """The points that are nearest to one centre. As a term of an energy it is ∞ outside them."""

    centres: Array
    scale: Array
    index: int

    def contains(self, points: Array) -> Array:
        origin = self.centres[self.index]
        others = (self.centres - origin) / self.scale
        # A point is nearer to the origin than to c if its projection on c is at most half way.
        projections = (points - origin) / self.scale @ others.T
        return (projections <= np.vecdot(others, others) / 2).all(axis=1)


def partition(samples: Sequence[Array]) -> list[Cell]:
    """Voronoi cells about the samples' means, in units of their spread. One mode needs none."""
    if len(samples) < 2:
        return []
    centres = np.array([sample.mean(axis=0) for sample in samples])
    scale = np.mean([sample.std(axis=0) for sample in samples], axis=0)
    return [Cell(centres, scale, index) for index in range(len(samples))]


def unconfined(energy: Energy) -> Energy:
    """The energy without its cell."""
    return {term: weight for term, weight in energy.items() if not isinstance(term, Cell)}
