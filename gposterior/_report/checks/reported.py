"""The quantities that the user will report, and what a fault does to them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.display import roughly, with_error
from gposterior._core.types import Array
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.influence import quantity_names
from gposterior._fits.sandwich.table import Sandwich, sandwich_of
from gposterior._report.checks.verdict import Scatter, critical_value, listed

WIDTH_RATIO = 1.25
"""A smaller difference between two sds does not matter."""
MOST_NAMED = 3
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


def most_affected(fit: Fit, sandwich: Sandwich, sizes: Array, is_affected: Array) -> Array:
    """Their positions. Scales are seldom what gets published, so they come last. The few that a
    sentence names are in the table's order, which does not change with the seed."""
    is_scale = are_scales(fit, sandwich.names)
    worst_first = [j for j in np.lexsort((-sizes, is_scale)) if is_affected[j]]
    named = sorted(worst_first[:MOST_NAMED], key=lambda j: (is_scale[j], j))
    return np.array([*named, *worst_first[MOST_NAMED:]], int)


class Consequence(NamedTuple):
    text: str
    quantities: list[str]


def on_widths(fit: Fit, given: str = "") -> Consequence:
    """For a fault that leaves the means alone, and makes Bayes's sds wrong.

    `given` opens the sentence, where the sandwich has other arguments than that of the table.
    """
    sandwich = valid_sandwich(fit)
    if isinstance(sandwich, Missing):
        return Consequence("What it does to the intervals is unknown, with no sandwich.", [])
    ratios = sandwich.robust_sd / sandwich.sd
    excess = log_excess(ratios, sandwich.data_share)
    changed = most_affected(fit, sandwich, excess, excess > np.log(WIDTH_RATIO))
    if not len(changed):
        return Consequence(
            f"{given}Bayes's intervals for {listed(sandwich.names.tolist())} hold.", []
        )
    factors = [f"{roughly(ratios[j])} times Bayes's for {sandwich.names[j]}" for j in changed[:1]]
    factors += [f"{roughly(ratios[j])} for {sandwich.names[j]}" for j in changed[1:]]
    text = f"{given}{'the' if given else 'The'} sandwich's sd is {listed(factors, MOST_NAMED)}."
    if holding := np.delete(sandwich.names, changed).tolist():
        text += f" It agrees with Bayes's for {listed(holding, MOST_NAMED)}."
    return Consequence(text, sandwich.names[changed].tolist())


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
    moved = most_affected(fit, sandwich, gaps, gaps > threshold)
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
    return listed(texts, MOST_NAMED)


def by_quantity(title: str, label: str, names: Array, values: Array, reference: float) -> Scatter:
    return Scatter(
        title=title,
        description=f"{title}, for each quantity",
        x_label="",
        y_label=label,
        points=pd.DataFrame({"x": names, "y": values}),
        reference=reference,
    )
