"""Whether a quantity changes along the rows (Nyblom 1989).

If none does, the running sum of the units' moves, scaled, is a Brownian bridge. Its largest
excursion then has Kolmogorov's distribution.
"""

import numpy as np
import pandas as pd
from scipy import special

from gposterior._core.display import roughly
from gposterior._fits.clusters import Clusters
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.influence import moves_of
from gposterior._fits.residuals import Residuals
from gposterior._fits.sandwich.series import is_sorted_by_outcome
from gposterior._fits.units import Units, independent_units
from gposterior._models.remedy import Remedy
from gposterior._report.checks import regression
from gposterior._report.checks.reported import valid_sandwich
from gposterior._report.checks.verdict import (
    LEVEL,
    SORTED,
    Curves,
    Finding,
    Inapplicable,
    Pass,
    Verdict,
    listed,
)

_FEWEST_UNITS = 20
_MOST_CURVES = 4


def drift(fit: Fit) -> Verdict:
    sandwich = valid_sandwich(fit)
    if isinstance(sandwich, Missing):
        return sandwich
    if fit.time is False or fit.rows.why_unordered or fit.rows.counts is not None:
        return Inapplicable("The rows have no order in time.")
    if fit.time is None and is_sorted_by_outcome(fit):
        return SORTED
    moves = sandwich.moves
    if isinstance(fit.time, Clusters):
        moves = moves_of(fit, independent_units(fit)[-1]).of(sandwich.positions)
    units = moves.units
    if len(units) < _FEWEST_UNITS:
        return Missing(f"It needs {_FEWEST_UNITS} {units.name} or more.")

    centred = moves.first_order - moves.first_order.mean(axis=0)
    with np.errstate(all="ignore"):
        bridges = np.cumsum(centred, axis=0) / np.linalg.norm(centred, axis=0)
    excursions = abs(bridges).max(axis=0)
    limit = float(special.kolmogi(LEVEL / len(excursions)))
    largest_first = np.argsort(-excursions)

    shown = largest_first[:_MOST_CURVES]
    plot = Curves(
        title="Running influence, and its limits",
        description="The running sums of the influences, which leave the limits if there is drift",
        values=pd.DataFrame(bridges[:, shown], units.labels, sandwich.names[shown].tolist()),
        unit_name=units.name,
        limit=limit,
    )
    drifting = largest_first[: np.sum(excursions > limit)]
    if not len(drifting):
        return Pass(f"No parameter changes along the {units.name}.", plot)

    names = sandwich.names[drifting].tolist()
    bridge = bridges[:, drifting[0]]
    turn = int(abs(bridge).argmax())
    side = "higher" if bridge[turn] > 0 else "lower"
    # A move is about the unit's own estimate, less that of all, over the number of units.
    step = len(units) * abs(
        centred[: turn + 1, drifting[0]].mean() - centred[turn + 1 :, drifting[0]].mean()
    )
    text = (
        f"The estimate of {listed(names)} changes along the {units.name}: {names[0]} is about "
        f"{roughly(step)} {side} up to {units.title(turn)} than after it, so its mean is an "
        "average of the two. Rows that are merely sorted look the same."
    )
    remedy = Remedy(words="If their order is time, let the model change with it.")
    return Finding(text, names, plot, remedy, _gain(fit, units, turn))


def _gain(fit: Fit, units: Units, turn: int) -> float:
    """Of a shift in the outcome's level at that unit, which costs a place and a size."""
    residuals = fit.residuals
    if not isinstance(residuals, Residuals):
        return 0.0
    errors = residuals.expected - residuals.expected.mean()
    is_before = units.of_rows <= turn
    explained = errors[is_before].sum() ** 2 / (len(errors) * is_before.var())
    return max(regression.mean_gain(residuals, explained) - 2 * regression.parameter_cost(fit), 0.0)
