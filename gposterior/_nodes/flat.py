"""Improper priors. Exponential weights at a given rate are defined wherever their mass is finite.

Nothing else is: other regularizers, adaptive rates and divergences all need the prior's mass, and
a loss with a ceiling leaves the posterior as improper as the prior.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from gposterior._core.loss import RAW
from gposterior._methods.player import Player
from gposterior._methods.strategy import Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._nodes.targets import Prefix
from gposterior._smc import schedule
from gposterior._smc.sampler import ImproperTarget, Sampler
from gposterior._smc.target import Energy

PROPER_PRIOR = "Use a wide proper one, such as pm.Normal(0, 100) or pm.HalfNormal(100)."


def allows(strategy: Strategy) -> bool:
    has_range = bool(strategy.loss_range or strategy.auto_range or strategy.loss != RAW)
    return strategy.method in ("bayes", "hedge") and not (has_range or strategy.needs_rows)


def is_flat(model: Evaluator) -> bool:
    return bool(model.prior and not model.prior.is_proper)


def require_proper(model: Evaluator, what: str) -> None:
    if model.prior and model.prior.flat:
        names = ", ".join(map(repr, model.prior.flat))
        raise ValueError(
            f"{what} needs a proper prior, and that of {names} is flat. {PROPER_PRIOR}"
        )


def require_allowed(model: Evaluator, strategy: Strategy) -> None:
    if strategy.robustness:
        require_proper(model, "robustness, whose loss has a ceiling,")
    if not allows(strategy):
        has_range = strategy.loss_range or strategy.auto_range
        require_proper(model, "A loss_range" if has_range else f"{strategy.name} at this rate")


@contextmanager
def refusing_improper(model: Evaluator) -> Iterator[None]:
    try:
        yield
    except ImproperTarget:
        assert model.prior
        raise ValueError(
            "The posterior is improper, or too nearly so to be sampled: the data do not determine "
            f"all of {model.prior.flat}, whose prior is flat. {PROPER_PRIOR}"
        ) from None


def final_rate(player: Player, rounds: int) -> float:
    later = player.copy()
    later.rounds = rounds
    return later.rate()


def reach(sampler: Sampler, energy: Energy, size: int) -> None:
    if not schedule.reach(sampler, energy, size):
        raise ImproperTarget


def first_proper_round(sampler: Sampler, player: Player, rounds: int, size: int) -> int:
    """A number of rows that gives a proper posterior, which then has a rung. It errs on the high
    side."""
    needed = 2 * (int(sampler.pool.family.flat.sum()) + 2)
    rows = math.ceil(needed / min(final_rate(player, needed), 1))
    while rows < rounds:
        try:
            reach(sampler, {Prefix(rows): final_rate(player, rows)}, size)
            return rows
        except ImproperTarget:
            rows *= 2
    return rounds
