"""Bayes's rule over any number of classes, by importance sampling from their approximations."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from gposterior._core.arguments import MAX_CLASSES
from gposterior._core.lazy import Lazy
from gposterior._core.parallel.workers import Parcel
from gposterior._core.types import Array, take
from gposterior._core.vectors.weights import log_sum, normalised
from gposterior._models.variables import layout_of
from gposterior._nodes.nodeset import NodeSet, Provenance
from gposterior._nodes.probes import prior_probe
from gposterior._nodes.undefined import note_on_undefined
from gposterior._posteriors import notes
from gposterior._posteriors.record import PosteriorData
from gposterior._selection import errors
from gposterior._selection.terms import importance
from gposterior._selection.terms.alone import posterior_alone
from gposterior._selection.terms.by_ladders import path_by_ladders
from gposterior._selection.terms.importance import UnionNodes
from gposterior._selection.terms.job import Job
from gposterior._selection.terms.record import TermSelectionData
from gposterior._selection.terms.survey import REPLICATES, Survey
from gposterior._selection.terms.weighing import Weighing, weigh

_TOO_MANY_FOR_A_PATH = f"it takes a ladder for each class, and there are over {MAX_CLASSES:,}."


def select_by_importance(
    job: Job, parcel: Parcel, survey: Survey, rng: np.random.Generator
) -> TermSelectionData:
    """`parcel` holds the approximation."""
    nodes = importance.draw_nodes(parcel, survey, job.budget, rng, job.executor)
    weighing = weigh(job, survey, nodes)
    nodes = nodes._replace(log_mass=nodes.log_mass - weighing.log_prior_constant)
    log_weights = nodes.log_mass - job.eta * nodes.totals - log_sum(weighing.log_totals)
    in_pool = np.isfinite(log_weights) & ~np.isin(nodes.classes, list(weighing.sampled))
    pool = _pool(job, nodes, in_pool) if in_pool.any() else None

    is_visited = survey.is_complete | (weighing.log_totals > -np.inf)
    new_places = np.cumsum(is_visited) - 1
    masks = survey.masks[is_visited]
    log_shares = normalised(weighing.log_totals)[is_visited]
    shares = np.exp(log_shares)
    by_replicate = _by_replicate(survey, weighing, nodes, log_weights)[:, is_visited]
    has_ladder = np.isin(np.arange(len(is_visited)), list(weighing.sampled))
    ladder_errors = np.where(has_ladder, weighing.evidence_errors, 0)[is_visited]
    inclusion_errors = errors.inclusion_errors(masks, shares, by_replicate, ladder_errors)

    prior_diagnostics = job.family.model.prior.diagnostics()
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
        log_shares=log_shares,
        share_errors=errors.share_errors(shares, by_replicate, ladder_errors),
        log_evidences=weighing.log_evidences[is_visited],
        log_evidence_errors=weighing.evidence_errors[is_visited],
        inclusion_errors=np.hypot(inclusion_errors, weighing.hidden_error),
        has_evidence=True,
        sampled={int(new_places[place]): x for place, x in weighing.sampled.items()},
        pool=pool,
        pool_classes=new_places[nodes.classes[in_pool]],
        refitted={},
        refit=partial(posterior_alone, job.family, **settings, progressbar=job.progressbar),
        budget=job.budget,
        seed=job.seed,
        path=None if why_no_path else Lazy(partial(play, progressbar=job.progressbar)),
        no_rounds=why_no_path,
        diagnostics=[*survey.diagnostics, *weighing.diagnostics, *prior_diagnostics],
        notes=[*notes.on_rate(job.strategy), *(pool.notes if pool else ())],
    )


def _by_replicate(
    survey: Survey, weighing: Weighing, nodes: UnionNodes, log_weights: Array
) -> Array:
    """The weight that each replicate gives each class. They sum to one."""
    weights = np.zeros(survey.factors.shape)
    has_no_ladder = ~np.isin(nodes.classes, list(weighing.sampled))
    cells = (nodes.replicates[has_no_ladder], nodes.classes[has_no_ladder])
    np.add.at(weights, cells, np.exp(log_weights[has_no_ladder]))
    shares = softmax(weighing.log_totals)
    for place in weighing.sampled:
        weights[:, place] = shares[place] * survey.factors[:, place] / REPLICATES
    return weights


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
