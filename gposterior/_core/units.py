"""The losses of independent units, which are rows or clusters of them, a few draws at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gposterior._core.progress import report
from gposterior._core.types import Array, Spans

_CELLS = 2**22
_FEWEST_DRAWS = 32


class RowLosses(NamedTuple):
    """A table of losses, rows by draws, that is too large to hold at once."""

    rows: int
    at: Callable[[Array], Array]
    """Its columns at some of the draws."""
    by_span: Callable[[Array], Spans]
    """The same, for a span of rows at a time."""


class Moments(NamedTuple):
    mean: Array
    variance: Array


def adding(units: Array, size: int | None = None) -> sparse.csr_array:
    """The matrix that adds up terms by their unit. A term of unit -1 is left out."""
    if size is None:
        size = int(units.max()) + 1
    terms = np.flatnonzero(units >= 0)
    return sparse.csr_array((np.ones(len(terms)), (units[terms], terms)), (size, len(units)))


def unit_losses(
    losses: RowLosses, draws: Array, units: Array | None = None
) -> Iterator[tuple[slice, Array]]:
    """For a few of `draws` at a time: their places among those, and the units' losses at them."""
    step = max(_CELLS // losses.rows, _FEWEST_DRAWS)
    by_unit = None if units is None else adding(units)
    for first in range(0, len(draws), step):
        part = slice(first, first + step)
        block = losses.at(draws[part])
        report()
        yield part, block if by_unit is None else by_unit @ block


def unit_moments(
    losses: RowLosses, draws: Array, weights: Array, units: Array | None = None
) -> Moments:
    """Of each unit's loss. Sums are taken about its value at a heavy draw, to keep their digits."""
    centre = first = second = np.zeros(())
    for part, block in unit_losses(losses, draws, units):
        if part.start == 0:
            centre = block[:, weights[part].argmax()].copy()
        deviations = block - centre[:, None]
        first = first + deviations @ weights[part]
        second = second + deviations**2 @ weights[part]
    return Moments(mean=centre + first, variance=np.maximum(second - first**2, 0))
