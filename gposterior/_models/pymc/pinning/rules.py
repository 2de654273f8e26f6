"""Which variables can have their entries pinned at 0, and the refusal of the rest by name.

Taking an entry's density out of the prior leaves the prior of the smaller model only if that
density is normalised, and is a factor of its own.
"""

from collections.abc import Sequence

import numpy as np
from pytensor.graph.traversal import ancestors

from gposterior._core.types import Array, named
from gposterior._models.pymc.graph import Graph
from gposterior._models.pymc.pinning.graph import coordinates_and_value, variables_read
from gposterior._models.pymc.prior import ModelPrior

_DRAWS = 200
_BESIDE_ZERO = np.array([-1e-100, 0.0, 1e-100])
_GRID = np.linspace(-15, 15, 3001)
"""Its hyperbolic sine is the distance from a prior's median, in tenths of its spread."""
_MASS_TOLERANCE = 0.03
_INDEPENDENT = "Give each entry a prior of its own, such as pm.Normal(..., shape=p)."


def typical_draws(prior: ModelPrior) -> dict[str, Array]:
    """The same few draws of the prior each time, without those that floats cannot hold."""
    log_prior, values = prior.evaluate(prior.draw(_DRAWS, np.random.default_rng(0)))
    return {name: x[log_prior > -np.inf] for name, x in named(values).items()}


def middle_values(draws: dict[str, Array], size: int) -> dict[str, Array]:
    """`size` copies of the median of each entry."""
    medians = {name: np.quantile(x, 0.5, axis=0, method="lower") for name, x in draws.items()}
    return {name: np.repeat(np.asarray(x)[None], size, axis=0) for name, x in medians.items()}


def require_pinnable(prior: ModelPrior, names: Sequence[str], coordinates: Array) -> None:
    """`coordinates` says which entries of those variables are terms."""
    for name in names:
        reason = _why_not_a_factor(prior.graph, name, names)
        if reason is None:
            reason = _why_not_a_density(prior, name, coordinates[prior.columns[name]])
        if reason is not None:
            raise ValueError(f"{name!r} cannot be a term: {reason}")


def _why_not_a_factor(graph: Graph, name: str, names: Sequence[str]) -> str | None:
    if name in graph.forward.flat:
        return "its prior is flat, and evidence needs a proper one, such as a Normal."
    if name in graph.forward.integers:
        return "it is discrete, and a term must be a continuous coefficient."
    if graph.prior_shapes[name] != graph.shapes[name]:
        return f"its prior is multivariate, so its entries may not be independent. {_INDEPENDENT}"
    if not graph.forward.usual[name]:
        return (
            "it has a transform of its own, so its entries may not be independent, or may not "
            f"hold 0. {_INDEPENDENT}"
        )
    reads = variables_read(graph)
    if others := sorted(reads[name].intersection(names)):
        return f"its prior depends on {others[0]!r}, and terms must be independent. {_INDEPENDENT}"

    affected = {name}
    for factor, parents in reads.items():  # Parents come before their children.
        if parents & affected:
            if factor not in graph.shapes:
                return (
                    f"{factor!r} is part of the prior and depends on it, so the terms may not be "
                    f"independent. {_INDEPENDENT}"
                )
            affected.add(factor)
    own, value = coordinates_and_value(graph, name)
    if any(x in graph.prior.inputs and x is not own for x in ancestors([value])):
        return "the bounds of its prior are random, so it may not hold 0. Give it fixed bounds."
    return None


def _why_not_a_density(prior: ModelPrior, name: str, is_term: Array) -> str | None:
    draws = typical_draws(prior)

    def log_densities(entries: Array) -> Array:
        """Points by terms, with the other variables at their medians."""
        values = middle_values(draws, len(entries))
        shape = values[name].shape
        values[name] = np.broadcast_to(entries, (len(entries), len(is_term))).reshape(shape)
        return prior.log_densities(values)[name].reshape(len(entries), -1)[:, is_term]

    if not np.isfinite(log_densities(_BESIDE_ZERO[:, None])).all():
        return (
            "its prior does not hold 0, which is the value of a term that is left out. The density "
            "must be positive and finite at 0 and on both sides of it."
        )
    if prior.graph.forward.is_normalised:
        return None
    entries = draws[name].reshape(-1, len(is_term))
    low, median, high = np.quantile(entries, [0.25, 0.5, 0.75], axis=0)
    unit = (high - low) / 10
    densities = np.exp(log_densities(median + np.outer(np.sinh(_GRID), unit)))
    masses = np.cosh(_GRID) @ np.nan_to_num(densities) * unit[is_term] * (_GRID[1] - _GRID[0])
    worst = masses[abs(masses - 1).argmax()]
    if abs(worst - 1) > _MASS_TOLERANCE:
        return f"its prior density integrates to {worst:.3g}, and must be proper, with a mass of 1."
    return None
