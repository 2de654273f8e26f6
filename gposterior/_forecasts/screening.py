"""Wild forecasts, which are put to sleep before any weight sees them.

A forecast is wild if it lies many *scales* from the median of its row. The scale is the recent mean
of the rows' robust sd or of the median's error, whichever was larger. An expert that was far from
the median and proved right may go as far again, and further.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from gposterior._core.types import Array, frozen
from gposterior._core.vectors.simd import inlined, kernel
from gposterior._forecasts.medians import Middle, middle
from gposterior._forecasts.schedule import Schedule

_FIRST_LIMIT = 30.0
"""In scales, for a first row of three. The scale is then its own sd, which may be tiny."""
LIMIT = 10.0
"""What the limit falls to with more experts and outcomes."""
_NEAR = 3.0
"""Within so many of its own row's sds, no forecast is wild. An expert that was wild must come
within so many scales, or one in other units would wake whenever the series is near 0."""
_DISCOUNT = 0.9
_REACH = 3.0
"""An expert may go this many times as far from the median as it has gone and been right."""
_SMALL_RATIO = 0.2
"""To the median. Below it, distance is measured on the log scale."""
CLEAR_OF_ZERO = 3.0
"""In scales. Ratios to a median that is nearer to 0 mean nothing."""
_MARGIN = 1 + 1e-9
"""Whole numbers give exact ties, which rounding in other units must not break."""
_RESOLUTION = 1e-12
"""Relative to the median, anything less is rounding."""
_OTHER_MAGNITUDE = 5.0
"""A ratio of two forecasts."""

# These allocate nothing, and counting references to their arrays would take most of their time.
_per_row = register_jitable(error_model="numpy", _nrt=False)

_SCALE_SUM, _ROWS, _LAST_OUTCOME, _LARGEST_SD = range(4)


class ScreenState(NamedTuple):
    """The names of the fields are keys of a saved Combiner."""

    running: Array
    """The discounted sums of scales and of rows, the last outcome, and the largest early sd."""
    reach: Array
    """For each expert, the greatest distance from the median at which it has beaten it."""
    was_wild: Array
    """For each expert, whether its last known forecast was wild, and worse than the median."""

    @classmethod
    def start(cls, experts: int) -> "ScreenState":
        return cls(running=np.zeros(4), reach=np.zeros(experts), was_wild=np.zeros(experts, bool))

    def copy(self) -> "ScreenState":
        return ScreenState(*(part.copy() for part in self))

    def widened(self, experts: int) -> "ScreenState":
        added = (0, experts - len(self.reach))
        return self._replace(reach=np.pad(self.reach, added), was_wild=np.pad(self.was_wild, added))


class Screened(NamedTuple):
    """How each row was judged."""

    wild: Array
    """Rows by experts, as they were judged when they were forecast."""
    counts: Array
    """Of the row's forecasts."""
    centre: Array
    """This and the scale are revised once the outcome is known, for the sake of warnings."""
    scale: Array
    is_spoiled: Array
    """Whether the outcome showed that a wild forecast had kept its weight. It teaches nothing."""

    @classmethod
    def empty(cls, rows: int, experts: int) -> "Screened":
        return cls(
            wild=np.zeros((rows, experts), bool),
            counts=np.zeros(rows, int),
            centre=np.full(rows, math.nan),
            scale=np.full(rows, math.nan),
            is_spoiled=np.zeros(rows, bool),
        )


def awake(forecasts: Array, wild: Array) -> Array:
    """The forecasts, with NaN for the wild ones."""
    return np.where(wild, math.nan, forecasts) if np.count_nonzero(wild) else forecasts


def screen(
    forecasts: Array, outcomes: Array, schedule: Schedule, state: ScreenState, screened: Screened
) -> None:
    """Fill in `screened` for the rows that are forecast. The first sequence starts at `state`."""
    _screen(frozen(forecasts), frozen(outcomes), middle(forecasts), schedule, state, screened)


@inlined
def _distance(forecast: float, centre: float, scale: float) -> float:
    """A thousandth of the median is as wrong as a thousand times it, though it is much nearer."""
    if abs(centre) > CLEAR_OF_ZERO * scale and abs(forecast) < _SMALL_RATIO * abs(centre):
        ratio = forecast / centre
        if ratio > _RESOLUTION:
            return -math.log(ratio) * abs(centre)
    return abs(forecast - centre)


@kernel
def distances(forecasts: Array, centres: Array, scales: Array) -> Array:
    """Rows by experts."""
    result = np.empty(forecasts.shape)
    for row in range(forecasts.shape[0]):
        for k in range(forecasts.shape[1]):
            result[row, k] = _distance(forecasts[row, k], centres[row], scales[row])
    return result


@_per_row
def _nearer_of_two(forecasts: Array, outcome: float) -> tuple[float, float]:
    """The forecast nearer the outcome, and an sd: the least of two gaps is about half of one."""
    low = math.inf
    high = -math.inf
    for forecast in forecasts:
        if not math.isnan(forecast):
            low = min(low, forecast)
            high = max(high, forecast)
    nearer = low if abs(low - outcome) <= _MARGIN * abs(high - outcome) else high
    return nearer, 2 * min(abs(nearer - outcome), high - low)


