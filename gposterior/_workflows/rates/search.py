"""Nodes that grow to cover each rate that a search tries."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from gposterior._methods.strategy import BAYES, Strategy
from gposterior._nodes.arena import Arena, adapted, prepared
from gposterior._nodes.ladder.ladder import Ladder
from gposterior._nodes.nodes import Nodes
from gposterior._problems.source import Source

FURTHEST = 2.0**30
"""No rate beyond this, or below its inverse, is tried."""


class Search:
    def __init__(
        self, source: Source, strategy: Strategy, nodes: Nodes | int | None,
        rng: np.random.Generator, executor: Executor | None,
    ) -> None:  # fmt: skip
        self.ladder = None
        first = replace(strategy, eta=1.0)
        if source.space and not isinstance(nodes, Nodes):
            self.ladder = Ladder(rng, nodes, executor).add(source)
            self.arena = adapted(self.ladder, [first], online=False)
        else:
            self.arena = prepared(source, [first], nodes, rng, executor, online=False)
        self._strategy = self.arena.settle(strategy)
        self.doubts: list[str] = []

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
        if self.ladder and self.ladder.size != len(self.arena.nodes):
            self.arena = Arena.on(self.ladder)
        elif self.ladder:  # The same nodes, which are now known to reach further.
            self.arena.nodes._pedigree = self.ladder.nodes()._pedigree
