"""A SciPy distribution, or a dict of independent ones, as a prior."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.types import Array, Values, named
from gposterior._models import agreement
from gposterior._models.bijectors import Distribution
from gposterior._models.prior import Prior
from gposterior._models.scipy_families import bijector_of, is_discrete


def _log_density(prior: Distribution, values: Array) -> Array:
    family = type(prior).__name__
    if family.startswith("dirichlet"):
        values = np.maximum(values, 1e-300)  # SciPy refuses a share that has underflowed to 0.
    if family.startswith(("dirichlet", "wishart", "invwishart")):
        draws_last = np.moveaxis(values, 0, -1)
        return np.reshape(prior.logpdf(draws_last), len(values))
    if family.startswith("multivariate"):
        return np.reshape(prior.logpdf(values), len(values))
    if is_discrete(prior):
        return prior.logpmf(values)
    return prior.logpdf(values)


class ScipyPrior(Prior):
    def __init__(self, prior: Distribution | Mapping[str, Distribution]) -> None:
        self.is_dict = isinstance(prior, Mapping)
        parts = prior if self.is_dict else {"theta": prior}
        if wrong := [name for name in parts if not isinstance(name, str)]:
            raise TypeError(f"The keys of a prior must be strings, not {wrong[0]!r}.")
        self.bijectors = {name: bijector_of(part, repr(name)) for name, part in parts.items()}
        self.parts = dict(parts)
        edges = np.cumsum([0, *(bijector.size for bijector in self.bijectors.values())])
        self.columns = dict(zip(self.bijectors, map(slice, edges[:-1], edges[1:]), strict=True))
        self.dimensions = int(edges[-1])

    @cached_property
    def _disagreeing(self) -> list[str]:
        draws = self.draw(agreement.DRAWS, np.random.default_rng(0))
        if not draws.size:
            return []
        finite = draws[np.isfinite(draws).all(axis=1)]
        return agreement.disagreeing(lambda points: self.evaluate(points)[0], self.columns, finite)

    def has_exact_draws(self) -> bool:
        return not self._disagreeing

    def diagnostics(self) -> list[Diagnostic]:
        if not self._disagreeing:
            return []
        return [diagnostic("prior_disagrees", names=self._disagreeing)]

    def log_densities(self, values: Values) -> dict[str, Array]:
        return {name: _log_density(self.parts[name], x) for name, x in named(values).items()}

    @property
    def discrete(self) -> Array:
        parts = [np.full(x.size, x.is_integer) for x in self.bijectors.values()]
        return np.concatenate([np.zeros(0, bool), *parts])

    def _values(self, values: dict[str, Array]) -> Values:
        return values if self.is_dict else values["theta"]

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        with np.errstate(all="ignore"):
            draws = [bijector.draw(size, rng) for bijector in self.bijectors.values()]
        return np.hstack([np.empty((size, 0)), *draws])

    def evaluate(self, points: Array) -> tuple[Array, Values]:
        total = np.zeros(len(points))
        values = {}
        with np.errstate(all="ignore"):
            for name, bijector in self.bijectors.items():
                log_prior, values[name] = bijector.evaluate(points[:, self.columns[name]])
                total += log_prior
        return np.where(np.isfinite(total), total, -np.inf), self._values(values)

    def from_scores(self, scores: Array) -> Values:
        with np.errstate(all="ignore"):
            values = {
                name: bijector.from_scores(scores[:, self.columns[name]])
                for name, bijector in self.bijectors.items()
            }
        return self._values(values)
