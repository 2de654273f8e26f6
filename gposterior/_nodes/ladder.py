"""Adapted nodes as the workflows see them: several replicates, which do every job side by side.

The work itself is in `covering`, whose docstring explains it.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np

from gposterior._core import arguments
from gposterior._core.parallel.threads import run_jobs
from gposterior._core.parallel.workers import Parcel, spread
from gposterior._core.process import one_blas_thread
from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._methods.player import Player
from gposterior._methods.strategy import Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.trace import is_trace
from gposterior._nodes.covering import jobs as replicate_jobs
from gposterior._nodes.covering.cost import spread_if_costly
from gposterior._nodes.covering.joining import joined
from gposterior._nodes.covering.plan import Plan, Planner
from gposterior._nodes.covering.replicate import Replicate
from gposterior._nodes.nodeset import NodeSet
from gposterior._smc.moves import MOVES
from gposterior._smc.proposals.base import Proposal
from gposterior._smc.settings import SETTINGS, Settings
from gposterior._smc.target import Energy

_NODES_PER_ESS = 10
"""About so many nodes are made for each one of effective size."""


def _settings(budget: object, max_moves: int | None) -> Settings:
    settings = SETTINGS
    if budget is not None:
        ess = arguments.whole_number(budget, "The budget of nodes", most=arguments.MAX_BUDGET)
        settings = replace(settings, budget=ess)
    if max_moves is not None:
        settings = replace(settings, max_moves=arguments.whole_number(max_moves, "max_moves"))
    return settings


def require_few_parameters(model: Evaluator) -> None:
    """Few enough to be sampled."""
    what = "The number of parameters"
    arguments.whole_number(model.dimensions, what, 0, arguments.MAX_DIMENSIONS)


def _advance(
    replicate: Replicate,
    log_prior: Array,
    job: Callable[..., None],
    arguments: tuple[object, ...],
    *models: Evaluator,
) -> Replicate:
    """Do one job. The replicate is returned, since a worker has changed only its own copy."""
    with one_blas_thread():
        replicate.attach(models, log_prior)
        job(replicate, *arguments)
    return replicate


class Ladder:
    """Several replicates of one ladder. Each call adds only the rungs that the nodes still lack."""

    def __init__(
        self,
        rng: np.random.Generator,
        nodes: object = None,
        executor: Executor | None = None,
        *,
        max_moves: int | None = None,
        direct: bool = True,
    ) -> None:
        """`nodes` is a budget or a trace. `direct` nodes need not cover wider posteriors."""
        trace = None
        budget = nodes
        if is_trace(nodes):
            trace = nodes
            budget = None
        self.settings = _settings(budget, max_moves)
        self.executor = executor
        self.replicates = [
            Replicate(self.settings, MOVES, arguments.child(rng), direct)
            for _ in range(self.settings.replicates)
        ]
        self._planner = Planner(self.settings, arguments.child(rng), trace)
        self.models: list[Evaluator] = []
        """One for each class."""
        self.log_prior = np.empty(0)
        """Of the classes."""

    @property
    def size(self) -> int:
        return sum(x.size for x in self.replicates)

    def add(self, model: Evaluator, log_prior: Array | None = None) -> "Ladder":
        """Add a class. `log_prior` gives the masses of all the classes so far."""
        if self.executor:
            model = spread_if_costly(model, self.executor)
        self.models.append(model)
        self.log_prior = np.zeros(1) if log_prior is None else log_prior
        if model.prior:
            require_few_parameters(model)
            arguments.node_count(self._expected_size(model), model.dimensions, "The ladder")
        arguments.node_count(sum(map(self._expected_size, self.models)), 1, "The union")
        return self

    def _expected_size(self, model: Evaluator) -> int:
        if model.prior:
            return _NODES_PER_ESS * self.settings.budget
        return 0 if model.experts is None else len(model.experts)

    def plan(self, strategies: Sequence[Strategy], online: bool) -> None:
        """Decide how the classes that are new will be sampled."""
        first = self.replicates[0]
        planned = len(first.classes) + len(first.plans)
        for model in self.models[planned:]:
            plan = self._planner.plan(model, strategies, online)
            for replicate in self.replicates:
                replicate.plans.append(plan)

    def start_from(self, draws: Sequence[Array], energy: Energy, strategy: Strategy) -> None:
        """Give each replicate draws of a target, in place of the climb and the search for modes."""
        has_gradients = self._planner.has_gradients(self.models[0], [strategy], online=False)
        for replicate, points in zip(self.replicates, draws, strict=True):
            replicate.plans.append(Plan(has_gradients=has_gradients, energy=energy, draws=points))

    def cover(self, strategies: Sequence[Strategy], online: bool = False, share: float = 1) -> None:
        """Cover the terminal posteriors with a `share` of the budget, and the paths if `online`."""
        self.plan(strategies, online)
        distinct = list(dict.fromkeys(strategies))
        self._each(replicate_jobs.cover, distinct, online, share)

    def cover_resamples(self, strategy: Strategy, seeds: Sequence[int], ess: float) -> None:
        """Cover the posteriors of the bootstrap samples that have these seeds."""
        self._each(replicate_jobs.cover_resamples, strategy, seeds, ess / len(self.replicates))

    def cover_player(self, player: Player, strategy: Strategy, paid: Array) -> None:
        """Cover a player that has come this far on other nodes."""
        self.plan([strategy], online=False)
        self._each(replicate_jobs.cover_player, player, strategy, paid)

    def add_draws(self, proposal: Proposal, size: int) -> None:
        """To each replicate of a lone class."""
        self._each(replicate_jobs.add_draws, proposal, size)

    @one_blas_thread()
    def _each(self, job: Callable[..., None], *arguments: object) -> None:
        """Call `job(replicate, *arguments)` for each replicate: on threads, or else on workers."""
        report(share=0.0)
        is_spread = any(x.workers for x in self.models)
        if is_spread or (self.executor is None and all(x.is_compiled for x in self.models)):
            jobs = [
                partial(_advance, x, self.log_prior, job, arguments, *self.models)
                for x in self.replicates
            ]
            run_jobs(jobs, mostly_waiting=is_spread)
            return
        parcels = [model.parcel for model in self.models]
        wrapped = Parcel(arguments)  # Parcels can hold users' lambdas, which plain pickle cannot.
        tasks = [(x, self.log_prior, job, wrapped, *parcels) for x in self.replicates]
        for index, replicate in enumerate(spread(self.executor, _advance, tasks)):
            replicate.attach(self.models, self.log_prior)
            self.replicates[index] = replicate
            report(share=(index + 1) / len(tasks))

    def nodes(self, index: int = 0) -> NodeSet:
        """The nodes of one class."""
        return joined(self.replicates, index, self.models[index])

    def points(self) -> Array:
        """The nodes of a lone class, unconstrained."""
        points = [nodes.sampler.pool.points for x in self.replicates for nodes in x.sampled]
        return np.concatenate(points) if points else np.empty((0, 0))
