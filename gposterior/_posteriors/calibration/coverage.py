"""The largest rate whose intervals cover the loss's minimiser under the bootstrap.

This is Syring and Martin's general posterior calibration. A bootstrap sample is a vector of counts
on the rows, so its posterior is one more reweighting of the nodes.
"""

import math
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from gposterior._core.diagnostics import diagnostic
from gposterior._core.progress import report
from gposterior._core.types import Array, VarNames, take
from gposterior._models.variables import layout_of
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.targets import bootstrap_counts, counted
from gposterior._posteriors.calibration.search import FURTHEST, Search
from gposterior._posteriors.draws import plotted, quantiles, scalars_at

_PILOT = 60
_STRIDE = 2**0.75
_FEW = 8
_ENOUGH = 100
"""The effective size that tells on which side of an interval's end a point lies."""
_BATCH_CELLS = 2**25
_NODES_AT_ONCE = 2048
_BISECTIONS = 4


class Coverage:
    def __init__(self, search: Search, var_names: VarNames, prob: float, seeds: list[int]) -> None:
        self.search, self.prob, self.seeds = search, prob, seeds
        self.var_names = var_names or plotted(
            search.on_nodes.nodes.values, layout_of(search.on_nodes.model)
        )
        self.scores: dict[float, float] = {}
        self.thin: dict[float, float] = {}
        self._estimate: dict[str, float] = {}
        self._sharpest = 0.0
        self._kept: tuple[NodeLosses, Array] | None = None

    def best(self) -> tuple[float, dict[float, float]]:
        """The best rate, and the least coverage among the parameters at every rate tried."""
        eta = self._pilot()
        factor = _STRIDE if self._covers(eta) else 1 / _STRIDE
        while self._covers(eta * factor) == (factor > 1):
            eta *= factor
            if not 1 / FURTHEST < eta < FURTHEST or self._is_hopeless(eta):
                figures = {"coverage": self.scores[eta], "eta": eta, "prob": self.prob}
                self.search.diagnostics.append(diagnostic("coverage_unreached", **figures))
                return eta, self.scores
        low, high = sorted((eta, eta * factor))
        for _ in range(_BISECTIONS):
            middle = math.sqrt(low * high)
            low, high = (middle, high) if self._covers(middle) else (low, middle)
        if (share := self.thin[low]) > 0.02:
            self.search.diagnostics.append(diagnostic("thin_resamples", share=share))
        return low, self.scores

    def relative_error(self) -> float:
        """Of the best rate: the binomial error of a coverage, over its slope in log η.

        Normal intervals cover 2Φ(z √(η*/η)) - 1, whose slope at η* is -z φ(z).
        """
        if any(x.code == "coverage_unreached" for x in self.search.diagnostics):
            return math.nan
        z = NormalDist().inv_cdf((1 + self.prob) / 2)
        binomial = math.sqrt(self.prob * (1 - self.prob) / len(self.seeds))
        bracket = math.log(_STRIDE) / 2**_BISECTIONS
        return math.hypot(binomial / (z * NormalDist().pdf(z)), bracket / math.sqrt(3))

    def _pilot(self) -> float:
        """A rate near the answer, from a few resamples.

        At a rate that is far too high each would need rungs of its own. Without them its interval
        shrinks to a point and misses, which is all that there is to know.
        """

        def is_high(eta: float) -> bool:
            self._prepare(eta)
            covered = self._judge(eta, self.seeds[:_PILOT])[0]
            return bool(covered.mean(axis=0).min() < self.prob - 0.03)

        eta = 1.0
        if is_high(eta):
            while eta > 1 / FURTHEST and is_high(eta := eta / 3):
                pass
        else:
            while eta < FURTHEST and not is_high(3 * eta):
                eta *= 3
        return eta

    def _covers(self, eta: float) -> bool:
        search = self.search
        self._prepare(eta)
        covered, ess = self._judge(eta, self.seeds)
        for share in (3, 9, None) if search.ladder else ():
            thin = np.flatnonzero(ess < _ENOUGH)
            if not thin.size or (share and thin.size < _FEW):
                continue
            if share:  # One wide rung serves many resamples for less than a rung each.
                search.cover([search.at(eta / 3)], share=share)
            else:
                search.cover_resamples(eta, [self.seeds[b] for b in thin], 1.5 * _ENOUGH)
            covered, ess = self._judge(eta, self.seeds)
        self.thin[eta] = float(np.mean(ess < _ENOUGH / 3))
        self.scores[eta] = float(covered.mean(axis=0).min())
        return self.scores[eta] >= self.prob

    def _is_hopeless(self, eta: float) -> bool:
        """The posterior is the prior, or has shrunk to a point, and further rates are alike."""
        on_nodes = self.search.on_nodes
        log_weights = on_nodes.terminal(self.search.at(eta)).log_weights()
        change = abs(np.exp(log_weights) - np.exp(on_nodes.nodes.log_mass)).sum()
        return bool(change < 0.01) if self.scores[eta] < self.prob else len(self.scores) > 8

    def _prepare(self, eta: float) -> None:
        """Cover the rate. Find the loss's minimiser as the centre of a sharper posterior."""
        search = self.search
        # Resamples scatter about as widely as the posterior, so a third of the rate covers most.
        search.cover([search.at(eta), search.at(eta / 3)])
        beta = search.on_nodes.terminal(search.at(eta)).inverse_temperature()
        if 8 * beta > self._sharpest:
            self._sharpest = 32 * beta
            search.cover([sharp := search.tempered(self._sharpest)])
            weights = np.exp(search.on_nodes.terminal(sharp).log_weights())
            live = np.flatnonzero(weights > 1e-12)
            self._estimate = {
                label: quantiles(x, weights[live], [0.5], smooth=False)[0]
                for label, x in self._scalars(live).items()
            }

    def _scalars(self, nodes: Array | slice) -> dict[str, Array]:
        on_nodes = self.search.on_nodes
        return scalars_at(on_nodes.model, take(on_nodes.nodes.values, nodes), self.var_names)

    def _judge(self, eta: float, seeds: list[int]) -> tuple[Array, Array]:
        """For each resample: which intervals cover the estimate, and the effective size."""
        on_nodes, tail = self.search.on_nodes, (1 - self.prob) / 2
        found = self._scalars(slice(None))
        sides = np.array(
            [[x < self._estimate[k], x > self._estimate[k]] for k, x in found.items()], float
        )
        player, covered, ess = on_nodes.player(self.search.at(eta)), [], []
        player.rounds = on_nodes.model.rounds
        for totals in self._totals(seeds):
            player.retotal(totals)
            weights = player.weigh()
            weights = np.where(weights > 1e-100, weights, 0) / weights.sum()
            covered.append((sides @ weights).max(axis=1) <= 1 - tail)
            ess.append(1 / (weights @ weights))
            report(f"Coverage at η = {eta:.3g}", len(ess) / len(seeds))
        return np.array(covered), np.array(ess)

    def _totals(self, seeds: list[int]) -> Iterator[Array]:
        on_nodes = self.search.on_nodes
        if self._kept and self._kept[0] is on_nodes and len(self._kept[1]) == len(seeds):
            yield from self._kept[1]
            return
        self._kept, rounds = None, on_nodes.model.rounds
        step = max(_BATCH_CELLS // max(len(on_nodes.nodes), rounds), 1)
        for first in range(0, len(seeds), step):
            counts = [
                bootstrap_counts(seed, on_nodes.model) for seed in seeds[first : first + step]
            ]
            totals = self._counted(np.array(counts, float))
            self._kept = on_nodes, totals
            yield from totals

    def _counted(self, counts: Array) -> Array:
        """A few nodes at a time, so that blocks are tall and their products run at full speed."""
        on_nodes, loss_range = self.search.on_nodes, self.search.at(1).loss_range
        totals = np.zeros((len(counts), len(on_nodes.nodes)))
        for first in range(0, len(on_nodes.nodes), _NODES_AT_ONCE):
            nodes, start = slice(first, first + _NODES_AT_ONCE), 0
            for block in on_nodes.model.blocks(take(on_nodes.nodes.values, nodes)):
                rows = slice(start, start := start + len(block.losses))
                totals[:, nodes] += counted(counts[:, rows], block.losses_on(loss_range))
        return totals
