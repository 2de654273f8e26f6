"""One independent ladder: it plays the methods on its own nodes, and adds rungs where they thin."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gposterior._core.arguments import child
from gposterior._core.loss import RAW
from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._core.vectors.weights import effective_size, expectation, log_sum, normalised
from gposterior._methods.player import Player
from gposterior._methods.strategy import Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._nodes import flat
from gposterior._nodes.classes import ClassNodes, SampledNodes
from gposterior._nodes.targets import LossTargets, Prefix
from gposterior._nodes.tracking import TrackedPlayer, play_rows
from gposterior._smc import schedule
from gposterior._smc.hint import Hint
from gposterior._smc.modes.base import Modes
from gposterior._smc.moves.base import MakeMove
from gposterior._smc.proposals.base import Proposal
from gposterior._smc.sampler import Sampler
from gposterior._smc.settings import SETTINGS, Settings
from gposterior._smc.target import PRIOR, Energy

_FEW_CHECKS, _MORE_CHECKS, _MOST_CHECKS = 8, 32, 128
"""Late posteriors move slowly, so a path is checked a few times while its rounds double. A stretch
that ends short of nodes is played again with more checks, and with the most if it has moved far."""
_FAR = 0.9
"""The share of the effective size that is then lacking."""
_RECENT = 4
"""A path is also checked more often than it needed nodes, going by the last so many times."""


def _within(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


class Plan(NamedTuple):
    """What is known of a class before it is sampled."""

    has_gradients: bool = False
    energy: Energy = PRIOR
    modes: Modes = Modes()
    draws: Array | None = None
    """A target, its modes, and draws that are known to follow it."""
    hint: Hint | None = None


class Shortfall(NamedTuple):
    nodes: SampledNodes
    step: int
    lack: float


class Replicate:
    def __init__(
        self, settings: Settings, moves: Sequence[MakeMove], rng: np.random.Generator, direct: bool
    ) -> None:
        """A `direct` one need not cover what lies between the prior and its posteriors."""
        self.settings, self.moves, self.rng, self.direct = settings, moves, rng, direct
        self.ess = settings.budget / settings.replicates
        self.classes: list[ClassNodes] = []
        self.plans: list[Plan] = []
        self.log_prior = np.empty(0)
        self.improper: dict[str, int] = {}
        """For a `Strategy.key`, the most rows on which it had no proper posterior."""
        self.max_inverse_temperature = 0.0

    @property
    def sampled(self) -> list[SampledNodes]:
        return [x for x in self.classes if isinstance(x, SampledNodes)]

    def attach(self, models: Sequence[Evaluator], log_prior: Array) -> None:
        self.log_prior = log_prior
        for own, model in zip(self.classes, models, strict=False):
            own.attach(model)
        while len(self.classes) < len(models):
            self.classes.append(self._start(models[len(self.classes)], self.plans.pop(0)))

    def _step(self, own: SampledNodes, online: bool) -> int:
        """The size of a rung."""
        settings, dimensions = self.settings, own.targets.dimensions
        if own.targets.has_gradients:
            size = float(settings.gradient_rung_size)
        elif online:
            size = _within(settings.path_particles / dimensions, *settings.path_rung_sizes)
            shrunk = size * math.sqrt(settings.long_path / own.model.rounds)
            size = _within(shrunk, settings.long_path_rung_size, size)
        else:
            size = _within(settings.particles_per_dimension * dimensions, *settings.rung_sizes)
        size *= math.sqrt(settings.budget / SETTINGS.budget)
        return max(min(int(size), settings.largest_rung), 20)

    def _start(self, model: Evaluator, plan: Plan) -> ClassNodes:
        if not model.dimensions:
            return ClassNodes(model)
        targets = LossTargets(model, plan.has_gradients)
        sampler = Sampler(targets, self.moves, self.settings, child(self.rng))
        own = SampledNodes(model, targets, sampler, plan.hint)
        schedule.begin(sampler, step := self._step(own, online=False))
        with flat.refusing_improper(model):
            if plan.modes.seeds and targets.flat.any():  # Seeds alone are no start for tempering.
                flat.reach(sampler, plan.energy, step)
            for seed in plan.modes.seeds:
                sampler.add_draws(2 * step, seed, is_seed=True)
            is_seed = not (self.direct or targets.flat.any())
            sampler.add_basins(plan.modes.basins, plan.energy, step, is_seed)
            if plan.draws is not None:
                size = min(int(1.05 * self.ess) + 20, self.settings.largest_rung)
                sampler.add_from(plan.draws, plan.energy, size)
        return own

    def cover(self, strategies: Sequence[Strategy], online: bool, share: float = 1.0) -> None:
        """Cover the terminal posteriors with a `share` of the budget, and the paths if `online`."""
        players, model = list(map(TrackedPlayer, strategies)), self.classes[0].model
        with flat.refusing_improper(model):
            if flat.is_flat(model):
                self._begin_flat(players, online)
            self._sweep([x for x in players if online or x.player.needs_rows], online)
            for tracked in players:
                report(f"Adapting nodes to {tracked.strategy.name}")
                tracked.player.rounds = model.rounds
                self._cover(tracked, self.ess * share, online=False)

    def cover_resamples(self, strategy: Strategy, seeds: Sequence[int], ess: float) -> None:
        for seed in seeds:
            tracked = TrackedPlayer(strategy)
            tracked.player.rounds, tracked.resample = self.classes[0].model.rounds, seed
            with flat.refusing_improper(self.classes[0].model):
                self._cover(tracked, ess, online=True)

    def cover_player(self, player: Player, strategy: Strategy, paid: Array) -> None:
        """Cover a player that has come this far on other nodes."""
        self._cover(TrackedPlayer(strategy, player.copy(), paid.tolist()), self.ess, online=False)

    def add_draws(self, proposal: Proposal, size: int) -> None:
        self.sampled[0].sampler.add_draws(size, proposal, is_seed=True)

    def _begin_flat(self, players: list[TrackedPlayer], online: bool) -> None:
        (own,), step = self.sampled, self._step(self.sampled[0], online)
        for tracked in players:
            rate = flat.final_rate(tracked.player, own.model.rounds)
            if not own.size:
                flat.reach(own.sampler, {Prefix(own.model.rounds): rate}, step)
            if online and tracked.strategy.key not in self.improper:
                first = flat.first_proper_round(own.sampler, tracked.player, own.model.rounds, step)
                self.improper[tracked.strategy.key] = first - 1

    def _sweep(self, players: list[TrackedPlayer], online: bool) -> None:
        model, t, additions, tried = self.classes[0].model, 0, deque([0], _RECENT), 0
        # A group's first rows move its effect far, however late they come.
        has_groups = any(x.targets.prior.has_hierarchy for x in self.sampled)
        while players and t < model.rounds:
            report(f"Adapting nodes to round {t + 1:,} of {model.rounds:,}")
            for tracked in players:
                tracked.seat(self.classes, self.log_prior)
            longest = int((t - additions[0]) / (1.5 * _RECENT))
            if t >= tried:
                checks, stride = _MORE_CHECKS, min(t // _FEW_CHECKS, longest)
                if stride > 2 * max(t // checks, 1) and not has_groups:
                    tried = min(t + stride, model.rounds)
                    if not (lack := self._try_rows(players, t, tried, online)):
                        t = tried
                        continue
                    checks = _MOST_CHECKS if lack > _FAR else checks
            stride = min(t // checks, longest)
            size, start = sum(x.size for x in self.classes), t
            play_rows(players, self.classes, start, t := min(t + max(stride, 1), model.rounds))
            for tracked in self._due(players, online):
                self._cover(tracked, None, online=True)
            if sum(x.size for x in self.classes) > size:
                additions.append(t)

    def _due(self, players: list[TrackedPlayer], online: bool) -> Iterator[TrackedPlayer]:
        """Those whose weights of this round need nodes."""
        is_flat = flat.is_flat(self.classes[0].model)
        for tracked in players:
            t, strategy = tracked.player.rounds, tracked.strategy
            is_early = is_flat and t <= self.improper[strategy.key]
            if (online or tracked.player.needs_path) and not (is_early or t < strategy.opening):
                yield tracked

    def _try_rows(self, players: list[TrackedPlayer], start: int, stop: int, online: bool) -> float:
        """The share of the effective size that is lacking after them. If any is, they are taken
        back."""
        before = [(x.player.copy(), len(x.paid)) for x in players]
        totals = [(own, x.prefix, own.totals(x.prefix)) for own in self.classes for x in players]
        try:
            play_rows(players, self.classes, start, stop)
            thin = [
                x for due in self._due(players, online) for x in self._shortfalls(due, None, True)
            ]
            if not thin:
                return 0.0
            lack = max(x.lack / x.step for x in thin) / self.settings.path_overlap
        except ValueError:  # No node is left, which those added on the way may mend.
            lack = 1.0
        for tracked, (player, paid) in zip(players, before, strict=True):
            tracked.player, tracked.paid[paid:] = player, []
        for own, prefix, known in totals:
            own.remember(prefix, known)
        return lack

    def _cover(self, tracked: TrackedPlayer, ess: float | None, online: bool) -> None:
        """Add rungs until the player's weights are worth `ess`, or a fair share of a rung."""
        prefix, settings, top_ups, before = tracked.prefix, self.settings, 0, None
        self._find_support(prefix, search=not online)
        most_top_ups = settings.most_top_ups + 4 * (ess or 0) / settings.largest_rung
        for attempt in range(settings.most_attempts):
            tracked.seat(self.classes, self.log_prior)
            if before and self._has_no_floor(tracked, before[2], attempt):
                tracked.player, tracked.sizes, self.classes = before
                self.improper[tracked.strategy.key] = prefix.rounds
                return
            if not (thin := self._shortfalls(tracked, ess, online)) or top_ups > most_top_ups:
                break
            before = before or (
                tracked.player.copy(),
                tracked.sizes,
                [x.copy() for x in self.classes],
            )
            beta = tracked.inverse_temperature()
            for own, step, lack in thin:
                top_ups += own.sampler.pool.ess({prefix: beta}) > step
                self._climb(own, {prefix: beta}, step, lack, online)
        if not online:
            covered = tracked.inverse_temperature() / tracked.strategy.width
            self.max_inverse_temperature = max(self.max_inverse_temperature, covered)

    def _climb(self, own: SampledNodes, goal: Energy, step: int, lack: float, online: bool) -> None:
        """A hint's draws stand in for the last rung, once tempering has come that far alone."""
        sampler, hint, largest = own.sampler, own.hint, self.settings.largest_rung
        direct = self.direct or online
        if not hint or hint.energy != goal:
            last = min(max(step, int(1.1 * lack)), largest)
            schedule.climb(sampler, goal, step, last, rough=online, direct=direct)
            return
        wanted = sampler.pool.ess(goal) + lack
        schedule.climb(sampler, goal, step, last=0, direct=direct)
        size = int(1.2 * (wanted - sampler.pool.ess(goal)) / hint.efficiency)
        sampler.add_draws(min(max(step, size), largest), hint.proposal)
        own.hint = None  # If its draws are not enough, it fits worse than it seemed to.

    def _has_no_floor(self, tracked: TrackedPlayer, before: list[ClassNodes], attempt: int) -> bool:
        """The weights run after ever more negative losses, and no rung that follows them settles.

        Where the loss has a floor, no posterior gets much more than d/2 below Bayes's.
        """
        earlier = [len(x.sampler.pool.rungs) for x in before if isinstance(x, SampledNodes)]
        pools = [x.sampler.pool for x in self.sampled]
        added = [rung for pool, n in zip(pools, earlier, strict=True) for rung in pool.rungs[n:]]
        unsettled = any(rung.autocorrelation or rung.conflict for rung in added)
        if tracked.strategy.loss != RAW or not (attempt >= 3 or unsettled):
            return False
        player, behind = tracked.player, tracked.player.behind()
        own = expectation(np.exp(player.log_weights()), behind)
        gain = expectation(np.exp(normalised(player.log_mass - behind)), behind) - own
        return gain > 5 + max(x.family.dimensions for x in pools) and own + player.offset < 0

    def _find_support(self, prefix: Prefix, search: bool) -> None:
        for own in self.sampled:
            if own.totals(prefix).min() == np.inf and not own.is_barren:
                step = self._step(own, online=False)
                own.is_barren = not schedule.climb(own.sampler, {prefix: 1e-300}, step, step)
            if search and prefix.rounds and not own.is_barren:
                own.search_prior(prefix)
        if all(x.totals(prefix).min() == np.inf for x in self.classes):
            raise ValueError(
                "The loss is +inf at every node, even after "
                f"{sum(x.size for x in self.classes):,} draws from the prior. Check the loss, or "
                "write its constraints into the prior."
            )

    def _shortfalls(
        self, tracked: TrackedPlayer, ess: float | None, online: bool
    ) -> list[Shortfall]:
        edges, settings = np.cumsum(tracked.sizes)[:-1], self.settings
        player, thin = tracked.player, []
        if len(self.classes) == 1 and self.sampled and not ess:  # Most checks of a path end here.
            (lone,), weights = self.sampled, player.weigh()
            is_covered = weights.sum() ** 2 > settings.path_overlap * self._step(lone, online) * (
                weights @ weights
            )
            if is_covered and not any(x.is_seed for x in lone.sampler.pool.rungs):
                return []
        parts = proxies = np.split(player.log_weights(), edges)
        if len(parts) > 1:  # A class with no weight at its nodes may have some between them.
            with np.errstate(over="ignore"):
                tempered = player.log_mass - tracked.inverse_temperature() * player.behind()
            proxies = np.split(normalised(tempered), edges)
        for own, part, proxy in zip(self.classes, parts, proxies, strict=True):
            if not isinstance(own, SampledNodes) or proxy.max() == -np.inf:
                continue
            step = self._step(own, online)
            wanted = ess or settings.path_overlap * step
            if log_sum(part) < math.log(settings.minor_class):
                if online and log_sum(proxy) < math.log(settings.negligible_class):
                    continue
                part, wanted = proxy, wanted / 2
            if (lack := wanted - effective_size(own.sampler.pool.without_seeds(part))) > 0:
                thin.append(Shortfall(own, step, lack))
        return thin
