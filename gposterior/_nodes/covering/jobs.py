"""What each replicate does for the `Ladder` method of the same name. It may be on a worker."""

from collections.abc import Sequence

from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._methods.player import Player
from gposterior._methods.strategy import Strategy
from gposterior._nodes import flat
from gposterior._nodes.covering.path import cover_path
from gposterior._nodes.covering.replicate import Replicate
from gposterior._nodes.covering.rungs import cover_weights
from gposterior._nodes.covering.tracking import TrackedPlayer
from gposterior._smc.proposals.base import Proposal


def cover(replicate: Replicate, strategies: Sequence[Strategy], online: bool, share: float) -> None:
    players = [TrackedPlayer(x) for x in strategies]
    model = replicate.first_model
    with flat.refusing_improper(model):
        if flat.is_flat(model):
            (nodes,) = replicate.sampled
            rung_size = replicate.rung_size(nodes, online)
            flat.begin(nodes, players, rung_size, online, replicate.improper)
        cover_path(replicate, [x for x in players if online or x.player.needs_rows], online)
        for tracked in players:
            report(f"Adapting nodes to {tracked.strategy.name}")
            tracked.player.rounds = model.rounds
            cover_weights(replicate, tracked, replicate.ess * share, online=False)


def cover_resamples(
    replicate: Replicate, strategy: Strategy, seeds: Sequence[int], ess: float
) -> None:
    model = replicate.first_model
    for seed in seeds:
        tracked = TrackedPlayer(strategy, resample=seed)
        tracked.player.rounds = model.rounds
        with flat.refusing_improper(model):
            # There are many of them, so they get the cheaper rungs of a path.
            cover_weights(replicate, tracked, ess, online=True)


def cover_player(replicate: Replicate, player: Player, strategy: Strategy, paid: Array) -> None:
    tracked = TrackedPlayer(strategy, player.copy(), paid.tolist())
    cover_weights(replicate, tracked, replicate.ess, online=False)


def add_draws(replicate: Replicate, proposal: Proposal, size: int) -> None:
    replicate.sampled[0].sampler.add_draws(size, proposal, is_seed=True)
