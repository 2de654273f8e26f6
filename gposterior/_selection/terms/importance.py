"""Nodes over the union: a class from the survey, and then a point from its approximation.

Their importance weights are exact, so they correct both. Each replicate draws its own nodes, and
the scatter of the replicates gives the errors.
"""

import math
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from gposterior._core import arguments
from gposterior._core.parallel.workers import Parcel
from gposterior._core.progress import report
from gposterior._core.types import Array, Values, join
from gposterior._core.vectors.weights import effective_size
from gposterior._selection.terms.approximation import Approximation
from gposterior._selection.terms.survey import REPLICATES, Survey
from gposterior._selection.terms.tasks import run_tasks

NODES_PER_BUDGET = 8
"""So many nodes follow the classes' probabilities, and at most as many again fill up light ones."""
_WORTH_KNOWING = 1e-4
"""A class with this probability gets up to half the budget, for the sake of its own evidence."""
_FEWEST_IF_LISTED = 128
_NODES_IN_A_TASK = 4000
_ENOUGH_TO_JUDGE = 100
"""Classes with fewer nodes are judged together: by their size, if there are enough of it."""


class UnionNodes(NamedTuple):
    """They are sorted by class."""

    classes: Array
    """For each node, the place of its class in the survey."""
    replicates: Array
    values: Values
    totals: Array
    log_ratios: Array
    """The log of its class's prior density over the density that it was drawn from."""
    log_mass: Array
    """Its mass under the prior on the union. The nodes cover only part of that."""


class ClassFigures(NamedTuple):
    """For each class of the survey. One with no nodes has a log evidence of -inf."""

    are_judged_alone: Array
    log_evidences: Array
    errors: Array
    efficiencies: Array
    """The effective size of its weights, for each node."""


def _allocation(survey: Survey, budget: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The expected and the actual number of nodes, for each replicate and class."""
    shares = softmax(survey.log_masses + survey.log_evidences)
    is_worth_knowing = shares >= min(_WORTH_KNOWING, shares.max())
    least = is_worth_knowing * budget * min(0.5, NODES_PER_BUDGET / is_worth_knowing.sum())
    if survey.is_complete:
        least = np.maximum(least, _FEWEST_IF_LISTED)
    expected = np.maximum(NODES_PER_BUDGET * budget * shares, least) * survey.factors / REPLICATES
    # A whole number needs no rounding at random. The rest are sampled systematically.
    is_certain = expected >= 1
    expected = np.where(is_certain, np.ceil(expected), expected)
    edges = np.cumsum(expected * ~is_certain, axis=1) + rng.random((REPLICATES, 1))
    sampled = np.diff(np.floor(edges), axis=1, prepend=0)
    return expected, (expected * is_certain + sampled).astype(np.int64)


def draw_nodes(
    parcel: Parcel, survey: Survey, budget: int, rng: np.random.Generator, executor: Executor | None
) -> UnionNodes:
    """`parcel` holds the approximation."""
    report("Drawing nodes", 0.0)
    expected, counts = _allocation(survey, budget, rng)
    classes, replicates = np.nonzero(counts.T)
    repeats = counts[replicates, classes]
    classes = np.repeat(classes, repeats)
    replicates = np.repeat(replicates, repeats)

    tasks = []
    for batch in np.array_split(classes, math.ceil(len(classes) / _NODES_IN_A_TASK)):
        places, sizes = np.unique(batch, return_counts=True)
        tasks.append((parcel, survey.masks[places], sizes, arguments.child(rng)))
    draws = run_tasks(executor, Approximation.draw, tasks)

    log_ratios = np.concatenate([x.log_ratios for x in draws])
    share_of_class = survey.factors[replicates, classes] / expected[replicates, classes]
    return UnionNodes(
        classes=classes,
        replicates=replicates.astype(np.int8),
        values=join([x.values for x in draws]),
        totals=np.concatenate([x.totals for x in draws]),
        log_ratios=log_ratios,
        log_mass=log_ratios + survey.log_masses[classes] + np.log(share_of_class / REPLICATES),
    )


def log_sums(log_terms: Array, groups: Array, size: int) -> Array:
    """The log of the sum of the terms in each group, which does not underflow."""
    largest = np.full(size, -np.inf)
    np.maximum.at(largest, groups, log_terms)
    largest[largest == -np.inf] = 0.0
    with np.errstate(divide="ignore"):
        return largest + np.log(np.bincount(groups, np.exp(log_terms - largest[groups]), size))


@np.errstate(divide="ignore", invalid="ignore")
def class_figures(nodes: UnionNodes, survey: Survey, eta: float) -> ClassFigures:
    size = len(survey.masks)
    log_weights = nodes.log_ratios - eta * nodes.totals
    counts = np.bincount(nodes.classes, minlength=size)
    log_totals = log_sums(log_weights, nodes.classes, size)
    log_squares = log_sums(2 * log_weights, nodes.classes, size)
    efficiencies = np.nan_to_num(np.exp(2 * log_totals - log_squares) / counts)

    # Corrections that differ between classes lower their joint figure, which errs on the safe side.
    has_few = counts < _ENOUGH_TO_JUDGE
    corrections = log_weights - survey.log_evidences[nodes.classes]
    sizes = survey.masks.sum(axis=1)
    for judged in (np.ones(size, bool), has_few, *(has_few & (sizes == k) for k in set(sizes))):
        if counts[judged].sum() >= _ENOUGH_TO_JUDGE:
            own = corrections[judged[nodes.classes]]
            efficiencies[judged & has_few] = effective_size(own[own < np.inf]) / len(own)
    return ClassFigures(
        are_judged_alone=~has_few,
        log_evidences=log_totals - np.log(np.maximum(counts, 1)),
        errors=np.sqrt(np.maximum(1 / efficiencies - 1, 0) / counts),
        efficiencies=efficiencies,
    )
