"""ArviZ's statistics on plain arrays, both before its version 1.0 and since.

ArviZ is slow to import, so this module is imported where it is used.
"""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import arviz as az
import numpy as np

from gposterior._core.types import Array

IS_OLD = az.__version__.startswith("0.")
if IS_OLD:
    _chains = az
else:
    from arviz_stats.base import array_stats

    _chains = array_stats


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


@_quietly()
def pareto_smoothed(log_weights: Array) -> tuple[Array, float]:
    """The smoothed log weights, and the shape k of their tail (Vehtari et al. 2024)."""
    if IS_OLD:
        smoothed, k = az.psislw(log_weights.copy())
        return smoothed, float(k)
    try:  # It takes log-likelihoods, which are log weights with the other sign.
        smoothed, k = _chains.psislw(-log_weights)
    except ValueError:  # All but a few of the weights underflow.
        return log_weights, math.inf
    return smoothed, float(k)


# Each of these takes one quantity's draws, as chains by draws.


@_quietly()
def mean_error(draws: Array) -> float:
    return float(np.squeeze(_chains.mcse(draws))) if np.ptp(draws) else 0.0


@_quietly()
def bulk_ess(draws: Array) -> float:
    return float(_chains.ess(draws))


@_quietly()
def r_hat(draws: Array) -> float:
    """A lone chain is compared with itself, in halves."""
    if len(draws) == 1:
        half = draws.shape[1] // 2
        draws = draws[0, : 2 * half].reshape(2, half)
    return float(_chains.rhat(draws))
