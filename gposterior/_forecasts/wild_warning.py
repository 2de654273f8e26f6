"""Which wild forecasts are worth a warning.

To put a forecast to sleep costs little, so screening does it readily, and before the outcome. A
warning claims a fault in the data, so it asks for more, and uses hindsight.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.types import Array
from gposterior._forecasts.losses import Naming
from gposterior._forecasts.screening import CLEAR_OF_ZERO, LIMIT, Screened, distances
from gposterior._forecasts.tables.layout import listed

_GROSS = 30
_GROSS_WITH_NO_OUTCOMES = 100
"""Both in scales."""
_OTHER_SIZE = 2
_OTHER_MAGNITUDE = 5
_OTHER_UNIT = 200
"""Ratios of a forecast to the centre of its row, or their inverses."""
_UNUSUAL = 10
"""Times the expert's own usual distance from the centre."""
_OUTCOME_SDS = 2
"""A forecast that is nearer the centre than this is at worst a poor one."""


class Faults(NamedTuple):
    """Cells, the worst first."""

    rows: Array
    experts: Array
    centres: Array


def suspect_rows(forecasts: Array, screened: Screened) -> Array:
    """Quick to find, and seldom any. Fewer than three forecasts may have let a wild one pass."""
    is_suspect = screened.wild.any(axis=1)
    few = np.flatnonzero(screened.count < 3)
    if len(few):
        values = forecasts[few]
        is_far = distances(values, screened.centre[few], screened.scale[few]) > (
            LIMIT * screened.scale[few, None]
        )
        sizes = abs(values)
        is_uneven = np.fmax.reduce(sizes, 1) > _OTHER_UNIT * np.fmin.reduce(sizes, 1)
        is_suspect[few] |= is_far.any(axis=1) | is_uneven
    return np.flatnonzero(is_suspect)


def faults(
    forecasts: Array, outcomes: Array, screened: Screened, sequences: Array, rows: Array
) -> Faults:
    """Among the suspect `rows`. `sequences` has the code of each row's sequence."""
    squares = np.where(screened.count > 1, screened.centre - outcomes, np.nan) ** 2
    usual_error = np.sqrt(_by_sequence(squares, sequences, "mean")[rows])
    outcome_sd = _by_sequence(outcomes, sequences, "std")[rows, None]
    values = forecasts[rows]
    has_record = usual_error > 0
    centre = screened.centre[rows]
    scale = np.fmax(screened.scale[rows], usual_error)

    # Two forecasts and no record: either may be wrong, and the smaller serves as their centre.
    is_undecided = ~has_record & (screened.count[rows] == 2)
    pairs = values[is_undecided]
    centre[is_undecided] = pairs[np.arange(len(pairs)), np.nanargmin(abs(pairs), axis=1)]
    scale[is_undecided] = abs(centre[is_undecided]) * _OTHER_UNIT / _GROSS_WITH_NO_OUTCOMES

    distance = distances(values, centre, scale)
    with np.errstate(divide="ignore", invalid="ignore"):
        in_scales = np.where(scale[:, None] > 0, distance / scale[:, None], 0.0)
        ratio = abs(values / centre[:, None])
        factor = np.fmax(ratio, 1 / ratio)
    is_clear_of_zero = (abs(centre) > CLEAR_OF_ZERO * scale)[:, None]
    # A scale from one or two errors may be far too small.
    caution = 1 + 4 / np.maximum(_by_sequence(squares, sequences, "count")[rows, None], 1) ** 2
    is_gross = in_scales > caution * _GROSS
    is_gross |= (in_scales > caution * LIMIT) & is_clear_of_zero & (factor > _OTHER_MAGNITUDE)
    is_gross &= ~(distance < _OUTCOME_SDS * outcome_sd)

    # A series that has only ever had one value, such as 0 sales, sets no scale.
    is_in_range = (values >= np.fmin.reduce(outcomes)) & (values <= np.fmax.reduce(outcomes))
    is_gross &= ~((outcome_sd == 0) & is_in_range)

    # A long-run mean is always far from a smooth series, but it is of the right size.
    is_same_size = (factor < _OTHER_SIZE) & (values * centre[:, None] > 0)
    for k in np.flatnonzero((is_gross & is_same_size).any(axis=0)):
        usual = _by_sequence(abs(forecasts[:, k] - screened.centre), sequences, "median")[rows]
        is_gross[:, k] &= ~is_same_size[:, k] | (distance[:, k] > _UNUSUAL * usual)

    is_plain = (in_scales > _GROSS_WITH_NO_OUTCOMES) & (
        (ratio > _OTHER_MAGNITUDE) | ((ratio > 0) & (ratio < 1 / _OTHER_UNIT))
    )
    places, experts = np.nonzero(np.where(has_record[:, None], is_gross, is_plain))
    worst_first = np.argsort(-in_scales[places, experts], kind="stable")
    places = places[worst_first]
    return Faults(rows=rows[places], experts=experts[worst_first], centres=centre[places])


def _by_sequence(values: Array, sequences: Array, statistic: str) -> Array:
    return pd.Series(values).groupby(sequences).transform(statistic).to_numpy()


def described(
    found: Faults, forecasts: Array, wild: Array, experts: pd.Index, row_name: Naming
) -> list[Diagnostic]:
    if not len(found.rows):
        return []
    row = int(found.rows[0])
    rows = len(np.unique(found.rows))
    awake = int((~wild[found.rows, found.experts]).sum())
    fate = "They were given no weight."
    if awake:
        fate = f"{awake:,} of them could not be outvoted in time, and may spoil the combination."
    return [
        diagnostic(
            "wild_forecast",
            names=listed(experts[pd.unique(found.experts)].tolist()),
            rows=f"{rows:,} rows" if rows > 1 else "1 row",
            value=float(forecasts[row, found.experts[0]]),
            centre=float(found.centres[0]),
            row=row_name(row),
            fate=fate,
        )
    ]
