"""A mixture of Gaussian proposals, for several modes or a curved ridge."""

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.weights import resample
from gposterior._smc.proposals.affine import Affine, fit_moments, fit_upright
from gposterior._smc.proposals.base import Proposal, squared_lengths

_MOST_CLUSTERS = 8
_FEWEST_MEMBERS = 4
_LARGEST_SCORE = 20
"""Points further out, in robust sds, are clustered as if they were this far."""
_LLOYD_ITERATIONS = 6


class Mixture(Proposal):
    def __init__(self, parts: list[Affine], shares: Array) -> None:
        self.parts = parts
        self.shares = shares

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        sizes = rng.multinomial(size, self.shares)
        draws = [part.draw(n, rng) for part, n in zip(self.parts, sizes, strict=True)]
        return rng.permutation(np.vstack(draws))

    def log_density(self, points: Array) -> Array:
        densities = np.array([part.log_density(points) for part in self.parts])
        return np.logaddexp.reduce(densities + np.log(self.shares)[:, None], axis=0)


def fit_mixture(points: Array, distinct: int, rng: np.random.Generator) -> Mixture | None:
    """One Gaussian for each k-means cluster. None if the points are too few for two."""
    points_a_cluster = 4 * points.shape[1] + 16
    clusters = min(distinct // points_a_cluster, _MOST_CLUSTERS)
    if clusters < 2:
        return None
    white, _ = fit_upright(points).whiten(points)
    labels = _k_means(np.clip(white, -_LARGEST_SCORE, _LARGEST_SCORE), clusters, rng)
    parts = []
    sizes = []
    for label in range(clusters):
        members = points[labels == label]
        if len(members) >= _FEWEST_MEMBERS:
            distinct_members = max(len(members) * distinct // len(points), 1)
            parts.append(fit_moments(members, fit_upright(members), distinct_members))
            sizes.append(len(members))
    return Mixture(parts, np.array(sizes) / sum(sizes))


def _k_means(points: Array, clusters: int, rng: np.random.Generator) -> Array:
    """Each point's cluster. SciPy's warns of empty ones, which threads cannot safely silence."""
    means = _k_means_seeds(points, clusters, rng)
    for _ in range(_LLOYD_ITERATIONS):
        labels = (squared_lengths(means) - 2 * points @ means.T).argmin(axis=1)
        sizes = np.bincount(labels)
        occupied = np.flatnonzero(sizes)
        is_member = labels == occupied[:, None]
        means = is_member @ points / sizes[occupied, None]
    return labels


def _k_means_seeds(points: Array, clusters: int, rng: np.random.Generator) -> Array:
    """By k-means++: each is drawn in proportion to its squared distance from the nearest so far."""
    seeds = [points[rng.integers(len(points))]]
    squared_distances = np.full(len(points), np.inf)
    while len(seeds) < clusters:
        squared_distances = np.minimum(squared_distances, squared_lengths(points - seeds[-1]))
        if not squared_distances.any():
            break
        seeds.append(points[resample(squared_distances, 1, rng.random())[0]])
    return np.array(seeds)
