"""The state of a learner on a continuous space: the rows so far, and nodes that follow them.

Each new row reweights the nodes. When their effective size has fallen too far they are built anew:
a ladder is sampled on all the rows so far, and the player is seated on its nodes with the total
losses that they would have had. The ladder starts from the old nodes where it can, and otherwise
from the prior.
"""

import copy
import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic, warn
from gposterior._core.lazy import Lazy
from gposterior._core.loss import RAW
from gposterior._core.process import one_blas_thread
from gposterior._core.types import Array
from gposterior._core.vectors.block import Block
from gposterior._core.vectors.weights import effective_size, normalised, resample
from gposterior._methods.loop import play
from gposterior._methods.player import Player
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._models import new_data, rows
from gposterior._models.evaluator import Evaluator
from gposterior._nodes import drift
from gposterior._nodes.adapt import on_ladder
from gposterior._nodes.ladder import Ladder
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.nodeset import NodeSet
from gposterior._nodes.targets import Prefix
from gposterior._posteriors import build
from gposterior._posteriors.learner.chunks import Chunk, append_chunk, model_on, relabelled
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.reliability import of_posterior
from gposterior._smc.target import Energy

_ENOUGH_ESS = 1000.0
_MOST_ESS_FALL = 3
"""Nodes that start with too small an effective size may still lose this factor of it."""
_WARM_DRAWS = 1000
"""Of the old nodes, from which each replicate starts."""
_LEAST_WARM_ESS = 50
"""That the old nodes must have in each replicate."""
_BAYES_SHARE = 0.25
"""Of the budget, for Bayes's posterior on the way to that of a clipped or robust loss."""
_ADVICE = (
    "This holds until the nodes are next built anew. It is common in the first rounds if the loss "
    "has no floor, as with an unknown scale: set loss_range. Later, check with gpo.posterior."
)


class PastMean(NamedTuple):
    """The posterior mean of the unconstrained points, after some number of rounds."""

    rounds: int
    mean: Array


class PlayedRows(NamedTuple):
    paid: list[float]
    are_nodes_thin: bool


