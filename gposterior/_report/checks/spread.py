"""Whether the scatter changes along a predictor, or along the fit."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy import optimize

from gposterior._core.display import roughly
from gposterior._core.types import Array
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.residuals import Residuals
from gposterior._models.remedy import Remedy, quoted
from gposterior._report.checks import regression, reported
from gposterior._report.checks.regression import FITTED
from gposterior._report.checks.verdict import LEVEL, Finding, Inapplicable, Scatter, Verdict

_MOST_LEVELS = 10
_LEAST_RATIO = 1.3
"""Of the greatest sd to the least, among the middle nine tenths of the rows."""


class _Spread(NamedTuple):
    axis: str
    terms: str
    """Of a formula for the scale."""
    sds: Array
    """Of each row's quantile residual."""
    gain: float

    @property
    def ratio(self) -> float:
        low, high = np.quantile(self.sds, [0.05, 0.95])
        return float(high / low)


def spread(fit: Fit) -> Verdict:
    residuals = regression.residuals_of(fit)
    if isinstance(residuals, Missing):
        return residuals
    if residuals.is_discrete:
        return Inapplicable("The scatter of counts is checked by their dispersion.")
    axes = regression.axes_of(residuals, 2, with_fit=True)
    bases = {name: _rank_polynomials(x) for name, x in axes.items()}
    for name in residuals.factors:
        if 1 < residuals.predictors[name].nunique() <= _MOST_LEVELS:
            bases[name] = pd.get_dummies(residuals.predictors[name], dtype=float).to_numpy()[:, 1:]
    if not bases:
        return Inapplicable("All the rows have one distribution.")

    # Absolute values, unlike squares, do not let one gross row decide.
    sizes = abs(residuals.randomised)
    constant = np.ones((len(sizes), 1))
    tests = {name: regression.score_test(fit, sizes, constant, x) for name, x in bases.items()}
    found = [name for name, test in tests.items() if test.p_value < LEVEL / len(tests)]
    spreads = [
        _fitted_spread(fit, residuals, name, terms, basis)
        for name in found
        for terms, basis in _formulas(name, axes.get(name), bases[name]).items()
    ]
    spreads = [x for x in spreads if x.ratio > _LEAST_RATIO]
    if not spreads:
        return regression.passed(residuals, "The rows scatter as the model says throughout.")
    best = max(spreads, key=lambda x: x.gain * (0.7 if x.axis == FITTED else 1))
    return _finding(fit, residuals, best, axes.get(best.axis))


def _rank_polynomials(x: Array) -> Array:
    ranks = scipy.stats.zscore(scipy.stats.rankdata(x))
    return np.c_[ranks, ranks**2]


def _formulas(name: str, axis: Array | None, basis: Array) -> dict[str, Array]:
    """The formulas to try for the log of the scale, with their columns."""
    if axis is None:
        return {f"C({quoted(name)})": basis}
    x = scipy.stats.zscore(axis)
    scaled = f"scale({quoted(name)})"
    formulas = {scaled: x[:, None]}
    if len(np.unique(x)) > 2:
        formulas[f"{scaled} + I({scaled} ** 2)"] = np.c_[x, x**2]
        if axis.min() > 0:
            formulas[f"scale(log({quoted(name)}))"] = scipy.stats.zscore(np.log(axis))[:, None]
    return formulas


def _fitted_spread(fit: Fit, residuals: Residuals, axis: str, terms: str, basis: Array) -> _Spread:
    """By maximum likelihood, with the means as they are."""
    squares = residuals.randomised**2
    mean_square = squares.mean()
    design = np.c_[np.ones(len(squares)), basis]

    def loss_and_gradient(coefficients: Array) -> tuple[float, Array]:
        log_sds = np.maximum(design @ coefficients, -20)
        standardised = squares / mean_square * np.exp(-2 * log_sds)
        return np.mean(log_sds + standardised / 2), design.T @ (1 - standardised) / len(squares)

    best = optimize.minimize(loss_and_gradient, np.zeros(design.shape[1]), jac=True)
    gain = len(squares) * (0.5 - best.fun) - regression.parameter_cost(fit) * basis.shape[1]
    return _Spread(axis=axis, terms=terms, sds=np.exp(design @ best.x), gain=float(gain))


def _finding(fit: Fit, residuals: Residuals, found: _Spread, axis: Array | None) -> Finding:
    errors = residuals.errors
    curves = {}
    if axis is None:
        x = residuals.predictors[found.axis].astype(str).to_numpy(object)
        how = f"differs between the levels of {found.axis}"
    else:
        x = residuals.fitted if found.axis == FITTED else axis
        trend = scipy.stats.spearmanr(x, found.sds)[0]
        verb = "grows" if trend > 0.8 else "shrinks" if trend < -0.8 else "changes"
        how = f"{verb} with {found.axis}"
        sds = np.sqrt(regression.running_mean(x, errors**2))
        curves["±2 sd"] = pd.concat([2 * sds, sds[:1] * np.nan, -2 * sds])
    consequence = reported.on_widths(fit)
    text = f"The scatter {how}, by a factor of {roughly(found.ratio)}. {consequence.text}"
    plot = Scatter(
        title=f"Errors along {found.axis}",
        description=f"The errors of the fit, along {found.axis}",
        x_label=found.axis,
        y_label=residuals.errors_name,
        points=regression.points(fit, x, errors),
        curves=curves,
        reference=0.0,
    )
    terms = found.terms
    if found.axis == FITTED:
        terms = " + ".join(f"scale({quoted(name)})" for name in residuals.numbers)
    remedy = Remedy(
        words=f"Let the scale depend on {found.axis}, or report the sandwich.",
        scale_terms=terms,
        scale=float(np.std(residuals.observed - residuals.fitted)),
    )
    return Finding(text, consequence.quantities, plot, remedy, found.gain)
