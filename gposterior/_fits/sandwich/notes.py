"""Where the sandwich does not hold, and what else its reader should know."""

from collections.abc import Sequence

import numpy as np

from gposterior._core.types import Array
from gposterior._fits.fit import Fit
from gposterior._fits.influence import out_of_reach
from gposterior._fits.moves import Moves
from gposterior._fits.sandwich.variance import Variance

_LEAST_SHARE = 0.5
"""The data must supply this share of a quantity's posterior precision."""
_LEAST_TRACE_SHARE = 0.75
"""In a trace the rest may be the scatter of groups, which the sandwich would then leave out."""
_MOST_ERROR = 0.15
"""The Monte Carlo error of the robust sd, as a share of it."""
_MOST_WIDENING = 4.0
"""A unit without which an sd grows so much is fitted almost exactly, so it shows no scatter."""
_NOTABLE_SHIFT = 0.4
"""In robust sds. A bias of this size costs a 95% interval 2 points of its coverage."""

IN_TIME = (
    "The rows depend on their neighbours, and the interval allows for that. If their order is not "
    "that of time, pass time=False."
)
AS_BAYES = (
    "The groups differ too little for its scatter to be told from Monte Carlo noise, and the "
    "interval is Bayes's."
)


def is_noisy(variance: Variance) -> Array:
    return ~(variance.error < 2 * _MOST_ERROR * variance.estimate)


def on_noise(fit: Fit) -> str:
    more_draws = "Draw a longer trace." if fit.is_trace else "Raise the budget, as in nodes=20_000."
    return f"Its Monte Carlo error is over {_MOST_ERROR:.0%}. {more_draws}"


def faults(
    fit: Fit, ways: Sequence[Moves], variance: Variance, data_share: Array, is_local: Array
) -> Array:
    """For each quantity, the first reason why the sandwich does not hold, or no text."""
    units = min((x.units for x in ways), key=len)
    reasons: list[tuple[Array | bool, Array | str]] = [
        (variance.estimate == 0, "No row moves it."),
        (
            bool(units.groups) and len(units) == 1,
            "The effects are dependent, or cross in more than two ways, so no groups are "
            "independent.",
        ),
        (is_local, "It is an effect of one group, or depends on such effects."),
        (units.total < 2, f"It needs two {units.name} or more."),
        *(_unreached(fit, x) for x in ways),
        *map(_resting_on_one_unit, ways),
        _little_share(fit, ways[0], data_share),
        (is_noisy(variance), on_noise(fit)),
    ]
    notes = np.full(len(is_local), "", object)
    for applies, reason in reversed(reasons):
        notes = np.where(applies, reason, notes)
    return notes


def _unreached(fit: Fit, moves: Moves) -> tuple[Array, Array]:
    worst = np.argmax(moves.is_unreached * abs(moves.left_out), axis=0)
    texts = [str(out_of_reach(fit, moves.units.title(unit))) for unit in worst]
    return moves.is_unreached.any(axis=0), np.array(texts, object)


def _resting_on_one_unit(moves: Moves) -> tuple[Array, Array]:
    texts = [
        f"It rests on {moves.units.title(unit)} alone, so its scatter cannot be seen."
        for unit in moves.widening.argmax(axis=0)
    ]
    return moves.widening.max(axis=0) > _MOST_WIDENING, np.array(texts, object)


def _little_share(fit: Fit, moves: Moves, data_share: Array) -> tuple[Array, str]:
    if fit.is_trace:
        return data_share + moves.share_error < _LEAST_TRACE_SHARE, (
            "The rows' losses show only part of what is known of it. The rest comes from its prior "
            "or, in a hierarchy, from the scatter of the groups. Pass the model, as in "
            "gpo.posterior(model, nodes=trace)."
        )
    allowance = 0 if moves.units.groups else 2 * moves.share_error
    return data_share + allowance < _LEAST_SHARE, "The prior supplies most of what is known of it."


def on_prior(shifts: Array) -> list[str]:
    """`shifts` are how far the prior moves each mean, in robust sds."""
    return [
        f"The prior moves the mean by {shift:+.1f} robust sds, and the interval with it, so that "
        "covers less often if the prior is wrong."
        if abs(shift) > _NOTABLE_SHIFT
        else ""
        for shift in shifts
    ]
