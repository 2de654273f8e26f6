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
_GROSS_WITH_NO_RECORD = 100
"""Both in scales."""
_OTHER_SIZE = 2
_OTHER_MAGNITUDE = 5
_OTHER_UNIT = 200
_TINY_RATIO = 0.02
"""Ratios between a forecast and the centre of its row."""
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
    few = np.flatnonzero(screened.counts < 3)
    if len(few):
        values = forecasts[few]
        is_far = distances(values, screened.centre[few], screened.scale[few]) > (
            LIMIT * screened.scale[few, None]
        )
        sizes = abs(values)
        is_uneven = np.fmax.reduce(sizes, 1) > _OTHER_UNIT * np.fmin.reduce(sizes, 1)
        is_suspect[few] |= is_far.any(axis=1) | is_uneven
    return np.flatnonzero(is_suspect)


class _Context(NamedTuple):
    """For each suspect row, as a column: its own figures, and those of its sequence."""

    centre: Array
    scale: Array
    has_record: Array
    """Whether the sequence has shown how large the centre's errors are."""
    scored_rows: Array
    outcome_mean: Array
    outcome_sd: Array


def _context(
    forecasts: Array, outcomes: Array, screened: Screened, sequences: Array, rows: Array
) -> _Context:
    squares = np.where(screened.counts > 1, screened.centre - outcomes, np.nan) ** 2
    usual_error = np.sqrt(_by_sequence(squares, sequences, "mean")[rows])
    has_record = usual_error > 0
    centre = screened.centre[rows]
    scale = np.fmax(screened.scale[rows], usual_error)

    # Two forecasts and no record: either may be wrong, and the smaller serves as their centre.
    is_undecided = ~has_record & (screened.counts[rows] == 2)
    pairs = forecasts[rows[is_undecided]]
    centre[is_undecided] = pairs[np.arange(len(pairs)), np.nanargmin(abs(pairs), axis=1)]
    scale[is_undecided] = abs(centre[is_undecided]) * _OTHER_UNIT / _GROSS_WITH_NO_RECORD
    return _Context(
        centre=centre[:, None],
        scale=scale[:, None],
        has_record=has_record[:, None],
        scored_rows=_by_sequence(squares, sequences, "count")[rows, None],
        outcome_mean=_by_sequence(outcomes, sequences, "mean")[rows, None],
        outcome_sd=_by_sequence(outcomes, sequences, "std")[rows, None],
    )


def faults(
    forecasts: Array, outcomes: Array, screened: Screened, sequences: Array, rows: Array
) -> Faults:
    """Among the suspect `rows`. `sequences` has the code of each row's sequence."""
    context = _context(forecasts, outcomes, screened, sequences, rows)
    values = forecasts[rows]
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = values / context.centre
        factor = np.fmax(abs(ratio), 1 / abs(ratio))

    # Where the series crosses 0, a sound forecast may be any fraction of the others.
    crosses_zero = abs(context.outcome_mean) < _OUTCOME_SDS * context.outcome_sd
    distance = np.where(
        (ratio < _TINY_RATIO) & ~crosses_zero,
        distances(values, context.centre[:, 0], context.scale[:, 0]),
        abs(values - context.centre),
    )
    in_scales = distance / np.where(context.scale > 0, context.scale, np.inf)
    is_gross = _are_gross(in_scales, factor, context)
    is_gross &= ~(distance < _OUTCOME_SDS * context.outcome_sd)

    # A series that has only ever had one value, such as 0 sales, sets no scale.
    is_in_range = (values >= np.fmin.reduce(outcomes)) & (values <= np.fmax.reduce(outcomes))
    is_gross &= ~((context.outcome_sd == 0) & is_in_range)

    # A long-run mean is always far from a smooth series, but it is of the right size.
    is_same_size = (ratio > 0) & (factor < _OTHER_SIZE)
    for k in np.flatnonzero((is_gross & is_same_size).any(axis=0)):
        usual = _by_sequence(abs(forecasts[:, k] - screened.centre), sequences, "median")[rows]
        is_gross[:, k] &= ~is_same_size[:, k] | (distance[:, k] > _UNUSUAL * usual)

    is_other_magnitude = (abs(ratio) > _OTHER_MAGNITUDE) | ((ratio > 0) & (factor > _OTHER_UNIT))
    is_obvious = is_other_magnitude & (in_scales > _GROSS_WITH_NO_RECORD)
    places, experts = np.nonzero(np.where(context.has_record, is_gross, is_obvious))
    worst_first = np.argsort(-in_scales[places, experts], kind="stable")
    places = places[worst_first]
    return Faults(
        rows=rows[places], experts=experts[worst_first], centres=context.centre[places, 0]
    )


def _are_gross(in_scales: Array, factor: Array, context: _Context) -> Array:
    """Very far from the centre, or far and of another magnitude."""
    # A scale from one or two errors may be far too small.
    cautious = in_scales / (1 + 4 / np.maximum(context.scored_rows, 1) ** 2)
    has_magnitude = abs(context.centre) > CLEAR_OF_ZERO * context.scale
    return (cautious > _GROSS) | ((cautious > LIMIT) & has_magnitude & (factor > _OTHER_MAGNITUDE))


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
