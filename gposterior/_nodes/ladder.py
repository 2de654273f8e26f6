"""Independent replicates of the sampler, joined into one set of nodes."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gposterior._core import arguments
from gposterior._core.loss import RAW
from gposterior._core.parallel.threads import run_jobs
from gposterior._core.parallel.workers import Parcel, spread
from gposterior._core.process import one_blas_thread
from gposterior._core.progress import report
from gposterior._core.types import Array, join
from gposterior._core.vectors.weights import normalised
from gposterior._methods.player import Player
from gposterior._methods.strategy import Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.problem import is_trace, trace_points
from gposterior._models.protocols import HasGradient
from gposterior._nodes.classes import SampledNodes
from gposterior._nodes.cost import spread_if_costly
from gposterior._nodes.nodeset import Adaptation, Kind, NodeSet, Provenance
from gposterior._nodes.probes import loss_probe, prior_probe
from gposterior._nodes.replicate import Plan, Replicate
from gposterior._nodes.targets import LossTargets, Prefix
from gposterior._smc.hint import fit_hint
from gposterior._smc.modes.base import Modes
from gposterior._smc.modes.search import find_modes
from gposterior._smc.moves import MOVES
from gposterior._smc.moves.base import Start
from gposterior._smc.proposals.base import Proposal
from gposterior._smc.sampler import Sampler
from gposterior._smc.settings import SETTINGS
from gposterior._smc.target import Energy

_NODES_A_BUDGET = 10
"""About so many nodes are made for each one of effective size."""
_FITTED_DRAWS = 1000


def _evenly(points: Array, most: int) -> Array:
    """Spaced evenly, so that each chain of a trace has its share."""
    return points[:: math.ceil(len(points) / most)]


def _advance(
    replicate: Replicate,
    log_prior: Array,
    job: Callable[..., None],
    arguments: tuple[Any, ...],
    *models: Evaluator,
) -> Replicate:
    with one_blas_thread():
        replicate.attach(models, log_prior)
        job(replicate, *arguments)
    return replicate


def _has_path(strategies: Sequence[Strategy]) -> bool:
    return any(x.needs_rows or x.auto_range or x.loss.unclipped != RAW for x in strategies)


class Ladder:
    """Several replicates of one ladder. Each call adds only the rungs that the nodes still lack."""

    def __init__(
        self, rng: np.random.Generator, nodes: Any = None, executor: Executor | None = None, *,
        max_moves: int | None = None, direct: bool = True,
    ) -> None:  # fmt: skip
        """`nodes` is a budget or a trace. `direct` nodes need not cover wider posteriors."""
        self.trace: Any
        self.trace, budget = (nodes, None) if is_trace(nodes) else (None, nodes)
        settings = SETTINGS
        if budget is not None:
            budget = arguments.whole_number(
                budget, "The budget of nodes", most=arguments.MAX_BUDGET
            )
            settings = replace(settings, budget=budget)
        if max_moves is not None:
            settings = replace(settings, max_moves=arguments.whole_number(max_moves, "max_moves"))
        self.settings, self.executor = settings, executor
        self.replicates = [
            Replicate(settings, MOVES, arguments.child(rng), direct)
            for _ in range(settings.replicates)
        ]
        self.rng = arguments.child(rng)
        self.models: list[Evaluator] = []
        self.log_prior = np.empty(0)

    @property
    def size(self) -> int:
        return sum(x.size for replicate in self.replicates for x in replicate.classes)

    def add(self, model: Evaluator, log_prior: Array | None = None) -> "Ladder":
        """Add a class. `log_prior` gives the masses of all the classes so far."""
        self.models.append(spread_if_costly(model, self.executor) if self.executor else model)
        self.log_prior = np.zeros(1) if log_prior is None else log_prior
        nodes = _NODES_A_BUDGET * self.settings.budget
        if model.prior:
            dimensions = model.prior.dimensions
            arguments.whole_number(
                dimensions, "The number of parameters", 0, arguments.MAX_DIMENSIONS
            )
            arguments.node_count(nodes, dimensions, "The ladder")
        total = sum(
            nodes if x.prior else len(x.experts if x.experts is not None else ())
            for x in self.models
        )
        arguments.node_count(total, 1, "The union")
        return self

    def cover(self, strategies: Sequence[Strategy], online: bool = False, share: float = 1) -> None:
        self.plan(strategies, online)
        self._each(Replicate.cover, list(dict.fromkeys(strategies)), online, share)

    def cover_resamples(self, strategy: Strategy, seeds: Sequence[int], ess: float) -> None:
        self._each(Replicate.cover_resamples, strategy, seeds, ess / len(self.replicates))

    def cover_player(self, player: Player, strategy: Strategy, paid: Array) -> None:
        self.plan([strategy], online=False)
        self._each(Replicate.cover_player, player, strategy, paid)

    def add_draws(self, proposal: Proposal, size: int) -> None:
        """To each replicate of a lone class."""
        self._each(Replicate.add_draws, proposal, size)

    def plan(self, strategies: Sequence[Strategy], online: bool) -> None:
        """Decide how the classes that are new will be sampled."""
        first = self.replicates[0]
        for model in self.models[len(first.classes) + len(first.plans) :]:
            gradients = self._has_gradients(model, online or _has_path(strategies))
            plan = self._plan(model, strategies, gradients)
            for replicate in self.replicates:
                replicate.plans.append(plan)

    def start_from(self, draws: Sequence[Array], energy: Energy, strategy: Strategy) -> None:
        """Give each replicate draws of a target, in place of the climb and the search for modes."""
        gradients = self._has_gradients(self.models[0], _has_path([strategy]))
        for replicate, own in zip(self.replicates, draws, strict=True):
            replicate.plans.append(Plan(has_gradients=gradients, energy=energy, draws=own))

    def points(self) -> Array:
        """The nodes of a lone class, unconstrained."""
        pools = [own.sampler.pool for x in self.replicates for own in x.sampled]
        return np.concatenate([x.points for x in pools]) if pools else np.empty((0, 0))

    def _has_gradients(self, model: Evaluator, has_path: bool) -> bool:
        if not (prior := model.prior):
            return False
        low, high = self.settings.gradient_dimensions
        least = low if prior.has_hierarchy or has_path else high
        report("Compiling")
        wanted = not prior.is_proper or (~prior.discrete).sum() > least
        source = model.source
        if (
            wanted
            and isinstance(source, HasGradient)
            and source.gradient(np.empty(0), np.empty(0), None)
        ):
            return True
        what = "Without gradients, the number of parameters"
        arguments.whole_number(prior.dimensions, what, 0, arguments.MAX_PLAIN_DIMENSIONS)
        return False

    @one_blas_thread()
    def _plan(self, model: Evaluator, strategies: Sequence[Strategy], gradients: bool) -> Plan:
        """A trace adds starts to the search for modes, and may give a hint. It replaces no rung."""
        trace = None if self.trace is None else trace_points(self.trace, model)
        if not (model.prior and model.rounds and model.prior.dimensions):
            return Plan(has_gradients=gradients)
        targets, start = LossTargets(model, gradients), Start(self.rng, self.settings)
        rates = [x.eta for x in strategies if isinstance(x.eta, float) and x.loss == RAW]
        energy = {Prefix(model.rounds): max(rates, default=1.0)}
        if trace is None:
            found = self._modes(targets, energy, np.empty((0, targets.dimensions)))
            return Plan(has_gradients=gradients, energy=energy, modes=found)
        found = self._modes(targets, energy, _evenly(trace, self.settings.mode_starts))
        bayes = {Prefix(model.rounds): 1.0}
        target = Sampler(targets, MOVES, self.settings, self.rng).target(bayes)
        hint = fit_hint(_evenly(trace, _FITTED_DRAWS), bayes, target, start)
        return Plan(has_gradients=gradients, energy=energy, modes=found, hint=hint)

    def _modes(self, targets: LossTargets, energy: Energy, hints: Array) -> Modes:
        return find_modes(targets, energy, hints, Start(self.rng, self.settings))

    @one_blas_thread()
    def _each(self, job: Callable[..., None], *arguments: Any) -> None:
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
        for at, replicate in enumerate(spread(self.executor, _advance, tasks)):
            replicate.attach(self.models, self.log_prior)
            self.replicates[at] = replicate
            report(share=(at + 1) / len(tasks))

    def nodes(self, index: int = 0) -> NodeSet:
        """The nodes of one class."""
        model, parts = self.models[index], [x.classes[index] for x in self.replicates]
        if not (sampled := [x for x in parts if isinstance(x, SampledNodes)]):
            kind: Kind = "points" if model.prior else "experts"
            return NodeSet(parts[0].values, parts[0].log_mass(), Provenance(kind))
        prior, pools = sampled[0].targets.prior, [x.sampler.pool for x in sampled]
        values = join([x.values for x in sampled])

        def by_node(field: Any) -> Array:
            parts = [x.by_particle(list(map(field, x.rungs))) for x in pools]
            return np.concatenate(parts, dtype=np.float32)

        def summed(field: Any) -> float:
            return float(np.mean([sum(map(field, x.rungs)) for x in pools]))

        kept = [x.rungs[0].log_z.value for x in pools] if prior.has_exact_draws() else [0.0]
        adaptation = Adaptation(
            mass_variance=by_node(lambda x: x.log_z.variance),
            autocorrelation=by_node(lambda x: x.autocorrelation),
            unmixed=summed(lambda x: x.autocorrelation + x.conflict),
            max_inverse_temperature=max(x.max_inverse_temperature for x in self.replicates),
            losses=loss_probe(model, values),
            poor_fits=summed(lambda x: x.is_poorly_fitted),
            log_prior_mass=float(np.mean(kept)),
            no_floor=dict(sorted(x for one in self.replicates for x in one.improper.items())),
        )
        groups = np.repeat(np.arange(len(pools), dtype=np.int8), list(map(len, pools)))
        origin = Provenance(
            "adapted", groups, prior_probe(prior), prior.diagnostics(), adaptation, flat=prior.flat
        )
        if not prior.is_proper:  # No replicate's masses have a sum to be scaled by.
            log_mass = normalised(-np.concatenate([x.log_mixture for x in pools]))
        else:
            log_mass = np.concatenate([x.log_mass() for x in pools]) - math.log(len(pools))
        totals = {
            x.loss: np.concatenate([pool.known[x] for pool in pools])
            for x in pools[0].known
            if isinstance(x, Prefix) and x == Prefix(model.rounds, x.loss)
            if all(x in pool.known for pool in pools)
        }
        return NodeSet(values, log_mass, origin, {model.identity: totals})