class Stream:
    """`observe` changes it in place, so a `Learner` calls that on a copy."""

    def __init__(
        self,
        template: Evaluator,
        strategy: Strategy,
        rng: np.random.Generator,
        nodes: NodeSet | None = None,
    ) -> None:
        """With `nodes`, which come from a file, the caller restores the rest of the state."""
        self.template = template
        """The user's problem, whose own data only show what rows look like."""
        self.strategy = strategy
        self.rng = rng
        self.chunks: list[Chunk] = []
        self.notes: list[str] = []
        self.points = np.empty((0, 0))
        """The nodes, unconstrained, from which the next ones start."""
        self.rounds_at_search = 0
        """When nodes were last built from the prior, with a search for modes."""
        self.last_mean = PastMean(rounds=0, mean=np.empty(0))
        """When nodes were last built."""
        self.least_ess = _ENOUGH_ESS
        """Below it the nodes are thin, and are built anew."""
        self.player = unseated_player(strategy)
        self.nodes: NodeSet
        if nodes is None:
            self._rebuild()
        else:
            self.nodes = nodes

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.player = self.player.copy()
        twin.chunks = list(self.chunks)
        twin.rng = copy.deepcopy(self.rng)
        return twin

    def posterior(self) -> PosteriorData:
        on_nodes = NodeLosses(new_data.blank(self.template), self.nodes)
        data = build.live_posterior(on_nodes, self.strategy, self.player.copy())
        model_with_rows = Lazy(partial(model_on, self.template, list(self.chunks)))
        return replace(data, model_with_rows=model_with_rows, notes=[*self._notes(), *data.notes])

    def _notes(self) -> list[str]:
        return self.notes

    def diagnostics(self, data: PosteriorData) -> list[Diagnostic]:
        """Of its posterior. The usual advice on weights cannot be followed here."""
        diagnostics = []
        for diagnostic in of_posterior(data):
            if diagnostic not in data.diagnostics:
                diagnostic = replace(diagnostic, advice=_ADVICE)
            diagnostics.append(diagnostic)
        return diagnostics

    # New rows

    def observe(self, new_rows: Any) -> Array:
        """Play the rows, and return the loss that was paid for each."""
        new = self._model_of(new_rows)
        data = new_data.data_keeper(new).data()
        self._require_same_columns(data)
        paid: list[float] = []
        while len(paid) < new.rounds:
            start = len(paid)
            played = self._play_from(new, start)
            paid += played.paid
            stop = len(paid)
            chunk = Chunk(
                data=rows.cut(data, start, stop),
                labels=new.rows.labels[start:stop],
                paid=np.array(played.paid),
            )
            append_chunk(self.chunks, chunk)
            self._after_rows(played.are_nodes_thin)
        return np.array(paid)

    def _model_of(self, new_rows: Any) -> Evaluator:
        """Rows that have no labels of their own are numbered on from the earlier ones."""
        new = replace(new_data.with_rows(self.template, new_rows), earlier=self.player.rounds)
        if new.rows.labels.equals(pd.RangeIndex(new.rounds)):
            return relabelled(new, new.rows.labels + new.earlier)
        return new

    def _require_same_columns(self, data: Any) -> None:
        if not self.chunks:
            return
        columns = rows.columns(data)
        earlier = rows.columns(self.chunks[0].data)
        if columns.keys() != earlier.keys():
            raise ValueError(
                f"The rows have {list(columns)}, and the earlier ones had {list(earlier)}."
            )

    def _play_from(self, new: Evaluator, start: int) -> PlayedRows:
        """One block of the new rows. Early blocks are short, as the nodes will soon be thin."""
        size = min(new.block_rows(len(self.nodes)), self.player.rounds + 1)
        return self._play(new, start, min(start + size, new.rounds))

    def _play(self, new: Evaluator, start: int, stop: int) -> PlayedRows:
        """It ends before `stop` if the nodes become thin."""

        def round_name(t: int) -> str:
            return new.round_name(t - new.earlier)

        block = new.under(self.strategy.loss).block(self.nodes.values, start, stop)
        block = block.ranged(self.strategy.loss_range)
        paid: list[float] = []
        for t, extremes in enumerate(block.extremes):
            paid += play(self.player, Block(block.losses[t : t + 1], [extremes]), round_name)
            if self._ess() < self.least_ess:
                return PlayedRows(paid, are_nodes_thin=True)
        return PlayedRows(paid, are_nodes_thin=False)

    def _after_rows(self, are_nodes_thin: bool) -> None:
        if are_nodes_thin:
            self._rebuild()

    def _ess(self) -> float:
        weights = self.player.weigh()
        return float(weights.sum() ** 2 / np.sum(weights * weights))

    # New nodes

    @one_blas_thread()
    def _rebuild(self) -> None:
        model = model_on(self.template, self.chunks)
        paid = np.concatenate([np.empty(0), *(chunk.paid for chunk in self.chunks)])
        ladder = self._new_ladder(model)
        ladder.cover_player(self.player, self.strategy, paid)
        self._move_to(ladder, paid)
        if len(self.points) and model.prior and not model.prior.discrete.any():
            self._follow_drift(ladder, model.rounds, paid)
        self.least_ess = min(_ENOUGH_ESS, self._ess() / _MOST_ESS_FALL)
        about = f"{self.strategy.name} after {model.rounds:,} rounds"
        warn(self.diagnostics(self.posterior()), about)

    def _new_ladder(self, model: Evaluator) -> Ladder:
        ladder = Ladder(self.rng).add(model)
        if warm_start := self._warm_start():
            draws, energy = warm_start
            ladder.start_from(draws, energy, self.strategy)
            return ladder
        self.rounds_at_search = model.rounds
        if self.strategy.loss != RAW:
            ladder.cover([BAYES], share=_BAYES_SHARE)
        return ladder

    def _warm_start(self) -> tuple[list[Array], Energy] | None:
        """Each replicate's draws of the tempered posterior that is most like the player's, and the
        energy of that. None if the ladder must start from the prior."""
        player = self.player
        if not len(self.points) or len(player.gap) != len(self.points):
            return None
        if player.rounds >= 2 * self.rounds_at_search:  # Another mode may by now have taken over.
            return None
        beta = player.inverse_temperature()
        if not 0 < beta < math.inf:
            return None

        log_weights = player.log_mass - beta * player.behind()
        replicates = self.nodes.provenance.replicates
        assert replicates is not None
        members = [np.flatnonzero(replicates == k) for k in range(replicates.max() + 1)]
        if min(effective_size(log_weights[nodes]) for nodes in members) < _LEAST_WARM_ESS:
            return None
        draws = []
        for nodes in members:
            weights = np.exp(normalised(log_weights[nodes]))
            draws.append(self.points[nodes[resample(weights, _WARM_DRAWS, 0.5)]])
        return draws, {Prefix(player.rounds, self.strategy.loss): beta}

    def _follow_drift(self, ladder: Ladder, rounds: int, paid: Array) -> None:
        """If the mean has moved by more than chance, add nodes where it is heading."""
        weights = np.exp(self.player.log_weights())
        earlier = self.last_mean
        self.last_mean = PastMean(rounds=rounds, mean=weights @ self.points)
        if not 0 < earlier.rounds < rounds:
            return
        growth = rounds / earlier.rounds - 1
        if proposal := drift.ahead(self.points, weights, earlier.mean, growth):
            ladder.add_draws(proposal, drift.DRAWS_PER_STEP * len(proposal.parts))
            self._move_to(ladder, paid)

    def _move_to(self, ladder: Ladder, paid: Array) -> None:
        """Seat the player on the ladder's nodes, as if it had had them from the first round."""
        on_nodes = on_ladder(ladder)
        self.points = ladder.points()
        self.notes = on_nodes.notes
        on_nodes = on_nodes.under(self.strategy.loss)
        self.nodes = _without_temperature_limit(on_nodes.nodes)
        loss_range = self.strategy.loss_range
        extras = self.player.replay(
            len(self.nodes), lambda: (x.ranged(loss_range) for x in on_nodes.blocks()), paid
        )
        self.player.seat(self.nodes.log_mass, on_nodes.totals(loss_range), extras)


def unseated_player(strategy: Strategy) -> Player:
    """On one dummy node, until it is seated on sampled ones."""
    return strategy.player(np.zeros(1), finite=False)


def _without_temperature_limit(nodes: NodeSet) -> NodeSet:
    """A stream watches the effective size in every round instead."""
    provenance = nodes.provenance
    if not provenance.adaptation:
        return nodes
    adaptation = replace(provenance.adaptation, max_inverse_temperature=math.inf)
    return replace(nodes, provenance=replace(provenance, adaptation=adaptation))
