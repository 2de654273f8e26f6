"""What is known when: the order in which forecasts are made and outcomes are learned.

A *sequence* is the rows that one ensemble plays: a series, at one horizon and one level. Each row
is issued at one tick of a clock, and its outcome is known from a later tick. Whatever learns from
outcomes follows these two ticks, so nothing else has to think about looking ahead.
"""

from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array
from gposterior._forecasts.series import Grouping


class Clock(NamedTuple):
    """For each row, a whole number from 0 up."""

    issued: Array
    known: Array
    """The forecasts of this tick and of later ones may use the row's outcome."""

    @classmethod
    def of_places(cls, series: Grouping, delay: int) -> "Clock":
        """For a table with no times, whose series have nothing to tell each other."""
        places = series.places()
        return cls(issued=places, known=places + min(delay, len(places)))


class Schedule(NamedTuple):
    """Steps, each of which forecasts a row or learns its outcome."""

    rows: Array
    learns: Array
    edges: Array
    """Sequence s has the steps from `edges[s]` up to `edges[s + 1]`."""

    @classmethod
    def of(cls, sequences: Grouping, clock: Clock) -> "Schedule":
        """Within a tick outcomes come first, and rows keep their order in `sequences`."""
        order = sequences.order
        start = sequences.codes()[order] * (clock.known.max() + 1)
        ticks = np.concatenate([start + clock.known[order], start + clock.issued[order]])
        steps = np.argsort(ticks, kind="stable")
        return cls(
            rows=np.tile(order, 2)[steps], learns=steps < len(order), edges=2 * sequences.edges
        )

    @classmethod
    def single(cls, rows: Array, learns: Array) -> "Schedule":
        """Of one sequence."""
        return cls(rows=rows, learns=learns, edges=np.array([0, len(rows)]))

    def learning_order(self) -> Grouping:
        """Each sequence's rows, in the order in which they are learned."""
        return Grouping(order=self.rows[self.learns], edges=self.edges // 2)


def clock_of_times(series: Array, times: Array, delay: int) -> Clock:
    """Each row is forecast just before its time, and known `delay` times later in its series.

    `series` and `times` are codes, and those of the times are in order.
    """
    never = times.max() + 1
    pairs, pair_of_row = np.unique(series * never + times, return_inverse=True)
    later = pair_of_row + min(delay, len(pairs))
    return Clock(issued=times, known=_tick_in_series(pairs, later, series, never))


def clock_of_issues(series: Array, issues: Array, times: Array, due: Array, delay: int) -> Clock:
    """An outcome is known at the first issue of its series that may use it.

    All are codes, and those of the issues and the times are in order. By the calendar alone,
    issue i may use the times below `due[i]`.
    """
    never = len(due)
    pairs, pair_of_row = np.unique(series * never + issues, return_inverse=True)
    pair_series, pair_issues = np.divmod(pairs, never)

    # What an issue still forecasts was not known then, nor at any earlier issue.
    limits = due[pair_issues]
    np.minimum.at(limits, pair_of_row, times)
    span = times.max() + 1
    limits = np.minimum.accumulate((pair_series * span + limits)[::-1])[::-1]

    first_past = np.searchsorted(limits, series * span + times, side="right")
    known = _tick_in_series(pairs, first_past, series, never)
    return Clock(issued=issues, known=np.minimum(known + min(delay - 1, never), never))


def _tick_in_series(pairs: Array, positions: Array, series: Array, never: int) -> Array:
    """The tick of each of these pairs of series and tick, or `never` past the row's own series."""
    pair_series, ticks = np.divmod(pairs[np.minimum(positions, len(pairs) - 1)], never)
    return np.where((positions < len(pairs)) & (pair_series == series), ticks, never)
