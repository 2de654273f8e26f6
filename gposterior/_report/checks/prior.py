"""Whether a prior moves a mean, or supplies most of its precision (Kallioinen et al. 2023).

Raising the prior to a power α moves the mean of h at the rate Cov(h, log prior) in log α. The same
covariance of its square is the prior's share of the precision.
"""

import numpy as np

from gposterior._core.types import Array
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.precision import squared_normal_scores, standardised
from gposterior._models.remedy import Remedy
from gposterior._report.checks import reported
from gposterior._report.checks.verdict import Finding, Pass, Verdict, listed

_LEAST_SHIFT = 0.5
"""In posterior sds."""
_LEAST_SHARE = 0.5
_ADVICE = "Check that it says what you believe, and report the fit under a wider one too."


def prior(fit: Fit) -> Verdict:
    sandwich = reported.reported_sandwich(fit)
    if isinstance(sandwich, Missing):
        return sandwich
    if isinstance(fit.log_prior, Missing):
        return fit.log_prior
    sample = fit.sample
    weights = sample.weights
    log_priors = fit.log_prior.top_level(sample.values)
    if not log_priors:
        return Missing("Every prior is flat, or may be set by other parameters.")

    columns = fit.sample_columns[:, sandwich.positions]
    parameters = fit.parameters(sample, sandwich.moves.units.groups)
    centred = np.array([weights * (x - weights @ x) for x in log_priors.values()])
    shifts = centred @ standardised(columns, weights)
    shares = -centred @ squared_normal_scores(columns, parameters, weights)
    priors = np.array(list(log_priors), object)
    is_own = ~np.isin(priors, list(fit.default_priors))

    names = sandwich.names
    if text := _faults(names, priors[is_own], shifts[is_own], shares[is_own]):
        is_moved = abs(shifts[is_own].sum(axis=0)) >= _LEAST_SHIFT
        is_supplied = shares[is_own].sum(axis=0) > _LEAST_SHARE
        plot = reported.by_quantity(
            "The prior's pull", "posterior sds", names, shifts.sum(axis=0), 0
        )
        if is_supplied.any():
            title = "The prior's share of the precision"
            plot = reported.by_quantity(title, "share", names, shares.sum(axis=0).clip(0, 1), 0.5)
        affected = names[is_moved | is_supplied].tolist()
        return Finding(text, affected, plot, Remedy(words=_ADVICE), may_be_symptom=False)
    if text := _faults(names, priors, shifts, shares):
        return Pass(f"{text} That is a default prior. {_ADVICE}", is_notable=True)
    largest = max(abs(shifts.sum(axis=0)).max(), 0.01)
    return Pass(
        f"Doubling the weight of the priors of {listed(priors.tolist())} would move no mean by "
        f"over {largest:.2f} sd."
    )


def _faults(names: Array, priors: Array, shifts: Array, shares: Array) -> str:
    """No text if there are none. The two tables are priors by quantities."""
    shift, share = shifts.sum(axis=0), shares.sum(axis=0)
    supplied = np.argsort(-share)[: np.sum(share > _LEAST_SHARE)]
    moved = np.argsort(-abs(shift))[: np.sum(abs(shift) >= _LEAST_SHIFT)]
    effects = []
    blamed = []
    if len(supplied):
        parts = [f"{names[j]} ({min(share[j], 1):.0%})" for j in supplied]
        effects.append(f"it supplies most of the precision of {listed(parts)}")
        blamed += priors[shares[:, supplied].argmax(axis=0)].tolist()
    if len(moved):
        parts = [f"{names[j]} by about {shift[j]:+.1f} sd" for j in moved]
        effects.append(f"doubling its weight would move {listed(parts)}")
        blamed += priors[abs(shifts[:, moved]).argmax(axis=0)].tolist()
    if not effects:
        return ""
    return f"The prior of {listed(list(dict.fromkeys(blamed)))} matters: {', and '.join(effects)}."
