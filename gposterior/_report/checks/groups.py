"""Whether rows that share a label are alike, or a slope varies between the model's groups.

Each group's residuals give one estimate of its own level, or of its own slope. An F test says
whether those vary more than the scatter within the groups allows.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from gposterior._core.display import roughly
from gposterior._core.types import Array
from gposterior._fits.clusters import Clusters
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.residuals import Residuals
from gposterior._models.remedy import Remedy, quoted
from gposterior._report.checks import regression, reported
from gposterior._report.checks.pivot import about_pivot
from gposterior._report.checks.verdict import LEVEL, Finding, Inapplicable, Scatter, Verdict, listed

_FEWEST_FOR_EFFECTS = 6
"""Fewer levels get a coefficient each, and are too few for a sandwich."""
_MOST_DERIVED_LEVELS = 10
_MOST_TESTS = 300
_MOST_PLOTTED = 30
_VARIANCE_RATIOS = np.logspace(-3, 4, 57)


class _Variation(NamedTuple):
    column: str
    clusters: Clusters
    predictor: str | None
    """The one whose slope varies. None for the level."""
    p_value: float
    gain: float


def groups(fit: Fit) -> Verdict:
    residuals = regression.residuals_of(fit)
    if isinstance(residuals, Missing):
        return residuals
    candidates = list(_candidates(fit, residuals))[:_MOST_TESTS]
    variations = [x for each in candidates if (x := _variation(fit, residuals, *each))]
    if not variations:
        return Inapplicable("The data have no unused labels, and no slope has groups to vary by.")
    found = [x for x in variations if x.p_value < LEVEL / len(variations)]
    if not found:
        names = listed(list(dict.fromkeys(x.column for x in variations)))
        return regression.passed(residuals, f"Nothing is left that varies by {names}.")
    return _finding(fit, residuals, max(found, key=lambda x: x.gain))


def _candidates(fit: Fit, residuals: Residuals) -> Iterator[tuple[str, Clusters, str | None]]:
    for name in residuals.factors:
        if clusters := _as_labels(residuals.predictors[name]):
            yield from ((name, clusters, str(x)) for x in residuals.numbers)
    for name, column in residuals.other_columns.items():
        clusters = _as_labels(column)
        # The user has allowed for a column that was given as the clusters.
        if not clusters or any(np.array_equal(clusters.numbers, x.numbers) for x in fit.clusters):
            continue
        if not _is_made_from_outcome(residuals, clusters):
            yield str(name), clusters, None


def _is_made_from_outcome(residuals: Residuals, clusters: Clusters) -> bool:
    """As "low birth weight" is from the weight, or a patient's status from the censoring."""
    if len(clusters.labels) > _MOST_DERIVED_LEVELS:
        return False
    outcomes = [residuals.observed]
    if residuals.is_censored is not None and residuals.is_censored.any():
        outcomes.append(residuals.is_censored)
    for outcome in outcomes:
        ranges = pd.Series(outcome, dtype=float).groupby(clusters.numbers).agg(["min", "max"])
        lows, highs = ranges.sort_values(["min", "max"]).to_numpy().T
        if np.all(highs[:-1] <= lows[1:]):
            return True
    return False


def _as_labels(column: pd.Series) -> Clusters | None:
    """None for a measurement, and for a column whose values are hardly shared."""
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 != 0).any():
        return None
    hashable = column.astype(str) if column.dtype == object else column
    numbers, labels = pd.factorize(hashable, use_na_sentinel=False)
    if not 2 <= len(labels) <= len(column) / 2:
        return None
    return Clusters(numbers, pd.Index(labels, name=column.name))


def _centred(x: Array, numbers: Array, weights: Array) -> Array:
    """Less each group's weighted mean."""
    means = np.bincount(numbers, weights * x) / (np.bincount(numbers, weights) + 1e-300)
    return x - means[numbers]


