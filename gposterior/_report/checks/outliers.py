"""Whether a few rows that do not belong carry a result.

Suspects are rows that lie far from their fit, or that move a mean further than the worst few of a
right model would. It is a finding only if a refit without them moves a mean by over an sd.
"""

import math
from collections.abc import Iterator

import numpy as np

from gposterior._core.types import Array
from gposterior._core.units import unit_moments
from gposterior._core.vectors.weights import thinned
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.influence import moves_of, out_of_reach
from gposterior._fits.residuals import Residuals
from gposterior._fits.reweighting import refitted
from gposterior._fits.sandwich.table import Sandwich
from gposterior._fits.sandwich.variance import adjusted_moves
from gposterior._fits.units import row_units
from gposterior._models.remedy import Remedy
from gposterior._report.checks import masking, regression, reported
from gposterior._report.checks.masking import Suspects
from gposterior._report.checks.verdict import LEVEL, Finding, Pass, Scatter, Verdict, listed

_FEWEST_ROWS = 10
_DRAWS = 200
_LEAST_RESIDUAL = 3.7
"""In sds. The few rows of a right model that have the leverage to move a mean rarely have this."""
_MOST_NAMED = 10
_LEAST_ESS = 100
"""Of the refit, whose means need only be right to a tenth of an sd."""


def outliers(fit: Fit) -> Verdict:
    sandwich = reported.reported_sandwich(fit)
    if isinstance(sandwich, Missing):
        return sandwich
    if len(fit.rows) < _FEWEST_ROWS:
        return Missing(f"It needs {_FEWEST_ROWS} rows or more.")
    residuals = fit.residuals
    if isinstance(residuals, Residuals) and residuals.by_draw:
        candidates = list(_by_residuals(fit, residuals, sandwich))
    else:
        candidates = [*_by_losses(fit), *_by_moves(fit, sandwich)]
    if not candidates:
        return Pass("No few rows move a mean further than they would by chance.")

    suspects = max(candidates, key=lambda x: _gain(fit, x))
    rows = np.sort(suspects.rows)
    noun, them = ("rows", "them") if len(rows) > 1 else ("row", "it")
    subject = f"{noun} {listed(fit.rows.labels[rows].tolist(), _MOST_NAMED)}"
    factors = np.ones(len(fit.rows))
    factors[rows] = 0
    refit = refitted(fit, factors, _LEAST_ESS)
    if refit is None:
        text = f"The model does not fit {subject}. {out_of_reach(fit, them)}"
        return Finding(text, plot=_plot(fit, rows), gain=_gain(fit, suspects), follows=["shape"])
    columns = fit.columns(refit.values)[:, sandwich.positions]
    mean = refit.weights @ columns
    sd = np.sqrt(refit.weights @ (columns - mean) ** 2)
    distances = abs(mean - sandwich.mean) / (sandwich.sd + 1e-300)
    is_scale = reported.are_scales(fit, sandwich.names)
    moved = reported.most_affected(fit, sandwich, distances, distances > 1)
    if not len(moved):
        text = f"The model does not fit {subject} well, but no mean moves by an sd without that."
        return Pass(text, is_notable=True)

    text = (
        f"The model does not fit {subject}, and leaving {them} out moves "
        f"{reported.shifts(sandwich, mean, sd, moved)}."
    )
    if flipped := [sandwich.names[j] for j in moved if mean[j] * sandwich.mean[j] < 0]:
        text += f" That changes the sign of {listed(flipped)}."
    return Finding(
        text,
        sandwich.names[moved].tolist(),
        _plot(fit, rows),
        _remedy(fit, them),
        _gain(fit, suspects),
        follows=["shape"] if is_scale[moved].all() else [],
    )


def _by_residuals(fit: Fit, residuals: Residuals, sandwich: Sandwich) -> Iterator[Suspects]:
    assert residuals.by_draw
    if gross := masking.gross_rows(residuals.randomised):
        yield gross
    # The search takes rows to be independent, and a group's effect is not fitted by its rows alone.
    if not sandwich.moves.units.groups:
        quantities = fit.columns(residuals.by_draw.values)[:, sandwich.positions]
        is_normal = residuals.family == "Normal"
        yield from masking.carrying_rows(residuals.by_draw, quantities, is_normal)


def _mean_losses(fit: Fit) -> Array:
    return unit_moments(fit.losses, *thinned(fit.weights, _DRAWS)).mean


def _by_losses(fit: Fit) -> Iterator[Suspects]:
    """A row whose density is e⁻ᶜ times the usual one has a chance of about that."""
    if fit.is_density and fit.rows.weights is None:
        losses = _mean_losses(fit)
        excess = losses - np.median(losses)
        rows = np.flatnonzero(excess > math.log(len(losses) / LEVEL))
        if 0 < len(rows) <= len(losses) / _FEWEST_ROWS:
            yield Suspects(rows=rows, explained=2 * float(excess[rows].sum()))


def _by_moves(fit: Fit, sandwich: Sandwich) -> Iterator[Suspects]:
    """A row's move, over the root of its share of the precision, is about its residual."""
    if fit.rows.counts is not None:
        return
    moves = moves_of(fit, row_units(fit.rows)).of(sandwich.positions)
    squares = adjusted_moves(moves) ** 2 / np.maximum(moves.shares, 1 / len(fit.rows))
    others = (squares.sum(axis=0) - squares) / (len(squares) - 1)
    is_suspect = (abs(moves.left_out) > sandwich.sd) & (squares > _LEAST_RESIDUAL**2 * others)
    is_suspect &= ~reported.are_scales(fit, sandwich.names)
    rows = np.flatnonzero(is_suspect.any(axis=1))
    if len(rows):
        yield Suspects(rows=rows, explained=float((squares / others)[rows].max(axis=1).sum()))


def _gain(fit: Fit, suspects: Suspects) -> float:
    """Each row gets a mean of its own, and pays for having been picked from all the rows."""
    gain = suspects.explained / 2
    if isinstance(fit.residuals, Residuals) and fit.residuals.by_draw:
        gain = regression.mean_gain(fit.residuals, suspects.explained)
    count = len(suspects.rows)
    return gain - count * (1 + math.log(len(fit.rows) / count))


def _remedy(fit: Fit, them: str) -> Remedy:
    words = f"Check {them}, and report the fit without {them} too."
    is_normal = isinstance(fit.residuals, Residuals) and fit.residuals.family == "Normal"
    return Remedy(words=words, family="t" if is_normal else "", are_words_needed=True)


def _plot(fit: Fit, rows: Array) -> Scatter:
    residuals = fit.residuals
    curves = {}
    if isinstance(residuals, Missing):
        x_label, x = "row", np.arange(len(fit.rows))
        y_label, y = "loss", _mean_losses(fit)
    else:
        numbers = residuals.numbers
        x_label, x = f"fitted {residuals.outcome}", residuals.fitted
        if len(numbers.columns) == 1 == len(residuals.predictors.columns):
            x_label, x = str(numbers.columns[0]), numbers.iloc[:, 0].to_numpy()
            curves["model"] = regression.points(fit, x, residuals.fitted).groupby("x")["y"].mean()
        elif not np.ptp(x) > 1e-9 * abs(x).max():
            x_label, x = "row", np.arange(len(fit.rows))
        y_label, y = residuals.outcome, residuals.observed
    return Scatter(
        title="The rows that carry the result",
        description=f"{y_label} along {x_label}, with the outlying rows marked",
        x_label=x_label,
        y_label=y_label,
        points=regression.points(fit, x, y),
        curves=curves,
        marked=rows.tolist(),
    )
