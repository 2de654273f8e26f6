"""Probes far ahead in an endless family, for a good class after a long series of poor ones.

A later class of a nested family keeps the gain of an earlier one, and pays a little evidence for
each parameter that it adds in vain. So one class, credited with that payment for those that were
skipped before it, tells whether any of them could hold weight.
"""

import math
from dataclasses import replace

import numpy as np

from gposterior._core import arguments
from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._core.vectors.weights import log_sum
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.variables import listed_nodes
from gposterior._nodes.adapt import on_ladder
from gposterior._nodes.ladder import Ladder
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.union import experts
from gposterior._selection.family import Family

_FACTORS = (1.5, 2.5, 4)
"""The probes, as multiples of the class at which the search stopped."""
_MOST_CREDIT = 1.0
"""In nats for each class that is skipped."""
_CREDITED_SHARE = 0.75
"""Of the evidence that each class lost lately. With more, chance alone would pass for a gain."""
_BUDGET = 100
"""A probe needs its log evidence only to within a nat."""


class Lookahead:
    """It keeps what the probes have shown, since a search may ask again after filling in."""

    def __init__(self, family: Family, rng: np.random.Generator) -> None:
        self.family = family
        self.rng = rng
        self._probes: dict[int, NodeLosses | None] = {}

    def promising_class(
        self, union: NodeLosses, tempered: Strategy, stop: int, least_share: float
    ) -> int | None:
        """The first probe past class `stop` up to which the family should be filled in, if any.

        Classes are compared by their evidence under `tempered`, which is Bayes's rule at a rate.
        """
        family = self.family
        log_evidences = np.array([_log_evidence(x, tempered) for x in union.classes])
        log_weights = [family.log_weight(m) for m in range(1, len(log_evidences) + 1)]
        threshold = log_sum(log_evidences + log_weights) + math.log(least_share)
        credit = _credit(log_evidences)
        previous = len(log_evidences)
        for factor in _FACTORS:
            m = family.furthest(previous, math.ceil(factor * stop))
            if m == previous:
                continue
            probe = self._probe(m, tempered)
            if probe is None:
                continue
            # The gain is put down to the first class that was skipped, where it would count most.
            log_evidence = _log_evidence(probe, tempered) + credit * (m - previous - 1)
            if log_evidence + family.log_weight(previous + 1) > threshold:
                return m
            previous = m
        return None

    def _probe(self, m: int, tempered: Strategy) -> NodeLosses | None:
        if m not in self._probes:
            report(f"Looking ahead to class {m}")
            try:
                self._probes[m] = self._on_nodes(self.family.ahead[m], tempered)
            except (ValueError, TypeError) as error:  # The user did not ask for this class.
                self.family.note_failure(m, error)
                self._probes[m] = None
        return self._probes[m]

    def _on_nodes(self, model: Evaluator, tempered: Strategy) -> NodeLosses:
        if model.prior:
            ladder = Ladder(arguments.child(self.rng), _BUDGET).add(model)
            del ladder.replicates[1:]  # The others would only give an error.
            ladder.cover([tempered])
            (on_nodes,) = on_ladder(ladder).classes
        else:
            on_nodes = NodeLosses(model, experts(listed_nodes(model)[1]))
        on_nodes.totals_of(tempered.loss)
        return on_nodes


def tempered_like(strategy: Strategy, inverse_temperature: float) -> Strategy:
    """Bayes's rule on the strategy's loss, at the rate at which their weights are most alike."""
    return replace(
        BAYES,
        eta=float(inverse_temperature),
        loss_range=strategy.loss_range,
        robustness=strategy.robustness,
        matched_rate=strategy.matched_rate,
    )


def _log_evidence(on_nodes: NodeLosses, tempered: Strategy) -> float:
    assert isinstance(tempered.eta, float)
    return log_sum(on_nodes.nodes.log_mass - tempered.eta * on_nodes.totals_of(tempered.loss))


def _credit(log_evidences: Array) -> float:
    """Where classes cost little evidence, as with few rows, a full credit would flag them all."""
    best = int(log_evidences.argmax())
    later = len(log_evidences) - 1 - best
    loss_per_class = (log_evidences[best] - log_evidences[-1]) / max(later, 1)
    return min(_CREDITED_SHARE * loss_per_class, _MOST_CREDIT)
