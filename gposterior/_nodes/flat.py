"""Improper priors. Exponential weights at a given rate are defined wherever their mass is finite.

Nothing else is: other regularizers, adaptive rates and divergences all need the prior's mass, and
a loss with a ceiling leaves the posterior as improper as the prior.

Sampling differs too. There is no sample of the prior to climb from, so the first rung is at a
posterior, and the posteriors of a path's first rounds are improper and get no rungs.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from gposterior._core.loss import RAW
from gposterior._core.types import Array
from gposterior._core.vectors.weights import normalised
from gposterior._methods.player import Player
from gposterior._methods.strategy import Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.prior import Prior
from gposterior._nodes.covering.classes import SampledNodes
from gposterior._nodes.covering.tracking import TrackedPlayer
from gposterior._nodes.targets import Prefix
from gposterior._smc import schedule
from gposterior._smc.improper import ImproperTarget
from gposterior._smc.persistent import Pool
from gposterior._smc.sampler import Sampler
from gposterior._smc.target import Energy

PROPER_PRIOR = "Use a wide proper one, such as pm.Normal(0, 100) or pm.HalfNormal(100)."


def allows(strategy: Strategy) -> bool:
    """Whether it is defined under a flat prior."""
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
    if strategy.loss_range or strategy.auto_range:
        require_proper(model, "A loss_range")
    elif not allows(strategy):
        require_proper(model, f"{strategy.name} at this rate")


def require_draws(prior: Prior) -> None:
    if not prior.is_proper:
        raise ValueError(f"The prior of {prior.flat} is flat, so it has no draws.")


@contextmanager
def refusing_improper(model: Evaluator) -> Iterator[None]:
    """Say in the user's terms that the sampler met an improper target."""
    try:
        yield
    except ImproperTarget:
        assert model.prior
        raise ValueError(
            "The posterior is improper, or too nearly so to be sampled: the data do not determine "
            f"all of {model.prior.flat}, whose prior is flat. {PROPER_PRIOR}"
        ) from None


def lacks_prior_rung(sampler: Sampler) -> bool:
    return bool(sampler.pool.family.flat.any())


def reach(sampler: Sampler, energy: Energy, size: int) -> None:
    """Add a rung at that target, with no rungs that lead to it."""
    if not schedule.reach(sampler, energy, size):
        raise ImproperTarget


def begin(
    nodes: SampledNodes,
    players: Sequence[TrackedPlayer],
    rung_size: int,
    online: bool,
    improper: dict[str, int],
) -> None:
    """Give the nodes a first rung, and if `online`, one at the start of each player's path.

    The number of rounds before that start goes into `improper`, under the strategy's key.
    """
    rounds = nodes.model.rounds
    for tracked in players:
        rate = _rate_after(tracked.player, rounds)
        if not nodes.size:
            reach(nodes.sampler, {Prefix(rounds): rate}, rung_size)
        if online and tracked.strategy.key not in improper:
            first = _first_proper_round(nodes.sampler, tracked.player, rounds, rung_size)
            improper[tracked.strategy.key] = first - 1


def is_still_improper(model: Evaluator, tracked: TrackedPlayer, improper: dict[str, int]) -> bool:
    """Whether the player has yet to reach the start that `begin` found for its path."""
    return is_flat(model) and tracked.player.rounds <= improper[tracked.strategy.key]


def pooled_log_mass(pools: Sequence[Pool]) -> Array:
    """Normalised all together, since no replicate's masses have a sum to be scaled by."""
    return normalised(-np.concatenate([x.log_mixture for x in pools]))


def _rate_after(player: Player, rounds: int) -> float:
    later = player.copy()
    later.rounds = rounds
    return later.rate()


def _first_proper_round(sampler: Sampler, player: Player, rounds: int, size: int) -> int:
    """A number of rows that gives a proper posterior, which then has a rung. It may be too high."""
    flat_coordinates = int(sampler.pool.family.flat.sum())
    rows_at_rate_one = 2 * (flat_coordinates + 2)
    rows = math.ceil(rows_at_rate_one / min(_rate_after(player, rows_at_rate_one), 1))
    while rows < rounds:
        try:
            reach(sampler, {Prefix(rows): _rate_after(player, rows)}, size)
            return rows
        except ImproperTarget:
            rows *= 2
    return rounds
