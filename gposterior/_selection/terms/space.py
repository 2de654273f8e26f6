"""The classes that a model's terms allow, and the prior over them.

A class is a *mask*, with True for each term that it holds. A term may need others, as an
interaction needs its parts. A nested family is the case in which each term needs all before it.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from gposterior._core.types import Array
from gposterior._core.vectors.weights import log_sum
from gposterior._nodes.union import class_log_prior, class_weight

_MOST_SUBPROBLEMS = 10_000


class Space:
    """`needs[i, j]` says that term i needs term j. What j needs, i needs too."""

    def __init__(self, needs: Array) -> None:
        self.needs = needs
        self.terms = len(needs)
        self._links = needs.astype(np.float32)  # Products of floats are many times as fast.
        self.counts = _counts_by_size(needs, {})
        """How many classes have 0, 1, … terms."""
        self.size = float(self.counts.sum())

    def with_parts(self, masks: Array) -> Array:
        """The smallest classes that hold these terms."""
        return masks | (masks @ self._links > 0)

    def without_dependents(self, masks: Array) -> Array:
        """The largest classes within these terms."""
        return masks & ~(~masks @ self._links.T > 0)

    def allows(self, masks: Array) -> Array:
        return (self.with_parts(masks) == masks).all(axis=-1)

    def neighbours(self, mask: Array) -> Array:
        """For each term, the nearest class that differs in it."""
        flipped = mask ^ np.eye(self.terms, dtype=bool)
        return np.where(mask[:, None], self.without_dependents(flipped), self.with_parts(flipped))

    @cached_property
    def listing(self) -> Array:
        """Every class, in the order of `in_order`."""
        levels = [np.zeros((1, self.terms), bool)]
        for _ in range(self.terms):
            smaller = levels[-1]
            can_join = ~smaller & ~(~smaller @ self._links.T > 0)
            classes, terms = np.nonzero(can_join)
            larger = smaller[classes] | np.eye(self.terms, dtype=bool)[terms]
            levels.append(np.unique(larger, axis=0))
        masks = np.concatenate(levels)
        return masks[in_order(masks)]

    def log_prior_by_size(self, class_prior: Any) -> Array:
        """The log mass of one class of each size. Sizes are weighed as the classes of a list are,
        and share their mass evenly, unless all the classes are to be equal."""
        log_counts = np.log(self.counts)
        weight = class_weight(class_prior, range(self.terms + 1))
        if isinstance(class_prior, str):
            return np.full(self.terms + 1, -log_sum(log_counts))
        return class_log_prior(weight, self.terms + 1) - log_counts


def in_order(masks: Array) -> Array:
    """The indices that sort classes by size, and then by their first terms."""
    return np.lexsort([*np.packbits(~masks, axis=1).T[::-1], masks.sum(axis=1)])


def _counts_by_size(needs: Array, known: dict[bytes, Array]) -> Array:
    """The coefficients of a polynomial, which multiply across groups of unrelated terms."""
    size = len(needs)
    if not needs.any():
        return np.array([float(math.comb(size, k)) for k in range(size + 1)])
    key = needs.tobytes()
    if key in known:
        return known[key]
    if len(known) > _MOST_SUBPROBLEMS:
        raise ValueError(
            "The interactions are too entangled to count the classes that they allow, which the "
            "prior needs. Name fewer of them in terms."
        )

    def counts_among(terms: Array) -> Array:
        return _counts_by_size(needs[np.ix_(terms, terms)], known)

    group_count, groups = connected_components(needs, directed=False)
    if group_count > 1:
        is_alone = np.bincount(groups)[groups] == 1
        counts = counts_among(is_alone)
        for group in np.unique(groups[~is_alone]):
            counts = np.convolve(counts, counts_among(groups == group))
    else:
        # The most needed term needs none itself. A class has it, or lacks all that need it.
        pivot = needs.sum(axis=0).argmax()
        others = np.arange(size) != pivot
        without = counts_among(others & ~needs[:, pivot])
        counts = np.concatenate([[0.0], counts_among(others)])
        counts[: len(without)] += without
    known[key] = counts
    return counts
