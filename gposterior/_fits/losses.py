"""A sample's losses, added up by unit or in all, without holding the table of rows by draws."""

from collections.abc import Iterator

import numpy as np

from gposterior._core.progress import report
from gposterior._core.types import Array, Spans
from gposterior._core.units import adding
from gposterior._fits.fit import Sample

_CELLS = 2**20
_FEWEST_ROWS = 16
_LONGEST_GAP = 8
"""Rows that lie between wanted ones are evaluated too, if that saves a call."""


def _spans_over(rows: Array, draws: int) -> Iterator[tuple[Array, int, int]]:
    """Cut sorted rows into runs. Each comes with its first row, and the one after its last."""
    step = max(_CELLS // draws, _FEWEST_ROWS)
    is_new_run = (np.diff(rows) > _LONGEST_GAP) | (np.diff(rows // step) > 0)
    for run in np.split(rows, np.flatnonzero(is_new_run) + 1) if len(rows) else []:
        yield run, int(run[0]), int(run[-1]) + 1


def _rows_of(losses: Spans, run: Array, start: int, stop: int) -> Array:
    block = losses(start, stop)
    return block if len(run) == stop - start else block[run - start]


def total_loss(losses: Spans, factors: Array, draws: int) -> Array:
    """Σ factor × loss at each draw. A row whose factor is 0 does not count, even if infinite."""
    total = np.zeros(draws)
    for run, start, stop in _spans_over(np.flatnonzero(factors), draws):
        total += factors[run] @ _rows_of(losses, run, start, stop)
    return total


def losses_by_unit(sample: Sample, of_rows: Array) -> Iterator[tuple[slice, Array]]:
    """A few units at a time: their numbers, and a new table of their losses by the draws."""
    draws = len(sample.weights)
    units = int(of_rows.max()) + 1
    order = np.argsort(of_rows, kind="stable")
    ends = np.searchsorted(of_rows[order], np.arange(units + 1))
    are_whole_rows = np.array_equal(of_rows, np.arange(len(of_rows))) and all(sample.factors == 1)
    step = max(_CELLS // draws, _FEWEST_ROWS)
    for first in range(0, units, step):
        last = min(first + step, units)
        report()
        if are_whole_rows:
            yield slice(first, last), np.array(sample.losses(first, last), float)
            continue
        rows = np.sort(order[ends[first] : ends[last]])
        table = np.zeros((last - first, draws))
        for run, start, stop in _spans_over(rows[sample.factors[rows] != 0], draws):
            present, places = np.unique(of_rows[run] - first, return_inverse=True)
            summing = adding(places) * sample.factors[run]
            table[present] += summing @ _rows_of(sample.losses, run, start, stop)
        yield slice(first, last), table
