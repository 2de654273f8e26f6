"""What a learner on a continuous space keeps: the rows so far, and nodes that follow them."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic, diagnostic, warn
from gposterior._core.lazy import Lazy
from gposterior._core.loss import RAW
from gposterior._core.process import one_blas_thread
from gposterior._core.types import Array
from gposterior._core.vectors.block import Block
from gposterior._core.vectors.weights import effective_size, expectation, normalised, resample
from gposterior._methods.loop import play
from gposterior._methods.player import Player
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._models import new_data, rows
from gposterior._models.evaluator import Evaluator
from gposterior._models.protocols import NoFloor
from gposterior._nodes import drift, robust
from gposterior._nodes.adapt import on_ladder
from gposterior._nodes.ladder import Ladder
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.nodeset import NodeSet
from gposterior._nodes.sandwich_rate import determined_parameters
from gposterior._nodes.targets import Prefix
from gposterior._posteriors import build
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.reliability import of_posterior
from gposterior._smc.target import Energy

THIN = 1000.0
_LONG_OPENING = 200
_FEWEST_TO_START = 50
_ADVICE = (
    "This holds until the nodes are next built anew. It is common in the first rounds if the loss "
    "has no floor, as with an unknown scale: set loss_range. Later, check with gpo.posterior."
)


class Chunk(NamedTuple):
    data: Any
    labels: pd.Index
    paid: Array


def joined(chunks: list[Chunk]) -> Chunk:
    labels = chunks[0].labels.append([x.labels for x in chunks[1:]])
    return Chunk(
        rows.concatenate([x.data for x in chunks]), labels, np.concatenate([x.paid for x in chunks])
    )


def _relabelled(model: Evaluator, labels: pd.Index) -> Evaluator:
    return replace(model, rows=replace(model.rows, labels=labels))


def seen(template: Evaluator, chunks: list[Chunk]) -> Evaluator:
    """The problem on the rows so far."""
    if not chunks:
        return new_data.blank(template)
    whole = joined(chunks)
    return _relabelled(new_data.with_data(template, whole.data), whole.labels)


class Stream:
    def __init__(
        self, template: Evaluator, strategy: Strategy, rng: np.random.Generator,
        nodes: NodeSet | None = None,
    ) -> None:  # fmt: skip
        self.template, self.strategy, self.rng = template, strategy, rng
        self.awaited: Strategy | None = None
        """A robust strategy, while the rows are too few for it and Bayes plays."""
        if robust.is_open(strategy) and not (
            strategy.loss_range or robust.natural_range(template, strategy)
        ):
            self.strategy, self.awaited = BAYES, strategy
        self.chunks: list[Chunk] = []
        self.notes: list[str] = []
        self.points = np.empty((0, 0))
        """The nodes, unconstrained, from which the next ones start."""
        self.searched = 0
        """The rounds at which nodes were last built from the prior, with a search for modes."""
        self.last_mean: tuple[int, Array] = 0, np.empty(0)
        """The rounds at which nodes were last built, and the mean of the points then."""
        self.thin = THIN
        """The effective size below which the nodes are built anew."""
        self.player: Player = self.strategy.player(np.zeros(1), finite=False)
        if nodes is None:
            self._rebuild()
        else:
            self.nodes = nodes

    def copy(self) -> "Stream":
        twin = copy.copy(self)
        twin.player, twin.chunks, twin.rng = (
            self.player.copy(),
            list(self.chunks),
            copy.deepcopy(self.rng),
        )
        return twin

    def posterior(self) -> PosteriorData:
        on_nodes = NodeLosses(new_data.blank(self.template), self.nodes)
        data = build.live_posterior(on_nodes, self.strategy, self.player.copy())
        with_rows = Lazy(partial(seen, self.template, list(self.chunks)))
        if self.awaited and self.player.rounds >= _LONG_OPENING:
            found = diagnostic("never_robust", method=self.awaited.title)
            data = replace(data, diagnostics=[*data.diagnostics, found])
        waiting = [
            f"Bayes plays until the rows are enough for {x.title}." for x in [self.awaited] if x
        ]
        return replace(data, model_with_rows=with_rows, notes=[*self.notes, *waiting, *data.notes])

    def observe(self, new_rows: Any) -> Array:
        new = replace(new_data.with_rows(self.template, new_rows), earlier=self.player.rounds)
        if new.rows.labels.equals(pd.RangeIndex(new.rounds)):
            new = _relabelled(new, new.rows.labels + new.earlier)
        data = new_data.data_keeper(new).data()
        have = rows.columns(data)
        had = rows.columns(self.chunks[0].data) if self.chunks else have
        if have.keys() != had.keys():
            raise ValueError(f"The rows have {list(have)}, and the earlier ones had {list(had)}.")
        paid: list[float] = []
        while (start := len(paid)) < new.rounds:
            stop = min(
                start + min(new.block_rows(len(self.nodes)), self.player.rounds + 1), new.rounds
            )
            stop = start + 1 if self.awaited else stop
            weights = np.exp(self.player.log_weights()) if self.awaited else None
            thinned = self._play(
                new.under(self.strategy.loss).block(self.nodes.values, start, stop),
                lambda t: new.round_name(t - new.earlier),
                paid,
            )
            if self.awaited and weights is not None:  # It pays the loss that was asked for.
                own = new.under(self.awaited.loss).block(self.nodes.values, start, stop)
                paid[-1] = expectation(weights, own.losses[0])
            stop = len(paid)
            self._keep(
                Chunk(
                    rows.cut(data, start, stop),
                    new.rows.labels[start:stop],
                    np.array(paid[start:]),
                )
            )
            if self._ends_opening() or thinned:
                self._rebuild()
        return np.array(paid)

    def _ends_opening(self) -> bool:
        rounds = self.player.rounds
        if not self.awaited or rounds % 2 ** max(rounds.bit_length() - 4, 0):
            return False
        model = seen(self.template, self.chunks)
        try:
            if robust.opening_rounds(model, self.awaited) > rounds:
                return False
        except NoFloor:
            return False
        on_nodes, log_weights = NodeLosses(model, self.nodes), self.player.log_weights()
        parameters = determined_parameters(on_nodes, log_weights, RAW, 1.0)
        self.strategy, self.awaited = replace(
            self.awaited, opening=rounds, parameters=max(round(parameters), 1),
            matched_rate=robust.matched_rate(on_nodes, log_weights, self.awaited.loss),
        ), None  # fmt: skip
        self.player = self.strategy.player(np.zeros(1), finite=False)
        self.player.rounds = rounds
        return True

    def _play(self, block: Block, name: Callable[[int], str], paid: list[float]) -> bool:
        """Play until the block ends or the nodes thin out, and say if they did."""
        block = block.ranged(self.strategy.loss_range)
        for t, extremes in enumerate(block.extremes):
            paid += play(self.player, Block(block.losses[t : t + 1], [extremes]), name)
            if self._ess() < self.thin:
                return True
        return False

    def _ess(self) -> float:
        weights = self.player.weigh()
        return float(weights.sum() ** 2 / np.sum(weights * weights))

    def _keep(self, chunk: Chunk) -> None:
        """Chunks merge like the digits of a binary counter, so each row is copied log T times."""
        self.chunks.append(chunk)
        while len(self.chunks) > 1 and len(self.chunks[-2].paid) < 2 * len(self.chunks[-1].paid):
            self.chunks[-2:] = [joined(self.chunks[-2:])]

    def _start(self) -> tuple[list[Array], Energy] | None:
        """Each replicate's draws of the tempered posterior that is most like the player's.

        None once the rows have doubled, as another mode may by then have taken over.
        """
        rounds, player = self.player.rounds, self.player
        if (
            not len(self.points)
            or rounds >= 2 * self.searched
            or len(player.gap) != len(self.points)
        ):
            return None
        if not 0 < (beta := player.inverse_temperature()) < math.inf:
            return None
        log_weights, groups = player.log_mass - beta * player.behind(), self.nodes.provenance.groups
        assert groups is not None
        parts = [np.flatnonzero(groups == k) for k in range(groups.max() + 1)]
        if min(effective_size(log_weights[x]) for x in parts) < _FEWEST_TO_START:
            return None
        chosen = [x[resample(np.exp(normalised(log_weights[x])), int(THIN), 0.5)] for x in parts]
        return [self.points[x] for x in chosen], {Prefix(rounds, self.strategy.loss): beta}

    @one_blas_thread()
    def _rebuild(self) -> None:
        model = seen(self.template, self.chunks)
        paid = np.concatenate([np.empty(0), *(x.paid for x in self.chunks)])
        if self.strategy.opening:
            robust.opening_rounds(model, self.strategy)  # It refuses rows with no floor.
        ladder = Ladder(self.rng).add(model)
        if start := self._start():
            ladder.start_from(*start, self.strategy)
        else:
            self.searched = model.rounds
            if self.strategy.loss != RAW:
                ladder.cover([BAYES], share=0.25)
        ladder.cover_player(self.player, self.strategy, paid)
        self._move_to(ladder, paid)
        (then, earlier), weights = self.last_mean, np.exp(self.player.log_weights())
        if len(self.points) and model.prior and not model.prior.discrete.any():
            self.last_mean, growth = (
                (model.rounds, weights @ self.points),
                model.rounds / max(then, 1) - 1,
            )
            if then and growth > 0 and (path := drift.ahead(self.points, weights, earlier, growth)):
                ladder.add_draws(path, drift.DRAWS_A_STEP * len(path.parts))
                self._move_to(ladder, paid)
        self.thin = min(THIN, self._ess() / 3)
        about = f"{self.strategy.name} after {model.rounds:,} rounds"
        warn(self.diagnostics(self.posterior()), about)

    def _move_to(self, ladder: Ladder, paid: Array) -> None:
        loss_range = self.strategy.loss_range
        on_nodes, self.points = on_ladder(ladder), ladder.points()
        self.notes, on_nodes = on_nodes.notes, on_nodes.under(self.strategy.loss)
        self.nodes, origin = on_nodes.nodes, on_nodes.nodes.provenance
        if origin.adaptation:  # They are watched in every round instead.
            adaptation = replace(origin.adaptation, max_inverse_temperature=math.inf)
            self.nodes = replace(self.nodes, provenance=replace(origin, adaptation=adaptation))
        extras = self.player.replay(
            len(self.nodes), lambda: (x.ranged(loss_range) for x in on_nodes.blocks()), paid
        )
        self.player.seat(self.nodes.log_mass, on_nodes.totals(loss_range), extras)

    def diagnostics(self, data: PosteriorData) -> list[Diagnostic]:
        """The usual advice on weights cannot be followed here."""
        own = data.diagnostics
        return [x if x in own else replace(x, advice=_ADVICE) for x in of_posterior(data)]
