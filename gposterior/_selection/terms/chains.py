"""Metropolis chains over the classes, whose target is the prior times the approximate evidence.

Most proposals flip each term independently, at rates that leave its inclusion probability as it is
(Griffin, Łatuszyński and Steel 2021). The others flip one term, or two that are much alike.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import logit

from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._selection.terms.approximation import Approximation

Known: TypeAlias = dict[bytes, float]
"""The approximate log evidence of each class that has been fitted, by its packed mask."""

_SINGLE_SHARE = 0.1
_PAIR_SHARE = 0.15
_STEPS_AT_ONCE = 100
_LIKENESS_POWER = 4
"""Of a correlation, so that the few close pairs are not lost among the many others."""


class Tuning(NamedTuple):
    log_prior: Array
    """Of a class of each size."""
    inclusion: Array
    """A guess, which is neither 0 nor 1."""
    pairs: Array
    """The cumulative probabilities of the pairs of terms, in a flattened matrix."""


class Paths(NamedTuple):
    keys: Array
    """Steps by chains, with each class as its packed mask."""
    scores: Array
    """Their log prior and approximate log evidence."""
    fitted: Known
    """The classes that were not known before."""


class _Proposals(NamedTuple):
    """Each has steps first."""

    adds: Array
    drops: Array
    """Which terms are added if they are out, and dropped if they are in."""
    is_symmetric: Array
    log_uniforms: Array


def packed(masks: Array) -> Array:
    """Each mask as one item, which can be sorted, and is `bytes` in a list."""
    bits = np.ascontiguousarray(np.packbits(masks, axis=-1))
    return bits.view(f"V{bits.shape[-1]}")[..., 0]


def unpacked(keys: Array, terms: int) -> Array:
    bits = np.ascontiguousarray(keys)[..., None].view(np.uint8)
    return np.unpackbits(bits, axis=-1, count=terms).astype(bool)


def tuned(approximation: Approximation, log_prior: Array, inclusion: Array) -> Tuning:
    least = 0.25 / len(inclusion)
    inclusion = np.clip(inclusion, least, 1 - least)
    curvature = approximation.anchor.curvature
    widths = curvature.diagonal() ** -0.5
    correlations = np.minimum(abs(curvature * np.outer(widths, widths)), 1)
    coordinates = approximation.family.coordinates.astype(float)
    likeness = coordinates @ correlations**_LIKENESS_POWER @ coordinates.T + 1e-6
    one_is_in = np.outer(inclusion, 1 - inclusion) * (1 - np.eye(len(inclusion)))
    pairs = np.cumsum(likeness * one_is_in)
    return Tuning(log_prior=log_prior, inclusion=inclusion, pairs=pairs / pairs[-1])


def _proposals(tuning: Tuning, steps: int, rng: np.random.Generator) -> _Proposals:
    terms = len(tuning.inclusion)
    odds = tuning.inclusion / (1 - tuning.inclusion)
    # The scale ranges from one that flips about one term to one that draws them all afresh.
    most_flips = 2 * np.minimum(tuning.inclusion, 1 - tuning.inclusion).sum()
    scales = max(most_flips, 1) ** -rng.random((steps, 1))
    uniforms = rng.random((steps, terms))
    adds = uniforms < scales * np.minimum(odds, 1)
    drops = uniforms < scales * np.minimum(1 / odds, 1)

    kinds = rng.random(steps)
    first, second = np.divmod(np.searchsorted(tuning.pairs, rng.random(steps)), terms)
    is_single = kinds < _SINGLE_SHARE
    first[is_single] = second[is_single] = rng.integers(terms, size=is_single.sum())
    flips = (np.arange(terms) == first[:, None]) | (np.arange(terms) == second[:, None])
    is_symmetric = kinds < _SINGLE_SHARE + _PAIR_SHARE
    adds[is_symmetric] = drops[is_symmetric] = flips[is_symmetric]
    return _Proposals(adds, drops, is_symmetric, -rng.standard_exponential(steps))


def advance(
    approximation: Approximation,
    known: Known,
    tuning: Tuning,
    masks: Array,
    seeds: Sequence[int],
    steps: int,
) -> Paths:
    """Each chain has its own seed, so its path does not depend on which others run with it."""
    space = approximation.family.space
    has_needs = space.needs.any()
    log_odds = logit(tuning.inclusion)
    rngs = [np.random.default_rng(seed) for seed in seeds]
    fitted: Known = {}

    def scores_of(classes: Array) -> Array:
        keys = packed(classes).tolist()
        new = {key: k for k, key in enumerate(keys) if key not in known}
        if new:
            evidences = approximation.log_evidences(classes[list(new.values())])
            fitted.update(zip(new, evidences.tolist(), strict=True))
            known.update((key, fitted[key]) for key in new)
        return tuning.log_prior[classes.sum(axis=1)] + [known[key] for key in keys]

    scores = scores_of(masks)
    key_path = []
    score_path = []
    for first in range(0, steps, _STEPS_AT_ONCE):
        by_chain = [_proposals(tuning, min(_STEPS_AT_ONCE, steps - first), rng) for rng in rngs]
        by_step = [np.stack(x, axis=1) for x in zip(*by_chain, strict=True)]
        for adds, drops, is_symmetric, log_uniforms in zip(*by_step, strict=True):
            report()
            proposed = np.where(masks, ~drops, adds)
            if has_needs:
                proposed = np.where(space.allows(proposed)[:, None], proposed, masks)
            proposed_scores = scores_of(proposed)
            log_hastings = ((masks.astype(int) - proposed) * log_odds).sum(axis=1) * ~is_symmetric
            is_accepted = log_uniforms + scores < proposed_scores + log_hastings
            masks = np.where(is_accepted[:, None], proposed, masks)
            scores = np.where(is_accepted, proposed_scores, scores)
            key_path.append(packed(masks))
            score_path.append(scores)
    return Paths(keys=np.array(key_path), scores=np.array(score_path), fitted=fitted)
