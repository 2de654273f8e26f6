"""A mixture of Gaussian proposals, for several modes or a curved ridge."""

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.weights import resample
from gposterior._smc.proposals.affine import Affine, fit_moments, fit_upright
from gposterior._smc.proposals.base import Proposal, squared_lengths


class Mixture(Proposal):
    def __init__(self, parts: list[Affine], shares: Array) -> None:
        self.parts, self.shares = parts, shares

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        sizes = rng.multinomial(size, self.shares)
        draws = [part.draw(n, rng) for part, n in zip(self.parts, sizes, strict=True)]
        return rng.permutation(np.vstack(draws))

    def log_density(self, points: Array) -> Array:
        densities = np.array([part.log_density(points) for part in self.parts])
        return np.logaddexp.reduce(densities + np.log(self.shares)[:, None], axis=0)


def fit_mixture(points: Array, distinct: int, rng: np.random.Generator) -> Mixture | None:
    d = points.shape[1]
    if (clusters := min(distinct // (4 * d + 16), 8)) < 2:
        return None
    standard = np.clip(fit_upright(points).whiten(points)[0], -20, 20)
    labels = _k_means(standard, clusters, rng)
    groups = [group for k in range(clusters) if len(group := points[labels == k]) > 3]
    parts = [
        fit_moments(group, fit_upright(group), max(len(group) * distinct // len(points), 1))
        for group in groups
    ]
    sizes = np.array([len(group) for group in groups])
    return Mixture(parts, sizes / sizes.sum())


def _k_means(points: Array, clusters: int, rng: np.random.Generator) -> Array:
    """From k-means++ seeds. SciPy's warns of empty clusters, which threads cannot safely
    silence."""
    centres, nearest = [points[rng.integers(len(points))]], np.full(len(points), np.inf)
    while len(centres) < clusters:
        nearest = np.minimum(nearest, squared_lengths(points - centres[-1]))
        if not nearest.any():
            break
        centres.append(points[resample(nearest, 1, rng.random())[0]])
    means = np.array(centres)
    for _ in range(6):
        labels = (squared_lengths(means) - 2 * points @ means.T).argmin(axis=1)
        members = labels == np.flatnonzero(sizes := np.bincount(labels))[:, None]
        means = members @ points / sizes[sizes > 0, None]
    return labels
