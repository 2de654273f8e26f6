"""Bayes's rule over any number of classes, by importance sampling from their approximations."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from gposterior._core.arguments import MAX_CLASSES
from gposterior._core.diagnostics import diagnostic
from gposterior._core.lazy import Lazy
from gposterior._core.parallel.workers import Parcel
from gposterior._core.progress import report
from gposterior._core.types import Array, take
from gposterior._core.vectors.weights import log_sum, normalised
from gposterior._methods.strategy import Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.variables import layout_of
from gposterior._nodes.nodeset import NodeSet, Provenance
from gposterior._nodes.probes import prior_probe
from gposterior._nodes.undefined import note_on_undefined
from gposterior._posteriors import notes
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.tables import evidence_error
from gposterior._selection import errors
from gposterior._selection.terms import importance
from gposterior._selection.terms.alone import posterior_alone
from gposterior._selection.terms.by_ladders import path_by_ladders
from gposterior._selection.terms.family import TermFamily
from gposterior._selection.terms.importance import ClassFigures, UnionNodes
from gposterior._selection.terms.record import TermSelectionData
from gposterior._selection.terms.survey import REPLICATES, Survey
from gposterior._selection.terms.tasks import run_tasks

_LEAST_EFFICIENCY = 0.05
"""Below this, a class's weights may have a tail that its nodes have not shown."""
_WORTH_A_LADDER = 1e-3
_MOST_LADDERS = 32
_MOST_POOR_SHARE = 0.05
_LEAST_BUDGET_SHARE = 0.25
_TOO_MANY_FOR_A_PATH = f"it takes a ladder for each class, and there are over {MAX_CLASSES:,}."


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    family: TermFamily
    log_prior: Array
    """Of a class of each size."""
    strategy: Strategy
    budget: int
    seed: int
    """For the classes that are sampled alone."""
    executor: Executor | None
    progressbar: bool

    @property
    def eta(self) -> float:
        return self.strategy.eta if isinstance(self.strategy.eta, float) else 1.0


def select_by_importance(
    job: Job, parcel: Parcel, survey: Survey, rng: np.random.Generator
) -> TermSelectionData:
    """`parcel` holds the approximation."""
    size = len(survey.masks)
    nodes = importance.draw_nodes(parcel, survey, job.budget, rng, job.executor)
    figures = importance.class_figures(nodes, survey, job.eta)
    log_weights = nodes.log_mass - job.eta * nodes.totals
    log_totals = importance.log_sums(log_weights, nodes.classes, size)
    if log_totals.max() == -np.inf:
        raise ValueError("The loss is +inf at every node of every class. Check the model.")
    sampled, poor_share = _ladders_for_poor_fits(job, survey, figures, softmax(log_totals))

    # A ladder's evidence is under the prior as scaled to a mass of 1, and so must the others be.
    offset, offset_error = _log_prior_constant(job, survey, figures, log_totals, sampled)
    nodes = nodes._replace(log_mass=nodes.log_mass - offset)
    log_totals = log_totals - offset
    log_evidences = figures.log_evidences - offset
    evidence_errors = np.hypot(figures.errors, offset_error)
    ladder_errors = np.zeros(size)
    for place, posterior in sampled.items():
        log_evidences[place] = posterior.log_evidence
        evidence_errors[place] = ladder_errors[place] = evidence_error(posterior)
        log_totals[place] = posterior.log_evidence + survey.log_masses[place]

    log_shares = normalised(log_totals)
    shares = np.exp(log_shares)
    in_pool = np.isfinite(log_weights) & ~np.isin(nodes.classes, list(sampled))
    by_replicate = np.zeros((REPLICATES, size))
    weights = np.exp(log_weights[in_pool] - offset - log_sum(log_totals))
    np.add.at(by_replicate, (nodes.replicates[in_pool], nodes.classes[in_pool]), weights)
    for place in sampled:
        by_replicate[:, place] = shares[place] * survey.factors[:, place] / REPLICATES
    inclusion_errors = errors.inclusion_errors(survey.masks, shares, by_replicate, ladder_errors)

    # Where the approximations were too high, the chains spent their steps in vain.
    log_excess = log_sum(survey.log_masses + survey.log_evidences) - offset - log_sum(log_totals)
    unseen = min(survey.unseen * math.exp(np.clip(log_excess, 0, 50)), 1.0)
    if log_excess > 1:
        poor_share = max(poor_share, unseen)
    # The weights of poor fits may be off by half, which their scatter does not show.
    hidden_error = math.hypot(unseen, poor_share / 2)
    diagnostics = [*survey.diagnostics, *job.family.model.prior.diagnostics()]
    if poor_share > _MOST_POOR_SHARE:
        diagnostics.append(diagnostic("poor_approximations", share=poor_share))

    is_visited = survey.is_complete | (log_totals > -np.inf)
    new_places = np.cumsum(is_visited) - 1
    masks = survey.masks[is_visited]
    pool = _pool(job, nodes, in_pool) if in_pool.any() else None
    why_no_path = job.family.model.full.rows.why_unordered
    if not survey.is_complete:
        why_no_path = _TOO_MANY_FOR_A_PATH
    settings: dict[str, Any] = {"strategy": job.strategy, "budget": job.budget, "seed": job.seed}
    play = partial(path_by_ladders, job.family, job.log_prior, **settings)
    return TermSelectionData(
        strategy=job.strategy,
        terms=job.family.names,
        entries=job.family.entries,
        is_nested=job.family.is_nested,
        class_count=job.family.space.size,
        masks=masks,
        log_prior=job.log_prior[masks.sum(axis=1)],
        log_shares=log_shares[is_visited],
        share_errors=errors.share_errors(shares, by_replicate, ladder_errors)[is_visited],
        log_evidences=log_evidences[is_visited],
        log_evidence_errors=evidence_errors[is_visited],
        inclusion_errors=np.hypot(inclusion_errors, hidden_error),
        has_evidence=True,
        sampled={int(new_places[place]): x for place, x in sampled.items()},
        pool=pool,
        pool_classes=new_places[nodes.classes[in_pool]],
        refitted={},
        refit=partial(posterior_alone, job.family, **settings, progressbar=job.progressbar),
        budget=job.budget,
        seed=job.seed,
        path=None if why_no_path else Lazy(partial(play, progressbar=job.progressbar)),
        no_rounds=why_no_path,
        diagnostics=diagnostics,
        notes=[*notes.on_rate(job.strategy), *(pool.notes if pool else ())],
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


def _pool(job: Job, nodes: UnionNodes, chosen: Array) -> PosteriorData:
    """Pinned zeros make the nodes of every class values of the full model."""
    model = job.family.model.full
    provenance = Provenance(
        kind="adapted",
        replicates=nodes.replicates[chosen],
        prior=prior_probe(job.family.model.prior),
    )
    node_set = NodeSet(take(nodes.values, chosen), nodes.log_mass[chosen], provenance)
    totals = nodes.totals[chosen]
    log_weights = node_set.log_mass - job.eta * totals
    return PosteriorData(
        nodes=node_set,
        strategy=job.strategy,
        rounds=model.rounds,
        log_weights=normalised(log_weights),
        totals=totals,
        eta=job.eta,
        log_evidence=log_sum(log_weights),
        inverse_temperature=job.eta,
        finite=False,
        experts=None,
        has_values=True,
        layout=layout_of(model),
        diagnostics=[],
        notes=note_on_undefined(model, node_set, totals, softmax(log_weights)),
        model=model,
    )
