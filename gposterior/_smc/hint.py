"""A proposal from draws that may or may not follow the target, such as those of a user's trace.

The draws themselves never become particles. Fresh ones from the proposal have a known density, so
they get their true weights in a pool, however wrong the trace was.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.weights import effective_size
from gposterior._smc.moves.base import Start
from gposterior._smc.moves.hamiltonian import metric_for
from gposterior._smc.proposals.affine import fit_moments, fit_upright
from gposterior._smc.proposals.base import Proposal
from gposterior._smc.proposals.centring import fit_centred
from gposterior._smc.target import Energy, Target

_TRIAL_DRAWS = 300


class Hint(NamedTuple):
    energy: Energy
    proposal: Proposal
    efficiency: float
    """The effective size of the proposal's draws under that energy's target, for each draw."""


@np.errstate(all="ignore")
def fit_hint(points: Array, energy: Energy, target: Target, start: Start) -> Hint | None:
    """None if no proposal is worth its draws."""
    try:
        for proposal in filter(None, _proposals(points, target, start)):
            draws = proposal.draw(_TRIAL_DRAWS, start.rng)
            log_ratios = target.log_density(draws) - proposal.log_density(draws)
            efficiency = effective_size(log_ratios) / _TRIAL_DRAWS
            if efficiency > start.settings.hint_efficiency:
                return Hint(energy, proposal, efficiency)
    except (ValueError, ArithmeticError):  # Chains that never moved have no shape to fit.
        pass
    return None


def _proposals(points: Array, target: Target, start: Start) -> Iterator[Proposal | None]:
    """The fits to the points that are worth trying, each made only when it is asked for."""
    if target.gradient and not target.discrete.any():
        yield metric_for(points, target, start.settings, start.settings.most_rank)
    else:
        yield fit_centred(points, len(points), target.hierarchy(np.median(points, axis=0)))
        yield fit_moments(points, fit_upright(points), len(points))
