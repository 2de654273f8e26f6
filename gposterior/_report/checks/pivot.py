"""The origin from which a slope that varies between groups should be measured.

Bambi takes a group's level and slope to be independent. That can hold at only one value of the
predictor, the pivot. About any other origin it biases the coefficients that compare the groups.
"""

import numpy as np
import pandas as pd

from gposterior._core.display import rounded
from gposterior._core.types import Array
from gposterior._fits.clusters import Clusters
from gposterior._fits.residuals import Residuals
from gposterior._models.remedy import quoted
from gposterior._report.checks.regression import design_of, less_fit, linear_predictor, orthonormal

_MOST_CORRELATION = 0.3
"""Of the levels at 0 and the slopes. Below it, 0 will do."""
_GROUPS_PER_COVARIATE = 3


def about_pivot(residuals: Residuals, clusters: Clusters, predictor: str) -> str:
    """The predictor less its pivot, as a term of a formula."""
    x = residuals.numbers[predictor].to_numpy()
    design = design_of(residuals, without=str(clusters.labels.name))
    y = less_fit(_on_link_scale(residuals), orthonormal(design))
    means = (
        pd.DataFrame({"x": x, "y": y, "xx": x * x, "xy": x * y}).groupby(clusters.numbers).mean()
    )
    spreads = means["xx"] - means["x"] ** 2
    is_wide = (spreads > spreads.median() / 4).to_numpy()  # Other groups' slopes are mostly noise.
    slopes = ((means["xy"] - means["x"] * means["y"]) / spreads).to_numpy()[is_wide]
    levels = means["y"].to_numpy()[is_wide] - slopes * means["x"].to_numpy()[is_wide]

    # The model's own terms fit what the groups' covariates say of their levels.
    by_group = pd.DataFrame(design).groupby(clusters.numbers)
    is_covariate = (by_group.max() - by_group.min()).max() < 1e-9
    covariates = orthonormal(by_group.first().loc[is_wide, is_covariate].to_numpy())
    if _GROUPS_PER_COVARIATE * covariates.shape[1] > len(slopes):
        covariates = orthonormal(np.ones((len(slopes), 1)))
    levels, slopes = less_fit(levels, covariates), less_fit(slopes, covariates)

    if abs(levels @ slopes) <= _MOST_CORRELATION * np.linalg.norm(levels) * np.linalg.norm(slopes):
        return quoted(predictor)
    pivot = -(levels @ slopes) / (slopes @ slopes)
    return f"I({quoted(predictor)} {'-' if pivot > 0 else '+'} {rounded(abs(pivot), x.std())})"


def _on_link_scale(residuals: Residuals) -> Array:
    """The outcome to first order about its fit, as in iterated least squares."""
    line, rates = linear_predictor(residuals)
    errors = residuals.observed - residuals.fitted
    if not residuals.is_discrete:
        return line + errors
    return line + errors / (rates**2 if np.ptp(rates) else np.maximum(residuals.fitted, 1e-9))
