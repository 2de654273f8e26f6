"""Whether a few rows pull the fit away from the rest.

The robust posterior shows where the fit would be without them. It is a finding only if leaving out
the rows that it discounts most does take Bayes there, and the model then fits the other rows.
"""

import math

import numpy as np

from gposterior._core.display import with_error
from gposterior._core.types import Array, take
from gposterior._core.units import unit_moments
from gposterior._core.vectors.weights import effective_size, normalised, thinned
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.sandwich import reported_sandwich
from gposterior._report.checks.verdict import Finding, Pass, Verdict, critical_value, listed

_DRAWS = 2000
_CHANCE_SHIFT = 0.4
"""On a right model, the sd of the robust mean less Bayes's is below this many of its own sds."""
_FEW_ROWS = 0.12
"""The largest share of the rows that can be called outliers."""
_NEGLIGIBLE = -40.0
"""A log weight."""
_FEWEST_DRAWS = 20
_GROSS = 3.0
"""In nats. A row that the robust fit gives up by this much is named, even if it was not needed."""
_MOST_EXCESS = 2.0


def outliers(fit: Fit) -> Verdict:
    sandwich = reported_sandwich(fit)
    if isinstance(sandwich, Missing):
        return sandwich
    if isinstance(fit.robust, Missing):
        return fit.robust

    names = sandwich.names
    robust_mean, robust_sd = fit.robust.fit.quantities.moments(names.tolist())
    with np.errstate(invalid="ignore", divide="ignore"):
        gaps = np.nan_to_num(abs(sandwich.mean - robust_mean) / robust_sd)
    threshold = max(1, _CHANCE_SHIFT * critical_value(len(names)))
    moved = np.argsort(-gaps, kind="stable")[: np.sum(gaps > threshold)]
    if not len(moved):
        return Pass(f"The robust posterior ({fit.robust.title}) agrees with Bayes's.")

    shifts = [
        f"{names[j]} from {with_error(sandwich.mean[j], sandwich.sd[j])} to "
        f"{with_error(robust_mean[j], robust_sd[j])}"
        for j in moved
    ]
    tolerance = np.maximum(gaps[moved] / 3, 1) * robust_sd[moved]
    moved_names = names[moved].tolist()
    rows = _accountable_rows(fit, fit.robust.fit, moved_names, robust_mean[moved], tolerance)
    if not len(rows):
        return Pass(
            f"The robust posterior moves {listed(shifts, 2)}, but no few rows account for that. "
            "The likelihood's shape may be wrong throughout."
        )

    labels = listed(fit.rows.labels[rows].tolist(), 10)
    subject = f"Row {labels} pulls" if len(rows) == 1 else f"Rows {labels} pull"
    them = "that row" if len(rows) == 1 else "those rows"
    return Finding(
        f"{subject} the fit away from the rest. The robust posterior, which discounts such rows, "
        f"moves {listed(shifts)}. Look at {them}, and report {fit.robust.call} beside Bayes.",
        moved_names,
    )


def _accountable_rows(
    fit: Fit, robust: Fit, names: list[str], goal: Array, tolerance: Array
) -> Array:
    """The few rows without which the means come near the goal. None if there are no such rows."""
    under_bayes = unit_moments(fit.losses, *thinned(fit.weights, _DRAWS)).mean
    under_robust = unit_moments(fit.losses, *thinned(robust.weights, _DRAWS)).mean
    given_up = under_robust - under_bayes
    suspects = np.argsort(-given_up)[: math.ceil(_FEW_ROWS * len(fit.rows))]
    nobody = suspects[:0]

    draws = np.flatnonzero(np.maximum(fit.log_weights, robust.log_weights) > _NEGLIGIBLE)
    quantities = np.array(list(fit.quantities.at(take(fit.values, draws), names).values()), float)
    losses = fit.losses.by_span(draws)
    log_weights = fit.log_weights[draws]
    for removed, row in enumerate(suspects.tolist(), 1):
        with np.errstate(invalid="ignore"):
            log_weights = np.fmax(log_weights + losses(row, row + 1)[0], -np.inf)
        weights = np.exp(normalised(log_weights))
        is_near = np.all(abs(quantities @ weights - goal) < tolerance)
        if is_near and effective_size(log_weights) > _FEWEST_DRAWS:
            is_gross = given_up[suspects] > max(_GROSS, given_up[row] / 3)
            rows = suspects[(np.arange(len(suspects)) < removed) | is_gross]
            return rows if _fits_without(fit, draws, weights, rows) else nobody
    return nobody


def _fits_without(fit: Fit, draws: Array, weights: Array, rows: Array) -> bool:
    """If the model is right for the other rows, the sum of their losses' variances is about twice
    the variance of their sum."""
    chosen, weights = thinned(weights, _DRAWS)
    positions = np.arange(len(fit.rows))
    is_left_out = np.isin(positions, rows)

    def summed_variances(units: Array) -> float:
        units = np.where(is_left_out, -1, units)
        return unit_moments(fit.losses, draws[chosen], weights, units).variance.sum()

    apart = summed_variances(positions)
    together = summed_variances(np.zeros_like(positions))
    return bool(apart < 2 * _MOST_EXCESS * together)
