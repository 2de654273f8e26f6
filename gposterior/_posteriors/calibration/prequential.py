"""The rate that predicts best one step ahead: by expected loss (SafeBayes), or by log score."""

import math

import numpy as np

from gposterior._core.diagnostics import diagnostic
from gposterior._posteriors.calibration.search import FURTHEST, Search
from gposterior._posteriors.runs.history import Record, record
from gposterior._posteriors.runs.reliability import least_round_ess

_FIRST_RATES = (0.125, 0.25, 0.5, 1.0, 2.0)


class Prequential:
    def __init__(self, search: Search, by: str) -> None:
        self.search, self.by = search, by
        self.records: dict[float, Record] = {}
        self.skipped = self.undefined = 0

    def best(self) -> tuple[float, dict[float, float]]:
        """The best rate, and the criterion at every rate tried."""
        self._try(*_FIRST_RATES)
        if self._widen():
            self._try(*(self._leader() * 2 ** (k / 3) for k in (-2, -1, 1, 2)))
            self._try_vertex()
        self._diagnose()
        sign = -1 if self.by == "log_score" else 1
        return self._leader(), {eta: sign * self._cost(eta) for eta in self.records}

    def _try(self, *rates: float, cover: bool = True) -> None:
        search, before = self.search, self.search.on_nodes
        if cover:
            search.cover(map(search.at, rates), online=True)
        # Rates are compared on the same nodes, whose errors then cancel.
        due = sorted({*rates, *(self.records if search.on_nodes is not before else ())})
        records = record(search.on_nodes, [search.at(eta) for eta in due], search.at(1).loss)
        self.records = dict(sorted((self.records | dict(zip(due, records, strict=True))).items()))
        nodes = search.on_nodes.nodes
        if not nodes.has_scale:  # The first posteriors are improper.
            self.undefined = 1 + max(nodes.no_floor(search.at(eta).key) for eta in self.records)
        if self.by == "safebayes":
            self.skipped = max(map(_wild_rounds, self.records.values()))

    def _cost(self, eta: float) -> float:
        kept, first = self.records[eta], max(self.skipped, self.undefined)
        return float((-kept.log_scores if self.by == "log_score" else kept.losses)[first:].sum())

    def _leader(self) -> float:
        return min(self.records, key=lambda eta: (self._cost(eta), abs(math.log(eta))))

    def _widen(self) -> bool:
        """Go on while the best rate is at an edge. False if no best rate was found inside."""
        costs, found, last_gain = list(map(self._cost, self.records)), self.search.diagnostics, 0.0
        if min(costs) == max(costs):
            found.append(diagnostic("flat_criterion"))
            return False
        while True:
            rates = list(self.records)
            edge, neighbour = min(rates[:2], rates[:-3:-1], key=lambda end: self._cost(end[0]))
            if self._cost(edge) > self._cost(self._leader()):
                return True
            gain, kept = self._cost(neighbour) - self._cost(edge), self.records[edge]
            typical = max(np.median(np.sqrt(kept.variances)), np.median(abs(np.diff(kept.losses))))
            if gain <= min(last_gain, 0.01 * typical + 1e-9) or not 1 / FURTHEST < edge < FURTHEST:
                limit = "a point estimate" if edge > neighbour else "the prior"
                found.append(diagnostic("edge_rate", eta=edge, limit=limit))
                return False
            factor, last_gain = 2.0 if edge > neighbour else 0.5, gain
            self._try(edge * factor, edge * factor**2)

    def _try_vertex(self) -> None:
        rates = list(self.records)
        at = rates.index(self._leader())
        around = rates[max(at - 1, 0) : at + 2]
        costs = [self._cost(eta) for eta in around]
        if len(around) == 3 and np.isfinite(costs).all():
            bend, slope, _ = np.polyfit(np.log(around), costs, 2)
            if bend > 0:
                self._try(
                    float(np.clip(math.exp(-slope / (2 * bend)), around[0], around[2])), cover=False
                )

    def _diagnose(self) -> None:
        on_nodes, found = self.search.on_nodes, self.search.diagnostics
        if not math.isfinite(self._cost(self._leader())):
            raise ValueError(f"The {self.by} criterion is infinite at every rate. Set loss_range.")
        if self.skipped > max(self.undefined, 1):
            found.append(diagnostic("skipped_rounds", rounds=self.skipped))
        least = least_round_ess(on_nodes.nodes, on_nodes.finite)
        if thin := [
            eta
            for eta, kept in self.records.items()
            if kept.ess[self.undefined :].min(initial=np.inf) < least
        ]:
            found.append(diagnostic("thin_rates", rates=len(thin), eta=thin[0]))


def _wild_rounds(kept: Record) -> int:
    """How many rounds pass before the expected loss stops being ruled by its Monte Carlo error."""
    half, noise = len(kept.losses) // 2, np.hypot.reduce(kept.deviations, axis=1, initial=0)
    wild = (noise > 0.15 * kept.excess) & (noise > np.median(np.sqrt(kept.variances)))
    return int(np.flatnonzero(wild[:half] | np.isinf(kept.losses[:half])).max(initial=-1)) + 1
