"""What every method is: a player who weighs the experts, pays, and takes in the round's losses."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar, NamedTuple, Self

import numpy as np

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.parallel.threads import map_parts
from gposterior._core.types import Array, Eta
from gposterior._core.vectors.block import Block
from gposterior._core.vectors.passes import add_row, central_moments
from gposterior._core.vectors.simd import PerNode
from gposterior._core.vectors.weights import expectation, normalised
from gposterior._methods.kernels.scores import Scores


class Bound(NamedTuple):
    """A bound on regret, or NaN. The note gives its formula, or why there is none."""

    value: float
    note: str


def no_bound(reason: str) -> Bound:
    return Bound(math.nan, f"No bound: {reason}")


def kl_divergence(log_q: Array, log_mass: Array) -> float:
    with np.errstate(invalid="ignore"):
        return max(expectation(np.exp(log_q), log_q - log_mass), 0.0)


class RoundError(ValueError):
    """A round cannot be played. The loop that knows the round's label adds it."""


class Player(ABC):
    """The state of one method on one set of nodes.

    A round is `pay`, then `absorb`. Losses are handled as excesses over the round's least, and
    cumulative losses as gaps behind the leader, so that a large common offset costs no digits.

    Attributes:
        kappa: α², the divergence that the rate is tuned for. For N experts it is log N.
        gap: Each node's cumulative loss, up to a constant.
        floor: The least gap. The next round's pass takes it out, which saves a pass of its own.
        offset: The leader's cumulative loss.
        extras: Whatever else the method keeps for each node, one row a quantity.
        least: The least loss so far.
        most: The greatest loss so far.
        spread: The widest range of the losses within one round.
        weighed: Whether the buffer holds the weights for the coming round.
    """

    name: ClassVar[str]
    takes_rate: ClassVar[bool] = False
    needs_equal_prior: ClassVar[bool] = False
    adapts_to_auto_range: ClassVar[bool] = False
    """Whether its default under loss_range="auto" is the adaptive rate."""
    rate_assumes_unit_losses: ClassVar[bool] = False
    divergence_growth: ClassVar[float] = 0.0
    """The power of the number of parameters with which its divergence grows, and α² with it."""
    carried: ClassVar[tuple[str, ...]] = ("rounds", "floor", "offset", "least", "most", "spread")
    """The numbers that a saved learner holds, beside `gap` and `extras`."""
    initial_extras: ClassVar[tuple[float, ...]] = ()
    """Starting values of whatever else the method keeps for each node."""

    def __init__(self, log_mass: Array, kappa: float, eta: Eta = None) -> None:
        self.kappa = kappa
        self.eta = eta
        self.rounds = 0
        self.opening = 0
        """The first rounds, which it only watches while Bayes plays in its place."""
        self.offset = 0.0
        self.least = math.inf
        self.most = -math.inf
        self.spread = 0.0
        self.seat(log_mass, np.zeros(len(log_mass)), self.fresh_extras(len(log_mass)))

    # The nodes

    def seat(self, log_mass: Array, totals: Array, extras: Array) -> None:
        """Take a set of nodes, with their cumulative losses so far."""
        self.log_mass = log_mass
        self.extras = extras
        if log_mass.min() == log_mass.max():  # One number saves the kernels reading an array.
            self.kernel_log_mass: PerNode = float(log_mass[0])
            self.kernel_mass: PerNode = math.exp(log_mass[0])
        else:
            self.kernel_log_mass = np.array(log_mass)
            self.kernel_mass = np.exp(log_mass)
        self.retotal(totals)

    def retotal(self, totals: Array) -> None:
        """Take other cumulative losses on the same nodes."""
        self.offset = float(totals.min())
        if self.offset == math.inf:
            raise RoundError("The loss is +inf at every node")
        self.gap = totals - self.offset
        self.floor = 0.0
        self.weighed = False
        self._buffer: Array | None = None

    def fresh_extras(self, size: int) -> Array:
        return np.repeat(np.array(self.initial_extras, float)[:, None], size, axis=1)

    def replay(self, size: int, blocks: Callable[[], Iterable[Block]], paid: Array) -> Array:
        """The `extras` that new nodes would have had, given what the player paid."""
        extras = self.fresh_extras(size)
        if not len(extras):
            return extras
        rows = (row for block in blocks() for row in block.losses)
        for t, row in enumerate(rows):
            self.update_extras(extras, row, 0.0, float(paid[t]), t + 1)
        return extras

    def totals(self) -> Array:
        return self.behind() + self.offset

    def behind(self) -> Array:
        """How far each node's cumulative loss is above the least."""
        return self.gap - self.floor

    def state(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in self.carried}

    def resume(self, state: dict[str, float]) -> Self:
        for name in self.carried:
            setattr(self, name, state[name])
        return self

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        twin.gap = self.gap.copy()
        twin._buffer = None
        twin.weighed = False
        if self.extras.size:
            twin.extras = self.extras.copy()
        return twin

    # A round

    def weigh(self) -> Array:
        """The weights for the coming round, up to a constant, in a buffer that is reused."""
        if self._buffer is None:
            self._buffer = np.empty(len(self.gap))
        if not self.weighed:
            self.fill(self._buffer)
            self.weighed = True
        return self._buffer

    def pay(self, row: Array, low: float, high: float) -> float:
        """The expected loss of the coming round, less `low`. Refuses before anything changes."""
        if high == math.inf:
            self._require_survivor(row)
        return central_moments(row, self.weigh(), low)[0]

    def absorb(self, row: Array, low: float, high: float, excess: float) -> None:
        """Take in the round's losses. `excess` is what `pay` returned."""
        self.add_losses(row, low, high)

    def add_losses(self, row: Array, low: float, high: float) -> None:
        self.floor = min(map_parts(add_row, self.gap, row, low, self.floor))
        self.offset += low + self.floor
        self.rounds += 1
        self.widen_range(low, high)
        self.weighed = False

    def widen_range(self, low: float, high: float) -> None:
        if low < self.least:
            self.least = low
        if high > self.most:
            self.most = high
        if high - low > self.spread:
            self.spread = high - low

    @property
    def has_plain_rounds(self) -> bool:
        """Whether it has `play_together`."""
        return False

    def play_together(self, block: Block, scores: Scores | None) -> list[float]:
        """Play as many of the first rounds as it can in one call, and return what it paid."""
        raise NotImplementedError

    def _require_survivor(self, row: Array) -> None:
        if not np.any((row < math.inf) & (self.gap < math.inf) & (self.log_mass > -math.inf)):
            raise RoundError("The loss is +inf at every node that still has weight")

    def update_extras(self, extras: Array, row: Array, low: float, excess: float, t: int) -> None:
        """Methods that keep `extras` move them on by one round here."""
        raise NotImplementedError

    def surviving_prior(self) -> Array:
        return normalised(np.where(self.gap < math.inf, self.log_mass, -math.inf))

    # What a method defines

    @abstractmethod
    def fill(self, out: Array) -> None:
        """Write the weights for the coming round, up to a constant."""

    @abstractmethod
    def log_weights(self) -> Array:
        """The normalised log weights for the coming round. Calling it changes no later result."""

    def begin_at(self, eta: float) -> None:
        """After an opening, a rate that adapts starts from this one."""
        return None

    def rate(self) -> float:
        return math.nan

    def inverse_temperature(self) -> float:
        """The β for which ν exp(-βL) is most like the weights: the mean of -d log(π/ν)/dL."""
        return self.rate()

    def log_evidence(self) -> float:
        return math.nan

    @property
    def needs_path(self) -> bool:
        """Whether the weights depend on what the player paid along the way."""
        return True

    @property
    def needs_rows(self) -> bool:
        """Whether the weights depend on more than the cumulative losses."""
        return True

    def bound(self, log_q: Array) -> Bound:
        """On the regret so far against the fixed weights q."""
        return no_bound(f"none is given for {self.name}.")

    def diagnostics(self, sampled: bool) -> list[Diagnostic]:
        return []

    def left_unit_range(self) -> bool:
        return self.least < 0 or self.most > 1

    def unit_bound(self, value: float, formula: str) -> Bound:
        """A bound that holds for losses in [0, 1]."""
        if self.left_unit_range():
            return no_bound(
                f"that of {self.name} needs losses in [0, 1], and these ran from "
                f"{self.least:.4g} to {self.most:.4g}. Set loss_range."
            )
        return Bound(value, f"{formula}, which holds as the losses stayed in [0, 1].")
