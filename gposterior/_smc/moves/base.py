"""What a move is, and the Metropolis–Hastings step that most moves are built on."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from gposterior._core.types import Array
from gposterior._smc.proposals.affine import Affine
from gposterior._smc.proposals.base import Proposal
from gposterior._smc.proposals.metric import Metric
from gposterior._smc.settings import Settings
from gposterior._smc.target import Particles, Target


@dataclass(frozen=True)
class Tuning:
    """What moves have learned of a target. Each move, and the next rung, starts from the latest."""

    affine: Affine | None = None
    """A Gaussian proposal."""
    is_normal: bool = False
    """Whether the target is close to that."""
    has_pivot: bool = False
    """Whether it is close to a normal only given one of its coordinates."""
    proposal: Proposal | None = None
    """The best independent proposal."""
    acceptance: float = 0.0
    """The share of its latest draws that were accepted."""
    is_choosing: bool = False
    """Proposals are still being tried, so the other moves wait."""
    funnel: Proposal | None = None
    """One that reaches into the neck of a funnel, if the particles show one."""
    local: Proposal | None = None
    """The best proposal that has coordinates for a local step."""
    metric: Metric | None = None
    step: float | None = None
    """The metric and the leapfrog step of Hamiltonian moves."""
    is_sufficient: bool = False
    """One move is mixing the particles alone, so the others may sit out."""


class MoveInfo(NamedTuple):
    """How one turn of a move went."""

    accepted: Array
    """Which particles moved."""
    tuning: Tuning
    """The tuning that the move was given, with whatever it has learned."""
    cost: int = 1
    """How many of `max_moves` it counts as."""
    log_ratios: Array | None = None
    """log(target / tuning.proposal) at all the draws from that proposal so far, for a bridge."""
    is_fresh: bool = False
    """Whether an accepted particle owes nothing to where it was."""


class Move(Protocol):
    def __call__(
        self, particles: Particles, target: Target, tuning: Tuning
    ) -> tuple[Particles, MoveInfo] | None:
        """Particles that follow the target if the old ones did. None to sit this turn out."""


class Start(NamedTuple):
    """What a move is told when it is made, which is once for each attempt to mix a rung."""

    rng: np.random.Generator
    settings: Settings
    guesses: Iterable[Proposal | None] = ()
    """Proposals that owe nothing to the particles."""
    is_settled: bool = False
    """Whether the particles follow the target already, and the tuning was fitted to it."""


MakeMove = Callable[[Start], Move]


def metropolis(
    particles: Particles,
    proposed: Array,
    target: Target,
    rng: np.random.Generator,
    under: Proposal | None = None,
) -> tuple[Particles, Array, Array]:
    """One step with a move that is reversible `under` a proposal, or else symmetric.

    Returns the particles, which of them moved, and log(target / proposal) at the proposed points.
    """
    log_targets = target.log_density(proposed)
    new_log_ratios = log_targets
    old_log_ratios = particles.log_targets
    if under:
        new_log_ratios = new_log_ratios - under.log_density(proposed)
        new_log_ratios = np.where(np.isfinite(new_log_ratios), new_log_ratios, -np.inf)
        old_log_ratios = old_log_ratios - under.log_density(particles.points)
    accepted = accept(new_log_ratios - old_log_ratios, rng)
    moved = after_acceptance(particles, Particles(proposed, log_targets), accepted)
    return moved, accepted, new_log_ratios


def accept(log_ratios: Array, rng: np.random.Generator) -> Array:
    """Which proposals to accept, given the logs of their Metropolis–Hastings ratios."""
    log_uniforms = -rng.standard_exponential(len(log_ratios))
    return log_ratios > log_uniforms


def after_acceptance(current: Particles, proposed: Particles, accepted: Array) -> Particles:
    return Particles(
        np.where(accepted[:, None], proposed.points, current.points),
        np.where(accepted, proposed.log_targets, current.log_targets),
    )


def adapted_step(step: float, accepted: Array, settings: Settings) -> float:
    """A local move's next step: longer if too many were accepted, and shorter if too few."""
    return step * math.exp(2 * (accepted.mean() - settings.local_acceptance))
