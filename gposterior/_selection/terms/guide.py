"""A distribution over classes that resembles their posterior, and a step that leaves it invariant.

Given a *tilt* t, each term is in the class independently, with log odds θ + t. The tilt is random,
as the share of terms is under a prior on sizes. With orthogonal predictors and known noise, the
posterior is of this form, and θ holds the terms' log Bayes factors.

A change of tilt adds or drops many weak terms at once. Chains that flip one term at a time seldom
reach the large classes, which may hold several percent of the weight, and do not show that.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from gposterior._core.types import Array

_TILTS = 100
_EM_STEPS = 200
_FLATTENING = 0.6
"""The tilts' weights are raised to this power, so that rare sizes are proposed more often."""
_LEAST_TERMS = 0.1
"""The expected number of terms that are proposed in vain, so that none is ruled out."""
_SHORTEST_SHIFT = 0.01
"""Of a tilt's quantile."""


class Noise(NamedTuple):
    """The random numbers of `Guide.step`, with the chains or the steps first."""

    tilt: Array
    quantile: Array
    shift: Array
    terms: Array
    is_redrawn: Array


class Guide:
    def __init__(self, log_prior: Array, inclusion: Array) -> None:
        """It has the prior `log_prior` on a class of each size, and about those inclusions."""
        terms = len(inclusion)
        inclusion = np.clip(inclusion, _LEAST_TERMS / terms, 1 - _LEAST_TERMS / terms)
        # A binomial's spread is even on the scale of the arcsine.
        tilts = special.logit(np.sin((np.arange(_TILTS) + 0.5) / _TILTS * math.pi / 2) ** 2)
        log_factors = _as_mixture(log_prior, tilts)
        self.log_odds = _matching_log_odds(log_factors, tilts, inclusion)
        log_constants = np.logaddexp(0, self.log_odds + tilts[:, None]).sum(axis=1)
        log_weights = special.log_softmax(_FLATTENING * (log_factors + log_constants))

        self._weights = np.exp(log_weights)
        self._upper_quantiles = np.cumsum(self._weights)
        self._chances = special.expit(self.log_odds + tilts[:, None])
        log_joint = log_weights - log_constants + np.outer(np.arange(terms + 1), tilts)
        self._by_size = special.logsumexp(log_joint, axis=1)
        self._tilt_cdfs = np.cumsum(special.softmax(log_joint, axis=1), axis=1)[:, :-1]
        self._flips = max(4 * float(inclusion @ (1 - inclusion)), 1.0)

    def log_mass(self, masks: Array) -> Array:
        return (masks * self.log_odds).sum(axis=1) + self._by_size[masks.sum(axis=1)]

    def noise(self, steps: int, rng: np.random.Generator) -> Noise:
        """Each step has its own reach, from about one term to a class that is drawn afresh."""
        shape = (steps, len(self.log_odds))
        signs = rng.choice([-1, 0, 0, 1], steps)
        return Noise(
            tilt=rng.random(steps),
            quantile=rng.random(steps),
            shift=signs * _SHORTEST_SHIFT ** rng.random(steps) / 2,
            terms=rng.random(shape),
            is_redrawn=rng.random(shape) < self._flips ** -rng.random((steps, 1)),
        )

    def step(self, masks: Array, noise: Noise) -> Array:
        """It is reversible. A class is a tilt's quantile and a uniform number for each term: these
        are drawn given the class, the first is shifted round a circle, and some are redrawn."""
        tilts = (self._tilt_cdfs[masks.sum(axis=1)] < noise.tilt[:, None]).sum(axis=1)
        chances = self._chances[tilts]
        given = np.where(masks, noise.terms * chances, 1 - noise.terms * (1 - chances))
        uniforms = np.where(noise.is_redrawn, noise.terms, given)
        quantiles = self._upper_quantiles[tilts] - noise.quantile * self._weights[tilts]
        shifted = np.searchsorted(self._upper_quantiles[:-1], (quantiles + noise.shift) % 1)
        return uniforms < self._chances[np.where(noise.shift, shifted, tilts)]


def _as_mixture(log_prior: Array, tilts: Array) -> Array:
    """log c, such that Σ c exp(tilt × size) is near the prior of a class of that size. By EM."""
    terms = len(log_prior) - 1
    sizes = np.arange(terms + 1)
    log_counts = np.log(special.comb(terms, sizes))
    log_constants = terms * np.logaddexp(0, tilts)
    binomials = np.exp(log_counts + np.outer(tilts, sizes) - log_constants[:, None])
    masses = special.softmax(log_prior + log_counts)
    weights = np.full(len(tilts), 1 / len(tilts))
    for _ in range(_EM_STEPS):
        weights *= binomials @ (masses / np.maximum(weights @ binomials, 1e-300))
    return np.log(np.maximum(weights, 1e-300)) - log_constants


def _matching_log_odds(log_factors: Array, tilts: Array, inclusion: Array) -> Array:
    """By maximum likelihood, which is a convex problem."""

    def loss_and_slope(log_odds: Array) -> tuple[float, Array]:
        tilted = log_odds + tilts[:, None]
        log_weights = log_factors + np.logaddexp(0, tilted).sum(axis=1)
        slope = special.softmax(log_weights) @ special.expit(tilted) - inclusion
        return special.logsumexp(log_weights) - log_odds @ inclusion, slope

    return optimize.minimize(
        loss_and_slope, special.logit(inclusion), jac=True, method="L-BFGS-B"
    ).x
