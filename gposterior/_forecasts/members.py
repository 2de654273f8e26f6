"""Members that play any method, through its `Player`.

A player is seated afresh each round on the experts that are awake, from sums that are discounted
here. Methods that have the adaptive rate play it, which needs no scale. The others are built for
losses in [0, 1], and get each round's losses over the widest recent range.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gposterior._core.types import Array, frozen
from gposterior._methods.care import MetaCare
from gposterior._methods.coinbetting import CoinBetting
from gposterior._methods.ftrl import Ftrl
from gposterior._methods.player import Player
from gposterior._methods.potential import Potential
from gposterior._methods.squint import Squint
from gposterior._methods.strategy import Method, Strategy

_ROUNDS, _RANGE, _GAP, _CARE_LEAD = range(4)
_TINY = 1e-120  # As in the kernels, a long run of ties must not make the sums underflow.


def scale_free(method: Method) -> Strategy:
    strategy = Strategy(method)
    return Strategy(method, "adaptive") if strategy.kind.adapts_to_auto_range else strategy


def fresh_player(strategy: Strategy, size: int) -> Any:
    return strategy.player(np.full(size, -math.log(size)), finite=True)


class Players(NamedTuple):
    """A member's sums are Σ ℓ, and then its method's `extras`, less their starting values."""

    strategy: Strategy
    discounts: Array

    def _seated(self, sums: Array, scalars: Array, awake: Array) -> Player:
        player = fresh_player(self.strategy, int(awake.sum()))
        totals = sums[0, awake]
        player.retotal(totals)
        player.extras += sums[1 : 1 + len(player.extras), awake]
        player.rounds = math.ceil(scalars[_ROUNDS])
        if isinstance(player, Potential):
            # The combination's own linearised loss is 0. A lead that is only rounding is none.
            player.lead = -player.offset if abs(player.offset) > 1e-12 else 0.0
        if isinstance(player, Ftrl):
            player.mixability_gap = float(scalars[_GAP])
        if isinstance(player, MetaCare):
            player.care_lead = float(scalars[_CARE_LEAD])
        return player

    def weigh(self, m: int, sums: Array, scalars: Array, awake: Array, out: Array) -> None:
        out[:] = awake
        if out.sum() > 1:
            out[awake] = np.exp(self._seated(sums, scalars, awake).log_weights())

    def absorb(self, m: int, sums: Array, scalars: Array, awake: Array, row: Array) -> None:
        kept = self.discounts[m] if scalars[_RANGE] > _TINY else 1.0
        losses = row[awake]
        spread = float(np.ptp(losses))
        scalars[_RANGE] = max(kept * scalars[_RANGE], spread)
        if spread and self.strategy.eta is None:
            losses = losses / scalars[_RANGE]
        player = self._seated(sums, scalars, awake) if spread else None
        self._discount(sums, scalars, kept)
        if player is None:
            return
        sums[0, awake] += losses
        low, high, before = float(losses.min()), float(losses.max()), player.state()
        if len(player.extras):
            extras = player.fresh_extras(len(losses))
            held = slice(1, 1 + len(extras))
            moved = np.ascontiguousarray(extras + sums[held, awake])
            player.update_extras(moved, frozen(losses), 0.0, 0.0, player.rounds + 1)
            sums[held, awake] = self._stored(moved) - extras
        elif self.strategy.eta or isinstance(player, MetaCare):
            player.absorb(frozen(losses), low, high, player.pay(frozen(losses), low, high))
            for slot, name in ((_GAP, "mixability_gap"), (_CARE_LEAD, "care_lead")):
                scalars[slot] += player.state().get(name, 0.0) - before.get(name, 0.0)
        scalars[_ROUNDS] += 1

    def _stored(self, extras: Array) -> Array:
        """A gambler's wealth is kept as its logarithm alone, which can be discounted."""
        if self.strategy.kind is CoinBetting:
            extras[2] += np.log(extras[1])
            extras[1] = 1.0
        return extras

    def _discount(self, sums: Array, scalars: Array, kept: float) -> None:
        """Sums of losses shrink by γ, and sums of squares by γ², as does the t that bounds them."""
        kind = self.strategy.kind
        sums[0] *= kept
        sums[1:] *= kept * kept if kind is Squint else kept
        scalars[_ROUNDS] *= kept if kind is CoinBetting else kept * kept
        scalars[_GAP:] *= kept
