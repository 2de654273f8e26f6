"""What every proposal can do."""

import math
from abc import ABC, abstractmethod

import numpy as np

from gposterior._core.types import Array


def squared_lengths(points: Array) -> Array:
    return np.einsum("ij,ij->i", points, points)


class Proposal(ABC):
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
    def restore(self, white: Array) -> Array: ...

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        radius = np.sqrt(self.df / rng.chisquare(self.df, (size, 1)))
        return self.restore(radius * rng.standard_normal((size, self.dimensions)))

    def log_density(self, points: Array) -> Array:
        white, log_jacobian = self.whiten(points)
        d, df = self.dimensions, self.df
        constant = math.lgamma((df + d) / 2) - math.lgamma(df / 2) - d * math.log(df * math.pi) / 2
        return constant + log_jacobian - (df + d) / 2 * np.log1p(squared_lengths(white) / df)

    def pcn_step(self, points: Array, step: float, rng: np.random.Generator) -> Array:
        """A preconditioned Crank–Nicolson step, which is reversible under this distribution."""
        white = self.whiten(points)[0]
        chi2 = rng.chisquare(self.df + self.dimensions, len(white))
        radius = np.sqrt((self.df + squared_lengths(white)) / chi2)[:, None]
        noise = radius * rng.standard_normal(white.shape)
        return self.restore(math.sqrt(1 - step**2) * white + step * noise)


class Crossed(Proposal):
    """One proposal for the rows before `split`, and another for the rest."""

    def __init__(self, first: Proposal, second: Proposal, split: int) -> None:
        self.first, self.second, self.split = first, second, split

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return np.vstack(
            [self.first.draw(self.split, rng), self.second.draw(size - self.split, rng)]
        )

    def log_density(self, points: Array) -> Array:
        head, tail = points[: self.split], points[self.split :]
        return np.concatenate([self.first.log_density(head), self.second.log_density(tail)])

    def pcn_step(self, points: Array, step: float, rng: np.random.Generator) -> Array:
        assert isinstance(self.first, Transport) and isinstance(self.second, Transport)
        head, tail = points[: self.split], points[self.split :]
        return np.vstack(
            [self.first.pcn_step(head, step, rng), self.second.pcn_step(tail, step, rng)]
        )


def centre_and_scale(points: Array) -> tuple[Array, Array]:
    """From quantiles, so that heavy tails do no harm. Entries that are not finite are left out."""
    finite = np.isfinite(points)
    if not finite.all():
        columns = [
            x[ok] if ok.any() else np.zeros(1) for x, ok in zip(points.T, finite.T, strict=True)
        ]
        low, centre, high = np.array([np.quantile(x, [0.16, 0.5, 0.84]) for x in columns]).T
    else:
        ranks = (np.array([0.16, 0.5, 0.84]) * len(points)).astype(int)
        low, centre, high = np.sort(points, axis=0)[ranks]
    return centre, np.where(high > low, (high - low) / 2, 1e-3 * np.maximum(abs(centre), 1))
