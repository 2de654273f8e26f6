"""The choice between the two searches for modes."""

from gposterior._core.types import Array
from gposterior._smc.modes import with_gradients, without_gradients
from gposterior._smc.modes.base import Modes
from gposterior._smc.moves.base import Start
from gposterior._smc.target import Energy, TargetFamily


def find_modes(family: TargetFamily, energy: Energy, hints: Array, start: Start) -> Modes:
    """The modes of this energy's target. `hints` are more points to climb from."""
    if family.has_gradients and not family.discrete.any():
        return with_gradients.search(family, energy, hints, start)
    if family.dimensions > start.settings.mode_dimensions:
        return Modes()
    return Modes(seeds=without_gradients.seeds(family, energy, start.settings, start.rng, hints))
