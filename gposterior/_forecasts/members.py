"""Members that play any method, through its `Player`.

Each round a new player is made for the experts that are awake, from sums that are discounted
here. Methods that have the adaptive rate play it, which needs no scale. The others are built for
losses in [0, 1], and get each round's losses over the widest recent range.
"""

import math
from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array, frozen
from gposterior._methods.care import MetaCare
from gposterior._methods.coinbetting import CoinBetting
from gposterior._methods.ftrl import Ftrl
from gposterior._methods.player import Player
from gposterior._methods.potential import Potential
from gposterior._methods.squint import Squint
from gposterior._methods.strategy import Method, Strategy

# A member's scalars
_ROUNDS, _RANGE, _GAP, _CARE_LEAD = range(4)
_TINY = 1e-120  # As in the kernels, a long run of ties must not make the sums underflow.
_ROUNDING = 1e-12
# Rows of CoinBetting's extras
_WEALTH = 1
_LOG_WEALTH = 2


def scale_free(method: Method) -> Strategy:
    """The method at the adaptive rate if it has one, and otherwise as it is."""
    strategy = Strategy(method)
    return Strategy(method, "adaptive") if strategy.kind.adapts_to_auto_range else strategy


def fresh_player(strategy: Strategy, size: int) -> Player:
    """A player with a uniform prior, before its first round."""
    return strategy.player(np.full(size, -math.log(size)), finite=True)


class PlayerMembers(NamedTuple):
    """A member's sums are Σ ℓ, and then its method's `extras`, less their starting values."""

    strategy: Strategy
    discounts: Array

    def _restored_player(self, sums: Array, scalars: Array, awake: Array) -> Player:
        player = fresh_player(self.strategy, int(awake.sum()))
        player.retotal(sums[0, awake])
        player.extras += sums[1 : 1 + len(player.extras), awake]
        player.rounds = math.ceil(scalars[_ROUNDS])
        if isinstance(player, Potential):
            # The combination's own linearised loss is 0. A lead that is only rounding is none.
            player.lead = -player.offset if abs(player.offset) > _ROUNDING else 0.0
        if isinstance(player, Ftrl):
            player.mixability_gap = float(scalars[_GAP])
        if isinstance(player, MetaCare):
            player.care_lead = float(scalars[_CARE_LEAD])
        return player

    def weigh(self, sums: Array, scalars: Array, awake: Array, out: Array) -> None:
        out[:] = awake
        if out.sum() > 1:
            out[awake] = np.exp(self._restored_player(sums, scalars, awake).log_weights())

    def absorb(self, m: int, sums: Array, scalars: Array, awake: Array, row: Array) -> None:
        """Discount member m's sums, and add a row of linearised losses to them."""
        discount = self.discounts[m] if scalars[_RANGE] > _TINY else 1.0
        losses = row[awake]
        spread = float(np.ptp(losses))
        scalars[_RANGE] = max(discount * scalars[_RANGE], spread)
        if not spread:
            self._discount(sums, scalars, discount)
            return
        if self.strategy.eta is None:
            losses = losses / scalars[_RANGE]
        player = self._restored_player(sums, scalars, awake)  # As it played, before the discount
        self._discount(sums, scalars, discount)
        sums[0, awake] += losses
        if len(player.extras):
            self._add_extras(player, sums, awake, frozen(losses))
        elif self.strategy.eta or isinstance(player, MetaCare):
            _add_scalars(player, scalars, frozen(losses))
        scalars[_ROUNDS] += 1

    def _add_extras(self, player: Player, sums: Array, awake: Array, losses: Array) -> None:
        initial = player.fresh_extras(len(losses))
        slots = slice(1, 1 + len(initial))
        extras = np.ascontiguousarray(initial + sums[slots, awake])
        player.update_extras(extras, losses, 0.0, 0.0, player.rounds + 1)
        if self.strategy.kind is CoinBetting:
            # Wealth is kept as its logarithm alone, which can be discounted.
            extras[_LOG_WEALTH] += np.log(extras[_WEALTH])
            extras[_WEALTH] = 1.0
        sums[slots, awake] = extras - initial

    def _discount(self, sums: Array, scalars: Array, discount: float) -> None:
        """Sums of losses shrink by γ, and sums of squares by γ², as does the t that bounds them."""
        kind = self.strategy.kind
        squared = discount * discount
        sums[0] *= discount
        sums[1:] *= squared if kind is Squint else discount
        scalars[_ROUNDS] *= discount if kind is CoinBetting else squared
        scalars[_GAP:] *= discount


def _add_scalars(player: Player, scalars: Array, losses: Array) -> None:
    """Let the player play the round, and add what its own running sums gained."""
    low = float(losses.min())
    high = float(losses.max())
    before = player.state()
    player.absorb(losses, low, high, player.pay(losses, low, high))
    after = player.state()
    for slot, name in ((_GAP, "mixability_gap"), (_CARE_LEAD, "care_lead")):
        scalars[slot] += after.get(name, 0.0) - before.get(name, 0.0)
