"""What is decided about a class once, before any replicate samples it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gposterior._core import arguments
from gposterior._core.loss import RAW
from gposterior._core.process import one_blas_thread
from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._methods.strategy import Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.problem import trace_points
from gposterior._models.protocols import HasGradient
from gposterior._nodes import flat
from gposterior._nodes.targets import LossTargets, Prefix
from gposterior._smc.hint import Hint, fit_hint
from gposterior._smc.modes.base import Modes
from gposterior._smc.modes.search import find_modes
from gposterior._smc.moves import MOVES
from gposterior._smc.moves.base import Start
from gposterior._smc.sampler import Sampler
from gposterior._smc.settings import Settings
from gposterior._smc.target import PRIOR, Energy

_FITTED_DRAWS = 1000
"""Of a trace, to which a hint is fitted."""


class Plan(NamedTuple):
    """What is known of a class before it is sampled."""

    has_gradients: bool = False
    is_played: bool = False
    """Whether every round will pass over its nodes."""
    energy: Energy = PRIOR
    """Of the target that `modes` and `draws` belong to."""
    modes: Modes = Modes()
    draws: Array | None = None
    """Points that are known to follow that target."""
    hint: Hint | None = None
    """A proposal for Bayes's posterior, fitted to a user's trace."""


@dataclass(frozen=True, eq=False)
class Planner:
    settings: Settings
    rng: np.random.Generator
    trace: object
    """A user's draws from another sampler, or None."""

    def plan(self, model: Evaluator, strategies: Sequence[Strategy], online: bool) -> Plan:
        has_gradients = self.has_gradients(model, strategies, online)
        with one_blas_thread():
            return self._search(model, strategies, has_gradients)._replace(is_played=online)

    def has_gradients(self, model: Evaluator, strategies: Sequence[Strategy], online: bool) -> bool:
        """Compiles them, if they would repay it. Refuses a class that is too large without."""
        prior = model.prior
        if not prior:
            return False
        low, high = self.settings.gradient_dimensions
        has_path = online or any(map(_covers_more_than_one_target, strategies))
        threshold = low if prior.has_hierarchy or has_path else high
        report("Compiling")
        is_worth_it = flat.is_flat(model) or (~prior.discrete).sum() > threshold
        if is_worth_it and _gradient_compiles(model):
            return True
        what = "Without gradients, the number of parameters"
        arguments.whole_number(prior.dimensions, what, 0, arguments.MAX_PLAIN_DIMENSIONS)
        return False

    def _search(
        self, model: Evaluator, strategies: Sequence[Strategy], has_gradients: bool
    ) -> Plan:
        """A trace adds starts to the search for modes, and may give a hint. It replaces no rung."""
        trace = None if self.trace is None else trace_points(self.trace, model)
        if not (model.rounds and model.dimensions):
            return Plan(has_gradients=has_gradients)
        targets = LossTargets(model, has_gradients)
        rates = [x.eta for x in strategies if isinstance(x.eta, float) and x.loss == RAW]
        sharpest = {Prefix(model.rounds): max(rates, default=1.0)}
        if trace is None:
            starts = np.empty((0, targets.dimensions))
        else:
            starts = _evenly(trace, self.settings.mode_starts)
        return Plan(
            has_gradients=has_gradients,
            energy=sharpest,
            modes=find_modes(targets, sharpest, starts, Start(self.rng, self.settings)),
            hint=None if trace is None else self._hint(targets, trace),
        )

    def _hint(self, targets: LossTargets, trace: Array) -> Hint | None:
        bayes = {Prefix(targets.model.rounds): 1.0}
        target = Sampler(targets, MOVES, self.settings, self.rng).target(bayes)
        draws = _evenly(trace, _FITTED_DRAWS)
        return fit_hint(draws, bayes, target, Start(self.rng, self.settings))


def _covers_more_than_one_target(strategy: Strategy) -> bool:
    """It needs the earlier rounds, or a search for its range or its rate."""
    return strategy.needs_rows or strategy.auto_range or strategy.loss.unclipped != RAW


def _gradient_compiles(model: Evaluator) -> bool:
    if not isinstance(model.source, HasGradient):
        return False
    return bool(model.source.gradient(np.empty(0), np.empty(0), None))


def _evenly(points: Array, most: int) -> Array:
    """Spaced evenly, so that each chain of a trace has its share."""
    return points[:: math.ceil(len(points) / most)]
