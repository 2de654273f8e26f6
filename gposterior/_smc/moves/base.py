"""What a move is."""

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
    proposal: Proposal | None = None
    acceptance: float = 0.0
    """The best independent proposal, and how it has fared."""
    is_choosing: bool = False
    """Proposals are still being tried, so the other moves wait."""
    funnel: Proposal | None = None
    local: Proposal | None = None
    """The best that has coordinates for a local step."""
    metric: Metric | None = None
    step: float | None = None
    """Of Hamiltonian moves."""
    is_sufficient: bool = False
    """One move is mixing the particles alone, so the others may sit out."""


class Report(NamedTuple):
    accepted: Array
    tuning: Tuning
    cost: int = 1
    """How many of `max_moves` it counts as."""
    log_ratios: Array | None = None
    """log(target / tuning.proposal) at all the draws from that proposal so far, for a bridge."""
    is_fresh: bool = False
    """Whether an accepted particle owes nothing to where it was."""


class Move(Protocol):
    def __call__(
        self, particles: Particles, target: Target, tuning: Tuning
    ) -> tuple[Particles, Report] | None:
        """Particles that follow the target if the old ones did. None to sit this turn out."""


class Start(NamedTuple):
    """What a move is told when it is made, which is once for each attempt to mix a rung."""

    rng: np.random.Generator
    settings: Settings
    guesses: Iterable[Affine | None] = ()
    """Proposals that owe nothing to the particles."""


MakeMove = Callable[[Start], Move]


def metropolis(
    particles: Particles, proposed: Array, target: Target, rng: np.random.Generator,
    under: Proposal | None = None,
) -> tuple[Particles, Array, Array]:  # fmt: skip
    """One step with a move that is reversible `under` a proposal, or else symmetric.

    Returns the particles, which of them moved, and log(target / proposal) at the proposed points.
    """
    log_targets = target.log_density(proposed)
    new, old = log_targets, particles.log_targets
    if under:
        new, old = new - under.log_density(proposed), old - under.log_density(particles.points)
        new = np.where(np.isfinite(new), new, -np.inf)
    accepted = new - old > -rng.standard_exponential(len(proposed))
    points = np.where(accepted[:, None], proposed, particles.points)
    return Particles(points, np.where(accepted, log_targets, particles.log_targets)), accepted, new
