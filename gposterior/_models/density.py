"""Whether exp(-loss) is a probability density of one of the data's columns.

Only then do log scores mean anything. A function does not say so, but it can be integrated.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from gposterior._core.types import Array

_GRID = np.linspace(-12, 12, 4001)
"""An even grid, which each rule for a continuous column maps onto a support."""
_SPACING = _GRID[1] - _GRID[0]
_MOST_COUNTS = 20_000
_TOLERANCE = 0.003


class _QuadratureRule(NamedTuple):
    points: Array
    masses: Array


def integrates_to_one(losses_at: Callable[[Array], Array], column: Array) -> bool:
    """`losses_at` gives the first row's losses, with each of some values in place of its own."""
    for points, masses in _rules(column):
        try:
            with np.errstate(all="ignore"):
                total = masses @ np.nan_to_num(np.exp(-losses_at(points)), posinf=np.inf)
        except Exception:  # A loss need not work on rows that were made up.
            continue
        if (abs(total - 1) < _TOLERANCE).all():
            return True
    return False


def _rules(column: Array) -> Iterator[_QuadratureRule]:
    """One for each usual support that holds the column."""
    values = column.astype(float)
    if not np.isfinite(values).all():
        return
    if values.min() >= 0 and (values % 1 == 0).all():
        yield from _on_counts(int(values.max()), column.dtype)
    if column.dtype.kind != "f":
        return
    yield _on_the_line(values)
    if values.min() > 0:
        yield _on_positive_numbers(centre=values[0])
        if values.max() < 1:
            yield _on_the_unit_interval()


def _on_counts(largest: int, dtype: np.dtype) -> Iterator[_QuadratureRule]:
    """For a binary outcome, for one that ends at the largest count, and for one with no end."""
    far_beyond = min(20 * largest + 200, _MOST_COUNTS)
    for top in {1, largest, far_beyond}:
        if largest <= top <= _MOST_COUNTS:
            yield _QuadratureRule(np.arange(top + 1).astype(dtype), np.ones(top + 1))


def _on_the_line(values: Array) -> _QuadratureRule:
    """The points are dense near the first row's own value, and reach far into the tails."""
    centre = values[0]
    spread = values.std() or abs(centre) or 1.0
    scale = spread / 20
    return _QuadratureRule(centre + scale * np.sinh(_GRID), scale * np.cosh(_GRID) * _SPACING)


def _on_positive_numbers(centre: float) -> _QuadratureRule:
    points = centre * np.exp(np.sinh(_GRID / 3))
    return _QuadratureRule(points, points * np.cosh(_GRID / 3) * _SPACING / 3)


def _on_the_unit_interval() -> _QuadratureRule:
    points = special.expit(2 * _GRID)
    return _QuadratureRule(points, points * (1 - points) * 2 * _SPACING)
