"""Follow the regularized leader: dπ/dν = g(λ - ηL), at a fixed, scheduled or adaptive rate.

The weights π minimise E L + D_f(π ‖ ν) / η. Here g is the inverse of f′, and the level λ makes them
sum to one. The adaptive rate is α²/Δ, as in AdaHedge. The mixability gap Δ adds up what the player
has paid in each round beyond the rise in that minimum.
"""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from gposterior._core.arguments import positive_number
from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.parallel.threads import PART, map_parts
from gposterior._core.types import Array, Eta, frozen
from gposterior._core.vectors.block import Block
from gposterior._core.vectors.passes import central_moments
from gposterior._core.vectors.weights import expectation, normalised
from gposterior._methods.kernels import densities, ftrl, rounds
from gposterior._methods.kernels.rounds import STALLED, WIDEST_ROW, FtrlState
from gposterior._methods.kernels.scores import NO_SCORES, Scores
from gposterior._methods.player import Bound, Player, no_bound

_NEGLIGIBLE_RATE = 1e-30


class Ftrl(Player):
    """The rate and the bounds that all regularizers share."""

    takes_rate = adapts_to_auto_range = True
    carried = (*Player.carried, "mixability_gap")

    def __init__(self, log_mass: Array, kappa: float, eta: Eta = None) -> None:
        super().__init__(log_mass, kappa, eta)
        self.adaptive = eta == "adaptive"
        self.mixability_gap = 0.0

    def retotal(self, totals: Array) -> None:
        super().retotal(totals)
        self._comparator: Array | None = None
        self._comparator_divergence = math.nan

    @abstractmethod
    def default_rate(self, t: int) -> float: ...

    @abstractmethod
    def divergence(self, log_q: Array) -> float:
        """D_f(q ‖ ν)."""

    @abstractmethod
    def log_density(self, eta: float) -> Array:
        """log g(λ - ηL) at each node."""

    @abstractmethod
    def rate_bound(self, log_q: Array) -> Bound:
        """The bound at any rate but the adaptive one."""

    def rate(self) -> float:
        if self.eta is None:
            return self.default_rate(self.rounds + 1)
        if isinstance(self.eta, float):
            return self.eta
        if callable(self.eta):
            t = self.rounds + 1
            return positive_number(self.eta(t), f"The learning rate eta({t})")
        if not self.mixability_gap:
            return math.inf
        return max(self.kappa / self.mixability_gap, STALLED)

    @property
    def needs_path(self) -> bool:
        return self.adaptive

    @property
    def needs_rows(self) -> bool:
        return self.adaptive

    def log_weights(self) -> Array:
        return self._log_weights_at(self.rate())

    def _log_weights_at(self, eta: float) -> Array:
        if eta == math.inf:  # The leaders share all the weight.
            gaps = np.where(self.log_mass > -math.inf, self.gap, math.inf)
            return normalised(np.where(gaps == gaps.min(), self.log_mass, -math.inf))
        with np.errstate(divide="ignore", over="ignore"):
            return normalised(self.log_mass + self.log_density(eta))

    def fill(self, out: Array) -> None:
        np.exp(self.log_weights(), out=out)

    def slopes(self) -> Array:
        """ν g′(λ - ηL): how fast each weight falls with its own ηL, at a fixed level."""
        return np.exp(self.log_weights())

    def inverse_temperature(self) -> float:
        eta = self.rate()
        return eta if eta == math.inf else eta * float(self.slopes().sum())

    def minimum(self, eta: float) -> float:
        """Φ, the value of the FTRL problem, above the leader's loss and up to a constant over η."""
        log_weights = self._log_weights_at(eta)
        penalty = self.divergence(log_weights) / eta if eta < math.inf else 0.0
        return expectation(np.exp(log_weights), self.behind()) + penalty

    def absorb(self, row: Array, low: float, high: float, excess: float) -> None:
        if not self.adaptive:
            return super().absorb(row, low, high, excess)
        eta = self.rate()
        before = self.minimum(eta)
        super().absorb(row, low, high, excess)
        self._widen_gap(excess - (self.floor + self.minimum(eta) - before))

    def _widen_gap(self, round_gap: float) -> None:
        if round_gap > 0:  # It is never negative but for rounding.
            self.mixability_gap += round_gap

    def begin_at(self, eta: float) -> None:
        if self.adaptive:
            self.mixability_gap = self.kappa / eta

    def bound(self, log_q: Array) -> Bound:
        if not self.adaptive:
            return self.rate_bound(log_q)
        if self._comparator is not log_q:  # A run asks about the same one in many rounds.
            self._comparator_divergence = self.divergence(log_q)
            self._comparator = log_q
        factor = 1 + self._comparator_divergence / self.kappa
        return Bound(
            factor * self.mixability_gap if self.mixability_gap else 0.0,
            "(1 + D/α²) Δ, the bound of the adaptive rate, which needs no loss range.",
        )

    def default_rate_bound(self, value: float, formula: str) -> Bound:
        if self.eta is not None:
            return no_bound(f"that of {self.name} needs its default rate, and eta was given.")
        return self.unit_bound(value, formula)

    def diagnostics(self, sampled: bool) -> list[Diagnostic]:
        if self.eta in (None, "adaptive") and self.rate() < _NEGLIGIBLE_RATE:
            return [diagnostic("stalled_rate")]
        return []


