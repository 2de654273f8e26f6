"""A method with its rate and loss range, checked once."""

import difflib
import math
import numbers
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from gposterior._core.arguments import positive_number
from gposterior._core.loss import RAW, Loss, LossRange
from gposterior._core.types import Array, Eta
from gposterior._files.encoding import alike
from gposterior._files.registry import stored
from gposterior._methods import METHODS
from gposterior._methods.player import Player
from gposterior._methods.regularizer import AbsentRegularizer, CustomFtrl, Regularizer, slope_probe

Method: TypeAlias = str | Regularizer


class AutoRange(NamedTuple):
    """What loss_range="auto" found."""

    ends: tuple[float, float]
    parameters: int = 1
    """How many the data determine."""
    is_natural: bool = False
    """The losses are a table's, and lie in [0, 1] as they are."""


def _without_rate_function(strategy: "Strategy") -> "Strategy":
    """A file cannot hold the user's function, only the fact that there was one."""
    placeholder: Any = "function"
    if callable(strategy.eta):
        return replace(strategy, eta=placeholder)
    return strategy


@stored("strategy", _without_rate_function)
@dataclass(frozen=True)
class Strategy:
    """All that decides how a method plays, whatever the nodes. `player` starts it on some."""

    method: Method
    eta: Eta = None
    loss_range: LossRange = None
    auto_range: bool = False
    """The range comes from the terminal Bayesian posterior; it is None until that is known."""
    parameters: int = 1
    """The number that sets α² of the adaptive rate, on a continuous space."""
    robustness: float | None = None
    """The β of the density power loss, if it plays that in place of the log loss."""
    opening: int = 0
    """The first rounds, in which that loss has no proper posterior and Bayes plays."""
    matched_rate: float | None = None
    """At which a typical row's density power loss weighs as much as its log loss does."""
    rate_origin: str | None = None
    """"sandwich" or "matched", if the rate was chosen in hindsight."""

    @classmethod
    def of(
        cls, method: Any, eta: Any = None, loss_range: Any = None, robustness: Any = None
    ) -> "Strategy":
        """From the arguments of a public call."""
        method = _parse_method(method)
        eta = _parse_eta(eta)
        ends, is_auto = _parse_range(loss_range)
        strategy = cls(
            method=method,
            eta=eta,
            loss_range=ends,
            auto_range=is_auto,
            robustness=_parse_robustness(robustness),
        )
        if eta is not None and not strategy.takes_rate:
            raise ValueError(f"{method} has no learning rate, so eta does not apply. {WITH_RATES}")
        if strategy.robustness and loss_range is None:  # That loss has units, and rates do not.
            if not strategy.takes_rate:
                return replace(strategy, auto_range=True)
            if eta is None and strategy.kind.adapts_to_auto_range:
                return replace(strategy, eta="adaptive")
        return strategy

    @property
    def loss(self) -> Loss:
        return Loss(self.loss_range, self.robustness)

    @property
    def name(self) -> str:
        return self.method if isinstance(self.method, str) else self.method.name

    @property
    def title(self) -> str:
        return f"{self.name} β={self.robustness:g}" if self.robustness else self.name

    @property
    def key(self) -> str:
        """Tells apart the strategies that one set of nodes was adapted to."""
        if self.has_default_rate:
            rate = "None"
        elif callable(self.eta):
            rate = "function"
        else:
            rate = str(self.eta)
        key = f"{self.name} {rate} {self.loss_range}"
        if self.robustness:
            key += f" {self.robustness}"
        return key

    @property
    def kind(self) -> type[Player]:
        return METHODS[self.method] if isinstance(self.method, str) else CustomFtrl

    @property
    def takes_rate(self) -> bool:
        return self.kind.takes_rate

    @property
    def needs_rows(self) -> bool:
        """Whether, on a continuous space, the posterior depends on more than the total loss."""
        return self.player(np.zeros(1), finite=False).needs_rows

    @property
    def has_default_rate(self) -> bool:
        return self.eta in (None, "theory")

    @property
    def is_true_bayes(self) -> bool:
        at_one = self.has_default_rate or self.eta == 1.0
        return self.method == "bayes" and at_one and self.loss == RAW

    @property
    def width(self) -> float:
        """A loss that is played, times this, is in the raw loss's units."""
        return self.loss_range[1] - self.loss_range[0] if self.loss_range else 1.0

    def given(self, auto: AutoRange) -> "Strategy":
        """With numbers in place of an automatic range, and the rate that goes with them."""
        if not self.auto_range or self.loss_range:
            return self
        if auto.is_natural:
            return replace(self, loss_range=auto.ends, auto_range=False)
        eta = self.eta
        if eta is None and self.kind.adapts_to_auto_range:
            eta = "adaptive"
        return replace(self, eta=eta, loss_range=auto.ends, parameters=auto.parameters)

    def require_any_prior(self) -> None:
        if self.kind.needs_equal_prior:
            raise ValueError(
                f"{self.method} is defined only for a finite table of equally weighted experts. "
                "For other priors and continuous spaces, use abnormal."
            )

    def player(self, log_mass: Array, finite: bool) -> Player:
        """`finite` says that the nodes are the experts themselves, not a rule for integrating."""
        eta = None if self.has_default_rate else self.eta
        kappa = 1.0
        if finite and len(log_mass) > 1:
            kappa = math.log(len(log_mass))
        elif eta == "adaptive":
            kappa = self.parameters**self.kind.divergence_growth
        if not isinstance(self.method, str):
            player: Player = CustomFtrl(self.method, log_mass, kappa, eta)
        else:
            if not finite or np.ptp(log_mass) > 1e-12:
                self.require_any_prior()
            player = METHODS[self.method](log_mass, kappa, eta)
        if self.opening:
            player.opening = self.opening
            player.begin_at(self.matched_rate or 1.0)
        return player

    def with_regularizer(self, method: Any) -> "Strategy":
        """A loaded strategy with the user's regularizer again, if it had one and that is given."""
        if method is None or not isinstance(self.method, AbsentRegularizer):
            return self
        if not (isinstance(method, Regularizer) and alike(self.method.slopes, slope_probe(method))):
            raise ValueError(
                "The Regularizer given as method is not the one that it was saved with."
            )
        return replace(self, method=method)

    def function_probe(self, rounds: int) -> Array:
        """A few values of the user's functions, by which a saved file knows them again."""
        rates = [self.eta(t) for t in (1, 2, rounds + 1)] if callable(self.eta) else []
        slopes = () if isinstance(self.method, str) else slope_probe(self.method)
        return np.array([*rates, *slopes], float)


