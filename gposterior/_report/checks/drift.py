"""Whether a quantity changes along the rows (Nyblom 1989).

If none does, the running sum of the units' moves, scaled, is a Brownian bridge. Its largest
excursion then has Kolmogorov's distribution.
"""

import numpy as np
import pandas as pd
from scipy import special

from gposterior._fits.fit import Fit, Missing
from gposterior._fits.sandwich import valid_sandwich
from gposterior._report.checks.verdict import LEVEL, Curves, Finding, Pass, Verdict, listed

_FEWEST_UNITS = 20
_MOST_CURVES = 4


def drift(fit: Fit) -> Verdict:
    sandwich = valid_sandwich(fit)
    if isinstance(sandwich, Missing):
        return sandwich
    if fit.rows.why_unordered:
        return Missing("The rows have no order.")
    if fit.rows.counts is not None:
        return Missing("The rows are a table of counts, which has no order in time.")
    units = sandwich.units
    if len(units) < _FEWEST_UNITS:
        return Missing(f"It needs {_FEWEST_UNITS} {units.name} or more.")

    sandwich = sandwich.of(np.flatnonzero(np.isfinite(sandwich.robust_sd)))
    centred = sandwich.influences - sandwich.influences.mean(axis=0)
    with np.errstate(all="ignore"):
        bridges = np.cumsum(centred, axis=0) / np.linalg.norm(centred, axis=0)
    excursions = abs(bridges).max(axis=0)
    limit = float(special.kolmogi(LEVEL / len(excursions)))
    largest_first = np.argsort(-excursions)

    shown = largest_first[:_MOST_CURVES]
    plot = Curves(
        title="Running influence, and its limits",
        description="The running sums of the influences, which leave the limits if there is drift",
        values=pd.DataFrame(
            bridges[:, shown], units.first_labels(fit.rows), sandwich.names[shown].tolist()
        ),
        unit_name=units.name,
        limit=limit,
    )
    drifting = largest_first[: np.sum(excursions > limit)]
    if not len(drifting):
        return Pass(f"No parameter changes along the {units.name}.", plot)

    names = sandwich.names[drifting].tolist()
    bridge = bridges[:, drifting[0]]
    turn = int(abs(bridge).argmax())
    last_row = fit.rows.labels[np.flatnonzero(units.of_rows == turn)[-1]]
    side = "higher" if bridge[turn] > 0 else "lower"
    return Finding(
        f"The estimate of {listed(names)} changes along the {units.name}: {names[0]} is {side} up "
        f"to row {last_row} than after it (its running influence reaches {excursions.max():.1f}, "
        f"where chance gives under {limit:.1f}). Rows that are merely sorted look the same. If "
        "their order is time, let the model change with it, and see "
        "gpo.posterior(model).influence().cumsum().",
        names,
        plot,
    )
