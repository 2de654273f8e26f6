"""Whether Bayes's intervals are as wide as the scatter of the data says that they should be."""

import math

import numpy as np

from gposterior._core.display import roughly
from gposterior._core.types import Array
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.sandwich.table import Sandwich
from gposterior._fits.sandwich.variance import adjusted_moves
from gposterior._models.remedy import Remedy
from gposterior._report.checks import reported
from gposterior._report.checks.reported import WIDTH_RATIO
from gposterior._report.checks.verdict import Finding, Pass, Verdict, critical_value, listed

_SHORTFALL_NOISE = 1.5
"""A sum of squares falls short more often than it overshoots."""
_LARGE_RATIO = 2.0
"""A check that could miss this has no power."""


def intervals(fit: Fit) -> Verdict:
    sandwich = reported.valid_sandwich(fit)
    if isinstance(sandwich, Missing):
        return sandwich
    units = sandwich.moves.units
    ratios = sandwich.robust_sd / sandwich.sd
    excess = reported.log_excess(ratios, sandwich.data_share)
    limits = critical_value(len(ratios)) * _log_ratio_noise(sandwich)
    is_significant = excess > limits * np.where(ratios > 1, 1, _SHORTFALL_NOISE)
    differs = is_significant & (excess > math.log(WIDTH_RATIO))
    if not differs.any():
        text = (
            f"Over {units.total:,} {units.name}, the sandwich's sds are {ratios.min():.2f} to "
            f"{ratios.max():.2f} times Bayes's, which is within chance or too little to matter."
        )
        return Pass(text, is_weak=bool(np.median(limits) > math.log(_LARGE_RATIO)))

    worst_first = reported.most_affected(fit, sandwich, excess, differs)
    faults = [_fault(sandwich, j) for j in worst_first]
    text = f"Bayes's intervals are {listed(faults, reported.MOST_NAMED)}."
    plot = reported.by_quantity(
        "The sandwich's sd over Bayes's", "ratio", sandwich.names, ratios, reference=1.0
    )
    arguments = ["cluster=..."] if fit.clusters else []
    if fit.time is not None:
        arguments.append("time=...")
    problem = "trace" if fit.is_trace else "model"
    remedy = Remedy(words=f"Report gpo.posterior({problem}).sandwich({', '.join(arguments)}).")
    return Finding(text, sandwich.names[worst_first].tolist(), plot, remedy)


def _log_ratio_noise(sandwich: Sandwich) -> Array:
    """The standard error of the log of each robust sd."""
    units = sandwich.moves.units
    squares = adjusted_moves(sandwich.moves) ** 2
    squares[units.counts == 0] = 0
    # The largest term is left out, or one gross row would excuse itself.
    copies = np.tile(units.counts[:, None], squares.shape[1])
    copies[squares.argmax(axis=0), np.arange(squares.shape[1])] -= 1
    total = (copies * squares).sum(axis=0)
    seen = (copies * squares**2).sum(axis=0) / (total**2 + 1e-300) - 1 / units.total
    if_normal = 2 / sandwich.variance.df
    return np.sqrt(np.maximum(seen, if_normal)) / 2


def _fault(sandwich: Sandwich, j: int) -> str:
    sd, robust_sd = sandwich.sd[j], sandwich.robust_sd[j]
    side = "narrow" if robust_sd > sd else "wide"
    figures = f"sd {roughly(sd, 3)}, where the data show {roughly(robust_sd, 3)}"
    return f"too {side} for {sandwich.names[j]} ({figures})"
