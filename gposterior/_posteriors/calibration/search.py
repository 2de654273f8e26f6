"""What the searches for a rate share: nodes that grow to cover each rate that is tried."""

import math
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.types import Array
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._nodes.adapt import adapt_nodes, on_ladder, prepare_nodes
from gposterior._nodes.ladder import Ladder
from gposterior._nodes.nodeset import NodeSet

HIGHEST_RATE = 2.0**30
LOWEST_RATE = 1 / HIGHEST_RATE
"""A search gives up when it reaches either."""


@dataclass(frozen=True, kw_only=True)
class ChosenRate:
    """How a search ended."""

    eta: float
    criterion: dict[float, float]
    """At each rate that was tried."""
    eta_error: float = math.nan


class Search:
    """One method at any rate, on one set of nodes. Nodes that the user gave never grow."""

    def __init__(
        self,
        model: Evaluator,
        strategy: Strategy,
        nodes: NodeSet | int | None,
        rng: np.random.Generator,
        executor: Executor | None,
    ) -> None:
        first = [replace(strategy, eta=1.0)]
        self.ladder = None
        if model.prior and not isinstance(nodes, NodeSet):
            self.ladder = Ladder(rng, nodes, executor).add(model)
            on_nodes, strategies = adapt_nodes(self.ladder, first, online=False)
        else:
            on_nodes, strategies = prepare_nodes(model, first, nodes, rng, executor, online=False)
        self.on_nodes = on_nodes
        """It is replaced by a new object whenever nodes are added."""
        self._strategy = strategies[0]  # An automatic range now has its numbers.
        self.loss = self._strategy.loss
        self.diagnostics: list[Diagnostic] = []

    def at(self, eta: float) -> Strategy:
        return replace(self._strategy, eta=eta)

    def tempered(self, beta: float) -> Strategy:
        """Exponential weights on the same loss."""
        return replace(BAYES, eta=beta, loss_range=self._strategy.loss_range)

    def log_weights(self, strategy: Strategy) -> Array:
        """After the last round."""
        return self.on_nodes.terminal(strategy).log_weights()

    def cover(
        self, strategies: Iterable[Strategy], *, online: bool = False, share: float = 1
    ) -> None:
        """With that `share` of the budget, and in every round if `online`."""
        if self.ladder:
            self.ladder.cover(list(strategies), online, share)
            self._take_nodes(self.ladder)

    def cover_resamples(self, eta: float, seeds: list[int], ess: float) -> None:
        """Cover the posterior of the bootstrap sample that each seed gives."""
        if self.ladder:
            self.ladder.cover_resamples(self.at(eta), seeds, ess)
            self._take_nodes(self.ladder)

    def _take_nodes(self, ladder: Ladder) -> None:
        if ladder.size != len(self.on_nodes.nodes):
            self.on_nodes = on_ladder(ladder)
        else:  # The same nodes, which are now known to cover more.
            self.on_nodes.nodes = ladder.nodes()
