"""What a trace shows of a hierarchy, though it has no model to say where the groups are."""

import numpy as np

from gposterior._core.types import Array, named
from gposterior._fits.fit import Fit
from gposterior._fits.losses import total_loss
from gposterior._fits.moves import Moves
from gposterior._fits.precision import squared_normal_scores

FEWEST_GROUPS = 5
"""A shorter vector is not taken for the effects of groups."""
_MOST_PARENT_SHARE = 0.4
_SPREAD = 1.5
"""An effect rests on about one group's part of the units, and on under so many times that."""


def apparent_effects(fit: Fit, names: Array, moves: Moves) -> Array:
    """Which quantities look like the effect of one group.

    They are entries of a long vector that each rest on a few units, in a trace that has a scalar
    of which the rows' losses say little, as they do of the mean of the groups.
    """
    sizes = {name: x[0].size for name, x in named(fit.values).items() if name not in fit.derived}
    lengths = np.array([sizes.get(name.partition("[")[0], 1) for name in names])
    counts = moves.units.counts
    shares = np.maximum(moves.shares, 0)
    # Noise in the shares of the other units is spread thin, so the squares hardly feel it.
    effective_units = (counts @ moves.shares) ** 2 / (counts @ shares**2 + 1e-300)
    is_narrow = (lengths >= FEWEST_GROUPS) & (
        effective_units < _SPREAD * (1 + counts.sum() / lengths)
    )
    scalars = [name for name, size in sizes.items() if size == 1]
    return is_narrow & (is_narrow.any() and _has_parent(fit, scalars))


def _has_parent(fit: Fit, scalars: list[str]) -> bool:
    sample = fit.sample
    weights = sample.weights
    columns = [named(sample.values)[name].ravel() for name in scalars]
    columns = [x for x in columns if np.ptp(x)]
    if not columns:
        return False
    squares = squared_normal_scores(np.column_stack(columns), fit.parameters(sample), weights)
    losses = total_loss(sample.losses, sample.factors, len(weights))
    shares = (weights * (losses - weights @ losses)) @ squares
    return bool(shares.min() < _MOST_PARENT_SHARE)
