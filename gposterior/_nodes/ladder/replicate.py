"""One independent ladder: it plays the methods on its own nodes, and adds rungs where they thin."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gposterior._base.checks import child
from gposterior._base.progress import report
from gposterior._base.types import Array, take
from gposterior._kernels.block import Block, LossRange
from gposterior._kernels.weights import effective_size, expectation, log_sum, normalised
from gposterior._methods.loop import play
from gposterior._methods.player import Player, RoundError
from gposterior._methods.strategy import Strategy
from gposterior._nodes.ladder.climb import climb, worth
from gposterior._nodes.ladder.energy import PRIOR, Tally
from gposterior._nodes.ladder.pool import Pool, RungPool
from gposterior._problems.source import Source

_MOST_TRIES = 40
_MOST_TOP_UPS = 8
_LARGEST_RUNG = _SCOUTS = 20_000
_MINOR_CLASS, _NEGLIGIBLE_CLASS = math.log(1e-3), math.log(1e-8)


class Effort(NamedTuple):
    ess: float
    """The effective size that one replicate gives a terminal posterior."""
    scale: float
    """The size of rungs, against the default."""
    max_moves: int

    def step(self, dimensions: int, rounds: int, online: bool) -> int:
        if online:  # A path has many rungs, and its errors average out over the rounds.
            size = min(max(3000 / dimensions, 250), 800) * min(max((2000 / rounds) ** 0.5, 0.6), 1)
        else:
            size = min(max(500, 20 * dimensions), 2000)
        return max(min(int(size * self.scale), _LARGEST_RUNG), 20)


class Follower:
    """A player, and what it takes to move it onto more nodes."""

    def __init__(self, player: Player, loss_range: LossRange, paid: Sequence[float] = ()) -> None:
        self.player, self.loss_range, self.paid = player, loss_range, list(paid)
        self.sizes: list[int] = []
        self.resample: int | None = None

    @property
    def tally(self) -> Tally:
        return Tally(self.player.rounds, self.loss_range, self.resample)

    def seat(self, pools: list[Pool], log_prior: Array) -> None:
        sizes = [pool.size for pool in pools]
        if sizes == self.sizes:
            return
        player, old = self.player, self.sizes or [0] * len(pools)
        extras = []
        for pool, held, size in zip(
            pools, np.split(player.extras, np.cumsum(old), 1), old, strict=False
        ):
            extras += [held, self._replay(pool, size)] if size < pool.size else [held]
        log_mass = np.concatenate([x.log_mass() + w for x, w in zip(pools, log_prior, strict=True)])
        totals = np.concatenate([pool.totals(self.tally) for pool in pools])
        player.seat(log_mass, totals, np.hstack(extras))
        self.sizes = sizes

    def _replay(self, pool: Pool, first: int) -> Array:
        new = take(pool.values, slice(first, None))
        return self.player.replay(
            pool.size - first,
            lambda: (
                x.ranged(self.loss_range) for x in pool.source.blocks(new, 0, self.player.rounds)
            ),
            np.array(self.paid),
        )


class Replicate:
    def __init__(self, effort: Effort, rng: np.random.Generator) -> None:
        self.effort, self.rng = effort, rng
        self.pools: list[Pool] = []
        self.log_prior = np.empty(0)
        self.reach = 0.0
        """The sharpest posterior that has been covered, as a rate on the raw loss."""

    def attach(self, sources: Sequence[Source], log_prior: Array) -> None:
        self.log_prior = log_prior
        for pool, source in zip(self.pools, sources, strict=False):
            pool.source = source
        self.pools += map(self._start, sources[len(self.pools) :])

    def _start(self, source: Source) -> Pool:
        pool: Pool
        if not (source.space and source.space.dimensions):
            pool = Pool(*source.listed())
            pool.source = source
            return pool
        step = self.effort.step(source.space.dimensions, source.rounds, online=False)
        pool = RungPool(source, 2 * step, self.effort.max_moves, child(self.rng))
        if pool.guide:
            climb(pool, PRIOR, step, 2 * step)
        return pool

    def _follower(self, strategy: Strategy) -> Follower:
        return Follower(strategy.player(np.zeros(1), finite=False), strategy.loss_range)

    def cover(self, strategies: Sequence[Strategy], online: bool, share: float = 1.0) -> None:
        """Cover the terminal posteriors with a `share` of the budget, and the paths if `online`."""
        followers = [self._follower(strategy) for strategy in strategies]
        self._sweep([x for x in followers if online or x.player.needs_rows], online)
        for strategy, follower in zip(strategies, followers, strict=True):
            report(f"Adapting nodes to {strategy.name}")
            follower.player.rounds = self.pools[0].source.rounds
            self._cover(follower, self.effort.ess * share, online=False)

    def cover_resamples(self, strategy: Strategy, seeds: Sequence[int], ess: float) -> None:
        for seed in seeds:
            follower = self._follower(strategy)
            follower.player.rounds, follower.resample = self.pools[0].source.rounds, seed
            self._cover(follower, ess, online=True)

    def cover_player(self, player: Player, loss_range: LossRange, paid: Array) -> None:
        """Cover a player that has come this far on other nodes."""
        self._cover(
            Follower(player.copy(), loss_range, paid.tolist()), self.effort.ess, online=False
        )

    def _sweep(self, followers: list[Follower], online: bool) -> None:
        source, t = self.pools[0].source, 0
        while followers and t < source.rounds:
            report(f"Adapting nodes to round {t + 1:,} of {source.rounds:,}")
            for follower in followers:
                follower.seat(self.pools, self.log_prior)
            # Late posteriors move slowly, so they are checked less often.
            checkpoint = min(t + max(t // 128, 1), source.rounds)
            most = source.block_rows(4 * sum(pool.size for pool in self.pools))
            for start in range(t, checkpoint, most):
                self._play(followers, start, min(start + most, checkpoint))
            t = checkpoint
            for follower in followers:
                if online or follower.player.needs_path:
                    self._cover(follower, None, online=True)

    def _play(self, followers: list[Follower], start: int, stop: int) -> None:
        parts = [Block.of(pool.rows(start, stop)) for pool in self.pools]
        whole = Block.of(np.hstack([x.losses for x in parts])) if parts[1:] else parts[0]
        for loss_range in dict.fromkeys(x.loss_range for x in followers):
            ranged = whole.ranged(loss_range)
            with np.errstate(over="ignore"):
                sums = np.split(ranged.losses.sum(axis=0), np.cumsum([x.size for x in self.pools]))
                for pool, added in zip(self.pools, sums, strict=False):
                    pool.remember(
                        Tally(stop, loss_range), pool.totals(Tally(start, loss_range)) + added
                    )
            for x in followers:
                if x.loss_range == loss_range:
                    x.paid += play(x.player, ranged, self.pools[0].source.round_name, paying=False)

    def _cover(self, follower: Follower, ess: float | None, online: bool) -> None:
        """Add rungs until the player's weights are worth `ess`, or a fair share of a rung."""
        tally, top_ups = follower.tally, 0
        if not self._find_support(tally):
            raise ValueError(
                "The loss is +inf at every node, even after "
                f"{sum(pool.size for pool in self.pools):,} draws from the prior. Check the loss, "
                "or write its constraints into the prior."
            )
        for pool in self.pools:
            if isinstance(pool, RungPool) and tally.rounds and not (online or pool.barren):
                pool.scout(tally, _SCOUTS)
        for _ in range(_MOST_TRIES):
            follower.seat(self.pools, self.log_prior)
            thin = self._thin(follower, ess, online)
            if not thin or top_ups > _MOST_TOP_UPS + (ess or 0) / _LARGEST_RUNG * 4:
                break
            beta = self._sharpness(follower)
            for pool, step, lack, log_weights in thin:
                if worth(pool, {tally: beta}) > step:
                    top_ups += 1
                    if top_ups % 2 == 0:
                        beta = _where_heaviest(pool, tally, log_weights, beta)
                last = min(max(step, int(1.1 * lack)), _LARGEST_RUNG)
                climb(pool, {tally: beta}, step, last, online)
        if not online:
            width = np.ptp(tally.loss_range) if tally.loss_range else 1.0
            self.reach = max(self.reach, self._sharpness(follower) / width)

    def _find_support(self, tally: Tally) -> bool:
        for pool in self.pools:
            if (
                isinstance(pool, RungPool)
                and pool.totals(tally).min() == np.inf
                and not pool.barren
            ):
                step = self.effort.step(pool.dimensions, tally.rounds, online=False)
                pool.barren = not climb(pool, {tally: 1e-300}, step, step)
        return any(pool.totals(tally).min() < np.inf for pool in self.pools)

    def _sharpness(self, follower: Follower) -> float:
        try:
            beta = follower.player.sharpness()
        except RoundError as error:
            raise ValueError(f"{error}.") from None
        # An infinite rate is played only while all nodes tie, and the weights are then the prior.
        return max(beta, 1e-300) if math.isfinite(beta) else 1e-300

    def _thin(
        self, follower: Follower, ess: float | None, online: bool
    ) -> list[tuple[RungPool, int, float, Array]]:
        """The pools that fall short, each with its size of rung, its lack and its weights."""
        edges = np.cumsum(follower.sizes)[:-1]
        player, thin = follower.player, []
        parts = proxies = np.split(player.log_weights(), edges)
        if len(parts) > 1:  # A class with no weight at its nodes may have some between them.
            with np.errstate(over="ignore"):
                tempered = player.log_mass - self._sharpness(follower) * player.behind()
            proxies = np.split(normalised(tempered), edges)
        for pool, part, proxy in zip(self.pools, parts, proxies, strict=True):
            if not isinstance(pool, RungPool) or proxy.max() == -np.inf:
                continue
            step = self.effort.step(pool.dimensions, pool.source.rounds, online)
            wanted = ess or 0.4 * step
            if log_sum(part) < _MINOR_CLASS:
                if online and log_sum(proxy) < _NEGLIGIBLE_CLASS:
                    continue
                part, wanted = proxy, wanted / 2
            if (lack := wanted - effective_size(part)) > 0:
                thin.append((pool, step, lack, part))
        return thin


def _where_heaviest(pool: RungPool, tally: Tally, log_weights: Array, beta: float) -> float:
    """The rate whose rung sits on the largest weights, for posteriors that no one rate is like."""
    totals = pool.totals(tally)
    heavy = expectation(np.exp(normalised(2 * log_weights)), totals)
    rates = beta * np.geomspace(1 / 256, 16, 13)
    means = [
        expectation(np.exp(normalised(-pool.log_cover - pool.energy({tally: b}))), totals)
        for b in rates
    ]
    return float(rates[np.argmin(abs(np.array(means) - heavy))])
