"""One independent copy of the ladder: its nodes for each class, and how those begin."""

import math
from collections.abc import Sequence

import numpy as np

from gposterior._core.arguments import child
from gposterior._core.types import Array
from gposterior._models.evaluator import Evaluator
from gposterior._nodes import flat
from gposterior._nodes.covering.classes import ClassNodes, ListedNodes, SampledNodes
from gposterior._nodes.covering.plan import Plan
from gposterior._nodes.covering.tracking import TrackedPlayer
from gposterior._nodes.targets import LossTargets
from gposterior._smc import schedule
from gposterior._smc.moves.base import MakeMove
from gposterior._smc.sampler import Sampler
from gposterior._smc.settings import SETTINGS, Settings

_SMALLEST_RUNG = 20
_SPARE_FACTOR = 1.05
"""A rung that starts from given draws is a little larger than the ESS that it must reach."""


class Replicate:
    def __init__(
        self, settings: Settings, moves: Sequence[MakeMove], rng: np.random.Generator, direct: bool
    ) -> None:
        """A `direct` one need not cover what lies between the prior and its posteriors."""
        self.settings = settings
        self.moves = moves
        self.rng = rng
        self.direct = direct
        self.ess = settings.budget / settings.replicates
        """Its share of the budget."""
        self.classes: list[ClassNodes] = []
        self.plans: list[Plan] = []
        """For the classes that it has not begun yet."""
        self.log_prior = np.empty(0)
        """Of the classes."""
        self.improper: dict[str, int] = {}
        """For a `Strategy.key`, the most rows on which it had no proper posterior."""
        self.max_inverse_temperature = 0.0
        """Of the sharpest posterior that it has covered, as a rate on the raw loss."""

    @property
    def sampled(self) -> list[SampledNodes]:
        return [x for x in self.classes if isinstance(x, SampledNodes)]

    @property
    def size(self) -> int:
        return sum(x.size for x in self.classes)

    @property
    def first_model(self) -> Evaluator:
        """All the classes have the same rounds as this one."""
        return self.classes[0].model

    def attach(self, models: Sequence[Evaluator], log_prior: Array) -> None:
        """Give it the models, which do not travel with it, and begin the classes that are new."""
        self.log_prior = log_prior
        for nodes, model in zip(self.classes, models, strict=False):
            nodes.attach(model)
        for model in models[len(self.classes) :]:
            self.classes.append(self._begin(model, self.plans.pop(0)))

    def seat(self, tracked: TrackedPlayer) -> None:
        """Move the player onto the nodes as they now are."""
        tracked.seat(self.classes, self.log_prior)

    def rung_size(self, nodes: SampledNodes, online: bool) -> int:
        settings = self.settings
        size = float(settings.gradient_rung_size)
        if not nodes.targets.has_gradients:
            size = self._size_without_gradients(nodes, online)
        size *= math.sqrt(settings.budget / SETTINGS.budget)
        return max(min(int(size), settings.largest_rung), _SMALLEST_RUNG)

    def _size_without_gradients(self, nodes: SampledNodes, online: bool) -> float:
        settings = self.settings
        dimensions = nodes.targets.dimensions
        least = settings.long_path_rung_size
        if online:
            size = _within(settings.path_particles / dimensions, *settings.path_rung_sizes)
        else:
            enough_for_a_fit = settings.particles_per_dimension * dimensions
            size = _within(enough_for_a_fit, *settings.rung_sizes)
            least = max(least, enough_for_a_fit)
        if not (online or nodes.is_played):
            return size
        shrinkage = math.sqrt(settings.long_path / max(nodes.model.rounds, 1))
        return _within(shrinkage * size, least, size)

    def _begin(self, model: Evaluator, plan: Plan) -> ClassNodes:
        """A sample of the prior, and then whatever the plan knows of the posterior."""
        if not model.dimensions:
            return ListedNodes(model)
        targets = LossTargets(model, plan.has_gradients)
        sampler = Sampler(targets, self.moves, self.settings, child(self.rng))
        nodes = SampledNodes(model, targets, sampler, plan.hint)
        nodes.is_played = plan.is_played
        rung_size = self.rung_size(nodes, online=False)
        schedule.begin(sampler, rung_size)
        with flat.refusing_improper(model):
            self._add_modes(sampler, plan, rung_size)
            if plan.draws is not None:
                size = int(_SPARE_FACTOR * self.ess) + _SMALLEST_RUNG
                sampler.add_from(plan.draws, plan.energy, min(size, self.settings.largest_rung))
        return nodes

    def _add_modes(self, sampler: Sampler, plan: Plan, rung_size: int) -> None:
        has_prior_rung = not flat.lacks_prior_rung(sampler)
        if plan.modes.seeds and not has_prior_rung:  # Seeds alone are no start for tempering.
            flat.reach(sampler, plan.energy, rung_size)
        for seed in plan.modes.seeds:
            sampler.add_draws(2 * rung_size, seed, is_seed=True)
        is_seed = has_prior_rung and not self.direct
        sampler.add_basins(plan.modes.basins, plan.energy, rung_size, is_seed)


def _within(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)
