"""Nodes that grow to cover each rate that a search tries."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from gposterior._core.diagnostics import Diagnostic
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._nodes.adapt import adapted, on_ladder, prepared
from gposterior._nodes.ladder import Ladder
from gposterior._nodes.nodeset import NodeSet

FURTHEST = 2.0**30
"""No rate beyond this, or below its inverse, is tried."""


class Search:
    def __init__(
        self, model: Evaluator, strategy: Strategy, nodes: NodeSet | int | None,
        rng: np.random.Generator, executor: Executor | None,
    ) -> None:  # fmt: skip
        self.ladder = None
        first = replace(strategy, eta=1.0)
        if model.prior and not isinstance(nodes, NodeSet):
            self.ladder = Ladder(rng, nodes, executor).add(model)
            self.on_nodes, (self._strategy, _) = adapted(self.ladder, [first], online=False)
        else:
            self.on_nodes, (self._strategy, _) = prepared(
                model, [first], nodes, rng, executor, online=False
            )
        self.diagnostics: list[Diagnostic] = []

    def at(self, eta: float) -> Strategy:
        return replace(self._strategy, eta=eta)

    def tempered(self, beta: float) -> Strategy:
        """Exponential weights on the same loss."""
        return replace(BAYES, eta=beta, loss_range=self._strategy.loss_range)

    def cover(
        self, strategies: Iterable[Strategy], *, online: bool = False, share: float = 1
    ) -> None:
        if self.ladder:
            self.ladder.cover(list(strategies), online, share)
            self._refresh()

    def cover_resamples(self, eta: float, seeds: list[int], ess: float) -> None:
        if self.ladder:
            self.ladder.cover_resamples(self.at(eta), seeds, ess)
            self._refresh()

    def _refresh(self) -> None:
        assert self.ladder
        if self.ladder.size != len(self.on_nodes.nodes):
            self.on_nodes = on_ladder(self.ladder)
        else:  # The same nodes, which are now known to cover more.
            self.on_nodes.nodes = self.ladder.nodes()
