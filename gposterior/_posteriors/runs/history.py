"""One pass over the rounds, in which several methods play and everything about them is noted."""

import copy
import itertools
import math
import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from gposterior._core.loss import RAW, Loss
from gposterior._core.parallel.threads import run_jobs
from gposterior._core.types import Array
from gposterior._core.vectors.block import Block
from gposterior._core.vectors.passes import likelihoods, row_means
from gposterior._core.vectors.weights import log_sum
from gposterior._methods.kernels.scores import Scores
from gposterior._methods.loop import play
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._nodes.losses import NodeLosses
from gposterior._posteriors.runs.record import History

_BOUNDS_NOTED = 48
_UNDERFLOW = 1e-200
"""A smaller sum of weights times likelihoods is taken again, in logarithms."""
_WORTH_THREADS = 5000
"""Nodes. With fewer, much of a round is spent in Python."""


class SharedBlock:
    """The block that is being played, and what all its players share."""

    def __init__(self, on_nodes: NodeLosses, scored: Loss) -> None:
        self.on_nodes, self.scored_loss = on_nodes, scored
        self.bayes = on_nodes.bayes if on_nodes.has_bayes else None
        self.weights = None if self.bayes is None else np.exp(self.bayes)
        self.comparator = np.full(on_nodes.model.rounds, math.nan)
        """Each round's loss under the terminal Bayesian posterior."""
        rounds = on_nodes.model.rounds
        self.bound_rounds = set(
            (rounds * np.linspace(0, 1, _BOUNDS_NOTED) ** 2).astype(int).tolist()
        )
        groups = on_nodes.nodes.provenance.groups
        groups = np.zeros(len(on_nodes.nodes), int) if groups is None else groups
        class_starts = np.cumsum([0, *(len(x.nodes) for x in on_nodes.classes[:-1])])
        starts = np.union1d(np.flatnonzero(np.diff(groups, prepend=-2)), class_starts)
        self.edges = np.append(starts, len(groups))
        """Of the segments, each of which has nodes of one replicate and one class."""
        self.segment_groups = groups[starts]
        self.sampled = (self.segment_groups >= 0).astype(float)
        self.class_starts = np.searchsorted(starts, class_starts) if on_nodes.classes else None
        """The first segment of each."""

    def of(self, loss: Loss) -> Block:
        is_scored = loss == self.scored_loss
        return self.scored if is_scored else self.blocks[loss.unclipped].ranged(loss.loss_range)

    def show(self, blocks: dict[Loss, Block], first: int) -> None:
        """`blocks` has the same rows for each unclipped loss."""
        raw, weights, scored = blocks[RAW], self.weights, self.scored_loss
        self.blocks, self.raw, self.first = blocks, raw, first
        self.unclipped = blocks[scored.unclipped]
        self.scored = self.unclipped.ranged(scored.loss_range)
        self.raw_lows, self.lows = (np.array(x.extremes)[:, 0].copy() for x in (raw, self.scored))
        self.likelihoods = np.empty(raw.losses.shape)
        likelihoods(self.likelihoods, raw.losses, np.minimum(self.raw_lows, 1e300))
        if weights is not None:
            means = row_means(self.scored.losses, weights, self.lows)
            self.comparator[first : first + len(means)] = means

    def scores(self, span: slice) -> Scores:
        """For a player to fill in."""
        rounds = span.stop - span.start
        return Scores(
            self.scored.losses[span], self.unclipped.losses[span], self.likelihoods[span],
            self.lows[span], np.empty((rounds, len(self.segment_groups), 6)), np.empty(rounds),
            np.array(self.scored_loss.loss_range or (-math.inf, math.inf), float), self.edges,
        )  # fmt: skip


