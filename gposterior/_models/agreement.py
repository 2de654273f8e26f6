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
_STANDARD_ERRORS = 6.0
_ROUNDED = 20.0
"""Beyond this, in unconstrained space, equal draws may come from the limits of floats."""


def point_masses(prior: Prior, draws: Array) -> list[str]:
    """The variables that take one value again and again."""
    ordered = np.sort(draws, axis=0)
    repeated = (ordered[2:] == ordered[:-2]) & np.isfinite(ordered[2:])
    repeated &= (abs(ordered[2:]) < _ROUNDED) | (ordered[2:] == np.floor(ordered[2:])) & (
        abs(ordered[2:]) < 1e9
    )
    return [name for name, columns in prior.columns.items() if repeated[:, columns].any()]


def disagreeing(
    density: Callable[[Array], Array], variables: dict[str, slice], draws: Array
) -> list[str]:
    """The variables whose draws, which are finite, do not follow the log density."""
    log_density, rng = density(draws), np.random.default_rng(0)
    if np.mean(log_density == -np.inf) > 0.02:
        return list(variables)
    draws, log_density = draws[log_density > -np.inf], log_density[log_density > -np.inf]
    low, centre, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
    scale, found = (high - low) / 2 + 1e-300, []
    for name, columns in variables.items():
        size = len(scale[columns])
        moved = np.tile(draws, (_STEPS, 1))
        before = (moved[:, columns] - centre[columns]) / scale[columns]
        steps = rng.standard_normal(before.shape) * (rng.random(before.shape) * size < _AXES)
        moved[:, columns] += 0.8 * scale[columns] * steps
        with np.errstate(over="ignore"):
            accepted = 1 / (1 + np.exp(np.tile(log_density, _STEPS) - density(moved)))
        for f in (np.tanh, lambda z: np.tanh(z) ** 2):
            changes = accepted * (f(before + 0.8 * steps) - f(before)).sum(axis=1)
            by_draw = changes.reshape(_STEPS, -1).mean(axis=0)
            if abs(by_draw.mean()) > _STANDARD_ERRORS * by_draw.std() / len(by_draw) ** 0.5 + 1e-3:
                found.append(name)
    return list(dict.fromkeys(found))
