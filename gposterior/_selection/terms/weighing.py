"""The weight of each class: from its importance weights, or from a ladder where those are poor."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.parallel.workers import Parcel
from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._core.vectors.weights import log_sum
from gposterior._methods.strategy import Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.tables import evidence_error
from gposterior._selection.terms import importance
from gposterior._selection.terms.alone import posterior_alone
from gposterior._selection.terms.family import TermFamily
from gposterior._selection.terms.importance import ClassFigures, UnionNodes
from gposterior._selection.terms.job import Job
from gposterior._selection.terms.survey import Survey
from gposterior._selection.terms.tasks import run_tasks

_LEAST_EFFICIENCY = 0.05
"""Below this, a class's weights may have a tail that its nodes have not shown."""
_WORTH_A_LADDER = 1e-3
_MOST_LADDERS = 32
_MOST_POOR_SHARE = 0.05
_LEAST_BUDGET_SHARE = 0.25


class Weighing(NamedTuple):
    """Its arrays are for the classes of the survey."""

    log_totals: Array
    """The prior mass that a class stands for, times its evidence."""
    log_evidences: Array
    evidence_errors: Array
    sampled: dict[int, PosteriorData]
    """The classes that went to a ladder, by their places."""
    log_prior_constant: float
    """By which the logarithms of the nodes' masses are too high."""
    hidden_error: float
    """Of any inclusion, beyond what the scatter of the replicates shows."""
    diagnostics: list[Diagnostic]


def weigh(job: Job, survey: Survey, nodes: UnionNodes) -> Weighing:
    figures = importance.class_figures(nodes, survey, job.eta)
    log_weights = nodes.log_mass - job.eta * nodes.totals
    log_totals = importance.log_sums(log_weights, nodes.classes, len(survey.masks))
    if log_totals.max() == -np.inf:
        raise ValueError("The loss is +inf at every node of every class. Check the model.")
    sampled, poor_share = _ladders_for_poor_fits(job, survey, figures, softmax(log_totals))

    # A ladder's evidence is under the prior as scaled to a mass of 1, and so must the others be.
    constant, constant_error = _log_prior_constant(job, survey, figures, log_totals, sampled)
    log_totals = log_totals - constant
    log_evidences = figures.log_evidences - constant
    evidence_errors = np.hypot(figures.errors, constant_error)
    for place, posterior in sampled.items():
        log_evidences[place] = posterior.log_evidence
        evidence_errors[place] = evidence_error(posterior)
        log_totals[place] = posterior.log_evidence + survey.log_masses[place]

    # Where the approximations were too high, the chains spent their steps in vain.
    log_excess = log_sum(survey.log_masses + survey.log_evidences) - constant - log_sum(log_totals)
    unseen = min(survey.unseen * math.exp(np.clip(log_excess, 0, 50)), 1.0)
    if log_excess > 1:
        poor_share = max(poor_share, unseen)
    diagnostics = []
    if poor_share > _MOST_POOR_SHARE:
        diagnostics.append(diagnostic("poor_approximations", share=poor_share))
    return Weighing(
        log_totals=log_totals,
        log_evidences=log_evidences,
        evidence_errors=evidence_errors,
        sampled=sampled,
        log_prior_constant=constant,
        hidden_error=math.hypot(unseen, poor_share / 2),  # Poor weights may be off by half.
        diagnostics=diagnostics,
    )


def _ladders_for_poor_fits(
    job: Job, survey: Survey, figures: ClassFigures, shares: Array
) -> tuple[dict[int, PosteriorData], float]:
    """The heaviest of those classes by their places, and the share of the rest."""
    # Poor weights are mostly too low, and a few are too high by chance.
    approximate_shares = softmax(survey.log_masses + survey.log_evidences)
    possible_shares = np.maximum(shares * figures.are_judged_alone, approximate_shares)
    is_poor = figures.efficiencies < _LEAST_EFFICIENCY
    poor_shares = possible_shares * is_poor
    heaviest = np.argsort(-poor_shares, kind="stable")[:_MOST_LADDERS]
    places = heaviest[poor_shares[heaviest] >= _WORTH_A_LADDER].tolist()
    if shares[is_poor].sum() - shares[places].sum() > _MOST_POOR_SHARE:
        # The result is in doubt with or without the light ones, so they are not worth waiting for.
        places = [k for k in places if poor_shares[k] > _MOST_POOR_SHARE]

    report("Sampling the classes that are far from normal", 0.0)
    family = job.family
    parcel = Parcel(family)
    budgets = np.ceil(job.budget * np.clip(poor_shares, _LEAST_BUDGET_SHARE, 1)).astype(int)
    tasks = [(parcel, survey.masks[k], job.strategy, budgets[k], job.seed) for k in places]
    posteriors = run_tasks(job.executor, _without_model, tasks)
    sampled = {
        place: replace(posterior, model=Evaluator.of(family.source(survey.masks[place])))
        for place, posterior in zip(places, posteriors, strict=True)
    }
    is_poor[places] = False
    return sampled, float(shares[is_poor].sum())


def _without_model(
    family: TermFamily, mask: Array, strategy: Strategy, budget: int, seed: int
) -> PosteriorData:
    """A worker need not send the model back."""
    return replace(posterior_alone(family, mask, strategy, budget, seed), model=None)


def _log_prior_constant(
    job: Job,
    survey: Survey,
    figures: ClassFigures,
    log_totals: Array,
    sampled: dict[int, PosteriorData],
) -> tuple[float, float]:
    """The log of the integral of the prior density, which all the classes share, and its error."""
    others = [k for k in np.argsort(-log_totals)[: 1 + len(sampled)] if k not in sampled]
    if job.family.model.prior.has_exact_draws() or not others:
        return 0.0, 0.0
    place = others[0]
    alone = posterior_alone(job.family, survey.masks[place], job.strategy, job.budget, job.seed)
    constant = figures.log_evidences[place] - alone.log_evidence
    return constant, math.hypot(figures.errors[place], evidence_error(alone))
