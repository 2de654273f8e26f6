"""A SciPy distribution, or a dict of independent ones, as a prior."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.types import Array, Values, named
from gposterior._models import agreement
from gposterior._models.bijectors import bijector_of, is_discrete
from gposterior._models.prior import Prior


def _log_density(prior: Any, values: Array) -> Array:
    kind = type(prior).__name__
    if kind.startswith(
        ("dirichlet", "wishart", "invwishart")
    ):  # These take draws on the last axis.
        inside = np.maximum(values, 1e-300) if kind.startswith("dirichlet") else values
        return np.reshape(prior.logpdf(np.moveaxis(inside, 0, -1)), len(values))
    if kind.startswith("multivariate"):
        return np.reshape(prior.logpdf(values), len(values))
    return prior.logpmf(values) if is_discrete(prior) else prior.logpdf(values)


class ScipyPrior(Prior):
    def __init__(self, prior: Any) -> None:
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
        return (
            agreement.disagreeing(
                lambda x: self.evaluate(x)[0], self.columns, draws[np.isfinite(draws).all(axis=1)]
            )
            if draws.size
            else []
        )

    def has_exact_draws(self) -> bool:
        return not self._disagreeing

    def diagnostics(self) -> list[Diagnostic]:
        return [diagnostic("prior_disagrees", names=self._disagreeing)] * bool(self._disagreeing)

    def log_densities(self, values: Values) -> dict[str, Array]:
        found = named(values).items()
        return {name: _log_density(self.parts[name], x) for name, x in found}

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
        total, values = np.zeros(len(points)), {}
        with np.errstate(all="ignore"):
            for name, bijector in self.bijectors.items():
                log_prior, values[name] = bijector.evaluate(points[:, self.columns[name]])
                total += log_prior
        return np.where(np.isfinite(total), total, -np.inf), self._values(values)

    def from_scores(self, scores: Array) -> Values:
        with np.errstate(all="ignore"):
            return self._values(
                {
                    k: bijector.from_scores(scores[:, self.columns[k]])
                    for k, bijector in self.bijectors.items()
                }
            )
