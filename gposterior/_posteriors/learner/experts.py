"""What a learner on a fixed set of experts keeps. A round gives a new state, and leaves the old."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core import arguments, labelled
from gposterior._core.diagnostics import warn
from gposterior._core.vectors.block import Block
from gposterior._methods.loop import play
from gposterior._methods.player import Player
from gposterior._methods.strategy import Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.table import Table
from gposterior._nodes import union
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.nodeset import NodeSet
from gposterior._posteriors import build
from gposterior._posteriors.record import PosteriorData


class Experts(NamedTuple):
    strategy: Strategy
    nodes: NodeSet
    table: Table
    """It has the experts' labels, and no rounds."""
    player: Player

    @classmethod
    def start(cls, strategy: Strategy, nodes: NodeSet, labels: pd.Index | None) -> "Experts":
        table = Table(np.empty((0, len(nodes)))).with_experts(labels)
        return cls(strategy, nodes, table, strategy.player(nodes.log_mass, finite=True))

    def posterior(self) -> PosteriorData:
        on_nodes = NodeLosses(Evaluator.of(self.table), self.nodes)
        return build.live_posterior(on_nodes, self.strategy, self.player.copy())

    def updated(self, losses: Any) -> tuple["Experts", Any]:
        """The state after one round or a block of them, and what was paid."""
        strategy, nodes, table, before = self
        player, paid = before.copy(), None
        if (
            type(losses) is np.ndarray
            and losses.shape == (len(nodes),)
            and losses.dtype.char == "d"
        ):
            block = Block.of_round(losses)
            if block.extremes[0][0] > -math.inf:  # Otherwise the slower way names the fault.
                paid = play(player, block.ranged(strategy.loss_range))[0]
        if paid is None:
            paid = self._play(player, labelled.native(losses))
        if (found := player.diagnostics(sampled=False)) and not before.diagnostics(sampled=False):
            warn(found, strategy.name)
        return Experts(strategy, nodes, table, player), paid

    def _play(self, player: Player, losses: Any) -> Any:
        new = self.table.with_rows(losses)
        table = Evaluator(new, new.rows, earlier=player.rounds)
        paid = []
        for block in table.blocks(self.nodes.values):
            ranged = block.ranged(self.strategy.loss_range)
            paid += play(player, ranged, lambda t: table.round_name(t - table.earlier))
        entries = list(losses.values()) if isinstance(losses, Mapping) else losses
        is_block = labelled.is_list_of_rows(losses) or np.ndim(entries) == 2
        return np.array(paid) if is_block else paid[0]


def read_experts(experts: Any) -> tuple[NodeSet, pd.Index | None]:
    if isinstance(experts, NodeSet):
        return experts, experts.provenance.labels
    are_names = isinstance(experts, list | tuple) and all(isinstance(x, str) for x in experts)
    if isinstance(experts, pd.Index) or are_names:
        labels = pd.Index(experts) if are_names else experts
        if labels.empty or labels.has_duplicates:
            raise ValueError("The experts need names, one or more, that differ from each other.")
        return union.experts(len(labels)), labels
    if not isinstance(experts, int | np.integer):
        raise TypeError(
            "experts must be a count, a list of names, Nodes, a Problem or a PyMC model, not "
            f"{type(experts).__name__}."
        )
    return union.experts(arguments.whole_number(experts, "The number of experts")), None
