"""The approximate posterior over a family's classes: from a list of them all, or from a walk.

A walk goes in stages, each twice as long as the last. The classes that were fitted before a stage
are weighed against each other exactly. The chains then only tell how much weight those hold
together, and stand in for the rest by their visits. So the error vanishes as the list grows.
"""

import math
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from gposterior._core.arguments import MAX_CLASSES
from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.parallel.workers import Parcel
from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._core.vectors.weights import log_sum
from gposterior._selection.terms import chains
from gposterior._selection.terms.anchoring import Anchored, eliminate
from gposterior._selection.terms.approximation import Approximation
from gposterior._selection.terms.space import in_order
from gposterior._selection.terms.tasks import run_tasks
from gposterior._smc.settings import SETTINGS

REPLICATES = 32
"""Independent chains, and sets of nodes. So many give an error that is itself right to 13%."""
_CLASSES_IN_A_TASK = 64
_TASKS_ON_WORKERS = 8
_TASKS_HERE = 2
_RANDOM_STARTS = 7
_FIRST_STEPS = 50
"""Or one for each term, if that is more."""
_FEWEST_STAGES = 4
_USUAL_STAGES = 6
"""The most at the default budget. Each doubling of the budget allows one more."""
_WANTED_ERROR = 0.3
"""Of an inclusion, over the root of the budget. The nodes add about as much again."""
_MANY_FITS = 4
_COSTLY_ERROR = 1.0
"""Once so many classes for each unit of the budget have been fitted, this error will do."""
_EXCURSION = 10
"""About so many steps are spent among rare classes, once a chain has found them."""
_BURN_IN = 0.1
_UNLISTED_SHARE = 1e-4
"""Of the known classes' weight. The lightest are many, and are left to the chains."""
_BEHIND = 10.0
"""A chain whose scores trail the best chain's by this, and by two sds, is in a minor mode."""
_FEWEST_INDEPENDENT = 4
"""A chain is stuck if its path is worth fewer draws of some term."""
_LEAST_VARIANCE = 0.04
"""Of a term's presence. With less, a lone chain's excursion would look the same."""
_HARMLESS_SHARE = 0.02
"""If no more weight than this rests on the chains' visits, it does not matter how they mix."""
_MOST_ERROR = 0.04


class Survey(NamedTuple):
    """All have the classes last, but for `masks`."""

    masks: Array
    log_evidences: Array
    """Approximate."""
    log_masses: Array
    """The prior mass that each class stands for, with that of classes that a walk missed."""
    factors: Array
    """For each replicate, its own estimate of that mass over the average."""
    is_complete: bool
    unseen: float
    """The weight that the chains may never have come upon."""
    failures: int
    """The classes in which no finite density was found."""
    diagnostics: list[Diagnostic]


def survey(
    anchored: Anchored,
    parcel: Parcel,
    log_prior: Array,
    budget: int,
    rng: np.random.Generator,
    executor: Executor | None,
) -> Survey:
    """`parcel` holds the approximation. `log_prior` is that of a class of each size."""
    space = anchored.approximation.family.space
    if space.size > MAX_CLASSES:
        return _walk(anchored, parcel, log_prior, budget, rng, executor)
    report("Listing the classes")
    masks = space.listing
    parts = np.array_split(masks, math.ceil(len(masks) / _CLASSES_IN_A_TASK))
    tasks = [(parcel, part) for part in parts]
    log_evidences = np.concatenate(run_tasks(executor, Approximation.log_evidences, tasks))
    return Survey(
        masks=masks,
        log_evidences=log_evidences,
        log_masses=log_prior[masks.sum(axis=1)],
        factors=np.ones((REPLICATES, len(masks))),
        is_complete=True,
        unseen=0.0,
        failures=int(np.sum(log_evidences == -np.inf)),
        diagnostics=[],
    )


class _Stage(NamedTuple):
    masks: Array
    log_evidences: Array
    shares: Array
    """Chains by classes."""
    log_total: float
    """Of the prior times the approximate evidence, over the whole family."""
    unlisted: float
    """The share that rests on visits."""

    def inclusion_by_chain(self) -> Array:
        return self.shares @ sparse.csr_array(self.masks)


