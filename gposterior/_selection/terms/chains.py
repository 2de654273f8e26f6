"""Metropolis chains over the classes, whose target is the prior times the approximate evidence.

Most proposals are steps of a `Guide`. The others flip one term, or two that are much alike.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._selection.terms.approximation import Approximation
from gposterior._selection.terms.guide import Guide, Noise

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
    guide: Guide
    pairs: Array
    """The cumulative probabilities of the pairs of terms, in a flattened matrix."""


class Paths(NamedTuple):
    keys: Array
    """Steps by chains, with each class as its packed mask."""
    scores: Array
    """Their log prior and approximate log evidence."""
    fitted: Known
    """The classes that were not known before."""


def packed(masks: Array) -> Array:
    """Each mask as one item, which can be sorted, and is `bytes` in a list."""
    bits = np.ascontiguousarray(np.packbits(masks, axis=-1))
    return bits.view(f"V{bits.shape[-1]}")[..., 0]


def unpacked(keys: Array, terms: int) -> Array:
    bits = np.ascontiguousarray(keys)[..., None].view(np.uint8)
    return np.unpackbits(bits, axis=-1, count=terms).astype(bool)


def tuned(approximation: Approximation, log_prior: Array, inclusion: Array) -> Tuning:
    curvature = approximation.anchor.curvature
    widths = curvature.diagonal() ** -0.5
    correlations = np.minimum(abs(curvature * np.outer(widths, widths)), 1)
    coordinates = approximation.family.coordinates.astype(float)
    likeness = coordinates @ correlations**_LIKENESS_POWER @ coordinates.T
    one_is_in = np.outer(inclusion, 1 - inclusion)
    pairs = np.cumsum((likeness * one_is_in + 1e-9) * (1 - np.eye(len(inclusion))))
    return Tuning(log_prior=log_prior, guide=Guide(log_prior, inclusion), pairs=pairs / pairs[-1])


def _random_numbers(tuning: Tuning, steps: int, rng: np.random.Generator) -> list[Array]:
    """For each step of one chain: the terms to flip, if any, the log of a uniform, and `Noise`."""
    terms = len(tuning.log_prior) - 1
    kinds = rng.random(steps)
    first, second = np.divmod(np.searchsorted(tuning.pairs, rng.random(steps)), terms)
    is_single = kinds < _SINGLE_SHARE
    first[is_single] = second[is_single] = rng.integers(terms, size=is_single.sum())
    flips = (np.arange(terms) == first[:, None]) | (np.arange(terms) == second[:, None])
    flips[kinds >= _SINGLE_SHARE + _PAIR_SHARE] = False
    return [flips, -rng.standard_exponential(steps), *tuning.guide.noise(steps, rng)]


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
    guide = tuning.guide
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
        by_chain = [
            _random_numbers(tuning, min(_STEPS_AT_ONCE, steps - first), rng) for rng in rngs
        ]
        by_step = [np.stack(x, axis=1) for x in zip(*by_chain, strict=True)]
        for flips, log_uniforms, *noise in zip(*by_step, strict=True):
            report()
            is_guided = ~flips.any(axis=1)
            proposed = np.where(is_guided[:, None], guide.step(masks, Noise(*noise)), masks ^ flips)
            if has_needs:
                proposed = np.where(space.allows(proposed)[:, None], proposed, masks)
            proposed_scores = scores_of(proposed)
            log_hastings = (guide.log_mass(masks) - guide.log_mass(proposed)) * is_guided
            is_accepted = log_uniforms + scores < proposed_scores + log_hastings
            masks = np.where(is_accepted[:, None], proposed, masks)
            scores = np.where(is_accepted, proposed_scores, scores)
            key_path.append(packed(masks))
            score_path.append(scores)
    return Paths(keys=np.array(key_path), scores=np.array(score_path), fitted=fitted)
