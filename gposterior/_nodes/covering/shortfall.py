"""Whether a player's weights are covered, and how much ESS each class lacks if they are not."""

import math
from typing import NamedTuple

import numpy as np

from gposterior._core.vectors.weights import effective_size, log_sum, normalised
from gposterior._nodes.covering.classes import SampledNodes
from gposterior._nodes.covering.replicate import Replicate
from gposterior._nodes.covering.tracking import TrackedPlayer


class Shortfall(NamedTuple):
    nodes: SampledNodes
    rung_size: int
    lacking_ess: float


def shortfalls(
    replicate: Replicate, tracked: TrackedPlayer, ess: float | None, online: bool
) -> list[Shortfall]:
    """One for each class that is short of `ess`. None asks for a fair share of one rung."""
    if not ess and _is_plainly_covered(replicate, tracked, online):
        return []
    settings = replicate.settings
    player = tracked.player
    edges = np.cumsum(tracked.sizes)[:-1]
    by_class = np.split(player.log_weights(), edges)
    # A method may give a class no weight at its nodes, and yet some between them. Exponential
    # weights are never zero, so they stand in for it there.
    proxies = by_class
    if len(by_class) > 1:
        with np.errstate(over="ignore"):
            tempered = player.log_mass - tracked.inverse_temperature() * player.behind()
        proxies = np.split(normalised(tempered), edges)

    short_classes = []
    for nodes, log_weights, proxy in zip(replicate.classes, by_class, proxies, strict=True):
        if not isinstance(nodes, SampledNodes) or proxy.max() == -np.inf:
            continue
        rung_size = replicate.rung_size(nodes, online)
        wanted_ess = ess or settings.path_overlap * rung_size
        if log_sum(log_weights) < math.log(settings.minor_class):
            if online and log_sum(proxy) < math.log(settings.negligible_class):
                continue
            log_weights = proxy
            wanted_ess /= 2
        lacking_ess = wanted_ess - effective_size(nodes.sampler.pool.without_seeds(log_weights))
        if lacking_ess > 0:
            short_classes.append(Shortfall(nodes, rung_size, lacking_ess))
    return short_classes


def _is_plainly_covered(replicate: Replicate, tracked: TrackedPlayer, online: bool) -> bool:
    """A quick test for a lone class, with no logarithms. Most checks of a path end here."""
    nodes = replicate.classes[0]
    if len(replicate.classes) > 1 or not isinstance(nodes, SampledNodes):
        return False
    weights = tracked.player.weigh()
    wanted_ess = replicate.settings.path_overlap * replicate.rung_size(nodes, online)
    has_enough = weights.sum() ** 2 > wanted_ess * (weights @ weights)
    return has_enough and not any(x.is_seed for x in nodes.sampler.pool.rungs)
