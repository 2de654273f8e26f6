"""The state of a learner on a fixed set of experts. A round gives a new one, and leaves the old."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core import arguments, labelled
from gposterior._core.diagnostics import Diagnostic, warn
from gposterior._core.types import Array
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
from gposterior._posteriors.reliability import of_posterior


class Experts(NamedTuple):
    strategy: Strategy
    nodes: NodeSet
    table: Table
    """It has the experts' labels, and no rounds."""
    player: Player

    @classmethod
    def start(cls, strategy: Strategy, nodes: NodeSet, labels: pd.Index | None) -> "Experts":
        table = Table(np.empty((0, len(nodes)))).with_experts(labels)
        player = strategy.player(nodes.log_mass, finite=True)
        return cls(strategy=strategy, nodes=nodes, table=table, player=player)

    def posterior(self) -> PosteriorData:
        on_nodes = NodeLosses(Evaluator.of(self.table), self.nodes)
        return build.live_posterior(on_nodes, self.strategy, self.player.copy())

    def diagnostics(self, data: PosteriorData) -> list[Diagnostic]:
        """Of its posterior."""
        return of_posterior(data)

    def updated(self, losses: Any) -> tuple["Experts", float | Array]:
        """The state after one round or a block of them, and what was paid.

        A round of a few experts takes microseconds, so every call counts. That is why one row of
        floats is played right here, and why the state is unpacked and built by position.
        """
        strategy, nodes, table, before = self
        player = before.copy()
        is_row_of_floats = (
            type(losses) is np.ndarray
            and losses.shape == (len(nodes),)
            and losses.dtype.char == "d"
        )
        block = Block.of_round(losses) if is_row_of_floats else None
        paid: float | Array
        # A least loss of NaN or -inf is left to the general way, which names the expert at fault.
        if block is not None and block.extremes[0][0] > -math.inf:
            paid = play(player, block.ranged(strategy.loss_range))[0]
        else:
            paid = self._play(player, labelled.native(losses))
        diagnostics = player.diagnostics(sampled=False)
        if diagnostics and not before.diagnostics(sampled=False):  # It warns only once.
            warn(diagnostics, strategy.name)
        return Experts(strategy, nodes, table, player), paid

    def _play(self, player: Player, losses: Any) -> float | Array:
        """The general way, for losses in any form, which are matched to the experts and checked."""
        table = self.table.with_rows(losses)
        model = Evaluator(table, table.rows, earlier=player.rounds)
        paid = []
        for block in model.blocks(self.nodes.values):
            ranged = block.ranged(self.strategy.loss_range)
            paid += play(player, ranged, lambda t: model.round_name(t - model.earlier))
        return np.array(paid) if _is_block(losses) else paid[0]


def _is_block(losses: Any) -> bool:
    """Whether the user gave a table of rounds, even of one, and not a lone round."""
    if labelled.is_list_of_rows(losses):
        return True
    entries = list(losses.values()) if isinstance(losses, Mapping) else losses
    return np.ndim(entries) == 2


def read_experts(experts: object) -> tuple[NodeSet, pd.Index | None]:
    """The nodes that a user's `experts` stands for, and their labels if they have any."""
    if isinstance(experts, NodeSet):
        return experts, experts.provenance.labels
    if isinstance(experts, list | tuple) and all(isinstance(x, str) for x in experts):
        experts = pd.Index(experts)
    if isinstance(experts, pd.Index):
        if experts.empty or experts.has_duplicates:
            raise ValueError("The experts need names, one or more, that differ from each other.")
        return union.experts(len(experts)), experts
    if not isinstance(experts, int | np.integer):
        raise TypeError(
            "experts must be a count, a list of names, Nodes, a Problem or a PyMC model, not "
            f"{type(experts).__name__}."
        )
    return union.experts(arguments.whole_number(experts, "The number of experts")), None
