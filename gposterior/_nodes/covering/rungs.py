"""Adding rungs until a player's weights of one round are covered.

The sampler's goal is the tempered posterior ν exp(-β L) that resembles those weights. They move
when nodes are added, so the goal may have to be set several times.
"""

from typing import NamedTuple

import numpy as np

from gposterior._core.loss import RAW
from gposterior._core.vectors.weights import expectation, normalised
from gposterior._methods.player import Player
from gposterior._nodes.covering.classes import ClassNodes, SampledNodes
from gposterior._nodes.covering.replicate import Replicate
from gposterior._nodes.covering.shortfall import Shortfall, shortfalls
from gposterior._nodes.covering.tracking import LEAST_INVERSE_TEMPERATURE, TrackedPlayer
from gposterior._nodes.targets import Prefix
from gposterior._smc import schedule
from gposterior._smc.target import Energy

# The particles that are asked for, for each one of ESS that is lacking.
_RUNG_MARGIN = 1.1
_HINT_MARGIN = 1.2
_TOP_UPS_PER_LARGEST_RUNG = 4
"""A budget that takes several of the largest rungs is allowed so many more tries for each."""
_USUAL_ATTEMPTS = 3
"""A goal that is set more often than this may be running after a loss with no floor."""
_MOST_GAIN = 5
"""Over Bayes's expected total loss, besides one for each dimension, where the loss has a floor."""


class _Checkpoint(NamedTuple):
    """A player and the nodes, before any rung was added for it."""

    player: Player
    sizes: list[int]
    classes: list[ClassNodes]


def cover_weights(
    replicate: Replicate, tracked: TrackedPlayer, ess: float | None, online: bool
) -> None:
    """Add rungs until the player's weights are worth `ess`, or a fair share of a rung."""
    settings = replicate.settings
    prefix = tracked.prefix
    _find_support(replicate, prefix, search=not online)
    # A top-up is a rung at a goal that had been reached already.
    top_ups = 0
    extra_top_ups = _TOP_UPS_PER_LARGEST_RUNG * (ess or 0) / settings.largest_rung
    checkpoint = None
    for attempt in range(settings.most_attempts):
        replicate.seat(tracked)
        if checkpoint and _has_no_floor(replicate, tracked, checkpoint, attempt):
            tracked.player = checkpoint.player
            tracked.sizes = checkpoint.sizes
            replicate.classes = checkpoint.classes
            replicate.improper[tracked.strategy.key] = prefix.rounds
            return
        short_classes = shortfalls(replicate, tracked, ess, online)
        if not short_classes or top_ups > settings.most_top_ups + extra_top_ups:
            break
        if not checkpoint:
            checkpoint = _Checkpoint(
                player=tracked.player.copy(),
                sizes=tracked.sizes,
                classes=[x.copy() for x in replicate.classes],
            )
        beta = tracked.inverse_temperature()
        for shortfall in short_classes:
            goal = {prefix: beta}
            if shortfall.nodes.sampler.pool.ess(goal) > shortfall.rung_size:
                top_ups += 1
            _climb(replicate, shortfall, goal, online)
    if not online:
        on_raw_loss = tracked.inverse_temperature() / tracked.strategy.width
        replicate.max_inverse_temperature = max(replicate.max_inverse_temperature, on_raw_loss)


def _find_support(replicate: Replicate, prefix: Prefix, search: bool) -> None:
    """See that some node has a finite loss, and with `search`, that the losses are not all tied."""
    for nodes in replicate.sampled:
        if nodes.totals(prefix).min() == np.inf and not nodes.lacks_support:
            size = replicate.rung_size(nodes, online=False)
            prior_on_support = {prefix: LEAST_INVERSE_TEMPERATURE}
            nodes.lacks_support = not schedule.climb(nodes.sampler, prior_on_support, size, size)
        if search and prefix.rounds and not nodes.lacks_support:
            nodes.search_prior(prefix)
    if all(x.totals(prefix).min() == np.inf for x in replicate.classes):
        raise ValueError(
            f"The loss is +inf at every node, even after {replicate.size:,} draws from the prior. "
            "Check the loss, or write its constraints into the prior."
        )


def _climb(replicate: Replicate, shortfall: Shortfall, goal: Energy, online: bool) -> None:
    nodes, rung_size, lacking_ess = shortfall
    sampler = nodes.sampler
    hint = nodes.hint
    largest = replicate.settings.largest_rung
    direct = replicate.direct or online
    if not hint or hint.energy != goal:
        last_size = min(max(rung_size, int(_RUNG_MARGIN * lacking_ess)), largest)
        schedule.climb(sampler, goal, rung_size, last_size, rough=online, direct=direct)
        return
    # A hint's draws stand in for the last rung, once tempering has come that far alone.
    wanted_ess = sampler.pool.ess(goal) + lacking_ess
    schedule.climb(sampler, goal, rung_size, last=0, direct=direct)
    draws = int(_HINT_MARGIN * (wanted_ess - sampler.pool.ess(goal)) / hint.efficiency)
    sampler.add_draws(min(max(rung_size, draws), largest), hint.proposal)
    nodes.hint = None  # If its draws are not enough, it fits worse than it seemed to.


def _has_no_floor(
    replicate: Replicate, tracked: TrackedPlayer, checkpoint: _Checkpoint, attempt: int
) -> bool:
    """The weights run after ever more negative losses, and no rung that follows them settles.

    Where the loss has a floor, no posterior gets much more than d/2 below Bayes's.
    """
    if tracked.strategy.loss != RAW:
        return False
    pools = [x.sampler.pool for x in replicate.sampled]
    pools_before = [x.sampler.pool for x in checkpoint.classes if isinstance(x, SampledNodes)]
    is_unsettled = any(
        rung.autocorrelation or rung.conflict
        for pool, before in zip(pools, pools_before, strict=True)
        for rung in pool.rungs[len(before.rungs) :]
    )
    if attempt < _USUAL_ATTEMPTS and not is_unsettled:
        return False
    player = tracked.player
    behind = player.behind()
    under_player = expectation(np.exp(player.log_weights()), behind)
    under_bayes = expectation(np.exp(normalised(player.log_mass - behind)), behind)
    most_gain = _MOST_GAIN + max(x.family.dimensions for x in pools)
    return under_bayes - under_player > most_gain and under_player + player.offset < 0