def _walk(
    anchored: Anchored,
    parcel: Parcel,
    log_prior: Array,
    budget: int,
    rng: np.random.Generator,
    executor: Executor | None,
) -> Survey:
    approximation = anchored.approximation
    family = approximation.family
    terms = family.space.terms
    masks = _starts(anchored, log_prior, rng)
    start_evidences = approximation.log_evidences(masks).tolist()
    known: chains.Known = dict(zip(chains.packed(masks).tolist(), start_evidences, strict=True))
    inclusion = masks.mean(axis=0)
    most_stages = max(_USUAL_STAGES + round(math.log2(budget / SETTINGS.budget)), _FEWEST_STAGES)
    for number in range(most_stages):
        report(f"Walking among the classes, {len(known):,} so far", number / most_stages)
        steps = max(_FIRST_STEPS, terms) * 2**number
        listed = _heavy_classes(known, log_prior)
        tuning = chains.tuned(approximation, log_prior, inclusion)
        keys, scores = _run_chains(parcel, known, tuning, masks, steps, rng, executor)
        keys = keys[int(_BURN_IN * steps) :]
        stage = _stage(keys, listed, known, log_prior)

        by_chain = stage.inclusion_by_chain()
        inclusion = by_chain.mean(axis=0)
        errors = by_chain.std(axis=0, ddof=1) / math.sqrt(REPLICATES)
        leaders = _leaders(scores[steps // 2 :])
        masks = chains.unpacked(keys[-1, leaders], terms)
        is_stuck = _is_stuck(chains.unpacked(keys, terms)) & (stage.unlisted > _HARMLESS_SHARE)
        wanted = _COSTLY_ERROR if len(known) > _MANY_FITS * budget else _WANTED_ERROR
        is_precise = errors.max() < wanted / math.sqrt(budget)
        have_settled = (leaders == np.arange(REPLICATES)).all() and not is_stuck.any()
        if number + 1 >= _FEWEST_STAGES and is_precise and have_settled:
            break

    diagnostics = []
    if is_stuck.any() or errors.max() > _MOST_ERROR:
        worst = int(np.argmax(errors + is_stuck))
        diagnostics.append(diagnostic("unmixed_search", name=family.names[worst], steps=steps))
    shares = stage.shares.mean(axis=0)
    return Survey(
        masks=stage.masks,
        log_evidences=stage.log_evidences,
        log_masses=np.log(shares) + stage.log_total - stage.log_evidences,
        factors=stage.shares / shares,
        is_complete=False,
        unseen=_EXCURSION / keys.size,
        failures=sum(x == -math.inf for x in known.values()),
        diagnostics=diagnostics,
    )


def _starts(anchored: Anchored, log_prior: Array, rng: np.random.Generator) -> Array:
    """The best class so far, and the best that lie within random halves of the terms."""
    approximation = anchored.approximation
    space = approximation.family.space
    halves = space.with_parts(rng.random((_RANDOM_STARTS, space.terms)) < 0.5)
    starts = np.array(
        [anchored.best.mask, *(eliminate(approximation, x, log_prior) for x in halves)]
    )
    starts[approximation.log_evidences(starts) == -np.inf] = anchored.best.mask
    return starts[np.arange(REPLICATES) % len(starts)]


def _run_chains(
    parcel: Parcel,
    known: chains.Known,
    tuning: chains.Tuning,
    masks: Array,
    steps: int,
    rng: np.random.Generator,
    executor: Executor | None,
) -> tuple[Array, Array]:
    """The keys and the scores of their paths. The classes that they fit are added to `known`."""
    seeds = rng.integers(2**63, size=REPLICATES)
    groups = np.split(np.arange(REPLICATES), _TASKS_ON_WORKERS if executor else _TASKS_HERE)
    shared = Parcel(known if executor is None else dict(known))
    tasks = [(parcel, shared, tuning, masks[x], seeds[x].tolist(), steps) for x in groups]
    paths = run_tasks(executor, chains.advance, tasks)
    for path in paths:
        known.update(path.fitted)
    return np.hstack([x.keys for x in paths]), np.hstack([x.scores for x in paths])


def _heavy_classes(known: chains.Known, log_prior: Array) -> Array:
    """Their keys, sorted, so that it does not matter in which order they became known."""
    ordered = sorted(known)
    keys = np.array(ordered, f"V{len(ordered[0])}")
    sizes = chains.unpacked(keys, len(log_prior) - 1).sum(axis=1)
    shares = softmax(log_prior[sizes] + [known[key] for key in ordered])
    lightest_first = np.argsort(shares, kind="stable")
    is_heavy = np.cumsum(shares[lightest_first]) > _UNLISTED_SHARE
    return keys[np.sort(lightest_first[is_heavy])]


def _stage(visits: Array, listed: Array, known: chains.Known, log_prior: Array) -> _Stage:
    """`visits` are steps by chains."""
    keys, places = np.unique(np.concatenate([listed, visits.ravel()]), return_inverse=True)
    is_listed = np.zeros(len(keys), bool)
    is_listed[places[: len(listed)]] = True
    by_chain = places[len(listed) :].reshape(visits.shape).T
    shares = np.array([np.bincount(x, minlength=len(keys)) for x in by_chain]) / len(visits)

    masks = chains.unpacked(keys, len(log_prior) - 1)
    log_evidences = np.array([known[key] for key in keys.tolist()])
    scores = log_evidences + log_prior[masks.sum(axis=1)]
    listed_shares = shares[:, is_listed].sum(axis=1)
    shares[:, is_listed] = np.outer(listed_shares, softmax(scores[is_listed]))
    # If the chains never met a listed class, the total is only a scale that later cancels.
    log_total = log_sum(scores[is_listed]) - math.log(listed_shares.mean() or 1.0)

    order = in_order(masks)
    order = order[shares.any(axis=0)[order]]
    return _Stage(
        masks=masks[order],
        log_evidences=log_evidences[order],
        shares=shares[:, order],
        log_total=log_total,
        unlisted=1 - listed_shares.mean(),
    )


def _leaders(scores: Array) -> Array:
    """For each chain, the one from whose end it goes on: itself, unless it is far behind."""
    means = scores.mean(axis=0)
    is_behind = means < means.max() - _BEHIND - 2 * np.median(scores.std(axis=0))
    leaders = np.arange(len(means))
    leaders[is_behind] = np.resize(leaders[~is_behind], is_behind.sum())
    return leaders


def _is_stuck(masks: Array) -> Array:
    """For each term, from the steps by chains by terms. It is R-hat's comparison of variances."""
    by_chain = masks.mean(axis=0)
    inclusion = by_chain.mean(axis=0)
    variance = inclusion * (1 - inclusion)
    return (variance > _LEAST_VARIANCE) & (by_chain.var(axis=0) * _FEWEST_INDEPENDENT > variance)
