"""Whether exp(-loss) is a probability density of one of the data's columns.

Only then do log scores mean anything. A function does not say so, but it can be integrated.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import special

from gposterior._core.types import Array

_STEPS = np.linspace(-12, 12, 4001)
_STRIDE = _STEPS[1] - _STEPS[0]
_MOST_COUNTS = 20_000


def integrates_to_one(losses_at: Callable[[Array], Array], column: Array) -> bool:
    """`losses_at` gives the first row's losses, with each of some values in place of its own."""
    for points, masses in _rules(column):
        try:
            with np.errstate(all="ignore"):
                total = masses @ np.nan_to_num(np.exp(-losses_at(points)), posinf=np.inf)
        except Exception:  # A loss need not work on rows that were made up.
            continue
        if (abs(total - 1) < 0.003).all():
            return True
    return False


def _rules(column: Array) -> Iterator[tuple[Array, Array]]:
    """Points and masses for each usual support that holds the column."""
    x = column.astype(float)
    if not np.isfinite(x).all():
        return
    if x.min() >= 0 and (x % 1 == 0).all():
        for top in {1, int(x.max()), min(int(20 * x.max()) + 200, _MOST_COUNTS)}:
            if x.max() <= top <= _MOST_COUNTS:
                yield np.arange(top + 1).astype(column.dtype), np.ones(top + 1)
    if column.dtype.kind != "f":
        return
    scale = (x.std() or abs(x[0]) or 1.0) / 20
    yield x[0] + scale * np.sinh(_STEPS), scale * np.cosh(_STEPS) * _STRIDE
    if x.min() > 0:
        yield (
            (points := x[0] * np.exp(np.sinh(_STEPS / 3))),
            points * np.cosh(_STEPS / 3) * _STRIDE / 3,
        )
    if x.min() > 0 and x.max() < 1:
        yield (points := special.expit(2 * _STEPS)), points * (1 - points) * 2 * _STRIDE
