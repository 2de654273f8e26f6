"""The preconditioned Crank–Nicolson step (Cotter et al. 2013), in a proposal's coordinates."""

from gposterior._smc.moves.base import MoveInfo, Start, Tuning, adapted_step, metropolis
from gposterior._smc.proposals.base import Crossed, Transport
from gposterior._smc.target import Particles, Target


class CrankNicolson:
    """A local move for when independent proposals are seldom accepted."""

    def __init__(self, start: Start) -> None:
        self.rng = start.rng
        self.settings = start.settings
        self.step = self.settings.longest_pcn_step

    def __call__(
        self, particles: Particles, target: Target, tuning: Tuning
    ) -> tuple[Particles, MoveInfo] | None:
        local = tuning.local
        if not isinstance(local, Transport | Crossed) or tuning.is_sufficient or tuning.is_choosing:
            return None
        if tuning.acceptance >= self.settings.fair_acceptance:
            return None
        proposed = local.pcn_step(particles.points, self.step, self.rng)
        particles, accepted, _ = metropolis(particles, proposed, target, self.rng, local)
        step = adapted_step(self.step, accepted, self.settings)
        self.step = min(step, self.settings.longest_pcn_step)
        return particles, MoveInfo(accepted, tuning)
