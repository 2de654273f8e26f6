"""Whether a tempered or the robust posterior predicts rows that are left out better than Bayes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from gposterior._core.types import Array
from gposterior._fits.fit import Fit, Missing, Sample
from gposterior._fits.losses import losses_by_unit
from gposterior._models.remedy import Remedy
from gposterior._report.checks import reported
from gposterior._report.checks.verdict import Curves, Finding, Inapplicable, Pass, Verdict

_DRAWS = 1000
_CELLS = 1_500_000
_FEWEST_DRAWS = 200
_LEAST_GAIN = 5.0
"""In nats."""
_MOST_RATE = 0.6
"""A posterior that is tempered less is too like Bayes's to gain."""


class _Scores(NamedTuple):
    title: str
    call: str
    by_row: Array


def prediction(fit: Fit) -> Verdict:
    if fit.rows.weights is not None or not fit.is_density:
        return Inapplicable("The rows' losses are not the log densities of single observations.")
    if not fit.losses_at:
        return Missing("Other posteriors need the model.")
    size = int(np.clip(_CELLS // len(fit.rows), _FEWEST_DRAWS, _DRAWS))
    rivals = list(_rivals(fit, size))
    if not rivals:
        return Missing("There is no robust posterior, and no reason to temper Bayes's.")

    sample = fit.thinned(size)
    bayes = _leave_one_out(sample, 1.0, sample)
    gains = pd.DataFrame({x.title: x.by_row - bayes for x in rivals}, fit.rows.labels)
    totals = gains.sum()
    errors = gains.std() * np.sqrt(len(gains))
    is_better = totals > np.maximum(2 * errors, _LEAST_GAIN)
    title = (totals[is_better] if is_better.any() else totals).idxmax()
    nats = f"{abs(totals[title]):.1f} ± {errors[title]:.1f} nats"
    if not is_better.any():
        side = "ahead" if totals[title] > 0 else "behind"
        return Pass(f"No posterior clearly predicts better than Bayes. {title} is {nats} {side}.")

    text = (
        f"{title} predicts rows that are left out better than Bayes does, by {nats} in all, so "
        "Bayes's predictive intervals are not to be trusted."
    )
    plot = Curves(
        title="Running gain on Bayes, in nats",
        description="The running sum of each posterior's leave-one-out log score less Bayes's",
        values=gains.cumsum(),
    )
    call = next(x.call for x in rivals if x.title == title)
    remedy = Remedy(words=f"Predict with {call}, and pass calibrated=True to predict.")
    return Finding(text, plot=plot, remedy=remedy)


def _rivals(fit: Fit, size: int) -> Iterator[_Scores]:
    assert fit.losses_at
    if not isinstance(fit.robust, Missing):
        robust = fit.robust.fit
        sample = robust.thinned(size)
        log_losses = replace(sample, losses=fit.losses_at(sample.values))
        scores = _leave_one_out(sample, robust.rate, log_losses)
        yield _Scores("The robust posterior", fit.robust.call, scores)

    sandwich = reported.valid_sandwich(fit)
    if isinstance(sandwich, Missing):
        return
    # At this rate the posterior is about as wide as the sandwich.
    rate = float(f"{np.median((sandwich.sd / sandwich.robust_sd) ** 2):.2g}")
    tempered = fit.quick_refit(np.full(len(fit.rows), rate), size) if rate < _MOST_RATE else None
    if tempered:
        scores = _leave_one_out(tempered, rate, tempered)
        yield _Scores("A tempered posterior", f"gpo.posterior(model, eta={rate:g})", scores)


def _leave_one_out(sample: Sample, rate: float, log_losses: Sample) -> Array:
    """Each row's log density under the posterior without it. That has the weights exp(rate × its
    own loss), and `log_losses` are the same draws with the model's."""
    rows = np.arange(len(sample.factors))
    own, plain = (
        losses_by_unit(replace(x, factors=np.ones(len(rows))), rows) for x in (sample, log_losses)
    )
    scores = []
    for (_, own_losses), (_, losses) in zip(own, plain, strict=True):
        log_weights = special.log_softmax(np.log(sample.weights) + rate * own_losses, axis=1)
        scores.append(special.logsumexp(log_weights - losses, axis=1))
    return np.concatenate(scores)
