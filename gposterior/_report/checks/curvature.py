"""Whether the mean bends along a predictor, or along the fit."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from gposterior._core.display import number, roughly
from gposterior._core.types import Array
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.residuals import Residuals
from gposterior._models.remedy import Remedy, quoted
from gposterior._report.checks import regression
from gposterior._report.checks.regression import FITTED, ScoreTest
from gposterior._report.checks.verdict import LEVEL, Finding, Inapplicable, Scatter, Verdict, about

_KNOTS = (0.025, 0.275, 0.5, 0.725, 0.975)
"""Quantiles."""
_PLOTTED_POINTS = 100
_FEWEST_FOR_A_SPLINE = 8
"""Distinct values."""


class _Curve(NamedTuple):
    axis: str
    is_spline: bool
    columns: Array
    """That span such curves, the straight lines among them."""
    test: ScoreTest
    gain: float


def curvature(fit: Fit) -> Verdict:
    residuals = regression.residuals_of(fit)
    if isinstance(residuals, Missing):
        return residuals
    # Shrinkage ties a hierarchy's residuals to its fit, even if the model is right.
    is_hierarchy = bool(fit.find_groups([]))
    axes = regression.axes_of(residuals, 3, with_fit=not is_hierarchy)
    if not axes and is_hierarchy and residuals.predictors.empty:
        return Missing("The model has no predictor in a pm.Data.")
    if not axes:
        return Inapplicable("No predictor has three values or more.")

    curves = [x for name, axis in axes.items() for x in _curves(fit, residuals, name, axis)]
    found = [x for x in curves if x.test.p_value < LEVEL / len(curves)]
    if not found:
        return regression.passed(residuals, f"The mean follows the data along {_names(axes)}.")
    # A predictor says more than the fit does, and has a remedy.
    best = max(found, key=lambda x: x.gain * (0.7 if x.axis == FITTED else 1))
    along_predictors = [x for x in found if x.axis != FITTED]
    remedy = _remedy(best, max(along_predictors, key=lambda x: x.gain, default=None))
    return _finding(fit, residuals, best, axes[best.axis], remedy)


def _names(axes: dict[str, Array]) -> str:
    return next(iter(axes)) if len(axes) == 1 else f"{len(axes)} directions"


def _curves(fit: Fit, residuals: Residuals, name: str, axis: Array) -> list[_Curve]:
    x = scipy.stats.zscore(axis)
    bases = {False: x[:, None] ** 2}
    knots = np.unique(np.quantile(x, _KNOTS))
    if len(np.unique(x)) >= _FEWEST_FOR_A_SPLINE and len(knots) > 3:
        spline = scipy.interpolate.CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
        inside = np.clip(x, knots[0], knots[-1])
        bases[True] = spline(inside) + (x - inside)[:, None] * spline(inside, 1)
    slopes = regression.linear_predictor(residuals)[1][:, None]
    old = slopes * np.c_[regression.design_of(residuals), x]
    curves = []
    for is_spline, basis in bases.items():
        test = regression.score_test(fit, residuals.expected, old, slopes * basis)
        cost = regression.parameter_cost(fit) * (len(knots) - 2 if is_spline else 1)
        gain = regression.mean_gain(residuals, np.sum(test.added_fit**2)) - cost
        columns = np.c_[np.ones(len(x)), x, basis]
        curves.append(_Curve(axis=name, is_spline=is_spline, columns=columns, test=test, gain=gain))
    return curves


def _finding(fit: Fit, residuals: Residuals, curve: _Curve, axis: Array, remedy: Remedy) -> Finding:
    x = residuals.fitted if curve.axis == FITTED else axis
    smooth = regression.orthonormal(curve.columns)
    shown = np.unique(x, return_index=True)[1]
    shown = shown[np.unique(np.linspace(0, len(shown) - 1, _PLOTTED_POINTS).astype(int))]
    y_label, observed, fitted = residuals.outcome, residuals.observed, residuals.fitted
    if residuals.is_censored is not None:
        y_label, observed, fitted = residuals.errors_name, residuals.errors, np.zeros(len(x))
    curves = {
        name: pd.Series(smooth[shown] @ (smooth.T @ y), x[shown])
        for name, y in (("model", fitted), ("data", observed))
    }
    bias = curves["data"] - curves["model"]
    worst = int(abs(bias.to_numpy()).argmax())
    side = "low" if bias.iloc[worst] > 0 else "high"
    slope = "The slopes are averages" if curve.axis == FITTED else "Its slope is an average"
    size = f"{roughly(abs(bias.iloc[worst]))} " if residuals.is_censored is None else ""
    text = (
        f"The mean bends along {curve.axis} ({_strength(curve)}). Where that is near "
        f"{number(bias.index[worst])}, the fitted {residuals.outcome} is {size}too {side}. {slope} "
        "over these rows, and may not hold at any one of them."
    )
    plot = Scatter(
        title=f"{residuals.outcome} along {curve.axis}",
        description=f"The outcome along {curve.axis}, with smooth curves for it and the fit",
        x_label=curve.axis,
        y_label=y_label,
        points=regression.points(fit, x, observed),
        curves=curves,
    )
    return Finding(text, [curve.axis], plot, remedy, curve.gain)


def _strength(curve: _Curve) -> str:
    if curve.is_spline:
        return f"a spline gains {about(curve.gain)}"
    rest = curve.test.before - curve.test.added_fit
    t = np.linalg.norm(curve.test.added_fit) / np.sqrt(rest @ rest / (len(rest) - 3))
    return f"a square has t = {roughly(t)}"


def _remedy(best: _Curve, along_predictor: _Curve | None) -> Remedy:
    of_fit = "Consider another link, a transformed outcome, or an interaction."
    if along_predictor is None:
        return Remedy(words=of_fit)
    name = along_predictor.axis
    words, terms = f"Add the square of {name}.", f"I(center({quoted(name)}) ** 2)"
    if along_predictor.is_spline:
        words = f"Add a spline in {name}, and report gpo.effect({name!r}) in place of its slope."
        terms = f"bs({quoted(name)}, df=5)"
    if best.axis == FITTED:
        return Remedy(
            words=f"{of_fit} It also bends along {name}.", terms=terms, are_words_needed=True
        )
    return Remedy(words=words, terms=terms, are_words_needed=along_predictor.is_spline)
