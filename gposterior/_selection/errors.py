"""The Monte Carlo errors of the classes' probabilities and of the terms' inclusions.

There are two independent sources: the scatter of the replicates' weights, and the error of the
total weight of each class that has a ladder of its own.
"""

import math

import numpy as np

from gposterior._core.types import Array


def share_errors(shares: Array, by_replicate: Array | None, log_errors: Array) -> Array:
    """`by_replicate` is replicates by classes, and sums to one. `log_errors` are the ladders'."""
    # A class's own error moves its share by p(1 - p), and each other's by p times theirs.
    own = (shares * log_errors) ** 2
    of_others = np.maximum(own.sum() - own, 0)
    variances = own * (1 - shares) ** 2 + shares**2 * of_others
    if by_replicate is not None:
        variances += _scatter(by_replicate - np.outer(by_replicate.sum(axis=1), shares)) ** 2
    return np.sqrt(variances)


def inclusion_errors(
    masks: Array, shares: Array, by_replicate: Array | None, log_errors: Array
) -> Array:
    # Both shares are summed, since 1 less an inclusion near 1 has lost its digits.
    centred = np.where(masks, shares @ ~masks, -(shares @ masks))
    errors = np.linalg.norm((shares * log_errors)[:, None] * centred, axis=0)
    if by_replicate is not None:
        errors = np.hypot(errors, _scatter(by_replicate @ centred))
    return np.maximum(errors, np.finfo(float).eps * (shares @ masks))


def _scatter(deviations: Array) -> Array:
    return deviations.std(axis=0, ddof=1) * math.sqrt(len(deviations))
