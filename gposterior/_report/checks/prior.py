"""Whether the prior moves a mean, by power-scaling (Kallioinen et al. 2023).

Raising the prior to a power α moves the mean of h at the rate Cov(h, log prior) in log α.
"""

import numpy as np

from gposterior._core.types import take
from gposterior._core.vectors.weights import thinned
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.sandwich import reported_sandwich
from gposterior._report.checks.verdict import Finding, Pass, Verdict, listed

_DRAWS = 8000
_LEAST_SHIFT = 0.5
"""In posterior sds."""


def prior(fit: Fit) -> Verdict:
    sandwich = reported_sandwich(fit)
    if isinstance(sandwich, Missing):
        return sandwich
    if isinstance(fit.log_prior, Missing):
        return fit.log_prior
    draws, weights = thinned(fit.weights, _DRAWS)
    values = take(fit.values, draws)
    log_priors = fit.log_prior.top_level(values)
    if not log_priors:
        return Missing("Every prior is flat, or is set by other parameters.")

    names = sandwich.names.tolist()
    standardised = np.array(list(fit.quantities.at(values, names).values()), float)
    standardised -= (standardised @ weights)[:, None]
    standardised /= np.sqrt(standardised**2 @ weights)[:, None] + 1e-300
    centred = np.array([x - weights @ x for x in log_priors.values()])
    shifts_by_prior = (standardised * weights) @ centred.T
    shifts = shifts_by_prior.sum(axis=1)

    largest_first = np.argsort(-abs(shifts))
    moved = largest_first[abs(shifts[largest_first]) >= _LEAST_SHIFT]
    if not len(moved):
        largest = max(abs(shifts).max(), 0.01)
        return Pass(f"Doubling the priors' weight would move no mean by over {largest:.2f} sd.")

    priors = list(log_priors)
    blamed = dict.fromkeys(priors[k] for k in abs(shifts_by_prior[moved]).argmax(axis=1))
    moves = [f"{names[j]} by about {shifts[j]:+.1f} sd" for j in moved]
    return Finding(
        f"The prior of {listed(list(blamed))} matters: doubling its weight would move "
        f"{listed(moves)}. Check that it says what you believe, and report gpo.posterior(model) "
        "under a wider one too.",
        [names[j] for j in moved],
    )
