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
from gposterior._nodes.covering.classes import ClassNodes
from gposterior._nodes.targets import Prefix

LEAST_INVERSE_TEMPERATURE = 1e-300
"""Its target is the prior, without the nodes whose loss is infinite."""
_SAMPLE = 500
"""The nodes on which an adaptive rate is followed."""
_FEWEST_NODES = 4 * _SAMPLE
_FEWEST_ROWS = 4
"""A smaller block is played in full, since the sample would save nothing."""


class TrackedPlayer:
    """A player, with what it needs to catch up on nodes that come later."""

    def __init__(
        self,
        strategy: Strategy,
        player: Player | None = None,
        paid: Sequence[float] = (),
        resample: int | None = None,
    ) -> None:
        self.player = player or strategy.player(np.zeros(1), finite=False)
        self.strategy = strategy
        self.paid = list(paid)
        """Its loss in each round, if it needs those to replay the rounds at new nodes."""
        self.resample = resample
        """The seed of the bootstrap sample that it plays in place of the rows."""
        self.sizes: list[int] = []
        """The number of nodes in each class, when it was last seated."""

    @property
    def prefix(self) -> Prefix:
        return Prefix(self.player.rounds, self.strategy.loss, self.resample)

    def inverse_temperature(self) -> float:
        try:
            beta = self.player.inverse_temperature()
        except RoundError as error:
            raise ValueError(f"{error}.") from None
        if not np.isfinite(beta):
            # An infinite rate is played only while all nodes tie, so the weights are the prior.
            return LEAST_INVERSE_TEMPERATURE
        return max(beta, LEAST_INVERSE_TEMPERATURE)

    def seat(self, classes: Sequence[ClassNodes], log_prior: Array) -> None:
        sizes = [x.size for x in classes]
        if sizes == self.sizes:
            return
        old_sizes = self.sizes or [0] * len(classes)
        old_extras = np.split(self.player.extras, np.cumsum(old_sizes), 1)
        extras = []
        for nodes, class_extras, old_size in zip(classes, old_extras, old_sizes, strict=False):
            extras.append(class_extras)
            if old_size < nodes.size:
                extras.append(self._replay(nodes, old_size))
        log_masses = [x.log_mass() + w for x, w in zip(classes, log_prior, strict=True)]
        totals = _joint_totals(classes, self.prefix)
        self.player.seat(np.concatenate(log_masses), totals, np.hstack(extras))
        self.sizes = sizes

    def _replay(self, nodes: ClassNodes, first_new: int) -> Array:
        """The `extras` that the player would have for the new nodes, had they been there."""

        def blocks() -> Iterator[Block]:
            model = nodes.model.under(self.strategy.loss)
            new_values = take(nodes.values, slice(first_new, None))
            for block in model.blocks(new_values, 0, self.player.rounds):
                yield block.ranged(self.strategy.loss_range)

        return self.player.replay(nodes.size - first_new, blocks, np.array(self.paid))


def play_rows(
    players: Sequence[TrackedPlayer], classes: Sequence[ClassNodes], start: int, stop: int
) -> None:
    block_rows = classes[0].model.block_rows(sum(x.size for x in classes))
    for first in range(start, stop, block_rows):
        _play_block(players, classes, first, min(first + block_rows, stop))


def _play_block(
    players: Sequence[TrackedPlayer], classes: Sequence[ClassNodes], start: int, stop: int
) -> None:
    unclipped: dict[Loss, Block] = {}
    for loss in dict.fromkeys(x.strategy.loss for x in players):
        if loss.unclipped not in unclipped:
            parts = [x.rows(start, stop, loss.unclipped) for x in classes]
            unclipped[loss.unclipped] = Block.of(np.hstack(parts) if len(parts) > 1 else parts[0])
        block = unclipped[loss.unclipped].ranged(loss.loss_range)
        _extend_totals(classes, block, Prefix(start, loss), Prefix(stop, loss))
        for tracked in players:
            if tracked.strategy.loss == loss:
                _move_on(tracked, classes, block, Prefix(stop, loss))


def _extend_totals(
    classes: Sequence[ClassNodes], block: Block, before: Prefix, after: Prefix
) -> None:
    with np.errstate(over="ignore"):
        sums = np.split(block.losses.sum(axis=0), np.cumsum([x.size for x in classes]))
        for nodes, class_sums in zip(classes, sums, strict=False):
            nodes.remember(after, nodes.totals(before) + class_sums)


def _move_on(
    tracked: TrackedPlayer, classes: Sequence[ClassNodes], block: Block, after: Prefix
) -> None:
    """To the end of the block. Its rounds are played only if the totals there are not enough."""
    player = tracked.player
    is_finite = max(high for _, high in block.extremes) < np.inf
    if is_finite and (not player.needs_rows or _follow_rate(player, block)):
        player.retotal(_joint_totals(classes, after))
        player.rounds = after.rounds
    else:
        tracked.paid += play(player, block, classes[0].model.round_name, paying=False)


def _joint_totals(classes: Sequence[ClassNodes], prefix: Prefix) -> Array:
    return np.concatenate([x.totals(prefix) for x in classes])


def _follow_rate(player: Player, block: Block) -> bool:
    """Move an adaptive rate on by playing a sample of the nodes. False if that would not do.

    The rate here only says where nodes are needed, and the result is played on all of them.
    """
    is_adaptive = isinstance(player, Ftrl) and player.adaptive
    is_worth_it = len(player.gap) > _FEWEST_NODES and len(block.losses) >= _FEWEST_ROWS
    if not (is_adaptive and is_worth_it):
        return False
    if not (player.rounds > player.opening and player.rate() < np.inf):
        return False
    nodes, chances = _systematic_sample(player.weigh())
    on_sample = copy.copy(player)
    on_sample.seat(
        player.log_mass[nodes] - np.log(chances),
        player.gap[nodes] - player.floor + player.offset,
        player.extras[:, nodes],
    )
    play(on_sample, Block.of(block.losses.take(nodes, axis=1)))
    player.resume(on_sample.state())
    return True


@kernel
def _systematic_sample(weights: Array) -> tuple[Array, Array]:
    """Nodes, and their chances of being chosen.

    Half follow the weights. The other half are even, for a row that moves the weights far.
    """
    nodes = np.empty(_SAMPLE + 1, np.int64)
    chances = np.empty(_SAMPLE + 1)
    even_chance = _SAMPLE / 2 / len(weights)
    chance_per_weight = _SAMPLE / 2 / sum_of(weights)
    cumulative = 0.5
    size = 0
    for i in range(len(weights)):
        chance = min(even_chance + chance_per_weight * weights[i], 1.0)
        cumulative += chance
        if cumulative >= size + 1:
            nodes[size] = i
            chances[size] = chance
            size += 1
    return nodes[:size], chances[:size]
