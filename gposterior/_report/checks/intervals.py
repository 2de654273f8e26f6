"""Whether Bayes's intervals are as wide as the scatter of the data says that they should be."""

import math

import numpy as np

from gposterior._core.types import Array
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.sandwich import Sandwich, valid_sandwich
from gposterior._report.checks.verdict import Finding, Pass, Verdict, critical_value, listed

_WIDTH_RATIO = 1.25
"""A smaller difference does not matter."""
_SHORTFALL_NOISE = 1.5
"""A sum of squares falls short more often than it overshoots."""


def intervals(fit: Fit) -> Verdict:
    sandwich = valid_sandwich(fit)
    if isinstance(sandwich, Missing):
        return sandwich
    sandwich = sandwich.of(np.flatnonzero(np.isfinite(sandwich.robust_sd)))
    units = sandwich.units

    ratios = sandwich.robust_sd / sandwich.sd
    excess = _log_excess(ratios, sandwich.data_share)
    noise = _log_ratio_noise(sandwich) * np.where(ratios > 1, 1, _SHORTFALL_NOISE)
    differs = (excess > critical_value(len(ratios)) * noise) & (excess > math.log(_WIDTH_RATIO))
    if not differs.any():
        text = (
            f"Over {units.total:,} {units.name}, the sandwich's sds are {ratios.min():.2f} to "
            f"{ratios.max():.2f} times Bayes's, which is within chance or too little to matter."
        )
        return Pass(f"{text} {units.remark}".strip())

    worst_first = np.flatnonzero(differs)[np.argsort(-excess[differs])]
    sentences = [f"Bayes's intervals are {listed([_fault(sandwich, j) for j in worst_first])}."]
    doubtful = np.flatnonzero(~differs & (ratios > _WIDTH_RATIO))
    if len(doubtful):
        larger = listed([f"{sandwich.names[j]} ({ratios[j]:.1f} times Bayes's)" for j in doubtful])
        sentences.append(f"The sandwich's sd is also larger, though within chance, for {larger}.")
    arguments = "cluster=..." if fit.clusters else ""
    sentences += [
        f"The {units.name} do not scatter as the model says.",
        f"Report the intervals of gpo.posterior(model).sandwich({arguments}).",
        units.remark,
    ]
    return Finding(" ".join(sentences).strip(), sandwich.names[worst_first].tolist())


def _log_excess(ratios: Array, data_share: Array) -> Array:
    """How far each ratio is outside what a right model gives. A prior makes it less than 1."""
    least = np.sqrt(np.clip(data_share, 0.25, 1))
    return abs(np.log(ratios / np.clip(ratios, least, 1)))


def _log_ratio_noise(sandwich: Sandwich) -> Array:
    """The standard error of the log of each robust sd."""
    units = sandwich.units
    squares = units.centred(sandwich.influences) ** 2
    squares[units.counts == 0] = 0
    # The largest term is left out, or one gross row would excuse itself.
    copies = np.tile(units.counts[:, None], squares.shape[1])
    copies[squares.argmax(axis=0), np.arange(squares.shape[1])] -= 1
    seen = (copies * squares**2).sum(axis=0) / (copies * squares).sum(axis=0) ** 2 - 1 / units.total
    if_normal = 2 / sandwich.effective_units
    return np.sqrt(np.maximum(seen, if_normal)) / 2


def _fault(sandwich: Sandwich, j: int) -> str:
    sd, robust_sd = sandwich.sd[j], sandwich.robust_sd[j]
    side = "narrow" if robust_sd > sd else "wide"
    return f"too {side} for {sandwich.names[j]} (sd {sd:.3g}, where the data show {robust_sd:.3g})"
