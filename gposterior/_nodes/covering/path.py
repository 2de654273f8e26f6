"""Covering the posteriors of all the rounds, without checking each one.

Late posteriors move slowly, so the ESS is checked only a few times while the number of rounds
doubles. A long stretch is played on trial. If it ends short of nodes it is undone, and played again
with more checks, at which rungs are added.
"""

from collections import deque
from collections.abc import Iterator, Sequence

from gposterior._core.progress import report
from gposterior._nodes import flat
from gposterior._nodes.covering.replicate import Replicate
from gposterior._nodes.covering.rungs import cover_weights
from gposterior._nodes.covering.shortfall import shortfalls
from gposterior._nodes.covering.tracking import TrackedPlayer, play_rows

# The number of checks while the rounds double: on trial, as a rule, and after moving far.
_FEW_CHECKS = 8
_MORE_CHECKS = 32
_MOST_CHECKS = 128
_FAR = 0.9
"""A trial has moved far if it ends without this share of the ESS."""
_RECENT = 4
_CHECKS_PER_ADDITION = 1.5
"""A path is also checked more often than it needed nodes, going by the last `_RECENT` times."""


def cover_path(replicate: Replicate, players: Sequence[TrackedPlayer], online: bool) -> None:
    """Play all the rounds, and add rungs wherever a player that needs them falls short."""
    rounds = replicate.first_model.rounds
    # A group's first rows move its effect far, however late they come.
    has_groups = any(x.targets.prior.has_hierarchy for x in replicate.sampled)
    additions = deque([0], _RECENT)  # The latest rounds at which nodes were added.
    checks = _MORE_CHECKS
    trial_end = 0
    t = 0
    while players and t < rounds:
        report(f"Adapting nodes to round {t + 1:,} of {rounds:,}")
        for tracked in players:
            replicate.seat(tracked)
        longest_stride = int((t - additions[0]) / (_CHECKS_PER_ADDITION * _RECENT))
        if t >= trial_end:
            checks = _MORE_CHECKS
            stride = min(t // _FEW_CHECKS, longest_stride)
            if stride > 2 * max(t // checks, 1) and not has_groups:
                trial_end = min(t + stride, rounds)
                lacking = _play_on_trial(replicate, players, t, trial_end, online)
                if not lacking:
                    t = trial_end
                    continue
                if lacking > _FAR:
                    checks = _MOST_CHECKS
        stride = max(min(t // checks, longest_stride), 1)
        stop = min(t + stride, rounds)
        size_before = replicate.size
        play_rows(players, replicate.classes, t, stop)
        for tracked in _in_need(replicate, players, online):
            cover_weights(replicate, tracked, None, online=True)
        if replicate.size > size_before:
            additions.append(stop)
        t = stop


def _in_need(
    replicate: Replicate, players: Sequence[TrackedPlayer], online: bool
) -> Iterator[TrackedPlayer]:
    """Those whose weights of this round must be covered."""
    for tracked in players:
        if flat.is_still_improper(replicate.first_model, tracked, replicate.improper):
            continue
        is_wanted = online or tracked.player.needs_path
        if is_wanted and tracked.player.rounds >= tracked.strategy.opening:
            yield tracked


def _play_on_trial(
    replicate: Replicate, players: Sequence[TrackedPlayer], start: int, stop: int, online: bool
) -> float:
    """The share of the ESS that is lacking after these rounds. If any is, they are undone."""
    players_before = [(x.player.copy(), len(x.paid)) for x in players]
    totals_before = [
        (nodes, x.prefix, nodes.totals(x.prefix)) for nodes in replicate.classes for x in players
    ]
    try:
        play_rows(players, replicate.classes, start, stop)
        lacking_per_particle = [
            shortfall.lacking_ess / shortfall.rung_size
            for tracked in _in_need(replicate, players, online)
            for shortfall in shortfalls(replicate, tracked, None, online=True)
        ]
        if not lacking_per_particle:
            return 0.0
        lacking = max(lacking_per_particle) / replicate.settings.path_overlap
    except ValueError:  # No node is left, which those added on the way may mend.
        lacking = 1.0
    for tracked, (player, payments) in zip(players, players_before, strict=True):
        tracked.player = player
        del tracked.paid[payments:]
    for nodes, prefix, totals in totals_before:
        nodes.remember(prefix, totals)
    return lacking
