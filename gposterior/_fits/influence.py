"""The table of `influence`, and the moves that it shares with the sandwich and the checks."""

from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic, diagnostic, warn
from gposterior._core.types import Array, take
from gposterior._core.units import adding
from gposterior._fits.effects import depends_on_effects
from gposterior._fits.fit import Fit
from gposterior._fits.moves import Moves, leave_out_moves
from gposterior._fits.units import Units, labelled_units

_MOST_CELLS = 20_000_000
_MOST_NOISE_SHARE = 0.2
"""Of the moves' sum of squares."""


def quantity_names(fit: Fit) -> list[str]:
    return list(fit.quantities.at(take(fit.values, [int(fit.weights.argmax())])))


def moves_of(fit: Fit, units: Units) -> Moves:
    """Of the fit's quantities. Each way to divide the rows is worked out once."""
    effects = tuple(units.groups.effects) if units.groups else ()
    key = (Moves, effects, units.of_rows.tobytes(), units.counts.tobytes())
    if key not in fit.known:
        _require_within_limits(len(units), len(quantity_names(fit)))
        moves = leave_out_moves(
            fit, fit.sample, units, fit.columns, is_wanted=~are_local(fit, units)
        )
        fit.known[key] = _with_exact_shares(fit, moves)
    return replace(cast(Moves, fit.known[key]), units=units)


def are_local(fit: Fit, units: Units) -> Array:
    """Which quantities depend on effects that these units have integrated out."""
    if not units.groups:
        return np.zeros(len(quantity_names(fit)), bool)
    return depends_on_effects(fit, units.groups)


def _with_exact_shares(fit: Fit, moves: Moves) -> Moves:
    by_row = fit.row_shares(fit.sample_columns)
    if by_row is None:
        return moves
    units = moves.units
    shares = adding(units.of_rows) @ by_row / np.maximum(units.counts, 1)[:, None]
    return replace(moves, shares=shares, share_error=np.zeros(shares.shape[1]))


def _require_within_limits(units: int, quantities: int) -> None:
    if not quantities:
        raise ValueError("Influence needs parameters, and this problem has none.")
    if units * quantities > _MOST_CELLS:
        raise ValueError(
            f"{units:,} rows by {quantities:,} parameters are past the limit of "
            f"{_MOST_CELLS:,} influences. Choose some with var_names."
        )


def out_of_reach(fit: Fit, units: str) -> Diagnostic:
    return diagnostic("unreached_trace" if fit.is_trace else "unreached", units=units)


def influence_table(fit: Fit) -> pd.DataFrame:
    """A quantity that depends on effects which the units have integrated out is NaN."""
    units = labelled_units(fit, "influence")
    moves = moves_of(fit, units)
    names = quantity_names(fit)
    is_local = are_local(fit, units)
    doubts = []
    is_noisy = moves.noise.sum(axis=0) > _MOST_NOISE_SHARE * (moves.left_out**2).sum(axis=0)
    is_noisy &= ~is_local
    if is_noisy.any():
        first = names[is_noisy.argmax()]
        doubts.append(diagnostic("noisy_influence", first=first, count=int(is_noisy.sum())))
    is_unknown = moves.is_unreached | moves.is_lost[:, None]
    unreached = np.flatnonzero((is_unknown & ~is_local).any(axis=1))
    if len(unreached):
        others = f", or any of {len(unreached) - 1} more" if len(unreached) > 1 else ""
        doubts.append(out_of_reach(fit, units.title(unreached[0]) + others))
    warn(doubts, "influence")
    table = np.where(is_unknown | is_local, np.nan, moves.left_out)
    return pd.DataFrame(table, units.labels, names)
