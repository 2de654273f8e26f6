"""Whether the intervals of bootstrap samples cover the minimiser of the loss.

A bootstrap sample is a vector of counts on the rows, so its posterior is one more reweighting of
the nodes. Only the seed of each sample is kept, and its counts are drawn again when needed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gposterior._core.progress import report
from gposterior._core.types import Array, VarNames, take
from gposterior._core.vectors.weights import quantiles
from gposterior._models.variables import layout_of
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.targets import bootstrap_counts, counted
from gposterior._posteriors.calibration.search import Search
from gposterior._posteriors.draws import plotted, scalars_at

_LEAST_SHARPENING = 8
"""The minimiser comes from a posterior with at least this many times the inverse temperature."""
_SHARPENING = 32
"""More than is needed, so that the next few rates can use the same minimiser."""
_NEGLIGIBLE_WEIGHT = 1e-12
_UNDERFLOW = 1e-100
"""Smaller weights are set to zero, since subnormal numbers make products slow."""
_BATCH_CELLS = 2**25
_NODES_AT_ONCE = 2048


class Resampled(NamedTuple):
    covered: Array
    """Resamples by parameters: whether the interval holds the minimiser."""
    ess: Array
    """Of each resample's posterior."""

    @property
    def least_coverage(self) -> float:
        """Among the parameters."""
        return float(self.covered.mean(axis=0).min())


class _CachedTotals(NamedTuple):
    on_nodes: NodeLosses
    totals: Array
    """Resamples by nodes."""

    def holds(self, on_nodes: NodeLosses, resamples: int) -> bool:
        return self.on_nodes is on_nodes and len(self.totals) == resamples


class Bootstrap:
    def __init__(self, search: Search, var_names: VarNames, prob: float) -> None:
        on_nodes = search.on_nodes
        self._search = search
        self._var_names = var_names or plotted(on_nodes.nodes.values, layout_of(on_nodes.model))
        self._tail = (1 - prob) / 2
        self._minimiser: dict[str, float] = {}
        self._minimiser_beta = 0.0
        """The inverse temperature of the posterior whose median is taken as the minimiser."""
        self._cache: _CachedTotals | None = None

    def prepare(self, eta: float) -> None:
        """Cover the rate, and find the minimiser as the centre of a much sharper posterior."""
        search = self._search
        # Resamples scatter about as widely as the posterior, so a third of the rate covers most.
        search.cover([search.at(eta), search.at(eta / 3)])
        beta = search.on_nodes.terminal(search.at(eta)).inverse_temperature()
        if _LEAST_SHARPENING * beta > self._minimiser_beta:
            self._minimiser_beta = _SHARPENING * beta
            self._minimiser = self._medians(self._minimiser_beta)

    def _medians(self, beta: float) -> dict[str, float]:
        strategy = self._search.tempered(beta)
        self._search.cover([strategy])
        weights = np.exp(self._search.log_weights(strategy))
        nodes = np.flatnonzero(weights > _NEGLIGIBLE_WEIGHT)
        return {
            name: quantiles(values, weights[nodes], [0.5], smooth=False)[0]
            for name, values in self._scalars(nodes).items()
        }

    def _scalars(self, nodes: Array | slice) -> dict[str, Array]:
        on_nodes = self._search.on_nodes
        return scalars_at(on_nodes.model, take(on_nodes.nodes.values, nodes), self._var_names)

    def resample(self, eta: float, seeds: list[int]) -> Resampled:
        """At a rate that has been prepared."""
        sides = self._sides()
        on_nodes = self._search.on_nodes
        player = on_nodes.player(self._search.at(eta))
        player.rounds = on_nodes.model.rounds
        covered = []
        ess = []
        for totals in self._totals(seeds):
            player.retotal(totals)
            weights = player.weigh()
            weights = np.where(weights > _UNDERFLOW, weights, 0) / weights.sum()
            # An interval misses a point just if more than 1 - tail lies on one side of it.
            larger_side = (sides @ weights).max(axis=1)
            covered.append(larger_side <= 1 - self._tail)
            ess.append(1 / (weights @ weights))
            report(f"Coverage at η = {eta:.3g}", len(ess) / len(seeds))
        return Resampled(covered=np.array(covered), ess=np.array(ess))

    def _sides(self) -> Array:
        """Parameters by 2 by nodes: whether a node is below the minimiser, and whether above."""
        sides = [
            [values < self._minimiser[name], values > self._minimiser[name]]
            for name, values in self._scalars(slice(None)).items()
        ]
        return np.array(sides, float)

    def _totals(self, seeds: list[int]) -> Iterator[Array]:
        """Each resample's total loss at the nodes.

        The totals do not depend on the rate. If one batch holds them all, it serves until nodes
        are added.
        """
        on_nodes = self._search.on_nodes
        model = on_nodes.model
        if self._cache and self._cache.holds(on_nodes, len(seeds)):
            yield from self._cache.totals
            return
        self._cache = None  # Free its memory first.
        batch = max(_BATCH_CELLS // max(len(on_nodes.nodes), model.rounds), 1)
        for first in range(0, len(seeds), batch):
            counts = [bootstrap_counts(seed, model) for seed in seeds[first : first + batch]]
            totals = self._counted_totals(np.array(counts, float))
            self._cache = _CachedTotals(on_nodes, totals)
            yield from totals

    def _counted_totals(self, counts: Array) -> Array:
        """A few nodes at a time, so that blocks are tall and their products run at full speed."""
        on_nodes = self._search.on_nodes
        loss_range = self._search.loss.loss_range
        totals = np.zeros((len(counts), len(on_nodes.nodes)))
        for first in range(0, len(on_nodes.nodes), _NODES_AT_ONCE):
            nodes = slice(first, first + _NODES_AT_ONCE)
            start = 0
            for block in on_nodes.model.blocks(take(on_nodes.nodes.values, nodes)):
                stop = start + len(block.losses)
                totals[:, nodes] += counted(counts[:, start:stop], block.losses_on(loss_range))
                start = stop
        return totals
