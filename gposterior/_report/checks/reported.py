"""The quantities that the user will report, and what a fault does to them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.display import with_error
from gposterior._core.types import Array
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.influence import quantity_names
from gposterior._fits.sandwich.table import Sandwich, sandwich_of
from gposterior._report.checks.verdict import Scatter, critical_value, listed

WIDTH_RATIO = 1.25
"""A smaller difference between two sds does not matter."""
_CHANCE_SHIFT = 0.4
"""On a right model, the sd of the robust mean less Bayes's is below this many of its own sds."""


def reported_sandwich(fit: Fit) -> Sandwich | Missing:
    """Without the effects of groups, unless the user named them or there is nothing else."""
    if not quantity_names(fit):
        return Missing("The problem has no parameters.")
    sandwich = sandwich_of(fit)
    if fit.quantities.are_chosen or sandwich.is_local.all():
        return sandwich
    return sandwich.of(np.flatnonzero(~sandwich.is_local))


def valid_sandwich(fit: Fit) -> Sandwich | Missing:
    """Of the reported quantities for which it holds."""
    sandwich = reported_sandwich(fit)
    if isinstance(sandwich, Missing):
        return sandwich
    holds = np.isfinite(sandwich.robust_sd)
    if not holds.any():
        return Missing("The sandwich holds for none of the quantities.")
    return sandwich.of(np.flatnonzero(holds))


def are_scales(fit: Fit, names: Array) -> Array:
    return np.isin([name.partition("[")[0] for name in names], list(fit.find_positive()))


class Consequence(NamedTuple):
    text: str
    quantities: list[str]


def on_widths(fit: Fit) -> Consequence:
    """For a fault that leaves the means alone, and makes Bayes's sds wrong."""
    sandwich = valid_sandwich(fit)
    if isinstance(sandwich, Missing):
        return Consequence("What it does to the intervals is unknown, with no sandwich.", [])
    ratios = sandwich.robust_sd / sandwich.sd
    excess = log_excess(ratios, sandwich.data_share)
    worst_first = np.lexsort((-excess, are_scales(fit, sandwich.names)))
    changed = worst_first[excess[worst_first] > np.log(WIDTH_RATIO)]
    if not len(changed):
        others = "" if np.isfinite(reported_sd(fit)).all() else " that it could check"
        return Consequence(f"The sandwich agrees with all of Bayes's intervals{others}.", [])
    factors = [f"{ratios[j]:.2g} times Bayes's for {sandwich.names[j]}" for j in changed[:1]]
    factors += [f"{ratios[j]:.2g} for {sandwich.names[j]}" for j in changed[1:]]
    rest = ", and the other intervals hold" if len(changed) < len(ratios) else ""
    text = f"The sandwich's sd is {listed(factors, 3)}{rest}."
    return Consequence(text, sandwich.names[changed].tolist())


def reported_sd(fit: Fit) -> Array:
    sandwich = reported_sandwich(fit)
    return np.empty(0) if isinstance(sandwich, Missing) else sandwich.robust_sd


def log_excess(ratios: Array, data_share: Array) -> Array:
    """How far each ratio of sds is outside what a right model gives. A prior makes it under 1."""
    least = np.sqrt(np.clip(data_share, 0.25, 1))
    return abs(np.log(ratios / np.clip(ratios, least, 1)))


def robust_shifts(fit: Fit) -> Consequence | None:
    """The means that the robust posterior moves by more than chance does, if there are any."""
    sandwich = reported_sandwich(fit)
    if isinstance(sandwich, Missing) or isinstance(fit.robust, Missing):
        return None
    robust = fit.robust.fit.quantities.summary(0.95).loc[sandwich.names]
    mean, sd = robust["mean"].to_numpy(), robust["sd"].to_numpy()
    gaps = abs(sandwich.mean - mean) / (sd + 1e-300)
    threshold = max(1, _CHANCE_SHIFT * critical_value(len(gaps)))
    moved = np.argsort(-gaps, kind="stable")[: np.sum(gaps > threshold)]
    if not len(moved):
        return None
    text = f"The robust posterior moves {shifts(sandwich, mean, sd, moved)}."
    return Consequence(text, sandwich.names[moved].tolist())


def shifts(sandwich: Sandwich, mean: Array, sd: Array, moved: Array) -> str:
    """As in "b from 0.91 ± 0.03 to 1.05 ± 0.04"."""
    texts = [
        f"{sandwich.names[j]} from {with_error(sandwich.mean[j], sandwich.sd[j])} to "
        f"{with_error(mean[j], sd[j])}"
        for j in moved
    ]
    return listed(texts, 3)


def by_quantity(title: str, label: str, names: Array, values: Array, reference: float) -> Scatter:
    return Scatter(
        title=title,
        description=f"{title}, for each quantity",
        x_label="",
        y_label=label,
        points=pd.DataFrame({"x": names, "y": values}),
        reference=reference,
    )