class CompiledFtrl(Ftrl):
    """A regularizer that the numba solver knows.

    The solver starts from a guess at the level: see `rounds.LevelPrediction`. Where it does not
    apply, as at an infinite rate or after an infinite loss, the NumPy methods of `Ftrl` take over.
    """

    kind: ClassVar[int]
    carried = (*Ftrl.carried, "anchor", "anchor_gap", "drift")

    def __init__(self, log_mass: Array, kappa: float, eta: Eta = None) -> None:
        super().__init__(log_mass, kappa, eta)
        self.anchor = self.anchor_gap = self.drift = 0.0

    def retotal(self, totals: Array) -> None:
        super().retotal(totals)
        self._solved: ftrl.Solution | None = None

    def solve(self, eta: float, row: Array, low: float, drift: float) -> ftrl.Solution:
        guess = self.anchor + eta * self.anchor_gap + drift
        return ftrl.solve(
            self.gap,
            row,
            self.kernel_log_mass,
            self.kernel_mass,
            self.kind,
            eta,
            self.floor,
            guess,
            low,
            self.adaptive,
        )

    def level(self, eta: float) -> float:
        # The level does not depend on the row, so any read-only array serves as one.
        return self.solve(eta, frozen(self.gap), 0.0, self._expected_drift).level

    @property
    def _expected_drift(self) -> float:
        """At the adaptive rate the anchor is already on the latest losses."""
        return 0.0 if self.adaptive else self.drift

    def pay(self, row: Array, low: float, high: float) -> float:
        eta = self.rate()
        if not high - low < WIDEST_ROW or eta == math.inf:
            return super().pay(row, low, high)
        self._solved = self.solve(eta, row, low, self._expected_drift)
        return self._solved.excess

    def fill(self, out: Array) -> None:
        eta = self.rate()
        if eta == math.inf:
            return super().fill(out)
        level = self._solved.level if self._solved else self.level(eta)
        masses = self.kernel_log_mass, self.kernel_mass
        map_parts(densities.fill, out, self.gap, *masses, self.kind, eta, self.floor, level)

    def absorb(self, row: Array, low: float, high: float, excess: float) -> None:
        solved = self._solved
        self._solved = None
        if not (solved and math.isfinite(solved.mean_u)):
            return super().absorb(row, low, high, excess)
        eta = self.rate()
        self.add_losses(row, low, high)
        self._anchor_on(
            solved, eta, solved.mean_excess - self.floor, updates_drift=not self.adaptive
        )
        if self.adaptive:
            after = self.solve(eta, row, low, self.drift)
            if math.isfinite(after.mean_u):
                self._anchor_on(after, eta, 0.0, updates_drift=True)
            self._widen_gap(excess - self.floor - (after.value - solved.value) / eta)

    def _anchor_on(
        self, solved: ftrl.Solution, eta: float, added_gap: float, updates_drift: bool
    ) -> None:
        previous = (self.anchor, self.anchor_gap, self.drift)
        self.anchor, self.anchor_gap, self.drift = rounds.next_prediction(
            previous,
            self.kind,
            solved.level,
            solved.mean_u,
            eta,
            added_gap,
            updates_drift,
            self.rounds,
        )

    @property
    def has_plain_rounds(self) -> bool:
        """Whether its rate is constant or adaptive, and `absorb` adds nothing of its own."""
        return self.adaptive or isinstance(self.eta, float)

    def play_together(self, block: Block, scores: Scores | None) -> list[float]:
        if len(self.gap) > PART:  # Each pass is then shared among threads.
            return []
        before = FtrlState(
            rounds=self.rounds,
            floor=float(self.floor),
            offset=float(self.offset),
            mixability_gap=float(self.mixability_gap),
            anchor=float(self.anchor),
            anchor_gap=float(self.anchor_gap),
            drift=float(self.drift),
        )
        eta = math.nan if self.adaptive else self.rate()
        paid = np.empty(len(block.losses))
        after = rounds.play(
            self.gap,
            self.kernel_log_mass,
            self.kernel_mass,
            self.kind,
            float(self.kappa),
            eta,
            before,
            block.losses,
            np.array(block.extremes),
            paid,
            tuple(scores or NO_SCORES),
        )
        vars(self).update(after._asdict())
        self.weighed = False
        self._solved = None
        played = after.rounds - before.rounds
        for low, high in block.extremes[:played]:
            self.widen_range(low, high)
        return paid[:played].tolist()

    def row_variance(self, row: Array, low: float, weights: Array | float) -> tuple[float, float]:
        """The variance of the row under the weights, and its sampling error."""
        mean = low + central_moments(row, weights, low)[0]
        if not mean < math.inf:
            return mean, mean
        _, variance, error = central_moments(row, weights, mean)
        return variance, error