@_per_row
def _judge(row: int, forecasts: Array, rows: Middle, state: ScreenState, out: Screened) -> None:
    known_rows = state.running[_ROWS]
    centre = rows.median[row]
    sd = rows.sd[row]
    is_alone = rows.counts[row] == 1
    if known_rows:
        scale = state.running[_SCALE_SUM] / known_rows
        # Fewer than three forecasts have no majority, so the last outcome has a vote.
        if is_alone:
            centre = state.running[_LAST_OUTCOME]
        elif rows.counts[row] == 2:
            centre, sd = _nearer_of_two(forecasts, state.running[_LAST_OUTCOME])
    else:
        # Unlike a mean, the largest sd treats equal rows of one time alike.
        if rows.counts[row] > 2:
            state.running[_LARGEST_SD] = max(state.running[_LARGEST_SD], sd)
        scale = max(sd, state.running[_LARGEST_SD] / _NEAR)
    scale = max(scale, _RESOLUTION * abs(centre))
    out.counts[row] = rows.counts[row]
    out.centre[row] = centre
    out.scale[row] = max(scale, sd)

    freedom = max(rows.counts[row] - 2, 1) + known_rows
    limit = LIMIT + (_FIRST_LIMIT - LIMIT) / freedom
    limit_after_wild = _NEAR
    if is_alone:
        limit = math.inf
        limit_after_wild = _FIRST_LIMIT
    for k in range(len(forecasts)):
        own_limit = limit_after_wild if state.was_wild[k] else limit
        allowed = max(own_limit * scale, _NEAR * sd, _REACH * state.reach[k])
        out.wild[row, k] = _distance(forecasts[k], centre, max(scale, sd)) > _MARGIN * allowed
        if is_alone:  # The row would be left with no forecast, so the fault must be plain.
            out.wild[row, k] &= centre != 0 and _is_other_magnitude(forecasts[k], centre, centre)


@inlined
def _is_other_magnitude(forecast: float, other: float, outcome: float) -> bool:
    """Than both the other forecast and the outcome."""
    is_larger = abs(forecast) > _OTHER_MAGNITUDE * max(abs(other), abs(outcome))
    is_smaller = 0 < _OTHER_MAGNITUDE * abs(forecast) < min(abs(other), abs(outcome))
    return is_larger or is_smaller


@_per_row
def _learn(
    row: int, forecasts: Array, outcome: float, rows: Middle, state: ScreenState, out: Screened
) -> None:
    state.running[_LAST_OUTCOME] = outcome
    if rows.counts[row] == 1:
        out.centre[row] = outcome
        for k in range(len(forecasts)):
            if not math.isnan(forecasts[k]):
                state.was_wild[k] &= _is_other_magnitude(forecasts[k], outcome, outcome)
        return
    centre = rows.median[row]
    sd = rows.sd[row]
    if rows.counts[row] == 2:
        centre, sd = _nearer_of_two(forecasts, outcome)
    error = abs(centre - outcome)
    state.running[_SCALE_SUM] = _DISCOUNT * state.running[_SCALE_SUM] + max(sd, error)
    state.running[_ROWS] = _DISCOUNT * state.running[_ROWS] + 1

    scale = state.running[_SCALE_SUM] / state.running[_ROWS]
    out.centre[row] = centre
    out.scale[row] = max(scale, sd, error)
    for k in range(len(forecasts)):
        if math.isnan(forecasts[k]):
            continue
        distance = _distance(forecasts[k], centre, scale)
        is_right = _MARGIN * abs(forecasts[k] - outcome) < error
        is_far = distance > _MARGIN * LIMIT * scale
        has_passed = is_far and not out.wild[row, k] and distance > _REACH * state.reach[k]
        if has_passed and rows.counts[row] == 2:
            out.is_spoiled[row] |= _is_other_magnitude(forecasts[k], centre, outcome)
        state.was_wild[k] = (is_far or out.wild[row, k]) and not is_right
        if is_right:
            state.reach[k] = max(state.reach[k], distance)
        elif is_far:
            state.reach[k] = 0.0


@kernel
def _screen(
    forecasts: Array,
    outcomes: Array,
    rows: Middle,
    schedule: Schedule,
    state: ScreenState,
    out: Screened,
) -> None:
    for s in range(len(schedule.edges) - 1):
        if s:
            state.running[:] = 0.0
            state.reach[:] = 0.0
            state.was_wild[:] = False
        for step in range(schedule.edges[s], schedule.edges[s + 1]):
            row = schedule.rows[step]
            if not schedule.learns[step]:
                _judge(row, forecasts[row], rows, state, out)
            elif rows.counts[row] and not math.isnan(outcomes[row]):
                _learn(row, forecasts[row], outcomes[row], rows, state, out)
