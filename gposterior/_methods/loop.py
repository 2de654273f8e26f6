"""The loop over rounds that runs, learners and the ladder all share."""

import math
from collections.abc import Callable

from gposterior._core.vectors.block import Block
from gposterior._methods.kernels.scores import Scores, score_round
from gposterior._methods.player import Player, RoundError

RoundName = Callable[[int], str]
# The limits on the rounds in one call of `play_together`
_FEWEST_TOGETHER = 2
_MOST_TOGETHER = 128


def numbered(t: int) -> str:
    return f"round {t + 1} (row {t})"


def play(
    player: Player,
    block: Block,
    name: RoundName = numbered,
    scores: Scores | None = None,
    *,
    paying: bool = True,
) -> list[float]:
    """Play the block, and return the losses paid.

    `scores` are filled in, but for the rounds of an opening. Without `paying`, a method that does
    not need its own losses skips them, and what is returned means nothing.
    """
    paying = paying or player.needs_path
    size = len(block.losses)
    may_join = size >= _FEWEST_TOGETHER and paying and player.has_plain_rounds
    paid: list[float] = []
    try:
        while len(paid) < size:
            t = len(paid)
            if may_join and size - t >= _FEWEST_TOGETHER and player.rounds >= player.opening:
                span = slice(t, t + _MOST_TOGETHER)
                span_scores = scores.rows(span) if scores else None
                if paid_together := player.play_together(block.rows(span), span_scores):
                    paid += paid_together
                    continue
            row = block.losses[t]
            low, high = block.extremes[t]
            if player.rounds < player.opening:
                player.add_losses(row, low, high)
                paid.append(math.nan)
                continue
            # `pay` also refuses a round whose infinite losses would leave no node.
            excess = player.pay(row, low, high) if paying or high == math.inf else 0.0
            if scores:
                score_round(t, player.weigh(), float(player.rate()), *scores)
            player.absorb(row, low, high, excess)
            paid.append(low + excess)
    except RoundError as error:
        raise ValueError(f"{error}, in {name(player.rounds)}.") from None
    return paid
