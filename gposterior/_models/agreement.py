"""Whether a prior's draws follow its density. Neither is taken on trust.

Let y be a symmetric random step from a draw x. If x follows p, then for any f the mean of
(f(y) - f(x)) p(y) / (p(x) + p(y)) is zero, since that is Barker's reversible move. The test needs
no normalising constant, and works in any dimension.
"""

from collections.abc import Callable

import numpy as np

from gposterior._core.types import Array
from gposterior._models.prior import Prior

DRAWS = 500
_STEPS = 4
_AXES = 4
"""So many coordinates move at once, since a step in all of a long vector is never accepted."""
_STEP_SIZE = 0.8
"""In units of each coordinate's spread."""
_STANDARD_ERRORS = 6.0
_NEGLIGIBLE_MEAN = 1e-3
_MOST_IMPOSSIBLE = 0.02
"""The share of draws that may have no density, as some do by rounding."""
_ROUNDED = 20.0
"""Beyond this, in unconstrained space, equal draws may come from the limits of floats."""
_LARGEST_WHOLE = 1e9
"""Up to this, a whole number that is drawn again and again is still not due to rounding."""


def point_masses(prior: Prior, draws: Array) -> list[str]:
    """The variables that take one value three times or more."""
    ordered = np.sort(draws, axis=0)
    values = ordered[2:]
    is_repeated = (values == ordered[:-2]) & np.isfinite(values)
    is_whole = (values == np.floor(values)) & (abs(values) < _LARGEST_WHOLE)
    is_point_mass = is_repeated & ((abs(values) < _ROUNDED) | is_whole)
    return [name for name, columns in prior.columns.items() if is_point_mass[:, columns].any()]


def _location_statistic(z: Array) -> Array:
    return np.tanh(z)


def _spread_statistic(z: Array) -> Array:
    return np.tanh(z) ** 2


def _has_nonzero_mean(changes: Array) -> bool:
    """The steps from one draw are not independent, so they are averaged first."""
    by_draw = changes.reshape(_STEPS, -1).mean(axis=0)
    margin = _STANDARD_ERRORS * by_draw.std() / len(by_draw) ** 0.5
    return abs(by_draw.mean()) > margin + _NEGLIGIBLE_MEAN


def disagreeing(
    density: Callable[[Array], Array], variables: dict[str, slice], draws: Array
) -> list[str]:
    """The variables whose draws, which are finite, do not follow the log density."""
    log_density = density(draws)
    if np.mean(log_density == -np.inf) > _MOST_IMPOSSIBLE:
        return list(variables)
    is_possible = log_density > -np.inf
    draws = draws[is_possible]
    log_density = log_density[is_possible]
    # For a normal distribution, these are the mean and one standard deviation to each side.
    low, centre, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
    scale = (high - low) / 2 + 1e-300

    rng = np.random.default_rng(0)
    names = []
    for name, columns in variables.items():
        proposals = np.tile(draws, (_STEPS, 1))
        before = (proposals[:, columns] - centre[columns]) / scale[columns]
        steps = rng.standard_normal(before.shape)
        steps *= rng.random(before.shape) * before.shape[1] < _AXES
        after = before + _STEP_SIZE * steps
        proposals[:, columns] += _STEP_SIZE * scale[columns] * steps
        with np.errstate(over="ignore"):
            acceptance = 1 / (1 + np.exp(np.tile(log_density, _STEPS) - density(proposals)))
        for statistic in (_location_statistic, _spread_statistic):
            if _has_nonzero_mean(acceptance * (statistic(after) - statistic(before)).sum(axis=1)):
                names.append(name)
                break
    return names
