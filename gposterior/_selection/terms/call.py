"""`select` on a family of terms: which way to take, and the steps that come before the nodes."""

from dataclasses import replace
from typing import Any

import numpy as np

from gposterior._core import arguments
from gposterior._core.diagnostics import diagnostic
from gposterior._core.loss import RAW
from gposterior._core.parallel.workers import Parcel
from gposterior._core.process import one_blas_thread
from gposterior._core.progress import report
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._nodes import robust
from gposterior._nodes.adapt import require_playable
from gposterior._nodes.ladder import Ladder
from gposterior._selection.terms.alone import centring_for, posterior_alone
from gposterior._selection.terms.anchoring import Anchored, anchor
from gposterior._selection.terms.approximation import flagged_gradient, unanchored
from gposterior._selection.terms.by_importance import select_by_importance
from gposterior._selection.terms.by_ladders import require_listable, select_by_ladders
from gposterior._selection.terms.family import TermFamily
from gposterior._selection.terms.importance import NODES_PER_BUDGET
from gposterior._selection.terms.job import Job
from gposterior._selection.terms.record import TermSelectionData, is_plain_bayes
from gposterior._selection.terms.sensitivity import note_on_priors
from gposterior._selection.terms.survey import survey
from gposterior._smc.proposals.centring import Centring

_FEW_CLASSES = 128
"""So many go to the ladder unasked, at a few seconds each, if their approximations are in doubt."""
_FEWER_TERMS = "Name fewer terms, or use nested."
_SEVERAL_MODES = "The best class's posterior has several modes"
_NO_DENSITY = "No finite density was found in some classes"


@one_blas_thread()
def select_terms(
    family: TermFamily,
    strategy: Strategy,
    class_prior: Any,
    ladder: Ladder,
    rng: np.random.Generator,
    progressbar: bool,
) -> TermSelectionData:
    """The ladder has the budget and the executor, and no classes yet."""
    job = Job(
        family=family,
        log_prior=family.space.log_prior_by_size(class_prior),
        strategy=strategy,
        budget=ladder.settings.budget,
        seed=int(rng.integers(2**62)),
        executor=ladder.executor,
        progressbar=progressbar,
    )
    require_playable(family.model.full, strategy)
    data = _by_importance(job, rng) if _can_be_approximated(job) else None
    if data is None:
        data = select_by_ladders(family, job.log_prior, strategy, ladder, rng, progressbar)
    return replace(data, notes=[*data.notes, *note_on_priors(family, data)])


def _can_be_approximated(job: Job) -> bool:
    """If not, the family is refused unless it is small enough for the ladder."""
    family = job.family
    if not is_plain_bayes(job.strategy):
        require_listable(
            family,
            f"{job.strategy.name} with these settings needs more than each class's last posterior",
            f"{_FEWER_TERMS} bayes has no limit, at a constant rate and with no loss_range.",
        )
        return False
    arguments.node_count(
        2 * NODES_PER_BUDGET * job.budget, family.model.full.dimensions, "The union"
    )
    report("Compiling")
    if family.model.prior.discrete.any():
        reason = "The model has a discrete parameter"
    elif not all(flagged_gradient(family, loss, 1.0) for loss in {RAW, job.strategy.loss}):
        reason = "The model's gradient could not be compiled"
    else:
        return True
    require_listable(family, reason, _FEWER_TERMS)
    return False


def _by_importance(job: Job, rng: np.random.Generator) -> TermSelectionData | None:
    """None if the approximations are in doubt, and the classes are few."""
    family = job.family
    job = replace(job, strategy=robust.vetted([family.model.full], job.strategy))
    centring = centring_for(family, job.strategy, rng)
    if job.strategy.robustness:
        job, anchored = _with_robust_rate(job, centring, rng)
    else:
        anchored = anchor(unanchored(family, RAW, job.eta, centring), job.log_prior, rng)
    if anchored is None:
        # If the fault is in the data or the model, the ladder's error names it.
        posterior_alone(family, np.zeros(family.space.terms, bool), BAYES, job.budget, job.seed)
        require_listable(family, _NO_DENSITY, _FEWER_TERMS)
        return None

    parcel = Parcel(anchored.approximation)
    classes = survey(anchored, parcel, job.log_prior, job.budget, rng, job.executor)
    if anchored.has_other_modes or classes.failures:
        if family.space.size <= _FEW_CLASSES:
            return None
        reason = _SEVERAL_MODES if anchored.has_other_modes else _NO_DENSITY
        classes.diagnostics.append(diagnostic("no_approximation", fault=reason))
    return select_by_importance(job, parcel, classes, rng)


def _with_robust_rate(
    job: Job, centring: Centring, rng: np.random.Generator
) -> tuple[Job, Anchored | None]:
    """All the classes take the rate of the best. Bayes's best class is the first guess at that."""
    family = job.family
    asked = job.strategy
    anchored = anchor(unanchored(family, RAW, 1.0, centring), job.log_prior, rng)
    for _ in range(2):
        if anchored is None:
            break
        guess = anchored.best.mask
        resolved = posterior_alone(family, guess, asked, job.budget, job.seed).strategy
        job = replace(job, strategy=resolved)
        anchored = anchor(unanchored(family, asked.loss, job.eta, centring), job.log_prior, rng)
        if asked.eta or (anchored and np.array_equal(anchored.best.mask, guess)):
            break
    return job, anchored
