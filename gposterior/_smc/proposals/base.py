"""What every proposal can do, and the summaries of points that their fits share."""

import math
from abc import ABC, abstractmethod

import numpy as np

from gposterior._core.types import Array

_ONE_SD = np.array([0.16, 0.5, 0.84])
"""The quantiles of a normal at its mean, and one sd to either side."""


def squared_lengths(points: Array) -> Array:
    return np.einsum("ij,ij->i", points, points)


def distinct_rows(points: Array, rng: np.random.Generator) -> Array:
    """The index of each row's first copy. A random projection tells rows apart cheaply."""
    projections = points @ rng.random(points.shape[1])
    _, first_copies = np.unique(projections, return_index=True)
    return np.sort(first_copies)


class Proposal(ABC):
    """A distribution that can be drawn from, and whose density is normalised."""

    @abstractmethod
    def draw(self, size: int, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def log_density(self, points: Array) -> Array: ...


class Transport(Proposal):
    """A map onto a standard Student t."""

    dimensions: int
    df: float

    @abstractmethod
    def whiten(self, points: Array) -> tuple[Array, Array | float]:
        """The standard coordinates, and the log Jacobian of the map to them."""

    @abstractmethod
    def restore(self, white: Array) -> Array:
        """The points that have these standard coordinates."""

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        radius = np.sqrt(self.df / rng.chisquare(self.df, (size, 1)))
        return self.restore(radius * rng.standard_normal((size, self.dimensions)))

    def log_density(self, points: Array) -> Array:
        white, log_jacobian = self.whiten(points)
        d = self.dimensions
        df = self.df
        constant = math.lgamma((df + d) / 2) - math.lgamma(df / 2) - d * math.log(df * math.pi) / 2
        return constant + log_jacobian - (df + d) / 2 * np.log1p(squared_lengths(white) / df)

    def pcn_step(self, points: Array, step: float, rng: np.random.Generator) -> Array:
        """A preconditioned Crank–Nicolson step, which is reversible under this distribution."""
        white, _ = self.whiten(points)
        # A t is a normal with a random scale, which is drawn given the point.
        chi2 = rng.chisquare(self.df + self.dimensions, len(white))
        radius = np.sqrt((self.df + squared_lengths(white)) / chi2)[:, None]
        noise = radius * rng.standard_normal(white.shape)
        return self.restore(math.sqrt(1 - step**2) * white + step * noise)


class Crossed(Proposal):
    """One proposal for the rows before `split`, and another for the rest."""

    def __init__(self, first: Proposal, second: Proposal, split: int) -> None:
        self.first = first
        self.second = second
        self.split = split

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return np.vstack(
            [self.first.draw(self.split, rng), self.second.draw(size - self.split, rng)]
        )

    def log_density(self, points: Array) -> Array:
        head = points[: self.split]
        tail = points[self.split :]
        return np.concatenate([self.first.log_density(head), self.second.log_density(tail)])

    def pcn_step(self, points: Array, step: float, rng: np.random.Generator) -> Array:
        assert isinstance(self.first, Transport) and isinstance(self.second, Transport)
        head = points[: self.split]
        tail = points[self.split :]
        return np.vstack(
            [self.first.pcn_step(head, step, rng), self.second.pcn_step(tail, step, rng)]
        )


def centre_and_scale(points: Array) -> tuple[Array, Array]:
    """From quantiles, so that heavy tails do no harm. Entries that are not finite are left out."""
    if np.isfinite(points).all():
        ranks = (_ONE_SD * len(points)).astype(int)
        low, centre, high = np.sort(points, axis=0)[ranks]
    else:
        low, centre, high = np.array([_finite_quantiles(column) for column in points.T]).T
    scale_if_constant = 1e-3 * np.maximum(abs(centre), 1)
    return centre, np.where(high > low, (high - low) / 2, scale_if_constant)


def _finite_quantiles(values: Array) -> Array:
    finite = values[np.isfinite(values)]
    if not len(finite):
        return np.zeros(len(_ONE_SD))
    return np.quantile(finite, _ONE_SD)