def _variation(
    fit: Fit, residuals: Residuals, column: str, clusters: Clusters, predictor: str | None
) -> _Variation | None:
    numbers = clusters.numbers
    slopes = regression.linear_predictor(residuals)[1]
    scores = residuals.randomised
    direction = slopes
    free = len(scores)
    if predictor is not None:
        x = scipy.stats.zscore(residuals.numbers[predictor].to_numpy())
        direction = slopes * _centred(x, numbers, slopes**2)
        scores = slopes * _centred(scores / slopes, numbers, slopes**2)
        free -= len(clusters.labels)
    scores = scores - direction * (direction @ scores) / (direction @ direction + 1e-300)

    information = np.bincount(numbers, direction**2)
    has_some = information > 1e-9
    information = information[has_some]
    squares = np.bincount(numbers, direction * scores)[has_some] ** 2 / information
    within_df = free - len(squares)
    if len(squares) < 2 or within_df < 5:
        return None
    within = max(scores @ scores - squares.sum(), 1e-12)
    ratio = squares.sum() / (len(squares) - 1) / (within / within_df)

    # The profile likelihood of normal effects, on a grid of their variance.
    inflation = 1 + np.outer(_VARIANCE_RATIOS, information / information.mean())
    explained = squares @ (1 - 1 / inflation).T
    gains = [regression.mean_gain(residuals, x) for x in explained]
    gain = np.max(gains - np.log(inflation).sum(axis=1) / 2) - regression.parameter_cost(fit)
    p_value = float(scipy.stats.f.sf(ratio, len(squares) - 1, within_df))
    return _Variation(column, clusters, predictor, p_value, float(gain))


def _finding(fit: Fit, residuals: Residuals, found: _Variation) -> Finding:
    column, predictor = found.column, found.predictor
    is_many = len(found.clusters.labels) >= _FEWEST_FOR_EFFECTS
    estimates = _estimates(residuals, found)
    low, high = np.quantile(estimates, [0.05, 0.95] if is_many else [0, 1])
    span = f"from {roughly(low)} to {roughly(high)}"
    in_units = "" if residuals.is_censored is None else ", as quantile residuals"
    if predictor is None:
        fault = (
            f"Rows that share a value of {column} are alike, and the model ignores it: their mean "
            f"errors run {span}{in_units}."
        )
        words = f"Add a term for {column}, unless the outcome or a treatment is what causes it."
        terms = f"(1|{quoted(column)})" if is_many else f"C({quoted(column)})"
    else:
        fault = f"The slope of {predictor} varies by {column}, {span} about the model's{in_units}."
        words = f"Let the slope of {predictor} vary by {column}."
        terms = f"{quoted(predictor)}:C({quoted(column)})"
        if is_many:
            about = about_pivot(residuals, found.clusters, predictor)
            terms = f"(0 + {about}|{quoted(column)})"

    if is_many and len(fit.clusters) < 2 and not fit.time:
        clustered = replace(fit, clusters=[*fit.clusters, found.clusters])
        consequence = reported.on_widths(clustered, f"With cluster={column!r}, ")
    else:
        consequence = reported.Consequence(f"The estimates are averages over {column}.", [])
    return Finding(
        f"{fault} {consequence.text}",
        consequence.quantities,
        _plot(residuals, found, estimates),
        Remedy(words=words, terms=terms, are_words_needed=predictor is None),
        found.gain,
        precedes=() if predictor is None else ("autocorrelation",),
    )


def _estimates(residuals: Residuals, found: _Variation) -> pd.Series:
    """Each group's mean error, or the slope of its errors, in the outcome's units."""
    numbers = found.clusters.numbers
    x = np.ones(len(numbers))
    if found.predictor is not None:
        x = _centred(residuals.numbers[found.predictor].to_numpy(), numbers, x)
    squares = np.bincount(numbers, x**2)
    products = np.bincount(numbers, x * residuals.errors)
    has_some = squares > 1e-9 * squares.max()
    return pd.Series(products[has_some] / squares[has_some], found.clusters.labels[has_some])


def _plot(residuals: Residuals, found: _Variation, estimates: pd.Series) -> Scatter:
    what = "Mean error" if found.predictor is None else f"Errors' slope in {found.predictor}"
    ordered = estimates.sort_values()
    shown = ordered.iloc[np.unique(np.linspace(0, len(ordered) - 1, _MOST_PLOTTED).astype(int))]
    some = f" ({len(shown)} of {len(ordered):,})" if len(shown) < len(ordered) else ""
    return Scatter(
        title=f"{what}, by {found.column}",
        description=f"{what} within each value of {found.column}",
        x_label=f"{found.column}{some}",
        y_label=residuals.errors_name
        + ("" if found.predictor is None else f" per {found.predictor}"),
        points=pd.DataFrame({"x": list(map(str, shown.index)), "y": shown.to_numpy()}),
        reference=0.0,
    )
