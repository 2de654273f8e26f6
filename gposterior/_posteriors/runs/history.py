"""One pass over the rounds, in which several methods play and everything about them is noted.

No weights are kept. While a player has a round's weights at hand, it takes a few sums over them
(`Scores`), and its `Recorder` turns those into the figures of a whole span of rounds at once.
"""

import itertools
import math
import time
from collections.abc import Sequence
from functools import partial

import numpy as np

from gposterior._core.loss import Loss
from gposterior._core.parallel.threads import run_jobs
from gposterior._core.types import Array
from gposterior._core.vectors.block import Block
from gposterior._core.vectors.weights import log_sum
from gposterior._methods.kernels.scores import Scores
from gposterior._methods.loop import play
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._nodes.losses import NodeLosses
from gposterior._posteriors import errors
from gposterior._posteriors.runs.blocks import SharedPass, SharedRounds
from gposterior._posteriors.runs.record import History

_UNDERFLOW = 1e-200
"""A smaller sum of weights times likelihoods is taken again, in logarithms."""
_LARGEST_TO_SQUARE = 1e150
_WORTH_THREADS = 5000
"""Nodes. With fewer, much of a round is spent in Python."""


class Recorder:
    """Plays one method, and notes what it did in each round."""

    def __init__(self, shared: SharedPass, strategy: Strategy) -> None:
        rounds = shared.on_nodes.model.rounds
        self._shared = shared
        self.strategy = strategy
        self.player = shared.on_nodes.player(strategy)
        self.seconds = 0.0
        """The time that it has spent in playing."""
        self.bounds: dict[int, float] = {}
        """Against the terminal Bayesian posterior, after some of the rounds."""

        self.losses = np.empty(rounds)
        self.log_scores = np.empty(rounds)
        self.eta = np.empty(rounds)
        self.clipped = np.empty(rounds)
        self.ess = np.empty(rounds)
        self.sampled_ess = np.empty(rounds)
        """The effective size, where nodes with exact masses count as free of error."""
        self.excess = np.zeros(rounds)
        """The mean of the scored loss under the weights, above the round's least."""
        self.variances = np.zeros(rounds)
        """Of the scored loss under the weights."""
        self.deviations = np.zeros((rounds, len(shared.segments)))
        """Each segment's part in the Monte Carlo error of each round's loss."""
        self.class_weights = np.empty((rounds, len(shared.on_nodes.classes)))

    def _by_round(self) -> list[Array]:
        return [
            self.losses,
            self.log_scores,
            self.eta,
            self.clipped,
            self.ess,
            self.sampled_ess,
            self.excess,
            self.variances,
            self.deviations,
            self.class_weights,
        ]

    def copy_opening(self, bayes: "Recorder") -> None:
        """Bayes plays the opening rounds of a robust strategy, so their figures are Bayes's."""
        opening = self.strategy.opening
        for figures, bayes_figures in zip(self._by_round(), bayes._by_round(), strict=True):
            figures[:opening] = bayes_figures[:opening]

    def history(self, bayes: "Recorder | None") -> History:
        missing = np.full(len(self.losses), math.nan)
        return History(
            log_scores=self.log_scores,
            bayes_log_scores=bayes.log_scores if bayes else missing,
            bayes_losses=bayes.losses if bayes else missing,
            comparator=self._shared.comparator,
            eta=self.eta,
            ess=self.ess,
            sampled_ess=self.sampled_ess,
            clipped=self.clipped,
            variances=self.variances,
            class_weights=self.class_weights,
            bound_rounds=np.array(list(self.bounds), int),
            bounds=np.array(list(self.bounds.values())),
            deviations=errors.by_replicate(
                self._shared.segments.replicates, self.deviations.sum(axis=0)
            ),
        )

    def play(self, rounds: SharedRounds) -> None:
        """Play a block, in spans that end where the opening does and where a bound is due."""
        began = time.perf_counter()
        shared = self._shared
        block = rounds.under(self.strategy.loss)
        size = len(block.losses)
        opening = self.strategy.opening - rounds.start
        cuts = {0, size, opening, *(t - rounds.start for t in shared.bound_rounds)}
        for start, stop in itertools.pairwise(sorted(x for x in cuts if 0 <= x <= size)):
            span = slice(start, stop)
            if start < opening:
                play(self.player, block.rows(span), shared.on_nodes.model.round_name)
                continue
            t = rounds.start + start
            if t in shared.bound_rounds and shared.bayes is not None:
                self.bounds[t] = self.player.bound(shared.bayes).value
            self._play_and_score(rounds, block, span)
        self.seconds += time.perf_counter() - began

    def _play_and_score(self, rounds: SharedRounds, block: Block, span: slice) -> None:
        replayer = self.player.copy()
        scores = rounds.blank_scores(span, self._shared.segments)
        play(self.player, block.rows(span), self._shared.on_nodes.model.round_name, scores)
        predictive = self._note(rounds, span, scores)
        # Where a score underflowed, a copy of the player catches up to give the log weights.
        for row in span.start + np.flatnonzero(predictive <= _UNDERFLOW):
            play(replayer, block.rows(slice(replayer.rounds - rounds.start, row)))
            log_terms = replayer.log_weights() - rounds.raw.losses[row]
            self.log_scores[rounds.start + row] = log_sum(log_terms)

    @np.errstate(all="ignore")
    def _note(self, rounds: SharedRounds, span: slice, scores: Scores) -> Array:
        """Returns the sums of weight times likelihood, from which the log scores were taken."""
        segments = self._shared.segments
        t = slice(rounds.start + span.start, rounds.start + span.stop)
        total, squares, first_moment, second_moment, predictive, clipped = scores.sums.sum(axis=1).T
        segment_totals = scores.sums[:, :, 0]
        segment_squares = scores.sums[:, :, 1]
        segment_moments = scores.sums[:, :, 2]

        excess = first_moment / total
        sampled_squares = segment_squares @ segments.is_sampled
        self.losses[t] = scores.lows + excess
        self.log_scores[t] = np.log(predictive / total) - rounds.raw_lows[span]
        self.eta[t] = scores.rates
        self.clipped[t] = clipped / total
        self.ess[t] = total * total / squares
        self.sampled_ess[t] = total * total / np.where(sampled_squares, sampled_squares, 1e-300)

        # These three stay zero in a round whose expected loss is infinite, or nearly so.
        is_finite = excess < _LARGEST_TO_SQUARE
        variances = np.maximum(second_moment / total - excess * excess, 0)
        deviations = (segment_moments - excess[:, None] * segment_totals) / total[:, None]
        self.excess[t][is_finite] = excess[is_finite]
        self.variances[t][is_finite] = variances[is_finite]
        self.deviations[t][is_finite] = deviations[is_finite]

        if segments.class_starts is not None:
            class_totals = np.add.reduceat(segment_totals, segments.class_starts, axis=1)
            self.class_weights[t] = class_totals / total[:, None]
        return predictive


def play_and_record(
    on_nodes: NodeLosses, strategies: Sequence[Strategy], scored: Loss
) -> list[Recorder]:
    """Each method plays on its own loss, and all are scored on one."""
    shared = SharedPass(on_nodes, scored)
    recorders = {strategy: Recorder(shared, strategy) for strategy in dict.fromkeys(strategies)}
    blocks = shared.blocks([strategy.loss for strategy in strategies])
    ready = list(itertools.islice(blocks, 1))
    while ready:  # The next block is evaluated while this one is played.
        current = ready.pop()
        slowest_first = sorted(recorders.values(), key=lambda x: -x.seconds)
        jobs = [
            partial(ready.extend, itertools.islice(blocks, 1)),
            *(partial(x.play, current) for x in slowest_first),
        ]
        if len(on_nodes.nodes) < _WORTH_THREADS:
            for job in jobs:
                job()
        else:
            run_jobs(jobs)
    for recorder in recorders.values():
        if recorder.strategy.opening:
            recorder.copy_opening(recorders[BAYES])
    return [recorders[strategy] for strategy in strategies]