class Record:
    """What one method did, round by round."""

    def __init__(self, shared: SharedBlock, strategy: Strategy) -> None:
        on_nodes, rounds = shared.on_nodes, shared.on_nodes.model.rounds
        self.strategy, self.player = strategy, on_nodes.player(strategy)
        self.comparator = shared.comparator
        self.losses, self.log_scores, self.ess, self.eta, self.clipped = np.empty((5, rounds))
        self.excess, self.variances = np.zeros((2, rounds))
        """The scored loss under the weights: its mean above the round's least, and its variance."""
        self.deviations = np.zeros((rounds, len(shared.segment_groups)))
        """Each replicate's part in the Monte Carlo error of each round's loss."""
        self.sampled_ess = np.empty(rounds)
        """The effective size, where nodes with exact masses count as free of error."""
        self.bounds: dict[int, float] = {}
        self.class_weights = np.empty((rounds, len(on_nodes.classes)))
        self.seconds, self._segment_groups = 0.0, shared.segment_groups

    def history(self, bayes: "Record | None") -> History:
        missing = np.full(len(self.losses), math.nan)
        return History(
            self.log_scores,
            bayes.log_scores if bayes else missing,
            bayes.losses if bayes else missing,
            self.comparator,
            self.eta,
            self.ess,
            self.sampled_ess,
            self.clipped,
            self.variances,
            self.class_weights,
            np.array(list(self.bounds), int),
            np.array(list(self.bounds.values())),
            np.bincount(self._segment_groups + 1, self.deviations.sum(axis=0))[1:],
        )

    def open_with(self, bayes: "Record") -> None:
        """Bayes played its opening rounds."""
        for name, own in vars(self).items():
            if isinstance(own, np.ndarray) and name not in ("comparator", "_segment_groups"):
                own[: self.strategy.opening] = getattr(bayes, name)[: self.strategy.opening]

    def play(self, shared: SharedBlock) -> None:
        block, player, first = shared.of(self.strategy.loss), self.player, shared.first
        size, opening, began = len(block.losses), self.strategy.opening - first, time.perf_counter()
        stops = {0, size, opening, *(t - first for t in shared.bound_rounds)}
        for start, stop in itertools.pairwise(sorted(x for x in stops if 0 <= x <= size)):
            span, name = slice(start, stop), shared.on_nodes.model.round_name
            if start < opening:
                play(player, block.rows(span), name)
                continue
            if first + start in shared.bound_rounds and shared.bayes is not None:
                self.bounds[first + start] = player.bound(shared.bayes).value
            before, scores = player.copy(), shared.scores(span)
            play(player, block.rows(span), name, scores)
            for row in start + np.flatnonzero(self._note(shared, span, scores) <= _UNDERFLOW):
                play(before, block.rows(slice(before.rounds - first, row)))
                self.log_scores[first + row] = log_sum(
                    before.log_weights() - shared.raw.losses[row]
                )
        self.seconds += time.perf_counter() - began

    @np.errstate(all="ignore")
    def _note(self, shared: SharedBlock, span: slice, scores: Scores) -> Array:
        """Returns the sums of weight times likelihood, from which the log scores were taken."""
        t = slice(shared.first + span.start, shared.first + span.stop)
        sums, lows = scores.sums, scores.lows
        total, square, first, second, predicted, clipped = sums.sum(axis=1).T
        excess, sampled = first / total, sums[:, :, 1] @ shared.sampled
        self.losses[t], self.ess[t] = lows + excess, total * total / square
        self.sampled_ess[t] = total * total / np.where(sampled, sampled, 1e-300)
        self.eta[t], self.clipped[t] = scores.rates, clipped / total
        self.log_scores[t] = np.log(predicted / total) - shared.raw_lows[span]
        is_finite = excess < 1e150
        self.excess[t][is_finite] = excess[is_finite]
        self.variances[t][is_finite] = np.maximum(second / total - excess * excess, 0)[is_finite]
        deviations = (sums[:, :, 2] - excess[:, None] * sums[:, :, 0]) / total[:, None]
        self.deviations[t][is_finite] = deviations[is_finite]
        if shared.class_starts is not None:
            by_class = np.add.reduceat(sums[:, :, 0], shared.class_starts, axis=1)
            self.class_weights[t] = by_class / total[:, None]
        return predicted


def _shown(shared: SharedBlock, kinds: Sequence[Loss]) -> Iterator[SharedBlock]:
    """Each block of rounds, for each unclipped loss. The scored totals are then known."""
    on_nodes, loss_range = shared.on_nodes, shared.scored_loss.loss_range
    known, first, totals = (
        on_nodes.under(shared.scored_loss).known,
        0,
        np.zeros(len(on_nodes.nodes)),
    )
    passes = (on_nodes.under(x).blocks("Playing the rounds") for x in kinds)
    for blocks in zip(*passes, strict=True):
        (own := copy.copy(shared)).show(dict(zip(kinds, blocks, strict=True)), first)
        if loss_range not in known:
            totals += own.scored.losses.sum(axis=0)
        first += len(own.raw.losses)
        yield own
    known.setdefault(loss_range, totals)


def record(on_nodes: NodeLosses, strategies: Sequence[Strategy], scored: Loss) -> list[Record]:
    """Each method plays on its own loss, and all are scored on one."""
    shared = SharedBlock(on_nodes, scored)
    records = {strategy: Record(shared, strategy) for strategy in dict.fromkeys(strategies)}
    kinds = list(dict.fromkeys([RAW, scored.unclipped, *(x.loss.unclipped for x in strategies)]))
    blocks = _shown(shared, kinds)
    ready = list(itertools.islice(blocks, 1))
    while ready:  # The next block is evaluated while this one is played.
        current, slowest_first = ready.pop(), sorted(records.values(), key=lambda x: -x.seconds)
        jobs = [
            partial(ready.extend, itertools.islice(blocks, 1)),
            *(partial(x.play, current) for x in slowest_first),
        ]
        if len(on_nodes.nodes) < _WORTH_THREADS:
            for job in jobs:
                job()
        else:
            run_jobs(jobs)
    for kept in records.values():
        if kept.strategy.opening:
            kept.open_with(records[BAYES])
    return [records[strategy] for strategy in strategies]
