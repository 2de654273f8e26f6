"""What the density power loss adds to a learner.

On the first few rows that loss may have no floor, so that its posterior is improper. Unless it has
a range, Bayes therefore plays the *opening* rounds, and the method that was asked for is *awaited*.
It takes over once the rows are enough, at a rate that is matched to Bayes's posterior then.
"""

from dataclasses import replace

import numpy as np

from gposterior._core.diagnostics import diagnostic
from gposterior._core.loss import RAW
from gposterior._core.vectors.weights import expectation
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.protocols import NoFloor
from gposterior._nodes import robust
from gposterior._nodes.ladder import Ladder
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.nodeset import NodeSet
from gposterior._nodes.sandwich_rate import determined_parameters
from gposterior._posteriors.learner.chunks import model_on
from gposterior._posteriors.learner.experts import Experts
from gposterior._posteriors.learner.stream import PlayedRows, Stream, unseated_player
from gposterior._posteriors.record import PosteriorData

_LONG_OPENING = 200
"""The rounds after which the user is warned that Bayes still plays."""
_CHECKED_BITS = 4
"""A check of the floor reads all the rows, so it is made only when the number of rounds has at most
this many significant bits: eight times for each doubling."""


def vetted(strategy: Strategy, model: Evaluator | None) -> Strategy:
    """A robust strategy on its natural range, if it has one. It refuses what a learner can't do."""
    if not strategy.robustness:
        return strategy
    if model is None:
        raise TypeError("robustness needs a PyMC or Bambi model, not a list of experts.")
    strategy = robust.on_natural_range([model], strategy)
    if strategy.method == "bayes" and strategy.eta is None:
        raise ValueError(
            "With robustness the rate of bayes needs hindsight, which a Learner lacks. "
            "Give eta, such as that of gpo.posterior(model, robustness=...) on past data."
        )
    return strategy


def stream_class(strategy: Strategy) -> type[Stream]:
    return RobustStream if strategy.robustness else Stream


def asked_strategy(state: Experts | Stream) -> Strategy:
    """The user's, even while Bayes plays in its place."""
    if isinstance(state, RobustStream) and state.awaited:
        return state.awaited
    return state.strategy


class RobustStream(Stream):
    def __init__(
        self,
        template: Evaluator,
        strategy: Strategy,
        rng: np.random.Generator,
        nodes: NodeSet | None = None,
    ) -> None:
        self.awaited: Strategy | None = None
        """The robust strategy, during the opening."""
        if _needs_opening(template, strategy):
            self.awaited = strategy
            strategy = BAYES
        super().__init__(template, strategy, rng, nodes)

    def posterior(self) -> PosteriorData:
        data = super().posterior()
        if self.awaited and self.player.rounds >= _LONG_OPENING:
            never_robust = diagnostic("never_robust", method=self.awaited.title)
            return replace(data, diagnostics=[*data.diagnostics, never_robust])
        return data

    def _notes(self) -> list[str]:
        if not self.awaited:
            return self.notes
        return [*self.notes, f"Bayes plays until the rows are enough for {self.awaited.title}."]

    def _play_from(self, new: Evaluator, start: int) -> PlayedRows:
        """In the opening Bayes plays one row at a time, and pays the loss that was asked for."""
        if not self.awaited:
            return super()._play_from(new, start)
        weights = np.exp(self.player.log_weights())
        played = self._play(new, start, start + 1)
        robust_block = new.under(self.awaited.loss).block(self.nodes.values, start, start + 1)
        return played._replace(paid=[expectation(weights, robust_block.losses[0])])

    def _after_rows(self, are_nodes_thin: bool) -> None:
        if self.awaited and _is_time_to_check(self.player.rounds):
            model = model_on(self.template, self.chunks)
            if _has_floor(model, self.awaited, self.player.rounds):
                self._end_opening(model, self.awaited)
                return
        super()._after_rows(are_nodes_thin)

    def _end_opening(self, model: Evaluator, awaited: Strategy) -> None:
        rounds = self.player.rounds
        on_nodes = NodeLosses(model, self.nodes)
        log_weights = self.player.log_weights()
        parameters = determined_parameters(on_nodes, log_weights, RAW, 1.0)
        self.strategy = replace(
            awaited,
            opening=rounds,
            parameters=max(round(parameters), 1),
            matched_rate=robust.matched_rate(on_nodes, log_weights, awaited.loss),
        )
        self.awaited = None
        self.player = unseated_player(self.strategy)
        self.player.rounds = rounds
        self._rebuild()

    def _new_ladder(self, model: Evaluator) -> Ladder:
        if self.strategy.opening:
            robust.opening_rounds(model, self.strategy)  # It refuses rows with no floor.
        return super()._new_ladder(model)


def _needs_opening(template: Evaluator, strategy: Strategy) -> bool:
    if not robust.is_unresolved(strategy):  # It was saved after its opening.
        return False
    return not (strategy.loss_range or robust.natural_range(template, strategy))


def _is_time_to_check(rounds: int) -> bool:
    spacing = 2 ** max(rounds.bit_length() - _CHECKED_BITS, 0)
    return rounds % spacing == 0


def _has_floor(model: Evaluator, strategy: Strategy, rounds: int) -> bool:
    try:
        return robust.opening_rounds(model, strategy) <= rounds
    except NoFloor:
        return False
