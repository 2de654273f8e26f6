"""What both searches for modes share."""

from collections.abc import Sequence
from typing import NamedTuple

from gposterior._smc.proposals.base import Proposal
from gposterior._smc.warmup import Warmed

SHARPER = 1000.0
"""Under a loss that counts so much more, the optimiser goes where the data alone would have it."""
MODE_DF = 6.0
"""The degrees of freedom of a Student t proposal at a mode."""


class Modes(NamedTuple):
    """The modes that matter. Both are empty if there is one mode, which tempering will find."""

    basins: Sequence[Warmed] = ()
    """Particles in each, if the search seems to have found them all."""
    seeds: Sequence[Proposal] = ()
    """Otherwise proposals at some, which tempering takes up where they matter."""
