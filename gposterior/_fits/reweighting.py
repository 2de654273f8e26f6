"""The posterior with some rows left out: by importance weights if they will do, or by a refit."""

from dataclasses import replace

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.weights import effective_size, normalised
from gposterior._fits.fit import Fit, Sample
from gposterior._fits.losses import total_loss

LEAST_EFFICIENCY = 0.3
"""Importance weights that keep this share of the effective sample size are used as they are."""
HEAVY_TAIL = 0.7
"""The Pareto k past which importance sampling cannot be trusted (Vehtari et al. 2024)."""
_LEAST_ESS = 400
_WORKING_CELLS = 8_000_000
_FEWEST_WORKING_DRAWS = 2000


def efficiency(weights: Array, new_weights: Array) -> Array:
    """The share of the effective sample size that is left. The draws are on the last axis."""
    return (weights @ weights) / np.einsum("...i,...i", new_weights, new_weights)


def tilted(weights: Array, log_ratios: Array) -> Array:
    new_weights = weights * np.exp(log_ratios - log_ratios.max(axis=-1, keepdims=True))
    return new_weights / new_weights.sum(axis=-1, keepdims=True)


def smoothed(weights: Array, log_ratios: Array) -> tuple[Array, float]:
    """The new weights after Pareto smoothing, and the shape k of their tail."""
    from gposterior._core.arviz import pareto_smoothed

    log_weights, k = pareto_smoothed(np.log(weights) + log_ratios)
    return tilted(np.ones(len(weights)), log_weights), k


def working_sample(fit: Fit) -> Sample:
    """For a search that makes many passes over the rows."""
    size = max(_WORKING_CELLS // len(fit.rows), _FEWEST_WORKING_DRAWS)
    return fit.sample if fit.is_exact or size >= len(fit.sample.weights) else fit.thinned(size)


def refitted(fit: Fit, factors: Array, least_ess: float = _LEAST_ESS) -> Sample | None:
    """With those factors on the rows' losses, by the cheapest way that is accurate, if any is."""
    sample = working_sample(fit)
    size = len(sample.weights)
    if fit.slopes is not None:
        return fit.quick_refit(factors, size)

    log_ratios = fit.rate * total_loss(sample.losses, 1 - factors, size)
    weights = tilted(sample.weights, log_ratios)
    if fit.is_exact or efficiency(sample.weights, weights) > LEAST_EFFICIENCY:
        return replace(sample, weights=weights, factors=factors)
    if moved := fit.quick_refit(factors, size):
        return moved
    if fit.is_trace:
        weights, k = smoothed(sample.weights, log_ratios)
        return replace(sample, weights=weights, factors=factors) if k < HEAVY_TAIL else None
    return _on_all_draws(fit, factors, size, least_ess) or fit.full_refit(factors)


def _on_all_draws(fit: Fit, factors: Array, size: int, least_ess: float) -> Sample | None:
    """Draws of little weight, which thinning drops, may be just where the new posterior is."""
    draws = np.flatnonzero(np.isfinite(fit.log_weights))
    log_weights = np.full(len(fit.log_weights), -np.inf)
    removed = total_loss(fit.losses.by_span(draws), 1 - factors, len(draws))
    log_weights[draws] = normalised(fit.log_weights[draws] + fit.rate * removed)
    if not effective_size(log_weights) > least_ess:
        return None
    return replace(replace(fit, log_weights=log_weights).thinned(size), factors=factors)
