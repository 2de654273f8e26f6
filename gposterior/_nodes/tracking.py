"""A player that moves onto nodes as they are added, and the rounds that it plays on them."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np

from gposterior._core.loss import Loss
from gposterior._core.types import Array, take
from gposterior._core.vectors.block import Block
from gposterior._core.vectors.simd import kernel
from gposterior._methods.ftrl import Ftrl
from gposterior._methods.kernels.vectors import sum_of
from gposterior._methods.loop import play
from gposterior._methods.player import Player, RoundError
from gposterior._methods.strategy import Strategy
from gposterior._nodes.classes import ClassNodes
from gposterior._nodes.targets import Prefix

_COLDEST = 1e-300
_SAMPLE, _FEWEST_ROWS = 500, 4


class TrackedPlayer:
    def __init__(
        self, strategy: Strategy, player: Player | None = None, paid: Sequence[float] = ()
    ) -> None:
        self.player = player or strategy.player(np.zeros(1), finite=False)
        self.strategy, self.paid = strategy, list(paid)
        self.sizes: list[int] = []
        self.resample: int | None = None

    @property
    def prefix(self) -> Prefix:
        return Prefix(self.player.rounds, self.strategy.loss, self.resample)

    def inverse_temperature(self) -> float:
        try:
            beta = self.player.inverse_temperature()
        except RoundError as error:
            raise ValueError(f"{error}.") from None
        # An infinite rate is played only while all nodes tie, and the weights are then the prior.
        return max(beta, _COLDEST) if np.isfinite(beta) else _COLDEST

    def seat(self, classes: Sequence[ClassNodes], log_prior: Array) -> None:
        sizes = [x.size for x in classes]
        if sizes == self.sizes:
            return
        old, extras = self.sizes or [0] * len(classes), []
        kept = np.split(self.player.extras, np.cumsum(old), 1)
        for own, held, size in zip(classes, kept, old, strict=False):
            extras += [held, self._replay(own, size)] if size < own.size else [held]
        log_mass = np.concatenate(
            [x.log_mass() + w for x, w in zip(classes, log_prior, strict=True)]
        )
        totals = np.concatenate([x.totals(self.prefix) for x in classes])
        self.player.seat(log_mass, totals, np.hstack(extras))
        self.sizes = sizes

    def _replay(self, own: ClassNodes, first: int) -> Array:
        def blocks() -> Iterator[Block]:
            for block in own.model.under(self.strategy.loss).blocks(
                take(own.values, slice(first, None)), 0, self.player.rounds
            ):
                yield block.ranged(self.strategy.loss_range)

        return self.player.replay(own.size - first, blocks, np.array(self.paid))


def play_rows(
    players: Sequence[TrackedPlayer], classes: Sequence[ClassNodes], start: int, stop: int
) -> None:
    most = classes[0].model.block_rows(sum(x.size for x in classes))
    for first in range(start, stop, most):
        _play_block(players, classes, first, min(first + most, stop))


def _play_block(
    players: Sequence[TrackedPlayer], classes: Sequence[ClassNodes], start: int, stop: int
) -> None:
    wholes: dict[Loss, Block] = {}
    for loss in dict.fromkeys(x.strategy.loss for x in players):
        if loss.unclipped not in wholes:
            parts = [x.rows(start, stop, loss.unclipped) for x in classes]
            wholes[loss.unclipped] = Block.of(np.hstack(parts) if parts[1:] else parts[0])
        ranged = wholes[loss.unclipped].ranged(loss.loss_range)
        with np.errstate(over="ignore"):
            sums = np.split(ranged.losses.sum(axis=0), np.cumsum([x.size for x in classes]))
            for own, added in zip(classes, sums, strict=False):
                own.remember(Prefix(stop, loss), own.totals(Prefix(start, loss)) + added)
        for x in players:
            if x.strategy.loss != loss:
                continue
            is_finite = max(high for _, high in ranged.extremes) < np.inf
            if is_finite and (not x.player.needs_rows or _follow_rate(x.player, ranged)):
                x.player.retotal(
                    np.concatenate([own.totals(Prefix(stop, loss)) for own in classes])
                )
                x.player.rounds = stop
            else:
                x.paid += play(x.player, ranged, classes[0].model.round_name, paying=False)


def _follow_rate(player: Player, block: Block) -> bool:
    """Move an adaptive rate on by playing a sample of the nodes. False if that would not do.

    The rate here only says where nodes are needed, and the result is played on all of them.
    """
    size, is_adaptive = len(player.gap), isinstance(player, Ftrl) and player.adaptive
    is_worth_it = size > 4 * _SAMPLE and len(block.losses) >= _FEWEST_ROWS
    if not (
        is_adaptive and is_worth_it and player.rounds > player.opening and player.rate() < np.inf
    ):
        return False
    nodes, chances = _systematic_sample(player.weigh())
    sample = copy.copy(player)
    sample.seat(
        player.log_mass[nodes] - np.log(chances),
        player.gap[nodes] - player.floor + player.offset,
        player.extras[:, nodes],
    )
    play(sample, Block.of(block.losses.take(nodes, axis=1)))
    player.resume(sample.state())
    return True


@kernel
def _systematic_sample(weights: Array) -> tuple[Array, Array]:
    """Nodes, and their chances. Half follow the weights, and half are even, for a row that moves
    the weights far."""
    nodes, chances = np.empty(_SAMPLE + 1, np.int64), np.empty(_SAMPLE + 1)
    even, factor = _SAMPLE / 2 / len(weights), _SAMPLE / 2 / sum_of(weights)
    reached, size = 0.5, 0
    for i in range(len(weights)):
        chance = min(even + factor * weights[i], 1.0)
        reached += chance
        if reached >= size + 1:
            nodes[size], chances[size], size = i, chance, size + 1
    return nodes[:size], chances[:size]
