"""Taking the moves in turn, and passing over those that buy little."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from gposterior._core.types import Array
from gposterior._smc.moves.base import MakeMove, MoveInfo, Start, Tuning
from gposterior._smc.target import Particles, Target

_TRIAL_TURNS = 3
_REST = 4
"""A move that is outdone still takes one turn in so many, in case it comes to do better."""
_LONGEST_JUMP = 2.0
"""In sds. A longer one counts as this, so that a few far tails do not decide."""


class _Record:
    """How far each move has carried each coordinate: the mean squared jump, for a unit of cost."""

    def __init__(self, moves: int, scale: Array) -> None:
        self.scale = scale
        self.costs = np.zeros(moves)
        self.totals = np.zeros((moves, len(scale)))

    def note(self, move: int, before: Array, after: Array, cost: int) -> None:
        jumps = np.minimum(abs(after - before) / self.scale, _LONGEST_JUMP)
        self.totals[move] += np.mean(jumps * jumps, axis=0)
        self.costs[move] += cost

    def is_outdone(self, move: int, share: float) -> bool:
        """Whether, in every coordinate, it does less than this share of what another does."""
        if self.costs[move] < _TRIAL_TURNS:
            return False
        rates = self.totals / np.maximum(self.costs, 1)[:, None]
        return bool(np.all(rates[move] < share * rates.max(axis=0)))


def in_turn(
    particles: Particles,
    target: Target,
    tuning: Tuning,
    moves: Sequence[MakeMove],
    start: Start,
    scale: Array,
) -> Iterator[tuple[Particles, MoveInfo]]:
    """For ever. `scale` is about the sd of each coordinate.

    A turn that is passed over still counts in the cost, so that the other moves get no more.
    """
    made = [make_move(start) for make_move in moves]
    was_due = [False] * len(made)
    record = _Record(len(made), scale)
    saved_cost = 0
    for lap in itertools.count():
        has_turn = False
        for index, move in enumerate(made):
            if lap % _REST and was_due[index] and record.is_outdone(index, start.settings.outdone):
                has_turn = True
                saved_cost += 1
                continue
            result = move(particles, target, tuning)
            was_due[index] = result is not None
            if result:
                moved, info = result
                record.note(index, particles.points, moved.points, info.cost)
                particles, tuning, has_turn = moved, info.tuning, True
                yield particles, info._replace(cost=info.cost + saved_cost)
                saved_cost = 0
        if not has_turn:
            raise ValueError("None of the sampler's moves applies to this target.")
