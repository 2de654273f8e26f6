"""How far a family is followed, and the posterior on the union of the classes that were visited."""

import math
from dataclasses import dataclass

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.weights import log_sum
from gposterior._methods.player import Player
from gposterior._methods.strategy import Strategy
from gposterior._models.variables import listed_nodes
from gposterior._nodes.adapt import Prepared, adapt_nodes, require_playable, resolve_strategies
from gposterior._nodes.ladder import Ladder
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.union import experts
from gposterior._selection.family import Family
from gposterior._selection.lookahead import Lookahead, tempered_like

NEGLIGIBLE_SHARE = 1e-3
"""The probability of a class."""
_PATIENCE = 6
"""The fewest negligible classes in a row that end the search of an endless family."""


@dataclass(frozen=True, eq=False, kw_only=True)
class UnionPosterior:
    union: NodeLosses
    strategy: Strategy
    """With numbers for an automatic range or rate."""
    player: Player
    """After the last round."""
    log_shares: Array
    """The log probability of each class."""

    @property
    def shares(self) -> Array:
        return np.exp(self.log_shares)


def search(
    family: Family, ladder: Ladder, strategy: Strategy, rng: np.random.Generator
) -> UnionPosterior:
    """Visit all of a listed family, and of an endless one as much as holds weight."""
    family.extend(math.inf if family.is_listed else 1 + _PATIENCE)
    posterior = _follow(family, ladder, strategy)
    lookahead = Lookahead(family, rng)
    while not (family.is_listed or family.ended):
        promising = _promising_class(lookahead, posterior)
        if promising is None:
            break
        family.is_speculative = True
        if not family.extend(promising):
            break
        posterior = _follow(family, ladder, strategy)
    return posterior


def _promising_class(lookahead: Lookahead, posterior: UnionPosterior) -> int | None:
    rate = posterior.player.inverse_temperature()
    if not 0 < rate < math.inf:  # The weights have learned nothing.
        return None
    tempered = tempered_like(posterior.strategy, rate)
    stop = _classes_to_visit(posterior.shares)
    return lookahead.promising_class(posterior.union, tempered, stop, NEGLIGIBLE_SHARE)


def _follow(family: Family, ladder: Ladder, strategy: Strategy) -> UnionPosterior:
    """Go on until a series of classes holds no weight."""
    posterior = _posterior(family, ladder, strategy)
    while family.extend(_classes_to_visit(posterior.shares)):
        posterior = _posterior(family, ladder, strategy)
    return posterior


def _classes_to_visit(shares: Array) -> int:
    """Up to the last that holds weight, and then a third as many again, or `_PATIENCE`."""
    holds_weight = shares >= min(NEGLIGIBLE_SHARE, shares.max())
    last = 1 + int(np.flatnonzero(holds_weight)[-1])
    return last + max(_PATIENCE, last // 3)


def _posterior(family: Family, ladder: Ladder, asked: Strategy) -> UnionPosterior:
    union, strategies = _union(family, ladder, asked)
    strategy = strategies[0]
    player = union.terminal(strategy)
    log_shares = class_log_shares(union, player)
    return UnionPosterior(union=union, strategy=strategy, player=player, log_shares=log_shares)


def _union(family: Family, ladder: Ladder, strategy: Strategy) -> Prepared:
    """Nodes for the classes so far. The ladder keeps those that it has sampled before."""
    if not any(model.prior for model in family.models):  # Tables need no sampling.
        tables = []
        for model in family.models:
            _, size = listed_nodes(model)
            tables.append(NodeLosses(model, experts(size)))
        return resolve_strategies(NodeLosses.joint(tables, family.log_prior()), [strategy])
    for model in family.models[len(ladder.models) :]:
        require_playable(model, strategy)
        ladder.add(model, family.log_prior())
    return adapt_nodes(ladder, [strategy], online=False)


def class_log_shares(union: NodeLosses, player: Player) -> Array:
    log_weights = player.log_weights()
    return np.array([log_sum(log_weights[part]) for part in union.parts])
