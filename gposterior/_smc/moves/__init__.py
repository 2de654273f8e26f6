"""Markov moves, one file each. A move leaves its target invariant, and reports how it fared.

The sampler is handed a list of them and calls each in turn. A move that has nothing to add sits
out: Hamiltonian moves need gradients, and local ones are idle while independent proposals are
accepted.

`base` has what the moves share, and `leapfrog` is the kernel of `hamiltonian`.
"""

from gposterior._smc.moves.base import MakeMove
from gposterior._smc.moves.differential import CoordinateDifference, WholeDifference
from gposterior._smc.moves.hamiltonian import Hamiltonian
from gposterior._smc.moves.independent import FunnelJump, Independent
from gposterior._smc.moves.pcn import CrankNicolson

MOVES: list[MakeMove] = [
    Hamiltonian,
    Independent,
    FunnelJump,
    CrankNicolson,
    WholeDifference,
    CrankNicolson,
    CoordinateDifference,
]
"""In the order of their turns. The first two tell the others, in `Tuning`, when to sit out."""
