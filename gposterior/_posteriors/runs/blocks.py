"""The blocks of rounds in a pass over the losses, each prepared once for all the players."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gposterior._core.loss import RAW, Loss
from gposterior._core.types import Array
from gposterior._core.vectors.block import Block
from gposterior._core.vectors.passes import likelihoods, row_means
from gposterior._methods.kernels.scores import Scores
from gposterior._nodes.losses import NodeLosses

_BOUNDS_NOTED = 48
_SUMS = 6
"""How many sums `Scores` holds for each round and segment."""


class Segments:
    """The nodes, cut into stretches that are each of one replicate and one class.

    A round's sums are taken by segment, which gives both its error and the classes' weights.
    """

    def __init__(self, on_nodes: NodeLosses) -> None:
        replicates = on_nodes.nodes.provenance.replicates
        if replicates is None:
            replicates = np.zeros(len(on_nodes.nodes), int)
        replicate_starts = np.flatnonzero(np.diff(replicates, prepend=-2))  # None is -2.
        class_starts = np.cumsum([0, *(len(x.nodes) for x in on_nodes.classes[:-1])])
        starts = np.union1d(replicate_starts, class_starts)

        self.edges = np.append(starts, len(replicates))
        self.replicates = replicates[starts]
        """The replicate of each segment."""
        self.is_sampled = (self.replicates >= 0).astype(float)
        """One for a segment of sampled nodes, and zero for one with exact masses."""
        self.class_starts = np.searchsorted(starts, class_starts) if on_nodes.classes else None
        """The first segment of each class."""

    def __len__(self) -> int:
        return len(self.replicates)


class SharedRounds:
    """One block of rounds, in every form that its players need. They only read it."""

    def __init__(self, unclipped: dict[Loss, Block], scored_loss: Loss, start: int) -> None:
        """`unclipped` has the same rows for each loss that is played or scored."""
        self.start = start
        """The number of its first round."""
        self._unclipped = unclipped
        self._scored_loss = scored_loss
        self.raw = unclipped[RAW]
        self.scored = unclipped[scored_loss.unclipped].ranged(scored_loss.loss_range)
        self.raw_lows = _least_losses(self.raw)
        self.scored_lows = _least_losses(self.scored)
        self._likelihoods = np.empty(self.raw.losses.shape)
        """exp(-raw loss), over the round's largest."""
        likelihoods(self._likelihoods, self.raw.losses, np.minimum(self.raw_lows, 1e300))

    def under(self, loss: Loss) -> Block:
        if loss == self._scored_loss:
            return self.scored
        return self._unclipped[loss.unclipped].ranged(loss.loss_range)

    def blank_scores(self, span: slice, segments: Segments) -> Scores:
        """For a player to fill in."""
        rounds = span.stop - span.start
        limits = self._scored_loss.loss_range or (-math.inf, math.inf)
        return Scores(
            scored=self.scored.losses[span],
            raw=self._unclipped[self._scored_loss.unclipped].losses[span],
            likelihoods=self._likelihoods[span],
            lows=self.scored_lows[span],
            sums=np.empty((rounds, len(segments), _SUMS)),
            rates=np.empty(rounds),
            limits=np.array(limits, float),
            edges=segments.edges,
        )


def _least_losses(block: Block) -> Array:
    """Of each round, in an array that is contiguous for the kernels."""
    return np.array(block.extremes)[:, 0].copy()


class SharedPass:
    """One pass over all the rounds, with what is the same for every player and every block."""

    def __init__(self, on_nodes: NodeLosses, scored_loss: Loss) -> None:
        rounds = on_nodes.model.rounds
        self.on_nodes = on_nodes
        self.scored_loss = scored_loss
        self.segments = Segments(on_nodes)
        self.bayes = on_nodes.bayes if on_nodes.has_bayes else None
        """The log weights of the terminal Bayesian posterior."""
        self.comparator = np.full(rounds, math.nan)
        """Each round's loss under those weights. `blocks` fills it in."""
        shares = np.linspace(0, 1, _BOUNDS_NOTED) ** 2
        self.bound_rounds = set((rounds * shares).astype(int).tolist())
        """After which the bound is noted. They are closer at the start, where it bends most."""

    def blocks(self, played_losses: Sequence[Loss]) -> Iterator[SharedRounds]:
        """The totals of the scored loss are added up on the way, and left with `on_nodes`."""
        losses = [RAW, self.scored_loss, *played_losses]
        unclipped = list(dict.fromkeys(loss.unclipped for loss in losses))
        passes = [self.on_nodes.under(loss).blocks("Playing the rounds") for loss in unclipped]
        bayes_weights = None if self.bayes is None else np.exp(self.bayes)
        loss_range = self.scored_loss.loss_range
        known_totals = self.on_nodes.under(self.scored_loss).known
        totals = np.zeros(len(self.on_nodes.nodes))
        start = 0
        for blocks in zip(*passes, strict=True):
            by_loss = dict(zip(unclipped, blocks, strict=True))
            rounds = SharedRounds(by_loss, self.scored_loss, start)
            scored = rounds.scored.losses
            stop = start + len(scored)
            if bayes_weights is not None:
                self.comparator[start:stop] = row_means(scored, bayes_weights, rounds.scored_lows)
            if loss_range not in known_totals:
                totals += scored.sum(axis=0)
            yield rounds
            start = stop
        known_totals.setdefault(loss_range, totals)
