"""A posterior's quantile residuals, from its model or from a trace's simulated outcomes."""

from typing import Any

import numpy as np

from gposterior._core.tails import Tails
from gposterior._core.types import Array, take
from gposterior._core.vectors.weights import resample
from gposterior._fits.fit import Missing
from gposterior._fits.residuals import Residuals, ScoresByDraw
from gposterior._models.evaluator import Evaluator
from gposterior._models.regression import HasDistributions, RowDistributions, columns_of
from gposterior._models.trace import TraceLosses
from gposterior._posteriors.record import PosteriorData

_CELLS = 100_000
_DRAWS = (20, 200)
_FEWEST_SIMULATIONS = 100


def residuals_of(data: PosteriorData, model: Evaluator) -> Residuals | Missing:
    rng = np.random.default_rng(0)  # The same fit always has the same residuals.
    source = model.source
    if isinstance(source, TraceLosses):
        return _of_trace(source, model, rng)
    if not isinstance(source, HasDistributions):
        return Missing("Residuals need a PyMC or Bambi model.")
    if model.rows.weights is not None:
        return Missing("Rows with weights have no residuals.")
    try:
        distributions = source.distributions()
        if distributions.categories is not None:
            return Missing("An outcome that is a category has no residuals.")
        return _of_model(distributions, data, model, rng)
    except ValueError:
        return Missing("Residuals need one observed number in each row.")


def _of_model(
    distributions: RowDistributions, data: PosteriorData, model: Evaluator, rng: np.random.Generator
) -> Residuals:
    """Scores are averaged over draws, since the mean of the parameters may fit no row well."""
    size = int(np.clip(_CELLS // model.rounds, *_DRAWS))
    values = take(data.nodes.values, resample(data.weights, size, 0.5))
    tails, fitted = distributions.tails(values, rng)
    scores = tails.scores(rng.random((model.rounds, 1)))
    return Residuals(
        outcome=distributions.name,
        family=distributions.family,
        observed=distributions.observed(),
        fitted=fitted,
        is_discrete=distributions.is_integer,
        randomised=scores.mean(axis=1),
        expected=tails.mean_scores().mean(axis=1),
        trials=distributions.trials(values),
        is_censored=_censored_rows(distributions, tails),
        by_draw=ScoresByDraw(values=values, scores=scores) if scores.shape[1] > 1 else None,
        **_columns(model),
    )


def _censored_rows(distributions: RowDistributions, tails: Tails) -> Array | None:
    """Nothing can lie beyond such a row."""
    if distributions.family != "Censored":
        return None
    return np.all((tails.below == 0) | (tails.above == 0), axis=1)


def _of_trace(
    source: TraceLosses, model: Evaluator, rng: np.random.Generator
) -> Residuals | Missing:
    name = source.outcome_name()
    simulated = source.simulated_outcomes()
    if name is None or simulated is None or len(simulated) < _FEWEST_SIMULATIONS:
        return Missing("Residuals need the trace's observed_data and posterior_predictive.")
    observed = source.observed()[name].astype(float)
    tails = Tails.of_ranks(observed, simulated.T)
    return Residuals(
        outcome=name,
        family="",
        observed=observed,
        fitted=simulated.mean(axis=0),
        is_discrete=bool(np.all(simulated[0] % 1 == 0)),
        randomised=tails.scores(rng.random(model.rounds)),
        expected=tails.mean_scores(),
        **_columns(model),
    )


def _columns(model: Evaluator) -> dict[str, Any]:
    predictors, others, factors = columns_of(model)
    return {"predictors": predictors, "other_columns": others, "factors": factors}
