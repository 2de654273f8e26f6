"""The losses of a model at a set of nodes, and the players that weigh them."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import cached_property
from itertools import pairwise

import numpy as np

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.loss import Loss, LossRange
from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._core.units import RowLosses
from gposterior._core.vectors.block import Block
from gposterior._core.vectors.totals import Clip, Totals
from gposterior._core.vectors.weights import log_sum, normalised
from gposterior._methods.loop import play
from gposterior._methods.player import Player, RoundError
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.protocols import MayBeUndefined
from gposterior._models.union import SideBySide, Union
from gposterior._nodes.nodeset import NodeSet
from gposterior._nodes.undefined import note_on_undefined
from gposterior._nodes.union import numbered_union


class NodeLosses:
    """A model on a set of nodes. It keeps total losses, but never the table of rounds by nodes."""

    def __init__(
        self,
        model: Evaluator,
        nodes: NodeSet,
        executor: Executor | None = None,
        classes: Sequence["NodeLosses"] = (),
    ) -> None:
        self.model = model
        self.nodes = nodes
        self.executor = executor
        self.classes = classes
        """Those that it joins, if it is a union."""
        from_adapting = nodes.totals.get(model.identity, {})
        self.known = {
            loss.loss_range: totals
            for loss, totals in from_adapting.items()
            if loss.unclipped == model.loss
        }
        """Total losses, by the range that they were clipped to."""
        self.diagnostics: list[Diagnostic] = list(nodes.provenance.diagnostics)
        self._variants = {model.loss: self}
        """What `under` has made. All the variants share this dict."""

    def under(self, loss: Loss) -> "NodeLosses":
        """That loss of the same problem, before any clipping, at the same nodes."""
        loss = loss.unclipped
        if loss not in self._variants:
            classes = [x.under(loss) for x in self.classes]
            variant = NodeLosses(self.model.under(loss), self.nodes, self.executor, classes)
            variant._variants = self._variants
            self._variants[loss] = variant
        return self._variants[loss]

    def row_losses(self, loss: Loss) -> RowLosses:
        return self.model.row_losses(self.nodes.values, loss)

    @classmethod
    def joint(cls, classes: Sequence["NodeLosses"], log_prior: Array) -> "NodeLosses":
        model = Union.of(SideBySide([x.model for x in classes], [x.nodes.values for x in classes]))
        nodes = numbered_union([x.nodes for x in classes], log_prior)
        return cls(model, nodes, classes[0].executor, classes)

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "executor": None}

    def release(self) -> None:
        """The call is over, and its executor may be shut down before a result needs more losses."""
        for variant in self._variants.values():
            for part in (variant, *variant.classes):
                part.executor = None

    @property
    def finite(self) -> bool:
        """Whether the nodes are the experts themselves, not a rule for integrating."""
        return all(x.finite for x in self.classes) if self.classes else self.model.prior is None

    @property
    def parts(self) -> list[slice]:
        """The nodes of each class."""
        edges = np.cumsum([0, *(len(x.nodes) for x in self.classes)]).tolist()
        return [slice(start, stop) for start, stop in pairwise(edges)]

    def heaviest_class(self, log_weights: Array) -> tuple[int, "NodeLosses"]:
        """Its index, and the class. It is one that has parameters, if any has."""
        if not self.classes:
            return 0, self
        scores = [
            (bool(on_class.model.dimensions), log_sum(log_weights[part]))
            for on_class, part in zip(self.classes, self.parts, strict=True)
        ]
        index = scores.index(max(scores))
        return index, self.classes[index]

    def blocks(self, doing: str = "Evaluating losses") -> Iterator[Block]:
        done = 0
        for block in self.model.blocks(self.nodes.values, executor=self.executor):
            yield block
            done += len(block.losses)
            report(doing, done / self.model.rounds)

    def totals(self, loss_range: LossRange) -> Array:
        if loss_range not in self.known:
            if self.classes:
                totals = np.concatenate([x.totals(loss_range) for x in self.classes])
            else:
                (totals,) = self.clipped_totals([Clip.onto_unit(loss_range)])
            self.known[loss_range] = totals
        return self.known[loss_range]

    def clipped_totals(self, clips: list[Clip], doing: str = "Evaluating losses") -> list[Array]:
        totals = Totals([self.model.rounds], clips, len(self.nodes))
        self.model.add_up(self.nodes.values, totals, self.executor, doing)
        return [totals.at(totals.rounds, clip) for clip in clips]

    def totals_of(self, loss: Loss) -> Array:
        return self.under(loss).totals(loss.loss_range)

    def player(self, strategy: Strategy) -> Player:
        return strategy.player(self.nodes.log_mass, self.finite)

    def play(self, strategy: Strategy, *, paying: bool) -> tuple[Player, Array]:
        """The player after the last round, and what it paid, from one pass over the losses."""
        if strategy.loss.unclipped != self.model.loss:
            return self.under(strategy.loss).play(strategy, paying=paying)
        player = self.player(strategy)
        paid = []
        raw_totals = None
        if strategy.loss_range and None not in self.known:
            raw_totals = np.zeros(len(self.nodes))  # They come cheaply in the same pass.
        for block in self.blocks("Playing the rounds"):
            ranged = block.ranged(strategy.loss_range)
            paid += play(player, ranged, self.model.round_name, paying=paying)
            if raw_totals is not None:
                with np.errstate(over="ignore"):
                    raw_totals += block.losses.sum(axis=0)
        if raw_totals is not None:
            self.known[None] = raw_totals
        self.known.setdefault(strategy.loss_range, player.totals())
        return player, np.array(paid)

    def terminal(self, strategy: Strategy) -> Player:
        """The player after the last round."""
        player = self.player(strategy)
        # Tables are always played: that keeps every digit, and names a round that fails.
        if player.needs_rows or self.finite:
            return self.play(strategy, paying=False)[0]
        try:
            player.seat(self.nodes.log_mass, self.totals_of(strategy.loss), player.extras)
        except RoundError as error:
            raise ValueError(
                f"{error}. Check the loss, or use nodes that reach where it is finite."
            ) from None
        player.rounds = self.model.rounds
        return player

    @property
    def has_bayes(self) -> bool:
        """Whether any node with prior mass has a finite total loss."""
        return bool(np.any((self.totals(None) < math.inf) & (self.nodes.log_mass > -math.inf)))

    @cached_property
    def bayes(self) -> Array:
        """The log weights of the terminal Bayesian posterior."""
        if not self.has_bayes:
            self.terminal(BAYES)  # It says where the losses became infinite.
        return self.tempered(self.totals(None), 1.0)

    @cached_property
    def notes(self) -> list[str]:
        """On where the model is undefined. Asking for them raises an error if that matters."""
        may_be_undefined = isinstance(self.model.source, MayBeUndefined)
        if not (may_be_undefined and self.model.rounds and self.has_bayes):
            return []
        return note_on_undefined(self.model, self.nodes, self.totals(None), np.exp(self.bayes))

    def tempered(self, totals: Array, rate: float) -> Array:
        """The log weights of ν exp(-rate × totals)."""
        return normalised(self.nodes.log_mass - rate * (totals - totals.min()))