BAYES = Strategy("bayes")
_NAMES_WITH_RATES = [name for name, player in METHODS.items() if player.takes_rate]
WITH_RATES = f"These have one: {', '.join(_NAMES_WITH_RATES)}."


def _parse_method(method: Any) -> Method:
    if isinstance(method, Regularizer):
        return method
    if not isinstance(method, str):
        raise TypeError(f"method must be a name or a Regularizer, not {method!r}.")
    if method.lower() not in METHODS:
        close = difflib.get_close_matches(method.lower(), METHODS, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ValueError(f"Unknown method {method!r}.{hint} The methods are {', '.join(METHODS)}.")
    return method.lower()


def _parse_eta(eta: Any) -> Eta:
    if eta is None or callable(eta):
        return eta
    if not isinstance(eta, str):
        return positive_number(eta, "The learning rate eta")
    if eta not in ("adaptive", "theory"):
        raise ValueError(
            f"eta must be a number, a function of t, 'adaptive' or 'theory', not {eta!r}."
        )
    return cast(Eta, eta)


def _parse_robustness(beta: Any) -> float | None:
    if beta is None:
        return None
    if isinstance(beta, bool | str) or not isinstance(beta, numbers.Real):
        raise TypeError(f"robustness must be a number β, such as 0.25, not {beta!r}.")
    if beta == 0:
        return None
    if not 1e-6 <= float(beta) <= 2:
        raise ValueError(f"robustness must be 0, or between 1e-6 and 2, not {beta!r}. Try 0.25.")
    return float(beta)


def _parse_range(loss_range: Any) -> tuple[LossRange, bool]:
    """The range, and whether it is "auto"."""
    if loss_range is None:
        return None, False
    if isinstance(loss_range, str) and loss_range == "auto":
        return None, True
    try:
        low, high = np.asarray(loss_range, float).tolist()
        width = high - low
    except (TypeError, ValueError):
        raise ValueError(
            f"loss_range must be None, 'auto' or a pair (low, high), not {loss_range!r}."
        ) from None
    if not 0 < width < math.inf:
        problem = "is reversed" if width < 0 else "must be finite and not empty"
        raise ValueError(f"loss_range {loss_range!r} {problem}: give (low, high) with low < high.")
    return (low, high), False
